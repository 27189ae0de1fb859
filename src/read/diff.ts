import { LakewakeError } from '../errors/error.js';
import { narrowRules, patternOf } from '../shape/rules.js';
import type { Point, Snapshot } from '../source/position.js';
import type { TableName } from '../source/schema.js';
import { withRenames } from './column-changes.js';
import { checkKey, findTable, resolveStart } from './find-tables.js';
import type { LakeReader } from './reader.js';
import { stage, type Staged } from './staging.js';
import { addCounts, countEvents, noCounts, type Counts } from './walk.js';

export interface Difference {
  table: TableName;
  from: Snapshot;
  to: Snapshot;
  counts: Counts;
  /** Undefined if the two points are one snapshot. */
  staged: Staged | undefined;
}

/** The net difference of a table between two points. `to` is the head unless given. */
export function diffTable(
  reader: LakeReader,
  options: { table: string; from: Point; to?: Point; key?: string[] },
): Promise<Difference> {
  return reader.read(async (reading) => {
    const { lake, session } = reading;
    const table = await findTable(lake, options.table);
    const from = await resolveStart(lake, options.from);
    const to = await (options.to === undefined ? lake.head() : lake.resolve(options.to));
    if (from.id > to.id) {
      throw new LakewakeError('USAGE', `FROM, snapshot ${from.id}, is later than TO, snapshot ${to.id}.`, {
        remedy: 'Give the older point first.',
      });
    }
    const counts = noCounts();
    if (from.id === to.id) return { table, from, to, counts, staged: undefined };
    const rules = narrowRules(reader.settings.tables, [patternOf(table)], options.key);
    if (options.key) await checkKey(reading, rules, options.key);
    const batch = await reading.planner(rules).between(from.id, to.id, { net: true });
    const staged = await stage(session, await withRenames(lake, batch));
    for (const part of staged.batch.parts) {
      for (const more of (await countEvents(session, staged.batch, part)).values()) addCounts(counts, more);
    }
    return { table, from, to, counts, staged };
  });
}
