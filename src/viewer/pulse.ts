import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { statusThrough } from '../admin/status.js';
import type { Settings } from '../config/settings.js';
import { LakeView } from '../control/lake-view.js';
import type { SinkStatus } from '../control/status.js';
import { LakewakeError } from '../errors/error.js';
import { headerOf, type CommitHeader } from '../read/commits.js';
import type { ReaderOptions } from '../read/reader.js';
import type { CatalogLocation } from '../source/catalog/location.js';
import { readHead, readOldest } from '../source/catalog/snapshot-queries.js';
import { countSnapshots } from '../source/catalog/snapshot-search.js';

export interface LakeFacts {
  name: string;
  catalog: string;
  head: CommitHeader;
  oldest: CommitHeader;
  /** How many snapshots have expired, wherever they lay. */
  expired: number;
  schema_version: number;
  has_sinks: boolean;
}

export interface SinkFacts extends Pick<
  SinkStatus,
  'sink' | 'type' | 'state' | 'snapshot_id' | 'lag_snapshots' | 'lag_seconds' | 'expiry'
> {
  error: string | null;
  held_tables: number;
}

/** The page says that the catalog is silent long before `lake.timeout` gives up on it. */
const CATALOG_PATIENCE = { ms: 3000, silent: 'The catalog has' };
/** With `offsets: none` the sinks themselves are asked, which takes longer. */
const SINKS_PATIENCE = { ms: 7000, silent: 'The catalog or a sink has' };

/** One question at a time for all who ask. Each waits only a moment, while the question itself goes on. */
class SharedQuestion<Answer> {
  #pending: { answer: Promise<Answer>; sinceMs: number } | undefined;

  constructor(
    private readonly ask: () => Promise<Answer>,
    private readonly patience: { ms: number; silent: string },
  ) {}

  async answer(): Promise<Answer> {
    const { answer, sinceMs } = (this.#pending ??= {
      answer: this.ask().finally(() => (this.#pending = undefined)),
      sinceMs: performance.now(),
    });
    const silence = sleep(this.patience.ms, undefined, { ref: false }).then(() => {
      const seconds = Math.round((performance.now() - sinceMs) / 1000);
      throw new LakewakeError('CATALOG_UNAVAILABLE', `${this.patience.silent} not answered for ${seconds} s.`, {
        remedy: 'Check the catalog, and any pooler or proxy before it.',
      });
    });
    return Promise.race([answer, silence]);
  }
}

function catalogLabel(location: CatalogLocation): string {
  if ('path' in location) return basename(location.path);
  return location.kind === 'quack' ? 'Quack catalog' : 'Postgres catalog';
}

/** What the page asks every second. A slow sink does not make the catalog seem silent. */
export class Pulse {
  readonly lake = new SharedQuestion(() => this.readLake(), CATALOG_PATIENCE);
  readonly sinks = new SharedQuestion(() => this.#readSinks(), SINKS_PATIENCE);
  readonly #ofLake: LakeView;
  readonly #ofSinks: LakeView;

  constructor(
    private readonly settings: Settings,
    private readonly options: ReaderOptions,
  ) {
    this.#ofLake = new LakeView(settings, options);
    this.#ofSinks = new LakeView(settings, options);
  }

  readLake(): Promise<LakeFacts> {
    return this.#ofLake.read((lake) =>
      lake.catalog.read(async (view) => {
        const head = await readHead(view);
        return {
          name: this.settings.name,
          catalog: catalogLabel(lake.location),
          head: headerOf(head),
          oldest: headerOf(await readOldest(view)),
          expired: head.id + 1 - (await countSnapshots(view)),
          schema_version: head.schemaVersion,
          has_sinks: this.settings.sinks.length > 0,
        };
      }),
    );
  }

  async close(): Promise<void> {
    await Promise.all([this.#ofLake.close(), this.#ofSinks.close()]);
  }

  async #readSinks(): Promise<SinkFacts[]> {
    if (!this.settings.sinks.length) return [];
    const { sinks } = await statusThrough(this.#ofSinks, this.settings, this.options);
    return sinks
      .filter(({ type }) => type !== null)
      .map(({ sink, type, state, snapshot_id, lag_snapshots, lag_seconds, expiry, last_error, held }) => ({
        ...{ sink, type, state, snapshot_id, lag_snapshots, lag_seconds, expiry },
        error: last_error && `${last_error.code}: ${last_error.message}`,
        held_tables: held.length,
      }));
  }
}
