import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect } from 'vitest';
import { verify } from '../../src/admin/verify.js';
import { ident } from '../../src/engine/sql.js';
import { jsonRow } from '../../src/events/json-values.js';
import type { SinkDriver } from '../../src/sinks/sink.js';
import { duckdbType } from '../../src/source/schema.js';
import { silentLogger } from '../../src/util/logger.js';
import { sharedPostgres } from '../services/postgres.js';
import { startProcess } from '../support/cli.js';
import { follow, settingsFor, type FollowOptions } from '../support/follow.js';
import { scratchFolder, withDuckdbFile } from '../support/lake.js';
import { Replay, type ChangeEvent } from '../support/replay.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';
import { canonical, type Truth } from '../support/truth.js';
import { writersPython } from '../writers/writer.js';

export const PYTHON_KINDS = ['sqlite', 'postgres'] as const;

/** A Python with ducklakepy and DuckDB 2.0. The first run installs them. */
export function installWriter() {
  return writersPython(join(import.meta.dirname, 'writer/requirements.txt'));
}

/** Starts Python with the names of writer/helpers.py. The function runs code, and gives its last expression. */
export async function startPython() {
  const python = startProcess(await installWriter(), [join(import.meta.dirname, 'writer/serve.py')], {
    env: { PYTHONDONTWRITEBYTECODE: '1', AWS_EC2_METADATA_DISABLED: 'true' },
  });
  const answers = createInterface(python.child.stdout)[Symbol.asyncIterator]();
  return async (...lines: string[]) => {
    python.child.stdin.write(`${JSON.stringify(lines.join('\n'))}\n`);
    const { value: line } = await answers.next();
    const { value, error } = line ? JSON.parse(line) : { value: null, error: python.stderr };
    if (error) throw new Error(error);
    return value;
  };
}

/** A lake that ducklakepy writes, and reads as the judge. */
export async function pythonLake(
  kind: (typeof PYTHON_KINDS)[number] | 'sqlite-wal' = 'sqlite',
  options: { version?: '1.0' | '1.1'; encrypted?: boolean; dataPath?: string; properties?: object } = {},
) {
  const folder = scratchFolder();
  const { version = '1.1', encrypted, dataPath = join(folder, 'data/'), properties = {} } = options;
  const isFile = kind !== 'postgres';
  const place = isFile ? join(folder, 'lake.sqlite') : await (await sharedPostgres()).createDatabase();
  const url = isFile ? `sqlite:///${place}` : place.replace(/^\w+/, 'postgresql+psycopg');
  const run = await startPython();
  const texts = [url, dataPath, version].map((text) => JSON.stringify(text));
  await run(`create(${texts}, ${encrypted ? 'True' : 'False'}, ${JSON.stringify(properties)})`);
  if (kind === 'sqlite-wal') await run(`sql('PRAGMA journal_mode = WAL')`);
  return {
    folder,
    catalog: `${isFile ? 'sqlite' : kind}:${place}`,
    run,
    truth: async (snapshotId?: number): Promise<Truth> =>
      new Map(Object.entries(await run(`read_truth(lake, ${snapshotId ?? 'None'})`))),
    retained: (): Promise<number[]> => run('[snapshot.snapshot_id for snapshot in lake.snapshots()]'),
  };
}

export type PythonLake = Awaited<ReturnType<typeof pythonLake>>;

/** Asserts that a DuckDB mirror has just these tables, with their columns and rows. */
export function expectMirror(path: string, truth: Truth) {
  return withDuckdbFile(path, async (connection) => {
    const read = async (sql: string) => (await connection.runAndReadAll(sql)).getRowsJS() as string[][];
    const tables = await read(`SELECT schema_name, table_name FROM duckdb_tables() WHERE schema_name <> '_lakewake'`);
    expect(tables.map((parts) => parts.join('.')).sort()).toEqual([...truth.keys()].sort());
    for (const parts of tables) {
      const { columns, rows } = truth.get(parts.join('.'))!;
      const declared = columns.map((column) => `NULL::${duckdbType(column)} AS ${ident(column.name)}`);
      const shapeOf = (query: string) => read(`SELECT column_name, column_type FROM (DESCRIBE ${query})`);
      expect(await shapeOf(ident(...parts))).toEqual(await shapeOf(`SELECT ${declared}`));
      const json = await read(`SELECT ${jsonRow(columns, ({ name }) => `t.${ident(name)}`)} FROM ${ident(...parts)} t`);
      expect(json.map(([text]) => canonical(JSON.parse(text))).sort(), parts.join('.')).toEqual(
        rows.map(canonical).sort(),
      );
    }
  });
}

/** What `verify` says of each table of a sink, with its note if it has one. */
export async function verdicts(lake: { catalog: string }, driver: SinkDriver, options?: FollowOptions) {
  const [{ error, tables }] = await verify(settingsFor(lake, driver, options), { log: silentLogger });
  if (error) throw error;
  return Object.fromEntries(tables.map(({ table, outcome, note }) => [table, note ? `${outcome}: ${note}` : outcome]));
}

/** Asserts that the extension's own scan finds the sink equal to the lake, with no second opinion. */
export async function expectVerified(
  lake: { catalog: string },
  driver: SinkDriver,
  truth: Truth,
  options?: FollowOptions,
) {
  expect(await verdicts(lake, driver, options)).toEqual(
    Object.fromEntries([...truth.keys()].map((name) => [name, 'equal'])),
  );
}

export const BY_ID_FROM_EARLIEST = { tables: [{ match: '*.*', key: ['id'] }], start: 'earliest' as const };

/** Asserts that the events are exactly the differences between these snapshots. */
export function expectEvents(events: ChangeEvent[], snapshotIds: number[], truths: Map<number, Truth>) {
  expect(events.filter(({ source }) => !snapshotIds.includes(source.snapshot_id))).toEqual([]);
  const replay = new Replay(true);
  for (const id of snapshotIds) {
    const own = events.filter(({ source }) => source.snapshot_id === id);
    replay.apply(id, own, truths.get(id)!, false);
  }
}

/** Runs each step under a live stream and a live mirror, judges both by the writer's own reads, and verifies. */
export async function expectFollowed(lake: PythonLake, steps: string[], onStep?: (result: string) => void) {
  const options = BY_ID_FROM_EARLIEST;
  const truths = new Map<number, Truth>([[0, new Map()]]);
  const [stream, mirror] = [memoryTarget(), duckdbTarget()];
  const live = [await follow(lake, stream.driver, options), await follow(lake, mirror.driver, options)];
  for (const step of steps) {
    const result = await lake.run(step);
    onStep?.(result);
    for (const id of await lake.retained()) if (!truths.has(id)) truths.set(id, await lake.truth(id));
    for (const reader of live) await reader.sync();
    await expectMirror(mirror.path, [...truths.values()].at(-1)!);
  }
  const events = await stream.events();
  expectEvents(events, [...truths.keys()], truths);
  // A repair would hide a wrong delta.
  expect(live.flatMap(({ logs }) => logs).filter(({ message }) => /Reconciling/.test(message))).toEqual([]);
  await expectVerified(lake, mirror.driver, await lake.truth(), options);
  return { events, truths };
}
