/** @import { Hits, ListedTable } from '../../src/viewer/lists.js' */
/** @import { Child } from './dom.js' */
/** @import { Destination, Place } from './place.js' */
/** @import { Tables } from './tables.js' */
import { ask } from './api.js';
import { byId, chip, el, failure, fill, notice, within } from './dom.js';
import { counted, shortName, tableName, visible } from './format.js';
import { currentPlace, go, linkTo } from './place.js';

const TYPING_PAUSE_MS = 200;

/**
 * @param {Destination} destination
 * @param {string} title
 * @param {string} detail
 */
function entry(destination, title, detail, isCurrent = false) {
  const attributes = {
    href: linkTo(destination),
    'aria-current': isCurrent && 'true',
    'data-focus': `${title} ${detail}`,
  };
  return el('li', {}, el('a', attributes, el('bdi', {}, title), el('span', { class: 'quiet' }, detail)));
}

/**
 * @param {ListedTable[]} tables
 * @param {Place} place
 */
function tableEntries(tables, place) {
  return tables.map((table, index) => {
    const name = tableName(table);
    const part = tables
      .slice(0, index)
      .filter((other) => other.schema !== table.schema && tableName(other) === name).length;
    const isCurrent = place.commit === undefined && place.table === name && Number(place.part ?? 0) === part;
    return entry(
      { table: name, part: part || undefined },
      shortName(table),
      counted(table.columns, 'column'),
      isCurrent,
    );
  });
}

/**
 * @param {Hits} hits
 * @param {Place} place
 */
function hitsOf({ tables, columns, authors, more }, place) {
  /** @type {(title: string, entries: HTMLElement[]) => Child} */
  const group = (title, entries) =>
    entries.length > 0 && [el('h2', {}, title), el('ul', { 'aria-label': title }, entries)];
  return [
    group('Tables', tableEntries(tables, place)),
    group(
      'Columns',
      columns.map((hit) => entry({ table: tableName(hit), column: hit.column }, visible(hit.column), shortName(hit))),
    ),
    group(
      'Authors',
      authors.map(({ author, commits }) =>
        entry({ ...place, q: undefined, side: undefined, author }, visible(author), counted(commits, 'commit')),
      ),
    ),
    more && el('p', { class: 'list-end' }, 'There are more. Type on to narrow them down.'),
    el('h2', {}, 'Commits'),
  ];
}

/** The search box, what it finds, and the list of tables. The commits below them are a `CommitList`. */
export class Side {
  #box = byId('query');
  #tables;
  /** @type {{ q: string, hits: Promise<Hits> } | undefined} */
  #search;
  #drawings = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #pause;

  /** @param {Tables} tables */
  constructor(tables) {
    this.#tables = tables;
    this.#box.addEventListener('input', () => {
      clearTimeout(this.#pause);
      this.#pause = setTimeout(() => this.#find(), TYPING_PAUSE_MS);
    });
    byId('find').addEventListener('submit', (event) => {
      event.preventDefault();
      this.#find({ opensId: true });
    });
  }

  get hasPassingFailure() {
    return !!within(byId('hits'), '.passing');
  }

  forget() {
    this.#search = undefined;
  }

  /** @param {Place} place */
  async show(place) {
    const { q, author, touching } = place;
    const listsTables = place.side === 'tables' && !q;
    if (!this.#pause && this.#box.value.trim() !== (q ?? '')) this.#box.value = q ?? '';
    /** @type {(label: string, side?: string) => HTMLElement} */
    const tab = (label, side) =>
      el(
        'a',
        {
          href: linkTo({ ...place, side, q: side ? undefined : q }),
          'aria-current': !!side === listsTables && 'true',
          'data-focus': label,
        },
        label,
      );
    fill(byId('side-tabs'), tab('Commits'), tab('Tables', 'tables'));
    fill(
      byId('side-filters'),
      !listsTables && [
        author !== undefined && chip(`By ${visible(author)}`, linkTo({ ...place, author: undefined })),
        touching !== undefined && chip(`In ${touching}`, linkTo({ ...place, touching: undefined })),
      ],
    );
    byId('commit-list').hidden = listsTables;
    const drawing = ++this.#drawings;
    const content = await (q ? this.#hitsFor(q, place) : listsTables ? this.#allTables(place) : undefined)?.catch(
      failure,
    );
    if (drawing === this.#drawings) fill(byId('hits'), content);
  }

  /**
   * @param {string} q
   * @param {Place} place
   */
  async #hitsFor(q, place) {
    if (this.#search?.q !== q) this.#search = { q, hits: ask('search', { q }) };
    return hitsOf(await this.#search.hits, place);
  }

  /** @param {Place} place */
  async #allTables(place) {
    const tables = await this.#tables.all();
    if (!tables.length) return notice('No table', 'The lake has none that the settings select.');
    return el('ul', { 'aria-label': 'Tables' }, tableEntries(tables, place));
  }

  #find({ opensId = false } = {}) {
    clearTimeout(this.#pause);
    this.#pause = undefined;
    const [text, place] = [this.#box.value.trim(), currentPlace()];
    const [, id] = (opensId && /^#?(\d{1,12})$/.exec(text)) || [];
    if (id) {
      this.#box.value = '';
      this.#box.blur();
      go({ commit: id, q: undefined, side: undefined, author: undefined, touching: undefined });
    }
    // Each letter would otherwise be a step of the Back button.
    else go({ ...place, q: text || undefined }, { replace: place.q !== undefined });
  }
}
