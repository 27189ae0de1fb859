import type { Session } from './session.js';

/** Less than this is not reduced further, because DuckDB then fails where it would have spilled. */
const SMALL_LIMIT_BYTES = 256e6;

/** How to use memory at first, and after each time that it ran out. All but `buffers` are shares of the buffers. */
const STAGES = [
  // DuckDB's own limit counts its buffers alone. While it spills, it uses about half as much again.
  { buffers: 0.65, bulky: 1 / 16, piece: 1 / 8, batch: 1 / 2 },
  { buffers: 1, bulky: 1 / 64, piece: 1 / 16, batch: 1 / 8 },
  { buffers: 1, bulky: 0, piece: 1 / 64, batch: 0 },
] as const;

export const MOST_FRUGAL = STAGES.length - 1;

/** DuckDB pins a block for a column's values and one for its NULLs, in the table that it reads and the one that it writes. */
const COLUMN_BYTES = 4 * 256 * 1024;

/** Between two files, DuckDB has the pages of both, packed and unpacked, in buffers that it rounds up. */
const DECODING_FACTOR = 4.5;

/** The allocator would otherwise keep each thread's largest buffers, long after DuckDB has freed them. */
const SPARING = {
  threads: '1',
  allocator_background_threads: 'true',
  allocator_bulk_deallocation_flush_threshold: '16MB',
};
/** A checkpoint that merges small row groups needs 2,048 of their rows in memory at once. */
const NO_MERGING = { max_vacuum_tasks: '0' };

/** What is known of the size of a table's rows. */
export interface Load {
  /** As `schema.table`. */
  table: string;
  /** The one with the most bytes. */
  column: string | undefined;
  rowBytes: number;
  /** Of the 2,048 largest rows, since DuckDB works on that many at once. */
  chunkBytes: number;
  rowGroupBytes: number;
}

/** One engine's share of `memory_limit`, and the sizes that follow from it. */
export class MemoryBudget {
  readonly bufferBytes: number;
  /** Rows are bulky if 2,048 of them have more bytes than this. */
  readonly bulkyBytes: number;
  /** How much of bulky rows to join or group at once. */
  readonly pieceBytes: number;
  /** How much of the lake's files to put in a batch of several snapshots. */
  readonly batchBytes: number;
  readonly #loads = new Map<object, Load[]>();
  /** The settings to go back to. */
  readonly #usual = new Map<string, string>();

  /** `frugality` is how often memory has run out, up to `MOST_FRUGAL`. */
  constructor(
    readonly limitBytes = 1e9,
    readonly frugality = 0,
  ) {
    const { buffers, bulky, piece, batch } = STAGES[frugality] ?? STAGES[0];
    this.bufferBytes = Math.floor(Math.max(limitBytes * buffers, Math.min(limitBytes, SMALL_LIMIT_BYTES)));
    this.bulkyBytes = this.bufferBytes * bulky;
    this.pieceBytes = Math.ceil(this.bufferBytes * piece);
    this.batchBytes = this.bufferBytes * batch;
  }

  /** For a new DuckDB. */
  get settings(): Record<string, string> {
    return { memory_limit: `${this.bufferBytes}B`, ...(this.frugality && { ...SPARING, ...NO_MERGING }) };
  }

  /** The tables with bulky rows that are being read. DuckDB has one thread for as long as there are any. */
  get loads(): Load[] {
    return [...this.#loads.values()].flat();
  }

  /** Whether DuckDB can write a table of so many columns, with its usual blocks. */
  holdsColumns(columns: number): boolean {
    return columns * COLUMN_BYTES <= this.bufferBytes;
  }

  /** Until every holder has called `release`, DuckDB spares memory, and may have the whole limit to decode large values. */
  async carry(holder: object, load: Load, session: Session): Promise<void> {
    this.#loads.set(holder, [...(this.#loads.get(holder) ?? []), load]);
    const decodingBytes = Math.max(...this.loads.map(({ rowGroupBytes }) => rowGroupBytes)) * DECODING_FACTOR;
    const memory_limit = `${Math.ceil(Math.min(this.limitBytes, Math.max(this.bufferBytes, decodingBytes)))}B`;
    await this.#set(session, { ...SPARING, ...(load.chunkBytes > this.bulkyBytes && { ...NO_MERGING, memory_limit }) });
  }

  /** Runs work that adds no rows, and whose checkpoint should not meet bulky ones that are there. */
  async withoutMerging<Result>(session: Session, work: () => Promise<Result>): Promise<Result> {
    this.#loads.set(work, []);
    await this.#set(session, NO_MERGING);
    const result = await work();
    await this.release(work, session);
    return result;
  }

  async release(holder: object, session: Session): Promise<void> {
    if (!this.#loads.delete(holder) || this.#loads.size) return;
    await this.#set(session, Object.fromEntries(this.#usual));
    this.#usual.clear();
  }

  async #set(session: Session, settings: Record<string, string>): Promise<void> {
    for (const [name, value] of Object.entries(settings)) {
      if (!this.#usual.has(name)) {
        const [row] = await session.rows<{ usual: string }>(`SELECT current_setting('${name}')::VARCHAR AS usual`);
        this.#usual.set(name, this.settings[name] ?? row!.usual);
      }
      await session.run(`SET GLOBAL ${name} = '${value}'`);
    }
  }
}
