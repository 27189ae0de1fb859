import type { StreamBatch } from '../batch.js';
import { readSnapshots } from '../catalog/snapshot-queries.js';
import type { Snapshot } from '../snapshots.js';
import { Timeline } from '../timeline.js';
import { account, partsOf, shapeChangesOf, surveySuccessions, type Span } from './differences.js';
import { boundaryOf, lookOut, placeOf, retained } from './outlook.js';
import type { PlanContext } from './plan-context.js';
import { checkExclusions } from './settings-check.js';
import { chooseSnapshots, DEFAULT_BATCH_ROWS, MOST_SNAPSHOTS } from './stream-span.js';
import { successionsOf } from './successions.js';

export interface BetweenRequest {
  fromId: number;
  toId: number;
  /** Give the difference of the two ends as one snapshot, and not the first batch of the way between them. */
  net: boolean;
}

/** The changes after one retained snapshot, for readers that keep no position. The batch's positions list no tables. */
export async function planBetween(context: PlanContext, { fromId, toId, net }: BetweenRequest): Promise<StreamBatch> {
  const { lake, reader, selection } = context;
  const { outlook, start, target, span, touched, surveys } = await lake.catalog.read(async (view) => {
    const outlook = await lookOut(lake, view, reader.workspace);
    const start = await retained(outlook, fromId);
    const from = boundaryOf(start);
    const selected = [...selection.at(outlook.history, fromId, []).values()];
    for (const one of selected) checkExclusions(context, outlook.history, one);
    const states = selected.map(({ state }) => state);
    let timeline = new Timeline(
      fromId,
      await readSnapshots(view, { after: fromId, until: toId, limit: net ? undefined : MOST_SNAPSHOTS }),
    );
    if (!net && timeline.snapshots.length) {
      const limits = { tableIds: states.map(({ id }) => id), rows: DEFAULT_BATCH_ROWS };
      timeline = await chooseSnapshots(outlook, { from, schemaVersion: start.schemaVersion, timeline }, limits);
    }
    const target: Snapshot = timeline.snapshots.at(-1) ?? start;
    const span: Span = { from, to: boundaryOf(target), timeline, counted: false };
    const reshaped = target.schemaVersion !== start.schemaVersion;
    const { touched } = successionsOf({ ...context, lenient: true }, outlook.history, { states, span, reshaped });
    return { outlook, start, target, span, touched, surveys: await surveySuccessions(outlook, span, touched) };
  });
  const accounted = await account(outlook, span, surveys, touched, { collapse: net });
  return {
    kind: 'stream',
    from: { ...placeOf(outlook, start), tables: [] },
    to: { ...placeOf(outlook, target), tables: [] },
    head: outlook.head,
    snapshots: span.timeline.snapshots.slice(net ? -1 : 0),
    parts: await partsOf(reader, span, accounted, { collapse: net }),
    shapeChanges: shapeChangesOf(touched),
  };
}
