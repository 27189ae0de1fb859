import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, cpSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { freePort } from '../services/ports.js';
import { closeAfterTest } from '../support/cleanup.js';
import { dumpMirror, scratchFolder, TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';
import { ORDERS } from './pipeline.js';

const run = promisify(execFile);

/** Each stage's instructions, as `[name, argument]`. */
function readStages() {
  const text = readFileSync('Dockerfile', 'utf8').replaceAll('\\\n', ' ');
  const stages = text.split(/^FROM .*/m).slice(1);
  return stages.map((stage) => [...stage.matchAll(/^([A-Z]+) +(.*)/gm)].map(([, name, argument]) => [name, argument]));
}

async function build(steps: string[][], folder: string, extensions: string) {
  const allowed = readFileSync('.dockerignore', 'utf8').split('\n');
  const env = {
    ...process.env,
    NODE_ENV: undefined,
    npm_config_prefer_offline: 'true',
    LAKEWAKE_EXTENSIONS: extensions,
  };
  for (const [name, argument] of steps) {
    if (name === 'RUN') await run('sh', ['-c', argument], { cwd: folder, env });
    if (name !== 'COPY') continue;
    const sources = argument.split(' ');
    const target = sources.pop()!;
    for (const source of sources) {
      expect(allowed).toContain(`!${source}`);
      cpSync(source, join(folder, target, target.endsWith('/') ? basename(source) : ''), { recursive: true });
    }
  }
}

test(
  "the image's steps give a daemon that runs offline, unprivileged and read-only",
  { timeout: 900_000 },
  async () => {
    const [buildSteps, finalSteps] = readStages();
    const final = Object.fromEntries(finalSteps);
    expect(final.USER).toMatch(/^[1-9]/);
    const lake = await TestLake.create('sqlite');
    await lake.run(...ORDERS);
    const [{ install_path }] = await lake.rows(
      `SELECT install_path FROM duckdb_extensions() WHERE extension_name = 'ducklake'`,
    );
    const root = scratchFolder();
    const home = join(root, 'opt/lakewake');
    mkdirSync(home, { recursive: true });
    await build(buildSteps, home, dirname(String(install_path)));
    expect(['src', 'node_modules/typescript'].filter((path) => existsSync(join(home, path)))).toEqual([]);

    // Another user may not be able to reach this one's Node.
    const node = join(root, 'node');
    cpSync(process.execPath, node, { dereference: true });
    await run('chmod', ['-R', 'a+rX,a-w', root]);
    closeAfterTest(() => run('chmod', ['-R', 'u+w', root]));
    const [temporary, data] = [scratchFolder(), scratchFolder()];
    for (const folder of [temporary, data]) chmodSync(folder, 0o777);
    await run('chmod', ['-R', 'a+rwX', lake.folder]);
    const port = await freePort();
    const imageEnv = final.ENV.split(' ').map((pair: string) => pair.replace('=/', `=${root}/`).split('='));
    const options = {
      ...(process.getuid?.() === 0 && { uid: 1000, gid: 1000 }),
      cwd: data,
      env: {
        ...Object.fromEntries(imageEnv),
        PATH: root,
        TMPDIR: temporary,
        LAKEWAKE_EXTENSIONS: join(root, 'nowhere'),
        LAKEWAKE_HTTP_LISTEN: `127.0.0.1:${port}`,
        LAKEWAKE_LAKE: lake.catalog,
        LAKEWAKE_TO: 'mirror.duckdb',
      },
    };
    const [, ...healthCheck] = JSON.parse(final.HEALTHCHECK.split(' CMD ')[1]);
    const isHealthy = () => run(node, healthCheck, options).then(Boolean, () => false);
    expect(await isHealthy()).toBe(false);

    const entrypoint = /ln -s (\S+) \/usr\/local\/bin\/lakewake/.exec(final.RUN)![1];
    const daemon = spawn(join(root, entrypoint), JSON.parse(final.CMD), options);
    closeAfterTest(() => daemon.kill('SIGKILL'));
    let log = '';
    daemon.stderr.on('data', (text) => (log += text));
    await until(() => /Copied a table|"level":[45]0/.test(log) || daemon.exitCode !== null);
    expect(log).toContain('Copied a table');
    expect(await isHealthy()).toBe(true);
    daemon.kill('SIGTERM');
    expect(await once(daemon, 'exit')).toEqual([0, null]);
    expect(await dumpMirror(join(data, 'mirror.duckdb'))).toEqual(await lake.dump());
  },
);
