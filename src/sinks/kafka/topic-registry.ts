import { z } from 'zod';
import { onSink } from '../../errors/codes.js';
import { hasCode, LakewakeError } from '../../errors/error.js';
import { ownRange, type ShapeChange, type StreamBatch } from '../../source/batch.js';
import { newDefaults } from '../../source/plan/new-defaults.js';
import { declaredType, displayName, nameKey, type Table, type TableName } from '../../source/schema.js';
import { notFollowed, type Followed, type Leftover } from '../leftovers.js';
import type { Destination } from './destination.js';
import { shortHash } from './names.js';

export const topicEntry = z.object({
  schema: z.string(),
  name: z.string(),
  /** How the table's events were written. `key` is a hash of the key's encoding, and absent without a key. */
  written: z
    .object({ topic: z.string(), partitions: z.int(), format: z.string(), key: z.string().optional() })
    .optional(),
  /** The table had rows before the sink began, which were never sent. */
  isPartial: z.literal(true).optional(),
  /** Columns that earlier events lack or encode otherwise, each with the snapshot that changed it. */
  changed: z.array(z.tuple([z.string(), z.int()])).optional(),
  /** The lake's columns that were added with a default, which earlier events lack, each with its snapshot. */
  defaulted: z.array(z.tuple([z.string(), z.int()])).optional(),
});

export type TopicEntry = z.infer<typeof topicEntry>;

/** It follows a column through a rename by its id, and into a table that replaces this one by its name. */
function defaultedAfter(entry: TopicEntry, before: Table, after: Table, snapshot: number): [string, number][] {
  const since = new Map(entry.defaulted);
  const added = newDefaults(before, after);
  const oldNames = new Map((before.source ?? before).columns.map(({ id, name }) => [id, name]));
  return (after.source ?? after).columns.flatMap((column): [string, number][] => {
    const oldName = before.id === after.id ? oldNames.get(column.id) : column.name;
    const addedAt = added.includes(column) ? snapshot : since.get(oldName ?? '');
    return addedAt === undefined ? [] : [[column.name, addedAt]];
  });
}

/** What the topics hold of each table, beyond what the cursor says. It is stored with the cursor. */
export class TopicRegistry {
  readonly #entries: Map<string, TopicEntry>;
  #json: string | undefined;

  constructor(
    private readonly destination: Destination,
    entries: TopicEntry[],
  ) {
    this.#entries = new Map(entries.map((entry) => [nameKey(entry), entry]));
  }

  get json(): string {
    return (this.#json ??= JSON.stringify([...this.#entries.values()]));
  }

  of(table: TableName): TopicEntry | undefined {
    return this.#entries.get(nameKey(table));
  }

  /** The topics that are still there of tables which are not followed. A dropped table's rows were all deleted. */
  async leftovers(followed: Followed): Promise<Leftover[]> {
    const leftovers = notFollowed([...this.#entries.values()], followed).flatMap(({ schema, name, written }) =>
      written ? { schema, name, kind: 'topic' as const, place: written.topic, isEmpty: false } : [],
    );
    if (!leftovers.length) return [];
    const found = await this.destination.topics.find(leftovers.map(({ place }) => place)).catch((error: unknown) => {
      // The sink may have lost its rights to a topic that it no longer writes, which must not stop it.
      if (!hasCode(error, 'KAFKA_DENIED')) throw error;
    });
    return leftovers.filter(({ place }) => !found || found.has(place));
  }

  /** Why new events of a table would not line up with its earlier ones. */
  conflict(table: Table, snapshot: number): LakewakeError | undefined {
    const written = this.of(table)?.written;
    const now = this.#writing(table);
    const name = displayName(table);
    const options = { table: name, snapshot, remedy: `Run ${onSink(`resync ${name}`)}, or undo the change.` };
    for (const aspect of ['topic', 'format'] as const) {
      if (!written || written[aspect] === now[aspect]) continue;
      const message = `The ${aspect} of ${name} is now ${now[aspect]}, and that of its earlier events was ${written[aspect]}.`;
      return new LakewakeError('TOPIC_CHANGED', message, options);
    }
    if (!written || written.key === now.key) return undefined;
    const column = table.key.map((each) => each.name).join(', ');
    const message =
      `The key (${column}) of ${name} has changed its type${now.format === 'avro' ? ', its id in the registry' : ''} or its columns, and so its bytes. ` +
      `New events would not replace the earlier ones in ${now.topic}.`;
    return new LakewakeError('KEY_CHANGED', message, { ...options, column });
  }

  /** Throws if a table's key or topic has changed while consumers hold rows under the old one. */
  requireContinuity(table: Table, batch: StreamBatch, partsSent: number): void {
    const { from, to } = ownRange(batch);
    const conflict = this.conflict(table, to.snapshotId);
    if (!conflict) return;
    const isSame = (other: TableName): boolean => nameKey(other) === nameKey(table);
    const liveRows = batch.parts
      .slice(0, partsSent)
      .filter((part) => isSame(part.table))
      .reduce((sum, { rows }) => sum + rows.added - rows.removed, from?.tables.find(isSame)?.rows ?? 0);
    if (liveRows > 0) throw conflict;
    const message = 'The key or topic of a table changed. No row is left under the old one.';
    this.destination.context.log.warn({ table: displayName(table) }, message);
  }

  /** Notes that events of a table are being written. A copy holds every row, in today's columns. */
  noteEvents(table: Table, { partitions, isCopy }: { partitions: number; isCopy: boolean }): void {
    const entry = isCopy ? undefined : this.of(table);
    this.#set(table, { ...entry, written: { ...this.#writing(table), partitions } });
  }

  /** Notes the tables that a sink's first batch starts in the middle of. */
  noteStart(batch: StreamBatch): void {
    const sent = new Map<string, number>();
    for (const { table, rows } of batch.parts)
      sent.set(nameKey(table), (sent.get(nameKey(table)) ?? 0) + rows.added - rows.removed);
    for (const table of ownRange(batch).to.tables) {
      if (!table.copy && table.rows > (sent.get(nameKey(table)) ?? 0)) this.#set(table, { isPartial: true });
    }
  }

  /** Call it once the snapshot's events are written. */
  noteShape({ before, after }: ShapeChange, snapshot: number): void {
    if (before && !after && this.#entries.delete(nameKey(before))) this.#json = undefined;
    const entry = after && this.of(after);
    if (!before || !after || !entry?.written) return;
    const earlier = new Map(before.columns.map((column) => [column.name, column]));
    const since = new Map(entry.changed);
    const changed = after.columns.flatMap((column): [string, number][] => {
      const old = earlier.get(column.name);
      const isSame =
        old && (before.id !== after.id || old.id === column.id) && declaredType(old) === declaredType(column);
      const changedAt = isSame ? since.get(column.name) : snapshot;
      return changedAt === undefined ? [] : [[column.name, changedAt]];
    });
    const defaulted = defaultedAfter(entry, before, after, snapshot);
    this.#set(after, {
      ...entry,
      changed: changed.length ? changed : undefined,
      defaulted: defaulted.length ? defaulted : undefined,
    });
  }

  #writing(table: Table): { topic: string; format: string; key?: string } {
    const { names, format, settings } = this.destination;
    const topic = names.topicOf(table);
    const key = table.key.length ? shortHash(format.keySignature(table, topic)) : undefined;
    return { topic, format: settings.format, key };
  }

  #set({ schema, name }: TableName, facts: Partial<TopicEntry>): void {
    const { written, isPartial, changed, defaulted } = facts;
    const entry = { schema, name, written, isPartial, changed, defaulted };
    if (JSON.stringify(entry) === JSON.stringify(this.of(entry))) return;
    this.#entries.set(nameKey(entry), entry);
    this.#json = undefined;
  }
}
