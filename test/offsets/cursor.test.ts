import { expect, test } from 'vitest';
import { decodeCursor, encodeCursor } from '../../src/offsets/cursor.js';

const owner = { name: 'shop', sink: 'app' };
const plain = { id: 1, schema: 'main', name: 'a', rows: 3, deadRows: {}, key: [], keySetting: [], excluded: [] };
const excluded = [{ columnId: 2, table: { schema: 'main', name: 'b' }, column: 'card', aliases: ['cc'] }];
const full = {
  ...plain,
  id: 2,
  name: 'b',
  deadRows: { 7: 1 },
  vectors: { 7: 9 },
  key: [1],
  keySetting: ['id'],
  excluded,
  copy: 'now' as const,
};
const split = { snapshotId: 5, part: 0, events: 10, parts: ['x'], tables: [full] };
const position = {
  lakeId: '0:u',
  snapshotId: 4,
  snapshotTimeUs: 8,
  nextFileId: 9,
  lakeFormat: '1.1',
  tables: [plain, full],
  split,
  steeredBy: 'id',
};

test("format 2 keeps the lake's facts and the sink's apart, and loses none", () => {
  const text = encodeCursor(owner, position);
  expect(decodeCursor(owner, text)).toEqual(position);
  expect(JSON.parse(text).tables).toEqual([
    { id: 1, schema: 'main', name: 'a', lake: { rows: 3 } },
    {
      id: 2,
      schema: 'main',
      name: 'b',
      lake: { rows: 3, deadRows: { 7: 1 }, vectors: { 7: 9 } },
      sink: { key: [1], keySetting: ['id'], excluded, copy: 'now' },
    },
  ]);
});

test('format 1 gives the same position', () => {
  expect(decodeCursor(owner, JSON.stringify({ format: 1, ...owner, ...position }))).toEqual(position);
});

test.for([
  ['"format":2', '"format":3', 'OFFSET_FORMAT_NEWER'],
  ['"name":"a"', '"name":"a","behind":{"snapshotId":1}', 'OFFSET_FORMAT_NEWER'],
  ['"sink":{', '"sink":{"sampled":1,', 'OFFSET_FORMAT_NEWER'],
  ['"rows":3', '"rows":"3"', 'OFFSET_DAMAGED'],
  ['"format":2', '"format":0', 'OFFSET_DAMAGED'],
  ['{', '', 'OFFSET_DAMAGED'],
  ['"shop"', '"other"', 'SINK_FOREIGN'],
])('%s as %s is refused', ([right, wrong, code]) => {
  const text = encodeCursor(owner, position).replace(right, wrong);
  expect(() => decodeCursor(owner, text)).toThrow(expect.objectContaining({ code }));
});
