import { splitCells } from '../events/cells.js';
import { typeName } from '../read/column-changes.js';
import { likelyKey, namingColumns } from '../read/naming-columns.js';
import { isNumeric } from '../read/rows/conditions.js';
import { digestOf } from '../read/rows/row-match.js';
import type { Table } from '../source/schema.js';
import { detailsOf, type CellDetail } from './cell-detail.js';

export interface GridColumn {
  name: string;
  type: string;
  kind: 'number' | 'text' | 'other';
  /** It names the row. */
  naming: boolean;
  /** It is of the key that the settings give, or in a table without one it looks like a key. */
  key: 'given' | 'likely' | null;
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
  /** Where `identity` is no key, these tell the row from others. */
  digest?: string;
  rowid?: string;
  /** By index, how to show the old and the new value of a cell whose text would mislead. */
  details: Record<number, (CellDetail | null)[]>;
}

const LONGEST_CELL = 2000;
const LONGEST_IDENTITY = 1000;
const [CELLS_THAT_NAME, LONGEST_HELPING_CELL] = [3, 40];

export function gridColumns(table: Table): GridColumn[] {
  const naming = namingColumns(table).map(({ id }) => id);
  return table.columns.map((column) => ({
    name: column.name,
    type: typeName(column),
    kind: isNumeric(column) ? 'number' : column.type === 'varchar' ? 'text' : 'other',
    naming: naming.includes(column.id),
    key: !naming.includes(column.id) ? null : table.key.length ? 'given' : likelyKey(table) ? 'likely' : null,
  }));
}

function textOf(json: string): string | null {
  return json === 'null' ? null : json.startsWith('"') ? (JSON.parse(json) as string) : json;
}

function cutShort(text: string | null): string | null {
  return text !== null && text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text;
}

/** Where nothing looks like a key, the first cell alone would name many rows, so the next few short ones join it. */
function identityOf(columns: GridColumn[], cells: string[]): GridRow['identity'] {
  const hasKey = columns.some(({ key }) => key);
  const naming = columns.flatMap(({ name, naming }, index) => {
    const helps = !hasKey && index < CELLS_THAT_NAME && cells[index]!.length <= LONGEST_HELPING_CELL;
    return naming || helps ? [[name, cells[index]!] as const] : [];
  });
  return JSON.stringify(naming).length > LONGEST_IDENTITY ? null : Object.fromEntries(naming);
}

export function gridRow(
  columns: GridColumn[],
  event: { op: string; before: string | null; after: string | null; rowid?: string | null },
): GridRow {
  const [before, after] = [event.before, event.after].map((json) => (json === null ? undefined : splitCells(json)));
  const identity = identityOf(columns, (after ?? before)!);
  const isNamedByKey = !!identity && columns.some(({ key }) => key === 'given');
  const changed = before && after ? [...after.keys()].filter((index) => before[index] !== after[index]) : [];
  const [old, now] = [before?.map(textOf), after?.map(textOf)];
  const details = columns.flatMap(({ type }, index) => {
    const isOldShown = !now || changed.includes(index);
    const found = detailsOf(type, [isOldShown ? old![index]! : null, now?.[index] ?? null]);
    return found ? [[index, found] as const] : [];
  });
  return {
    op: event.op,
    before: old?.map(cutShort) ?? null,
    after: now?.map(cutShort) ?? null,
    changed,
    identity,
    ...(!isNamedByKey && { digest: digestOf((event.after ?? event.before)!), rowid: event.rowid ?? undefined }),
    details: Object.fromEntries(details),
  };
}
