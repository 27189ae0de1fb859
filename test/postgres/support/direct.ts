import { onTestFinished } from 'vitest';
import { Engine } from '../../../src/engine/engine.js';
import { postgresDriver } from '../../../src/sinks/postgres/index.js';
import { postgresSettings } from '../../../src/sinks/postgres/settings.js';
import type { MirrorDriver, SinkContext } from '../../../src/sinks/sink.js';
import type { MirrorChange } from '../../../src/source/batch.js';
import { alias, duckdbType, type Column, type Table } from '../../../src/source/schema.js';
import { silentLogger } from '../../../src/util/logger.js';

let nextColumnId = 1;

export function column(name: string, type: string, ...children: Column[]): Column {
  return { id: nextColumnId++, name, type, children, initialDefault: null };
}

export function table(name: string, columns: Column[], key: Column[] = []): Table {
  return { id: 1, schema: 'main', name, columns, key };
}

/** A relation of these rows, whose cells are DuckDB SQL. */
export function rowsOf({ columns }: Table, rows: string[][]) {
  const cells = (row: string[]) => columns.map((c, index) => `CAST(${row[index]} AS ${duckdbType(c)}) AS ${alias(c)}`);
  return rows.map((row) => `SELECT ${cells(row).join(', ')}`).join(' UNION ALL ');
}

export function copyOf(table: Table, contents: string, rowCount: number): MirrorChange {
  return { kind: 'reconcile', table, previous: undefined, reason: 'new-table', contents, rowCount };
}

export function removalOf(table: Table, rows: string, removed: number): MirrorChange {
  const relation = `SELECT 1 AS _snapshot, -1 AS _sign, NULL AS _rowid, * FROM (${rows})`;
  return { kind: 'delta', table, previous: table, rows: { relation, added: 0, removed } };
}

export function driverFor(settings: Record<string, unknown>, baseFolder = '.') {
  return postgresDriver(postgresSettings.parse({ type: 'postgres', ...settings }), { pipeline: 'test', baseFolder });
}

export async function sinkContext(overrides: Partial<SinkContext> = {}): Promise<SinkContext> {
  const engine = await Engine.open();
  onTestFinished(() => engine.close());
  return {
    owner: { name: 'test', sink: 'app', lakeId: 'lake' },
    engine,
    log: silentLogger,
    signal: new AbortController().signal,
    snapshotInLake: undefined,
    leaseMs: 60_000,
    onProgress: () => undefined,
    ...overrides,
  };
}

/** A mirror that is handed its batches, for values and moments that a lake would not give. */
export async function openDirect(settings: Record<string, unknown>, overrides: Partial<SinkContext> = {}) {
  const context = await sinkContext(overrides);
  const driver = driverFor(settings) as MirrorDriver;
  const sink = await driver.open(context);
  onTestFinished(() => sink.close());
  let from = sink.position;
  const apply = async (...changes: MirrorChange[]) => {
    const id = (from?.snapshotId ?? 0) + 1;
    const to = { lakeId: 'lake', snapshotId: id, snapshotTimeUs: id, nextFileId: 0, tables: [] };
    const words = { changesMade: null, author: null, message: null, extraInfo: null };
    const head = { id, timeUs: id, schemaVersion: 0, nextFileId: 0, ...words };
    const counts = await sink.apply({ kind: 'mirror', from, to, head, changes });
    from = to;
    return counts;
  };
  return { apply, sink, driver, context };
}
