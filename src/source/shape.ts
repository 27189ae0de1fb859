import type { SchemaHistory } from './catalog/schema-history.js';
import type { TableState } from './position.js';
import type { Column, Table, TableName } from './schema.js';

/** A selected table at one snapshot. */
export interface Selected {
  table: Table;
  /** With no rows counted. */
  state: TableState;
  /** Set if a rule names this table and a key that it does not have. It then has none. */
  keyProblem?: string;
}

/** What one reader sees of the lake's tables. The planner asks it, and knows nothing of the rules behind it. */
export interface Shape {
  /** The selected tables by `nameKey`. A table that is in `states` keeps its key's ids until the setting changes. */
  at(history: SchemaHistory, snapshotId: number, states: readonly TableState[]): Map<string, Selected>;
  selects(table: TableName): boolean;
  /** Says so if a rule names a column that the table has never had: a mistyped exclusion would leak. */
  unknownColumn(history: SchemaHistory, selected: Selected, options?: { ofKey?: boolean }): string | undefined;
  mentionUnmatchedRules(history: SchemaHistory): void;
}

export function columnsById(columns: readonly Column[], ids: readonly number[]): Column[] {
  const found = ids.flatMap((id) => columns.find((column) => column.id === id) ?? []);
  return found.length === ids.length ? found : [];
}

export function keyNames(table: Table): string {
  return table.key.length ? table.key.map((column) => column.name).join(', ') : 'none';
}

/** A table as the sink that stored this state has it. Undefined if expiry has removed its columns. */
export function tableOf(history: SchemaHistory, state: TableState, snapshotId: number): Table | undefined {
  const columns = history
    .columnsAt(state.id, snapshotId)
    .filter(({ id }) => !state.excluded.some(({ columnId }) => columnId === id));
  if (columns.length === 0) return undefined;
  return { id: state.id, schema: state.schema, name: state.name, columns, key: columnsById(columns, state.key) };
}
