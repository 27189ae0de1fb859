import { splitCells } from '../events/cells.js';
import { typeName } from '../read/column-changes.js';
import { namingColumns } from '../read/naming-columns.js';
import type { Table } from '../source/schema.js';

export interface GridColumn {
  name: string;
  type: string;
  kind: 'number' | 'text' | 'other';
  /** It names the row. */
  naming: boolean;
}

/** One event, as the page shows it. A cell is its text, or null. */
export interface GridRow {
  op: string;
  before: (string | null)[] | null;
  after: (string | null)[] | null;
  /** Indexes of the cells that an update changed. They are compared before they are cut short. */
  changed: number[];
  /** The naming cells as JSON text, by which to ask for the row's history. Null if they are too long for a link. */
  identity: Record<string, string> | null;
}

const LONGEST_CELL = 2000;
const LONGEST_IDENTITY = 1000;

export function gridColumns(table: Table): GridColumn[] {
  const naming = namingColumns(table).map(({ id }) => id);
  return table.columns.map((column) => ({
    name: column.name,
    type: typeName(column),
    kind: /^(?:u?int\d|float|decimal)/.test(column.type) ? 'number' : column.type === 'varchar' ? 'text' : 'other',
    naming: naming.includes(column.id),
  }));
}

function textOf(json: string): string | null {
  if (json === 'null') return null;
  const text = json.startsWith('"') ? (JSON.parse(json) as string) : json;
  return text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text;
}

export function gridRow(
  columns: GridColumn[],
  event: { op: string; before: string | null; after: string | null },
): GridRow {
  const [before, after] = [event.before, event.after].map((json) => (json === null ? undefined : splitCells(json)));
  const naming = columns.flatMap(({ name, naming }, index) =>
    naming ? [[name, (after ?? before)![index]!] as const] : [],
  );
  return {
    op: event.op,
    before: before?.map(textOf) ?? null,
    after: after?.map(textOf) ?? null,
    changed: before && after ? [...after.keys()].filter((index) => before[index] !== after[index]) : [],
    identity: JSON.stringify(naming).length > LONGEST_IDENTITY ? null : Object.fromEntries(naming),
  };
}
