/** @import { GridColumn } from '../../src/viewer/grid.js' */
/** @import { ListedTable } from '../../src/viewer/lists.js' */
/** @import { Found, FoundRow } from '../../src/viewer/table-rows.js' */
/** @import { Place } from './place.js' */
/** @import { Tables } from './tables.js' */
import { ask } from './api.js';
import { nameOf } from './cells.js';
import { copyButton } from './commit-header.js';
import { el, failure, notice, waiting } from './dom.js';
import { counted, shortTime, tableName, titleOf, visible } from './format.js';
import { gridOf, pageOf, pagerOf } from './grid.js';
import { linkTo } from './place.js';
import { filterBarOf, filteredColumns } from './row-filters.js';

/** One table: the rows that it has now, or has lost, and the way to each one's history. */
export class TableView {
  /** @type {{ name?: string, columns: GridColumn[] }} The form keeps these through a filter that is refused. */
  #shown = { columns: [] };
  #tables;
  #refresh;

  /**
   * @param {Tables} tables
   * @param {() => void} refresh
   */
  constructor(tables, refresh) {
    this.#tables = tables;
    this.#refresh = refresh;
  }

  forget() {
    this.#shown = { columns: [] };
  }

  /** @param {Place} place */
  placeholder({ table }) {
    if (table === this.#shown.name) return undefined;
    this.forget();
    return waiting('Reading the table…');
  }

  /** @param {Place} place */
  async contentOf(place) {
    const listed = await this.#tables.named(place.table, place.part);
    document.title = `${tableName(listed)} · lakewake`;
    const { value, where: filters, everywhere, removed } = place;
    const query = { schema: listed.schema, table: listed.table, value, filters, everywhere, removed };
    const found = await pageOf(
      place.page,
      (/** @type {Found} */ { page_rows }) => page_rows,
      (page) => ask('find', { ...query, page }),
    ).catch((error) => ({ error }));
    const answer = 'answer' in found ? found.answer : undefined;
    this.#shown = { name: place.table, columns: answer?.columns ?? this.#shown.columns };
    return [
      this.#headerOf(listed, place, answer?.snapshot_id),
      el('div', { class: 'toolbar' }, tabsOf(place)),
      filterBarOf(this.#shown.columns, place),
      'error' in found ? failure(found.error) : rowsOf(listed, place, found.answer, found.page),
    ];
  }

  /**
   * @param {ListedTable} listed
   * @param {Place} place
   * @param {number | undefined} snapshotId
   */
  #headerOf(listed, place, snapshotId) {
    const facts = [
      counted(listed.columns, 'column'),
      listed.key.length ? `Key: ${visible(listed.key.join(', '))}` : 'No key in the settings',
      snapshotId !== undefined && `As of snapshot ${snapshotId}`,
    ];
    const commits = linkTo({ ...place, side: undefined, q: undefined, touching: tableName(listed) });
    return el(
      'header',
      {},
      el(
        'div',
        {},
        el('h1', {}, el('bdi', {}, tableName(listed))),
        el(
          'p',
          { class: 'facts' },
          facts.map((fact) => fact && el('span', {}, fact)),
        ),
      ),
      el(
        'div',
        { class: 'actions' },
        el('button', { class: 'button', type: 'button', 'data-focus': 'refresh', onclick: this.#refresh }, 'Refresh'),
        el('a', { class: 'button', href: commits, 'data-focus': 'commits' }, 'List its commits'),
        copyButton('Copy link', () => location.href),
      ),
    );
  }
}

/** @param {Place} place */
function tabsOf(place) {
  /** @type {(label: string, removed?: string) => HTMLElement} */
  const tab = (label, removed) =>
    el(
      'a',
      {
        href: linkTo({ ...place, removed, page: undefined }),
        'aria-current': removed === place.removed && 'true',
        'data-focus': label,
      },
      label,
    );
  return el('nav', { class: 'tabs', 'aria-label': 'Which rows' }, tab('Rows'), tab('Removed rows', '1'));
}

/** @param {FoundRow} row */
function removerOf({ removed_by: commit }) {
  if (!commit) return undefined;
  const who = commit.includes_expired ? 'this or an expired commit' : visible(commit.author ?? 'no author');
  return [
    el(
      'a',
      { class: 'link', href: linkTo({ commit: commit.snapshot_id, table: tableName(commit), kind: 'removed' }) },
      titleOf(commit),
    ),
    el('span', { class: 'quiet' }, ` ${who}, ${shortTime(commit.time)}`),
  ];
}

/**
 * @param {ListedTable} listed
 * @param {Place} place
 * @param {Found} found
 * @param {number} page
 */
function rowsOf(listed, place, { snapshot_id, columns, rows, count, page_rows: pageRows, matched_on }, page) {
  if (!rows.length) {
    const elsewhere = el('a', { class: 'link', href: linkTo({ ...place, removed: 1 }) }, 'Look among the removed rows');
    if (place.removed) return notice('No removed row matches', 'It goes as far back as the lake retains snapshots.');
    return notice(place.value || place.where ? 'No row matches' : 'The table is empty', elsewhere);
  }
  const wanted = place.value?.toLowerCase();
  const withValue = [...columns.keys()].filter(
    (index) => wanted && (rows[0].after ?? rows[0].before)?.[index]?.toLowerCase().includes(wanted),
  );
  const grid = gridOf({
    columns,
    rows,
    foremost: [...filteredColumns(columns, place), ...withValue],
    note: place.removed ? { title: 'Removed by', of: removerOf } : undefined,
    historyOf: (row) => {
      const { schema, table, snapshot_id: id } = row.removed_by ?? { ...listed, snapshot_id };
      return {
        ...place,
        row: JSON.stringify({ schema, table, id, ...nameOf(row), removed: !!row.removed_by || undefined }),
      };
    },
  });
  if (count === null)
    return [
      grid,
      el(
        'footer',
        { class: 'pager' },
        el('span', { class: 'quiet' }, `The ${pageRows} that were removed last. Filter to see others.`),
      ),
    ];
  const remark = matched_on && [
    `Found by ${visible(matched_on)}. `,
    el('a', { class: 'link', href: linkTo({ ...place, everywhere: 1 }) }, 'Look in every column'),
  ];
  return [grid, pagerOf(place, { page, pageRows, shown: rows.length, count }, remark)];
}
