import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cached } from './cache.js';
import { ensureProgram, findProgram } from './packages.js';
import { freePort } from './ports.js';
import { Relay } from './relay.js';
import { startServer } from './server-process.js';
import { runFolder } from './shared.js';

const SEAWEEDFS_VERSION = '4.18';
const REGION = 'us-east-1';

const run = promisify(execFile);

async function seaweedProgram() {
  const installed = findProgram('weed');
  if (installed) return installed;
  const folder = await cached(`seaweedfs-${SEAWEEDFS_VERSION}`, async (prefix) => {
    const installer = ['micromamba', 'mamba', 'conda'].map((name) => findProgram(name)).find(Boolean);
    if (!installer) {
      throw new Error(
        'The S3 tests need a server. Install micromamba, with which they fetch SeaweedFS from conda-forge; or put ' +
          "SeaweedFS's `weed` on PATH; or set LAKEWAKE_TEST_S3_URL to http://KEY:SECRET@HOST:PORT.",
      );
    }
    const from = ['--override-channels', '-c', 'conda-forge', `seaweedfs=${SEAWEEDFS_VERSION}`];
    await run(installer, ['create', '-q', '-y', '-p', prefix, ...from]);
  });
  return join(folder, 'bin/weed');
}

/** Sends one signed request, and returns the body. */
async function request(server: URL, method: string, path: string, body?: string) {
  const { stdout } = await run(await ensureProgram('curl'), [
    ...['-sS', '--fail', '--max-time', '60', '--noproxy', '*', '-X', method, '--aws-sigv4', `aws:amz:${REGION}:s3`],
    ...['--user', `${decodeURIComponent(server.username)}:${decodeURIComponent(server.password)}`],
    ...['-H', 'x-amz-content-sha256: UNSIGNED-PAYLOAD', ...(body ? ['--data-binary', body] : [])],
    `${server.origin}/${path}`,
  ]);
  return stdout;
}

async function startSeaweed() {
  const program = await seaweedProgram();
  const folder = mkdtempSync(join(runFolder(), 's3-'));
  const credentials = { accessKey: 'testkey', secretKey: `secret${randomBytes(8).toString('hex')}` };
  const spare = { accessKey: 'sparekey', secretKey: `secret${randomBytes(8).toString('hex')}` };
  const identity = { name: 'test', credentials: [credentials, spare], actions: ['Admin', 'Read', 'Write', 'List'] };
  writeFileSync(join(folder, 's3.json'), JSON.stringify({ identities: [identity] }));
  const port = await freePort();
  const args = ['server', '-dir=.', '-ip=127.0.0.1', '-ip.bind=127.0.0.1', '-master.telemetry=false'];
  args.push('-master.volumeSizeLimitMB=64', '-volume.max=200', '-volume.minFreeSpace=0');
  args.push('-s3', `-s3.port=${port}`, '-s3.port.iceberg=0', '-s3.config=s3.json');
  for (const part of ['master', 'volume', 'filer']) args.push(`-${part}.port=${await freePort()}`);
  for (const part of ['master', 'volume', 'filer', 's3']) args.push(`-${part}.port.grpc=${await freePort()}`);
  const url = new URL(`http://${credentials.accessKey}:${credentials.secretKey}@127.0.0.1:${port}`);
  // It answers some time before it can store anything.
  const isReady = async () => {
    await request(url, 'PUT', 'ready').catch(() => undefined);
    return request(url, 'PUT', 'ready/probe', 'probe').then(
      () => true,
      () => false,
    );
  };
  const kill = await startServer({ program, args, logFile: `${folder}.log`, isReady, options: { cwd: folder } });
  const close = async () => {
    await kill('SIGKILL');
    rmSync(folder, { recursive: true, force: true });
  };
  return { url, close, spare };
}

/**
 * Starts SeaweedFS, or uses the server in `LAKEWAKE_TEST_S3_URL` (http://KEY:SECRET@HOST:PORT). `endpoint` is a relay
 * in front of it, so `stop` makes an outage with any server, while `directEndpoint` stays up.
 */
export async function startS3(own = process.env.LAKEWAKE_TEST_S3_URL) {
  const { url, close, spare } = own ? { url: new URL(own), close: undefined, spare: undefined } : await startSeaweed();
  const relay = await Relay.start(url.hostname, Number(url.port || 80));
  const endpoint = `127.0.0.1:${relay.port}`;
  const keys = { keyId: decodeURIComponent(url.username), secretKey: decodeURIComponent(url.password) };
  return {
    endpoint,
    directEndpoint: url.host,
    ...keys,
    relay,
    /** A second key, which only SeaweedFS has. */
    spare,
    /** An entry of `lake.secrets`. */
    secret: {
      type: 's3',
      key_id: keys.keyId,
      secret: keys.secretKey,
      endpoint,
      url_style: 'path',
      use_ssl: false,
      region: REGION,
    },
    /** The same for a writer's DuckDB, past the relay. */
    createSecretSql: `CREATE OR REPLACE SECRET test_s3 (TYPE s3, KEY_ID '${keys.keyId}', SECRET '${keys.secretKey}',
      ENDPOINT '${url.host}', URL_STYLE 'path', USE_SSL false, REGION '${REGION}')`,
    async createBucket() {
      const bucket = `lakewake-test-${randomBytes(6).toString('hex')}`;
      await request(url, 'PUT', bucket);
      return bucket;
    },
    stop: () => relay.stop(),
    start: () => relay.listen(),
    async close() {
      await relay.stop();
      await close?.();
    },
  };
}

export type S3Server = Awaited<ReturnType<typeof startS3>>;
