import type { Settings } from '../config/settings.js';
import { summarize, type CommitSummary } from '../read/commits.js';
import { HidingMemory } from '../read/hiding-memory.js';
import { LakeReader, type ReaderOptions, type Reading, type Rules } from '../read/reader.js';
import { snapshotBefore } from '../read/walk.js';
import type { Lake } from '../source/lake.js';
import type { Snapshot } from '../source/position.js';
import { listCommits, listTables, search } from './lists.js';
import { OpenCommit } from './open-commit.js';
import { Pulse } from './pulse.js';
import { queries, route, type Query, type Route } from './queries.js';
import { find, history } from './table-rows.js';

const SUMMARIES_KEPT = 5000;

/** Gives the shell command that prints the SQL which reverses a commit. */
export type UndoCommand = (snapshotId: number, lake: Lake) => Promise<string>;

export type CommitView = OpenCommit['view'] & { undo_command: string | null };

/** After an expiry the same snapshot is compared with another, and a restored catalog has another of the same id. */
function keyOf(snapshot: Snapshot, previous: Snapshot | undefined): string {
  return `${previous?.id} ${snapshot.id} ${snapshot.timeUs}`;
}

/**
 * What the page asks for. Each kind of question has an engine of its own, so that a long count or history holds up
 * neither the commit that someone has opened nor the live updates.
 */
export class ViewerApi {
  readonly routes: Map<string, Route>;
  readonly #pulse: Pulse;
  readonly #readers: Record<'lists' | 'counts' | 'commit' | 'rows', LakeReader>;
  readonly #summaries = new Map<string, CommitSummary>();
  #open: { key: string; commit: OpenCommit } | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly options: ReaderOptions & { undoCommand?: UndoCommand },
  ) {
    const memory = new HidingMemory(settings, options);
    const reader = (): LakeReader => new LakeReader(settings, { ...options, memory, hidesWhatSinksHide: true });
    const { lists, rows } = (this.#readers = { lists: reader(), counts: reader(), commit: reader(), rows: reader() });
    const on =
      <Given>(lane: LakeReader, answer: (reading: Reading, rules: Rules, query: Given) => Promise<unknown>) =>
      (query: Given) =>
        lane.read((reading) => answer(reading, settings.tables, query));
    this.#pulse = new Pulse(settings, options);
    this.routes = new Map<string, Route>([
      ['lake', async () => ({ ...(await this.#pulse.lake.answer()), warnings: memory.warnings })],
      ['sinks', () => this.#pulse.sinks.answer()],
      ['commits', route(queries.commits, on(lists, listCommits))],
      ['tables', on(lists, listTables)],
      ['search', route(queries.search, ({ q }) => on(lists, search)(q))],
      ['summaries', route(queries.summaries, ({ ids }) => this.#summarize(ids))],
      ['commit', route(queries.commit, ({ id }) => this.#withCommit(id, (commit) => this.#viewOf(commit)))],
      ['changes', route(queries.changes, (query) => this.#changes(query))],
      ['rows', route(queries.changes, async (query) => (await this.#changes(query)).rows)],
      ['find', route(queries.find, on(rows, find))],
      ['history', route(queries.history, on(rows, history))],
    ]);
  }

  /** Throws what is wrong with the catalog, however long that takes to tell. */
  async check(): Promise<void> {
    await this.#pulse.readLake();
  }

  async close(): Promise<void> {
    await Promise.all([this.#pulse, ...Object.values(this.#readers)].map((lane) => lane.close()));
  }

  #summarize(ids: number[]): Promise<CommitSummary[]> {
    return this.#readers.counts.read(async (reading) => {
      const keys = new Map<Snapshot, string>();
      const found = await reading.lake.snapshots({ ids: ids.flatMap((id) => [id - 1, id]) });
      const byId = new Map(found.map((snapshot) => [snapshot.id, snapshot]));
      for (const snapshot of ids.flatMap((id) => byId.get(id) ?? [])) {
        const previous = byId.get(snapshot.id - 1) ?? (await snapshotBefore(reading.lake, snapshot.id));
        keys.set(snapshot, keyOf(snapshot, previous));
      }
      if (this.#summaries.size > SUMMARIES_KEPT) this.#summaries.clear();
      const missing = [...keys.keys()].filter((snapshot) => !this.#summaries.has(keys.get(snapshot)!));
      const fresh = await summarize(reading, this.settings.tables, missing);
      missing.forEach((snapshot, index) => this.#summaries.set(keys.get(snapshot)!, fresh[index]!));
      return [...keys.values()].map((key) => this.#summaries.get(key)!);
    });
  }

  async #viewOf({ view, reading }: OpenCommit): Promise<CommitView> {
    // A snapshot that follows expired ones stands for several commits, and `undo` refuses it.
    const canUndo =
      view.previous_snapshot_id === view.snapshot_id - 1 && view.parts.length + view.unseen_writes.length > 0;
    const command = canUndo ? await this.options.undoCommand?.(view.snapshot_id, reading.lake) : undefined;
    return { ...view, undo_command: command ?? null };
  }

  #changes(query: Query<'changes'>): ReturnType<OpenCommit['changes']> {
    return this.#withCommit(query.id, (commit) => commit.changes(query));
  }

  #withCommit<Result>(id: number, use: (commit: OpenCommit) => Promise<Result>): Promise<Result> {
    return this.#readers.commit.read(async (reading) => {
      const snapshot = await reading.lake.resolve(id);
      const previous = await snapshotBefore(reading.lake, id);
      const key = keyOf(snapshot, previous);
      const open = this.#open?.commit.reading === reading ? this.#open : undefined;
      if (open?.key !== key) {
        this.#open = undefined;
        await open?.commit.close();
      }
      this.#open ??= { key, commit: await OpenCommit.open(reading, this.settings.tables, snapshot, previous?.id) };
      return use(this.#open.commit);
    });
  }
}
