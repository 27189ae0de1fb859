/** Tells slow work from stuck work. Only a sign that something has moved counts, and the passing of time is none. */
export class Liveness {
  #lastSignMs: number | undefined;
  #lastActivity: string | undefined;

  /** `activity` changes whenever DuckDB has got further. */
  constructor(private readonly activity: () => string | undefined) {}

  get isWorking(): boolean {
    return this.#lastSignMs !== undefined;
  }

  /** For how long the work in hand has shown no sign of life. */
  get silentForMs(): number {
    const activity = this.activity();
    if (activity !== this.#lastActivity) this.sign();
    this.#lastActivity = activity;
    return performance.now() - (this.#lastSignMs ?? performance.now());
  }

  async during<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#lastSignMs = performance.now();
    return work().finally(() => (this.#lastSignMs = undefined));
  }

  sign(): void {
    if (this.isWorking) this.#lastSignMs = performance.now();
  }
}
