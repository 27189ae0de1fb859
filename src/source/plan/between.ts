import type { StreamBatch } from '../batch.js';
import { readSnapshots } from '../catalog/snapshot-queries.js';
import type { Snapshot } from '../position.js';
import { Timeline } from '../timeline.js';
import { computePairs, listPairs, partsOf, shapeChangesOf, type Span } from './differences.js';
import { boundaryOf, placeOf, readLakeState, retained } from './lake-state.js';
import type { Narrow } from './narrowing.js';
import type { PlanContext } from './plan-context.js';
import { checkExclusions } from './settings-check.js';
import { chooseSnapshots, DEFAULT_BATCH_ROWS, MOST_SNAPSHOTS } from './stream-span.js';
import { pairTables } from './table-pairs.js';

export interface BetweenRequest {
  fromId: number;
  toId: number;
  /** Give the difference of the two ends as one snapshot, and not the first batch of the way between them. */
  net: boolean;
  narrow?: Narrow;
}

/** The changes after one retained snapshot, for readers that keep no position. The batch's positions list no tables. */
export async function planBetween(context: PlanContext, request: BetweenRequest): Promise<StreamBatch> {
  const { fromId, toId, net, narrow } = request;
  const { lake, reader, shape } = context;
  const { lakeState, start, target, span, touched, listings } = await lake.catalog.read(async (view) => {
    const lakeState = await readLakeState(lake, view, reader.workspace);
    const start = await retained(lakeState, fromId);
    const from = boundaryOf(start);
    const selected = [...shape.at(lakeState.history, fromId, []).values()];
    for (const one of selected) checkExclusions(context, lakeState.history, one);
    const states = selected.map(({ state }) => state);
    let timeline = new Timeline(
      fromId,
      await readSnapshots(view, { after: fromId, until: toId, limit: net ? undefined : MOST_SNAPSHOTS }),
    );
    if (!net && timeline.snapshots.length) {
      const limits = { tableIds: states.map(({ id }) => id), rows: DEFAULT_BATCH_ROWS };
      timeline = await chooseSnapshots(lakeState, { from, schemaVersion: start.schemaVersion, timeline }, limits);
    }
    const target: Snapshot = timeline.snapshots.at(-1) ?? start;
    const span: Span = { from, to: boundaryOf(target), timeline, counted: false };
    const reshaped = target.schemaVersion !== start.schemaVersion;
    const { touched } = pairTables({ ...context, lenient: true }, lakeState.history, { states, span, reshaped });
    return { lakeState, start, target, span, touched, listings: await listPairs(lakeState, span, touched) };
  });
  const computed = await computePairs(lakeState, span, listings, touched, { collapse: net });
  return {
    kind: 'stream',
    from: { ...placeOf(lakeState, start), tables: [] },
    to: { ...placeOf(lakeState, target), tables: [] },
    head: lakeState.head,
    snapshots: span.timeline.snapshots.slice(net ? -1 : 0),
    parts: await partsOf(context, span, computed, { collapse: net, narrow }),
    shapeChanges: await shapeChangesOf(context, touched),
  };
}
