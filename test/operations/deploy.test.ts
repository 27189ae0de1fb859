import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { findSettings } from '../../src/config/find.js';
import { sharedKafka, uniquePrefix } from '../services/kafka.js';
import { query, sharedPostgres } from '../services/postgres.js';
import { startS3 } from '../services/s3.js';
import { closeAfterTest } from '../support/cleanup.js';
import { lakewake, startProcess } from '../support/cli.js';
import { scratchFolder } from '../support/lake.js';
import { until } from '../support/wait.js';

const readYaml = (file: string) => parse(readFileSync(file, 'utf8'), { merge: true });

test("Compose's writer and settings feed three sinks from a lake on S3", async () => {
  const [s3, postgres, brokers] = await Promise.all([startS3(), sharedPostgres(), sharedKafka()]);
  closeAfterTest(() => s3.close());
  const folder = scratchFolder();
  const services = {
    LAKEWAKE_CONFIG: 'deploy/compose/lakewake.yaml',
    LAKE_URL: await postgres.createDatabase(),
    APP_URL: await postgres.createDatabase(),
    KAFKA_BROKERS: brokers,
    S3_ENDPOINT: s3.directEndpoint,
    S3_KEY: s3.keyId,
    S3_SECRET: s3.secretKey,
  };
  const { environment } = readYaml('deploy/compose/compose.yaml').services.lakewake;
  expect(Object.keys(environment)).toEqual(Object.keys(services));
  const places = {
    S3_DATA: `s3://${await s3.createBucket()}/`,
    MIRROR_FILE: join(folder, 'mirror.duckdb'),
    TMPDIR: folder,
  };
  const env = { ...services, ...places, LAKEWAKE_NAME: uniquePrefix() };

  const writer = startProcess(process.execPath, ['deploy/compose/writer.js'], { env });
  const commits = async (count: number) => {
    const snapshots = () => query(env.LAKE_URL, 'SELECT FROM ducklake_snapshot').catch(() => []);
    await until(async () => writer.child.exitCode !== null || (await snapshots()).length >= count);
    expect(writer.stderr).toBe('');
  };
  await commits(3);
  expect(await lakewake(['check'], { env })).toMatchObject({ code: 0, stdout: expect.stringContaining('read: s3://') });
  await commits(6);
  expect(await lakewake(['run', '--once'], { env })).toMatchObject({ code: 0 });
  const { code, stdout } = await lakewake(['verify'], { env });
  expect([code, stdout.match(/main.orders: equal/g)?.length]).toEqual([0, 3]);
});

test('Kubernetes has a Deployment for each sink of its settings', () => {
  const env = { LAKE_URL: 'postgres://db/lake', APP_URL: 'postgres://db/app', S3_KEY: 'key', S3_SECRET: 'a secret' };
  const { sinks } = findSettings({ config: 'deploy/kubernetes/lakewake.yaml' }, env);
  const labelled = readYaml('deploy/kubernetes/kustomization.yaml').resources.map(
    (folder: string) => readYaml(`deploy/kubernetes/${folder}/kustomization.yaml`).labels[0].pairs['lakewake/sink'],
  );
  expect(labelled).toEqual(sinks.map(({ name }) => name));
});
