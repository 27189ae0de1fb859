/** @import { GridColumn, GridRow } from '../../src/viewer/grid.js' */
/** @import { Child } from './dom.js' */
/** @import { Destination } from './place.js' */
import { cellOf } from './cells.js';
import { el, within } from './dom.js';
import { kindOf, number, signOf, visible } from './format.js';
import { go, linkTo } from './place.js';

/** A wider table has the columns of interest moved to the front. */
const MOST_COLUMNS_IN_VIEW = 8;

/** @param {GridColumn} column */
const classOf = ({ kind, naming }) => `${kind === 'number' ? 'number' : ''} ${naming ? 'naming' : ''}`;

/**
 * A page of rows. The columns that name a row come first, and stay in view.
 * @template {GridRow} Row
 * @param {{
 *   columns: GridColumn[],
 *   rows: Row[],
 *   foremost: number[],
 *   historyOf: (row: Row) => Destination,
 *   note?: { title: string, of: (row: Row) => Child },
 * }} content `foremost` are the indexes of the columns of interest.
 */
export function gridOf({ columns, rows, foremost, historyOf, note }) {
  const naming = [...columns.keys()].filter((index) => columns[index].naming);
  const others = [...new Set([...(columns.length > MOST_COLUMNS_IN_VIEW ? foremost : []), ...columns.keys()])].filter(
    (index) => !naming.includes(index),
  );
  /** @param {number} index */
  const headOf = (index) => {
    const { name, type } = columns[index];
    // Only a whole column of bytes is shown in hex.
    const told = /\b(?:BLOB|GEOMETRY)\b/.test(type) && /[([]/.test(type) ? `bytes in base64: ${type}` : type;
    return el(
      'th',
      { class: classOf(columns[index]), scope: 'col' },
      el('bdi', {}, visible(name)),
      el('small', { title: told }, visible(told)),
    );
  };
  const lines = rows.map((row, line) => {
    const history = historyOf(row);
    /** @param {number} index */
    const cell = (index) =>
      el(
        'td',
        { class: `${classOf(columns[index])} ${row.changed.includes(index) ? 'differs' : ''}` },
        cellOf(row, index),
      );
    /** @param {Event} event */
    const onclick = ({ target }) =>
      // Dragging over a cell to copy it is no click.
      getSelection()?.isCollapsed && !(/** @type {Element} */ (target).closest('a')) && go(history);
    return el(
      'tr',
      { class: kindOf(row.op)?.name, onclick },
      el('td', { class: 'mark' }, signOf(row.op)),
      naming.map(cell),
      note && el('td', {}, note.of(row)),
      others.map(cell),
      el(
        'td',
        { class: 'more' },
        el('a', { href: linkTo(history), tabindex: line ? -1 : 0, 'data-focus': `row ${line}` }, 'History'),
      ),
    );
  });
  const head = el(
    'tr',
    {},
    el('th', { class: 'mark', 'aria-label': 'Change' }),
    naming.map(headOf),
    note && el('th', { scope: 'col' }, note.title),
    others.map(headOf),
    el('th', { class: 'more', 'aria-label': 'History' }),
  );
  return el('div', { class: 'grid' }, el('table', {}, el('thead', {}, head), el('tbody', {}, lines)));
}

/**
 * Call it once a grid is on the page. It pins the naming columns, and scrolls to where the last page was, or else to
 * the first changed cell.
 * @param {HTMLElement} grid
 * @param {number | undefined} scrollLeft
 */
export function settle(grid, scrollLeft) {
  let left = 0;
  for (const [index, head] of [...grid.querySelectorAll('th.mark, th.naming')].entries()) {
    const { width } = head.getBoundingClientRect();
    // A key of many columns must leave room for the others.
    if (index > 1 && left + width > grid.clientWidth / 2) break;
    for (const cell of /** @type {NodeListOf<HTMLElement>} */ (
      grid.querySelectorAll(`tr > :nth-child(${index + 1})`)
    )) {
      cell.classList.add('pinned');
      cell.style.left = `${left}px`;
    }
    left += width;
  }
  const changed = within(grid, 'td.differs:not(.pinned)');
  const room = grid.clientWidth - (within(grid, 'th.more')?.offsetWidth ?? 0);
  const isOutOfSight = changed && changed.offsetLeft + changed.offsetWidth > room;
  grid.scrollLeft = scrollLeft ?? (isOutOfSight ? changed.offsetLeft - left : 0);
}

/**
 * @param {Destination} here
 * @param {{ page: number, pageRows: number, shown: number, count: number }} paging `page` counts from 1.
 * @param {Child} [remark]
 */
export function pagerOf(here, { page, pageRows, shown, count }, remark) {
  const lastPage = Math.ceil(count / pageRows);
  /** @type {(label: string, to: number, rel?: string) => HTMLElement} */
  const link = (label, to, rel) => {
    const isOpen = to !== page && to >= 1 && to <= lastPage;
    const href = isOpen && linkTo({ ...here, page: to });
    return el('a', { class: 'button', rel, href, 'aria-disabled': !isOpen && 'true', 'data-focus': label }, label);
  };
  const first = (page - 1) * pageRows;
  const [from, to, all] = [first + 1, first + shown, count].map(number);
  return el(
    'footer',
    { class: 'pager' },
    el('span', { class: 'quiet' }, `Rows ${from}–${to} of ${all}`),
    el('span', { class: 'remark' }, remark),
    lastPage > 1 && [
      link('First', 1),
      link('Previous', page - 1, 'prev'),
      link('Next', page + 1, 'next'),
      link('Last', lastPage),
    ],
  );
}

/**
 * Asks for the page in the address, or for the last if that lies beyond it.
 * @template {{ count: number | null }} Answer
 * @param {string | undefined} wanted
 * @param {(answer: Answer) => number} pageRowsOf
 * @param {(page: number) => Promise<Answer>} askFor It counts pages from 0.
 */
export async function pageOf(wanted, pageRowsOf, askFor) {
  const page = Math.min(Math.max(1, parseInt(wanted ?? '') || 1), 1e9);
  const answer = await askFor(page - 1);
  const lastPage = Math.max(1, Math.ceil((answer.count ?? 0) / pageRowsOf(answer)));
  return page > lastPage ? { page: lastPage, answer: await askFor(lastPage - 1) } : { page, answer };
}
