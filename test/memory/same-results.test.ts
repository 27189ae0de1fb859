// Bulky rows take another way through netting and into events. It must end where the usual one does.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Engine } from '../../src/engine/engine.js';
import { Workspace } from '../../src/engine/workspace.js';
import { readBulkyEvents } from '../../src/events/bulky-events.js';
import { debeziumFormat } from '../../src/events/debezium-format.js';
import { readEvents } from '../../src/events/event-rows.js';
import type { StreamPart } from '../../src/source/batch.js';
import { withoutRowIds } from '../../src/source/plan/split.js';
import { net } from '../../src/source/rows/netting.js';
import { aliases, type Column } from '../../src/source/schema.js';
import { column, listOf, partOf } from '../events/parts.js';

let engine: Engine;
beforeAll(async () => {
  engine = await Engine.open();
});
afterAll(() => engine.close());

const [id, text] = [column('id', 'int64'), column('text', 'varchar')];
const columns = [text, id, column('number', 'float64'), listOf(column('element', 'int32'))];

/** Keys repeat or are NULL, texts differ only far from their start, and some rows have equals of either sign. */
function awkwardPart(key: Column[], count = 160) {
  const pick = <Value>(row: number, salt: number, values: Value[]) =>
    values[Math.floor(Math.abs(Math.sin(row * 131 + salt)) * 1e6) % values.length];
  const rows = Array.from({ length: count }, (_, row) => [
    pick(row, 1, [1, 2]),
    pick(row, 2, [-1, 1]),
    row >> 1,
    pick(row, 3, [`repeat('x', 300) || 'é'`, `repeat('x', 300) || '"'`, `'a'`, null]),
    pick(row, 4, [row >> 1, row >> 1, 9, -10, null]),
    pick(row, 5, [`'0.0'`, `'-0.0'`, `'nan'`]),
    pick(row, 6, ['[10]', '[9, NULL]']),
  ]);
  return partOf(columns, key, rows);
}

test('netting in pieces keeps the same rows, with the same row ids', async () => {
  const { relation } = awkwardPart([]).rows;
  const [usual, inPieces] = await engine.withSession(async (session) => {
    const results = [];
    for (const pieceBytes of [undefined, 2000]) {
      const { added, removed, ...netted } = await net(new Workspace(session, 'memory'), relation, columns, pieceBytes);
      const list = `[_snapshot, _sign, _rowid]::TEXT || row(${aliases(columns)})::TEXT AS row`;
      results.push({ added, removed, rows: await session.rows(`SELECT ${list} FROM (${netted.relation}) ORDER BY 1`) });
    }
    return results;
  });
  expect(usual.added + usual.removed).toBeLessThan(160);
  expect(inPieces).toEqual(usual);
});

async function eventsBy(read: typeof readEvents, parts: StreamPart[], skip: number) {
  const queries = parts.map((part, index) => ({ part, index, subject: 't', skip }));
  const events = [];
  for await (const chunk of read(engine, queries, { format: debeziumFormat, checksKeys: true, byValues: true })) {
    for (const { snapshot, part, op, key, before, after, fault } of chunk)
      events.push([
        snapshot,
        part,
        op,
        ...[key, before, after, fault].map((cell) => cell && Buffer.from(cell).toString()),
      ]);
  }
  return events;
}

test.each([
  ['no key', [], undefined],
  ['a key', [id], undefined],
  ['a key of two columns, and only that before', [id, text], 'key'],
] as const)('with %s, a half-delivered snapshot goes on with the same events', async (_, key, before) => {
  const { rows, ...part } = withoutRowIds(awkwardPart([...key]));
  // Two added rows with one key stop a sink, and have no order.
  const sound = key.length
    ? `FROM (${rows.relation}) QUALIFY _sign < 0 OR count(*) OVER (PARTITION BY _snapshot, _sign, ${aliases(key)}) = 1`
    : rows.relation;
  const parts = [{ ...part, before, rows: { ...rows, relation: sound } }];
  for (const [some, skip] of [
    [parts, 17],
    [[...parts, ...parts], 0],
  ] as const) {
    const usual = await eventsBy(readEvents, [...some], skip);
    expect(usual.length).toBeGreaterThan(60);
    expect(await eventsBy(readBulkyEvents, [...some], skip)).toEqual(usual);
  }
});
