import { alias, contains, type Column } from './schema.js';

/** Types of which DuckDB calls different values equal: 0.0 and -0.0, 30 days and a month, 1 and 1.0 in a variant. */
const LOOSELY_COMPARED = new Set(['float32', 'float64', 'interval', 'timetz', 'variant', 'geometry']);

export function comparesExactly(column: Column): boolean {
  return !contains(column, (part) => LOOSELY_COMPARED.has(part.type));
}

/** An expression to group, join or sort by, which is equal for two values only if they are the same value. */
export function identityOf(column: Column, value: string = alias(column)): string {
  if (comparesExactly(column)) return value;
  switch (column.type) {
    case 'float32':
    case 'float64':
      return `struct_pack(value := ${value}, negative_zero := ${value} = 0 AND signbit(${value}))`;
    case 'geometry':
      return `ST_AsWKB(${value})`;
    case 'variant': {
      // Parquet sorts an object's fields, and an inlined row does not. Only the bytes show the types of nested values.
      const normal = `variant_normalize(${value})`;
      const bytes = `try(CAST(variant_to_parquet_variant(${normal}) AS STRUCT(metadata BLOB, value BLOB)).value)`;
      return `variant_typeof(${normal}) || CAST(${normal} AS JSON) || coalesce(hex(${bytes}), '')`;
    }
    default:
      // Text keeps a NaN's sign, which some catalogs drop. The value keeps apart what text might not.
      return `struct_pack(text := replace(CAST(${value} AS VARCHAR), '-nan', 'nan'), value := ${value})`;
  }
}

export function identities(columns: readonly Column[], valueOf: (column: Column) => string = alias): string[] {
  return columns.map((column) => identityOf(column, valueOf(column)));
}
