import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Engine } from '../../src/engine/engine.js';
import type { Session } from '../../src/engine/session.js';
import { connectRow, connectSchema, isNonFinite, type Nesting } from '../../src/events/connect-values.js';
import { jsonRow, jsonValue } from '../../src/events/json-values.js';
import { duckdbType, type Column } from '../../src/source/schema.js';
import { column, listOf, mapOf } from './parts.js';

let engine: Engine;
let session: Session;
beforeAll(async () => {
  engine = await Engine.open();
  session = await engine.connect();
});
afterAll(() => engine.close());

/** Spells a value that is read from a table, so that nothing is folded into a constant. */
async function spelled(of: Column, value: string, spell = jsonValue) {
  await session.run(`CREATE OR REPLACE TEMP TABLE cell AS SELECT CAST(${value} AS ${duckdbType(of)}) AS v`);
  const [row] = await session.rows<{ json: string }>(`SELECT ${spell(of, 'v')} AS json FROM cell`);
  return row.json;
}

const PLAIN: [type: string, sql: string, json: string][] = [
  ['boolean', 'true', 'true'],
  ['int8', '-128', '-128'],
  ['int16', '-32768', '-32768'],
  ['int32', '2147483647', '2147483647'],
  ['int64', '9007199254740993', '9007199254740993'],
  ['uint8', '255', '255'],
  ['uint16', '65535', '65535'],
  ['uint32', '4294967295', '4294967295'],
  ['uint64', '18446744073709551615', '"18446744073709551615"'],
  ['int128', `'-170141183460469231731687303715884105728'`, '"-170141183460469231731687303715884105728"'],
  ['uint128', `'340282366920938463463374607431768211455'`, '"340282366920938463463374607431768211455"'],
  ['decimal(12,2)', '12.5', '"12.50"'],
  ['decimal(12,2)', '-0.01', '"-0.01"'],
  ['decimal(3,3)', '-0.5', '"-0.500"'],
  ['decimal(4,0)', '5', '"5"'],
  ['decimal(38,9)', `'12345678901234567890123456789.123456789'`, '"12345678901234567890123456789.123456789"'],
  ['float32', '0.1', '0.1'],
  ['float32', `'-inf'`, '"-Infinity"'],
  ['float64', `'-0.0'`, '-0.0'],
  ['float64', '1e21', '1e21'],
  ['float64', 'pow(2, 81)', '2.4178516392292583e24'],
  ['variant', 'pow(2, 81)', '"2.4178516392292583e24"'],
  ['float64', `'5e-324'`, '5e-324'],
  ['float64', `'0.30000000000000004'`, '0.30000000000000004'],
  ['float64', `'nan'`, '"NaN"'],
  ['float64', `'-nan'`, '"NaN"'],
  ['float64', `'inf'`, '"Infinity"'],
  ['date', `'2024-02-29'`, '"2024-02-29"'],
  ['date', `'0001-01-01'`, '"0001-01-01"'],
  ['date', `'0001-12-31 (BC)'`, '"0000-12-31"'],
  ['date', `'0044-03-15 (BC)'`, '"-0043-03-15"'],
  ['date', `'10000-01-01'`, '"+10000-01-01"'],
  ['date', `'5881580-07-10'`, '"+5881580-07-10"'],
  ['date', `'-infinity'`, '"-infinity"'],
  ['time', `'12:34:56.123456'`, '"12:34:56.123456"'],
  ['time', `'24:00:00'`, '"24:00:00.000000"'],
  ['time_ns', `'01:02:03.000000009'`, '"01:02:03.000000009"'],
  ['timetz', `'01:02:03.5+05:30'`, '"19:32:03.500000Z"'],
  ['timetz', `'23:00:00-02'`, '"01:00:00.000000Z"'],
  ['timetz', `'24:00:00+00'`, '"24:00:00.000000Z"'],
  ['timestamp', `'2024-02-29 12:34:56.123456'`, '"2024-02-29T12:34:56.123456"'],
  ['timestamp', `'9999-12-31 23:59:59.999999'`, '"9999-12-31T23:59:59.999999"'],
  ['timestamp', `'0044-03-15 (BC) 01:02:03.5'`, '"-0043-03-15T01:02:03.500000"'],
  ['timestamp', `'294247-01-10 04:00:54.775806'`, '"+294247-01-10T04:00:54.775806"'],
  ['timestamp', `'infinity'`, '"infinity"'],
  ['timestamp_s', `'1969-12-31 23:59:59'`, '"1969-12-31T23:59:59.000000"'],
  ['timestamp_s', `'-infinity'`, '"-infinity"'],
  ['timestamp_ms', `'2024-02-29 12:34:56.12'`, '"2024-02-29T12:34:56.120000"'],
  ['timestamp_ns', `'1969-12-31 23:59:59.999999999'`, '"1969-12-31T23:59:59.999999999"'],
  ['timestamp_ns', `'infinity'`, '"infinity"'],
  ['timestamptz_ns', `'1969-12-31 23:59:59.000000009'`, '"1969-12-31T23:59:59.000000009Z"'],
  ['timestamptz_ns', `'-infinity'`, '"-infinity"'],
  ['null', 'NULL', 'null'],
  ['timestamptz', `'2024-02-29 12:34:56.123456+02'`, '"2024-02-29T10:34:56.123456Z"'],
  ['timestamptz', `'1500-01-01 00:00:00+00'`, '"1500-01-01T00:00:00.000000Z"'],
  ['timestamptz', `'10000-01-01 00:00:00+00'`, '"+10000-01-01T00:00:00.000000Z"'],
  ['timestamptz', `'-infinity'`, '"-infinity"'],
  ['interval', `'14 months 3 days 04:05:06.789'`, '"P1Y2M3DT4H5M6.789S"'],
  ['interval', `'30 days'`, '"P0Y0M30DT0H0M0S"'],
  ['interval', `'-1 day 10 seconds'`, '"P0Y0M-1DT0H0M10S"'],
  ['interval', `'100 hours'`, '"P0Y0M0DT100H0M0S"'],
  ['interval', `'-0.000001 seconds'`, '"P0Y0M0DT0H0M-0.000001S"'],
  ['varchar', `''`, '""'],
  ['varchar', `'null'`, '"null"'],
  ['varchar', String.raw`'\N"é😀' || chr(0) || chr(10)`, String.raw`"\\N\"é😀\u0000\n"`],
  ['json', `'null'`, '"null"'],
  ['json', `'{"a": 123456789012345678901234567890.10}'`, String.raw`"{\"a\": 123456789012345678901234567890.10}"`],
  ['uuid', `'354AFE16-939a-4ea8-8e17-8bb0840b6886'`, '"354afe16-939a-4ea8-8e17-8bb0840b6886"'],
  ['blob', String.raw`'\x00\xFF'`, '"AP8="'],
  ['blob', `''`, '""'],
  ['geometry', `'POINT(1 2)'`, '"AQEAAAAAAAAAAADwPwAAAAAAAABA"'],
  ['variant', `'1'::VARCHAR`, String.raw`"\"1\""`],
  ['variant', '12345678901234567890.123456789', '"12345678901234567890.123456789"'],
  [
    'variant',
    `{n: 'nan'::DOUBLE, i: '-inf'::DOUBLE, "NaN": 'a"NaN', e: ''}`,
    JSON.stringify(JSON.stringify({ NaN: 'a"NaN', e: '', i: '-Infinity', n: 'NaN' })),
  ],
];

describe('the debezium spelling', () => {
  test.each(PLAIN)('%s %s is %s, alone and nested', async (type, sql, json) => {
    const scalar = column('v', type);
    const value = `CAST(${sql} AS ${duckdbType(scalar)})`;
    expect(await spelled(scalar, sql)).toBe(json);
    expect(await spelled(scalar, 'NULL')).toBe('null');
    expect(() => JSON.parse(json)).not.toThrow();
    const nested = listOf(column('s', 'struct', mapOf(column('k', 'varchar'), listOf(scalar))));
    expect(await spelled(nested, `[{map: MAP {'k': [${value}, NULL]}}]`)).toBe(`[{"map":{"k":[${json},null]}}]`);
  });

  test('keeps NULL, empty and all-NULL containers apart', async () => {
    const struct = column('s', 'struct', column('a', 'int32'));
    expect(await spelled(listOf(struct), '[NULL, {a: NULL}]')).toBe('[null,{"a":null}]');
    expect(await spelled(listOf(listOf(struct)), '[NULL, [], [NULL]]')).toBe('[null,[],[null]]');
    const map = mapOf(column('k', 'varchar'), column('v', 'int32'));
    expect(await spelled(listOf(map), `[NULL, MAP {}, MAP {'"': NULL}]`)).toBe('[null,{},{"\\"":null}]');
  });

  test('gives a map with other keys than text as entries', async () => {
    const map = mapOf(column('k', 'date'), column('v', 'int32'));
    expect(await spelled(map, `MAP {'2024-01-02': 1}`)).toBe('[{"key":"2024-01-02","value":1}]');
  });

  test('takes any name, and 500 columns', async () => {
    const names = [`'); DROP TABLE x; --`, 'a"b\\', 'a.b, c', '名前\n', '_item0', '__proto__'];
    const struct = column('s', 'struct', ...names.map((name) => column(name, 'int32')));
    expect(Object.keys(JSON.parse(await spelled(struct, 'row(1, 2, 3, 4, 5, 6)')))).toEqual(names);
    const columns = Array.from({ length: 500 }, (_, index) => column(`${names[index % 6]}${index}`, 'timestamptz'));
    const json = jsonRow(columns, () => 'v');
    const row = JSON.parse(await spelled(columns[0], `'2024-01-01'`, () => json));
    expect(Object.entries(row)).toEqual(columns.map(({ name }) => [name, '2024-01-01T00:00:00.000000Z']));
  });

  test('refuses a type that it does not know, by column', () => {
    expect(() => jsonValue(column('odd', 'constructor'), 'v')).toThrow(/odd has the type constructor/);
  });
});

const CONNECT: [type: string, sql: string, schema: string, json: string][] = [
  ['int8', '-128', 'int8', '-128'],
  ['int64', '9007199254740993', 'int64', '9007199254740993'],
  ['uint8', '255', 'int16', '255'],
  ['uint32', '4294967295', 'int64', '4294967295'],
  ['float32', '0.1', 'float', '0.1'],
  ['float64', '1.5', 'double', '1.5'],
  ['decimal(12,2)', '1234.50', 'bytes Decimal', '"AeI6"'],
  ['decimal(12,2)', '-0.01', 'bytes Decimal', '"/w=="'],
  ['decimal(12,2)', '1.28', 'bytes Decimal', '"AIA="'],
  ['decimal(3,3)', '-0.129', 'bytes Decimal', '"/38="'],
  ['decimal(3,3)', '-0.128', 'bytes Decimal', '"gA=="'],
  ['decimal(38,9)', '0', 'bytes Decimal', '"AA=="'],
  ['uint64', '18446744073709551615', 'bytes Decimal', '"AP//////////"'],
  ['int128', `'-170141183460469231731687303715884105728'`, 'bytes Decimal', '"gAAAAAAAAAAAAAAAAAAAAA=="'],
  ['uint128', `'340282366920938463463374607431768211455'`, 'bytes Decimal', '"AP////////////////////8="'],
  ['date', `'2024-02-29'`, 'int32 Date', '19782'],
  ['date', `'0044-03-15 (BC)'`, 'int32 Date', '-735160'],
  ['time', `'12:34:56.123456'`, 'int64 MicroTime', '45296123456'],
  ['time_ns', `'00:00:01.000000001'`, 'int64 NanoTime', '1000000001'],
  ['timestamp', `'2024-02-29 12:34:56.123456'`, 'int64 MicroTimestamp', '1709210096123456'],
  ['timestamp_s', `'1969-12-31 23:59:59'`, 'int64 MicroTimestamp', '-1000000'],
  ['timestamp_ms', `'1970-01-01 00:00:00.001'`, 'int64 MicroTimestamp', '1000'],
  ['timestamp_ns', `'2024-02-29 12:34:56.123456789'`, 'int64 NanoTimestamp', '1709210096123456789'],
  ['timestamptz', `'2024-01-01 00:00:00+00'`, 'string ZonedTimestamp', '"2024-01-01T00:00:00.000000Z"'],
  ['timestamptz', `'infinity'`, 'string ZonedTimestamp', '"infinity"'],
  ['timetz', `'12:00:00+01'`, 'string ZonedTime', '"11:00:00.000000Z"'],
  ['interval', `'1 day'`, 'string Interval', '"P0Y0M1DT0H0M0S"'],
  ['json', `'null'`, 'string Json', '"null"'],
  ['variant', '1', 'string Json', '"1"'],
  ['blob', `'a'`, 'bytes', '"YQ=="'],
  ['geometry', `'POINT(1 2)'`, 'bytes', '"AQEAAAAAAAAAAADwPwAAAAAAAABA"'],
];

describe('the debezium-connect spelling', () => {
  const payload = (of: Column, value: string, nesting: Nesting = 'native') =>
    spelled(of, value, () => connectRow([{ ...of, name: 'v' }], () => 'v', nesting));
  const isLost = async (of: Column, value: string, nesting: Nesting = 'native') =>
    (await spelled(of, value, () => `coalesce(${isNonFinite(of, 'v', nesting) ?? 'false'}, false)::VARCHAR`)) ===
    'true';

  test.each(CONNECT)('%s %s is the %s %s', async (type, sql, schema, json) => {
    const scalar = column('v', type);
    const { type: connectType, name = '' } = connectSchema(scalar, 'native');
    expect(`${connectType} ${String(name).split('.').at(-1)}`.trim()).toBe(schema);
    expect(await payload(scalar, sql)).toBe(`{"v":${json}}`);
    expect(await payload(listOf(scalar), `[CAST(${sql} AS ${duckdbType(scalar)}), NULL]`)).toBe(`{"v":[${json},null]}`);
    expect(await isLost(scalar, sql)).toBe(false);
  });

  test('gives a map as an object for string keys, else as pairs', async () => {
    const date = column('d', 'date');
    expect(await payload(mapOf(date, date), `MAP {'1970-01-02': '1970-01-03'}`)).toBe('{"v":[[1,2]]}');
    expect(await payload(mapOf(column('j', 'json'), date), `MAP {'1': '1970-01-03'}`)).toBe('{"v":{"1":2}}');
  });

  test.each([
    ['float32', 'nan'],
    ['float64', '-inf'],
    ['date', 'infinity'],
    ['timestamp', '-infinity'],
    ['timestamp_ns', 'infinity'],
  ])('finds the %s %s at any depth, and spells it null', async (type, text) => {
    const scalar = column('x', type);
    const nested = listOf(mapOf(column('k', 'varchar'), column('s', 'struct', column('n', 'int8'), scalar)));
    const value = `[NULL, MAP {'k': {n: 1, x: '${text}'}}]`;
    expect([await isLost(scalar, `'${text}'`), await isLost(nested, value)]).toEqual([true, true]);
    expect([await isLost(scalar, 'NULL'), await isLost(nested, `[MAP {'k': NULL}]`)]).toEqual([false, false]);
    expect(await payload(nested, value)).toBe('{"v":[null,{"k":{"n":1,"x":null}}]}');
    expect(await isLost(nested, value, 'json')).toBe(false);
    expect(JSON.parse(await payload(nested, value, 'json')).v).toBe(await spelled(nested, value));
  });
});
