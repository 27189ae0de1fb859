import { parseHistory } from './history.js';
import { VALUES } from './random-history.js';

function everyType(types: string[], first: number, end: number) {
  const cells = types.map(
    (type, index) => `CASE WHEN i % 4 <> 3 THEN (${VALUES[type]('i')})::${type} END AS x${index}`,
  );
  return `SELECT i::INT AS id, 0 AS v, ${cells.join(', ')} FROM range(${first}, ${end}) r(i)`;
}

/** Inserts, updates and deletes of every type, inlined and in files. Each type has `copies` columns. */
export function historyOfEveryType(copies = 1) {
  // A table with one of these two is not inlined on every catalog, so they get their own.
  const special = ['VARIANT', 'GEOMETRY'];
  const plain = Object.keys(VALUES).filter((type) => !special.includes(type));
  const tables = [plain, special].map((types) => types.flatMap((type) => Array<string>(copies).fill(type)));
  const lines = tables.flatMap((types, index) => [
    `CREATE TABLE t${index} AS ${everyType(types, 0, 30)}; -- c=30`,
    `INSERT INTO t${index} ${everyType(types, 30, 38)}; -- c=8`,
    `UPDATE t${index} SET v = 1 WHERE id BETWEEN 27 AND 33; -- u=7`,
    `DELETE FROM t${index} WHERE id % 2 = 0; -- d=19`,
  ]);
  return parseHistory('types', [...lines, `CALL ducklake_flush_inlined_data('lake');`].join('\n'));
}
