import type { Command, Unselected } from '../offsets/record.js';
import { asUnselected, mayDifferInNames, type Leftover } from '../sinks/leftovers.js';
import type { Sink } from '../sinks/sink.js';
import type { Position } from '../source/position.js';
import { displayName } from '../source/schema.js';
import type { Logger } from '../util/logger.js';

/** While there are leftovers, a person may remove them by hand. */
const LOOK_EVERY_MS = 60_000;

/** Keeps track of what one open sink holds beyond its position, and prunes that on request. */
export class Leftovers {
  /** The id of the last command whose tables were pruned, as far as the sink allowed. */
  prunedFor: string | undefined;
  #found: Leftover[] = [];
  #looked: { at: Position; timeMs: number } | undefined;
  readonly #refusals = new Map<string, string>();

  constructor(
    private readonly sink: Sink,
    private readonly log: Logger,
  ) {}

  /** For the sink's record. */
  get unselected(): Unselected[] {
    return asUnselected(this.#found, this.#refusals);
  }

  /** Call it between batches, when it is due. */
  async tend(position: Position, pending: Command | undefined): Promise<void> {
    if (pending?.prune && this.#isToPrune(position, pending)) {
      await this.#prune(position, pending.prune);
      this.prunedFor = pending.id;
    }
    await this.#look(position);
  }

  isDue(position: Position, pending: Command | undefined): boolean {
    const looked = this.#looked;
    if (pending?.prune && this.#isToPrune(position, pending)) return true;
    if (!looked || (looked.at !== position && mayDifferInNames(looked.at, position))) return true;
    looked.at = position;
    return this.#found.length > 0 && performance.now() - looked.timeMs > LOOK_EVERY_MS;
  }

  /** The command's own batch comes first, and takes the tables that are no longer selected out of the position. */
  #isToPrune({ steeredBy }: Position, { id }: Command): boolean {
    return id === steeredBy && id !== this.prunedFor;
  }

  async #look(position: Position): Promise<void> {
    this.#found = (await this.sink.leftovers?.(position)) ?? [];
    this.#looked = { at: position, timeMs: performance.now() };
  }

  /** A refusal does not stop the sink. Another round follows a drop, which may have taken a foreign key along. */
  async #prune(position: Position, names: string[]): Promise<void> {
    await this.#look(position);
    let left = this.#found.filter((one) => one.kind === 'table' && names.includes(displayName(one)));
    for (let before = Infinity; left.length < before;) {
      before = left.length;
      this.#refusals.clear();
      for (const one of left) {
        const refusal = this.sink.prune ? await this.sink.prune(one) : 'This kind of sink cannot drop a table.';
        if (refusal) this.#refusals.set(displayName(one), refusal);
        else this.log.info({ table: displayName(one) }, 'Pruned a table that is no longer selected');
      }
      left = left.filter((one) => this.#refusals.has(displayName(one)));
    }
    for (const [table, refusal] of this.#refusals) this.log.warn({ table }, `A table was not pruned. ${refusal}`);
  }
}
