/** @import { CommitHeader } from '../../src/read/commits.js' */
/** @import { PartView } from '../../src/viewer/commit-part.js' */
/** @import { Answers } from './api.js' */
/** @import { Place } from './place.js' */
import { ask, rowParameters } from './api.js';
import { describeCells, nameOf } from './cells.js';
import { headerOf, remarksOn, whyNoRows } from './commit-header.js';
import { chip, el, failure, notice, waiting } from './dom.js';
import { countBadges, counted, KINDS, number, tableName, titleOf, total, visible } from './format.js';
import { gridOf, pageOf, pagerOf } from './grid.js';
import { linkTo, parsed } from './place.js';
import { filterBarOf, filteredColumns } from './row-filters.js';

/** @typedef {Answers['commit']} Commit */

/** One commit: who, when and why, which columns changed, and a page of its rows. */
export class CommitView {
  /** @type {Commit | undefined} */
  #commit;
  #listed;

  /** @param {(id: number) => CommitHeader | undefined} listed What the list knows of a commit, which shows while the rest is worked out. */
  constructor(listed) {
    this.#listed = listed;
  }

  forget() {
    this.#commit = undefined;
  }

  /** @param {Place} place */
  placeholder({ commit }) {
    if (String(this.#commit?.snapshot_id) === commit) return undefined;
    this.forget();
    const listed = this.#listed(Number(commit));
    return [listed && headerOf(listed), waiting('Working out what this commit changed…')];
  }

  /** @param {Place} place */
  async contentOf(place) {
    const known = String(this.#commit?.snapshot_id) === place.commit ? this.#commit : undefined;
    const commit = (this.#commit = known ?? (await ask('commit', { id: place.commit })));
    document.title = `${titleOf(commit)} · lakewake`;
    const top = [headerOf(commit), remarksOn(commit)];
    if (!commit.parts.length) return [top, whyNoRows(commit)];

    const part = partAt(commit, place);
    // Filters are of one table, and the address may name another that this commit left alone.
    const isMeant = place.table === undefined || place.table === tableName(part);
    const here = { ...(isMeant && place), ...placeOf(commit, part) };
    const only = parsed(here.only);
    const onlyChip =
      !!here.only &&
      chip(`Only ${describeCells(only?.cells ?? {}) || 'one row'}`, linkTo({ ...here, only: undefined }));
    return [
      top,
      el('div', { class: 'toolbar' }, tabsOf(commit, part), kindsOf(part, here)),
      changedColumnsOf(part, here),
      filterBarOf(part.columns, here, onlyChip),
      await rowsOf(commit, part, here).catch(failure),
    ];
  }
}

/**
 * A name has two parts if its old rows do not fit its new columns.
 * @param {Commit} commit
 * @param {Place} place
 */
function partAt({ parts }, { table, part, kind }) {
  const named = parts.filter((one) => tableName(one) === table);
  const ofKind =
    part === undefined ? named.find((one) => KINDS.some(({ name }) => name === kind && one[name])) : undefined;
  return ofKind ?? named[Number(part ?? 0)] ?? parts[0];
}

/**
 * @param {Commit} commit
 * @param {PartView} part
 */
function placeOf(commit, part) {
  const named = commit.parts.filter((other) => tableName(other) === tableName(part));
  return {
    commit: String(commit.snapshot_id),
    table: tableName(part),
    part: named.length > 1 ? String(named.indexOf(part)) : undefined,
  };
}

/**
 * The indexes of the columns that changed, those that changed in the fewest rows first.
 * @param {PartView} part
 */
const changedColumns = ({ changed_cells: cells }) =>
  [...cells.keys()].filter((index) => cells[index]).sort((a, b) => cells[a] - cells[b]);

/**
 * @param {Commit} commit
 * @param {PartView} part
 * @param {Place} here
 */
async function rowsOf(commit, part, here) {
  const { schema, table, columns, odd_rows } = part;
  const query = {
    ...{
      id: commit.snapshot_id,
      part: commit.parts.indexOf(part),
      op: KINDS.find(({ name }) => name === here.kind)?.op,
    },
    ...{ column: here.column, value: here.value, filters: here.where, ...rowParameters(parsed(here.only)) },
  };
  const pageRows = commit.page_rows;
  const { page, answer } = await pageOf(
    here.page,
    () => pageRows,
    (page) => ask('changes', { ...query, page }),
  );
  const { rows, count } = answer;
  if (!count) return notice('No row matches', `The commit has ${counted(total(part), 'other change')} in this table.`);
  const grid = gridOf({
    columns,
    rows,
    foremost: [...filteredColumns(columns, here), ...(count === 1 ? rows[0].changed : []), ...changedColumns(part)],
    historyOf: (row) => ({
      ...here,
      row: JSON.stringify({ schema, table, ...nameOf(row), removed: row.op === 'd' || undefined }),
    }),
  });
  const hasOddFirst = odd_rows > 0 && page === 1 && count === total(part);
  const remark =
    hasOddFirst && `${odd_rows === 1 ? 'The first row' : `The first ${odd_rows} rows`} changed unlike the others`;
  return [grid, pagerOf(here, { page, pageRows, shown: rows.length, count }, remark)];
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
 * @param {Place} here
 */
function kindsOf(part, here) {
  /** @type {(kind: string | undefined, count: number) => HTMLElement} */
  const link = (kind, count) =>
    el(
      'a',
      {
        class: `button ${kind ?? ''}`,
        href: count > 0 && linkTo({ ...here, kind, column: undefined, only: undefined, page: undefined }),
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
 * @param {Place} here
 */
function changedColumnsOf(part, here) {
  const links = changedColumns(part).map((index) => {
    const { name } = part.columns[index];
    const isChosen = name === here.column;
    const href = linkTo({
      ...here,
      column: isChosen ? undefined : name,
      kind: undefined,
      only: undefined,
      page: undefined,
    });
    return el(
      'a',
      { class: 'button changed', href, 'aria-current': isChosen && 'true', 'data-focus': `changed ${index}` },
      el('bdi', {}, visible(name)),
      ' ',
      el('b', {}, counted(part.changed_cells[index], 'row')),
    );
  });
  return (
    links.length > 0 &&
    el('nav', { class: 'columns', 'aria-label': 'Changed columns' }, el('span', { class: 'quiet' }, 'Changed'), links)
  );
}
