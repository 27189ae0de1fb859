import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { Inspection, SinkContext } from '../../src/sinks/sink.js';
import type { Table } from '../../src/source/schema.js';
import { freePort } from '../services/ports.js';
import { query, sharedPostgres } from '../services/postgres.js';
import { scale } from '../support/scale.js';
import { newDatabase } from './support/database.js';
import { column, copyOf, driverFor, openDirect, rowsOf, sinkContext, table } from './support/direct.js';
import { lakeAndDatabase } from './support/pipeline.js';

const [id, v] = [column('id', 'int64'), column('v', 'varchar')];

async function problems(settings: Record<string, unknown>, tables: Table[]) {
  const findings = await driverFor(settings).check!(await sinkContext(), tables);
  return findings.filter(({ level }) => level !== 'ok').map((f) => `${f.level}: ${f.message} ${f.remedy ?? ''}`);
}

describe('check', () => {
  test("a role with only the manual's grants does all that the sink does, and check lists what it lacks", async () => {
    const role = `lakewake_${randomBytes(4).toString('hex')}`;
    const server = await sharedPostgres();
    onTestFinished(async () => void (await query(server.url, `DROP ROLE IF EXISTS ${role}`)));
    const { lake, database, syncOnce } = await lakeAndDatabase(
      'CREATE TABLE t AS SELECT i::INT AS id, 0 AS v FROM range(3000) r(i); CREATE TABLE keyless AS SELECT 1 AS n',
    );
    const address = Object.assign(new URL(database.url), { username: role, password: 'p4ssword' });
    const [url, name] = [address.href, address.pathname.slice(1)];
    await database.rows(`CREATE ROLE ${role} LOGIN PASSWORD 'p4ssword'; REVOKE ALL ON SCHEMA public FROM PUBLIC;
      REVOKE TEMP ON DATABASE ${name} FROM PUBLIC`);
    expect(await problems({ url }, [table('t', [id])])).toEqual([
      expect.stringContaining('GRANT TEMP'),
      expect.stringContaining('CREATE SCHEMA "_lakewake"'),
      expect.stringContaining('GRANT USAGE, CREATE ON SCHEMA "public"'),
    ]);
    await expect(syncOnce({ url })).rejects.toMatchObject({ code: 'POSTGRES_DENIED' });

    const [, grants] = /## Grants[^]*?```sql\n([^`]*)```/.exec(readFileSync('docs/postgres.md', 'utf8'))!;
    await database.rows(`REVOKE ALL ON DATABASE ${name} FROM PUBLIC`);
    await database.rows(grants.replace(/\blakewake\b/g, role).replace(/\bapp\b/g, name));
    expect(await problems({ url }, [table('t', [id])])).toEqual([]);
    await syncOnce({ url });
    await lake.run(
      'UPDATE t SET v = 1; ALTER TABLE t ALTER id TYPE BIGINT; ALTER TABLE t RENAME TO u',
      'CREATE OR REPLACE TABLE keyless AS SELECT 2 AS n',
    );
    await syncOnce({ url });
    await syncOnce({ url, mode: 'changelog' }, { sinkName: 'log' });
    expect(
      await database.rows('SELECT sum(v), (TABLE keyless), (SELECT count(*) FROM _lakewake.changelog) FROM u'),
    ).toEqual([{ sum: '3000', n: 2, count: '3001' }]);
  });

  test('names tables in the way, refused names and lost precision, and changes nothing', async () => {
    const database = await newDatabase();
    await database.rows('CREATE VIEW taken AS SELECT 1');
    const tables = [
      table('taken', [id]),
      table('boxes', [column('xmin', 'float64')]),
      table('ticks', [column('at', 'timestamp_ns'), column('n'.repeat(64), 'int32')]),
      { ...table('ticks', [id]), schema: 'public' },
    ];
    expect(await problems({ url: database.url }, tables)).toEqual([
      expect.stringMatching(/^error: .*public\.taken/),
      expect.stringMatching(/^error: .*xmin/),
      expect.stringMatching(/^warning: .*too long/),
      expect.stringMatching(/^warning: .*nanoseconds/),
      expect.stringMatching(/^error: Both main\.ticks and public\.ticks/),
    ]);
    expect(await database.values(`SELECT to_regnamespace('_lakewake')`)).toEqual([null]);
    expect(await problems({ url: `postgres://u@127.0.0.1:${await freePort()}/d` }, [])).toEqual([
      expect.stringMatching(/^error: Could not connect/),
    ]);
  });

  test("passes beside a running sink's own tables, and does not fence it", async () => {
    const { url } = await newDatabase();
    const { apply } = await openDirect({ url });
    const t = table('t', [id]);
    await apply(copyOf(t, rowsOf(t, [['1']]), 1));
    expect(await problems({ url }, [t])).toEqual([]);
    await expect(apply()).resolves.toEqual([]);
  });
});

describe('inspect', () => {
  async function inspected(url: string, context: SinkContext) {
    const inspection = (await driverFor({ url }).inspect!(context)) as Inspection;
    onTestFinished(() => inspection?.close());
    return {
      position: inspection?.position,
      async compare(target: Table, rows: string) {
        const result = await inspection.compare(target, rows);
        if (!('differences' in result)) return result;
        return context.engine.withSession((session) => session.rows(`FROM (${result.differences}) ORDER BY ALL`));
      },
    };
  }

  test('finds one changed cell among many rows, and one equal row too many', async () => {
    const database = await newDatabase();
    const { apply, context } = await openDirect({ url: database.url });
    expect((await inspected(database.url, context)).position).toBeUndefined();
    const count = scale(50_000, 3_000_000);
    const [many, equal] = [table('many', [id, v], [id]), table('equal', [v])];
    const rows = `SELECT i AS c${id.id}, 'row ' || i AS c${v.id} FROM range(${count}) r(i)`;
    await apply(copyOf(many, rows, count), copyOf(equal, rowsOf(equal, [['NULL'], [`''`]]), 2));
    await database.rows(`UPDATE many SET v = 'row 7 ' WHERE id = 7`);
    const { compare } = await inspected(database.url, context);
    expect(await compare(many, rows)).toEqual([
      { _sign: -1, _row: '{"id":7,"v":"row 7 "}' },
      { _sign: 1, _row: '{"id":7,"v":"row 7"}' },
    ]);
    expect(await compare(equal, rowsOf(equal, [[`''`], ['NULL']]))).toEqual([]);
    expect(await compare(equal, rowsOf(equal, [[`''`], ['NULL'], ['NULL']]))).toEqual([
      { _sign: 1, _row: '{"v":null}' },
    ]);
    expect(await compare(table('equal', [id]), rows)).toEqual({ mismatch: expect.stringContaining('columns') });
    expect(await compare(table('absent', [id]), rows)).toEqual({ mismatch: expect.stringContaining('no table') });
  });

  test('keeps its view while the sink goes on, and never mistakes an altered table for a wrong one', async () => {
    const { url } = await newDatabase();
    const { apply, context } = await openDirect({ url });
    const names = ['changed', 'compared', 'retyped', 'lessened', 'dropped'];
    const rows = rowsOf(table('', [id, v]), [['1', `'2'`]]);
    await apply(...names.map((name) => copyOf(table(name, [id, v]), rows, 1)));
    const { position, compare } = await inspected(url, context);
    expect(await compare(table('compared', [id, v]), rows)).toEqual([]);
    const retyped = table('retyped', [id, column('v', 'int32')]);
    await apply(
      copyOf(table('changed', [id, v]), rowsOf(table('', [id, v]), [['3', `'4'`]]), 1),
      copyOf(retyped, rowsOf(retyped, [['1', '2']]), 1),
      copyOf(table('lessened', [id]), rows, 1),
      ...['compared', 'dropped'].map((name) => ({ kind: 'drop' as const, table: { schema: 'main', name } })),
    );
    expect(position.snapshotId).toBe(1);
    for (const name of ['retyped', 'lessened', 'dropped']) {
      expect(await compare(table(name, [id, v]), rows), name).toEqual({ skipped: expect.stringContaining('altered') });
    }
    expect(await compare(table('changed', [id, v]), rows)).toEqual([]);
  });
});
