import { literal, type Relation } from '../../engine/sql.js';
import type { Position } from '../../source/position.js';
import { alias, type Table } from '../../source/schema.js';
import type { Followed, Leftover } from '../leftovers.js';
import type { Inspection, SinkContext } from '../sink.js';
import { connect, type Destination } from './destination.js';
import { OffsetTopic, offsetTopicLost, type StoredOffset } from './offset-topic.js';
import type { KafkaOptions } from './settings.js';
import { TopicRegistry, type TopicEntry } from './topic-registry.js';
import { keyIdentity, loadTopicRows, type TopicRows } from './topic-rows.js';

function pointerTo(name: string): string {
  return literal(`/${name.replaceAll('~', '~0').replaceAll('/', '~1')}`);
}

/**
 * SQL for whether the rows `l._row` and `t._row` differ. Both have passed through DuckDB's JSON writer. A change of
 * columns is no event, so a row is not judged on a column that changed after it was sent.
 */
function differs(table: Table, changed: TopicEntry['changed']): string {
  const since = new Map(changed);
  const pointers = `[${table.columns.map((column) => pointerTo(column.name)).join(', ')}]`;
  const cells = (row: string): string => `CAST(json_extract(${row}, ${pointers}) AS VARCHAR[])`;
  const sinces = `[${table.columns.map((column) => since.get(column.name) ?? -1).join(', ')}]`;
  return `CASE WHEN CAST(l._row AS VARCHAR) = CAST(t._row AS VARCHAR) THEN false WHEN t._row IS NULL THEN true
    ELSE len(list_filter(list_zip(${cells('l._row')}, ${cells('t._row')}, ${sinces}),
      lambda cell: cell[1] IS DISTINCT FROM cell[2] AND coalesce(t._lsn >= cell[3], true))) > 0 END`;
}

/** A sink's topics as they stood at one committed offset, however far a running sink has gone since. */
class KafkaInspection implements Inspection {
  readonly position: Position;
  readonly #registry: TopicRegistry;
  readonly #timeMs: number;
  #loaded: TopicRows | undefined;

  constructor(
    private readonly destination: Destination,
    { position, registry, timeMs }: StoredOffset,
  ) {
    this.position = position;
    this.#registry = new TopicRegistry(destination, registry);
    this.#timeMs = timeMs;
  }

  /** The differences are valid until the next call. */
  async compare(table: Table, lakeRows: Relation): ReturnType<Inspection['compare']> {
    const { names, topics, format, context } = this.destination;
    if (table.key.length === 0) return { skipped: 'Without a key, a topic holds changes and not rows.' };
    const name = names.topicOf(table);
    const topic = (await topics.find([name])).get(name);
    if (!topic) return { mismatch: `The topic ${name} does not exist.` };
    await format.prepare?.(table, name);
    await this.#loaded?.drop();
    const onProgress = (): void => context.signal.throwIfAborted();
    const inTopic = (this.#loaded = await loadTopicRows(this.destination, topic, { upToMs: this.#timeMs, onProgress }));
    const entry = this.#registry.of(table);
    const mismatch = await this.#lackedDefault(inTopic, entry?.defaulted);
    if (mismatch) return { mismatch };
    // Rows that were never sent, or that retention has removed, cannot be told from lost ones.
    const mayLack = entry?.isPartial ?? (inTopic.isTrimmed && topic.config['cleanup.policy'] !== 'compact');
    if (mayLack)
      context.log.warn({ topic: name }, 'The topic lacks the oldest rows, so only its own keys are compared.');
    const inLake = `SELECT ${keyIdentity(this.destination, table)} AS _identity, json(${format.formatRow(table.columns, alias)}) AS _row FROM (${lakeRows})`;
    const strange = `json_object('key', TRY(decode(t._identity)))`;
    return {
      differences: `SELECT _side._sign, _side._row FROM (
        SELECT unnest([
          {_sign: 1, _row: CAST(l._row AS VARCHAR)},
          {_sign: -1, _row: CASE WHEN t._key IS NOT NULL THEN CAST(coalesce(t._row, ${strange}) AS VARCHAR) END}]) AS _side
        FROM (${inLake}) l ${mayLack ? 'RIGHT' : 'FULL'} JOIN (${inTopic.relation}) t ON l._identity = t._identity
        WHERE l._identity IS NULL OR ${differs(table, entry?.changed)})
      WHERE _side._row IS NOT NULL`,
    };
  }

  leftovers(followed: Followed): Promise<Leftover[]> {
    return this.#registry.leftovers(followed);
  }

  async close(): Promise<void> {
    this.destination.cluster.close();
    await this.#loaded?.drop().catch(() => undefined);
  }

  async #lackedDefault({ relation }: TopicRows, defaulted: TopicEntry['defaulted'] = []): Promise<string | undefined> {
    for (const [column, snapshot] of defaulted) {
      const older = `SELECT count(*) FROM (${relation}) WHERE _lsn < ${snapshot}`;
      const rows = await this.destination.context.engine.withSession((session) => session.count(older));
      if (rows > 0)
        return `Snapshot ${snapshot} added the column ${column} with a default, which ${rows} of the topic's rows lack.`;
    }
    return undefined;
  }
}

export async function inspectKafka(options: KafkaOptions, context: SinkContext): Promise<Inspection | undefined> {
  const destination = await connect(options, context, 'read');
  let inspection: Inspection | undefined;
  try {
    const stored = await (await OffsetTopic.find(destination))?.peek();
    if (!stored && context.snapshotInLake !== undefined) throw offsetTopicLost(destination, 'is missing or empty');
    return (inspection = stored && new KafkaInspection(destination, stored));
  } finally {
    if (!inspection) destination.cluster.close();
  }
}
