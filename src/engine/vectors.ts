import type { DuckDBDataChunk } from '@duckdb/node-api';
import duckdb from '@duckdb/node-bindings';
import type { Engine } from './engine.js';
import type { Relation } from './sql.js';

/** DuckDB's string: a 32-bit length, then up to 12 bytes in place, or else 4 of them and a pointer to all. */
const CELL_BYTES = 16;
const INLINE_BYTES = 12;
const POINTER_AT = 8;

/**
 * A text column's cells as UTF-8, without copying or decoding them. They are views of the chunk's memory: keep the
 * chunk, and copy what must outlive it.
 *
 * The driver makes a native call and a tracked buffer for each cell, which costs more than all the rest of a record.
 * Cells mostly lie end to end, so this asks once for each such run.
 */
export function bytesOf(chunk: DuckDBDataChunk, column: number): (Uint8Array | null)[] {
  const count = chunk.rowCount;
  const vector = duckdb.data_chunk_get_vector(chunk.chunk, column);
  const validity = duckdb.vector_get_validity(vector, Math.ceil(count / 64) * 8) as Uint8Array | null;
  const data = duckdb.vector_get_data(vector, count * CELL_BYTES);
  const view = new DataView(data.buffer, data.byteOffset, data.byteLength);
  const lengthAt = (row: number): number => view.getUint32(row * CELL_BYTES, true);
  const cells = new Array<Uint8Array | null>(count).fill(null);

  let run: number[] = [];
  let runBytes = 0;
  let next = { low: 0, high: 0 };
  const endRun = (): void => {
    if (run[0] === undefined) return;
    const pointerAt = data.byteOffset + run[0] * CELL_BYTES + POINTER_AT;
    const { buffer, byteOffset } = duckdb.get_data_from_pointer(data.buffer as ArrayBuffer, pointerAt, runBytes);
    let offset = byteOffset;
    for (const row of run) {
      cells[row] = new Uint8Array(buffer, offset, lengthAt(row));
      offset += lengthAt(row);
    }
    run = [];
    runBytes = 0;
  };

  for (let row = 0; row < count; row++) {
    if (validity && !((validity[row >> 3] ?? 0) & (1 << (row & 7)))) continue;
    const length = lengthAt(row);
    if (length <= INLINE_BYTES) {
      cells[row] = new Uint8Array(data.buffer, data.byteOffset + row * CELL_BYTES + 4, length);
      continue;
    }
    const low = view.getUint32(row * CELL_BYTES + POINTER_AT, true);
    const high = view.getUint32(row * CELL_BYTES + POINTER_AT + 4, true);
    if (low !== next.low || high !== next.high) endRun();
    run.push(row);
    runBytes += length;
    next = { low: low + length, high };
  }
  endRun();
  return cells;
}

/** A DOUBLE column that has no NULL, as a view of the chunk's memory. */
export function numbersOf(chunk: DuckDBDataChunk, column: number): Float64Array {
  const data = duckdb.vector_get_data(duckdb.data_chunk_get_vector(chunk.chunk, column), chunk.rowCount * 8);
  return new Float64Array(data.buffer, data.byteOffset, chunk.rowCount);
}

/** Streams a query, a chunk at a time. DuckDB makes the next chunk while the caller works on this one. */
export async function* readAhead<Rows>(
  engine: Engine,
  query: Relation,
  read: (chunk: DuckDBDataChunk) => Rows,
): AsyncGenerator<Rows> {
  const session = await engine.connect();
  const chunks = session.stream(query);
  let coming = chunks.next();
  try {
    for (let step = await coming; !step.done; step = await coming) {
      coming = chunks.next();
      coming.catch(() => undefined);
      yield read(step.value);
      // Its memory would otherwise wait for the garbage collector, which cannot see how much it is.
      step.value.reset();
    }
  } finally {
    await coming.catch(() => undefined);
    session.close();
  }
}
