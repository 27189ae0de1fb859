import { createHash } from 'node:crypto';
import { DuckDBTypeId, type DuckDBType } from '@duckdb/node-api';
import { lakeTypeOf, type Column } from '../source/schema.js';

/** Above any id that a lake gives out. */
const FIRST_ID = 2 ** 40;

function fieldsOf(type: DuckDBType): { type: string; fields: [string, DuckDBType][] } | undefined {
  switch (type.typeId) {
    case DuckDBTypeId.LIST:
      return { type: 'list', fields: [['element', type.valueType]] };
    case DuckDBTypeId.MAP:
      return {
        type: 'map',
        fields: [
          ['key', type.keyType],
          ['value', type.valueType],
        ],
      };
    case DuckDBTypeId.STRUCT:
      return type.entryNames.includes('')
        ? undefined
        : { type: 'struct', fields: type.entryNames.map((name) => [name, type.typeForEntry(name)]) };
    default: {
      const scalar = lakeTypeOf(type.alias ?? type.toString());
      return scalar ? { type: scalar, fields: [] } : undefined;
    }
  }
}

function columnOf(id: number, name: string, duckdbType: DuckDBType): Column | undefined {
  const { type, fields = [] } = fieldsOf(duckdbType) ?? {};
  const children = fields.flatMap(([field, fieldType], index) => columnOf(index, field, fieldType) ?? []);
  return type && children.length === fields.length ? { id, name, type, children, initialDefault: null } : undefined;
}

/** Its id goes by its name. Undefined if no lake has a column of that type. */
export function computedColumn(name: string, type: DuckDBType): Column | undefined {
  return columnOf(FIRST_ID + createHash('sha256').update(name).digest().readUIntBE(0, 5), name, type);
}
