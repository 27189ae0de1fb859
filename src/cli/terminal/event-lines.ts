import stringWidth from 'string-width';
import { splitCells } from '../../events/cells.js';
import type { RawEvent } from '../../events/change.js';
import { describeShapeChange } from '../../read/column-changes.js';
import { namingColumns } from '../../read/naming-columns.js';
import type { ShapeChange } from '../../source/batch.js';
import { snapshotTime, type Snapshot } from '../../source/position.js';
import { displayName, type Column, type Table } from '../../source/schema.js';
import { formatTime, printable, type Colors } from './text.js';

const LONGEST_CELL = 48;
const LEAD_IN = 12;

/** A cell for people. Only text keeps its quotes, which tell `"NULL"` from NULL. */
function shown(column: Column, json: string): string {
  if (json === 'null') return 'NULL';
  const isText = column.type === 'varchar' || column.type === 'json' || column.type === 'variant';
  return printable(!isText && json.startsWith('"') && json !== '""' ? json.slice(1, -1) : json);
}

/** Who made a commit, when and why. */
export function commitHeading(snapshot: Snapshot, colors: Colors): string {
  const { id, author, message, extraInfo } = snapshot;
  return [
    colors.bold(colors.yellow(`snapshot ${id}`)),
    colors.dim(formatTime(snapshotTime(snapshot))),
    author && colors.cyan(printable(author)),
    message && colors.bold(printable(message)),
    extraInfo && colors.dim(printable(extraInfo)),
  ]
    .filter(Boolean)
    .join('  ');
}

/** Lays events out for people, a line each, under a heading for each commit. */
export class EventLines {
  /** Unset for a pipe, where nothing is cut short. */
  readonly #width: number | undefined;
  readonly #withHeadings: boolean;
  readonly #naming = new WeakMap<Table, number[]>();
  #snapshotId: number | undefined;

  constructor(
    private readonly colors: Colors,
    { width, withHeadings = true }: { width?: number; withHeadings?: boolean } = {},
  ) {
    this.#width = width;
    this.#withHeadings = withHeadings;
  }

  ofShape(snapshot: Snapshot, change: ShapeChange): string[] {
    const label = `${this.colors.magenta('*')} ${printable(displayName((change.after ?? change.before)!))}`;
    const lines = describeShapeChange(change).map((text) => `  ${label}  ${this.colors.magenta(printable(text))}`);
    return lines.length ? [...this.#heading(snapshot), ...lines] : [];
  }

  ofEvent({ snapshot, table, op, ...images }: RawEvent): string[] {
    const { green, red, yellow, dim, bold } = this.colors;
    const before = images.before === null ? undefined : splitCells(images.before);
    const cells = images.after === null ? before! : splitCells(images.after);
    const nameOf = (index: number): string => printable(table.columns[index]!.name);
    const valueOf = (index: number, row = cells): string => shown(table.columns[index]!, row[index]!);
    const plain = (index: number): string => `${nameOf(index)}=${this.#cut(valueOf(index))}`;

    const naming = this.#namingOf(table);
    const changed = [...cells.keys()].filter((index) => op === 'u' && before![index] !== cells[index]);
    const others = [...cells.keys()].filter((index) => !naming.includes(index) && !changed.includes(index));
    const paint = { c: green, r: green, u: yellow, d: red }[op];
    let line = [
      `  ${paint({ c: '+', r: '+', u: '~', d: '-' }[op])} ${printable(displayName(table))}`,
      bold(naming.map(plain).join(' ')),
      ...changed.map((index) => {
        const [from, to] = this.#cutAtDifference(valueOf(index, before), valueOf(index));
        return `${nameOf(index)}: ${red(from)} → ${bold(green(to))}`;
      }),
    ].join('  ');

    let room = this.#width === undefined ? Infinity : this.#width - stringWidth(line) - 3;
    for (const [place, index] of others.entries()) {
      const text = `${place ? ' ' : '  '}${plain(index)}`;
      if (this.#width !== undefined && (room -= stringWidth(text)) < 0)
        return [...this.#heading(snapshot), `${line} ${dim('…')}`];
      line += op === 'u' ? dim(text) : paint(text);
    }
    return [...this.#heading(snapshot), line];
  }

  #heading(snapshot: Snapshot): string[] {
    if (!this.#withHeadings || snapshot.id === this.#snapshotId) return [];
    const gap = this.#snapshotId === undefined ? [] : [''];
    this.#snapshotId = snapshot.id;
    return [...gap, commitHeading(snapshot, this.colors)];
  }

  #namingOf(table: Table): number[] {
    const placeOf = ({ id }: Column): number => table.columns.findIndex((column) => column.id === id);
    if (!this.#naming.has(table)) this.#naming.set(table, namingColumns(table).map(placeOf));
    return this.#naming.get(table)!;
  }

  #cut(text: string, from = 0): string {
    if (this.#width === undefined || (from === 0 && text.length <= LONGEST_CELL)) return text;
    const piece = text.slice(from, from + LONGEST_CELL).replace(/^[\udc00-\udfff]|[\ud800-\udbff]$/g, '');
    return `${from ? '…' : ''}${piece}${from + LONGEST_CELL < text.length ? '…' : ''}`;
  }

  /** Two long values that begin alike must not be cut to the same text. */
  #cutAtDifference(before: string, after: string): [string, string] {
    let same = 0;
    while (same < before.length && before[same] === after[same]) same++;
    const from =
      same > LONGEST_CELL - LEAD_IN && Math.max(before.length, after.length) > LONGEST_CELL ? same - LEAD_IN : 0;
    return [this.#cut(before, from), this.#cut(after, from)];
  }
}
