import { onSink } from '../../errors/codes.js';
import { LakewakeError } from '../../errors/error.js';
import type { StreamBatch } from '../batch.js';
import {
  awaitingCopy,
  lakeNameIn,
  type Position,
  type SinkCommand,
  type Snapshot,
  type TableState,
} from '../position.js';
import { displayName, nameKey } from '../schema.js';
import { latestAllowed, lookAhead, placeOf, readLakeState, retained, startingSnapshot } from './lake-state.js';
import type { LakeState } from './lake-state.js';
import { streamAfterMigration } from './migration.js';
import type { PlanContext } from './plan-context.js';
import type { PlanRequest } from './request.js';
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
function moveOnly({ head }: LakeState, { position }: PlanRequest, to: Position): StreamBatch {
  return { kind: 'stream', from: position, to, head, snapshots: [], parts: [], shapeChanges: [] };
}

/**
 * A position at a snapshot from which every selected table is still to be copied. A table that has gone since `earlier`
 * stays in it, so that its keys are deleted.
 */
function allAwaitingCopy(
  context: PlanContext,
  lakeState: LakeState,
  at: Snapshot,
  earlier: Pick<Position, 'tables' | 'steeredBy'> | undefined,
): Position {
  const { shape } = context;
  const { history } = lakeState;
  shape.mentionUnmatchedRules(history);
  const states = (earlier?.tables ?? []).map((state) => awaitingCopy(state, 'again'));
  const selected = shape.at(history, at.id, states);
  const tables = [
    ...[...selected.values()].map(({ state }) => awaitingCopy(state, earlier ? 'again' : 'now')),
    ...states.filter((state) => !selected.has(nameKey(state)) && shape.selects(state)),
  ];
  return { ...placeOf(lakeState, at), tables, ...(earlier?.steeredBy && { steeredBy: earlier.steeredBy }) };
}

async function draftStart(context: PlanContext, lakeState: LakeState, request: PlanRequest): Promise<Draft> {
  const { command, start } = request;
  if (command?.kind === 'resync' && (start === 'copy' || !command.tables)) {
    const at = await latestAllowed(lakeState, request.until);
    const base = allAwaitingCopy(context, lakeState, at, { tables: [], steeredBy: command.id });
    return draftCopy(context, lakeState, request, { base, at });
  }
  const at = await startingSnapshot(lakeState, request);
  if (start !== 'latest')
    return draftCopy(context, lakeState, request, { base: allAwaitingCopy(context, lakeState, at, undefined), at });
  const position = await draftPosition(context, lakeState, at);
  return async () => moveOnly(lakeState, request, await position());
}

/** A rewind replays changes. It cannot stand in for a copy that is unfinished, or that new settings call for. */
async function draftRewind(
  context: PlanContext,
  lakeState: LakeState,
  position: Position,
  snapshotId: number,
): Promise<Completion<Position>> {
  const { changed, added } = compareSettings(context, lakeState.history, position);
  const due = new Set(
    [...position.tables.filter(({ copy }) => copy), ...[...changed, ...added].map(({ state }) => state)].map(nameKey),
  );
  const complete = await draftPosition(context, lakeState, await retained(lakeState, snapshotId), position.tables);
  return async () => {
    const rewound = await complete();
    const tables = rewound.tables.map((state) => (due.has(nameKey(state)) ? awaitingCopy(state, 'again') : state));
    return { ...rewound, tables };
  };
}

async function draftCommand(
  context: PlanContext,
  lakeState: LakeState,
  request: PlanRequest,
  [position, command]: [Position, SinkCommand],
): Promise<Draft> {
  const obeyed = (to: Position): Promise<StreamBatch> =>
    Promise.resolve(moveOnly(lakeState, request, { ...to, steeredBy: command.id }));
  if (command.kind === 'rewind') {
    const rewound = await draftRewind(context, lakeState, position, command.snapshotId);
    return async () => obeyed(await rewound());
  }
  const { tables: named } = command;
  if (!named) return () => obeyed(allAwaitingCopy(context, lakeState, lakeState.head, position));

  // A half-delivered batch cannot go on without one of its tables, so all of them are copied again.
  const { split, ...place } = position;
  const atHead = [...context.shape.at(lakeState.history, lakeState.head.id, position.tables).values()].map(
    ({ state }) => state,
  );
  const candidates = [...atHead, ...position.tables];
  const halfDelivered = new Set(split?.parts.map((part) => nameKey(tableOfPart(part))));
  const resynced = new Map(
    [...(split?.tables ?? []), ...candidates]
      .filter(
        (state) =>
          [state, lakeNameIn(state)].some((name) => named.includes(displayName(name))) ||
          halfDelivered.has(nameKey(state)),
      )
      .map((state) => [nameKey(state), awaitingCopy(state, 'at-head')]),
  );
  return () =>
    obeyed({
      ...place,
      tables: [...position.tables.filter((state) => !resynced.has(nameKey(state))), ...resynced.values()],
    });
}

const CHANGED = {
  key: ['KEY_CHANGED', '`key`'],
  exclusions: ['EXCLUSIONS_CHANGED', '`exclude_columns`'],
  shape: ['SHAPE_CHANGED', 'shape'],
} as const;

/** The position under today's settings. A stream cannot take back what it has sent, so most changes stop it. */
function underTodaysSettings(context: PlanContext, { history }: LakeState, position: Position): Position {
  const { states, added, changed } = compareSettings(context, history, position);
  for (const { state, what } of changed) {
    const table = displayName(state);
    const [code, setting] = CHANGED[what];
    throw new LakewakeError(code, `The ${setting} of ${table} is not what its earlier events had.`, {
      table,
      snapshot: position.snapshotId,
      remedy: `Run ${onSink(`resync ${displayName(lakeNameIn(state))}`)}, or put the setting back.`,
    });
  }
  // While a batch is half delivered, its parts must stay the same, so a new table waits.
  const newcomers = added.map(({ state }) => awaitingCopy(state, position.split ? 'at-head' : 'now'));
  const tables = [...states, ...newcomers];
  return tables.length === position.tables.length && tables.every((state, index) => state === position.tables[index])
    ? position
    : { ...position, tables };
}

async function draft(context: PlanContext, lakeState: LakeState, request: StreamRequest): Promise<Draft> {
  const { position, command, until } = request;
  if (!position) return draftStart(context, lakeState, request);
  if (command) return draftCommand(context, lakeState, request, [position, command]);

  const { split, ...unsplit } = position;
  const halfSent = new Set(split?.parts.map((part) => nameKey(tableOfPart(part))));
  const inSplit = [...(split?.tables ?? []), ...position.tables.filter((state) => halfSent.has(nameKey(state)))];
  if (split && !inSplit.some((state) => context.shape.selects(state)))
    return () => Promise.resolve(moveOnly(lakeState, request, underTodaysSettings(context, lakeState, unsplit)));
  const ahead = await lookAhead(lakeState, position, {
    until: split?.snapshotId ?? until,
    limit: split ? 1 : MOST_SNAPSHOTS,
  });
  if (split && (ahead.timeline.snapshots[0] ?? ahead.current)?.id !== split.snapshotId)
    throw expired(split.snapshotId, 'it was only half delivered');
  let base = request.checkSettings ? underTodaysSettings(context, lakeState, position) : position;
  base = streamAfterMigration(context, lakeState, base);
  const isAtEnd = ahead.timeline.snapshots.length === 0 && !split;
  if (base.tables.some(({ copy }) => copy)) {
    // Without its own snapshot a position has nothing to copy from, and at the end it has nothing to wait for.
    const due = ({ copy }: TableState): TableState['copy'] =>
      !ahead.current ? 'at-head' : isAtEnd && copy === 'at-head' ? 'again' : copy;
    base = { ...base, tables: base.tables.map((state) => (state.copy ? { ...state, copy: due(state) } : state)) };
    if (ahead.current && base.tables.some(({ copy }) => copy && copy !== 'at-head'))
      return draftCopy(context, lakeState, request, { base, at: ahead.current });
    if (!isAtEnd && base.tables.every(({ copy }) => copy)) {
      const at = await latestAllowed(lakeState, until);
      return draftCopy(context, lakeState, request, { base: allAwaitingCopy(context, lakeState, at, base), at });
    }
  }
  if (!isAtEnd) return draftAdvance(context, lakeState, request, { ...ahead, base });
  return () => Promise.resolve(base === position || !ahead.current ? undefined : moveOnly(lakeState, request, base));
}

/** Plans a stream's next batch: a copy if one is due, else the changes of the next snapshots. */
export async function planStream(context: PlanContext, request: StreamRequest): Promise<StreamBatch | undefined> {
  const { lake, reader } = context;
  const { position, until } = request;
  const expected = position && !position.split ? { position, until, limit: MOST_SNAPSHOTS } : undefined;
  const complete = await lake.catalog.read(async (view) =>
    draft(context, await readLakeState(lake, view, reader.workspace, expected), request),
  );
  const outcome = await complete();
  if (!outcome || 'kind' in outcome) return outcome;
  await reader.release();
  return planStream(context, { ...request, until: outcome.until });
}
