import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { eventsIn, replay, TestSink } from '../kafka/support.js';
import { pipelineOn } from '../operations/pipeline.js';
import { newDatabase } from '../postgres/support/database.js';
import { readSettled } from '../services/kcat.js';
import { startS3 } from '../services/s3.js';
import { jsonLines, lakewake } from '../support/cli.js';
import { syncOnce } from '../support/follow.js';
import { withDuckdbFile } from '../support/lake.js';
import { duckdbTarget } from '../support/targets.js';
import { expectMirror, expectVerified, installWriter, pythonLake } from './python-lake.js';

beforeAll(async () => void (await installWriter()), 1_200_000);

const ORDERS = 'sales.europe.orders';
const SHOP = [
  `lake.set_option('write_deletion_vectors', True)`,
  `make('${ORDERS}', note=VarcharType(), n=NullType(), t=TimeNsType(), z=TimestampTzNsType())`,
  `add('${ORDERS}', range(100)); add('${ORDERS}', [100, 101])`,
];

test('a daemon follows a lake into all three sinks through its migration, and `verify` passes', async () => {
  const lake = await pythonLake('postgres', { version: '1.0' });
  const [database, kafka] = [await newDatabase(), await TestSink.create()];
  const brokers = { type: 'kafka', brokers: kafka.brokers };
  const sinks = {
    laptop: { type: 'duckdb', path: 'mirror.duckdb' },
    app: { type: 'postgres', url: database.url },
    events: { ...brokers, topic_prefix: kafka.prefix },
    connect: { ...brokers, topic_prefix: `${kafka.prefix}c`, format: 'debezium-connect' },
  };
  const { start, ok, sinkWhen, mirror } = pipelineOn(lake, { sinks, tables: [{ match: '*.*', key: ['id'] }] });
  const caughtUp = async () => {
    const head = (await lake.retained()).at(-1);
    for (const name of Object.keys(sinks)) await sinkWhen(({ snapshot_id }) => snapshot_id === head, name);
  };
  await lake.run(`make('main.old', note=VarcharType()); add('main.old', range(3))`);
  const daemon = start();
  await caughtUp();
  await lake.run(
    `for id in range(3, 23):\n  add('main.old', [id])\n  if id == 12: migrate()`,
    ...SHOP,
    `make('main.docs', doc=VariantType()); add('main.docs', range(4))`,
  );
  await caughtUp();
  await lake.run(
    `table('${ORDERS}').delete(col('id') > 80); table('${ORDERS}').update(col('id') > 60, {'note': 'late'})`,
    `table('${ORDERS}').update_schema().set_column_type('n', UuidType()).commit()`,
  );
  await caughtUp();
  expect(await daemon.kill()).toMatchObject({ code: 0 });
  expect(daemon.logs().filter(({ level }) => level >= 40)).toEqual([]);

  const truth = await lake.truth();
  await expectMirror(mirror, truth);
  for (const [name, { rows }] of truth)
    expect(replay(await readSettled(kafka.brokers, `${kafka.prefix}.${name}`))).toEqual(
      rows.map((row) => JSON.stringify(row)).sort(),
    );
  const [first] = eventsIn(await readSettled(kafka.brokers, `${kafka.prefix}c.${ORDERS}`)).filter(
    ({ after }) => after?.id === 0,
  );
  expect(first.after).toMatchObject({ n: null, t: 45296123456789, z: '2023-11-14T22:13:20.123456789Z' });
  const table = '"sales.europe".orders';
  expect(await database.columns(table)).toEqual([
    'id bigint',
    'note text',
    'n uuid',
    't time without time zone',
    'z timestamp with time zone',
  ]);
  expect(
    await database.values(`SELECT (z AT TIME ZONE 'UTC')::text FROM ${table} WHERE id IN (0, 4) ORDER BY id`),
  ).toEqual(['2023-11-14 22:13:20.123456', '1916-02-18 01:46:39.876543']);
  expect((await ok('verify')).match(/: equal/g)).toHaveLength(12);
});

test('the other commands read it, and `verify` finds one wrong nanosecond', async () => {
  const lake = await pythonLake();
  await lake.run(...SHOP, `table('${ORDERS}').delete(col('id') < 15)`);
  const head = String((await lake.retained()).at(-1));
  const cli = (...args: string[]) => lakewake(args, { cwd: lake.folder });
  const ok = async (...args: string[]) => {
    const { code, stdout, stderr } = await cli(...args);
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  };
  await ok('init', '--lake', lake.catalog, '--to', 'mirror.duckdb');
  expect(await ok('check')).toContain(`The key of ${ORDERS} is unique`);
  await ok('run', '--once');
  expect(await ok('log', ORDERS)).toContain(ORDERS);
  expect(await ok('history', ORDERS, '--where', 'id = 0')).toContain('2023-11-14');
  expect(jsonLines(await ok('diff', ORDERS, String(Number(head) - 1), head, '--json'))).toHaveLength(15);
  await ok('resync', ORDERS);
  await withDuckdbFile(
    join(lake.folder, 'mirror.duckdb'),
    (mirror) => mirror.run(`UPDATE "sales.europe".orders SET z = make_timestamp_ns(epoch_ns(z) + 1) WHERE id = 50`),
    'READ_WRITE',
  );
  expect((await cli('verify')).stdout).toContain(`${ORDERS}: different, 1 row only in the lake, 1 only in the sink`);
  await ok('verify', '--repair');

  // Plain DuckDB 2.0 stands in for the lake: it has the same schemas and types, and no snapshots or commit messages.
  await lake.run(`lake.drop_namespace('sales', cascade=True)`);
  const script = (await ok('undo', String(Number(head) + 1))).replace(
    /^CALL set_commit_message.*|^SELECT .* AS wrong_lake\n.*/gm,
    '',
  );
  const look = `SELECT count(*), typeof(any_value(n)), typeof(max(z)), max(epoch_ns(z))::VARCHAR FROM sales.europe.orders`;
  expect(await lake.run(`run_in_duckdb(${JSON.stringify(`SET TimeZone = 'Asia/Tokyo'; ${script} ${look}`)})`)).toEqual([
    [87, '"NULL"', 'TIMESTAMPTZ_NS', '1700000000123456890'],
  ]);
});

test('deletion vectors and nanoseconds are read from S3', async () => {
  const s3 = await startS3();
  onTestFinished(() => s3.close());
  const { key_id, secret, endpoint, region } = s3.secret;
  const lake = await pythonLake('sqlite', {
    dataPath: `s3://${await s3.createBucket()}/lake/`,
    properties: {
      's3.access-key-id': key_id,
      's3.secret-access-key': secret,
      's3.endpoint': `http://${endpoint}`,
      's3.region': region,
    },
  });
  const [mirror, options] = [duckdbTarget(), { lake: { secrets: [s3.secret] } }];
  await lake.run(...SHOP);
  for (const end of [20, 40]) {
    await lake.run(`table('${ORDERS}').delete(col('id') < ${end})`);
    await syncOnce(lake, mirror.driver, options);
  }
  await expectMirror(mirror.path, await lake.truth());
  await expectVerified(lake, mirror.driver, await lake.truth(), options);
});
