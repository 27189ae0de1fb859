/** @import { Change, Failure } from './api.js' */
/** @import { Place } from './place.js' */
import { ask } from './api.js';
import { byId, el, failure, fill, notice, waiting } from './dom.js';
import { cellOf, factsOf, signOf, tableName, titleOf, visible } from './format.js';
import { currentPlace, go, linkTo } from './place.js';

/** @typedef {{ schema: string, table: string, cells: Record<string, string> }} Subject */

/** A row's history, in a panel over the commit. */
export class HistoryView {
  #dialog = byId('history');
  /** @type {string | undefined} */
  #shown;

  constructor() {
    this.#dialog.addEventListener('close', () => {
      if (!this.#dialog.open && currentPlace().row) go({ ...currentPlace(), row: undefined });
    });
    this.#dialog.addEventListener('click', ({ target, clientX }) => {
      if (target === this.#dialog && clientX < this.#dialog.getBoundingClientRect().left) this.#dialog.close();
    });
  }

  /** @param {Place} place */
  async show({ commit, row }) {
    const shown = row && `${commit} ${row}`;
    if (shown === this.#shown) return;
    this.#shown = shown;
    if (!row) return this.#dialog.close();
    const subject = parseRow(row);
    const close = el('button', { class: 'button', type: 'button', onclick: () => this.#dialog.close() }, 'Close');
    const list = el('ol', { class: 'timeline' });
    const end = el('p', { class: 'quiet' });
    fill(this.#dialog, el('header', {}, el('div', {}, subject && headingOf(subject)), close), list, end);
    if (!this.#dialog.open) this.#dialog.showModal();
    if (!subject) return fill(end, notice('This link names no row.', 'Close this, and choose a row.'));

    /** @param {number} page */
    const load = async (page) => {
      fill(end, waiting('Reading the retained commits…'));
      try {
        const { changes, more } = await ask('history', {
          ...subject,
          cells: JSON.stringify(subject.cells),
          id: commit,
          page,
        });
        list.append(...changes.map(entryOf));
        const later = el(
          'button',
          { class: 'button', type: 'button', onclick: () => load(page + 1) },
          'Show later changes',
        );
        fill(end, more ? later : 'That is every change of this row that the lake retains.');
      } catch (error) {
        fill(end, failure(/** @type {Failure} */ (error)));
      }
    };
    await load(0);
  }
}

/**
 * @param {string} text
 * @returns {Subject | undefined}
 */
function parseRow(text) {
  try {
    const { schema, table, cells } = JSON.parse(text);
    return Object.keys(cells).length ? { schema, table, cells } : undefined;
  } catch {
    return undefined;
  }
}

/** @param {Subject} subject */
function headingOf(subject) {
  const name = Object.entries(subject.cells).map(([column, json]) => `${column} = ${json}`);
  return [
    el('p', { class: 'quiet' }, `History in ${tableName(subject)}`),
    el('h2', {}, el('bdi', {}, visible(name.join(', ')))),
  ];
}

/** @param {Change} change */
function entryOf({ commit, columns, row }) {
  const indexes = row.op === 'u' ? row.changed : [...columns.keys()];
  return el(
    'li',
    {},
    signOf(row.op),
    el('h3', {}, el('a', { href: linkTo({ commit: commit.snapshot_id }) }, el('bdi', {}, titleOf(commit)))),
    factsOf(commit),
    el(
      'dl',
      {},
      indexes.map((index) => [
        el('dt', {}, el('bdi', {}, visible(columns[index].name))),
        el('dd', {}, cellOf(row, index)),
      ]),
    ),
  );
}
