import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { pipelineOn } from '../operations/pipeline.js';
import { newDatabase } from '../postgres/support/database.js';
import { sharedKafka, uniquePrefix } from '../services/kafka.js';
import { listTopics, readSettled } from '../services/kcat.js';
import { startLakewake } from '../support/cli.js';
import { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';

const MARKER = 'zzmarker';

/** A row that is shown, and one that the filter leaves out. Every hidden value has the marker. */
function rows(id: number, age = '30', bio = 'visible') {
  return `('${MARKER}-${id}', '${MARKER}-card', '${MARKER}-phone', 'DE', '${age}', '${bio}'),
    ('${MARKER}-${id}x', '${MARKER}', '${MARKER}', '${MARKER}', '${MARKER}', '${MARKER}')`;
}

test('a marker in every hidden value reaches no sink, log, metric, command or page', async () => {
  const [lake, database, brokers] = [await TestLake.create('sqlite-wal'), await newDatabase(), await sharedKafka()];
  const [prefix, holding] = [uniquePrefix(), { on_table_error: 'hold' }];
  const kafka = {
    brokers,
    topic_prefix: prefix,
    schema_changes: true,
    on_oversize: 'dead_letter',
    compression: 'none',
  };
  const { start, cli, sinkWhen, dumpMirror } = pipelineOn(lake, {
    start: 'earliest',
    mask_key: `${MARKER}-key`,
    http: { listen: '127.0.0.1:0' },
    tables: [
      '*.*',
      {
        match: 'users',
        key: 'email',
        exclude_columns: 'card',
        where: `country = 'DE' AND email <> '${MARKER}-in-the-rule'`,
        mask: { email: 'hash', phone: 'redact', age: 'nullify' },
        set: { is_adult: 'age::INT >= 18' },
      },
    ],
    sinks: {
      laptop: { type: 'duckdb', path: 'mirror.duckdb', ...holding },
      app: { type: 'postgres', url: database.url, ...holding },
      log: { type: 'postgres', mode: 'changelog', url: database.url, ...holding },
      events: { type: 'kafka', ...kafka, ...holding },
    },
  });
  // Before the daemon starts, the table and its columns have other names than the rule knows.
  await lake.run(
    'CREATE TABLE staging (mail VARCHAR, cc VARCHAR, phone VARCHAR, land VARCHAR, age VARCHAR, bio VARCHAR)',
    `INSERT INTO staging VALUES ${rows(1)}`,
    ...['mail TO email', 'cc TO card', 'land TO country', 'TO users'].map(
      (what) => `ALTER TABLE staging RENAME ${what}`,
    ),
  );
  const daemon = start('--log-level', 'debug');
  const settle = async (...statements: string[]) => {
    await lake.run(...statements);
    const [{ head }] = await lake.rows('SELECT max(snapshot_id)::INT AS head FROM lake.snapshots()');
    const statuses = [];
    for (const name of ['laptop', 'app', 'log', 'events'])
      statuses.push(await sinkWhen((sink) => sink.snapshot_id === head, name));
    return statuses.map(({ held }) => held[0]?.error.code);
  };
  await settle();
  const well = await settle(
    ...['card TO number', 'phone TO mobile', 'TO people'].map((what) => `ALTER TABLE users RENAME ${what}`),
    `INSERT INTO people VALUES ${rows(2)}`,
    `CREATE OR REPLACE TABLE people AS SELECT * REPLACE (bio || '!' AS bio) FROM people`,
    `INSERT INTO people VALUES ${rows(3)}`,
    `UPDATE people SET bio = repeat('long', 300000) WHERE email = '${MARKER}-3'`,
    `DELETE FROM people WHERE email = '${MARKER}-3'`,
  );
  expect(well).toEqual([undefined, undefined, undefined, undefined]);

  const seen: Record<string, unknown> = {};
  const commands = [
    ['tail', '--after', '0'],
    ['log'],
    ['history', 'people', '--where', 'is_adult'],
    ['diff', 'staging', '0', '2'],
    ['verify'],
  ];
  for (const command of commands) {
    const { code, stdout, stderr } = await cli(...command);
    expect(code, stderr + stdout).toBe(0);
    seen[command[0]] = stdout + stderr;
  }
  expect(seen.tail).toMatch(/\+ main.staging .* bio="visible" is_adult=true/);
  const ui = startLakewake(['ui', '--port', '0'], { cwd: lake.folder });
  const [page] = await until(() => /http:\/\/127\.0\.0\.1:\d+\//.exec(ui.stdout), 'the page');
  const paths = [2, 4, 6, 7, 9, 10, 11].flatMap((id) => [`commit?id=${id}`, `rows?id=${id}&part=0`]);
  seen.page = await Promise.all(paths.map(async (path) => (await fetch(`${page}api/${path}`)).text()));
  expect(String(seen.page)).toContain('visible');

  const repeated = await settle(`INSERT INTO people VALUES ${rows(4)}, ${rows(4)}`);
  expect(repeated).toEqual([undefined, 'POSTGRES_KEY_VIOLATED', undefined, 'KEY_VIOLATED']);
  const failing = await settle(`INSERT INTO people VALUES ${rows(5, `${MARKER}-age`)}`);
  expect([failing[0], failing[2]]).toEqual(['EXPRESSION_FAILED', 'EXPRESSION_FAILED']);
  for (const command of ['status', 'check']) seen[command] = await cli(command);
  expect(JSON.stringify(seen.check)).toContain('`set.is_adult` of the rule for users');
  seen.http = [await daemon.get('/metrics'), await daemon.get('/status')];
  seen.daemon = await daemon.kill();

  seen.mirror = [await dumpMirror(), readFileSync(join(lake.folder, 'mirror.duckdb'), 'latin1')];
  const records = `${lake.catalog.replace('sqlite:', '')}.lakewake`;
  seen.records = readdirSync(records)
    .filter((name) => name.includes('.json'))
    .map((name) => readFileSync(join(records, name), 'utf8'));
  for (const table of await database.values(
    `SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND oid > 16383`,
  ))
    seen[`postgres ${table}`] = await database.contents(table);
  const topics = [
    ...(await listTopics(brokers, prefix)).keys(),
    prefix,
    `_lakewake.${prefix}.events.offsets`,
    `_lakewake.${prefix}.dead-letter`,
  ];
  for (const topic of topics) expect((seen[topic] = await readSettled(brokers, topic)), topic).not.toEqual([]);
  expect(Object.keys(seen).filter((place) => JSON.stringify(seen[place]).includes(MARKER))).toEqual([]);
});
