import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { LakewakeError } from '../errors/error.js';
import { silentLogger, type Logger } from '../util/logger.js';
import { loadExtension } from './extensions.js';
import { Session } from './session.js';
import { makeTempFolder, type TempFolder } from './temp-folder.js';

export interface EngineOptions {
  memoryLimitBytes?: number;
  log?: Logger;
  /** Interrupts running statements, and refuses new ones. */
  signal?: AbortSignal;
}

const INTERRUPT_EVERY_MS = 50;

/** Less than this is not reduced further, because DuckDB then fails where it would have spilled. */
const SMALL_LIMIT_BYTES = 256e6;

/** DuckDB's own limit counts its buffers alone. While it spills, it uses about half as much again. */
function bufferBytes(limitBytes: number): number {
  return Math.floor(Math.max(limitBytes * 0.65, Math.min(limitBytes, SMALL_LIMIT_BYTES)));
}

/** DuckDB takes a thread for each core, which is too many where it shares them. */
function threadSetting(): { threads?: string } {
  const threads = process.env.LAKEWAKE_THREADS?.trim();
  if (threads && !/^[1-9]\d{0,3}$/.test(threads)) {
    const message = `LAKEWAKE_THREADS is "${threads}", and must be a number from 1 to 9999.`;
    throw new LakewakeError('SETTINGS_INVALID', message);
  }
  return threads ? { threads } : {};
}

/** A private in-memory DuckDB that spills to its own temporary folder. After an error, close it and open another. */
export class Engine {
  /** A private folder, removed on close. */
  readonly folder: string;
  readonly log: Logger;
  readonly #tempFolder: TempFolder;
  readonly #signal: AbortSignal | undefined;
  readonly #sessions = new Set<Session>();
  readonly #loaded = new Set<string>();
  readonly #closers: (() => void)[] = [];
  #interrupter: NodeJS.Timeout | undefined;

  private constructor(
    private readonly instance: DuckDBInstance,
    folder: TempFolder,
    options: EngineOptions,
  ) {
    this.folder = folder.path;
    this.#tempFolder = folder;
    this.log = options.log ?? silentLogger;
    this.#signal = options.signal;
    this.#signal?.addEventListener('abort', this.#interrupt);
  }

  static async open(options: EngineOptions = {}): Promise<Engine> {
    options.signal?.throwIfAborted();
    const threads = threadSetting();
    const folder = await makeTempFolder();
    const instance = await DuckDBInstance.create(':memory:', {
      memory_limit: `${bufferBytes(options.memoryLimitBytes ?? 1e9)}B`,
      temp_directory: join(folder.path, 'spill'),
      ...threads,
      autoinstall_known_extensions: 'false',
      // A follower reads each file about once, so the cache would only grow until it had filled the limit.
      enable_external_file_cache: 'false',
      // The lake's statistics describe its head, and would truncate older values.
      disabled_optimizers: 'statistics_propagation',
    });
    const engine = new Engine(instance, folder, options);
    try {
      await engine.withSession((session) =>
        session.run(`SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'`),
      );
    } catch (error) {
      await engine.close();
      throw error;
    }
    return engine;
  }

  /** Changes whenever DuckDB has got further with any work. */
  get activity(): string {
    return [...this.#sessions].map((session) => session.activity).join();
  }

  async connect(): Promise<Session> {
    const session: Session = new Session(await this.instance.connect(), this.#signal, () =>
      this.#sessions.delete(session),
    );
    this.#sessions.add(session);
    await session.run('SET enable_progress_bar = true; SET enable_progress_bar_print = false');
    return session;
  }

  async withSession<Result>(work: (session: Session) => Promise<Result>): Promise<Result> {
    const session = await this.connect();
    try {
      return await work(session);
    } finally {
      session.close();
    }
  }

  /** Loads an extension such as `postgres_scanner`, installing it first if need be. */
  async load(extension: string): Promise<void> {
    if (this.#loaded.has(extension)) return;
    await this.withSession((session) => loadExtension(session, extension, { log: this.log }));
    this.#loaded.add(extension);
  }

  /** For what must live as long as the engine. */
  onClose(close: () => void): void {
    this.#closers.push(close);
  }

  async close(): Promise<void> {
    for (const close of this.#closers.splice(0)) close();
    this.#signal?.removeEventListener('abort', this.#interrupt);
    clearInterval(this.#interrupter);
    for (const session of this.#sessions) session.close();
    this.instance.closeSync();
    await this.#tempFolder.remove();
  }

  // An interrupt that arrives just before a statement starts is lost, so it is repeated.
  readonly #interrupt = (): void => {
    this.#interrupter = setInterval(() => {
      for (const session of this.#sessions) session.connection.interrupt();
    }, INTERRUPT_EVERY_MS).unref();
  };
}
