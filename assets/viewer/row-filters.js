/** @import { Filter } from '../../src/read/rows/conditions.js' */
/** @import { GridColumn } from '../../src/viewer/grid.js' */
/** @import { Child } from './dom.js' */
/** @import { Destination, Place } from './place.js' */
import { chip, el } from './dom.js';
import { visible } from './format.js';
import { go, linkTo, parsed } from './place.js';

/** @type {Record<Filter[1], string>} */
const OPERATORS = {
  '=': '=',
  '!=': '≠',
  '<': '<',
  '<=': '≤',
  '>': '>',
  '>=': '≥',
  contains: 'contains',
  'is null': 'is NULL',
  'is not null': 'is not NULL',
};

/**
 * The server refuses an address whose filters are malformed, and says so.
 * @param {Place} place
 * @returns {Filter[]}
 */
function filtersOf({ where }) {
  const filters = parsed(where);
  return Array.isArray(filters)
    ? filters.filter(Array.isArray).map((filter) => /** @type {Filter} */ (filter.map(String)))
    : [];
}

/**
 * The indexes of the columns that the address names.
 * @param {GridColumn[]} columns
 * @param {Place} place
 */
export function filteredColumns(columns, place) {
  return [place.column, ...filtersOf(place).map(([name]) => name)]
    .map((wanted) => columns.findIndex(({ name }) => name === wanted))
    .filter((index) => index >= 0);
}

/**
 * A box for a value in any column, a form for a filter on one, and the filters in force.
 * @param {GridColumn[]} columns
 * @param {Place} place
 * @param {Child} [moreChips]
 */
export function filterBarOf(columns, place, moreChips) {
  const filters = filtersOf(place);
  /** @type {(filters: Filter[]) => Destination} */
  const withFilters = (all) => ({ ...place, page: undefined, where: all.length ? JSON.stringify(all) : undefined });
  const textBox = { autocomplete: 'off', maxlength: 1000 };

  const value = el('input', {
    ...{ ...textBox, type: 'search', value: place.value, 'data-focus': 'value' },
    ...{ placeholder: 'Find a value', 'aria-label': 'Find a value in any column' },
  });
  const findValue = () =>
    go({ ...place, page: undefined, everywhere: undefined, value: value.value.trim() || undefined });
  value.addEventListener('input', () => value.value || findValue());

  const column = el(
    'select',
    { 'aria-label': 'Column', 'data-focus': 'column' },
    columns.map(({ name }) => el('option', { value: name, selected: name === place.column && '' }, visible(name))),
  );
  const text = el('input', {
    ...textBox,
    'aria-label': 'Value to compare with',
    placeholder: 'value',
    'data-focus': 'text',
  });
  const operator = el(
    'select',
    { 'aria-label': 'Comparison' },
    Object.entries(OPERATORS).map(([name, label]) => el('option', { value: name }, label)),
  );
  operator.addEventListener('change', () => (text.disabled = operator.value.startsWith('is')));
  const addFilter = () =>
    go(
      withFilters([
        ...filters,
        [column.value, /** @type {Filter[1]} */ (operator.value), text.disabled ? '' : text.value],
      ]),
    );

  /** @type {(submit: () => void, ...children: Child[]) => HTMLElement} */
  const form = (submit, ...children) =>
    el('form', { onsubmit: (event) => (event.preventDefault(), submit()) }, children);
  return el(
    'div',
    { class: 'filters' },
    form(findValue, value),
    columns.length > 0 &&
      form(addFilter, column, operator, text, el('button', { class: 'button', 'data-focus': 'add' }, 'Filter')),
    filters.map(([name, compare, given], index) =>
      chip(visible(`${name} ${OPERATORS[compare]} ${given}`.trim()), linkTo(withFilters(filters.toSpliced(index, 1)))),
    ),
    moreChips,
  );
}
