import { ident } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { groupBy } from '../../util/grouping.js';
import type { Head } from '../position.js';
import { contains, nameKey, normalType, type Column, type LakeTable, type TableName } from '../schema.js';
import { asBoolean, asNumber, asText, together, type CatalogRow, type CatalogView } from './catalog.js';
import { formatOf, type LakeFormat } from './format.js';

/** Visible from `begin` up to, and not including, `end`. */
interface Lifetime {
  begin: number;
  end: number;
}

export interface StoredPath {
  path: string;
  isRelative: boolean;
}

/** A table id under one of its names. */
export interface TableVersion extends TableName, Lifetime {
  id: number;
  /** The parts of `schema`: more than one if it is nested. */
  schemaParts: string[];
  /** The schema's path, then the table's. */
  paths: StoredPath[];
}

export interface ColumnVersion extends Omit<Column, 'children'>, Lifetime {
  tableId: number;
  parentId: number | null;
}

export function storedPath(row: CatalogRow): StoredPath {
  return { path: asText(row.path) ?? '', isRelative: !row.path || asBoolean(row.path_is_relative) };
}

function lifetimeOf(row: CatalogRow): Lifetime {
  return { begin: Number(row.begin_snapshot), end: asNumber(row.end_snapshot) ?? Infinity };
}

function visibleAt(snapshotId: number): (lifetime: Lifetime) => boolean {
  return ({ begin, end }) => begin <= snapshotId && snapshotId < end;
}

/** Every name and column that the lake's tables have had, as far as the catalog keeps them. */
export class SchemaHistory {
  /** The head's schema version when this was read. It holds for every snapshot up to the next one. */
  readonly version: number;
  readonly format: LakeFormat;
  /** Oldest first. */
  readonly tableVersions: readonly TableVersion[];
  readonly #versionsById: Map<number, TableVersion[]>;
  readonly #schemaParts: Map<number, string[]>;
  readonly #columns: Map<number, ColumnVersion[]>;
  readonly #schemaVersions: Map<number, CatalogRow[]>;

  private constructor(head: Head, [schemas = [], tables = [], columns = [], versions = []]: CatalogRow[][]) {
    this.version = head.schemaVersion;
    this.format = formatOf(head.format);
    const partsById = (this.#schemaParts = schemaPaths(schemas));
    const live = schemas.filter((row) => row.end_snapshot === null).map((row) => partsById.get(Number(row.schema_id)));
    refuseSharedNames(
      live.filter((parts) => !!parts),
      (parts) => parts.join('.'),
      (parts) => parts,
    );
    const schemaById = new Map(schemas.map((row) => [Number(row.schema_id), row]));
    this.tableVersions = tables
      .flatMap((row) => {
        // Expiry can leave a table's old name in a schema that is gone.
        const schema = schemaById.get(Number(row.schema_id));
        const schemaParts = partsById.get(Number(row.schema_id));
        if (!schema || !schemaParts) return [];
        const names = { schema: schemaParts.join('.'), schemaParts, name: String(row.table_name) };
        return [
          { id: Number(row.table_id), ...names, ...lifetimeOf(row), paths: [storedPath(schema), storedPath(row)] },
        ];
      })
      .sort((a, b) => a.begin - b.begin || a.id - b.id);
    this.#versionsById = groupBy(this.tableVersions, (table) => table.id);
    const ordered = columns.sort((a, b) => Number(a.column_order) - Number(b.column_order));
    this.#columns = groupBy(
      ordered.map((row) => ({
        id: Number(row.column_id),
        tableId: Number(row.table_id),
        parentId: asNumber(row.parent_column),
        name: String(row.column_name),
        type: normalType(String(row.column_type)),
        initialDefault: asText(row.initial_default),
        ...lifetimeOf(row),
      })),
      (column) => column.tableId,
    );
    this.#schemaVersions = groupBy(versions, (row) => Number(row.table_id));
  }

  static async read(view: CatalogView, head: Head): Promise<SchemaHistory> {
    const lifetime = 'begin_snapshot, end_snapshot';
    const reads = Object.entries({
      ducklake_schema: `schema_id, schema_name, path, path_is_relative, end_snapshot, ${formatOf(head.format).parentSchemaId} AS parent_id`,
      ducklake_table: `table_id, schema_id, table_name, path, path_is_relative, ${lifetime}`,
      ducklake_column: `table_id, column_id, column_order, column_name, column_type, initial_default, parent_column, ${lifetime}`,
      ducklake_schema_versions: 'table_id, schema_version, begin_snapshot',
    }).map(
      ([table, columns]) =>
        () =>
          view.rows(`SELECT ${columns} FROM ${view.table(table)}`),
    );
    return new SchemaHistory(head, await together(view, reads));
  }

  versionsAt(snapshotId: number): TableVersion[] {
    return this.tableVersions.filter(visibleAt(snapshotId));
  }

  tablesAt(snapshotId: number): LakeTable[] {
    const visible = this.versionsAt(snapshotId);
    refuseSharedNames(visible, nameKey, ({ schemaParts, name }) => [...schemaParts, name]);
    return visible.map(({ id, schema, name }) => ({ id, schema, name, columns: this.columnsAt(id, snapshotId) }));
  }

  /** Empty if the table did not exist then, or expiry has removed it. */
  columnsAt(tableId: number, snapshotId: number): Column[] {
    const byParent = groupBy(this.columnVersions(tableId).filter(visibleAt(snapshotId)), (column) => column.parentId);
    const childrenOf = (parentId: number | null): Column[] =>
      (byParent.get(parentId) ?? []).map(({ id, name, type, initialDefault }) => ({
        id,
        name,
        type,
        initialDefault,
        children: childrenOf(id),
      }));
    return childrenOf(null);
  }

  /** The columns that an inlined table of that schema version was made with. */
  columnsOfVersion(tableId: number, schemaVersion: number): Column[] {
    const begins = (this.#schemaVersions.get(tableId) ?? [])
      .filter((row) => Number(row.schema_version) <= schemaVersion)
      .map((row) => Number(row.begin_snapshot));
    const created = this.#versionsById.get(tableId)?.[0]?.begin ?? 0;
    return this.columnsAt(tableId, Math.max(created, ...begins));
  }

  columnVersions(tableId: number): readonly ColumnVersion[] {
    return this.#columns.get(tableId) ?? [];
  }

  /** The top-level columns that hold a renamed field which had a default. Format 1.0 loses it, and migrating restores it. */
  withRenamedDefaults(tableId: number, snapshotId: number): Column[] {
    const fields = this.columnVersions(tableId).filter(({ parentId }) => parentId !== null);
    const defaulted = fields.filter(({ initialDefault }) => initialDefault !== null);
    const renamed = fields.filter(
      ({ id, name, begin }) => begin <= snapshotId && defaulted.some((old) => old.id === id && old.name !== name),
    );
    const isRenamed = ({ id }: Column): boolean => renamed.some((field) => field.id === id);
    return renamed.length ? this.columnsAt(tableId, snapshotId).filter((column) => contains(column, isRenamed)) : [];
  }

  /** The names of a table's schema and of those above it, from the top down. */
  schemaPartsOf(table: LakeTable): string[] {
    return (
      this.#versionsById.get(table.id)?.find(({ schema }) => schema === table.schema)?.schemaParts ?? [table.schema]
    );
  }

  /** A schema's dotted path. */
  schemaNamed(schemaId: number): string {
    return this.#schemaParts.get(schemaId)?.join('.') ?? 'main';
  }

  /** The paths that a table's files are relative to. */
  pathsOf(tableId: number): StoredPath[] {
    return this.#versionsById.get(tableId)?.at(-1)?.paths ?? [];
  }
}

/** Each schema's names from the top-level one down, by id. One whose parent has expired is left out. */
export function schemaPaths(schemas: readonly CatalogRow[]): Map<number, string[]> {
  const paths = new Map<number, string[]>();
  // A parent is made before its children, so it has the lower id.
  for (const row of schemas.toSorted((a, b) => Number(a.schema_id) - Number(b.schema_id))) {
    const parentId = asNumber(row.parent_id);
    const above = parentId === null ? [] : paths.get(parentId);
    if (above) paths.set(Number(row.schema_id), [...above, String(row.schema_name)]);
  }
  return paths;
}

/** Downstream a name is its dotted path, and a sink may ignore case. So nesting can give two things one name. */
export function refuseSharedNames<Item>(
  items: readonly Item[],
  nameOf: (item: Item) => string,
  pathOf: (item: Item) => readonly string[],
): void {
  for (const sharing of groupBy(items, (item) => nameOf(item).toLowerCase()).values()) {
    const [first = [], ...others] = sharing.map(pathOf);
    const second = others.find((path) => ident(...path).toLowerCase() !== ident(...first).toLowerCase());
    if (!second) continue;
    const message = `The lake has both ${ident(...first)} and ${ident(...second)}, and downstream each would be ${first.join('.')}.`;
    throw new LakewakeError('SCHEMA_NAMES_COLLIDE', message);
  }
}
