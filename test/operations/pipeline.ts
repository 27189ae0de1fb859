import assert from 'node:assert';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { statusThrough } from '../../src/admin/status.js';
import { findSettings } from '../../src/config/find.js';
import { withLakeView } from '../../src/control/lake-view.js';
import type { SinkStatus, Status } from '../../src/control/status.js';
import { silentLogger } from '../../src/util/logger.js';
import { jsonLines, lakewake, startLakewake } from '../support/cli.js';
import { dumpMirror, TestLake, type CatalogKind } from '../support/lake.js';
import { until } from '../support/wait.js';

export const ORDERS = [
  'CREATE TABLE orders (id BIGINT, note VARCHAR)',
  `INSERT INTO orders SELECT range, 'order ' || range FROM range(100)`,
];

/** Starts `lakewake run`, with ways to read its log and its port. */
function startDaemon(args: string[], cwd: string) {
  const daemon = startLakewake(['run', ...args], { cwd });
  const logs = () => jsonLines(daemon.stderr.slice(0, daemon.stderr.lastIndexOf('\n') + 1));
  const logged = (pattern: RegExp) =>
    until(() => {
      const line = logs().find(({ msg }) => pattern.test(msg));
      if (!line && daemon.child.exitCode !== null) throw new Error(`It ended without ${pattern}: ${daemon.stderr}`);
      return line;
    }, `the log line ${pattern}`);
  const get = async (path: string, init?: RequestInit) => {
    const response = await fetch(`http://${(await logged(/^Serving/)).address}${path}`, init);
    return { status: response.status, text: await response.text() };
  };
  /** The samples of `/metrics`, by name and labels. */
  const metrics = async () => {
    const samples = (await get('/metrics')).text.matchAll(/^([^#\n].*) (\S+)$/gm);
    return Object.fromEntries([...samples].map(([, name, value]) => [name, Number(value)]));
  };
  return Object.assign(daemon, { logs, logged, get, metrics });
}

/** A settings file in the lake's folder, and the commands that use it. Its only sink is `laptop`, unless told. */
export function pipelineOn(lake: Pick<TestLake, 'folder' | 'catalog'>, settings: object = {}) {
  const cwd = lake.folder;
  const configure = (more: object) => {
    const sinks = { laptop: { type: 'duckdb', path: 'mirror.duckdb' } };
    const whole = { name: 'shop', lake: { catalog: lake.catalog }, poll_interval: '50ms', sinks, ...settings, ...more };
    writeFileSync(join(cwd, 'lakewake.yaml'), JSON.stringify(whole));
  };
  configure({});
  const cli = (...args: string[]) => lakewake(args, { cwd });
  /** Runs a command that must succeed, and gives what it printed. */
  const ok = async (...args: string[]) => {
    const { code, stdout, stderr } = await cli(...args);
    assert.equal(code, 0, `lakewake ${args.join(' ')}\n${stdout}${stderr}`);
    return stdout;
  };
  const status = async (): Promise<Status> => JSON.parse(await ok('status', '--json'));
  const mirror = join(cwd, 'mirror.duckdb');
  return {
    configure,
    cli,
    ok,
    status,
    mirror,
    start: (...args: string[]) => startDaemon(args, cwd),
    /** Waits for a sink's status to pass a test, and gives it. */
    sinkWhen(test: (sink: SinkStatus) => unknown, name = 'laptop') {
      const [current, options] = [findSettings({}, {}, cwd), { log: silentLogger }];
      return withLakeView(current, options, (view) =>
        until(async () => {
          const { sinks } = await statusThrough(view, current, options);
          return sinks.find((sink) => sink.sink === name && test(sink));
        }, `${name}: ${test}`),
      );
    },
    /** The mirror's tables, once the daemon lets go of the file. */
    dumpMirror: () => until(() => dumpMirror(mirror).catch(() => undefined), 'the mirror to be free'),
  };
}

export async function shop(kind: CatalogKind = 'sqlite-wal', settings: object = {}) {
  const lake = await TestLake.create(kind);
  await lake.run(...ORDERS);
  return { lake, ...pipelineOn(lake, settings) };
}

/** A Postgres catalog's URL. */
export function catalogUrl(lake: TestLake) {
  return lake.catalog.slice('postgres:'.length);
}
