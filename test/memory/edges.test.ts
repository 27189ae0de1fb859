import { expect, test } from 'vitest';
import { readBulkyEvents } from '../../src/events/bulky-events.js';
import { debeziumFormat } from '../../src/events/debezium-format.js';
import { flatFormat } from '../../src/events/flat-format.js';
import { Engine } from '../../src/engine/engine.js';
import { closeAfterTest } from '../support/cleanup.js';
import { syncOnce } from '../support/follow.js';
import { TestLake } from '../support/lake.js';
import { duckdbTarget } from '../support/targets.js';

test('an update that changes nothing cancels in a table of many columns that is not bulky', async () => {
  const [lake, target] = [await TestLake.create(), duckdbTarget()];
  const cells = Array.from({ length: 120 }, (_, index) => `(id + ${index})::INT AS x${index}`);
  await lake.run(`CREATE TABLE t AS SELECT ${cells.join(', ')} FROM range(100) r(id)`);
  await syncOnce(lake, target.driver);
  await lake.run('UPDATE t SET x1 = 5 WHERE x0 < 30');
  const { delivered } = await syncOnce(lake, target.driver);
  expect(delivered[0].events.map(({ count }) => count)).toEqual([29, 29]);
  await target.expectEqualTo(lake);
});

test('a huge old value makes an update too large only in a format that shows it', async () => {
  const engine = await Engine.open({ memoryLimitBytes: 200e6 });
  closeAfterTest(() => engine.close());
  const columns = ['int32', 'varchar'].map((type, index) => ({
    id: index + 1,
    name: type,
    type,
    children: [],
    initialDefault: null,
  }));
  const relation = `SELECT 1::BIGINT AS _snapshot, s::TINYINT AS _sign, 0::BIGINT AS _rowid, 1 AS c1,
    if(s < 0, repeat('x', 21000000), 'small') AS c2 FROM (VALUES (-1), (1)) v(s)`;
  const table = { id: 1, schema: 'main', name: 't', columns, key: [columns[0]] };
  const part = { table, isCopy: false, isResync: false, rows: { added: 1, removed: 1, pieceBytes: 2e7, relation } };
  const omitted = [];
  for (const format of [debeziumFormat, flatFormat(false)]) {
    const parts = [{ part, index: 0, subject: 't', skip: 0, maxBytes: 1e6 }];
    for await (const rows of readBulkyEvents(engine, parts, { format, checksKeys: true, byValues: false }))
      omitted.push(...rows.map(({ omittedBytes }) => omittedBytes));
  }
  expect(omitted).toEqual([21_000_000, 0]);
});
