import { expect, test } from 'vitest';
import { lakeAndDatabase } from './support/pipeline.js';

const NOISE = `(SELECT string_agg(md5(i::VARCHAR), '') FROM range(400) r(i))`;
const REFERS = 'FOREIGN KEY (code, flag) REFERENCES parent (code, flag)';

test('a foreign key, a CHECK and an index each refuse by the key of the row, and by no other cell', async () => {
  const { lake, database, syncOnce } = await lakeAndDatabase(
    `CREATE TABLE parent AS FROM (VALUES (1, 'secret', true), (2, 'secret a', true)) v(id, code, flag);
     CREATE TABLE child AS SELECT 5 AS id, 'secret a' AS code, true AS flag`,
  );
  await syncOnce();
  await database.rows('CREATE UNIQUE INDEX ON parent (code, flag)');
  const expectRefusal = async (constraint: string, table: string, key: string) => {
    await database.rows(`ALTER TABLE child DROP CONSTRAINT IF EXISTS mine, ADD CONSTRAINT mine ${constraint}`);
    const error = await syncOnce().catch((error) => error);
    expect(error).toMatchObject({ context: { table, key, snapshot: await lake.head() } });
    expect(error.message).toContain(`the row ${key} of ${table}`);
    expect(JSON.stringify([error, error.message, error.cause])).not.toContain('secret');
  };

  await lake.run(`INSERT INTO child VALUES (7, 'secret a', true), (8, 'secret, (b)', true), (9, 'secret a', true)`);
  for (const constraint of [REFERS, `${REFERS} DEFERRABLE`, `CHECK (code NOT LIKE '%b)')`])
    await expectRefusal(constraint, 'main.child', '{"id":8}');
  await lake.run(`UPDATE child SET code = 'secret' || ${NOISE} WHERE id = 8`);
  await expectRefusal('UNIQUE (code, id)', 'main.child', '{"id":8}');
  await lake.run('DELETE FROM child WHERE id > 5; DELETE FROM parent');
  await expectRefusal(REFERS, 'main.parent', '{"id":2}');
});

test('a row that is too big is named, in a first copy and in a change', async () => {
  const cells = Array.from({ length: 600 }, (_, index) => `u AS c${index}`);
  const rows = `SELECT id::INT AS id, ${cells.join(', ')} FROM (SELECT id, if(id = 2, uuid(), NULL) AS u FROM range(4) r(id))`;
  const { lake, syncOnce } = await lakeAndDatabase(`CREATE TABLE t AS ${rows}`);
  const tooBig = {
    code: 'VALUE_UNSUPPORTED',
    message: expect.stringContaining('too big'),
    context: { key: '{"id":2}' },
  };
  await expect(syncOnce()).rejects.toMatchObject(tooBig);
  await lake.run('DELETE FROM t');
  await syncOnce();
  await lake.run(`INSERT INTO t ${rows}`);
  await expect(syncOnce()).rejects.toMatchObject(tooBig);
});
