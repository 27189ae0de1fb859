import { basename } from 'node:path';
import { z } from 'zod';
import { statusThrough } from '../admin/status.js';
import type { Settings } from '../config/settings.js';
import { LakeView } from '../control/lake-view.js';
import { LakewakeError } from '../errors/error.js';
import { headerOf, summarize, type CommitSummary } from '../read/commits.js';
import { rowHistory } from '../read/history.js';
import { LakeReader, type ReaderOptions, type Reading } from '../read/reader.js';
import { rawEvents } from '../read/staging.js';
import type { CatalogLocation } from '../source/catalog/location.js';
import type { Snapshot } from '../source/position.js';
import { lakeNameOf, nameKey, type TableName } from '../source/schema.js';
import { parseJson } from '../util/json.js';
import { Mutex } from '../util/mutex.js';
import { gridColumns, gridRow } from './grid.js';
import { OpenCommit } from './open-commit.js';

const COMMITS_A_PAGE = 60;
const SUMMARIES_KEPT = 5000;
const HISTORY_A_PAGE = 200;

const id = z
  .string()
  .regex(/^\d{1,12}$/)
  .transform(Number);
const page = id.default(0);
const commaList = z.string().transform((text) => text.split(','));
const cells = z.record(z.string(), z.string()).refine((given) => Object.keys(given).length > 0);

const commitsQuery = z.object({ until: id.optional(), author: z.string().optional() });
const summariesQuery = z.object({ ids: commaList.pipe(z.array(id).max(COMMITS_A_PAGE)) });
const rowsQuery = z.object({ id, part: id, op: z.enum(['c', 'u', 'd']).optional(), page });
const historyQuery = z.object({
  id,
  schema: z.string(),
  table: z.string(),
  cells: z.string().transform(parseJson).pipe(cells),
  page,
});

type Route = (query: URLSearchParams) => Promise<unknown>;

function route<Query>(schema: z.ZodType<Query>, answer: (query: Query) => Promise<unknown>): Route {
  return async (query) => {
    const { data, error } = schema.safeParse(Object.fromEntries(query));
    if (error)
      throw new LakewakeError('USAGE', `The link has a wrong ${String(error.issues[0]?.path[0])}.`, {
        remedy: 'Choose a commit from the list.',
      });
    return answer(data);
  };
}

function catalogLabel(location: CatalogLocation): string {
  if ('path' in location) return basename(location.path);
  return location.kind === 'quack' ? 'Quack catalog' : 'Postgres catalog';
}

/**
 * What the page asks for. No parameter is SQL. Each kind of question has an engine of its own, so that a long count or
 * history holds up neither the commit that someone has opened nor the live updates.
 */
export class ViewerApi {
  readonly routes = new Map<string, Route>([
    ['lake', () => this.lake()],
    ['sinks', () => this.#sinks()],
    ['commits', route(commitsQuery, (query) => this.#commits(query))],
    ['summaries', route(summariesQuery, ({ ids }) => this.#summarize(ids))],
    ['commit', route(z.object({ id }), ({ id }) => this.#withCommit(id, (commit) => commit.view))],
    ['rows', route(rowsQuery, ({ id, part, op, page }) => this.#withCommit(id, (open) => open.rows(part, op, page)))],
    ['history', route(historyQuery, (query) => this.#historyTurns.run(() => this.#history(query)))],
  ]);
  readonly #catalog: LakeView;
  readonly #rows: LakeReader;
  readonly #counts: LakeReader;
  readonly #histories: LakeReader;
  /** A history reads its staged rows between the reader's turns, so two must not overlap. */
  readonly #historyTurns = new Mutex();
  readonly #summaries = new Map<string, CommitSummary>();
  #open: OpenCommit | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly options: ReaderOptions,
  ) {
    this.#catalog = new LakeView(settings, options);
    this.#rows = new LakeReader(settings, options);
    this.#counts = new LakeReader(settings, options);
    this.#histories = new LakeReader(settings, options);
  }

  lake(): Promise<unknown> {
    return this.#catalog.read(async (lake) => ({
      name: this.settings.name,
      catalog: catalogLabel(lake.location),
      head: headerOf(await lake.head()),
      oldest: headerOf(await lake.oldest()),
      has_sinks: this.settings.sinks.length > 0,
    }));
  }

  async close(): Promise<void> {
    await Promise.all([this.#catalog, this.#rows, this.#counts, this.#histories].map((lane) => lane.close()));
  }

  async #sinks(): Promise<unknown> {
    if (!this.settings.sinks.length) return [];
    const { sinks } = await statusThrough(this.#catalog, this.settings, this.options);
    return sinks
      .filter(({ type }) => type !== null)
      .map(({ sink, type, state, snapshot_id, lag_snapshots, lag_seconds, last_error }) => ({
        ...{ sink, type, state, snapshot_id, lag_snapshots, lag_seconds },
        error: last_error && `${last_error.code}: ${last_error.message}`,
      }));
  }

  async #commits(filter: { until?: number; author?: string }): Promise<unknown> {
    const snapshots = await this.#catalog.read((lake) =>
      lake.snapshots({ ...filter, limit: COMMITS_A_PAGE + 1, newestFirst: true }),
    );
    return { commits: snapshots.slice(0, COMMITS_A_PAGE).map(headerOf), more: snapshots.length > COMMITS_A_PAGE };
  }

  #summarize(ids: number[]): Promise<CommitSummary[]> {
    return this.#counts.read(async (reading) => {
      const snapshots: Snapshot[] = [];
      const keys = new Map<Snapshot, string>();
      for (const id of new Set(ids)) {
        // After an expiry, the same snapshot is compared with another.
        const [snapshot, previous] = await reading.lake.snapshots({ until: id, newestFirst: true, limit: 2 });
        if (snapshot?.id !== id) continue;
        snapshots.push(snapshot);
        keys.set(snapshot, `${previous?.id} ${id} ${snapshot.timeUs}`);
      }
      if (this.#summaries.size > SUMMARIES_KEPT) this.#summaries.clear();
      const missing = snapshots.filter((snapshot) => !this.#summaries.has(keys.get(snapshot)!));
      const fresh = await summarize(reading, this.settings.tables, missing);
      missing.forEach((snapshot, index) => this.#summaries.set(keys.get(snapshot)!, fresh[index]!));
      return snapshots.map((snapshot) => this.#summaries.get(keys.get(snapshot)!)!);
    });
  }

  async #withCommit<Result>(id: number, use: (commit: OpenCommit) => Result | Promise<Result>): Promise<Result> {
    return this.#rows.read(async (reading) => {
      const snapshot = await reading.lake.resolve(id);
      const open = this.#open?.reading === reading ? this.#open : undefined;
      if (open?.snapshot.id !== id || open.snapshot.timeUs !== snapshot.timeUs) {
        this.#open = undefined;
        await open?.close();
      }
      return use((this.#open ??= await OpenCommit.open(reading, this.settings.tables, snapshot)));
    });
  }

  async #history(query: z.output<typeof historyQuery>): Promise<unknown> {
    const key = nameKey({ schema: query.schema, name: query.table });
    const { table, snapshotId } = await this.#histories.read((reading) => this.#whereSelected(reading, key, query.id));
    const changes: unknown[] = [];
    let toSkip = query.page * HISTORY_A_PAGE;
    for await (const staged of rowHistory(this.#histories, { table, filter: { cells: query.cells, snapshotId } })) {
      for await (const events of rawEvents(staged, this.settings.name)) {
        for (const event of events) {
          if (toSkip-- > 0) continue;
          if (changes.length === HISTORY_A_PAGE) return { changes, more: true };
          const columns = gridColumns(event.table);
          changes.push({ commit: headerOf(event.snapshot), columns, row: gridRow(columns, event) });
        }
      }
    }
    return { changes, more: false };
  }

  /** The commit, or the snapshot before it, at which the settings select the table. Others are not the page's to show. */
  async #whereSelected(
    { lake, planner }: Reading,
    key: string,
    id: number,
  ): Promise<{ table: TableName; snapshotId: number }> {
    for (const snapshot of await lake.snapshots({ until: id, newestFirst: true, limit: 2 })) {
      const shown = (await planner(this.settings.tables).tablesAt(snapshot.id)).find((table) => nameKey(table) === key);
      if (shown) return { table: lakeNameOf(shown), snapshotId: snapshot.id };
    }
    throw new LakewakeError('TABLE_UNKNOWN', `Snapshot ${id} has no such table.`, {
      remedy: 'Choose a commit from the list.',
    });
  }
}
