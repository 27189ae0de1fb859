import { chmod, mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Settings } from '../config/settings.js';
import { withLakeView } from '../control/lake-view.js';
import { Outage } from '../control/outage.js';
import { explain, hasCode, LakewakeError } from '../errors/error.js';
import { hasDatabase, MIRROR, swapInCopy, withFile } from '../sinks/attached/mirror-file.js';
import { catalogFileOf } from '../source/catalog/location.js';
import { CatalogReplica, COPY_MARK, type Refreshed } from '../source/copy/catalog-replica.js';
import type { Lake } from '../source/lake.js';
import { nap } from '../util/alarm.js';
import { realPath } from '../util/local-path.js';
import type { Logger } from '../util/logger.js';

/** Expiry and options make no snapshot, so the catalog is also compared this often. */
const COMPARE_EVERY_MS = 30_000;
/** After a refresh, the catalog is left alone for this many times as long. */
const REST_FACTOR = 2;

export interface CopyOptions {
  /** Absolute. */
  path: string;
  follow?: boolean;
  log: Logger;
  signal: AbortSignal;
  onCopied?(copied: Refreshed): void;
}

function refuseHiding({ tables = [], sinks }: Settings): void {
  const rules = [...tables, ...sinks.flatMap((sink) => sink.tables ?? [])];
  const hiding = rules.find(
    (rule) => rule.excludeColumns?.length || rule.mask || rule.where || rule.columns || rule.skip,
  );
  if (!hiding) return;
  const message = `The rule for ${hiding.match} leaves something out, and a copy of the catalog shows the whole lake.`;
  const remedy =
    'Use a mirror, which honours the rules. To copy the catalog all the same, give --lake and no settings file.';
  throw new LakewakeError('USAGE', message, { remedy });
}

async function refuseOtherFile(lake: Lake, { path, signal }: CopyOptions): Promise<void> {
  if (!hasDatabase(path)) return;
  const isCatalog = realPath(catalogFileOf(lake.location) ?? '/') === path;
  const isCopy = (): Promise<unknown> =>
    lake.engine.withSession((session) =>
      withFile(session, { path, options: ['READ_ONLY'], signal }, () =>
        session.count(`SELECT count(*) FROM ${MIRROR}.${COPY_MARK}`),
      ),
    );
  if (!isCatalog && (await isCopy().catch((error: Error) => hasCode(error, 'SINK_BUSY') && Promise.reject(error))))
    return;
  throw new LakewakeError(
    'USAGE',
    `${path} is ${isCatalog ? "the lake's own catalog" : 'no copy that lakewake made'}, and would be replaced.`,
    {
      remedy: 'Choose another path.',
    },
  );
}

/** A writer of the copy would fork the lake, and could remove its files. So nobody may write it. */
async function publish(working: string, path: string, isSecret: boolean): Promise<void> {
  try {
    await mkdir(dirname(path), { recursive: true });
    await chmod(working, (isSecret ? 0o400 : 0o444) & ~process.umask());
    await swapInCopy(working, path);
    await chmod(working, 0o600);
  } catch (error) {
    if (!(error as NodeJS.ErrnoException).syscall || hasCode(explain(error), 'DISK_FULL')) throw error;
    throw new LakewakeError('USAGE', `Cannot write ${path} (${(error as NodeJS.ErrnoException).code}).`, {
      remedy: 'Check the path and its permissions.',
    });
  }
}

async function keepCopy(lake: Lake, { pollIntervalMs }: Settings, options: CopyOptions): Promise<void> {
  const { path, log, signal } = options;
  await refuseOtherFile(lake, options);
  if (lake.encrypted)
    log.warn(
      { path },
      "The copy holds the keys of the lake's files. Only you can read it; keep it as you would a password.",
    );
  const working = join(lake.engine.folder, 'copy.duckdb');
  const replica = new CatalogReplica(lake, working);
  while (!signal.aborted) {
    const startedMs = performance.now();
    const refreshed = await replica.refresh();
    if (refreshed.isChanged) await publish(working, path, lake.encrypted);
    if (refreshed.isChanged) options.onCopied?.(refreshed);
    if (!options.follow) return;
    await nap(Math.min(REST_FACTOR * (performance.now() - startedMs), COMPARE_EVERY_MS), signal);
    while (
      !signal.aborted &&
      performance.now() - startedMs < COMPARE_EVERY_MS &&
      (await lake.head()).timeUs === refreshed.head.timeUs
    )
      await nap(pollIntervalMs, signal);
  }
}

/** Writes a DuckDB file that is the lake's catalog at one moment. With `follow`, it replaces that until the signal. */
export async function copyCatalog(settings: Settings, options: CopyOptions): Promise<void> {
  const { follow, log, signal } = options;
  refuseHiding(settings);
  let outage: Outage | undefined;
  // The first refresh after an error starts from nothing, so it always ends in a copy.
  const onCopied = (copied: Refreshed): void => {
    outage?.end();
    outage = undefined;
    options.onCopied?.(copied);
  };
  await withLakeView(settings, options, async (view) => {
    while (!signal.aborted) {
      try {
        return await view.read((lake) =>
          keepCopy(lake, settings, { ...options, path: realPath(options.path), onCopied }),
        );
      } catch (thrown) {
        const error = explain(thrown);
        if (signal.aborted) return;
        const mayPass = follow && error.policy === 'retry';
        const waitMs = mayPass && (outage ??= new Outage(log, { isCommand: false })).retryAfter(error);
        if (!waitMs) throw error;
        await nap(waitMs, signal);
      }
    }
  });
}
