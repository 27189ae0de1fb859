import type { ShapeChange } from '../source/batch.js';
import { declaredType, isKnownType, type Column, type Table } from '../source/schema.js';

export function typeName(column: Column): string {
  return isKnownType(column) ? declaredType(column) : column.type;
}

/** The column of `other` that continues one of `table`: by id in the same table, and by name across a replacement. */
export function counterpart(column: Column, table: Table, other: Table): Column | undefined {
  if (table.id === other.id) return other.columns.find(({ id }) => id === column.id);
  return other.columns.find(({ name }) => name.toLowerCase() === column.name.toLowerCase());
}

/** What became of a table and its columns, in phrases such as `column note added (VARCHAR)`. */
export function describeShapeChange({ before, after }: ShapeChange): string[] {
  if (!before || !after) return [after ? 'table created' : 'table dropped'];
  const phrases = before.id === after.id ? [] : ['table replaced'];
  for (const column of after.columns) {
    const old = counterpart(column, after, before);
    if (!old) phrases.push(`column ${column.name} added (${typeName(column)})`);
    if (old && old.name !== column.name) phrases.push(`column ${old.name} renamed to ${column.name}`);
    if (old && typeName(old) !== typeName(column)) {
      phrases.push(`column ${column.name} changed from ${typeName(old)} to ${typeName(column)}`);
    }
  }
  const dropped = before.columns.filter((column) => !counterpart(column, before, after));
  return [...phrases, ...dropped.map(({ name }) => `column ${name} dropped`)];
}
