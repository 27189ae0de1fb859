import { imagesOf } from '../../events/envelope.js';
import { jsonRow } from '../../events/json-values.js';
import { afterOf, beforeOf, pairRows } from '../../events/pairing.js';
import { DBT_WORKING_TABLE, narrowRules, patternOf, Rules as CompiledRules } from '../../shape/rules.js';
import type { SchemaHistory, TableVersion } from '../../source/catalog/schema-history.js';
import { searchSnapshots } from '../../source/catalog/snapshot-search.js';
import type { Snapshot } from '../../source/position.js';
import { alias, lakeNameOf, nameKey, type Table } from '../../source/schema.js';
import { withRenames } from '../column-changes.js';
import { previousIds } from '../history.js';
import type { Reading, Rules } from '../reader.js';
import { snapshotBefore } from '../walk.js';
import type { ValueOf } from './conditions.js';

/** One change of one row. The images are JSON text. */
export interface RowEvent {
  snapshot: Snapshot;
  /** The snapshot that it is compared with. */
  previousId: number;
  table: Table;
  op: 'c' | 'u' | 'd';
  rowid: string | null;
  before: string | null;
  after: string | null;
  /** The row only came or went with its table's name. */
  isByRename: boolean;
}

export interface EventQuery {
  /** The table, in any of its versions. */
  table: Table;
  /** SQL that tells whether an image is of a wanted row. */
  test: (table: Table, valueOf: ValueOf) => string;
  /** Which rows to read at all, of a table that is not yet shaped. It must keep both sides of an update by key. The default is `test`. */
  roughTest?: EventQuery['test'];
  /** Also every change of the rows with these rowids, and with those of the matching rows. */
  rowids?: readonly string[];
  /** Only the rows that were removed, the newest first. */
  onlyRemoved?: boolean;
  /** The default is all that is retained. */
  range?: { fromId: number; toId: number };
  limit: number;
}

/** The versions that a table's rows have passed through: its own, those of its name, and so on back and forth in time. */
export function lineageOf(history: SchemaHistory, rules: Rules, table: Table): TableVersion[] {
  const [compiled, name] = [new CompiledRules(rules), nameKey(lakeNameOf(table))];
  const selected = history.tableVersions.filter(
    (one) =>
      nameKey(one) === name || (!DBT_WORKING_TABLE.test(one.name) && compiled.verdictOn(one).outcome === 'selected'),
  );
  const found = selected.filter((one) => one.id === table.id || nameKey(one) === name);
  const linked = (end: TableVersion) => (one: TableVersion) => one.id === end.id || nameKey(one) === nameKey(end);
  for (const one of selected.toReversed())
    if (found[0] && one.end <= found[0].begin && linked(found[0])(one)) found.unshift(one);
  for (const one of selected)
    if (found[0] && one.begin >= found.at(-1)!.end && linked(found.at(-1)!)(one)) found.push(one);
  return found;
}

interface EventRow {
  _snapshot: bigint;
  _op: RowEvent['op'];
  _rowid: bigint | null;
  _before: string | null;
  _after: string | null;
}

/** The changes of a few rows, oldest first. Of a big commit it reads only the row groups that can hold them. */
export async function rowEvents(reading: Reading, rules: Rules, query: EventQuery): Promise<RowEvent[]> {
  const { lake, session } = reading;
  const { test, roughTest = test, onlyRemoved, limit } = query;
  const { fromId, toId } = query.range ?? { fromId: (await lake.oldest()).id, toId: (await lake.head()).id };
  const versions = lineageOf(await lake.historyAtHead(), rules, query.table);
  const planner = reading.planner(narrowRules(rules, [...new Set(versions.map(patternOf))]));
  const rowids = new Set(query.rowids);
  const isWanted = (table: Table): boolean =>
    versions.some((one) => one.id === table.id && nameKey(one) === nameKey(lakeNameOf(table)));
  // Without the other side of an update, a row that is changed to match would seem to be added.
  const narrow = (table: Table): { where: string; rowids?: string[] } => ({
    where: isWanted(table) ? roughTest(table, alias) : 'false',
    rowids: query.rowids || !table.key.length ? [...rowids] : undefined,
  });

  // Each change of any table's columns ends a batch, so the commits that leave this table alone are passed over.
  const touchedIds = await lake.catalog.read((view) =>
    searchSnapshots(view, { after: fromId, until: toId, touching: versions }),
  );
  let events: RowEvent[] = [];
  let cursor = fromId;
  for (const next of touchedIds) {
    if (!onlyRemoved && events.length >= limit) break;
    if (next <= cursor) continue;
    const startId = next - 1 === cursor ? cursor : ((await snapshotBefore(lake, next))?.id ?? cursor);
    const batch = await withRenames(lake, await planner.between(startId, touchedIds.at(-1)!, { net: false, narrow }));
    const [previous, snapshots] = [previousIds(batch), new Map(batch.snapshots.map((one) => [one.id, one]))];
    cursor = batch.to.snapshotId;
    for (const part of batch.parts.filter(({ table }) => isWanted(table))) {
      const { table } = part;
      const isByRename = batch.shapeChanges.some((one) => one.renamed && (one.before ?? one.after)?.id === table.id);
      if (onlyRemoved && (isByRename || !part.rows.removed)) continue;
      const [wasWanted, isNowWanted] = [
        `_op <> 'c' AND ${test(table, beforeOf)}`,
        `_op <> 'd' AND ${test(table, afterOf)}`,
      ];
      const matches = onlyRemoved ? `_op = 'd' AND ${wasWanted}` : `(${wasWanted}) OR (${isNowWanted})`;
      const sameRowid = `_rowid IN (SELECT _rowid FROM _pairs WHERE ${matches} UNION SELECT unnest([${[...rowids].join()}]::BIGINT[]))`;
      const rows = await session.rows<EventRow>(`WITH _pairs AS MATERIALIZED (${pairRows(part)})
        SELECT _snapshot, _op, _rowid, ${imagesOf(part, jsonRow)} FROM (FROM _pairs
          WHERE ${matches} ${query.rowids ? `OR ${sameRowid}` : ''}
          ORDER BY _snapshot ${onlyRemoved ? 'DESC' : ''}, _op = 'c', _rowid LIMIT ${limit})`);
      for (const { _snapshot, _op: op, _rowid, _before: before, _after: after } of rows) {
        const [id, rowid] = [Number(_snapshot), _rowid === null ? null : String(_rowid)];
        events.push({
          snapshot: snapshots.get(id)!,
          previousId: previous.get(id)!,
          table,
          op,
          rowid,
          before,
          after,
          isByRename,
        });
        if (rowid && query.rowids) rowids.add(rowid);
      }
    }
    events.sort((a, b) => a.snapshot.id - b.snapshot.id || Number(a.op === 'c') - Number(b.op === 'c'));
    if (onlyRemoved) events = events.slice(-limit);
  }
  return onlyRemoved ? events.reverse() : events.slice(0, limit);
}
