import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { LakewakeError } from '../errors/error.js';
import { STOP_PATIENCE_MS, withGrace } from '../util/grace.js';
import { homeFolder } from '../util/local-path.js';
import { silentLogger, type Logger } from '../util/logger.js';
import { loadExtension } from './extensions.js';
import { httpClientSql } from './http-client.js';
import { isProcessEnding } from './hung-calls.js';
import { MemoryBudget } from './memory.js';
import { Session } from './session.js';
import { makeTempFolder, type TempFolder } from './temp-folder.js';

export interface EngineOptions {
  memoryLimitBytes?: number;
  /** How often memory has run out. See `MemoryBudget`. */
  frugality?: number;
  /** The most threads that DuckDB may have. */
  threads?: number;
  /** How long a server may be silent. */
  timeoutMs?: number;
  log?: Logger;
  /** Interrupts running statements, and refuses new ones. */
  signal?: AbortSignal;
}

const DEFAULT_TIMEOUT_MS = 30_000;
const INTERRUPT_EVERY_MS = 50;
const STORAGE_EXTENSIONS = ['httpfs', 'azure'];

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
  readonly timeoutMs: number;
  readonly signal: AbortSignal | undefined;
  readonly #tempFolder: TempFolder;
  readonly #sessions = new Set<Session>();
  readonly #loaded = new Set<string>();
  readonly #closers: (() => void | Promise<void>)[] = [];
  readonly #remoteDatabases: string[] = [];
  #interrupter: NodeJS.Timeout | undefined;

  private constructor(
    private readonly instance: DuckDBInstance,
    readonly memory: MemoryBudget,
    folder: TempFolder,
    options: EngineOptions,
  ) {
    this.folder = folder.path;
    this.#tempFolder = folder;
    this.log = options.log ?? silentLogger;
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    this.signal = options.signal;
    this.signal?.addEventListener('abort', this.#interrupt);
  }

  static async open(options: EngineOptions = {}): Promise<Engine> {
    options.signal?.throwIfAborted();
    const threads = { ...threadSetting(), ...(options.threads && { threads: String(options.threads) }) };
    const memory = new MemoryBudget(options.memoryLimitBytes, options.frugality);
    const folder = await makeTempFolder();
    const home = homeFolder();
    const instance = await DuckDBInstance.create(':memory:', {
      ...memory.settings,
      temp_directory: join(folder.path, 'spill'),
      ...threads,
      // DuckDB itself looks only at the variable.
      ...(home && { home_directory: home }),
      autoinstall_known_extensions: 'false',
      // A follower reads each file about once, so the cache would only grow until it had filled the limit.
      enable_external_file_cache: 'false',
      // The lake's statistics describe its head, and would truncate older values.
      disabled_optimizers: 'statistics_propagation',
    });
    const engine = new Engine(instance, memory, folder, options);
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
    const session = await this.#newSession(this.signal);
    // Caching operators would gather the small chunks of bulky rows into large ones again.
    await session.run(
      'SET enable_progress_bar = true; SET enable_progress_bar_print = false; SET enable_caching_operators = false',
    );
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
    if (extension === 'httpfs') await this.withSession((session) => session.run(httpClientSql(this.timeoutMs)));
    this.#loaded.add(extension);
  }

  /** For what must live as long as the engine. */
  onClose(close: () => void | Promise<void>): void {
    this.#closers.push(close);
  }

  /** For a database that says goodbye to its server, which closing DuckDB would wait for on the main thread. */
  detachOnClose(database: string): void {
    this.#remoteDatabases.push(database);
  }

  /** With a call that hangs, DuckDB itself is closed only when that has ended. */
  async close(): Promise<void> {
    for (const close of this.#closers.splice(0)) await close();
    this.signal?.removeEventListener('abort', this.#interrupt);
    clearInterval(this.#interrupter);
    if (!this.#closeSessions().length) await this.#detach();
    const hung = this.#closeSessions();
    if (hung.length) void this.#closeAfter(hung).catch(() => undefined);
    else this.instance.closeSync();
    await this.#tempFolder.remove();
  }

  async #newSession(signal?: AbortSignal): Promise<Session> {
    const session: Session = new Session(await this.instance.connect(), signal, () => this.#sessions.delete(session));
    this.#sessions.add(session);
    return session;
  }

  /** Gives the ends of those that hang. */
  #closeSessions(): Promise<void>[] {
    for (const session of this.#sessions) session.close();
    return [...this.#sessions].flatMap((session) => session.released ?? []);
  }

  async #closeAfter(hung: Promise<void>[]): Promise<void> {
    await Promise.all(hung);
    await this.#detach();
    await Promise.all(this.#closeSessions());
    this.instance.closeSync();
  }

  async #detach(): Promise<void> {
    for (const database of this.#remoteDatabases.splice(0)) {
      const session = await this.#newSession();
      const giveUp = (): void => session.abandon(new Error('The server did not answer.'));
      const detach = (): Promise<void> => session.cleanUp(`DETACH DATABASE IF EXISTS ${database}`);
      await withGrace(AbortSignal.abort(), giveUp, detach).catch(() => undefined);
    }
  }

  // An interrupt that arrives just before a statement starts is lost, so it is repeated.
  readonly #interrupt = (): void => {
    const lateAtMs = performance.now() + STOP_PATIENCE_MS;
    this.#interrupter = setInterval(() => {
      // A request to an object store ends by its own time-out, which only a process that is ending does not wait for.
      const isLate =
        isProcessEnding() && performance.now() > lateAtMs && STORAGE_EXTENSIONS.some((name) => this.#loaded.has(name));
      for (const session of this.#sessions) {
        if (isLate) session.abandon(this.signal?.reason as Error);
        if (!session.released) session.connection.interrupt();
      }
    }, INTERRUPT_EVERY_MS).unref();
  };
}
