/** @import { CommitHeader, CommitSummary } from '../../src/read/commits.js' */
import { ask } from './api.js';
import { byId, el, fill, within } from './dom.js';
import { countBadges, shortTime, sumOf, titleOf, total, visible } from './format.js';
import { linkTo } from './place.js';

/** @typedef {CommitHeader & Partial<CommitSummary> & { isUncounted?: boolean, item?: HTMLLIElement }} Listed */

const COUNTED_AT_ONCE = 12;
/** A page that stays open on a busy lake must not grow for ever. */
const MOST_KEPT = 600;

/** The commits at the side, newest first. They show at once, and their counts follow. */
export class CommitList {
  /** @type {Listed[]} */
  commits = [];
  #more = false;
  /** @type {string | undefined} */
  #author;
  /** @type {number | undefined} */
  #selectedId;
  #isCounting = false;
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** @param {string | undefined} author */
  async filter(author) {
    this.#author = author;
    this.commits = [];
    await this.loadNewest();
  }

  async loadNewest() {
    const author = this.#author;
    const { commits, more } = await ask('commits', { author });
    if (author !== this.#author) return;
    const oldest = commits.at(-1);
    /** @param {CommitHeader} commit */
    const known = (commit) =>
      this.commits.find((other) => other.snapshot_id === commit.snapshot_id && other.time === commit.time);
    const older =
      more && oldest && known(oldest) ? this.commits.filter(({ snapshot_id }) => snapshot_id < oldest.snapshot_id) : [];
    const all = [...commits.map((commit) => known(commit) ?? commit), ...older];
    this.#more = older.length ? this.#more || all.length > MOST_KEPT : more;
    this.commits = all.slice(0, MOST_KEPT);
    this.#changed();
  }

  async loadOlder() {
    const last = this.commits.at(-1);
    // The list is empty while a new filter loads.
    if (!this.#more || !last) return;
    const { commits, more } = await ask('commits', { author: this.#author, until: last.snapshot_id - 1 });
    if (last !== this.commits.at(-1)) return;
    this.commits = [...this.commits, ...commits];
    this.#more = more;
    this.#changed();
  }

  /**
   * The commit that is `step` places older than this one, which need not be listed.
   * @param {number} id
   * @param {number} step
   */
  async neighbour(id, step) {
    const find = () =>
      step > 0
        ? this.commits.find(({ snapshot_id }) => snapshot_id < id)
        : this.commits.findLast(({ snapshot_id }) => snapshot_id > id);
    if (step > 0 && !find()) await this.loadOlder();
    return find();
  }

  /** @param {number} id */
  select(id) {
    this.#selectedId = id;
    this.#draw();
    const link = within(byId('commits'), '[aria-current]');
    if (byId('commits').contains(document.activeElement)) link?.focus();
    link?.scrollIntoView({ block: 'nearest' });
  }

  #changed() {
    this.#draw();
    this.#onChange();
    void this.#count();
  }

  async #count() {
    const uncounted = this.commits.filter(({ tables }) => !tables).slice(0, COUNTED_AT_ONCE);
    if (this.#isCounting || !uncounted.length) return;
    this.#isCounting = true;
    const summaries = await ask('summaries', { ids: uncounted.map(({ snapshot_id }) => snapshot_id) }).catch(() => []);
    for (const commit of uncounted) {
      Object.assign(
        commit,
        summaries.find(({ snapshot_id }) => snapshot_id === commit.snapshot_id) ?? { tables: [], isUncounted: true },
      );
    }
    this.#isCounting = false;
    this.#changed();
  }

  #draw() {
    const isListed = this.commits.some(({ snapshot_id }) => snapshot_id === this.#selectedId);
    const list = byId('commits');
    /** @type {Element[]} */
    const items = this.commits.map((commit, index) => {
      const isSelected = commit.snapshot_id === this.#selectedId;
      const item = (commit.item ??= el('li', {}, linkOf(commit)));
      const link = /** @type {HTMLElement} */ (item.firstChild);
      // The same nodes stay, so that a new commit takes neither the focus nor a click that is under way.
      if (commit.tables && !item.querySelector('.counts'))
        link.append(el('span', { class: 'counts' }, badgesOf(commit)));
      link.tabIndex = isSelected || (!isListed && index === 0) ? 0 : -1;
      link.ariaCurrent = isSelected ? 'true' : null;
      return item;
    });
    for (const item of [...list.children]) if (!items.includes(item)) item.remove();
    items.forEach(
      (item, index) => list.children[index] === item || list.insertBefore(item, list.children[index] ?? null),
    );
    const older = el(
      'button',
      { class: 'button', 'data-focus': 'older', onclick: () => this.loadOlder() },
      'Show older commits',
    );
    if (this.#more && byId('list-end').querySelector('button')) return;
    fill(
      byId('list-end'),
      this.#more ? older : this.commits.length ? 'No older commit is retained.' : 'No commit has that author.',
    );
  }
}

/** @param {CommitHeader} commit */
function linkOf(commit) {
  const { snapshot_id, author, time } = commit;
  return el(
    'a',
    { href: linkTo({ commit: snapshot_id }) },
    el('bdi', { class: 'title' }, titleOf(commit)),
    el('time', { datetime: time }, shortTime(time)),
    el('span', { class: 'byline' }, `#${snapshot_id}`, author && ` · ${visible(author)}`),
  );
}

/** @param {Listed} commit */
function badgesOf({ tables = [], maintenance, isUncounted }) {
  const counts = sumOf(tables);
  const phrase = tables.flatMap(({ column_changes }) => column_changes)[0];
  return [
    isUncounted && el('span', { class: 'tag' }, 'not counted'),
    maintenance && el('span', { class: 'tag' }, 'maintenance'),
    phrase &&
      el('span', { class: 'tag shape' }, phrase.startsWith('table ') ? phrase.slice('table '.length) : 'columns'),
    total(counts) > 0 && countBadges(counts),
  ];
}
