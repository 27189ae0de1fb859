import { isDeepStrictEqual } from 'node:util';
import { hasCode } from '../../errors/error.js';
import type { Batch, MirrorBatch, StreamBatch } from '../../source/batch.js';
import type { Position } from '../../source/position.js';
import { MirrorWriter } from '../mirror/mirror-writer.js';
import { NotRehearsed, type Rehearsal, type SinkContext } from '../sink.js';
import { streamSink } from '../stream/stream-writer.js';
import { prepareForAdoption } from './adoption.js';
import { append, prepareTable } from './changelog.js';
import { Connection } from './connection.js';
import { followSchemas } from './ddl.js';
import { PostgresDialect } from './dialect.js';
import { explainPostgres } from './explain-postgres.js';
import { stagedCopies } from './first-copy.js';
import { giveWay } from './give-way.js';
import { changelogPlace, OWN_SCHEMA, quoted } from './names.js';
import { findOwn, ownTables } from './own-tables.js';
import { blameForeignKey } from './refused-rows.js';
import { ensureSchema, hasStore, readPosition, TABLES } from './store-tables.js';
import { openWorkspace, serverOf, type Target, type Workspace } from './workspace.js';

/** Under Postgres's usual `deadlock_timeout`, so that it is never a daemon or a vacuum that must yield. */
const LOCK_WAIT_MS = 250;
const CHANGELOG_COPY = 'pg_temp.lakewake_changelog';

/** Runs each batch in a transaction that is rolled back. It neither raises the epoch nor locks the sink's row. */
class PostgresRehearsal implements Rehearsal {
  position: Position | undefined;
  pinnedSnapshotId: number | undefined;
  untried: string | undefined;

  constructor(
    private readonly workspace: Workspace,
    private readonly watcher: Connection,
    private readonly giveUp: AbortController,
  ) {}

  async readState(): Promise<void> {
    const { postgres, context, settings } = this.workspace;
    await postgres.transaction(async () => {
      if (!(await hasStore(postgres))) return;
      this.position = await readPosition(postgres, context.owner, settings);
      if (!this.position) this.pinnedSnapshotId = (await stagedCopies(this.workspace))[0]?.snapshotId;
    });
  }

  async apply(batch: Batch): Promise<void> {
    try {
      await this.#rolledBack(() => (batch.kind === 'mirror' ? this.#mirror(batch) : this.#changelog(batch)));
    } catch (thrown) {
      this.giveUp.signal.throwIfAborted();
      const error = explainPostgres(thrown);
      if (this.workspace.context.signal.aborted) throw error;
      if (hasCode(error, 'SINK_BUSY')) throw new NotRehearsed('another session holds a lock that it needs.');
      // Rows that a daemon has delivered meanwhile would pass for faults.
      const planned = this.position;
      await this.readState();
      throw isDeepStrictEqual(planned, this.position) ? error : new NotRehearsed('a running instance took it first.');
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.workspace.close(), this.watcher.close()]);
  }

  async #rolledBack(work: () => Promise<void>): Promise<void> {
    const { postgres, context } = this.workspace;
    const done = new AbortController();
    let watching: Promise<void> | undefined;
    try {
      await postgres.begin();
      const [backend] = await postgres.rows<{ pid: number }>(
        `SET LOCAL lock_timeout = ${LOCK_WAIT_MS}; SET CONSTRAINTS ALL DEFERRED; SELECT pg_backend_pid() AS pid`,
      );
      const until = AbortSignal.any([done.signal, context.signal]);
      watching = giveWay(this.watcher, backend?.pid ?? 0, { until, giveUp: this.giveUp });
      if (!(await hasStore(postgres))) {
        await ensureSchema(postgres, OWN_SCHEMA);
        await postgres.run(TABLES);
      }
      await work();
    } finally {
      await postgres.rollback();
      done.abort();
      await watching;
    }
  }

  async #mirror(batch: MirrorBatch): Promise<void> {
    const { workspace } = this;
    const { postgres, settings, context } = workspace;
    await prepareForAdoption(workspace);
    await followSchemas(workspace, await ownTables(workspace));
    const dialect = new PostgresDialect(workspace);
    const writer = new MirrorWriter(dialect, batch, context);
    try {
      await writer.write(settings.on_drop);
      await dialect.sideEffects.repair(batch, (change) => writer.onTable(change, () => dialect.reconcile(change)));
      // What the commit would check.
      await postgres.run('SET CONSTRAINTS ALL IMMEDIATE');
    } catch (error) {
      await blameForeignKey(workspace, batch, error);
    }
  }

  /** The events go to a temporary table like the log's, since a rollback would not give their ids back. */
  async #changelog(batch: StreamBatch): Promise<void> {
    const { postgres, settings, context } = this.workspace;
    const place = changelogPlace(settings);
    await prepareTable(this.workspace, this.position);
    if ((await findOwn(this.workspace, place, undefined))?.hooks.length)
      this.untried = 'The triggers and rules of the change log were not tried.';
    await postgres.run(`CREATE TEMP TABLE ${CHANGELOG_COPY} (LIKE ${quoted(place)} INCLUDING ALL)`);
    const workspace = { ...this.workspace, settings: { ...settings, changelog_table: CHANGELOG_COPY } };
    await streamSink(context, {
      position: batch.from,
      channel: (part) => ({ load: (events) => append(workspace, batch, part, events), shareDone: () => 0 }),
      commit: () => Promise.resolve(),
    }).apply(batch);
  }
}

export async function rehearse({ settings, baseFolder }: Target, context: SinkContext): Promise<Rehearsal> {
  const giveUp = new AbortController();
  const workspace = await openWorkspace(
    { settings: { ...settings, lock_timeout: Math.min(settings.lock_timeout, LOCK_WAIT_MS) }, baseFolder },
    { ...context, signal: AbortSignal.any([context.signal, giveUp.signal]) },
  );
  const watcher = new Connection(serverOf(settings.url, baseFolder), context);
  const rehearsal = new PostgresRehearsal(workspace, watcher, giveUp);
  try {
    await rehearsal.readState();
    return rehearsal;
  } catch (error) {
    await rehearsal.close();
    throw explainPostgres(error);
  }
}
