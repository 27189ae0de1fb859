import type { Engine } from '../engine/engine.js';
import { unionAll } from '../engine/sql.js';
import { codeOf } from '../errors/error.js';
import { groupBy } from '../util/grouping.js';
import { extensionForPath, pathLiteral } from './storage.js';

/** A larger file takes longer to decode than to ask for, and may have much that is not wanted. */
const SMALL_FILE_BYTES = 2e6;
const REQUESTS_AT_ONCE = 32;

export interface WantedFile {
  path: string;
  sizeBytes: number | null;
}

/**
 * Fetches a batch's small files from an object store into DuckDB's cache, many at once and each in one request.
 * Left alone, DuckDB asks twice for each, with a thread for each core or, where rows must keep their order, with one.
 */
export class Prefetcher {
  /** Only while nothing else runs in the engine: DuckDB cannot drop threads, or its cache, under a running statement. */
  isOn = false;
  readonly #fetched = new Set<string>();
  #bytes = 0;

  constructor(private readonly engine: Engine) {}

  /** It only saves time. A file that cannot be had is left to the read that needs it. */
  async fetch(files: readonly WantedFile[]): Promise<void> {
    const paths = this.isOn ? files.flatMap((file) => (this.#takes(file) ? file.path : [])) : [];
    if (paths.length === 0) return;
    const lanes = [...groupBy(paths.entries(), ([index]) => index % REQUESTS_AT_ONCE).values()].map(
      (lane) => `SELECT content FROM read_blob([${lane.map(([, path]) => pathLiteral(path)).join(', ')}])`,
    );
    await this.engine.load('httpfs');
    await this.engine.withSession(async (session) => {
      const threads = await session.count(`SELECT current_setting('threads')`);
      // A lake's files never change, and the cache lasts for one batch.
      await session.run(`SET GLOBAL enable_external_file_cache = true; SET GLOBAL validate_external_file_cache = 'NO_VALIDATION';
        SET SESSION force_download = true; SET GLOBAL threads = ${Math.max(threads, lanes.length)}`);
      await session.run(`SELECT sum(octet_length(content)) FROM (${unionAll(lanes)})`).catch((error: unknown) => {
        if (!['FILE_UNREADABLE', 'STORAGE_DENIED'].includes(codeOf(error))) throw error;
      });
      await session.run(`SET GLOBAL threads = ${threads}`);
    });
  }

  async clear(): Promise<void> {
    if (!this.isOn || this.#fetched.size === 0) return;
    this.#fetched.clear();
    this.#bytes = 0;
    await this.engine.withSession((session) => session.run('SET GLOBAL enable_external_file_cache = false'));
  }

  #takes({ path, sizeBytes }: WantedFile): boolean {
    const bytes = sizeBytes ?? Infinity;
    const { frugality, loads, limitBytes } = this.engine.memory;
    const mostBytes = frugality || loads.length ? 0 : limitBytes / 5;
    if (extensionForPath(path) !== 'httpfs' || this.#fetched.has(path)) return false;
    if (bytes > SMALL_FILE_BYTES || this.#bytes + bytes > mostBytes) return false;
    this.#fetched.add(path);
    this.#bytes += bytes;
    return true;
  }
}
