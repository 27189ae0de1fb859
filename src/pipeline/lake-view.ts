import type { Settings } from '../config/settings.js';
import { Engine } from '../engine/engine.js';
import { explain } from '../errors/explain.js';
import type { Logger } from '../logger.js';
import { MemoryStore } from '../offsets/memory-store.js';
import { openStore } from '../offsets/open-store.js';
import type { OffsetStore } from '../offsets/store.js';
import { Lake } from '../source/lake.js';

/** A view of the lake and its offsets that depends on no sink. It opens when first used, and again after an error. */
export class LakeView {
  readonly #settings: Settings;
  readonly #log: Logger;
  readonly #signal: AbortSignal | undefined;
  #open: { engine: Engine; lake: Lake } | undefined;
  #store: Promise<OffsetStore> | undefined;
  #closed = false;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(settings: Settings, options: { log: Logger; signal?: AbortSignal }) {
    this.#settings = settings;
    this.#log = options.log;
    this.#signal = options.signal;
    if (settings.offsets === 'none') this.#store = Promise.resolve(new MemoryStore());
  }

  /** Calls take turns, so `work` must not call `read` or `store`. */
  read<Result>(work: (lake: Lake, engine: Engine) => Result | Promise<Result>): Promise<Result> {
    const result = this.#queue.then(async () => {
      try {
        const { lake, engine } = (this.#open ??= await this.#openLake());
        return await work(lake, engine);
      } catch (error) {
        await this.#closeLake();
        throw explain(error);
      }
    });
    this.#queue = result.catch(() => undefined);
    return result;
  }

  store(): Promise<OffsetStore> {
    return (this.#store ??= this.read(openStore).catch((error: unknown) => {
      this.#store = undefined;
      throw error;
    }));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#queue;
    await this.#closeLake();
    await (await this.#store?.catch(() => undefined))?.close();
  }

  async #openLake(): Promise<{ engine: Engine; lake: Lake }> {
    this.#signal?.throwIfAborted();
    if (this.#closed) throw new Error('The view of the lake is closed.');
    const { memoryLimitBytes, lake } = this.#settings;
    const engine = await Engine.open({ memoryLimitBytes, log: this.#log, signal: this.#signal });
    try {
      return { engine, lake: await Lake.open(engine, lake) };
    } catch (error) {
      await engine.close();
      throw error;
    }
  }

  async #closeLake(): Promise<void> {
    const open = this.#open;
    this.#open = undefined;
    await open?.engine.close();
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
