import { isDeepStrictEqual } from 'node:util';
import { onSink } from '../../errors/codes.js';
import { LakewakeError } from '../../errors/error.js';
import { ownRange, type StreamBatch } from '../../source/batch.js';
import type { TableState } from '../../source/position.js';
import { displayName, nameKey, type Table, type TableName } from '../../source/schema.js';
import type { Topic } from './client/topics.js';
import { tableTopicSpec, type Destination } from './destination.js';
import type { TopicRegistry } from './topic-registry.js';

type Named = TableName & { key: readonly unknown[] };

export function topicsLost(destination: Destination, tables: TableName[]): LakewakeError {
  const names = tables.map(displayName);
  const topics = tables.map((table) => destination.names.topicOf(table)).join(', ');
  return new LakewakeError('TOPIC_LOST', `Events were sent to ${topics}, and Kafka no longer has them.`, {
    table: names[0],
    remedy: `Run ${onSink(`resync ${names.join(' ')}`)}.`,
  });
}

/** The topic of each table. An empty table gets one too, so that consumers can subscribe before its first row. */
export class TableTopics {
  readonly #topics = new Map<string, Topic>();
  /** A batch shares the states of the tables that it leaves alone, so most are passed over at a glance. */
  readonly #seen = new WeakSet<TableState>();

  constructor(
    private readonly destination: Destination,
    private readonly registry: TopicRegistry,
  ) {}

  of(table: TableName): Topic {
    const topic = this.#topics.get(nameKey(table));
    if (!topic) throw new Error(`No topic was prepared for ${displayName(table)}.`);
    return topic;
  }

  /** Finds or creates the topics and schemas of a batch's tables, before anything is written. */
  async prepare(batch: StreamBatch): Promise<void> {
    const { tables } = ownRange(batch).to;
    const fresh = tables.filter((table) => !this.#seen.has(table));
    const written = batch.parts.map((part) => part.table);
    const unknown = [...written, ...fresh].filter((table) => !this.#topics.has(nameKey(table)));
    if (unknown.length > 0) {
      const [conflict] = this.destination.names.conflicts([...this.#othersWithTopics(batch), ...tables, ...written]);
      if (conflict) throw conflict;
      await this.#resolve([...new Map(unknown.map((table) => [nameKey(table), table])).values()], batch);
    }
    for (const table of fresh) this.#seen.add(table);
    await this.#prepareFormat(batch);
  }

  /** Another table may take over the topic of one that is gone, so a name that returns is checked again. */
  forget(table: TableName): void {
    this.#topics.delete(nameKey(table));
  }

  /** In the order of delivery, since each of a table's schemas follows from the one before. */
  async #prepareFormat({ parts, shapeChanges, snapshots }: StreamBatch): Promise<void> {
    const { format, names, context } = this.destination;
    if (!format.prepare) return;
    const changed = new Map(shapeChanges.flatMap(({ after }) => (after ? [[nameKey(after), after]] : [])));
    const isNew = (table: Table): boolean => isDeepStrictEqual(table.columns, changed.get(nameKey(table))?.columns);
    const unchanged = parts.flatMap(({ table }) => (isNew(table) ? [] : { before: undefined, after: table }));
    for (const { before, after } of [
      ...unchanged,
      ...shapeChanges,
      ...parts.map(({ table }) => ({ before: undefined, after: table })),
    ]) {
      if (!after) continue;
      await format.prepare(after, names.topicOf(after), before).catch((error: unknown) => {
        if (error instanceof LakewakeError && error.scope === 'table') {
          error.context.table ??= displayName(after);
          error.context.snapshot ??= snapshots[0]?.id;
        }
        throw error;
      });
      context.onAlive?.();
    }
  }

  /** The tables that the batch does not move keep their topics, unless they have yet to be sent for the first time. */
  #othersWithTopics({ from, own }: StreamBatch): TableName[] {
    if (!own || !from) return [];
    const moved = new Set(own.from?.tables.map(nameKey));
    const states = [from, ...(from.behind ?? []).map(({ position }) => position)].flatMap((one) => one?.tables ?? []);
    return states.filter(
      (state) => !moved.has(nameKey(state)) && (state.copy !== 'now' || this.registry.of(state)?.written),
    );
  }

  async #resolve(tables: Named[], batch: StreamBatch): Promise<void> {
    const { topics, names, context } = this.destination;
    const found = await topics.find(tables.map((table) => names.topicOf(table)));
    const missing = tables.filter((table) => !found.has(names.topicOf(table)));
    const used = await topics.used([...found.values()]);
    await this.#refuseLost(
      tables.filter((table) => !used.has(names.topicOf(table))),
      found,
      batch,
    );
    const { from, to } = ownRange(batch);
    if (!from && !to.steeredBy) await this.#refuseTaken(used);
    const specs = missing.map((table) => tableTopicSpec(this.destination, names.topicOf(table), table.key.length > 0));
    for (const [name, topic] of await topics.create(specs)) found.set(name, topic);
    if (specs.length > 0) context.log.info({ count: specs.length, first: specs[0]?.name }, 'Created Kafka topics.');
    for (const table of tables) {
      const topic = found.get(names.topicOf(table));
      if (topic) this.#topics.set(nameKey(table), topic);
    }
  }

  /** A sink that was renamed has no offset, and would send everything again. */
  async #refuseTaken(used: Set<string>): Promise<void> {
    const { topics, names } = this.destination;
    const [topic] = used;
    const other = topic && (await topics.names()).map((name) => names.otherSinkOf(name)).find(Boolean);
    if (!other) return;
    const message = `The topic ${topic} already has records, and the sink ${other} writes under the same prefix.`;
    throw new LakewakeError('SINK_FOREIGN', message, {
      remedy: `To go on where it stopped, name this sink ${other}. To send a fresh copy instead, run ${onSink('resync')}.`,
    });
  }

  /** Writing to a topic that was deleted, and perhaps made again, would hide that its events are gone. A copy may. */
  async #refuseLost(unused: Named[], found: Map<string, Topic>, batch: StreamBatch): Promise<void> {
    const { from, to } = ownRange(batch);
    const { topics, names } = this.destination;
    const copied = [
      ...batch.parts.filter((part) => part.isCopy).map((part) => part.table),
      ...to.tables.filter((it) => it.copy),
    ];
    const copiedNames = new Set(copied.map(nameKey));
    const lost: TableName[] = [];
    const withRows = new Set(from?.tables.filter(({ rows }) => rows > 0).map(nameKey));
    for (const table of unused) {
      const topic = names.topicOf(table);
      if (copiedNames.has(nameKey(table)) || this.registry.of(table)?.written?.topic !== topic) continue;
      if (found.has(topic) ? withRows.has(nameKey(table)) : await topics.isMissing(topic)) lost.push(table);
    }
    if (lost.length > 0) throw topicsLost(this.destination, lost);
  }
}
