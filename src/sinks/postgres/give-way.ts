import { setTimeout as sleep } from 'node:timers/promises';
import { briefly } from '../../errors/error.js';
import { NotRehearsed } from '../sink.js';
import type { Connection } from './connection.js';

const LOOK_EVERY_MS = 100;
const IS_IN_THE_WAY = 'SELECT FROM pg_locks WHERE NOT granted AND $1 = ANY (pg_blocking_pids(pid)) LIMIT 1';

/** Watches the backend `pid` from another session, and gives up as soon as anyone waits for a lock that it holds. */
export async function giveWay(
  watcher: Connection,
  pid: number,
  { until, giveUp }: { until: AbortSignal; giveUp: AbortController },
): Promise<void> {
  try {
    while (!(await watcher.transaction(() => watcher.run(IS_IN_THE_WAY, [pid]))))
      await sleep(LOOK_EVERY_MS, undefined, { signal: until });
    giveUp.abort(new NotRehearsed('it gave way to a session that needed the same rows or tables.'));
  } catch (error) {
    if (!until.aborted) giveUp.abort(new NotRehearsed(`it needs a second connection. ${briefly(error)}`));
  }
}
