import { describe, expect, test } from 'vitest';
import { verify } from '../../src/admin/verify.js';
import { silentLogger } from '../../src/util/logger.js';
import { settingsFor } from '../support/follow.js';
import { until } from '../support/wait.js';
import { openClient } from './support/database.js';
import { driverFor } from './support/direct.js';
import { BY_ID, lakeAndDatabase, warnings } from './support/pipeline.js';

const KEYS = [
  ['with a key', BY_ID],
  ['without a key', undefined],
] as const;

const trigger = (when: string, body: string, kind = '') =>
  `CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${body}; END $$;
   CREATE ${kind} TRIGGER mine ${when} FOR EACH ROW EXECUTE FUNCTION act()`;

async function family(tables: typeof BY_ID | undefined, additions: string) {
  const { lake, database, syncOnce } = await lakeAndDatabase(
    `CREATE TABLE parent AS FROM (VALUES (1, 'a'), (2, 'b')) t(id, v);
     CREATE TABLE child AS FROM (VALUES (10, 1), (20, 2)) t(id, pid)`,
  );
  const sync = (options = {}) => syncOnce({}, { tables, ...options });
  await sync();
  await database.rows(additions);
  const rows = async () =>
    [...(await database.contents('ONLY parent')), ...(await database.contents('child'))].join(' ');
  return { lake, database, sync, rows };
}

const foreignKey = (action: string) =>
  `CREATE UNIQUE INDEX ON parent (id);
   ALTER TABLE child ADD CONSTRAINT mine FOREIGN KEY (pid) REFERENCES parent (id) ON DELETE ${action}`;
const BEFORE = '(1,a) (2,b) (10,1) (20,2)';

describe('a foreign key between mirrored tables', () => {
  test.for(['CASCADE', 'SET NULL', 'CASCADE DEFERRABLE'])(
    'ON DELETE %s costs no row when a parent changes',
    async (action) => {
      const { lake, sync, rows } = await family(undefined, foreignKey(action));
      await lake.run(`UPDATE parent SET v = 'A' WHERE id = 1`);
      const { logs } = await sync();
      expect(await rows()).toBe('(1,A) (2,b) (10,1) (20,2)');
      expect(warnings(logs)).toEqual([expect.stringMatching(/main\.child .* foreign key mine on public\.parent/)]);
    },
  );

  test.for(['CASCADE', 'CASCADE DEFERRABLE'])(
    'ON DELETE %s stops the sink while a child has no parent',
    async (action) => {
      const { lake, sync, rows } = await family(BY_ID, foreignKey(action));
      await lake.run('DELETE FROM parent WHERE id = 1');
      await expect(sync()).rejects.toMatchObject({ code: 'SINK_REFUSED' });
      expect(await rows()).toBe(BEFORE);
      await lake.run(`INSERT INTO parent VALUES (1, 'back')`);
      await sync();
      expect(await rows()).toBe('(1,back) (2,b) (10,1) (20,2)');
    },
  );

  test.for([
    ['replaced', 'CREATE OR REPLACE TABLE child AS FROM child', 'child'],
    ['renamed', 'ALTER TABLE child RENAME TO kid', 'kid'],
  ])('costs no row of a child that is %s in the same batch', async ([, change, name]) => {
    const { lake, database, sync } = await family(undefined, foreignKey('CASCADE'));
    await lake.run(change, `CREATE OR REPLACE TABLE parent AS SELECT id, upper(v) AS v FROM parent`);
    await sync();
    expect(await database.contents(name)).toEqual(['(10,1)', '(20,2)']);
  });

  test("stops a sink that would take rows from another sink's table", async () => {
    const { lake, database, syncOnce } = await lakeAndDatabase(
      'CREATE TABLE parent AS SELECT 1 AS id; CREATE TABLE child AS SELECT 1 AS pid',
    );
    const sync = (match: string) => syncOnce({}, { sinkName: match, tables: [{ match }] });
    await sync('parent');
    await sync('child');
    await database.rows(foreignKey('CASCADE'));
    await lake.run('DELETE FROM parent');
    await expect(sync('parent')).rejects.toMatchObject({
      code: 'SINK_REFUSED',
      message: expect.stringContaining('sink child mirrors'),
    });
    expect(await database.contents('child')).toEqual(['(1)']);
  });
});

describe.for(KEYS)('%s', ([, tables]) => {
  const CHANGE = `UPDATE parent SET v = 'x' WHERE id = 1; INSERT INTO parent VALUES (3, 'c')`;
  const AFTER = '(1,x) (2,b) (3,c) (10,1) (20,2)';

  test.for([
    ['a trigger', trigger('AFTER INSERT ON parent', 'DELETE FROM child; RETURN NULL')],
    ['a trigger that truncates', trigger('AFTER INSERT ON parent', 'TRUNCATE child; RETURN NULL')],
    [
      'a deferred trigger',
      trigger('AFTER INSERT ON parent INITIALLY DEFERRED', 'UPDATE child SET pid = 0; RETURN NULL', 'CONSTRAINT'),
    ],
    [
      'a trigger on its own table',
      trigger('AFTER INSERT ON parent', `UPDATE parent SET v = 'b!' WHERE id = 2 AND NEW.id = 3; RETURN NULL`),
      true,
    ],
    [
      'a rule',
      `CREATE RULE mine AS ON UPDATE TO parent DO ALSO DELETE FROM child; CREATE RULE too AS ON DELETE TO parent DO ALSO DELETE FROM child`,
    ],
  ] as const)('what %s does to other mirrored rows is put right, or stops the sink', async ([, addition, stops]) => {
    const { lake, sync, rows } = await family(tables, addition);
    await lake.run(CHANGE);
    if (stops) await expect(sync()).rejects.toMatchObject({ code: 'SINK_REFUSED', context: { table: 'main.parent' } });
    else await sync();
    expect(await rows()).toBe(stops ? BEFORE : AFTER);
  });

  test.for([
    ['changes a value', 'BEFORE INSERT OR UPDATE', 'NEW.v = upper(NEW.v); RETURN NEW'],
    ['skips an insert', 'BEFORE INSERT', 'RETURN NULL'],
    ['skips an update or a delete', 'BEFORE UPDATE OR DELETE', 'RETURN NULL'],
  ])('a trigger that %s stops the sink, and names the table', async ([, when, body]) => {
    const { lake, sync, rows } = await family(tables, trigger(`${when} ON parent`, body));
    await lake.run(CHANGE);
    await expect(sync()).rejects.toMatchObject({ code: 'SINK_REFUSED', context: { table: 'main.parent' } });
    expect(await rows()).toBe(BEFORE);
  });

  test("hooks that write only a user's own columns and tables cause no reconcile", async () => {
    const { lake, database, sync } = await family(
      tables,
      `ALTER TABLE parent ADD loud text; CREATE TABLE seen (id int); CREATE UNIQUE INDEX ON parent (id);
       CREATE TABLE notes (id int REFERENCES parent (id) ON DELETE CASCADE); INSERT INTO notes VALUES (2);
       ${trigger('BEFORE INSERT OR UPDATE ON parent', 'NEW.loud = upper(NEW.v); INSERT INTO seen VALUES (NEW.id); RETURN NEW')}`,
    );
    await lake.run(
      CHANGE,
      'DELETE FROM parent WHERE id = 2',
      `INSERT INTO parent SELECT i, 'n' FROM range(100, 2100) r(i)`,
    );
    expect(warnings((await sync()).logs)).toEqual([]);
    expect(await database.contents('(SELECT * FROM parent WHERE id < 100)')).toEqual(['(1,x,X)', '(3,c,C)']);
    expect(await database.contents('notes')).toEqual([]);
  });

  test("a user's table that inherits from a mirrored one keeps its rows, and is not taken for the mirror's", async () => {
    const { lake, database, sync, rows } = await family(
      tables,
      `CREATE TABLE mine () INHERITS (parent); INSERT INTO mine VALUES (7, 'own'), (1, 'a'), (2, 'b'), (3, 'c')`,
    );
    const own = await database.contents('mine');
    await lake.run(CHANGE, 'DELETE FROM parent WHERE id = 2');
    expect(warnings((await sync()).logs)).toEqual([]);
    await database.rows('DELETE FROM ONLY parent WHERE id = 3');
    await sync({ command: { id: 'one', kind: 'resync' } });
    expect(await rows()).toBe('(1,x) (3,c) (10,1) (20,2)');
    expect(await database.contents('mine')).toEqual(own);
    const settings = settingsFor(lake, driverFor({ url: database.url }), { tables });
    expect(await verify(settings, { log: silentLogger })).toMatchObject([{ ok: true }]);
  });
});

test('without track_counts, a hook stops the sink and says why', async () => {
  const { lake, database, sync, rows } = await family(undefined, foreignKey('CASCADE'));
  await database.rows(`ALTER DATABASE ${new URL(database.url).pathname.slice(1)} SET track_counts = off`);
  await lake.run(`UPDATE parent SET v = 'A'`);
  await expect(sync()).rejects.toThrow(/track_counts off/);
  expect(await rows()).toBe(BEFORE);
});

test("what another session does to a mirrored table is not taken for a hook's work", async () => {
  const { lake, database, syncOnce } = await lakeAndDatabase(
    'CREATE TABLE mine (id INT); CREATE TABLE dropped (id INT); CREATE TABLE vacuumed (id INT)',
  );
  const first = () => syncOnce({}, { sinkName: 'first', tables: [{ match: 'mine' }] });
  const second = () => syncOnce({}, { sinkName: 'second', tables: [{ match: 'dropped' }, { match: 'vacuumed' }] });
  await first().then(second);
  await database.rows(trigger('AFTER INSERT ON mine', 'PERFORM pg_advisory_xact_lock(1); RETURN NULL'));
  const gate = await openClient(database.url);
  await gate.query('SELECT pg_advisory_lock(1)');
  await lake.run('INSERT INTO mine VALUES (1)', 'DROP TABLE dropped');
  const writing = first();
  const waiting = `SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'`;
  await until(async () => (await database.rows(waiting)).length);
  await second();
  await gate.query('VACUUM FULL vacuumed');
  await gate.query('SELECT pg_advisory_unlock(1)');
  expect(warnings((await writing).logs)).toEqual([]);
  expect(await database.contents('mine')).toEqual(['(1)']);
});

test('a change of columns takes no value from a table that inherits', async () => {
  const { lake, database, sync } = await family(
    BY_ID,
    `CREATE TABLE mine () INHERITS (parent); INSERT INTO mine VALUES (7, 'own')`,
  );
  await lake.run('CREATE OR REPLACE TABLE parent AS SELECT 1 AS id, 2 AS v');
  await expect(sync()).rejects.toMatchObject({ code: 'SINK_REFUSED', context: { table: 'main.parent', column: 'v' } });
  await lake.run('ALTER TABLE parent DROP v');
  await sync();
  expect(await database.contents('mine')).toEqual(['(7,own)']);
});
