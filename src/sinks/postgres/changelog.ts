import { literal, type Relation } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { beforeColumns } from '../../events/before.js';
import { formatValue } from '../../events/json-values.js';
import { ownRange, type StreamBatch, type StreamPart } from '../../source/batch.js';
import type { Position } from '../../source/position.js';
import { alias, displayName, type Column } from '../../source/schema.js';
import type { Sink } from '../sink.js';
import { streamSink } from '../stream/stream-writer.js';
import { jsonbField, jsonbText, type Field } from './cells.js';
import { KEY_PREFIX, moveTable, uniqueName } from './ddl.js';
import { explainPostgres } from './explain-postgres.js';
import { findRefusedCell, isRefusedValue } from './faults.js';
import { changelogPlace, placeName, quoted } from './names.js';
import type { Opened } from './open.js';
import { findOwn, ownTables, register } from './own-tables.js';
import { Retention } from './retention.js';
import { deleteStaleRows } from './stale-rows.js';
import { ensureSchema } from './store-tables.js';
import type { Workspace } from './workspace.js';

const COLUMNS = {
  id: 'bigint GENERATED ALWAYS AS IDENTITY',
  snapshot_id: 'bigint NOT NULL',
  snapshot_time: 'timestamptz NOT NULL',
  author: 'text',
  commit_message: 'text',
  commit_extra_info: 'text',
  schema_name: 'text NOT NULL',
  table_name: 'text NOT NULL',
  op: 'text NOT NULL',
  key: 'jsonb',
  before: 'jsonb',
  after: 'jsonb',
};

/** Finds the sink's table, follows a change of `changelog_table`, or creates it. */
export async function prepareTable(workspace: Workspace, position: Position | undefined): Promise<void> {
  const { postgres, settings, context } = workspace;
  const place = changelogPlace(settings);
  const earlier = (await ownTables(workspace)).find(({ table }) => !table);
  if (!(await findOwn(workspace, place, undefined))) {
    if (earlier) return moveTable(workspace, earlier.place, place);
    if (position || context.snapshotInLake !== undefined) {
      context.log.warn(
        { table: placeName(place) },
        "The change log's table is gone, and its events with it. Making a new one",
      );
    }
    await ensureSchema(postgres, place.schema);
    const columns = Object.entries(COLUMNS).map(([name, type]) => `${name} ${type}`);
    await postgres.run(
      `CREATE TABLE ${quoted(place)} (${columns.join(', ')}, CONSTRAINT ${uniqueName(KEY_PREFIX)} PRIMARY KEY (id))`,
    );
    await register(workspace, place, undefined, Object.keys(COLUMNS));
  } else if (!position && (await postgres.run(`SELECT FROM ${quoted(place)} LIMIT 1`))) {
    throw new LakewakeError('OFFSET_DAMAGED', `${placeName(place)} holds events, but the sink's offset is gone.`, {
      remedy: 'Restore `_lakewake.offsets`, or empty the table to begin again.',
    });
  }
}

function eventFields({ snapshots }: StreamBatch, part: StreamPart, nul: string | undefined): Field[] {
  const { table } = part;
  const text = (name: string, sql: string): Field => ({ name, type: 'text', text: sql, binary: sql });
  const json = (name: string, columns: Column[], replacement: string | undefined): Field =>
    jsonbField(name, jsonbText(`_${name}`, columns, replacement));
  const ofSnapshot = (valueOf: (snapshot: StreamBatch['snapshots'][number]) => string | number | undefined): string => {
    const all = snapshots.map(valueOf);
    if (all.every((value) => value === all[0])) return literal(all[0]);
    return `[${all.map(literal).join(', ')}][list_position([${snapshots.map(({ id }) => id).join(', ')}], _snapshot)]`;
  };
  // A commit's own words are not the lake's data, and must not stop the log for ever.
  const words = (name: string, property: 'author' | 'message' | 'extraInfo'): Field =>
    text(name, `CAST(${ofSnapshot((snapshot) => snapshot[property]?.replaceAll('\0', nul ?? '\uFFFD'))} AS VARCHAR)`);
  const time = `make_timestamp(CAST(${ofSnapshot((snapshot) => snapshot.timeUs)} AS BIGINT))`;
  return [
    { name: 'snapshot_id', type: 'bigint', text: '_snapshot', binary: 'CAST(_snapshot AS BIGINT)' },
    { name: 'snapshot_time', type: 'timestamptz', text: `CAST(${time} AS VARCHAR) || '+00'`, binary: time },
    words('author', 'author'),
    words('commit_message', 'message'),
    words('commit_extra_info', 'extraInfo'),
    text('schema_name', literal(table.schema)),
    text('table_name', literal(table.name)),
    text('op', '_op'),
    json('key', table.key, undefined),
    json('before', beforeColumns(part), nul),
    json('after', table.columns, nul),
  ];
}

export async function append(
  workspace: Workspace,
  batch: StreamBatch,
  part: StreamPart,
  relation: Relation,
): Promise<number> {
  const { transfer, settings } = workspace;
  const { table, rows } = part;
  const fields = eventFields(batch, part, settings.replace_nul);
  const target = `${quoted(changelogPlace(settings))} (${fields.map(({ name }) => name).join(', ')})`;
  try {
    return await transfer.copy(target, { fields, relation, count: rows.added + rows.removed });
  } catch (error) {
    const suspects = table.columns.map((column) => {
      const nul = table.key.some(({ id }) => id === column.id) ? undefined : settings.replace_nul;
      return { column, type: 'jsonb', text: jsonbText(formatValue(column, alias(column)), [column], nul) };
    });
    const cell = isRefusedValue(error) && (await findRefusedCell(workspace, table, rows.relation, suspects));
    throw cell || explainPostgres(error, { table: displayName(table), snapshot: ownRange(batch).to.snapshotId });
  }
}

/** Appends every event to one table, in the transaction of its offset. */
export async function openChangelog({ workspace, store, position }: Opened): Promise<Sink<StreamBatch>> {
  await store.transaction(() => prepareTable(workspace, position));
  const retention = await Retention.open(workspace, store);
  const sink = streamSink(workspace.context, {
    position,
    async begin(batch) {
      await retention?.sweepIfDue();
      await store.begin(batch);
    },
    async channel(part, start) {
      const { batch } = start;
      if (part.isResync) start.count('d', await store.within(() => deleteStaleRows(workspace, batch, part)));
      return {
        load: (events: Relation) => store.within(() => append(workspace, batch, part, events)),
        shareDone: () => workspace.transfer.shareDone,
      };
    },
    commit: (reached) => store.commit(reached),
    idle: async () => retention?.sweepIfDue(),
  });
  return { ...sink, flush: async () => retention?.sweep() };
}
