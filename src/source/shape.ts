import type { Relation } from '../engine/sql.js';
import type { Workspace } from '../engine/workspace.js';
import { LakewakeError } from '../errors/error.js';
import type { SchemaHistory } from './catalog/schema-history.js';
import type { TableState } from './position.js';
import { displayName, type Column, type Table } from './schema.js';

/** A selected table at one snapshot. */
export interface Selected {
  table: Table;
  /** With no rows counted. */
  state: TableState;
  /** Set if a rule names this table and a key that it does not have. It then has none. */
  keyProblem?: string;
}

export interface RowsToShow {
  /** In the planned table's columns, after the `leading` ones, which pass unchanged. */
  relation: Relation;
  leading?: readonly string[];
  onlyKey?: boolean;
  /** As in `SignedRows`. */
  pieceBytes?: number;
}

export interface ShownRows {
  relation: Relation;
  /** Undefined if there are as many as there were. */
  rows?: number;
}

/** What one reader sees of the lake's tables. The planner asks it, and knows nothing of the rules behind it. */
export interface Shape {
  /** Await it before anything else. It refuses expressions that are unfit. */
  prepare(): Promise<void>;
  /**
   * The selected tables by `nameKey`. A table that is in `states` keeps its key's ids until the setting changes.
   * With `asDelivered`, it also goes without the rules of the names that it is given after the snapshot.
   */
  at(
    history: SchemaHistory,
    snapshotId: number,
    states: readonly TableState[],
    options?: { asDelivered: boolean },
  ): Map<string, Selected>;
  selects(state: TableState): boolean;
  /** A table as the sink that stored this state has it. Undefined if expiry has removed its columns. */
  asStored(history: SchemaHistory, state: TableState, snapshotId: number): Table | undefined;
  /** A planned table as the sink gets it. It throws if the table's view cannot be applied. */
  show(workspace: Workspace, table: Table): Promise<Table>;
  showRows(workspace: Workspace, table: Table, rows: RowsToShow): Promise<ShownRows>;
  /** Says so if a rule names a column that the table has never had: a mistyped exclusion would leak. */
  unknownColumn(history: SchemaHistory, selected: Selected, options?: { ofKey?: boolean }): string | undefined;
  mentionUnmatchedRules(history: SchemaHistory): void;
}

export function columnsById(columns: readonly Column[], ids: readonly number[]): Column[] {
  const found = ids.flatMap((id) => columns.find((column) => column.id === id) ?? []);
  return found.length === ids.length ? found : [];
}

export function keyNames(table: Table): string {
  return table.key.length
    ? table.key.map(({ id, name }) => table.view?.outputs.find((output) => output.id === id)?.name ?? name).join(', ')
    : 'none';
}

/** Refuses a shaping rule that names a column which the table has never had. */
export function refuseMistyped(table: Table): void {
  const { isMistyped, message = '', column } = table.view?.problem ?? {};
  if (isMistyped) throw new LakewakeError('SETTINGS_INVALID', message, { table: displayName(table), column });
}
