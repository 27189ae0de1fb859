/** @import { CommitHeader, CommitSummary } from '../../src/read/commits.js' */
/** @import { GridColumn, GridRow } from '../../src/viewer/grid.js' */
/** @import { PartView } from '../../src/viewer/open-commit.js' */
/** @import { Answers } from './api.js' */
/** @import { Destination, Place } from './place.js' */
import { ask } from './api.js';
import { byId, el, failure, fill, notice, waiting } from './dom.js';
import {
  cellOf,
  countBadges,
  factsOf,
  kindOf,
  KINDS,
  number,
  signOf,
  tableName,
  titleOf,
  total,
  visible,
} from './format.js';
import { go, linkTo } from './place.js';

/** @typedef {Answers['commit']} Commit */

/** One commit: who, when and why, and a page of its rows. */
export class CommitView {
  /** @type {Commit | undefined} */
  #commit;
  /** @type {string | undefined} */
  #shownLink;
  #turn = Promise.resolve();

  /**
   * `listed` is what the list knows of the commit, which shows while the rest is worked out.
   * @param {Place} place
   * @param {CommitHeader} [listed]
   */
  show({ commit, table, part, kind, page }, listed) {
    const place = { commit, table, part, kind, page };
    const link = linkTo(place);
    if (link === this.#shownLink) return;
    this.#shownLink = link;
    if (String(this.#commit?.snapshot_id) !== commit) {
      fill(byId('commit'), listed && headerOf(listed), waiting('Working out what this commit changed…'));
    }
    // One question at a time, so that running down the list leaves the server no queue of commits passed over.
    this.#turn = this.#turn.then(async () => {
      if (link !== this.#shownLink) return;
      const content = await this.#contentOf(place).catch((error) => [listed && headerOf(listed), failure(error)]);
      if (link === this.#shownLink) fill(byId('commit'), content);
    });
  }

  /** Shows a failed commit again, once the lake is back. */
  forget() {
    if (byId('commit').querySelector('[role=alert]')) this.#shownLink = undefined;
  }

  /** @param {Place} place */
  async #contentOf(place) {
    if (!this.#commit || String(this.#commit.snapshot_id) !== place.commit)
      this.#commit = await ask('commit', { id: place.commit });
    const commit = this.#commit;
    document.title = `${titleOf(commit)} · lakewake`;
    const top = [headerOf(commit), shapesOf(commit)];
    if (!commit.parts.length) return [top, whyNoRows(commit)];

    const named = commit.parts.filter((part) => tableName(part) === place.table);
    const part = named[Number(place.part ?? 0)] ?? commit.parts[0];
    const kind = KINDS.find(({ name }) => name === place.kind && part[name]);
    const count = kind ? part[kind.name] : total(part);
    const lastPage = Math.ceil(count / commit.page_rows);
    const page = Math.min(Math.max(1, parseInt(place.page ?? '') || 1), lastPage);
    const rows = await ask('rows', {
      id: place.commit,
      part: commit.parts.indexOf(part),
      op: kind?.op,
      page: page - 1,
    });
    const here = { ...placeOf(commit, part), kind: kind?.name, page: page > 1 ? page : undefined };
    const first = (page - 1) * commit.page_rows;
    return [
      top,
      el('div', { class: 'toolbar' }, tabsOf(commit, part), kindsOf(part, here)),
      gridOf(part, rows, here),
      pagerOf(`Rows ${number(first + 1)}–${number(first + rows.length)} of ${number(count)}`, here, page, lastPage),
    ];
  }
}

/**
 * A name has two parts if its old rows do not fit its new columns.
 * @param {Commit} commit
 * @param {PartView} part
 */
function placeOf(commit, part) {
  const index = commit.parts.filter((other) => tableName(other) === tableName(part)).indexOf(part);
  return { commit: commit.snapshot_id, table: tableName(part), part: index || undefined };
}

/**
 * @param {string} label
 * @param {() => string} textOf
 * @param {string} [title]
 */
function copyButton(label, textOf, title) {
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(textOf());
      button.textContent = 'Copied';
      setTimeout(() => (button.textContent = label), 1500);
    } catch {
      // Browsers offer the clipboard only on loopback and HTTPS.
      prompt('Copy this:', textOf());
    }
  };
  const button = el('button', { class: 'button', type: 'button', 'data-focus': label, title, onclick: copy }, label);
  return button;
}

/** @param {CommitHeader & Partial<Commit>} commit */
function headerOf(commit) {
  const undo = `lakewake undo ${commit.snapshot_id}`;
  return el(
    'header',
    {},
    el('div', {}, el('h1', {}, el('bdi', {}, titleOf(commit))), factsOf(commit)),
    el(
      'div',
      { class: 'actions' },
      copyButton('Copy link', () => location.href),
      !!commit.parts?.length &&
        copyButton('Copy undo command', () => undo, `${undo} prints the SQL that reverses this commit`),
    ),
  );
}

/** @param {CommitSummary} commit */
function shapesOf({ tables, snapshot_id, previous_snapshot_id }) {
  const tags = tables.flatMap((table) =>
    table.column_changes.map((phrase) => el('li', { class: 'tag shape' }, `${tableName(table)}: ${visible(phrase)}`)),
  );
  if (previous_snapshot_id !== null && previous_snapshot_id < snapshot_id - 1) {
    tags.push(el('li', { class: 'tag' }, `Includes the expired snapshots after ${previous_snapshot_id}`));
  }
  return tags.length > 0 && el('ul', { class: 'shapes' }, tags);
}

/** @param {CommitSummary} commit */
function whyNoRows({ snapshot_id, previous_snapshot_id, maintenance }) {
  if (snapshot_id === 0) return notice('The lake was created', 'It had no tables yet.');
  if (previous_snapshot_id === null)
    return notice('The oldest retained snapshot', 'What came before has expired, so its changes are unknown.');
  if (maintenance) return notice('Maintenance', 'Rows moved between files, and none changed.');
  return notice('No row changed', 'Every selected table has the same rows as before.');
}

/**
 * @param {Commit} commit
 * @param {PartView} shown
 */
function tabsOf(commit, shown) {
  const tabs = commit.parts.map((part, index) =>
    el(
      'a',
      { href: linkTo(placeOf(commit, part)), 'aria-current': part === shown && 'true', 'data-focus': `table ${index}` },
      el('bdi', {}, tableName(part)),
      countBadges(part),
    ),
  );
  return el('nav', { class: 'tabs', 'aria-label': 'Tables' }, tabs);
}

/**
 * @param {PartView} part
 * @param {Destination} here
 */
function kindsOf(part, here) {
  /** @type {(kind: string | undefined, count: number) => HTMLElement} */
  const link = (kind, count) =>
    el(
      'a',
      {
        class: `button ${kind ?? ''}`,
        href: count > 0 && linkTo({ ...here, kind, page: undefined }),
        'aria-current': kind === here.kind && 'true',
        'aria-disabled': count === 0 && 'true',
        'data-focus': `kind ${kind}`,
      },
      el('b', {}, number(count)),
      ` ${kind ?? 'in all'}`,
    );
  return el(
    'nav',
    { class: 'kinds', 'aria-label': 'Kinds of change' },
    link(undefined, total(part)),
    KINDS.map(({ name }) => link(name, part[name])),
  );
}

/**
 * @param {PartView} part
 * @param {GridRow[]} rows
 * @param {Destination} here
 */
function gridOf({ schema, table, columns }, rows, here) {
  /** @param {GridColumn} column */
  const classOf = ({ kind, naming }) => `${kind === 'number' ? 'number' : ''} ${naming ? 'naming' : ''}`;
  const heads = columns.map((column) =>
    el(
      'th',
      { class: classOf(column), scope: 'col' },
      el('bdi', {}, visible(column.name)),
      el('small', { title: column.type }, visible(column.type)),
    ),
  );
  const lines = rows.map((row, line) => {
    const history = row.identity && { ...here, row: JSON.stringify({ schema, table, cells: row.identity }) };
    return el(
      'tr',
      {
        class: kindOf(row.op).name,
        // Dragging over a cell to copy it is no click.
        onclick: () => history && getSelection()?.isCollapsed && go(history),
      },
      el('td', { class: 'mark' }, signOf(row.op)),
      columns.map((column, index) =>
        el('td', { class: `${classOf(column)} ${row.changed.includes(index) ? 'differs' : ''}` }, cellOf(row, index)),
      ),
      el(
        'td',
        { class: 'more' },
        history && el('a', { href: linkTo(history), tabindex: line ? -1 : 0, 'data-focus': `row ${line}` }, 'History'),
      ),
    );
  });
  const head = el(
    'tr',
    {},
    el('th', { class: 'mark', 'aria-label': 'Change' }),
    heads,
    el('th', { class: 'more', 'aria-label': 'History' }),
  );
  return el('div', { class: 'grid' }, el('table', {}, el('thead', {}, head), el('tbody', {}, lines)));
}

/**
 * @param {string} text
 * @param {Destination} here
 * @param {number} page
 * @param {number} lastPage
 */
function pagerOf(text, here, page, lastPage) {
  /** @type {(label: string, to: number, rel?: string) => HTMLElement} */
  const link = (label, to, rel) => {
    const isOpen = to !== page && to >= 1 && to <= lastPage;
    const href = isOpen && linkTo({ ...here, page: to });
    return el('a', { class: 'button', rel, href, 'aria-disabled': !isOpen && 'true', 'data-focus': label }, label);
  };
  const links = [
    link('First', 1),
    link('Previous', page - 1, 'prev'),
    link('Next', page + 1, 'next'),
    link('Last', lastPage),
  ];
  return el('footer', { class: 'pager' }, el('span', { class: 'quiet' }, text), lastPage > 1 && links);
}
