/** @import { SinkFacts } from '../../src/viewer/pulse.js' */
/** @import { Answers, Failure } from './api.js' */
import { ask } from './api.js';
import { drawSinks, drawStatus } from './top-bar.js';

const POLL_MS = 1000;
/** The server tells of a silent catalog sooner, so this is for a silent server. */
const PATIENCE_MS = 8000;

/** @param {() => Promise<unknown>} work */
async function repeat(work) {
  await work();
  setTimeout(() => repeat(work), POLL_MS);
}

/** Keeps asking how the lake and its sinks stand, and says at the top when that is not known. */
export class Connection {
  /** @type {Answers['lake'] | undefined} */
  #lake;
  /** @type {Failure | undefined} */
  #outage;
  /** @type {SinkFacts[]} */
  #sinks = [];
  #areSinksKnown = false;
  /** @type {Failure | undefined} */
  #sinksFailure;
  /** @type {Date | undefined} */
  #heardAt;

  /**
   * @param {{
   *   onAnswer: (lake: Answers['lake'], isBack: boolean) => void,
   *   onOutage: (failure: Failure) => void,
   * }} listener
   */
  constructor(listener) {
    void repeat(async () => {
      if (document.hidden && this.#lake) return;
      try {
        const lake = await ask('lake', {}, AbortSignal.timeout(PATIENCE_MS));
        const [isFirst, isBack] = [!this.#lake, !!this.#outage];
        [this.#lake, this.#outage, this.#heardAt] = [lake, undefined, new Date()];
        if (isFirst && lake.has_sinks) void repeat(() => this.#askSinks());
        listener.onAnswer(lake, isBack);
      } catch (error) {
        this.#outage = /** @type {Failure} */ (error);
        this.#areSinksKnown = false;
        listener.onOutage(this.#outage);
      }
      this.#draw();
    });
  }

  async #askSinks() {
    if (document.hidden) return;
    try {
      this.#sinks = await ask('sinks', {}, AbortSignal.timeout(PATIENCE_MS));
      [this.#areSinksKnown, this.#sinksFailure] = [!this.#outage, undefined];
    } catch (error) {
      [this.#areSinksKnown, this.#sinksFailure] = [false, this.#outage ? undefined : /** @type {Failure} */ (error)];
    }
    this.#draw();
  }

  #draw() {
    const { warnings = [] } = this.#lake ?? {};
    const unread = !this.#outage && this.#sinksFailure;
    const troubles = this.#areSinksKnown ? this.#sinks.flatMap(troubleOf) : [];
    drawSinks(this.#sinks, { isKnown: this.#areSinksKnown });
    drawStatus(this.#outage, this.#heardAt, [
      ...warnings,
      ...troubles,
      ...(unread ? [`How the sinks stand is unknown. ${unread.message}`] : []),
    ]);
  }
}

/** @param {SinkFacts} facts */
function troubleOf({ sink, snapshot_id, expiry, error }) {
  if (error) return `Sink ${sink}: ${error}`;
  return expiry === 'expired'
    ? `Sink ${sink} stands at snapshot ${snapshot_id}, which has expired. \`lakewake status\` says what to do.`
    : [];
}
