import { describe, expect, test, vi } from 'vitest';
import { fieldsOf } from '../../src/sinks/postgres/cells.js';
import { BINARY_FROM_ROWS, Transfer } from '../../src/sinks/postgres/transfer.js';
import { alias, duckdbType, type Column } from '../../src/source/schema.js';
import { newDatabase } from './support/database.js';
import { column, copyOf, openDirect, removalOf, rowsOf, table } from './support/direct.js';

const same = (...texts: string[]) => texts.map((text): Cell => [`'${text.replaceAll("'", "''")}'`, text]);
const of = (type: string, ...children: Column[]) => column('v', type, ...children);

/** DuckDB SQL, and the text that Postgres must then show. */
type Cell = [string, string];

const SCALARS: [type: string, postgresType: string, cells: Cell[]][] = [
  ['boolean', 'boolean', same('true', 'false')],
  ['int8', 'smallint', same('-128', '127')],
  ['int16', 'smallint', same('-32768', '32767')],
  ['int32', 'integer', same('-2147483648', '2147483647')],
  ['int64', 'bigint', same('-9223372036854775808', '9007199254740993', '9223372036854775807')],
  ['int128', 'numeric(39,0)', same(`${-(2n ** 127n)}`, `${2n ** 127n - 1n}`)],
  ['uint8', 'smallint', same('255')],
  ['uint16', 'integer', same('65535')],
  ['uint32', 'bigint', same('4294967295')],
  ['uint64', 'numeric(20,0)', same('18446744073709551615')],
  ['uint128', 'numeric(39,0)', same(`${2n ** 128n - 1n}`)],
  ['decimal(38,9)', 'numeric(38,9)', same('-99999999999999999999999999999.999999999', '0.000000001', '0.000000000')],
  ['decimal(38,38)', 'numeric(38,38)', same(`0.${'9'.repeat(38)}`, `-0.${'1'.padStart(38, '0')}`)],
  ['decimal(4,1)', 'numeric(4,1)', same('-999.9', '0.5')],
  ['float32', 'real', same('0.1', '-0', '0', 'NaN', 'Infinity', '-Infinity', '3.4028235e+38', '1e-45')],
  [
    'float64',
    'double precision',
    [
      ...same('0.1', '-0', '0', 'NaN', 'Infinity', '-Infinity', '1.7976931348623157e+308', '5e-324'),
      ['pow(2, 81)', '2.4178516392292583e+24'],
      [`-('NaN'::DOUBLE)`, 'NaN'],
    ],
  ],
  [
    'date',
    'date',
    [...same('2024-02-29', '10000-01-01', 'infinity', '-infinity'), [`'0044-03-15 (BC)'`, '0044-03-15 BC']],
  ],
  ['time', 'time without time zone', same('00:00:00', '23:59:59.999999', '24:00:00')],
  ['time_ns', 'time without time zone', [[`'23:59:59.999999999'`, '23:59:59.999999']]],
  ['timetz', 'time with time zone', same('12:00:00.000001+05:30', '00:00:00-15:59:59')],
  [
    'timestamp',
    'timestamp without time zone',
    [
      ...same('1969-12-31 23:59:59.999999', '294246-12-31 23:59:59.999999', 'infinity', '-infinity'),
      [`'0044-03-15 (BC) 12:00:00.5'`, '0044-03-15 12:00:00.5 BC'],
    ],
  ],
  ['timestamp_s', 'timestamp without time zone', same('10000-01-01 00:00:01', 'infinity')],
  ['timestamp_ms', 'timestamp without time zone', same('1900-01-01 00:00:00.001', '-infinity')],
  [
    'timestamp_ns',
    'timestamp without time zone',
    [[`'1969-12-31 23:59:59.999999999'`, '1969-12-31 23:59:59.999999'], ...same('infinity')],
  ],
  [
    'timestamptz',
    'timestamp with time zone',
    [
      [`'2024-03-31 02:30:00.000001+02'`, '2024-03-31 00:30:00.000001+00'],
      [`'0044-03-15 (BC) 12:00:00+00'`, '0044-03-15 12:00:00+00 BC'],
      ...same('1500-01-01 00:00:00+00', 'infinity', '-infinity'),
    ],
  ],
  [
    'interval',
    'interval',
    [
      ...same('30 days', '720:00:00', '00:00:00', '-00:00:00.000001'),
      [`'1 month'`, '1 mon'],
      ['to_months(-14) + to_days(3) + to_microseconds(-1)', '-1 years -2 mons +3 days -00:00:00.000001'],
      ['to_days(-1) + to_hours(2)', '-1 days +02:00:00'],
      ['to_microseconds(9000000000000000001)', '2500000000:00:00.000001'],
    ],
  ],
  ['varchar', 'text', same('', '\\N', '\\.', 'NULL', 'null', ' a ', 'a,"b"\n\\.\r\n\tc\\', "';--", '\uFEFF😀é', '{a}')],
  [
    'blob',
    'bytea',
    [
      [String.raw`'\x00\xFF\x5C'`, '\\x00ff5c'],
      [`''`, '\\x'],
    ],
  ],
  ['uuid', 'uuid', same('00000000-0000-0000-0000-000000000001', 'ffffffff-ffff-ffff-ffff-fffffffffffe')],
  ['json', 'jsonb', same('null', '""', '"\\\\N"', '"\\\\u0000"', '{"n": 123456789012345678901234567890.10}')],
  [
    'variant',
    'jsonb',
    [
      ['42', '42'],
      [`'text'`, '"text"'],
      [`{'a': [1, 2]}`, '{"a": [1, 2]}'],
    ],
  ],
  ['geometry', 'bytea', [[`'POINT (1 2)'`, '\\x0101000000000000000000f03f0000000000000040']]],
];

const NESTED: [column: Column, postgresType: string, cells: Cell[]][] = [
  [
    of('list', of('int32')),
    'integer[]',
    [
      ['[]', '{}'],
      ['[NULL]', '{NULL}'],
    ],
  ],
  [
    of('list', of('list', of('int64'))),
    'jsonb',
    [['[[9007199254740993], [], NULL]', '[[9007199254740993], [], null]']],
  ],
  [
    of('struct', column('a"b', 'float64'), column('d', 'decimal(38,9)'), column('s', 'varchar')),
    'jsonb',
    [
      [`('-0.0'::DOUBLE, 1.5, '-0.0 "\\')`, '{"d": "1.500000000", "s": "-0.0 \\"\\\\", "a\\"b": "-0.0"}'],
      [`(-0.05::DOUBLE, NULL, '-0.0')`, '{"d": null, "s": "-0.0", "a\\"b": -0.05}'],
      [`('NaN'::DOUBLE, NULL, NULL)`, '{"d": null, "s": null, "a\\"b": "NaN"}'],
      ['(pow(2, 81), NULL, NULL)', '{"d": null, "s": null, "a\\"b": 2417851639229258300000000}'],
    ],
  ],
  [
    of('map', of('varchar'), of('timestamp_ns')),
    'jsonb',
    [
      [`MAP {'k': '2024-01-01 00:00:00.123456789'}`, '{"k": "2024-01-01T00:00:00.123456789"}'],
      ['MAP {}', '{}'],
    ],
  ],
  [of('map', of('int32'), of('blob')), 'jsonb', [[`MAP {1: 'a'}`, '[{"key": 1, "value": "YQ=="}]']]],
];

const id = column('id', 'int32');

async function openMirror(settings = {}, databaseOptions?: string) {
  const database = await newDatabase(databaseOptions);
  // A server's own habits must not change how values are read.
  const options = encodeURIComponent('-c TimeZone=Asia/Tokyo -c DateStyle=German -c IntervalStyle=sql_standard');
  const mirror = await openDirect({ url: `${database.url}?options=${options}`, ...settings });
  const show = (sql: string) => database.values(`SET TimeZone = 'UTC'; ${sql}`);
  return { ...mirror, database, show };
}

const FORMATS = ['parameter', 'text', 'binary'] as const;

/** Lets a few rows take the way of many. */
async function sentAs<Result>(format: (typeof FORMATS)[number], work: () => Promise<Result>) {
  if (format === 'parameter') return work();
  const spy = vi.spyOn(Transfer.prototype, 'insert').mockImplementation(function (this: Transfer, target, rows) {
    return this.copy(target, format === 'binary' ? { ...rows, count: BINARY_FROM_ROWS } : rows);
  });
  return work().finally(() => {
    expect(spy).toHaveBeenCalled();
    spy.mockRestore();
  });
}

test('every type arrives exactly, as a parameter, as text and in binary, and its rows are found again', async () => {
  const { apply, database, show } = await openMirror();
  const cases = [...SCALARS.map(([type, ...rest]) => [of(type), ...rest] as const), ...NESTED];
  for (const [index, [value, type, cells]] of cases.entries()) {
    const all = [...cells, ['NULL', null]];
    for (const format of FORMATS) {
      const target = table(`t${index}_${format}`, [id, value]);
      const rows = rowsOf(
        target,
        all.map(([sql], row) => [`${row}`, sql!]),
      );
      await sentAs(format, () => apply(copyOf(target, rows, all.length)));
      const what = `${duckdbType(value)} as ${format}`;
      expect.soft(await database.columns(target.name), what).toEqual(['id integer', `v ${type}`]);
      expect
        .soft(await show(`SELECT v::text FROM ${target.name} ORDER BY id`), what)
        .toEqual(all.map(([, text]) => text));
      await expect.soft(apply(removalOf(target, rows, all.length)), what).resolves.toHaveLength(1);
      expect.soft(await database.contents(target.name), what).toEqual([]);
    }
  }
});

test('a list of any scalar is an array of the same values', async () => {
  const { apply, database, show } = await openMirror();
  for (const [index, [type, postgresType, cells]] of SCALARS.entries()) {
    const target = table(`t${index}`, [of('list', of(type))]);
    const list = `[${cells.map(([sql]) => `CAST(${sql} AS ${duckdbType(of(type))})`).join(', ')}, NULL]`;
    await apply(copyOf(target, rowsOf(target, [[list]]), 1));
    expect.soft(await database.columns(target.name)).toEqual([`v ${postgresType}[]`]);
    expect
      .soft(await show(`SELECT unnest(v)::text FROM ${target.name}`), type)
      .toEqual([...cells.map(([, text]) => text), null]);
    await apply(removalOf(target, rowsOf(target, [[list]]), 1));
  }
});

test('decimals of every scale and doubles of every exponent survive both formats', async () => {
  const { apply, database } = await openMirror();
  const decimals = [4, 9, 18, 19, 38].flatMap((precision) =>
    Array.from({ length: precision + 1 }, (_, scale) => ({ precision, scale })),
  );
  const columns = decimals.map(({ precision, scale }, index) => column(`d${index}`, `decimal(${precision},${scale})`));
  const double = column('f', 'float64');
  // Each row has a digit in another place, with zeros or other digits around it.
  const digits = `repeat('0', i % 38) || '9' || repeat(if(i % 3 = 0, '0', '7'), i % 11) || repeat('0', 38)`;
  const cells = decimals.map(({ precision, scale }, index) => {
    const text = `if(i % 2 = 0, '-', '') || left(${digits}, ${precision - scale}) || '.' || substr(${digits}, ${precision - scale + 1}, ${scale})`;
    return `CAST(${text} AS ${duckdbType(columns[index])}) AS ${alias(columns[index])}`;
  });
  const rows = `SELECT CAST(i AS INT) AS ${alias(id)}, pow(2, i - 1074) AS ${alias(double)}, ${cells} FROM range(2098) r(i)`;
  // One column without a binary form makes a whole table go as text.
  const binary = columns.filter((_, index) => fieldsOf(table('t', columns), undefined)[index].binary);
  expect(binary.length).toBeGreaterThan(80);
  await apply(copyOf(table('as_text', [id, double, ...binary]), rows, 2098));
  await sentAs('binary', () => apply(copyOf(table('as_binary', [id, double, ...binary]), rows, 2098)));
  await sentAs('binary', () => apply(copyOf(table('every_scale', columns), rows, 2098)));
  expect(await database.contents('as_binary')).toEqual(await database.contents('as_text'));
  expect(await database.values('SELECT count(*)::int FROM as_text WHERE f = power(2::float8, id - 1074)')).toEqual([
    2098,
  ]);
});

test('a lone column of text keeps a line that would end a COPY', async () => {
  const { apply, database } = await openMirror();
  const target = table('t', [of('varchar')]);
  await apply(copyOf(target, rowsOf(target, [[`'\\.'`], ['NULL'], [`''`], [`'last'`]]), 4));
  expect(await database.values('SELECT v FROM t')).toEqual(['\\.', null, '', 'last']);
});

describe('a cell that Postgres cannot hold', () => {
  const nul = `'secret' || chr(0)`;
  test.for<[string, Column, string, RegExp]>([
    ['U+0000 in text', of('varchar'), nul, /U\+0000/],
    ['U+0000 in JSON', of('json'), `'["secret\\u0000"]'`, /U\+0000/],
    ['U+0000 in a list', of('list', of('varchar')), `[${nul}]`, /U\+0000/],
    ['U+0000 in a struct', of('struct', column('a', 'varchar')), `{'a': ${nul}}`, /U\+0000/],
    ['NaN in JSON', of('json'), `'["secret", NaN]'`, /not JSON/],
    ['a huge number in JSON', of('json'), `'["secret", 1e200000]'`, /number beyond/],
    ['a date before 4713 BC', of('date'), `'5000-01-01 (BC)'`, /beyond the range/],
    ['a date after 5874897', of('date'), `'5881580-07-10'`, /beyond the range/],
    ['the first date', of('date'), `'5877642-06-25 (BC)'`, /beyond the range/],
    ['the first timestamp', of('timestamp'), `'290309-12-22 (BC) 00:00:00'`, /beyond the range/],
  ])('is named: %s', async ([, value, sql, reason]) => {
    const { apply, database } = await openMirror();
    const target = table('t', [id, value], [id]);
    const rows = rowsOf(target, [
      ['1', 'NULL'],
      ['7', sql],
    ]);
    for (const format of FORMATS) {
      const error = await sentAs(format, () => apply(copyOf(target, rows, 2))).catch((error) => error);
      expect(error).toMatchObject({
        code: 'VALUE_UNSUPPORTED',
        message: expect.stringMatching(reason),
        context: { table: 'main.t', column: 'v', key: '{"id":7}', snapshot: 1 },
      });
      expect(error.message).not.toContain('secret');
    }
    expect(await database.values(`SELECT to_regclass('t')`)).toEqual([null]);
  });

  test("is named if the database's encoding lacks it", async () => {
    const { apply, database } = await openMirror({}, `ENCODING 'LATIN1' LOCALE 'C'`);
    const target = table('t', [id, of('varchar')], [id]);
    await sentAs('binary', () => apply(copyOf(target, rowsOf(target, [['1', `'é'`]]), 1)));
    await expect(apply(copyOf(target, rowsOf(target, [['2', `'😀'`]]), 1))).rejects.toMatchObject({
      context: { column: 'v', key: '{"id":2}' },
    });
    expect(await database.contents('t')).toEqual(['(1,é)']);
  });

  test('is named if it is a key too long for an index', async () => {
    const { apply } = await openMirror();
    const name = column('name', 'varchar');
    const target = table('t', [name], [name]);
    const long = `(SELECT 'long' || string_agg(md5(i::TEXT), '') FROM range(200) r(i))`;
    await expect(apply(copyOf(target, rowsOf(target, [[`'short'`], [long]]), 2))).rejects.toMatchObject({
      code: 'VALUE_UNSUPPORTED',
      context: { key: expect.stringMatching(/^\{"name":"long.{280,300}…$/) },
    });
  });

  test('is replaced if the user says so, but never in a key', async () => {
    const { apply, database } = await openMirror({ replace_nul: '"?' });
    const name = column('name', 'varchar');
    const target = table('t', [name, of('varchar'), column('j', 'json'), column('l', 'list', of('varchar'))], [name]);
    const row = [nul, `'["\\u0000\\u0000", "\\\\u0000", "\\\\\\u0000"]'`, `[${nul}]`];
    await apply(copyOf(target, rowsOf(target, [[`'a'`, ...row]]), 1));
    expect(await database.rows('SELECT v, j, l FROM t')).toEqual([
      { v: 'secret"?', j: ['"?"?', '\\u0000', '\\"?'], l: ['secret"?'] },
    ]);
    await expect(apply(copyOf(target, rowsOf(target, [[`'a' || chr(0)`, ...row]]), 1))).rejects.toMatchObject({
      code: 'VALUE_UNSUPPORTED',
      context: { column: 'name', key: '{"name":"a\\u0000"}' },
    });
  });
});
