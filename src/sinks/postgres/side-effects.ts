import { onSink } from '../../errors/codes.js';
import { LakewakeError } from '../../errors/error.js';
import { ownRange, type MirrorBatch, type ReconcileChange } from '../../source/batch.js';
import { displayName, nameKey, type TableName } from '../../source/schema.js';
import type { Written } from '../mirror/dialect.js';
import { Diverged } from '../sink.js';
import type { Found } from './own-tables.js';
import type { Workspace } from './workspace.js';

/** What this session has done to a mirrored table. Only the difference of two in one transaction means anything. */
interface Activity extends TableName {
  oid: number;
  sink: string;
  isOwn: boolean;
  isCounted: boolean;
  added: number;
  removed: number;
  /** TRUNCATE counts no rows, and gives the table another file. */
  file: number | null;
}

export function hooksOf({ hooks, place }: Found): string {
  return `${hooks.map(({ name }) => name).join(' or ')} on ${place.schema}.${place.table}`;
}

export function changedByHook(table: TableName, cause: string, key?: string): LakewakeError {
  const message = `Postgres does not keep the rows of ${displayName(table)} as the lake has them, because of ${cause}.`;
  return new LakewakeError('SINK_REFUSED', key ? `${message} One that differs is ${key}.` : message, {
    table: displayName(table),
    key,
  });
}

function outOfStep(table: TableName, cause: string): LakewakeError {
  const message = `Rows of ${displayName(table)} would be changed by ${cause}, while one of the two tables is held.`;
  return new LakewakeError('SINK_REFUSED', message, {
    remedy: `Mend the held table, then run ${onSink('resync')}, which brings all tables to one snapshot.`,
  });
}

/**
 * Notices mirrored rows that a user's trigger, rule or cascading foreign key changes during one batch. It goes by
 * Postgres's own count of the rows that the transaction wrote, and costs nothing where a table has no such hook.
 */
export class SideEffects {
  /** The tables that may no longer equal the lake, with the cause. By oid, since the batch may yet rename them. */
  readonly #disturbed = new Map<number, string>();
  readonly #causes = new Set<string>();

  constructor(private readonly workspace: Workspace) {}

  /** Runs a change of rows. `found` must show as many written as `work` says, and every other table none. */
  async duringChange(found: Found, work: () => Promise<Written>): Promise<Written> {
    if (!found.hooks.length) return work();
    const before = await this.#activity();
    const written = await work();
    const own = before.get(found.oid);
    if (own) before.set(own.oid, { ...own, added: own.added + written.added, removed: own.removed + written.removed });
    await this.#noteSince(before, hooksOf(found));
    return written;
  }

  /** Runs a reconcile, which must itself prove that it leaves its table right. */
  async duringReconcile<Result>(found: Found, work: () => Promise<Result>): Promise<Result> {
    const before = found.hooks.length ? await this.#activity() : undefined;
    const result = await work();
    if (before) await this.#noteSince(before, hooksOf(found));
    this.#disturbed.delete(found.oid);
    return result;
  }

  /**
   * Call it after the batch's last change. A disturbed table is reconciled: here if the batch has its rows, and else
   * by way of `Diverged`. One that is disturbed again after that stops the sink.
   */
  async repair(batch: MirrorBatch, reconcile: (change: ReconcileChange) => Promise<unknown>): Promise<void> {
    if (!this.#causes.size) return;
    const mirrored = new Set(ownRange(batch).to.tables.map(nameKey));
    const positions = [batch.to, ...(batch.to.behind ?? []).map(({ position }) => position)];
    const followed = new Set(positions.flatMap((position) => position?.tables.map(nameKey) ?? []));
    const repaired = new Set<string>();
    for (;;) {
      const activity = await this.#activity();
      const next = (): Activity | undefined =>
        [...activity.values()].find((table) => this.#disturbed.has(table.oid) && followed.has(nameKey(table)));
      if (!next()) await this.#fireDeferredTriggers(activity);
      const table = next();
      if (!table) return;
      const cause = this.#disturbed.get(table.oid) ?? '';
      if (!mirrored.has(nameKey(table))) throw outOfStep(table, cause);
      const change = batch.changes.find((one) => one.kind === 'reconcile' && nameKey(one.table) === nameKey(table));
      if (change?.kind !== 'reconcile')
        throw new Diverged(table, `Rows of ${displayName(table)} were changed in Postgres by ${cause}.`);
      if (repaired.has(nameKey(table))) throw changedByHook(table, cause);
      repaired.add(nameKey(table));
      await reconcile({ ...change, previous: change.table });
    }
  }

  /** Left alone, they would run at the commit, after the last look. */
  async #fireDeferredTriggers(before: Map<number, Activity>): Promise<void> {
    await this.workspace.postgres.run('SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED');
    await this.#noteSince(before, [...this.#causes].join(' or '));
  }

  async #noteSince(expected: Map<number, Activity>, cause: string): Promise<void> {
    this.#causes.add(cause);
    const now = await this.#activity();
    for (const { oid, schema, name, sink, isOwn, isCounted, added, removed, file } of expected.values()) {
      if (!isCounted) {
        throw new LakewakeError('SINK_REFUSED', `With track_counts off, the effects of ${cause} cannot be seen.`, {
          remedy: "Switch Postgres's `track_counts` on, as it is by default.",
        });
      }
      const actual = now.get(oid);
      // Another sink has dropped it.
      if (!actual) continue;
      const isTruncated = actual.file !== file && (await this.#holdsAlone(oid));
      if (actual.added === added && actual.removed === removed && !isTruncated) continue;
      if (!isOwn) {
        const message = `Rows of ${displayName({ schema, name })}, which sink ${sink} mirrors, would be changed by ${cause}.`;
        throw new LakewakeError('SINK_REFUSED', message);
      }
      this.#disturbed.set(oid, cause);
    }
  }

  /** Without this lock, a table's new file is another session's work, such as VACUUM FULL. */
  async #holdsAlone(oid: number): Promise<boolean> {
    const held = `SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation = $1 AND mode = 'AccessExclusiveLock'`;
    return (await this.workspace.postgres.run(held, [oid])) > 0;
  }

  /** By oid, for the tables of every mirror in the database. */
  async #activity(): Promise<Map<number, Activity>> {
    const { postgres, context } = this.workspace;
    const rows = await postgres.rows<Activity>(
      `SELECT relation::oid AS oid, lake_schema AS schema, lake_table AS name, sink, name = $1 AND sink = $2 AS "isOwn",
         current_setting('track_counts')::boolean AS "isCounted", pg_relation_filenode(relation) AS file,
         (pg_stat_get_xact_tuples_inserted(relation) + pg_stat_get_xact_tuples_updated(relation))::float8 AS added,
         (pg_stat_get_xact_tuples_deleted(relation) + pg_stat_get_xact_tuples_updated(relation))::float8 AS removed
       FROM _lakewake.tables WHERE lake_schema IS NOT NULL`,
      [context.owner.name, context.owner.sink],
    );
    return new Map(rows.map((row) => [row.oid, row]));
  }
}
