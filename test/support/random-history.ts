import fc from 'fast-check';
import { parseHistory } from './history.js';
import type { CatalogKind } from './lake.js';

/** For each type, its value for a whole number `n`. Values that a flush would change are left to their own tests. */
export const VALUES: Record<string, (n: string) => string> = {
  BOOLEAN: (n) => `${n} % 2 = 0`,
  TINYINT: (n) => `${n} % 128`,
  SMALLINT: (n) => `-(${n})`,
  INTEGER: (n) => `${n} % 5`,
  BIGINT: (n) => `9007199254740993 + ${n}`,
  HUGEINT: (n) => `${n} * 1024`,
  UTINYINT: (n) => `${n} % 256`,
  USMALLINT: (n) => `65535 - ${n}`,
  UINTEGER: (n) => `4294967295 - ${n}`,
  UBIGINT: (n) => `18446744073709551615 - ${n}`,
  UHUGEINT: (n) => `${n} * 3`,
  FLOAT: (n) => `${n} / 8`,
  DOUBLE: (n) => `['nan', 'inf', '-inf', '1e300', '0.1'][${n} % 5 + 1]`,
  'DECIMAL(10,2)': (n) => `${n} + 0.25`,
  'DECIMAL(38,9)': (n) => `12345678901234567890123456789.123456789 + ${n}`,
  DATE: (n) => `DATE '2024-02-29' + (${n})::INT`,
  TIME: (n) => `TIME '12:34:56.123456' + to_seconds(${n})`,
  TIMETZ: (n) => `'0' || (${n} % 10) || ':00:01+00'`,
  TIMESTAMP: (n) => `TIMESTAMP '2024-02-29 12:34:56.123456' + to_hours(${n})`,
  TIMESTAMP_S: (n) => `TIMESTAMP '1969-12-31 23:59:59' + to_hours(${n})`,
  TIMESTAMP_MS: (n) => `TIMESTAMP '2024-02-29 12:34:56.123' + to_hours(${n})`,
  TIMESTAMP_NS: (n) => `make_timestamp_ns(1700000000123456000 + ${n} * 1000)`,
  TIMESTAMPTZ: (n) => `TIMESTAMPTZ '2024-02-29 12:34:56.5+02' + to_hours(${n})`,
  INTERVAL: (n) => `[INTERVAL '31 days', INTERVAL '1 month', INTERVAL '90 seconds'][${n} % 3 + 1]`,
  VARCHAR: (n) => `['', 'it''s', '\\N', 'a,"b"', 'żółć 🦆', 'NULL'][${n} % 6 + 1]`,
  BLOB: (n) => `'\\x00\\xFF'::BLOB || encode((${n})::VARCHAR)`,
  UUID: (n) => `md5((${n})::VARCHAR)`,
  JSON: (n) => `'{"n": ' || ${n} || '}'`,
  VARIANT: (n) => `CASE WHEN ${n} % 2 = 0 THEN (${n})::INT::VARIANT ELSE {b: 'x', a: (${n})::INT}::VARIANT END`,
  GEOMETRY: (n) => `'POINT(' || ${n} || ' 1)'`,
  'INTEGER[]': (n) => `[${n}, NULL]`,
  'STRUCT(a INTEGER, b VARCHAR)': (n) => `{a: ${n}, b: 'x'}`,
  'MAP(VARCHAR, INTEGER)': (n) => `MAP {'k': ${n}}`,
};

const WIDER: Record<string, string> = {
  TINYINT: 'INTEGER',
  SMALLINT: 'BIGINT',
  INTEGER: 'BIGINT',
  'DECIMAL(10,2)': 'DECIMAL(20,2)',
};
const DEFAULTS: Record<string, string> = {
  INTEGER: '7',
  VARCHAR: `'basic'`,
  DATE: `'2020-01-01'`,
  'DECIMAL(10,2)': '1.5',
};
const MAINTENANCE = [
  `CALL ducklake_flush_inlined_data('lake')`,
  `CALL ducklake_merge_adjacent_files('lake')`,
  `CALL ducklake_rewrite_data_files('lake', delete_threshold => 0)`,
  `CALL ducklake_cleanup_old_files('lake', cleanup_all => true)`,
  'CHECKPOINT lake',
];

interface ModelColumn {
  name: string;
  /** The type that its values are made as. */
  type: string;
  /** The fields that a struct has now. */
  fields?: string[];
}

/** A history made from a seed alone. A statement of it may fail, as in a conflict, and is then skipped. */
export function randomHistory(
  seed: number,
  kind: CatalogKind,
  { steps = 12, types = Object.keys(VALUES), vectors = false } = {},
) {
  const numbers = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 4000 });
  const below = (limit: number) => numbers.pop()! % limit;
  const chance = (percent: number) => below(100) < percent;
  const pick = <Item>(items: Item[]) => items[below(items.length)];
  const hasKey = chance(65);
  const tables = new Map<string, ModelColumn[]>();
  const lines: string[] = [];
  let [nextId, nextName, asleepFor] = [0, 0, 0];

  const emit = (sql: string, prefix = '') => {
    if (asleepFor === 0 && chance(12)) asleepFor = 1 + below(5);
    lines.push(`${prefix}${asleepFor > 0 && asleepFor-- ? '/* unseen */ ' : ''}${sql};`);
  };
  const newColumn = (name = `x${nextName++}`): ModelColumn => {
    const type = pick(chance(30) ? ['INTEGER', ...types.filter((one) => one.startsWith('STRUCT'))] : types);
    return { name, type, fields: type.startsWith('STRUCT') ? ['a', 'b'] : undefined };
  };
  const valueOf = ({ type, fields }: ModelColumn, n: string) =>
    fields
      ? `CASE WHEN ${n} % 7 <> 3 THEN {${fields.map((field) => `${field}: ${field === 'b' ? `'x'` : `(${n})::INT`}`).join(', ')}} END`
      : `CASE WHEN ${n} % 7 <> 3 THEN (${VALUES[type](`(${n})`)})::${type} END`;
  const newRows = (table: string, count: number) => {
    const id = hasKey ? 'i' : 'i % 9';
    const cells = tables.get(table)!.map((column) => `, ${valueOf(column, id)} AS ${column.name}`);
    return `SELECT (${id})::INT AS id, 0 AS v${cells.join('')} FROM range(${nextId}, ${(nextId += count)}) r(i)`;
  };
  const size = () => pick([1, 2, 5, 15, 40, 90]);
  const some = () => {
    const start = below(hasKey ? nextId + 1 : 9);
    return pick([
      `id = ${start}`,
      `id % 3 = ${below(3)}`,
      `id % 5 = ${below(5)}`,
      `id % 11 = ${below(11)}`,
      `id BETWEEN ${start} AND ${start + 25}`,
      chance(25) ? 'true' : `id < ${start}`,
    ]);
  };
  const rowChange = (table: string) => {
    const column = tables.get(table)!.length ? pick(tables.get(table)!) : undefined;
    return pick([
      () => `INSERT INTO ${table} ${newRows(table, size())}`,
      () => `INSERT INTO ${table} ${newRows(table, size())}`,
      () => `DELETE FROM ${table} WHERE ${some()}`,
      () => `DELETE FROM ${table} WHERE ${some()}`,
      () => `UPDATE ${table} SET v = ${pick(['v + 1', 'v', 'id % 2'])} WHERE ${some()}`,
      () =>
        `UPDATE ${table} SET ${column ? `${column.name} = ${valueOf(column, `(id + ${below(3)})`)}` : 'v = 9'} WHERE ${some()}`,
      () =>
        `MERGE INTO ${table} t USING (SELECT i AS id FROM range(${below(nextId + 1)}, ${nextId}, 4) r(i)) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = t.v + 1`,
    ])();
  };
  const columnChange = (table: string) => {
    const columns = tables.get(table)!;
    const column = columns.length && chance(70) ? pick(columns) : undefined;
    const alter = (what: string) => `ALTER TABLE ${table} ${what}`;
    if (!column) {
      const added = newColumn(['old', 'older'].find((name) => chance(40) && !columns.some((one) => one.name === name)));
      columns.push(added);
      return alter(
        `ADD COLUMN ${added.name} ${added.type}${DEFAULTS[added.type] && chance(60) ? ` DEFAULT ${DEFAULTS[added.type]}` : ''}`,
      );
    }
    const { name, fields } = column;
    if (fields && chance(70)) {
      if (fields.length > 1 && chance(40)) return alter(`DROP COLUMN ${name}.${fields.pop()}`);
      const field = `f${nextName++}`;
      if (fields[0] !== 'b' && chance(50))
        return alter(`RENAME COLUMN ${name}.${fields.splice(0, 1, field)[0]} TO ${field}`);
      fields.push(field);
      return alter(`ADD COLUMN ${name}.${field} INTEGER`);
    }
    if (WIDER[column.type] && chance(60)) return alter(`ALTER ${name} TYPE ${WIDER[column.type]}`);
    if (chance(50)) return alter(`DROP COLUMN ${columns.splice(columns.indexOf(column), 1)[0].name}`);
    column.name = ['old', 'older'].find((spare) => !columns.some((one) => one.name === spare)) ?? `x${nextName++}`;
    return alter(`RENAME COLUMN ${name} TO ${column.name}`);
  };
  const create = (table: string) => {
    tables.set(
      table,
      Array.from({ length: below(4) }, () => newColumn()),
    );
    emit(`CREATE OR REPLACE TABLE ${table} AS ${newRows(table, pick([0, 3, 60, 120]))}`);
    if (chance(15)) emit(`ALTER TABLE ${table} SET PARTITIONED BY (v)`);
  };
  const anyTable = () => pick([...tables.keys()]);
  const transaction = () => {
    emit('BEGIN');
    for (let left = 1 + below(3); left > 0; left--) emit(chance(12) ? columnChange(anyTable()) : rowChange(anyTable()));
    for (let left = kind.startsWith('sqlite') ? 0 : below(3); left > 0; left--)
      emit(rowChange(anyTable()), '/* second writer */ ');
    emit('COMMIT');
  };
  const swap = () => {
    const [a, b] = [tables.get('a')!, tables.get('b')!];
    for (const sql of [
      'BEGIN',
      'ALTER TABLE a RENAME TO spare',
      'ALTER TABLE b RENAME TO a',
      'ALTER TABLE spare RENAME TO b',
      'COMMIT',
    ])
      emit(sql);
    tables.set('a', b).set('b', a);
  };
  const dropOrRename = () => {
    const extra = [...tables.keys()].find((name) => name.startsWith('c'));
    if (!extra) return create('c');
    const newName = `c${nextName++}`;
    if (chance(50)) tables.set(newName, tables.get(extra)!);
    emit(tables.has(newName) ? `ALTER TABLE ${extra} RENAME TO ${newName}` : `DROP TABLE ${extra}`);
    tables.delete(extra);
  };
  const replace = (table: string) =>
    chance(30)
      ? create(table)
      : emit(
          `CREATE OR REPLACE TABLE ${table} AS SELECT * REPLACE (v + (id % 10 = 0)::INT AS v) FROM ${table} WHERE NOT (${some()} AND id % 2 = 0)`,
        );
  const expire = () =>
    emit(
      `CALL ducklake_expire_snapshots('lake', versions => [${Array.from({ length: 1 + below(3) }, () => 1 + below(lines.length))}])`,
    );
  const moves: [weight: number, move: () => void][] = [
    [36, () => emit(rowChange(anyTable()))],
    [20, transaction],
    [18, () => emit(pick(MAINTENANCE))],
    [9, () => emit(columnChange(anyTable()))],
    [6, expire],
    [3, () => emit(`CALL lake.set_option('data_inlining_row_limit', ${pick([0, 10, 30])})`)],
    [3, () => replace(anyTable())],
    [3, dropOrRename],
    [2, swap],
  ];

  if (vectors) emit(`CALL lake.set_option('write_deletion_vectors', true)`);
  if (chance(25)) emit(`CALL lake.set_option('data_inlining_row_limit', 0)`);
  create('a');
  create('b');
  for (let step = 0; step < steps; step++) pick(moves.flatMap(([weight, move]) => Array(weight).fill(move)))();
  const header = [`-- Made from seed ${seed}, on ${kind}.`, '-- marks: none', ...(hasKey ? [] : ['-- key: none'])];
  return parseHistory(`seed ${seed} on ${kind}`, [...header, ...lines, 'SELECT 1;', ''].join('\n'));
}
