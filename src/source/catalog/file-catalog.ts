import { accessSync, constants, realpathSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import pRetry from 'p-retry';
import type { Engine } from '../../engine/engine.js';
import type { Session } from '../../engine/session.js';
import { ident, literal } from '../../engine/sql.js';
import { briefly, LakewakeError, messageOf } from '../../errors/error.js';
import { mutexOf, type Mutex } from '../../util/mutex.js';
import { throughDuckdb, type Catalog, type CatalogRow, type CatalogView } from './catalog.js';
import { checkedCopy, fileState, type Copy, type FileState } from './checked-copy.js';
import { convertCopy, hasNewerStorage } from './newer-storage.js';
import { readHeadRows } from './snapshot-queries.js';

const ALIAS = 'lakewake_catalog';
const SQLITE_BUSY = /database is locked|locking protocol|unable to open database|disk I\/O error|readonly database/i;
const TORN = /malformed|corrupt|not a (?:valid|database)/i;

function kindOf({ header }: FileState): 'sqlite' | 'duckdb' | undefined {
  if (header.toString('latin1', 0, 15) === 'SQLite format 3') return 'sqlite';
  return header.toString('latin1', 8, 12) === 'DUCK' ? 'duckdb' : undefined;
}

/** In WAL mode a reader blocks no writer. But it creates the log's files, and the writers must be able to use them. */
function canReadInPlace(path: string, state: FileState): boolean {
  if (kindOf(state) !== 'sqlite' || state.header[18] !== 2) return false;
  try {
    accessSync(dirname(path), constants.W_OK);
    return [0, statSync(path).uid].includes(process.getuid?.() ?? 0);
  } catch {
    return false;
  }
}

function stateOf(path: string): FileState {
  try {
    const state = fileState(path);
    if (state) return state;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'EISDIR') throw new LakewakeError('NOT_A_DUCKLAKE', `${path} is a folder, not a DuckLake catalog.`);
    if (code === 'EACCES') {
      throw new LakewakeError('CATALOG_DENIED', `lakewake may not read the catalog ${path}.`, {
        remedy: 'Give its user read access to the file and its folder.',
      });
    }
    if (code !== 'ENOTDIR') throw error;
  }
  throw new LakewakeError('CATALOG_MISSING', `The catalog file ${path} does not exist.`);
}

/** A SQLite or DuckDB catalog. Any lock on it could fail a writer, so it is read from a copy, unless in WAL mode. */
export class FileCatalog implements Catalog {
  #attached: Copy | 'in-place' | undefined;
  #lastPoll: { copy: Copy; rows: CatalogRow[] } | undefined;

  private constructor(
    private readonly path: string,
    private readonly schema: string,
    private readonly folder: string,
    private readonly view: CatalogView,
    private readonly mutex: Mutex,
  ) {}

  static async open(engine: Engine, session: Session, place: { path: string; schema: string }): Promise<Catalog> {
    const path = statSync(place.path, { throwIfNoEntry: false }) ? realpathSync(place.path) : place.path;
    // Looking at a file drops the locks of any read in progress.
    const mutex = mutexOf(path);
    const kind = kindOf(await mutex.run(() => Promise.resolve(stateOf(path))));
    if (!kind) {
      const message = `${path} is not a DuckLake catalog: it is no SQLite or DuckDB database.`;
      throw new LakewakeError('NOT_A_DUCKLAKE', message);
    }
    if (kind === 'sqlite') await engine.load('sqlite_scanner');
    const view: CatalogView =
      kind === 'sqlite'
        ? {
            kind,
            ...throughDuckdb(session, (query) => `SELECT * FROM sqlite_query('${ALIAS}', ${literal(query)})`),
            table: (name) => ident(name),
            tableNames: `SELECT name FROM sqlite_master WHERE type = 'table'`,
          }
        : {
            kind,
            ...throughDuckdb(session, (query) => query),
            table: (name) => ident(ALIAS, place.schema, name),
            tableNames: `SELECT table_name AS name FROM duckdb_tables()
              WHERE database_name = '${ALIAS}' AND lower(schema_name) = lower(${literal(place.schema)})`,
          };
    return new FileCatalog(path, place.schema, engine.folder, view, mutex);
  }

  get kind(): CatalogView['kind'] {
    return this.view.kind;
  }

  read<Result>(work: (view: CatalogView) => Promise<Result>): Promise<Result> {
    return this.#withFreshView(() => this.view.session.transaction(() => work(this.view)));
  }

  pollHead(): Promise<CatalogRow[]> {
    return this.#withFreshView(async (copy) => {
      if (this.#lastPoll?.copy === copy) return this.#lastPoll.rows;
      const rows = await readHeadRows(this.view);
      this.#lastPoll = copy === 'in-place' ? undefined : { copy, rows };
      return rows;
    });
  }

  async forExtension(): Promise<string> {
    const copy = await this.mutex.run(() => this.#copy());
    return this.view.kind === 'sqlite' ? `sqlite:${copy.path}` : copy.path;
  }

  /** A copy that the engine can open. */
  async #copy(): Promise<Copy> {
    const copy = await checkedCopy(this.path, this.folder);
    if (this.kind === 'sqlite' || !hasNewerStorage(stateOf(copy.path).header)) return copy;
    return { ...copy, path: await convertCopy(copy.path, { path: this.path, schema: this.schema }) };
  }

  async #withFreshView<Result>(work: (attached: Copy | 'in-place') => Promise<Result>): Promise<Result> {
    try {
      return await pRetry(() => this.mutex.run(async () => work(await this.#refresh())), {
        retries: 6,
        minTimeout: 10,
        shouldRetry: ({ error }) => SQLITE_BUSY.test(error.message),
      });
    } catch (error) {
      const isPassing = SQLITE_BUSY.test(messageOf(error)) || TORN.test(messageOf(error));
      if (error instanceof LakewakeError || !isPassing) throw error;
      throw new LakewakeError('CATALOG_UNAVAILABLE', `Cannot read the catalog ${this.path}: ${briefly(error)}`, {
        cause: error,
      });
    }
  }

  async #refresh(): Promise<Copy | 'in-place'> {
    // The journal mode can change at any time, so it is looked at before every read.
    const state = stateOf(this.path);
    const inPlace = canReadInPlace(this.path, state);
    const current = this.#attached;
    if (current === 'in-place' ? inPlace : !inPlace && current?.version === state.version)
      return current as Copy | 'in-place';

    const { session, kind } = this.view;
    this.#attached = undefined;
    await session.run(`DETACH DATABASE IF EXISTS ${ALIAS}`);
    if (current !== 'in-place') await current?.remove();
    const copy = inPlace ? undefined : await this.#copy();
    // SQLite must be able to write to the copy, to roll back a journal that came with it.
    const options = kind === 'sqlite' ? `TYPE sqlite${inPlace ? ', READ_ONLY' : ''}` : 'TYPE duckdb, READ_ONLY';
    await session.run(`ATTACH ${literal(copy?.path ?? this.path)} AS ${ALIAS} (${options})`);
    return (this.#attached = copy ?? 'in-place');
  }
}
