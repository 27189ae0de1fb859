import type { SinkSettings } from '../config/settings.js';
import { LakewakeError } from '../errors/error.js';
import type { Inspection, SinkContext } from '../sinks/sink.js';
import { couldBeSameLake } from '../source/catalog/lake-identity.js';
import { refuseLaggingStandby } from '../source/catalog/snapshot-queries.js';
import type { Lake } from '../source/lake.js';
import type { Position } from '../source/position.js';
import type { Logger } from '../util/logger.js';

export interface CommandOptions {
  log: Logger;
  signal?: AbortSignal;
}

/** Looks into a sink without fencing anyone. Undefined if it has never committed, or cannot be looked into. */
export async function withInspection<Result>(
  sink: SinkSettings,
  context: SinkContext,
  work: (inspection: Inspection) => Result | Promise<Result>,
): Promise<Result | undefined> {
  const inspection = await sink.driver.inspect?.(context);
  try {
    return inspection && (await work(inspection));
  } finally {
    await inspection?.close();
  }
}

/** Whether the lake still has a sink's snapshot. Throws if the sink was fed from another lake or another history. */
export async function retains(lake: Lake, sink: string, position: Position): Promise<boolean> {
  const { snapshotId: snapshot, snapshotTimeUs, lakeId } = position;
  if (!couldBeSameLake(lakeId, lake.id))
    throw new LakewakeError('SINK_FOREIGN', `Sink ${sink} belongs to another lake.`);
  const [found] = await lake.snapshots({ after: snapshot - 1, limit: 1 });
  if (found && found.id > snapshot) return false;
  if (found?.timeUs === snapshotTimeUs) return true;
  if (!found) await lake.catalog.read((view) => refuseLaggingStandby(view, snapshot));
  throw new LakewakeError('LAKE_REWOUND', `Sink ${sink} stands at a snapshot ${snapshot} that this lake never had.`, {
    snapshot,
  });
}
