import type { ShapeChange, StreamBatch } from '../source/batch.js';
import type { Lake } from '../source/lake.js';
import {
  declaredType,
  displayName,
  isKnownType,
  lakeNameOf,
  nameKey,
  type Column,
  type Table,
} from '../source/schema.js';

export function typeName(column: Column): string {
  return isKnownType(column) ? declaredType(column) : column.type;
}

/** The column of `other` that continues one of `table`: by id in the same table, and by name across a replacement. */
export function counterpart(column: Column, table: Table, other: Table): Column | undefined {
  if (table.id === other.id) return other.columns.find(({ id }) => id === column.id);
  return other.columns.find(({ name }) => name.toLowerCase() === column.name.toLowerCase());
}

/** The batch, with a mark on each table that went or came by a rename. */
export async function withRenames(lake: Lake, batch: StreamBatch): Promise<StreamBatch> {
  const { shapeChanges, from, to } = batch;
  if (!from || shapeChanges.every(({ before, after }) => before && after)) return batch;
  const history = await lake.historyAtHead();
  const [earlier, later] = [history.versionsAt(from.snapshotId), history.versionsAt(to.snapshotId)];
  const marked = shapeChanges.map((change) => {
    const { before, after } = change;
    const table = (before ?? after)!;
    const isRenamed = (before ? later : earlier).some(
      (version) => version.id === table.id && nameKey(version) !== nameKey(lakeNameOf(table)),
    );
    if ((before && after) || !isRenamed) return change;
    const other = shapeChanges.map((one) => (before ? one.after : one.before)).find((one) => one?.id === table.id);
    return { ...change, renamed: { other } };
  });
  return { ...batch, shapeChanges: marked };
}

/** What became of a table and its columns, in phrases such as `column note added (VARCHAR)`. */
export function describeShapeChange({ before, after, renamed }: ShapeChange): string[] {
  if (renamed)
    return [`table renamed${renamed.other ? ` ${after ? 'from' : 'to'} ${displayName(renamed.other)}` : ''}`];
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
