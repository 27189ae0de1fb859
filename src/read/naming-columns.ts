import type { Column, Table } from '../source/schema.js';

/** Column names that usually identify a row of this table, the likeliest first. */
export function likelyKeyNames(tableName: string): string[] {
  const name = tableName.toLowerCase().replace(/^(?:dim|fct|fact|stg|raw)_/, '');
  const stems = [name.replace(/ies$/, 'y'), name.replace(/s$/, ''), name.replace(/es$/, ''), name];
  const named = stems.flatMap((stem) => [`${stem}_id`, `${stem}id`, `${stem}_key`]);
  return ['id', ...named, 'uuid', 'pk', 'key', 'sku', 'code'];
}

/** The columns that name a row for people: the key, or else one that looks like a key, or else the first. */
export function namingColumns(table: Table): Column[] {
  if (table.key.length) return table.key;
  const likely = likelyKeyNames(table.name).flatMap((name) =>
    table.columns.filter((column) => column.name.toLowerCase() === name),
  );
  return [...likely, ...table.columns].slice(0, 1);
}
