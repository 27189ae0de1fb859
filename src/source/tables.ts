import type { Column } from './columns.js';

export interface TableName {
  schema: string;
  name: string;
}

/** A table as the lake has it at one snapshot. */
export interface LakeTable extends TableName {
  /** Stable through renames. A replaced table has a new one. */
  id: number;
  columns: Column[];
}

/** A table as a sink gets it: without its excluded columns, and with its key. */
export interface Table extends LakeTable {
  /** Members of `columns`, in the configured order. Empty without a key. */
  key: Column[];
}

/** For people. Two tables can share it, since names may hold dots. */
export function displayName(table: TableName): string {
  return `${table.schema}.${table.name}`;
}

/** For maps. Two tables never share it. */
export function nameKey(table: TableName): string {
  return `${table.schema}\0${table.name}`;
}
