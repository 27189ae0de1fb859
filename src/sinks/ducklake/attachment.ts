import { mkdir, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Session } from '../../engine/session.js';
import { ident, literal } from '../../engine/sql.js';
import { briefly, DuckdbError, LakewakeError, messageOf } from '../../errors/error.js';
import { connectionsToTry } from '../../source/catalog/libpq-catalog.js';
import type { Secret } from '../../source/settings.js';
import { createSecrets, extensionForPath } from '../../source/storage.js';
import { hasDatabase, holdFile, MIRROR, moveIntoPlace } from '../attached/mirror-file.js';
import type { SinkContext } from '../sink.js';
import type { Target } from './survey.js';

const OF_THE_CATALOG = /DuckLake|postgres|sqlite|database is locked|Failed to (?:commit|prepare|execute)|Unable to/i;
const PARTITION_VALUE = /(\/[^/=\s]+=)[^/"']*/g;

/** Without a scope a secret would also serve the lake that is read, and it must not borrow that one's session token. */
function forPath(secret: Secret, path: string): Secret {
  const names = Object.keys(secret).map((name) => name.toLowerCase());
  const lacksToken = names.includes('key_id') && !names.includes('session_token') && secret.type.toLowerCase() === 's3';
  return { ...(!names.includes('scope') && { scope: path }), ...(lacksToken && { session_token: '' }), ...secret };
}

/** The target lake, attached as the mirror. A catalog file is let go between uses, so that others can open it. */
export class Attachment {
  #isAttached = false;

  private constructor(
    readonly session: Session,
    readonly target: Target,
    private readonly context: SinkContext,
  ) {}

  static async open(context: SinkContext, target: Target, secrets: Secret[] = []): Promise<Attachment> {
    const { engine } = context;
    const { kind } = target.location;
    const forFiles = [extensionForPath(target.dataPath), target.isEncrypted && 'httpfs'];
    for (const extension of ['ducklake', kind !== 'duckdb' && `${kind}_scanner`, ...forFiles])
      if (extension) await engine.load(extension);
    await createSecrets(
      engine,
      secrets.map((secret) => forPath(secret, target.dataPath)),
      'lakewake_target',
      "the sink's secrets",
    );
    return new Attachment(await engine.connect(), target, context);
  }

  /** One of the catalog's tables, or one beside them. */
  catalogTable(name: string): string {
    return ident(`__ducklake_metadata_${MIRROR}`, this.target.metadataSchema, name);
  }

  /** A catalog file is made under another name, so that a crash leaves none that is half made. */
  async create(): Promise<void> {
    const { location } = this.target;
    if (location.kind === 'postgres') return this.use(() => Promise.resolve());
    const spare = `${location.path}.${process.pid}.new`;
    try {
      await mkdir(dirname(spare), { recursive: true });
      await rm(spare, { force: true });
      await this.session.run(`${this.#attachSql(spare, false)}; DETACH ${MIRROR}`);
      if (!hasDatabase(location.path)) await moveIntoPlace(spare, location.path);
    } catch (error) {
      throw new LakewakeError('SINK_UNAVAILABLE', `Cannot create the target lake: ${briefly(error)}`, {
        remedy: 'Check the path and its permissions.',
      });
    } finally {
      await rm(spare, { force: true });
    }
  }

  /** Attaches the lake, and gives the function that lets go. */
  async hold({ isReadOnly = false } = {}): Promise<() => Promise<void>> {
    const { location } = this.target;
    const { engine, signal } = this.context;
    if (location.kind !== 'postgres') {
      if (!hasDatabase(location.path))
        throw new LakewakeError('SINK_UNAVAILABLE', `The target lake ${location.path} has been removed.`);
      return holdFile(this.session, {
        path: location.path,
        statement: this.#attachSql(location.path, isReadOnly),
        signal,
      });
    }
    if (!this.#isAttached)
      await this.session.run(this.#attachSql(connectionsToTry(location.connection, engine.timeoutMs)[0]!, isReadOnly));
    this.#isAttached = true;
    return () => Promise.resolve();
  }

  async use<Result>(work: () => Promise<Result>, options?: { isReadOnly: boolean }): Promise<Result> {
    try {
      const letGo = await this.hold(options);
      return await work().finally(() => letGo().catch(() => undefined));
    } catch (error) {
      throw this.explain(error);
    }
  }

  /** DuckDB's errors would otherwise be taken for those of the lake that is read. */
  explain(error: unknown): unknown {
    if (!(error instanceof DuckdbError) || ['DISK_FULL', 'OUT_OF_MEMORY'].includes(error.code)) return error;
    const message = messageOf(error);
    const isOfFiles = message.includes(this.target.dataPath.replace(/^\w+:\/\/|\/$/g, ''));
    if (!isOfFiles && (error.code !== 'UNEXPECTED' || /^INTERNAL/.test(message) || !OF_THE_CATALOG.test(message)))
      return error;
    if (/File name too long/.test(message)) {
      const remedy = 'Give the target a `data_path` on an object store, or mask or leave out the partition column.';
      return new LakewakeError(
        'VALUE_UNSUPPORTED',
        "A partition key's value is too long for a folder of the target lake.",
        { remedy },
      );
    }
    const remedy = `Check the sink's ${isOfFiles ? '`data_path` and `secrets`' : '`catalog`, and what its role may do'}.`;
    return new LakewakeError(
      'SINK_UNAVAILABLE',
      `The target lake failed: ${briefly(error).replace(PARTITION_VALUE, '$1…')}`,
      { remedy },
    );
  }

  async close(): Promise<void> {
    if (this.#isAttached) await this.session.cleanUp(`DETACH DATABASE IF EXISTS ${MIRROR}`).catch(() => undefined);
    this.session.close();
  }

  #attachSql(place: string, isReadOnly: boolean): string {
    const { location, metadataSchema, dataPath, exists, isEncrypted, pinnedTo } = this.target;
    const options = [
      `METADATA_SCHEMA ${literal(metadataSchema)}, DATA_PATH ${literal(dataPath)}, OVERRIDE_DATA_PATH true`,
      exists ? 'CREATE_IF_NOT_EXISTS false' : `ENCRYPTED ${isEncrypted}`,
      isReadOnly && 'READ_ONLY',
      pinnedTo !== undefined && `SNAPSHOT_VERSION ${pinnedTo}`,
      // In WAL mode a batch in hand keeps no other writer waiting.
      location.kind === 'sqlite' && `META_BUSY_TIMEOUT 5000${exists ? '' : `, META_JOURNAL_MODE 'WAL'`}`,
    ];
    const catalog = location.kind === 'duckdb' ? place : `${location.kind}:${place}`;
    return `ATTACH ${literal(`ducklake:${catalog}`)} AS ${MIRROR} (${options.filter(Boolean).join(', ')})`;
  }
}
