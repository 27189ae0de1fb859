import { setTimeout as sleep } from 'node:timers/promises';
import type { Settings } from '../config/settings.js';
import { explain, hasCode, LakewakeError } from '../errors/error.js';
import { changesOf, type Change } from '../events/change.js';
import { narrowRules } from '../shape/rules.js';
import { findGoal } from '../source/goal.js';
import type { Lake } from '../source/lake.js';
import type { Point } from '../source/position.js';
import { silentLogger, type Logger } from '../util/logger.js';
import { withRenames } from './column-changes.js';
import { checkKey, findTables, resolveStart } from './find-tables.js';
import { LakeReader } from './reader.js';
import { rawEvents, stage, type Staged } from './staging.js';

export interface ChangesOptions {
  /** Names or patterns. The default is what the settings select. */
  tables?: string[];
  /** The key of those tables, in place of the settings'. */
  key?: string[];
  /** Start after this point. The default is the head. */
  after?: Point;
  /** End with this point. */
  until?: Point;
  /** Wait for new commits. The default is to do so only without `after`. */
  follow?: boolean;
  /** Ends the iteration, without an error. */
  signal?: AbortSignal;
  log?: Logger;
}

/**
 * The lake's changes, in commit order, each exactly once. It moves no offset. While it follows, passing faults are
 * retried for ever; anything else ends it with a `LakewakeError`.
 */
export async function* changes(settings: Settings, options: ChangesOptions = {}): AsyncGenerator<Change, void> {
  const reader = new LakeReader(settings, { log: options.log ?? silentLogger, signal: options.signal });
  try {
    for await (const staged of followBatches(reader, options)) {
      for await (const change of changesOf(rawEvents(staged, settings.name))) {
        if (options.signal?.aborted) return;
        yield change;
      }
    }
  } catch (error) {
    if (!options.signal?.aborted) throw explain(error);
  } finally {
    await reader.close();
  }
}

/** The batches behind `changes`. Each is valid until the next is asked for. */
export async function* followBatches(reader: LakeReader, options: ChangesOptions): AsyncGenerator<Staged> {
  const { tables = [], key, after, follow = after === undefined, signal } = options;
  const rules = narrowRules(reader.settings.tables, tables, key);
  const start = await reader.read(async (reading) => {
    const { lake } = reading;
    const from = await (after === undefined ? lake.head() : resolveStart(lake, after));
    const goal = await findGoal(lake, { once: !follow, until: options.until });
    if (goal && goal.snapshotId < from.id) {
      const message = `The end, snapshot ${goal.snapshotId}, lies before the start, snapshot ${from.id}.`;
      throw new LakewakeError('USAGE', message, { remedy: 'Give an earlier start with `--after`.' });
    }
    await checkNames(lake, tables, follow ? reader.log : undefined);
    if (key) await checkKey(reading, rules, key);
    return { goal, position: await reading.planner(rules).positionAt(from.id) };
  });
  let { position } = start;
  const until = start.goal?.snapshotId;
  if (follow) reader.log.info({ snapshot: position.snapshotId }, 'Following the lake');

  while (until === undefined || position.snapshotId < until) {
    const staged = await reader.read(
      async (reading) => {
        const batch = await reading.planner(rules).planStream({ position, start: 'latest', until });
        return batch && stage(reading.session, await withRenames(reading.lake, batch));
      },
      { isFollowing: follow },
    );
    if (staged) {
      yield staged;
      position = staged.batch.to;
    } else {
      // The last snapshot wanted has expired on the way, or is still to come.
      if (until !== undefined) await reader.read(({ lake }) => checkAwaited(lake, until), { isFollowing: follow });
      await sleep(reader.settings.pollIntervalMs, undefined, { signal });
    }
  }
}

async function checkAwaited(lake: Lake, snapshotId: number): Promise<void> {
  if ((await lake.head()).id >= snapshotId) await lake.resolve(snapshotId);
}

/** A mistyped name would print nothing, just like a quiet table. One who follows may be waiting for a new table. */
async function checkNames(lake: Lake, patterns: readonly string[], log: Logger | undefined): Promise<void> {
  for (const name of patterns.filter((pattern) => !/[*?]/.test(pattern))) {
    await findTables(lake, name).catch((error: unknown) => {
      if (!log || !hasCode(error, 'TABLE_UNKNOWN')) throw error;
      log.warn({ remedy: error.remedy }, `${error.message} Waiting for it.`);
    });
  }
}
