const FIRST_TRIAL_REQUESTS = 100;

/** How much a receiver takes, and when. It outlives the open sink. */
export class Pace {
  batchRows: number;
  /** From its `Retry-After`. */
  notBeforeMs = 0;
  #requestsToGrow = 0;
  #trialRequests = FIRST_TRIAL_REQUESTS;

  constructor(private readonly mostRows: number) {
    this.batchRows = mostRows;
  }

  /** Call it when a request with this many events was too large. */
  halve(events: number): void {
    this.batchRows = Math.max(1, Math.min(this.batchRows, events) >> 1);
    this.#requestsToGrow = this.#trialRequests;
  }

  reset(): void {
    [this.batchRows, this.#trialRequests] = [this.mostRows, FIRST_TRIAL_REQUESTS];
  }

  /** A few large rows must not keep requests small for ever. Each try at a larger size waits twice as long. */
  noteAccepted(): void {
    if (this.batchRows === this.mostRows || --this.#requestsToGrow > 0) return;
    this.batchRows = Math.min(this.mostRows, this.batchRows * 2);
    this.#requestsToGrow = this.#trialRequests *= 2;
  }
}
