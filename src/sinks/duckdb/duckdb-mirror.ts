import { mkdir, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Session } from '../../engine/session.js';
import { briefly, codeOf, hasCode, LakewakeError } from '../../errors/error.js';
import type { MirrorBatch } from '../../source/batch.js';
import type { Position } from '../../source/position.js';
import { countFields } from '../../source/rows/row-sizes.js';
import { contains, displayName, nameKey, type TableName } from '../../source/schema.js';
import { mayDifferInNames, type Leftover } from '../leftovers.js';
import type { EventCount, Sink, SinkContext } from '../sink.js';
import {
  checkClaim,
  claim,
  readOwnPosition,
  refuseCatalog,
  storePosition,
  type Claim,
} from '../attached/bookkeeping.js';
import { DuckdbDialect } from '../attached/dialect.js';
import { leftoversOf, prune } from '../attached/leftovers.js';
import { hasDatabase, MIRROR, moveIntoPlace, swapInCopy, withFile } from '../attached/mirror-file.js';
import { KeptFile } from './kept-file.js';
import { workingCopyOf, writtenFile, type MirrorOptions } from './settings.js';
import { hasSmallBlocks, rewriteWithSmallBlocks } from './small-blocks.js';
import { writeBatch } from '../attached/write-batch.js';

/** Older DuckDBs can open the mirror until it holds one of these. */
const NEWER_TYPES = new Set(['variant', 'geometry', 'time_ns']);

/** Makes the file under another name, because a crash in its first moments leaves one that DuckDB refuses. */
async function createDatabase(session: Session, path: string, signal: AbortSignal): Promise<void> {
  const spare = `${path}.${process.pid}.new`;
  try {
    await mkdir(dirname(path), { recursive: true });
  } catch (error) {
    if (codeOf(error) === 'DISK_FULL') throw error;
    throw new LakewakeError('SINK_UNAVAILABLE', `Cannot make the mirror's folder: ${briefly(error)}`, {
      remedy: 'Check the path and its permissions.',
    });
  }
  try {
    await rm(spare, { force: true });
    await withFile(session, { path: spare, signal }, () => Promise.resolve());
    if (hasDatabase(path)) return;
    await rm(`${path}.wal`, { force: true });
    await moveIntoPlace(spare, path);
  } finally {
    await rm(spare, { force: true });
  }
}

/**
 * A DuckDB file that equals the lake. It is attached for each batch and let go again, but a working copy is kept for
 * a few seconds. A crash leaves the file at its last committed batch, perhaps with a `.wal` that DuckDB replays.
 */
export class DuckdbMirror implements Sink<MirrorBatch> {
  readonly #withEqualRows = new Set<string>();
  /** Looked up while the file is held anyway, so that no reader is disturbed for them. */
  #leftovers: Leftover[] = [];
  readonly #file: KeptFile;
  #hasSmallBlocks = false;
  #unpublished: boolean;
  #publishedAtMs = -Infinity;

  private constructor(
    private readonly context: SinkContext,
    private readonly options: MirrorOptions,
    private readonly session: Session,
    private readonly claim: Claim,
    readonly position: Position | undefined,
  ) {
    this.#unpublished = !!position;
    this.#file = new KeptFile(session);
  }

  static async open(context: SinkContext, options: MirrorOptions): Promise<DuckdbMirror> {
    const { signal } = context;
    refuseCatalog(options.path, context.catalogFile);
    const session = await context.engine.connect();
    // Run-length encoding takes -0.0 for 0.0.
    await session.run(`SET disabled_compression_methods = 'rle'`);
    const path = writtenFile(options);
    if (!hasDatabase(path) && hasDatabase(options.path)) {
      await withFile(session, { path: options.path, options: ['READ_ONLY'], signal }, async () => {
        await readOwnPosition(session, context);
        await swapInCopy(options.path, path);
      });
    }
    if (!hasDatabase(path)) await createDatabase(session, path, signal);
    const opened = await context.engine.memory.withoutMerging(session, () =>
      withFile(session, { path, signal }, async () => {
        const position = await readOwnPosition(session, context);
        const claimed = await session.transaction(() => claim(session, context));
        return { position, claim: claimed, leftovers: position ? await leftoversOf(session, position) : [] };
      }),
    );
    // A working copy from a time with `publish_every` would go stale.
    for (const ending of path === options.path ? ['.wal', ''] : [])
      await rm(workingCopyOf(path) + ending, { force: true });
    const mirror = new DuckdbMirror(context, options, session, opened.claim, opened.position);
    mirror.#leftovers = opened.leftovers;
    return mirror;
  }

  async apply(batch: MirrorBatch): Promise<EventCount[]> {
    const columns = batch.changes.flatMap((change) => (change.kind === 'drop' ? [] : change.table.columns));
    // No macro is worth shutting the readers of an existing mirror out.
    const hasTypedMacro =
      !batch.from && this.options.takesViews && batch.definitions?.routines.some(({ isTyped }) => isTyped);
    const needsNewerFormat =
      hasTypedMacro || columns.some((column) => contains(column, ({ type }) => NEWER_TYPES.has(type)));
    await this.#makeRoomForColumns(batch);
    // A checkpoint of bulky rows needs the settings that DuckDB has only during their batch.
    const keeps = this.options.publishEveryMs !== undefined && this.context.engine.memory.loads.length === 0;
    const options = needsNewerFormat ? [`STORAGE_VERSION 'v1.5.0'`] : [];
    const events = await this.#withClaimedFile(options, () => this.#commit(batch), keeps);
    this.#unpublished = true;
    await this.idle();
    return events;
  }

  leftovers(): Promise<Leftover[]> {
    return Promise.resolve(this.#leftovers);
  }

  async prune(table: TableName): Promise<string | undefined> {
    const refusal = await this.#withClaimedFile([], () => prune(this.session, table));
    if (refusal) return refusal;
    this.#leftovers = this.#leftovers.filter((other) => nameKey(other) !== nameKey(table));
    [this.#unpublished, this.#publishedAtMs] = [true, -Infinity];
    return undefined;
  }

  async idle(): Promise<void> {
    if (performance.now() - this.#publishedAtMs < (this.options.publishEveryMs ?? 0)) return;
    try {
      await this.flush();
    } catch (error) {
      // The working copy goes on, so that it does not fall behind the lake's expiry.
      if (!hasCode(error, 'SINK_BUSY')) throw error;
      this.context.log.warn({ code: error.code, remedy: error.remedy }, error.message);
    }
  }

  async flush(): Promise<void> {
    const path = writtenFile(this.options);
    if (path === this.options.path || !this.#unpublished) return;
    this.#publishedAtMs = performance.now();
    await this.#withClaimedFile([], () => this.session.run(`CHECKPOINT ${MIRROR}`));
    // Held for reading, which keeps a rival from writing during the copy.
    await this.#withClaimedFile(['READ_ONLY'], () => swapInCopy(path, this.options.path));
    this.#unpublished = false;
  }

  close(): Promise<void> {
    return this.#file.close().finally(() => this.session.close());
  }

  async #makeRoomForColumns({ changes }: MirrorBatch): Promise<void> {
    const { engine, log } = this.context;
    const tables = changes.flatMap((change) => (change.kind === 'drop' ? [] : change.table));
    const wide = tables.find(({ columns }) => !engine.memory.holdsColumns(countFields(columns)));
    if (!wide || this.#hasSmallBlocks) return;
    // Attaching it for writing also clears its log away.
    if (!(await this.#withClaimedFile([], () => hasSmallBlocks(this.session)))) {
      log.info({ table: displayName(wide) }, 'Writing the mirror anew with small blocks, for a table of many columns');
      await this.#withClaimedFile(['READ_ONLY'], () => rewriteWithSmallBlocks(this.session, writtenFile(this.options)));
    }
    this.#hasSmallBlocks = true;
  }

  #withClaimedFile<Result>(options: string[], work: () => Promise<Result>, keeps = false): Promise<Result> {
    const path = writtenFile(this.options);
    if (!hasDatabase(path))
      throw new LakewakeError('SINK_UNAVAILABLE', `The mirror ${path} has been removed.`, {
        remedy: 'lakewake makes it again.',
      });
    return this.#file.use({ path, options, signal: this.context.signal }, { keeps }, async () => {
      await checkClaim(this.session, this.claim);
      return work();
    });
  }

  async #commit(batch: MirrorBatch): Promise<EventCount[]> {
    const session = this.session;
    const { owner } = this.context;
    const events = await writeBatch(session, batch, this.context, {
      ...this.options,
      dialect: (workspace, inventory) => new DuckdbDialect(workspace, inventory, this.context, this.#withEqualRows),
      transaction: (write) =>
        session.transaction(async () => {
          const { counts } = await write();
          await storePosition(session, owner, batch.to);
          return counts;
        }),
    });
    this.claim.batches++;
    if (this.#leftovers.length || mayDifferInNames(batch.from, batch.to))
      this.#leftovers = await leftoversOf(session, batch.to);
    return events;
  }
}
