import { afterAll, beforeAll, expect, test } from 'vitest';
import { Engine } from '../../src/engine/engine.js';
import { eventsOf } from '../../src/events/envelope.js';
import type { StreamBatch, StreamPart } from '../../src/source/batch.js';
import { version } from '../../src/util/version.js';
import { batchOf, column, listOf, partOf } from './parts.js';

let engine: Engine;
beforeAll(async () => {
  engine = await Engine.open();
});
afterAll(() => engine.close());

const id = column('id', 'int64');
const v = column('v', 'varchar');

function read(part: StreamPart, batch: StreamBatch = batchOf([part], [1, 2])) {
  return engine.withSession((session) =>
    session.rows<Record<string, string>>(eventsOf(batch, part, { pipeline: 'shop' })),
  );
}

async function brief(part: StreamPart, batch?: StreamBatch) {
  return (await read(part, batch)).map(({ _value }) => {
    const { op, before, after, source } = JSON.parse(_value);
    const images = [before, after].filter(Boolean).map((image) => Object.values(image).join('/'));
    return `${source.snapshot_id} ${op} ${images.join(' > ')}`;
  });
}

test('an update has both images, its key and its commit', async () => {
  // prettier-ignore
  const [event] = await read(partOf([id, v], [id], [[2, -1, 0, 7, `'a'`], [2, 1, 9, 7, `'b'`]]));
  expect(event._key).toBe('{"id":7}');
  expect(JSON.parse(event._value)).toEqual({
    before: { id: 7, v: 'a' },
    after: { id: 7, v: 'b' },
    op: 'u',
    ts_ms: expect.any(Number),
    source: {
      version,
      connector: 'ducklake',
      name: 'shop',
      db: 'shop',
      schema: 'main',
      table: 't',
      snapshot: 'false',
      snapshot_id: 2,
      lsn: 2,
      ts_ms: 1_700_000_000_002,
      author: `o'"x\0`,
      commit_message: null,
      commit_extra_info: null,
    },
  });
});

test('a key pairs within one snapshot, and only one to one', async () => {
  // prettier-ignore
  const part = partOf([id, v], [id], [
    [2, 1, 0, 1, `'later'`], [1, -1, 0, 1, `'gone'`],
    [1, -1, 1, 2, `'old'`], [1, 1, 2, 2, `'new'`],
    [1, -1, 3, 3, `'twin'`], [1, -1, 4, 3, `'twin'`], [1, 1, 3, 3, `'one'`],
    [1, -1, 5, null, `'x'`], [1, 1, 5, null, `'y'`],
  ]);
  expect(await brief(part)).toEqual([
    '1 d 1/gone',
    '1 d 3/twin',
    '1 d 3/twin',
    '1 d /x',
    '1 u 2/old > 2/new',
    '1 c 3/one',
    '1 c /y',
    '2 c 1/later',
  ]);
});

test('without a key, rows pair where one rowid joins exactly two', async () => {
  // prettier-ignore
  const part = partOf([v], [], [
    [1, -1, 1, `'a'`], [1, 1, 1, `'b'`],
    [1, -1, 2, `'c'`], [1, 1, 2, `'d'`], [1, 1, 2, `'d'`],
    [1, -1, null, `'e'`], [1, 1, null, `'f'`],
  ]);
  expect(await brief(part)).toEqual(['1 d c', '1 d e', '1 u a > b', '1 c d', '1 c d', '1 c f']);
  expect((await read(part))[0]._key).toBeNull();
});

test.each([
  [[column('k', 'float64')], [`'0.0'`], [`'-0.0'`]],
  [[column('k', 'interval')], [`'30 days'`], [`'1 month'`]],
  [
    [column('a', 'varchar'), column('b', 'varchar')],
    [`'a,b'`, `'c'`],
    [`'a'`, `'b,c'`],
  ],
])('keys that only look alike stay apart: %#', async (key, before, after) => {
  // prettier-ignore
  const events = await read(partOf(key, key, [[1, -1, 0, ...before], [1, 1, 0, ...after]]));
  expect(events.map((event) => event._op)).toEqual(['d', 'c']);
  expect(events[0]._key).not.toBe(events[1]._key);
});

test('pairs rows of every awkward type', async () => {
  const columns = [id, column('a', 'variant'), column('g', 'geometry'), listOf(column('e', 'variant'))];
  const row = (sign: number, key: number) => [1, sign, null, key, sign, `'POINT(1 2)'`, `[${sign}]`];
  const rows = [row(-1, 1), row(-1, 2), row(1, 2), row(1, 3)];
  for (const key of [[id], []]) {
    const part = partOf(columns, key, rows);
    const batch = { ...batchOf([part], [1]), split: { resumeAt: undefined, positionAt: () => null! } };
    expect((await read(part, batch)).map((event) => event._op).join('')).toBe(key.length ? 'duc' : 'ddcc');
  }
});

test('a copy gives r events, of which only the very last is marked so', async () => {
  // prettier-ignore
  const copy = () => ({ ...partOf([id], [id], [[1, 1, 0, 2], [1, 1, 1, 1]]), isCopy: true });
  const batch = batchOf([copy(), copy()], [1]);
  const events = (await Promise.all(batch.parts.map((part) => read(part, batch)))).flat();
  expect(events.map(({ _op, _value }) => `${_op} ${JSON.parse(_value).source.snapshot}`)).toEqual([
    'r true',
    'r true',
    'r true',
    'r last',
  ]);
});

test('the order of a split batch does not depend on the order of its rows', async () => {
  const f = column('f', 'float64');
  const rows = [-1, 1].flatMap((sign) =>
    [`'0.0'`, `'-0.0'`, `'nan'`, null].map((value, index) => [1, sign, null, sign < 0 ? 1 : 2 + index, value]),
  );
  for (const key of [[id], []]) {
    const [forward, backward] = await Promise.all(
      [rows, rows.toReversed()].map(async (each) => {
        const part = partOf([id, f], key, each);
        const batch = { ...batchOf([part], [1]), split: { resumeAt: undefined, positionAt: () => null! } };
        return (await read(part, batch)).map((event) => [event._ordinal, event._before, event._after]);
      }),
    );
    expect(forward).toHaveLength(8);
    expect(backward).toEqual(forward);
  }
});

test('the order holds across the blocks that DuckDB sorts and spells in parallel', async () => {
  const count = 300_000;
  const relation = `SELECT 1::BIGINT AS _snapshot, 1::TINYINT AS _sign, NULL::BIGINT AS _rowid, i * 7919 % ${count} AS c${id.id}
    FROM range(${count}) r(i)`;
  const part = { ...partOf([id], [id], []), rows: { relation, added: count, removed: 0 } };
  const events = eventsOf(batchOf([part], [1]), part, { pipeline: 'shop' });
  const misplaced = `SELECT count(*) FROM (${events}) WHERE _key <> '{"id":' || _ordinal - 1 || '}'`;
  expect(await engine.withSession((session) => session.count(misplaced))).toBe(0);
});
