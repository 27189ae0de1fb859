import { LakewakeError } from '../../errors/error.js';
import type { StreamBatch } from '../batch.js';
import { withCounts, type Position, type TableState } from '../position.js';
import type { Snapshot } from '../snapshots.js';
import { displayName, nameKey } from '../tables.js';
import { streamAfterMigration } from './migration.js';
import { latestAllowed, lookAhead, lookOut, placeOf, retained, startingSnapshot, type Outlook } from './outlook.js';
import type { PlanContext } from './plan-context.js';
import type { PlanRequest, Steering } from './request.js';
import { compareSettings } from './settings-check.js';
import { tableOfPart } from './split.js';
import { draftAdvance, expired, type Shorten } from './stream-advance.js';
import { draftCopy, draftPosition, type Completion } from './stream-copy.js';
import { MOST_SNAPSHOTS } from './stream-span.js';

export interface StreamRequest extends PlanRequest {
  /** The position may have been reached with other settings. */
  checkSettings: boolean;
}

type Draft = Completion<StreamBatch | Shorten | undefined>;

/** A batch with no events, which only stores a position. */
function moveOnly({ head }: Outlook, { position }: PlanRequest, to: Position): StreamBatch {
  return { kind: 'stream', from: position, to, head, snapshots: [], parts: [], shapeChanges: [] };
}

function awaitingCopy(state: TableState, copy: TableState['copy']): TableState {
  return { ...withCounts(state, { rows: 0, deadRows: {} }), copy };
}

/**
 * A position at a snapshot from which every selected table is still to be copied. A table that has gone since `earlier`
 * stays in it, so that its keys are deleted.
 */
function allAwaitingCopy(
  context: PlanContext,
  outlook: Outlook,
  at: Snapshot,
  earlier: Pick<Position, 'tables' | 'steeredBy'> | undefined,
): Position {
  const { selection } = context;
  const { history } = outlook;
  selection.mentionUnmatchedRules(history);
  const states = (earlier?.tables ?? []).map((state) => awaitingCopy(state, 'again'));
  const selected = selection.at(history, at.id, states);
  const tables = [
    ...[...selected.values()].map(({ state }) => awaitingCopy(state, earlier ? 'again' : 'now')),
    ...states.filter((state) => !selected.has(nameKey(state)) && selection.selects(state)),
  ];
  return { ...placeOf(outlook, at), tables, ...(earlier?.steeredBy && { steeredBy: earlier.steeredBy }) };
}

async function draftStart(context: PlanContext, outlook: Outlook, request: PlanRequest): Promise<Draft> {
  const { steering, start } = request;
  if (steering?.kind === 'resync' && (start === 'copy' || !steering.tables)) {
    const at = await latestAllowed(outlook, request.until);
    const base = allAwaitingCopy(context, outlook, at, { tables: [], steeredBy: steering.id });
    return draftCopy(context, outlook, request, { base, at });
  }
  const at = await startingSnapshot(outlook, request);
  if (start !== 'latest')
    return draftCopy(context, outlook, request, { base: allAwaitingCopy(context, outlook, at, undefined), at });
  const position = await draftPosition(context, outlook, at);
  return async () => moveOnly(outlook, request, await position());
}

/** A rewind replays changes. It cannot stand in for a copy that is unfinished, or that new settings call for. */
async function draftRewind(
  context: PlanContext,
  outlook: Outlook,
  position: Position,
  snapshotId: number,
): Promise<Completion<Position>> {
  const { changed } = compareSettings(context, outlook.history, position);
  const due = new Set(
    [...position.tables.filter(({ copy }) => copy), ...changed.map(({ state }) => state)].map(nameKey),
  );
  const complete = await draftPosition(context, outlook, await retained(outlook, snapshotId), position.tables);
  return async () => {
    const rewound = await complete();
    const tables = rewound.tables.map((state) => (due.has(nameKey(state)) ? awaitingCopy(state, 'again') : state));
    return { ...rewound, tables };
  };
}

async function draftSteering(
  context: PlanContext,
  outlook: Outlook,
  request: PlanRequest,
  [position, steering]: [Position, Steering],
): Promise<Draft> {
  const steered = (to: Position): Promise<StreamBatch> =>
    Promise.resolve(moveOnly(outlook, request, { ...to, steeredBy: steering.id }));
  if (steering.kind === 'rewind') {
    const rewound = await draftRewind(context, outlook, position, steering.snapshotId);
    return async () => steered(await rewound());
  }
  const { tables: named } = steering;
  if (!named) return () => steered(allAwaitingCopy(context, outlook, outlook.head, position));

  // A half-delivered batch cannot go on without one of its tables, so all of them are copied again.
  const { split, ...place } = position;
  const atHead = [...context.selection.at(outlook.history, outlook.head.id, position.tables).values()].map(
    ({ state }) => state,
  );
  const candidates = [...atHead, ...position.tables];
  const halfDelivered = new Set(split?.parts.map((part) => nameKey(tableOfPart(part))));
  const resynced = new Map(
    [...(split?.tables ?? []), ...candidates]
      .filter((state) => named.includes(displayName(state)) || halfDelivered.has(nameKey(state)))
      .map((state) => [nameKey(state), awaitingCopy(state, 'at-head')]),
  );
  return () =>
    steered({
      ...place,
      tables: [...position.tables.filter((state) => !resynced.has(nameKey(state))), ...resynced.values()],
    });
}

/** The position under today's settings. A stream cannot take back what it has sent, so most changes stop it. */
function underTodaysSettings(context: PlanContext, { history }: Outlook, position: Position): Position {
  const { states, added, changed } = compareSettings(context, history, position);
  for (const { state, what } of changed) {
    const table = displayName(state);
    const setting = what === 'key' ? 'key' : 'exclude_columns';
    throw new LakewakeError(
      what === 'key' ? 'KEY_CHANGED' : 'EXCLUSIONS_CHANGED',
      `The \`${setting}\` of ${table} is not what its earlier events had.`,
      {
        table,
        snapshot: position.snapshotId,
        remedy: `Run \`lakewake resync ${table}\`, or put the setting back.`,
      },
    );
  }
  // While a batch is half delivered, its parts must stay the same, so a new table waits.
  const newcomers = added.map(({ state }) => awaitingCopy(state, position.split ? 'at-head' : 'now'));
  const tables = [...states, ...newcomers];
  return tables.length === position.tables.length && tables.every((state, index) => state === position.tables[index])
    ? position
    : { ...position, tables };
}

async function draft(context: PlanContext, outlook: Outlook, request: StreamRequest): Promise<Draft> {
  const { position, steering, until } = request;
  if (!position) return draftStart(context, outlook, request);
  if (steering) return draftSteering(context, outlook, request, [position, steering]);

  const { split } = position;
  const ahead = await lookAhead(outlook, position, {
    until: split?.snapshotId ?? until,
    limit: split ? 1 : MOST_SNAPSHOTS,
  });
  if (split && (ahead.timeline.snapshots[0] ?? ahead.current)?.id !== split.snapshotId)
    throw expired(split.snapshotId, 'it was only half delivered');
  let base = request.checkSettings ? underTodaysSettings(context, outlook, position) : position;
  base = streamAfterMigration(context, outlook, base);
  const isAtEnd = ahead.timeline.snapshots.length === 0 && !split;
  if (base.tables.some(({ copy }) => copy)) {
    // Without its own snapshot a position has nothing to copy from, and at the end it has nothing to wait for.
    const due = ({ copy }: TableState): TableState['copy'] =>
      !ahead.current ? 'at-head' : isAtEnd && copy === 'at-head' ? 'again' : copy;
    base = { ...base, tables: base.tables.map((state) => (state.copy ? { ...state, copy: due(state) } : state)) };
    if (ahead.current && base.tables.some(({ copy }) => copy && copy !== 'at-head'))
      return draftCopy(context, outlook, request, { base, at: ahead.current });
    if (!isAtEnd && base.tables.every(({ copy }) => copy)) {
      const at = await latestAllowed(outlook, until);
      return draftCopy(context, outlook, request, { base: allAwaitingCopy(context, outlook, at, base), at });
    }
  }
  if (!isAtEnd) return draftAdvance(context, outlook, request, { ...ahead, base });
  return () => Promise.resolve(base === position || !ahead.current ? undefined : moveOnly(outlook, request, base));
}

/** Plans a stream's next batch: a copy if one is due, else the changes of the next snapshots. */
export async function planStream(context: PlanContext, request: StreamRequest): Promise<StreamBatch | undefined> {
  const { lake, reader } = context;
  const complete = await lake.catalog.read(async (view) =>
    draft(context, await lookOut(lake, view, reader.workspace), request),
  );
  const outcome = await complete();
  if (!outcome || 'kind' in outcome) return outcome;
  await reader.release();
  return planStream(context, { ...request, until: outcome.until });
}
