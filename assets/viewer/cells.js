/** @import { CellDetail } from '../../src/viewer/cell-detail.js' */
/** @import { GridRow } from '../../src/viewer/grid.js' */
import { el } from './dom.js';
import { visible } from './format.js';

/**
 * @param {string | null} text
 * @param {CellDetail | null | undefined} detail
 */
function valueOf(text, detail) {
  if (text === null || (!text && !detail?.label))
    return el('span', { class: 'absent' }, text === null ? 'NULL' : 'empty');
  if (!detail) return el('bdi', { class: 'value' }, visible(text));
  const [head, changed, tail] = detail.text.map(visible);
  return el(
    'span',
    { class: 'value detailed' },
    el('bdi', {}, head, changed && el('mark', {}, changed), tail),
    !!detail.label && [' ', el('small', {}, detail.label)],
  );
}

/**
 * A row's cell: its value, or the old and the new one if it changed.
 * @param {GridRow} row
 * @param {number} index
 */
export function cellOf({ before, after, changed, details }, index) {
  const [old, now] = details[index] ?? [];
  if (!before || !after || !changed.includes(index))
    return valueOf((after ?? before)?.[index] ?? null, after ? now : old);
  return [
    el('del', {}, valueOf(before[index], old)),
    // Excerpts are easier to compare one above the other.
    old?.text.join('').includes('…') && el('br'),
    el('span', { class: 'arrow' }, '→'),
    el('ins', {}, valueOf(after[index], now)),
  ];
}

/**
 * What names a row in the address.
 * @param {GridRow} row
 */
export const nameOf = ({ identity, digest, rowid }) => ({ cells: identity ?? {}, digest, rowid });

/** @param {Record<string, string>} cells */
export const describeCells = (cells) =>
  visible(
    Object.entries(cells)
      .map(([column, json]) => `${column} = ${json}`)
      .join(', '),
  );
