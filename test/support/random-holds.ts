import { createHash } from 'node:crypto';
import { Holds, TableHeld } from '../../src/daemon/holds.js';
import { LakewakeError } from '../../src/errors/error.js';
import type { SinkDriver } from '../../src/sinks/sink.js';
import type { Position } from '../../src/source/position.js';
import { silentLogger } from '../../src/util/logger.js';
import { settingsFor } from './follow.js';

const FAULT = new LakewakeError('SINK_REFUSED', 'Held on purpose.');

/** Holds and releases the tables of a history, also before they exist. The history's text is its seed. */
export class RandomHolder {
  readonly holds: Holds;
  readonly #names: string[];
  #seed: string;

  constructor(driver: SinkDriver, history: string) {
    const [sink] = settingsFor({ catalog: '' }, driver, { onTableError: 'hold' }).sinks;
    this.holds = new Holds(sink, silentLogger, true);
    const names = [...history.matchAll(/(?:TABLE|RENAME TO) ([a-z][\w.]*)/g)].map(([, name]) => name);
    this.#names = names.map((name) => (name.includes('.') ? name : `main.${name}`));
    this.#seed = history;
  }

  /** Changes what is held, and says whether anything is. */
  deal(releasesAll: boolean) {
    this.#seed = createHash('sha256').update(this.#seed).digest('hex');
    const [move, which] = [0, 8].map((at) => parseInt(this.#seed.slice(at, at + 8), 16));
    const name = this.#names[which % this.#names.length];
    if (releasesAll || move % 8 === 0) this.holds.releaseAll();
    else if (move % 8 < 3) this.holds.release(name);
    else if (move % 8 < 6) this.holds.fail(name, FAULT, 0);
    return this.holds.failures.length > 0;
  }

  /** The real error behind a hold that was not dealt. */
  causeOf(thrown: unknown) {
    return thrown instanceof TableHeld ? this.holds.failures.find(({ error }) => error !== FAULT)?.error : undefined;
  }

  placesIn(whole: Position | undefined) {
    return [whole, ...(whole?.behind ?? []).map(({ position }) => position)].flatMap((one) => one?.snapshotId ?? []);
  }
}
