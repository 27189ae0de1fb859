// DuckDB binds a name that is missing to whatever else fits, such as a column of an outer query. So that a view binds
// in a mirror does not show that it means there what it means in the lake.
import type { Definitions, Routine, TableDefinition } from '../../source/definitions.js';
import type { TableName } from '../../source/schema.js';
import { foldedName, type Inventory } from './inventory.js';
import { isPlainTableFunction, type Parsed, type Reference } from './routine-text.js';

const ROUTINE_KINDS = { relation: 'view', function: 'macro', 'table function': 'table macro' } as const;

export function keyOf(routine: TableName & Pick<Routine, 'kind'>): string {
  return `${routine.kind} ${foldedName(routine)}`;
}

/** The mirror's views and macros, by `keyOf`. */
export interface Present {
  /** Of each that the lake has. */
  parsed: ReadonlyMap<string, Parsed>;
  made: ReadonlySet<string>;
  theirs: ReadonlySet<string>;
}

/** Finds whether all that a routine names is in the mirror as it is in the lake. */
export class NameCheck {
  readonly #tables: Map<string, TableDefinition>;
  readonly #lakeTables: Set<string>;
  /** By `keyOf`, the column names in which a view's `*` may differ from the lake's. */
  readonly #passedOn = new Map<string, string[]>();

  constructor(
    { tables, lakeTables }: Definitions,
    private readonly inventory: Inventory,
    private readonly present: Present,
  ) {
    this.#tables = new Map(tables.map((one) => [foldedName(one.table), one]));
    this.#lakeTables = new Set(lakeTables.map(foldedName));
  }

  /** To follow "since". */
  obstacleTo(routine: Routine): string | undefined {
    const own = keyOf(routine);
    const schemas = routine.kind === 'view' ? [routine.schema, 'main'] : ['main'];
    // A macro's names are looked up where it is called, so its body counts as the caller's.
    const [bodies, differing] = [new Set([own]), [] as string[]];
    for (const key of bodies) {
      for (const reference of this.present.parsed.get(key)!.references) {
        const found = this.#find(reference, schemas, key);
        const name = [reference.catalog, reference.schema, reference.name].filter(Boolean).join('.');
        if (!found) return `it uses ${name}, which the mirror does not have as the lake does`;
        if (found.macro) bodies.add(found.macro);
        differing.push(...(found.differing ?? []));
      }
    }
    const all = [...bodies].map((key) => this.present.parsed.get(key)!);
    const column = differing.find((name) => all.some(({ columns }) => columns.has(name)));
    if (column) return `it uses the column ${column}, which the mirror does not have as the lake does`;
    const hasStar = all.some((body) => body.hasStar);
    const hasAliases = routine.kind === 'view' && !!routine.overloads[0]?.names;
    if (
      differing.length &&
      (all.some((body) => body.countsColumns) || (hasStar && (hasAliases || all.some((body) => body.countsStar))))
    )
      return "it goes by the order or the set of a table's columns, and the mirror has others";
    this.#passedOn.set(own, hasStar ? differing : []);
    return undefined;
  }

  #find(
    { kind, catalog, schema, name }: Reference,
    schemas: string[],
    user: string,
  ): { macro?: string; differing?: string[] } | undefined {
    const { parsed, made, theirs } = this.present;
    if (catalog) return undefined;
    for (const place of schema ? [schema] : schemas) {
      const named = { schema: place, name };
      const key = keyOf({ ...named, kind: ROUTINE_KINDS[kind] });
      if (parsed.has(key) && key !== user) {
        if (!made.has(key)) return undefined;
        return kind === 'relation' ? { differing: this.#passedOn.get(key) } : { macro: key };
      }
      if (theirs.has(key)) return undefined;
      if (kind !== 'relation') continue;
      const occupant = this.inventory.occupant(named);
      if (occupant === 'nothing' && !this.#lakeTables.has(foldedName(named))) continue;
      const table = this.#tables.get(foldedName(named));
      return occupant === 'ours' && table && !table.isRenamed ? { differing: table.differingColumns } : undefined;
    }
    return kind === 'function' || (kind === 'table function' && isPlainTableFunction(name)) ? {} : undefined;
  }
}
