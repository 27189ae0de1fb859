import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ident, literal } from '../../src/engine/sql.js';
import { TestLake, type TableDump } from '../support/lake.js';
import { scale } from '../support/scale.js';
import { commit, readerOf, undoOf } from './stage.js';

const text = fc.oneof(
  fc.constantFrom(
    '',
    'NULL',
    "it's",
    "'); DROP TABLE t; --",
    'a\r\nb\t',
    '\x1b[2J',
    '\\N',
    '\uFEFFx',
    'a\u00a0b',
    '${x}',
  ),
  fc.string({ unit: 'binary', maxLength: 6 }),
);
const of = (...values: string[]) => fc.constantFrom(...values);

/** Few values of each type, so that rows are often equal. Each survives both inlining and Parquet. */
const VALUES: Record<string, fc.Arbitrary<string>> = {
  BIGINT: of('0', '-9223372036854775808', '9007199254740993'),
  UBIGINT: of('18446744073709551615', '1'),
  BOOLEAN: of('true', 'false'),
  'DECIMAL(38,9)': of("'-12345678901234567890123456789.123456789'", "'0.1'"),
  'DECIMAL(3,3)': of("'-0.125'", "'0'"),
  DOUBLE: of("'0.0'", "'-0.0'", "'nan'", "'-inf'", "'0.1'", "'5e-324'"),
  FLOAT: of("'0.1'", "'3.4028235e38'"),
  VARCHAR: text.map(literal),
  JSON: of(`'null'`, `'{"n": 12345678901234567890,\n "s": "it''s"}'`),
  BLOB: of("''", String.raw`'\x00\xFF''a'`),
  UUID: of("'354afe16-939a-4ea8-8e17-8bb0840b6886'"),
  DATE: of("'infinity'", "'0044-03-15 (BC)'", "'10000-01-01'"),
  TIME: of("'12:34:56.123456'"),
  TIMESTAMP_NS: of("'2024-02-29 12:34:56.123456789'"),
  TIMESTAMPTZ: of("'2024-02-29 12:34:56.123456+05:30'", "'-infinity'"),
  INTERVAL: of("'30 days'", "'1 month'"),
  'VARCHAR[]': fc.array(fc.option(text), { maxLength: 2 }).map((items) => `[${items.map(literal)}]`),
  'STRUCT("a b" INTEGER, c VARCHAR[])': of('row(NULL, NULL)', "row(1, ['NULL', NULL])"),
  'MAP(VARCHAR, DOUBLE)': of('map([], [])', "map(['k=', ''], [0.5, NULL])"),
  VARIANT: of('42::BIGINT', "'42'", "DATE '2024-02-29'", "{a: 1.50, b: ['x']}"),
  GEOMETRY: of("'POINT (0.1 2)'", "'LINESTRING EMPTY'"),
};

/** No old row fits these, so the old table comes back whole. */
const OTHER_COLUMNS = `CREATE OR REPLACE TABLE t AS SELECT DATE '2020-01-01' AS id`;

const history = fc.array(fc.constantFrom(...Object.keys(VALUES)), { minLength: 1, maxLength: 3 }).chain((types) => {
  const names = ['pair', 'it\'s "x"', 'rowid'].map((name) => ident(name));
  const cell = (index: number) =>
    fc.option(VALUES[types[index]], { freq: 5 }).map((value) => `CAST(${value ?? 'NULL'} AS ${types[index]})`);
  const row = fc.tuple(fc.integer({ min: 0, max: 3 }), ...types.map((_, index) => cell(index)));
  const where = of('true', 'id = 1', 'id < 2', 'id % 2 = 0');
  const insert = fc
    .array(row, { minLength: 1, maxLength: 8 })
    .map((rows) => `INSERT INTO t ${rows.map((cells) => `SELECT ${cells}`).join(' UNION ALL ')}`);
  const change = fc.oneof(
    insert,
    where.map((test) => `INSERT INTO t FROM t WHERE ${test}`),
    where.map((test) => `DELETE FROM t WHERE ${test}`),
    where.map((test) => `UPDATE t SET id = 3 - id WHERE ${test}`),
    fc.tuple(where, cell(0)).map(([test, value]) => `UPDATE t SET ${names[0]} = ${value} WHERE ${test}`),
  );
  const last = fc.oneof(
    { weight: 6, arbitrary: fc.array(change, { minLength: 1, maxLength: 2 }) },
    { weight: 1, arbitrary: where.map((test) => [`CREATE OR REPLACE TABLE t AS FROM t WHERE ${test}`]) },
    { weight: 1, arbitrary: of('DROP TABLE t', OTHER_COLUMNS).map((sql) => [sql]) },
  );
  return fc.record({
    create: fc.constant(`CREATE TABLE t (id INTEGER, ${types.map((type, index) => `${names[index]} ${type}`)})`),
    inlined: fc.constantFrom(0, 100),
    earlier: fc.tuple(insert, change),
    last,
    key: fc.constantFrom(undefined, ['id']),
  });
});

const TWINS = new Map([
  ['-0.0', '0.0'],
  ['1 month', '30 days'],
]);

/** A dump in which equal values are one, as the lake's own INSERT may leave them, but only in these columns of `t`. */
function withTwinsMerged(dump: Record<string, TableDump>, indexes: number[]) {
  const merged = (row: string) =>
    JSON.stringify(
      JSON.parse(row).map((cell: string, index: number) => (indexes.includes(index) && TWINS.get(cell)) || cell),
    );
  return { ...dump, 'main.t': { ...dump['main.t'], rows: dump['main.t'].rows.map(merged).sort() } };
}

/** The columns that undo warns of, and that truly held both of two equal values. */
function columnsWithTwins({ columns, rows }: TableDump, notes: string[]) {
  return [...columns.keys()].filter((index) => {
    const cells = rows.map((row) => JSON.parse(row)[index]);
    const name = columns[index].replace(/ (?:FLOAT|DOUBLE|INTERVAL)$/, '');
    const isNoted = notes.some((note) => note.includes(`column ${name}: the lake may store equal values`));
    return isNoted && [...TWINS].some((twins) => twins.every((value) => cells.includes(value)));
  });
}

test('running the undo of the last commit restores the previous rows exactly', async () => {
  let scriptsRun = 0;
  await fc.assert(
    fc.asyncProperty(history, async ({ create, inlined, earlier, last, key }) => {
      const lake = await TestLake.create('duckdb', { attach: `DATA_INLINING_ROW_LIMIT ${inlined}` });
      const reader = readerOf(lake);
      try {
        await lake.run(create, ...earlier);
        const [before, previous] = [await lake.dump(), await lake.head()];
        const snapshot = await commit(lake, 'someone', 'A change', ...last);
        fc.pre(snapshot > previous && before['main.t'].rows.length > 0);
        const { sql, conflicts, notes } = await undoOf(reader, snapshot, last[0] === OTHER_COLUMNS ? undefined : key);
        expect(conflicts).toEqual([]);
        expect(sql.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
        if (sql) await lake.run(`SET TimeZone = 'Asia/Tokyo'`, sql, `SET TimeZone = 'UTC'`).then(() => scriptsRun++);
        const twins = columnsWithTwins(before['main.t'], notes);
        expect(withTwinsMerged(await lake.dump(), twins)).toEqual(withTwinsMerged(before, twins));
      } finally {
        await reader.close();
        lake.close();
      }
    }),
    { numRuns: scale(20, 500), seed: Number(process.env.LAKEWAKE_TEST_SEED ?? 9), endOnFailure: true },
  );
  expect(scriptsRun).toBeGreaterThan(10);
});

test('a deleted row of every type comes back exactly', async () => {
  const lake = await TestLake.create('duckdb', { attach: 'DATA_INLINING_ROW_LIMIT 0' });
  const samples = Object.entries(VALUES).map(([type, values]) => ({
    type,
    values: fc.sample(values, { numRuns: 12, seed: 1 }),
  }));
  const rows = Array.from({ length: 12 }, (_, row) =>
    samples.map(({ type, values }, index) => `CAST(${values[row]} AS ${type}) AS c${index}`),
  );
  await lake.run(
    `CREATE TABLE t AS SELECT *, pow(2, 81) AS power FROM (${rows.map((cells) => `SELECT ${cells}`).join(' UNION ALL ')})`,
  );
  const before = await lake.dump();
  await lake.run((await undoOf(readerOf(lake), await commit(lake, 'job', 'Empty it', 'DELETE FROM t'))).sql);
  expect(await lake.dump()).toEqual(before);
  expect(await lake.rows('SELECT DISTINCT power = pow(2, 81) AS same FROM t')).toEqual([{ same: true }]);
});

async function prices() {
  const lake = await TestLake.create('duckdb');
  await lake.run(`CREATE TABLE t AS FROM (VALUES (1, 'tea', 10), (2, 'mug', 20), (3, 'pot', 30)) t(id, name, price)`);
  const snapshot = await commit(
    lake,
    'job',
    'Sale',
    'UPDATE t SET price = 1 WHERE id = 1',
    'DELETE FROM t WHERE id = 2',
    `INSERT INTO t VALUES (4, 'cup', 40)`,
  );
  const rows = async (table = 't') =>
    (await lake.rows(`FROM ${table} ORDER BY ALL`)).map((row) => Object.values(row).join(' '));
  return { lake, snapshot, rows, reader: readerOf(lake) };
}

test.each([[undefined], [['id']]])(
  'later changes of the same rows are named, and forcing keeps their other cells (key %s)',
  async (key) => {
    const { lake, snapshot, rows, reader } = await prices();
    await lake.run(
      `UPDATE t SET name = 'chai' WHERE id = 1`,
      'UPDATE t SET price = price + 1 WHERE id IN (1, 3, 4)',
      `INSERT INTO t VALUES (2, 'mug', 20)`,
    );
    const { sql, conflicts } = await undoOf(reader, snapshot, key);
    expect(conflicts).toEqual([
      [3, 1],
      [4, 2],
      [5, 1],
    ]);
    await lake.run(sql);
    expect(await rows()).toEqual(['1 chai 10', '2 mug 20', '3 pot 31']);
  },
);

test('it follows later renames, new columns and maintenance without a conflict', async () => {
  const { lake, snapshot, rows, reader } = await prices();
  await lake.run(
    'ALTER TABLE t RENAME price TO cost',
    'ALTER TABLE t ALTER cost TYPE BIGINT',
    `ALTER TABLE t ADD COLUMN shelf VARCHAR DEFAULT 'low'`,
    'ALTER TABLE t DROP COLUMN name',
    'ALTER TABLE t RENAME TO goods',
    `CALL ducklake_flush_inlined_data('lake')`,
  );
  const { sql, conflicts, notes } = await undoOf(reader, snapshot);
  expect(conflicts).toEqual([]);
  expect(notes).toEqual([expect.stringContaining('no longer has the column name')]);
  await lake.run(sql);
  expect(await rows('goods')).toEqual(['1 10 low', '2 20 low', '3 30 low']);
});

test('it follows a later replacement, and refuses one that cannot hold the old values', async () => {
  const { lake, snapshot, rows, reader } = await prices();
  await lake.run('CREATE OR REPLACE TABLE t AS SELECT price, name, id FROM t');
  const { sql, conflicts } = await undoOf(reader, snapshot);
  expect(conflicts).toEqual([]);
  await lake.run(sql);
  expect(await rows()).toEqual(['10 tea 1', '20 mug 2', '30 pot 3']);
  await lake.run('CREATE OR REPLACE TABLE t AS SELECT id, name, price > 0 AS price FROM t');
  await expect(undoOf(reader, snapshot)).rejects.toMatchObject({
    code: 'UNDO_IMPOSSIBLE',
    context: { column: 'price' },
  });
  await lake.run('DROP TABLE t');
  await expect(undoOf(reader, snapshot)).rejects.toThrow(/later commit dropped main.t/);
});

test('a script whose rows have changed since fails whole', async () => {
  const { lake, snapshot, rows, reader } = await prices();
  const { sql } = await undoOf(reader, snapshot);
  await lake.run('UPDATE t SET price = 2 WHERE id = 1');
  await expect(lake.run(sql)).rejects.toThrow(/main.t has changed since/);
  await lake.run('COMMIT');
  expect(await rows()).toEqual(['1 tea 2', '3 pot 30', '4 cup 40']);
});

test('it covers skipped tables, keeps names and messages as text, and refuses a commit that expiry has merged', async () => {
  const lake = await TestLake.create('duckdb');
  const table = ident('a"b', "_dlt_x'; DROP TABLE keep; --\n");
  await lake.run(
    'CREATE TABLE keep AS SELECT 1 AS n',
    'CREATE SCHEMA "a""b"',
    `CREATE TABLE ${table} AS SELECT 1 AS n`,
  );
  const before = await lake.dump();
  const snapshot = await commit(lake, 'x\nDROP TABLE keep;', "');\rDROP TABLE keep; --", `DELETE FROM ${table}`);
  const reader = readerOf(lake, { tables: ['keep'] });
  await lake.run((await undoOf(reader, snapshot)).sql);
  expect(await lake.dump()).toEqual(before);
  await lake.run(`CALL ducklake_expire_snapshots('lake', versions => [${snapshot - 1}])`);
  await expect(undoOf(reader, snapshot)).rejects.toThrow(/has expired.*retained snapshots are 0 to 5/);
});

test("it undoes dbt's rebuild, which swaps tables", async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run('CREATE TABLE x AS FROM range(32)');
  const before = await lake.dump();
  await lake.run('CREATE TABLE x__dbt_tmp AS FROM range(18)');
  const swap = ['ALTER TABLE x RENAME TO x__dbt_backup', 'ALTER TABLE x__dbt_tmp RENAME TO x'];
  const snapshot = await commit(lake, 'dbt', 'Rebuild', ...swap);
  await lake.run('DROP TABLE x__dbt_backup');
  await lake.run((await undoOf(readerOf(lake), snapshot)).sql);
  expect(await lake.dump()).toEqual(before);
});

test('a script that remakes a table fails if the table has changed since, or is there again', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run(`CREATE TABLE t AS SELECT 1 AS id, 'a' AS word`);
  const replacing = await undoOf(
    readerOf(lake),
    await commit(lake, 'job', '', 'CREATE OR REPLACE TABLE t AS SELECT 1 AS id'),
  );
  await lake.run('INSERT INTO t VALUES (99)');
  await expect(lake.run(replacing.sql)).rejects.toThrow(/has changed since/);
  await lake.run('COMMIT');
  const before = await lake.dump();
  expect(before['main.t'].rows).toHaveLength(2);

  const { sql } = await undoOf(readerOf(lake), await commit(lake, 'job', '', 'DROP TABLE t'));
  // Twice, in a client that goes on after errors.
  for (const statement of (sql + sql).split(';\n')) await lake.run(statement).catch(() => undefined);
  expect(await lake.dump()).toEqual(before);
});

test('it refuses to choose between a renamed table and one that took its name', async () => {
  const { lake, snapshot, reader } = await prices();
  await lake.run('ALTER TABLE t RENAME TO t_2024', 'CREATE TABLE t AS FROM t_2024 LIMIT 0');
  await expect(undoOf(reader, snapshot)).rejects.toThrow(/now main.t_2024/);
});

test("a replacement's new columns stay if the old rows fit them, and the notes say so", async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run('CREATE TABLE t AS SELECT 1 AS id, NULL::DATE AS empty');
  const snapshot = await commit(lake, 'someone', 'Replace', `CREATE OR REPLACE TABLE t AS SELECT 'x' AS id`);
  const { sql, notes } = await undoOf(readerOf(lake), snapshot);
  await lake.run(sql);
  expect(await lake.rows('FROM t')).toEqual([{ id: '1' }]);
  expect(notes).toEqual([expect.stringContaining('INTEGER to VARCHAR'), expect.stringContaining('empty dropped')]);
});

test('it warns where the lake may store two of the values as one', async () => {
  const lake = await TestLake.create('duckdb');
  await lake.run(`CREATE TABLE t (zero DOUBLE, span INTERVAL, other DOUBLE);
    INSERT INTO t VALUES ('0.0', '30 days', 1), ('-0.0', '1 month', NULL)`);
  const { notes } = await undoOf(readerOf(lake), await commit(lake, 'someone', 'Empty', 'DELETE FROM t'));
  expect(notes).toEqual([expect.stringMatching(/zero: .*-0\.0/), expect.stringMatching(/span: .*1 month/)]);
});
