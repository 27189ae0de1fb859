import { Engine, type EngineOptions } from '../engine/engine.js';
import type { Session } from '../engine/session.js';
import { LakewakeError } from '../errors/error.js';
import { needsLibpq } from '../postgres/connection-string.js';
import { together, type Catalog, type CatalogView } from './catalog/catalog.js';
import { FileCatalog } from './catalog/file-catalog.js';
import { formatOf } from './catalog/format.js';
import { readLakeId } from './catalog/lake-identity.js';
import { LibpqCatalog } from './catalog/libpq-catalog.js';
import { catalogFileOf, parseCatalog, type CatalogLocation } from './catalog/location.js';
import { QuackCatalog } from './catalog/quack.js';
import { SchemaHistory } from './catalog/schema-history.js';
import { readHead, readOldest, readOptions, readSnapshot, readSnapshots, toHead } from './catalog/snapshot-queries.js';
import type { SnapshotFilter } from './catalog/snapshot-queries.js';
import { DataPaths } from './data-paths.js';
import { snapshotTime, type Head, type Point, type Snapshot } from './position.js';
import { Prefetcher } from './prefetcher.js';
import type { LakeTable } from './schema.js';
import { keepSecrets } from './secrets.js';
import { currentLake, type LakeSettings } from './settings.js';
import { extensionForPath } from './storage.js';

async function openCatalog(
  engine: Engine,
  session: Session,
  place: CatalogLocation & { schema: string },
  settings: LakeSettings,
): Promise<Catalog> {
  if (place.kind === 'quack') return QuackCatalog.open(engine, session, place);
  if (place.kind !== 'postgres') return FileCatalog.open(engine, session, place);
  if (needsLibpq(place.connection)) return LibpqCatalog.open(engine, session, place);
  const { PostgresCatalog } = await import('./catalog/postgres-catalog.js');
  // A later login takes a rotated password.
  const connection = (): string => (parseCatalog(currentLake(settings)) as typeof place).connection;
  return new PostgresCatalog(engine, session, { connection, schema: place.schema });
}

function glance<Result>(catalog: Catalog, work: (view: CatalogView) => Promise<Result>): Promise<Result> {
  return catalog.glance?.(work) ?? catalog.read(work);
}

async function checkIsDuckLake(view: CatalogView, location: CatalogLocation, schema: string): Promise<void> {
  const found = await view.rows(`SELECT name FROM (${view.tableNames}) t WHERE name = 'ducklake_metadata'`);
  if (found.length) return;
  const where = catalogFileOf(location) ?? `The schema ${schema} of the database`;
  throw new LakewakeError('NOT_A_DUCKLAKE', `${where} is not a DuckLake catalog: it has no table ducklake_metadata.`);
}

/** The error for a point that the lake does not have, with the range that it does. */
export async function unknownPoint(view: CatalogView, point: Point): Promise<LakewakeError> {
  const [oldest, head] = [await readOldest(view), await readHead(view)];
  const problem =
    typeof point !== 'number'
      ? `The lake retains no snapshot as old as ${point.toISOString()}`
      : `Snapshot ${point} ${point > head.id ? 'does not exist' : 'has expired'}`;
  const [from, to] = [oldest, head].map((snapshot) => snapshotTime(snapshot).toISOString());
  const message = `${problem}. The retained snapshots are ${oldest.id} to ${head.id} (${from} to ${to}).`;
  return new LakewakeError('POINT_UNKNOWN', message);
}

/** A DuckLake, opened for reading. It has an engine of its own. After an error, close it and open another. */
export class Lake {
  /** What the last poll saw. It is only a hint of what the next read will need. */
  lastHead: Head | undefined;
  readonly prefetcher: Prefetcher;
  #history: SchemaHistory | undefined;

  private constructor(
    readonly engine: Engine,
    /** The session that reads the catalog and prepares batches. */
    readonly session: Session,
    readonly catalog: Catalog,
    readonly location: CatalogLocation,
    readonly metadataSchema: string,
    readonly id: string,
    readonly encrypted: boolean,
    readonly paths: DataPaths,
    readonly settings: LakeSettings,
  ) {
    this.prefetcher = new Prefetcher(engine);
  }

  static async open(settings: LakeSettings, options: EngineOptions): Promise<Lake> {
    const engine = await Engine.open({ timeoutMs: settings.timeoutMs, ...options });
    return Lake.#openIn(engine, settings).catch(async (error: unknown) => {
      await engine.close();
      throw error;
    });
  }

  static async #openIn(engine: Engine, settings: LakeSettings): Promise<Lake> {
    const location = parseCatalog(currentLake(settings));
    const schema = settings.metadataSchema ?? (location.kind === 'postgres' ? 'public' : 'main');
    const session = await engine.connect();
    const catalog = await openCatalog(engine, session, { ...location, schema }, settings);
    const [options, id] = await glance(catalog, async (view) => {
      await checkIsDuckLake(view, location, schema);
      const readKnownOptions = async (): Promise<Record<string, string>> => {
        const options = await readOptions(view);
        formatOf(options.version);
        return options;
      };
      return together(view, [readKnownOptions, () => readLakeId(view)]);
    });
    const paths = new DataPaths(options.data_path ?? '', settings, location);
    const storageExtension = extensionForPath(paths.root);
    if (storageExtension) await engine.load(storageExtension);
    await keepSecrets(engine, settings);
    return new Lake(engine, session, catalog, location, schema, id, options.encrypted === 'true', paths, settings);
  }

  close(): Promise<void> {
    return this.engine.close();
  }

  /** The newest snapshot. This is the whole cost of an idle poll. */
  async head(): Promise<Head> {
    return (this.lastHead = toHead(await this.catalog.pollHead()));
  }

  oldest(): Promise<Snapshot> {
    return glance(this.catalog, readOldest);
  }

  snapshots(filter: SnapshotFilter = {}): Promise<Snapshot[]> {
    return glance(this.catalog, (view) => readSnapshots(view, filter));
  }

  /** The retained snapshot with that id, or the newest one at or before that time. */
  resolve(point: Point): Promise<Snapshot> {
    return this.catalog.read(async (view) => {
      const [found] =
        typeof point === 'number'
          ? [await readSnapshot(view, point)]
          : await readSnapshots(view, { before: new Date(point.getTime() + 1), newestFirst: true, limit: 1 });
      if (!found) throw await unknownPoint(view, point);
      return found;
    });
  }

  /** The lake's own settings, such as `expire_older_than`. */
  options(): Promise<Record<string, string>> {
    return glance(this.catalog, readOptions);
  }

  async tablesAt(snapshot: Snapshot | number): Promise<LakeTable[]> {
    return (await this.historyAtHead()).tablesAt(typeof snapshot === 'number' ? snapshot : snapshot.id);
  }

  historyAtHead(): Promise<SchemaHistory> {
    return this.catalog.read(async (view) => this.history(view, await readHead(view)));
  }

  /** Names and columns through time. They are read again only when the lake's schema or format has changed. */
  async history(view: CatalogView, head: Head): Promise<SchemaHistory> {
    if (this.#history?.version !== head.schemaVersion || this.#history.format.version !== head.format)
      this.#history = await SchemaHistory.read(view, head);
    return this.#history;
  }
}
