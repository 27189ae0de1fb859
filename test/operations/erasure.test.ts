import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readStatus } from '../../src/admin/status.js';
import { statusLines } from '../../src/cli/operate/status-text.js';
import { colorsFor } from '../../src/cli/terminal/text.js';
import { findSettings } from '../../src/config/find.js';
import { run } from '../../src/daemon/run.js';
import { silentLogger } from '../../src/util/logger.js';
import { briefly, TestSink } from '../kafka/support.js';
import { newDatabase } from '../postgres/support/database.js';
import { readSettled } from '../services/kcat.js';
import { lakewake } from '../support/cli.js';
import { dumpMirror, TestLake } from '../support/lake.js';

const PAGE = readFileSync('docs/erasure.md', 'utf8');
const blocks = (language: string) =>
  [...PAGE.matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)\\n\`\`\``, 'gms'))].map(([, block]) => block);
const MARKER = 'marked@example.org';

test('the page takes a person out of the lake and each kind of sink', async () => {
  // Uncompressed, so that a search of the bytes finds what a file holds.
  const lake = await TestLake.create('sqlite');
  await lake.run(
    `CALL lake.set_option('parquet_compression', 'uncompressed')`,
    `CREATE TABLE customers AS SELECT range AS id, CASE range WHEN 7 THEN '${MARKER}' WHEN 8 THEN 'z' ELSE 'a' END AS email FROM range(20)`,
    `CREATE TABLE leads AS FROM customers`,
  );
  const [database, kafka] = await Promise.all([newDatabase(), TestSink.create()]);
  const env = { APP_URL: database.url, BROKERS: kafka.brokers, LAKEWAKE_NAME: kafka.prefix };
  const settings = () => findSettings({}, env, lake.folder);
  const configure = (yaml: string) => writeFileSync(join(lake.folder, 'lakewake.yaml'), yaml);
  const shell = async (block: string) => {
    for (const [program, ...args] of block.split('\n').map((line) => line.split(' '))) {
      if (program !== 'lakewake') execFileSync(program, args, { cwd: lake.folder });
      else if (args.join(' ') === 'run --once') await run(settings(), { once: true });
      else expect(await lakewake(args, { cwd: lake.folder, env })).toMatchObject({ code: 0 });
    }
  };
  const filesWithMarker = () =>
    readdirSync(lake.folder, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile() && readFileSync(join(entry.parentPath, entry.name)).includes(MARKER))
      .map(({ name }) => name.replace(/.*\.parquet/, 'parquet'));
  const tablesWithMarker = async () => {
    await database.rows('CHECKPOINT');
    return database.values(
      `SELECT relname FROM pg_class WHERE relname IN ('customers', 'leads', 'changelog')
       AND position($1::bytea IN pg_read_binary_file(pg_relation_filepath(oid))) > 0 ORDER BY 1`,
      [Buffer.from(MARKER)],
    );
  };
  const topic = () => readSettled(kafka.brokers, kafka.topic('customers'));
  const [remove, rewrite, expire, removeEvents, vacuum] = blocks('sql');
  const [deliver, prune, deliverAgain, copyAgain, resync] = blocks('sh');
  const [yaml] = blocks('yaml');

  configure(yaml.replaceAll(/(laptop|app): \{/g, '$& tables: [{ match: "*", key: id }],'));
  await run(settings(), { once: true });
  configure(yaml);
  await lake.run(remove);
  await shell(deliver);
  const status = statusLines(await readStatus(settings(), { log: silentLogger }), colorsFor({} as never));
  expect(status.join('\n')).toContain(blocks('console')[0]);
  await shell(prune);
  expect(await database.values(`SELECT to_regclass('leads')`)).toEqual([null]);
  expect(Object.keys(await dumpMirror(join(lake.folder, 'mirror.duckdb')))).toEqual(['main.customers']);

  expect(filesWithMarker()).toEqual(expect.arrayContaining(['parquet', 'mirror.duckdb', 'mirror.duckdb.working']));
  await lake.run('DELETE FROM leads WHERE id = 7', rewrite);
  await shell(deliverAgain);
  await lake.run(expire);

  expect(await tablesWithMarker()).toEqual(['changelog', 'customers']);
  await database.rows(removeEvents);
  await database.rows(vacuum);
  expect(await tablesWithMarker()).toEqual([]);
  expect(await database.rows(`SELECT op, before FROM _lakewake.changelog WHERE key = '{"id": 7}'`)).toEqual([
    { op: 'd', before: { id: 7 } },
  ]);

  await shell(copyAgain);
  expect(filesWithMarker()).toEqual([]);

  const ofPerson = (await topic()).filter(({ key }) => key === '{"id":7}');
  expect(briefly(ofPerson)).toEqual([`r 7/${MARKER}`, 'd 7', 'tombstone {"id":7}']);
  expect(await kafka.configOf(kafka.topic('customers'))).toMatchObject({ 'max.compaction.lag.ms': '604800000' });
  await kafka.deleteTopic(kafka.topic('customers'));
  await shell(resync);
  const records = await topic();
  expect(records).toHaveLength(19);
  expect(JSON.stringify(records)).not.toContain(MARKER);
});
