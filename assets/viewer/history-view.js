/** @import { History, HistoryEntry } from '../../src/viewer/table-rows.js' */
/** @import { Failure } from './api.js' */
/** @import { Place } from './place.js' */
import { ask, rowParameters } from './api.js';
import { describeCells } from './cells.js';
import { byId, el, failure, fill, notice, waiting, within } from './dom.js';
import { counted, tableName, visible } from './format.js';
import { entryOf } from './history-entry.js';
import { currentPlace, go, linkTo, parsed } from './place.js';

/**
 * @typedef {object} Subject A row, as the address names it.
 * @property {string} schema
 * @property {string} table
 * @property {Record<string, string>} cells
 * @property {string} [digest]
 * @property {string} [rowid]
 * @property {number} [id] The snapshot, unless it is the open commit's.
 * @property {boolean} [removed]
 */

/** @type {Record<NonNullable<History['caveat']>, string>} */
const CAVEATS = {
  shared: 'Several rows have had this key at the same time, so these changes are not all of one row.',
  ambiguous: 'The link fits several rows. This is the history of one of them.',
  cut: 'The row was renumbered too often to follow it to both ends. Give the table a key to see the rest.',
  missing: 'The row is not in the snapshot that the link names, which may have expired.',
};

/** A row's history, in a panel over the commit or the table. */
export class HistoryView {
  #dialog = byId('history');
  /** @type {string | undefined} */
  #shown;
  /** Draws what has been loaded, for the address as it is now. */
  #draw = () => {};

  constructor() {
    this.#dialog.addEventListener('close', () => {
      if (!this.#dialog.open && currentPlace().row) go({ ...currentPlace(), row: undefined, field: undefined });
    });
    this.#dialog.addEventListener('click', ({ target, clientX }) => {
      if (target === this.#dialog && clientX < this.#dialog.getBoundingClientRect().left) this.#dialog.close();
    });
  }

  get hasPassingFailure() {
    return this.#dialog.open && !!within(this.#dialog, '.passing');
  }

  forget() {
    this.#shown = undefined;
  }

  /** @param {Place} place */
  show({ commit, row }) {
    const shown = row && `${commit} ${row}`;
    if (!row) {
      this.forget();
      fill(this.#dialog);
      return this.#dialog.close();
    }
    if (shown === this.#shown) return this.#draw();
    this.#shown = shown;
    /** @type {Subject | undefined} */
    const subject = typeof parsed(row)?.table === 'string' ? { cells: {}, ...parsed(row) } : undefined;
    const close = el('button', { class: 'button', type: 'button', onclick: () => this.#dialog.close() }, 'Close');
    const [body, end] = [el('div'), el('div', { class: 'end' })];
    fill(this.#dialog, el('header', {}, el('div', {}, subject && headingOf(subject)), close), body, end);
    if (!this.#dialog.open) this.#dialog.showModal();
    /** @type {History | undefined} */
    let history;
    const draw = (this.#draw = () => void (history && fill(body, timelineOf(history, currentPlace()))));
    if (!subject) return fill(end, notice('This link names no row.', 'Close this, and choose a row.'));

    const { schema, table, id = commit, removed } = subject;
    /** @param {number} page */
    const load = async (page) => {
      fill(end, waiting('Reading the retained commits…'));
      try {
        const loaded = await ask('history', {
          schema,
          table,
          id,
          ...rowParameters(subject),
          removed: removed ? 1 : undefined,
          page,
        });
        history = { ...loaded, changes: [...(history?.changes ?? []), ...loaded.changes] };
        draw();
        const later = el(
          'button',
          { class: 'button', type: 'button', onclick: () => load(page + 1) },
          'Show later changes',
        );
        fill(end, loaded.more ? later : el('p', { class: 'quiet' }, closingOf(history)));
        if (!page) within(body, '[aria-current].entry')?.scrollIntoView({ block: 'nearest' });
      } catch (error) {
        fill(end, failure(/** @type {Failure} */ (error)));
      }
    };
    void load(0);
  }
}

/** @param {Subject} subject */
function headingOf(subject) {
  const name = describeCells(subject.cells ?? {});
  return [
    el('p', { class: 'quiet' }, `History of one row in ${tableName(subject)}`),
    el('h2', {}, el('bdi', {}, name || 'A row')),
  ];
}

/** @param {History} history */
function closingOf({ changes, key, caveat }) {
  if (caveat === 'missing') return '';
  if (!changes.length) return 'No retained commit has changed this row.';
  if (key.length) return caveat ? '' : 'That is every change of this row that the lake retains.';
  return [
    'The table has no key in the settings, so the row was followed from one update to the next.',
    'A row that is removed, and added again with other values, may count as another.',
  ].join(' ');
}

/** @param {HistoryEntry} entry */
const changedNames = ({ columns, row }) => row.changed.map((index) => columns[index].name);

/**
 * @param {History} history
 * @param {Place} place
 */
function timelineOf({ changes, caveat, oldest_snapshot_id }, place) {
  const { field } = place;
  const names = changes.flatMap(changedNames);
  const fields = [...new Set(field === undefined ? names : [...names, field])].map((name) =>
    el(
      'a',
      {
        class: 'button changed',
        href: linkTo({ ...place, field: name === field ? undefined : name }),
        'aria-current': name === field && 'true',
        'data-focus': `field ${name}`,
      },
      el('bdi', {}, visible(name)),
      ' ',
      el('b', {}, counted(names.filter((other) => other === name).length, 'time')),
    ),
  );
  const [first] = changes;
  const isOlder = oldest_snapshot_id > 0 && caveat !== 'missing' && (first?.row.op !== 'c' || first.is_rename);
  const shown = changes.filter(
    (entry) => field === undefined || entry.row.op !== 'u' || entry.doubt || changedNames(entry).includes(field),
  );
  return [
    fields.length > 0 &&
      el(
        'nav',
        { class: 'columns', 'aria-label': 'Changed columns' },
        el('span', { class: 'quiet' }, 'Changed'),
        fields,
      ),
    caveat && el('p', { class: 'caution' }, CAVEATS[caveat]),
    isOlder &&
      el(
        'p',
        { class: 'caution' },
        `The row is older than snapshot ${oldest_snapshot_id}, the oldest that is retained. Who added or changed it until then is unknown.`,
      ),
    el(
      'ol',
      { class: 'timeline' },
      shown.map((entry) => entryOf(entry, place)),
    ),
  ];
}
