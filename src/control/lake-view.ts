import type { Settings } from '../config/settings.js';
import { explain } from '../errors/error.js';
import { openStore } from '../offsets/open-store.js';
import { MemoryStore, type OffsetStore } from '../offsets/store.js';
import { Lake } from '../source/lake.js';
import type { Logger } from '../util/logger.js';
import { Mutex } from '../util/mutex.js';
import { ReplicaStore } from './replica-store.js';

/** A view of the lake and its offsets that depends on no sink. It opens when first used, and again after an error. */
export class LakeView {
  readonly #turns = new Mutex();
  #lake: Lake | undefined;
  #store: Promise<OffsetStore> | undefined;
  #closed = false;

  constructor(
    private readonly settings: Settings,
    private readonly options: { log: Logger; signal?: AbortSignal },
  ) {
    if (settings.offsets === 'none') this.#store = Promise.resolve(new MemoryStore());
  }

  /** Calls take turns, so `work` must not call `read` or `store`. */
  read<Result>(work: (lake: Lake) => Result | Promise<Result>): Promise<Result> {
    return this.#turns.run(async () => {
      try {
        if (this.#closed && !this.#lake) throw new Error('The view of the lake is closed.');
        const { lake, memoryLimitBytes } = this.settings;
        this.#lake ??= await Lake.open(lake, { memoryLimitBytes, log: this.options.log, signal: this.options.signal });
        return await work(this.#lake);
      } catch (error) {
        await this.#closeLake();
        throw explain(error);
      }
    });
  }

  store(): Promise<OffsetStore> {
    const open = async (lake: Lake): Promise<OffsetStore> =>
      new ReplicaStore(await openStore(lake), this.settings, this.options.log);
    return (this.#store ??= this.read(open).catch((error: unknown) => {
      this.#store = undefined;
      throw error;
    }));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#turns.run(() => this.#closeLake());
    await (await this.#store?.catch(() => undefined))?.close();
  }

  async #closeLake(): Promise<void> {
    const lake = this.#lake;
    this.#lake = undefined;
    await lake?.close();
  }
}

/** Runs a command's work with a view, and closes it. */
export async function withLakeView<Result>(
  settings: Settings,
  options: { log: Logger; signal?: AbortSignal },
  work: (view: LakeView) => Promise<Result>,
): Promise<Result> {
  const view = new LakeView(settings, options);
  try {
    return await work(view);
  } finally {
    await view.close();
  }
}
