import type { StreamBatch, StreamPart } from '../../src/source/batch.js';
import { duckdbType, type Column } from '../../src/source/schema.js';

let nextId = 1;

export function column(name: string, type: string, ...children: Column[]): Column {
  return { id: nextId++, name, type, children, initialDefault: null };
}

export const listOf = (element: Column) => column('list', 'list', element);
export const mapOf = (key: Column, value: Column) => column('map', 'map', key, value);

/** A part whose rows are `[snapshot, sign, rowid, ...cells as SQL]`. */
export function partOf(columns: Column[], key: Column[], rows: (string | number | null)[][]): StreamPart {
  const selects = rows.map(([snapshot, sign, rowid, ...cells]) => {
    const typed = columns.map((each, index) => `CAST(${cells[index]} AS ${duckdbType(each)}) AS c${each.id}`);
    return `SELECT ${snapshot}::BIGINT AS _snapshot, ${sign}::TINYINT AS _sign, ${rowid}::BIGINT AS _rowid, ${typed}`;
  });
  const added = rows.filter((row) => row[1] === 1).length;
  return {
    table: { id: 1, schema: 'main', name: 't', columns, key },
    rows: { relation: selects.join(' UNION ALL '), added, removed: rows.length - added },
    isCopy: false,
    isResync: false,
  };
}

export function batchOf(parts: StreamPart[], snapshotIds: number[]): StreamBatch {
  const snapshots = snapshotIds.map((id) => ({
    id,
    timeUs: 1_700_000_000_000_999 + id * 1000,
    schemaVersion: 1,
    nextFileId: 0,
    changesMade: null,
    author: id === 2 ? `o'"x\0` : null,
    message: null,
    extraInfo: null,
  }));
  const head = snapshots.at(-1)!;
  const to = { lakeId: 'lake', snapshotId: head.id, snapshotTimeUs: head.timeUs, nextFileId: 0, tables: [] };
  return { kind: 'stream', from: undefined, to, head, snapshots, parts, shapeChanges: [] };
}
