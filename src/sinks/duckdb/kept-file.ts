import { statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Session } from '../../engine/session.js';
import { Mutex } from '../../util/mutex.js';
import { holdFile, type Hold } from '../attached/mirror-file.js';

/** Whoever waits for the file tries ten times a second, for five seconds. */
const [KEEP_MS, GAP_MS] = [3000, 150];

interface Held {
  /** Tells the file and the options from others. */
  identity: string;
  letGo: () => Promise<void>;
  timer: NodeJS.Timeout;
}

/**
 * A file that may stay attached from one piece of work to the next, since DuckDB reads every table's definition to open
 * it and writes them all to close it. It is let go every few seconds, so that a rival or `verify` gets its turn.
 */
export class KeptFile {
  readonly #turns = new Mutex();
  #held: Held | undefined;
  #freeUntilMs = 0;
  /** What went wrong when nobody was waiting. */
  #failure: Error | undefined;

  constructor(private readonly session: Session) {}

  /** Runs `work` with the file attached. Unless it succeeds and `keeps` is set, the file is let go at once. */
  use<Result>(hold: Hold, { keeps }: { keeps: boolean }, work: () => Promise<Result>): Promise<Result> {
    return this.#turns.run(async () => {
      if (this.#failure) throw this.#failure;
      const identity = JSON.stringify([statSync(hold.path, { bigint: true }).ino.toString(), hold.options]);
      if (this.#held?.identity !== identity) await this.#attach(hold, identity);
      try {
        const result = await work();
        if (!keeps) await this.#letGo();
        return result;
      } catch (error) {
        await this.#letGo().catch(() => undefined);
        throw error;
      }
    });
  }

  close(): Promise<void> {
    return this.#turns.run(() => this.#letGo());
  }

  async #attach(hold: Hold, identity: string): Promise<void> {
    await this.#letGo();
    if (this.#freeUntilMs > performance.now()) await sleep(this.#freeUntilMs - performance.now());
    const giveWay = async (): Promise<void> => {
      if (this.#held !== held) return;
      await this.#letGo().catch((error: Error) => (this.#failure = error));
      this.#freeUntilMs = performance.now() + GAP_MS;
    };
    const letGo = await holdFile(this.session, hold);
    const held = { identity, letGo, timer: setTimeout(() => void this.#turns.run(giveWay), KEEP_MS) };
    this.#held = held;
  }

  async #letGo(): Promise<void> {
    const held = this.#held;
    this.#held = undefined;
    clearTimeout(held?.timer);
    await held?.letGo();
  }
}
