import { narrowRules, patternOf } from '../shape/rules.js';
import type { Point, Snapshot } from '../source/position.js';
import { maintenanceOf, summarize, type CommitSummary } from './commits.js';
import { checkKey, findTable, resolveStart, versionsOf } from './find-tables.js';
import type { LakeReader } from './reader.js';

export interface LogOptions {
  table?: string;
  key?: string[];
  author?: string;
  /** Exclusive. */
  after?: Point;
  /** Inclusive. */
  since?: Point;
  until?: Point;
}

export interface LogEntry {
  snapshot: Snapshot;
  summary: CommitSummary;
}

/** The first page is small, so that the newest commits show at once. */
const FIRST_PAGE = 10;
const LARGEST_PAGE = 500;

/** The retained commits, newest first. With a table, those that changed or maintained it. */
export async function* readLog(reader: LakeReader, options: LogOptions): AsyncGenerator<LogEntry> {
  const { table, tableIds, filter } = await reader.read(async ({ lake }) => {
    const table = options.table === undefined ? undefined : await findTable(lake, options.table);
    const { author, since, after, until } = options;
    const bounds = [
      typeof since === 'number' ? (await lake.resolve(since)).id - 1 : -1,
      after === undefined ? -1 : (await resolveStart(lake, after)).id,
    ];
    return {
      table,
      tableIds: table && new Set((await versionsOf(lake, table)).map(({ id }) => id)),
      filter: {
        author,
        since: since instanceof Date ? since : undefined,
        after: Math.max(...bounds),
        until: (await (until === undefined ? lake.head() : lake.resolve(until))).id,
      },
    };
  });
  const rules = narrowRules(reader.settings.tables, table ? [patternOf(table)] : [], options.key);
  if (options.key) await reader.read((reading) => checkKey(reading, rules, options.key!));

  for (let { until } = filter, limit = FIRST_PAGE; ; limit = Math.min(limit * 2, LARGEST_PAGE)) {
    const entries = await reader.read(async (reading) => {
      const snapshots = await reading.lake.snapshots({ ...filter, until, limit, newestFirst: true });
      const summaries = await summarize(reading, rules, snapshots);
      return snapshots.map((snapshot, index) => ({ snapshot, summary: summaries[index]! }));
    });
    yield* entries.filter(
      ({ snapshot, summary }) =>
        !table || summary.tables.length || summary.unseen_writes.length || maintenanceOf(snapshot, tableIds).length,
    );
    if (entries.length < limit) return;
    until = entries.at(-1)!.snapshot.id - 1;
  }
}
