import type { Relation } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { nameKey, type Table, type TableName } from '../../source/schema.js';
import type { Reading, Rules } from '../reader.js';

/** A table as the rules show it, at the first of these snapshots that has it. Others are not a reader's to see. */
export async function shownAt(
  { planner }: Reading,
  rules: Rules,
  name: TableName,
  snapshotIds: readonly number[],
): Promise<{ table: Table; snapshotId: number }> {
  for (const snapshotId of snapshotIds) {
    const table = (await planner(rules).tablesAt(snapshotId)).find((one) => nameKey(one) === nameKey(name));
    if (table) return { table, snapshotId };
  }
  throw new LakewakeError('TABLE_UNKNOWN', `Snapshot ${snapshotIds[0]} has no such table.`, {
    remedy: 'Choose a table or a commit from the list.',
  });
}

/** Gives a table's rows that meet a test, as `c<id>`. The test is asked of the table both before and after its shaping. */
export type RowsWhere = (test: (table: Table) => string) => Promise<Relation>;

/** It is valid until the planner of these rules is used again. */
export async function contentsOf(reading: Reading, rules: Rules, table: Table, snapshotId: number): Promise<RowsWhere> {
  const planner = reading.planner(rules);
  const source = table.source ?? table;
  const unshaped = await planner.contentsAt({ ...source, view: undefined }, snapshotId);
  return async (test) => {
    // Shaping may store every row that it is given.
    const rows = source.view ? await planner.show(table, `FROM (${unshaped}) WHERE ${test(source)}`) : unshaped;
    return `SELECT * FROM (${rows}) WHERE ${test(table)}`;
  };
}
