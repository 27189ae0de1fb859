import type { Column, Table } from '../source/schema.js';

/** Column names that usually identify a row of this table, the likeliest first. */
export function likelyKeyNames(tableName: string): string[] {
  const name = tableName.toLowerCase().replace(/^(?:dim|fct|fact|stg|raw)_/, '');
  const stems = [name.replace(/ies$/, 'y'), name.replace(/s$/, ''), name.replace(/es$/, ''), name];
  const named = stems.flatMap((stem) => [`${stem}_id`, `${stem}id`, `${stem}_key`]);
  return ['id', ...named, 'uuid', 'pk', 'key', 'sku', 'code'];
}

/** The column that looks most like a key, if any does. */
export function likelyKey(table: Table): Column | undefined {
  return likelyKeyNames(table.name).flatMap((name) =>
    table.columns.filter((one) => one.name.toLowerCase() === name),
  )[0];
}

/** The columns that name a row for people: the key, or else one that looks like a key, or else the first. */
export function namingColumns(table: Table): Column[] {
  if (table.key.length) return table.key;
  const likely = likelyKey(table);
  return likely ? [likely] : table.columns.slice(0, 1);
}
