import { z } from 'zod';
import { LakewakeError } from '../errors/error.js';
import { couldBeSameLake } from '../source/catalog/lake-identity.js';
import type { Position, TableState } from '../source/position.js';
import { parseJson } from '../util/json.js';
import { CURSOR_FORMAT, POSITION_SCHEMAS, storedTable } from './cursor-formats.js';

/** Whose offset it is. */
export interface Owner {
  /** The pipeline's name. */
  name: string;
  sink: string;
  /** The lake that feeds the sink, where it is known. */
  lakeId?: string;
}

const header = z.object({ format: z.number(), name: z.string().optional(), sink: z.string().default('') });
const encodedStates = new WeakMap<TableState, string>();

/** A batch replaces the states of the tables that it touches and shares the rest, so those are encoded once. */
function encodeState(state: TableState): string {
  let text = encodedStates.get(state);
  if (text === undefined) encodedStates.set(state, (text = JSON.stringify(storedTable(state))));
  return text;
}

function storedPosition({ tables, split, behind, ...place }: Partial<Position>): object {
  return {
    ...place,
    split: split && { ...split, tables: split.tables.map(storedTable) },
    behind: behind?.map(({ position, departed, ...rest }) => ({
      ...rest,
      position: position && storedPosition(position),
      departed: departed?.map(storedTable),
    })),
    tables: tables?.map(storedTable),
  };
}

/** The text that a sink stores in the transaction of its data. */
export function encodeCursor({ name, sink }: Owner, { tables, ...rest }: Position): string {
  const head = JSON.stringify({ format: CURSOR_FORMAT, name, sink, ...storedPosition(rest) });
  return `${head.slice(0, -1)},"tables":[${tables.map(encodeState).join(',')}]}`;
}

/** What `--to` made has no names that a person chose, so a sink of a settings file may take it over. */
export function mayTakeOver(owner: Owner, former: Owner): boolean {
  const isFromTarget = ({ sink }: Owner): boolean => /-[\da-f]{6}$/.test(sink);
  return isFromTarget(former) && !isFromTarget(owner) && (former.name === owner.name || former.name === 'lakewake');
}

/** The remedy for a target that was made under other names. */
export function goOnAs({ name, sink }: Owner): string {
  return `To go on with it, set \`name: ${name}\` and call the sink ${sink}. Otherwise choose another target.`;
}

/** Reads a stored cursor of any format so far. Refuses a newer one, and the cursor of another pipeline or lake. */
export function decodeCursor(owner: Owner, text: string): Position {
  const json = parseJson(text);
  const offset = `The offset stored in sink ${owner.sink}`;
  const { format, name, sink = '' } = header.safeParse(json).data ?? {};
  if (format !== undefined && format > CURSOR_FORMAT) {
    const message = `${offset} has format ${format}, and this lakewake reads up to ${CURSOR_FORMAT}.`;
    throw new LakewakeError('OFFSET_FORMAT_NEWER', message);
  }
  const { data: position, error } = POSITION_SCHEMAS.get(format ?? 0)?.safeParse(json) ?? {};
  const [issue] = error?.issues ?? [];
  if (issue?.code === 'unrecognized_keys') {
    const message = `${offset} uses ${issue.keys.join(', ')}, which this lakewake lacks.`;
    throw new LakewakeError('OFFSET_FORMAT_NEWER', message);
  }
  if (!position || name === undefined) {
    const message = `${offset} ${issue ? `has a wrong field: ${issue.path.join('.')}` : 'is no cursor'}.`;
    throw new LakewakeError('OFFSET_DAMAGED', message);
  }
  if (name !== owner.name && !mayTakeOver(owner, { name, sink })) {
    const message = `Sink ${owner.sink} belongs to another pipeline, "${name}", and this one is "${owner.name}".`;
    throw new LakewakeError('SINK_FOREIGN', message, { remedy: goOnAs({ name, sink }) });
  }
  if (owner.lakeId && !couldBeSameLake(position.lakeId, owner.lakeId)) {
    throw new LakewakeError('SINK_FOREIGN', `Sink ${owner.sink} belongs to another lake: a different catalog fed it.`);
  }
  return position;
}
