import { statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CatalogReplica } from '../../src/source/copy/catalog-replica.js';
import { Lake } from '../../src/source/lake.js';
import { query } from '../services/postgres.js';
import { QUACK_TOKEN } from '../services/quack.js';
import { Relay } from '../services/relay.js';
import { closeAfterTest } from '../support/cleanup.js';
import { jsonLines, lakewake, startLakewake } from '../support/cli.js';
import { dumpDatabase, TestLake } from '../support/lake.js';
import { VALUES } from '../support/random-history.js';
import { until } from '../support/wait.js';

async function attached<Result>(lake: TestLake, file: string, work: () => Promise<Result>) {
  await lake.run(`ATTACH 'ducklake:${file}' AS copy (READ_ONLY)`);
  return work().finally(() => lake.run('DETACH copy'));
}

/** Compares every table now, and `t` at every retained snapshot. */
function expectSameLake(lake: TestLake, file: string) {
  return attached(lake, file, async () => {
    expect(await dumpDatabase(lake.connection, 'copy')).toEqual(await lake.dump());
    const snapshots = (name: string) => lake.rows(`FROM ${name}.snapshots() ORDER BY snapshot_id`);
    expect(await snapshots('copy')).toEqual(await snapshots('lake'));
    for (const { snapshot_id } of (await snapshots('lake')).filter((one) => one.snapshot_id !== '0')) {
      const rows = (name: string) =>
        lake.rows(`SELECT COLUMNS(*)::TEXT FROM ${name}.t AT (VERSION => ${snapshot_id}) ORDER BY ALL`);
      expect(await rows('copy'), `snapshot ${snapshot_id}`).toEqual(await rows('lake'));
    }
  });
}

const STEPS = [
  'INSERT INTO t (id) FROM range(100, 150)',
  'INSERT INTO t (id) FROM range(150, 200)',
  'DELETE FROM t WHERE id IN (1, 101)',
  `ALTER TABLE t ADD note TEXT DEFAULT 'n'`,
  `UPDATE t SET note = 'é' || id WHERE id < 3`,
  'DELETE FROM t WHERE id BETWEEN 160 AND 180',
  `CALL ducklake_flush_inlined_data('lake')`,
  `CALL ducklake_merge_adjacent_files('lake')`,
  `CALL ducklake_expire_snapshots('lake', versions => [0, 1, 2])`,
];

test.each(['postgres', 'sqlite', 'duckdb', 'quack'] as const)(
  'a copy of a %s catalog gives the same rows, in time travel and inlined too',
  async (kind) => {
    const lake = await TestLake.create(kind);
    const cells = Object.entries(VALUES)
      .filter(([type]) => !type.includes('STRUCT'))
      .map(([type, of], index) => `CAST(${of('i')} AS ${type}) AS c${index}`);
    await lake.run(`CREATE TABLE t AS SELECT i AS id, ${cells.join(', ')} FROM range(7) r(i)`, ...STEPS.slice(0, 6));
    const file = join(lake.folder, 'near/copy.ducklake');
    const { code, stdout } = await lakewake(['copy-catalog', file, '--lake', lake.catalog], {
      env: { LAKEWAKE_QUACK_TOKEN: QUACK_TOKEN },
    });
    expect([code, stdout, statSync(file).mode & 0o222]).toEqual([
      0,
      expect.stringContaining(`ATTACH 'ducklake:${file}'`),
      0,
    ]);
    await expectSameLake(lake, file);
  },
);

test('from Postgres it follows commits and maintenance, and reads only what is new', async () => {
  const lake = await TestLake.create('postgres');
  await lake.run('CREATE TABLE t AS SELECT range AS id FROM range(3)');
  const [opened, file] = [await Lake.open({ catalog: lake.catalog }, {}), join(lake.folder, 'copy.ducklake')];
  closeAfterTest(() => opened.close());
  const replica = new CatalogReplica(opened, file);
  const vacuum = 'VACUUM FULL ducklake_snapshot, ducklake_data_file';
  for (const step of ['SELECT 1', ...STEPS, vacuum, 'INSERT INTO t (id) VALUES (7)']) {
    await (step === vacuum ? query(lake.catalog.replace('postgres:', ''), step) : lake.run(step));
    await replica.refresh();
    await expectSameLake(lake, file);
  }
  expect(await replica.refresh()).toMatchObject({ isChanged: false });
  await lake.run(
    'CREATE TABLE wide AS SELECT range AS p FROM range(0)',
    'ALTER TABLE wide SET PARTITIONED BY (p)',
    'INSERT INTO wide FROM range(200)',
  );
  expect((await replica.refresh()).rowsRead).toBeGreaterThan(600);
  // Another test's open transaction makes rows count as new for as long as it lasts.
  await until(
    async () => (await lake.run('INSERT INTO t (id) FROM range(20)'), (await replica.refresh()).rowsRead < 30),
    'a small read',
  );
});

test("--follow replaces an earlier copy, and keeps an encrypted lake's keys to its owner", async () => {
  const lake = await TestLake.create('postgres', { attach: 'ENCRYPTED' });
  await lake.run('CREATE TABLE t AS SELECT range AS id FROM range(50)');
  const file = join(lake.folder, 'copy.ducklake');
  expect(await lakewake(['copy-catalog', file, '--lake', lake.catalog])).toMatchObject({ code: 0 });
  const following = startLakewake(['copy-catalog', file, '--follow', '--lake', lake.catalog, '--log-level', 'debug']);
  await until(() => following.stderr.includes('"snapshot":1'), 'the first copy');
  await lake.run('INSERT INTO t FROM range(50)');
  await until(() => following.stderr.includes('"snapshot":2'), 'the next copy');
  const { code, stderr } = await following.kill();
  await expectSameLake(lake, file);
  const [{ encryption_key }] = await lake.rows(
    'SELECT encryption_key FROM __ducklake_metadata_lake.ducklake_data_file',
  );
  expect([code, statSync(file).mode & 0o777, stderr.includes(encryption_key as string)]).toEqual([0, 0o400, false]);
  expect(stderr).toContain('holds the keys');
});

test('--follow outlasts an outage of the catalog, and warns of it once', async () => {
  const lake = await TestLake.create('postgres');
  await lake.run('CREATE TABLE t AS SELECT range AS id FROM range(50)');
  const [url, file] = [new URL(lake.catalog.replace('postgres:', '')), join(lake.folder, 'copy.ducklake')];
  const relay = await Relay.start(url.hostname, Number(url.port));
  closeAfterTest(() => relay.stop());
  url.port = String(relay.port);
  const following = startLakewake([
    'copy-catalog',
    file,
    '--follow',
    '--lake',
    `postgres:${url}`,
    '--log-level',
    'debug',
  ]);
  await until(() => following.stderr.includes('"snapshot":1'), 'the first copy');
  await relay.stop();
  await until(() => following.stderr.includes('"attempts":3'), 'three tries');
  await lake.run('INSERT INTO t FROM range(50)');
  await relay.listen();
  await until(() => following.stderr.includes('"snapshot":2'), 'the next copy');
  const { code, stderr } = await following.kill();
  await expectSameLake(lake, file);
  expect([code, jsonLines(stderr).filter(({ level }) => level === 40)]).toMatchObject([
    0,
    [{ code: 'CATALOG_UNAVAILABLE' }],
  ]);
  expect(stderr).toContain('Recovered');
});

test('refuses rules that hide something, and a file that is no copy', async () => {
  const lake = await TestLake.create('duckdb');
  const [config, file] = [join(lake.folder, 'lakewake.yaml'), join(lake.folder, 'copy')];
  writeFileSync(config, JSON.stringify({ lake: lake.catalog, tables: [{ match: 't', where: 'id > 1' }] }));
  const refusal = async (...args: string[]) => {
    const { code, stderr } = await lakewake(['copy-catalog', ...args]);
    return code === 2 && stderr;
  };
  expect(await refusal(file, '--config', config)).toContain('shows the whole lake');
  expect(await refusal(lake.catalog, '--lake', lake.catalog)).toContain("the lake's own catalog");
  expect(await refusal(config, '--lake', lake.catalog)).toContain('no copy that lakewake made');
});
