/** @import { Failure } from './api.js' */
/** @import { Listed } from './commit-item.js' */
/** @import { Place } from './place.js' */
/** @import { Tables } from './tables.js' */
import { ask } from './api.js';
import { linesOf } from './commit-item.js';
import { byId, el, fill, within } from './dom.js';
import { currentPlace, go, linkTo } from './place.js';

const COUNTED_AT_ONCE = 12;
/** A page that stays open on a busy lake must not grow for ever. */
const MOST_KEPT = 600;
const [FIRST_RETRY_MS, LONGEST_RETRY_MS] = [2000, 120_000];

const selectedId = () => Number(currentPlace().commit);

/** A run of the commits that meet the address's filters, newest first. They show at once, and their counts follow. */
export class CommitList {
  /** @type {Listed[]} */
  commits = [];
  /** @type {Failure | undefined} */
  failure;
  #hasOlder = false;
  /** While it has, new commits are not added. */
  #hasNewer = false;
  /** @type {string | undefined} The filters that the commits were asked for with. */
  #loadedFor;
  /** @type {Record<string, string | undefined>} */
  #filter = {};
  #isBehind = false;
  /** @type {WeakMap<Listed, { item: HTMLElement, link: HTMLAnchorElement, drawnAs?: unknown }>} */
  #nodes = new WeakMap();
  /** @type {HTMLElement | null} */
  #scrolledTo = null;
  #isCounting = false;
  #turn = Promise.resolve();
  #tables;
  #onChange;

  /**
   * @param {Tables} tables
   * @param {() => void} onChange
   */
  constructor(tables, onChange) {
    this.#tables = tables;
    this.#onChange = onChange;
  }

  /** The lake has new commits. */
  noteNews() {
    this.#isBehind = true;
  }

  /** Some commits have expired, and the counts of others have changed with that. */
  forget() {
    this.#loadedFor = undefined;
  }

  /** Brings the list in line with the address and the lake. With `isFollowing` it is of the newest commits. */
  show({ isFollowing = false } = {}) {
    this.#draw();
    return this.#inTurn(async () => {
      const { q, author, touching } = currentPlace();
      const wanted = JSON.stringify([q, author, touching]);
      const isFresh = wanted !== this.#loadedFor || (isFollowing && this.#hasNewer);
      if (isFresh) {
        const { schema, table } = touching === undefined ? {} : await this.#tables.named(touching);
        this.#filter = { q, author, schema, table };
      }
      if (isFresh || (this.#isBehind && !this.#hasNewer)) await this.#loadNewest(isFresh);
      this.#loadedFor = wanted;
      if (!isFollowing) await this.#reveal(selectedId());
    });
  }

  /**
   * Opens the next older commit, or with -1 the next newer.
   * @param {number} by
   */
  step(by) {
    return this.#inTurn(async () => {
      const id = selectedId();
      const find = () =>
        Number.isNaN(id)
          ? this.commits[0]
          : by > 0
            ? this.commits.find(({ snapshot_id }) => snapshot_id < id)
            : this.commits.findLast(({ snapshot_id }) => snapshot_id > id);
      if (!find()) await this.#extend(by);
      const commit = find();
      if (commit) go(this.#destinationOf(commit));
    });
  }

  /** Counts again those that could not be counted, when it is their time, or all of them `atOnce`. */
  recount({ atOnce = false } = {}) {
    for (const { uncounted } of atOnce ? this.commits : []) if (uncounted) uncounted.retryAtMs = 0;
    void this.#count();
  }

  /** @param {() => Promise<void>} work */
  #inTurn(work) {
    return (this.#turn = this.#turn.then(async () => {
      this.failure = await work().then(
        () => undefined,
        (error) => error,
      );
      // Commits of other filters must not pass for these.
      const { q, author, touching } = currentPlace();
      if (this.failure && JSON.stringify([q, author, touching]) !== this.#loadedFor)
        [this.commits, this.#loadedFor] = [[], undefined];
      this.#changed();
    }));
  }

  /** @param {boolean} isFresh */
  async #loadNewest(isFresh) {
    this.#isBehind = false;
    const { commits, more } = await ask('commits', this.#filter).catch((error) => {
      this.#isBehind = true;
      throw error;
    });
    const kept = isFresh ? [] : this.commits;
    const oldest = commits.at(-1);
    /** @param {Listed} commit */
    const known = (commit) =>
      kept.find((other) => other.snapshot_id === commit.snapshot_id && other.time === commit.time);
    const older =
      more && oldest && known(oldest) ? kept.filter(({ snapshot_id }) => snapshot_id < oldest.snapshot_id) : [];
    const all = [...commits.map((commit) => known(commit) ?? commit), ...older];
    this.#hasOlder = older.length ? this.#hasOlder || all.length > MOST_KEPT : more;
    this.#hasNewer = false;
    this.commits = all.slice(0, MOST_KEPT);
  }

  /**
   * Lists the commits around one that lies beyond either end, if it meets the filters.
   * @param {number} id
   */
  async #reveal(id) {
    const [newest = 0, oldest = 0] = [this.commits[0]?.snapshot_id, this.commits.at(-1)?.snapshot_id];
    if (!((this.#hasNewer && id > newest) || (this.#hasOlder && id < oldest))) return;
    const older = await ask('commits', { ...this.#filter, until: id });
    if (older.commits[0]?.snapshot_id !== id && Object.values(this.#filter).some(Boolean)) return;
    const newer = await ask('commits', { ...this.#filter, after: id });
    this.commits = [...newer.commits, ...older.commits];
    [this.#hasNewer, this.#hasOlder] = [newer.more, older.more];
  }

  /** @param {number} by 1 for older commits, and -1 for newer. */
  async #extend(by) {
    const end = this.commits.at(by > 0 ? -1 : 0)?.snapshot_id;
    if (end === undefined || !(by > 0 ? this.#hasOlder : this.#hasNewer)) return;
    const { commits, more } = await ask('commits', {
      ...this.#filter,
      ...(by > 0 ? { until: end - 1 } : { after: end }),
    });
    if (by > 0) [this.commits, this.#hasOlder] = [[...this.commits, ...commits], more];
    else [this.commits, this.#hasNewer] = [[...commits, ...this.commits], more];
  }

  #changed() {
    this.#draw();
    this.#onChange();
    void this.#count();
  }

  /** Those near the selected commit come first. One that failed is tried alone, so that it spoils no other's count. */
  async #count() {
    if (this.#isCounting) return;
    const selected = this.commits.find(({ snapshot_id }) => snapshot_id === selectedId()) ?? this.commits[0];
    /** @param {Listed} commit */
    const distance = ({ snapshot_id }) => Math.abs(snapshot_id - selected.snapshot_id);
    const waiting = this.commits.filter(({ tables }) => !tables).sort((a, b) => distance(a) - distance(b));
    const untried = waiting.filter(({ uncounted }) => !uncounted).slice(0, COUNTED_AT_ONCE);
    const due = untried.length
      ? untried
      : waiting.filter(({ uncounted }) => uncounted && uncounted.retryAtMs <= Date.now()).slice(0, 1);
    if (!due.length) return;
    this.#isCounting = true;
    let reason = 'It has expired.';
    const summaries = await ask('summaries', { ids: due.map(({ snapshot_id }) => snapshot_id) }).catch((error) => {
      reason = error.message;
      return [];
    });
    for (const commit of due) {
      const summary = summaries.find(({ snapshot_id }) => snapshot_id === commit.snapshot_id);
      const tries = (commit.uncounted?.tries ?? 0) + 1;
      const retryAtMs = Date.now() + Math.min(FIRST_RETRY_MS * 2 ** (tries - 1), LONGEST_RETRY_MS);
      Object.assign(commit, summary, { uncounted: summary ? undefined : { reason, tries, retryAtMs } });
    }
    this.#isCounting = false;
    this.#changed();
  }

  /**
   * @param {Listed} commit
   * @param {Place} place
   */
  #destinationOf({ snapshot_id }, place = currentPlace()) {
    return { commit: snapshot_id, table: place.touching };
  }

  #draw() {
    const place = currentPlace();
    const id = Number(place.commit);
    const isListed = this.commits.some(({ snapshot_id }) => snapshot_id === id);
    const list = byId('commits');
    /** @type {Element[]} */
    const items = this.commits.map((commit, index) => {
      // The same nodes stay, so that a new commit takes neither the focus nor a click that is under way.
      const link = this.#nodes.get(commit)?.link ?? el('a');
      const nodes = this.#nodes.get(commit) ?? { item: el('li', {}, link), link };
      const drawnAs = commit.tables ?? commit.uncounted?.reason ?? null;
      if (nodes.drawnAs !== drawnAs) fill(link, linesOf(commit));
      this.#nodes.set(commit, { ...nodes, drawnAs });
      const href = linkTo(this.#destinationOf(commit, place));
      if (link.hash !== href) link.href = href;
      link.tabIndex = commit.snapshot_id === id || (!isListed && index === 0) ? 0 : -1;
      link.ariaCurrent = commit.snapshot_id === id ? 'true' : null;
      return nodes.item;
    });
    for (const item of [...list.children]) if (!items.includes(item)) item.remove();
    items.forEach(
      (item, index) => list.children[index] === item || list.insertBefore(item, list.children[index] ?? null),
    );
    this.#drawEnds();
    this.#scrollToSelected(place);
  }

  #drawEnds() {
    const isFiltered = Object.values(this.#filter).some(Boolean);
    const end = this.commits.length
      ? `No older commit ${isFiltered ? 'matches' : 'is retained'}.`
      : 'No commit matches.';
    /** @type {(id: string, text: string, by?: number | false) => void} */
    const draw = (id, text, by) => {
      const onclick = () => by && this.#inTurn(() => this.#extend(by));
      if (byId(id).textContent !== text)
        fill(byId(id), by ? el('button', { class: 'button', onclick }, text) : !!text && text);
    };
    draw('list-start', this.#hasNewer ? 'Show newer commits' : '', this.#hasNewer && -1);
    if (this.failure) draw('list-end', this.failure.message);
    else draw('list-end', this.#hasOlder ? 'Show older commits' : this.#loadedFor ? end : '', this.#hasOlder && 1);
  }

  /** @param {Place} place */
  #scrollToSelected({ q }) {
    const link = within(byId('commits'), '[aria-current]');
    // What a search finds is above the commits, and stays in view while it is typed.
    if (link === this.#scrolledTo || !link?.offsetParent || (q && document.activeElement === byId('query'))) return;
    if (byId('commits').contains(document.activeElement)) link.focus();
    link.scrollIntoView({ block: this.#scrolledTo?.isConnected ? 'nearest' : 'center' });
    this.#scrolledTo = link;
  }
}
