/** @import { CommitHeader, CommitSummary } from '../../src/read/commits.js' */
import { el } from './dom.js';
import { countBadges, shortName, shortTime, sumOf, titleOf, total, visible } from './format.js';

/**
 * @typedef {object} Uncounted
 * @property {string} reason
 * @property {number} tries
 * @property {number} retryAtMs
 * @typedef {CommitHeader & Partial<CommitSummary> & { uncounted?: Uncounted }} Listed
 */

/**
 * What a commit's link in the list holds.
 * @param {Listed} commit
 */
export function linesOf(commit) {
  const { snapshot_id, author, time, tables, unseen_writes = [], uncounted } = commit;
  const names = [
    ...(tables ?? []).map(shortName),
    ...unseen_writes.map((name) => visible(name.replace(/^main\./, ''))),
  ];
  const allNames = [...new Set(names)].join(', ');
  return [
    el('bdi', { class: 'title' }, titleOf(commit)),
    el('time', { datetime: time }, shortTime(time)),
    el('span', { class: 'byline' }, `#${snapshot_id}`, author && ` · ${visible(author)}`),
    (tables || uncounted) && el('span', { class: 'counts' }, badgesOf(commit)),
    el('bdi', { class: 'touched', title: allNames }, allNames),
  ];
}

/** @param {Listed} commit */
function badgesOf({ snapshot_id, previous_snapshot_id, tables = [], unseen_writes, maintenance, uncounted }) {
  const phrase = tables.flatMap(({ column_changes }) => column_changes)[0];
  const counts = sumOf(tables);
  const followsGap = typeof previous_snapshot_id === 'number' && previous_snapshot_id < snapshot_id - 1;
  return [
    uncounted && el('span', { class: 'tag', title: uncounted.reason }, 'not counted'),
    maintenance && el('span', { class: 'tag' }, 'maintenance'),
    !!unseen_writes?.length && !tables.length && el('span', { class: 'tag' }, 'hidden'),
    previous_snapshot_id === null && snapshot_id > 0 && el('span', { class: 'tag' }, 'oldest'),
    followsGap &&
      el('span', { class: 'tag changed', title: 'It includes the changes of expired snapshots' }, 'with expired'),
    phrase && el('span', { class: 'tag shape' }, /^table (\w+)/.exec(phrase)?.[1] ?? 'columns'),
    total(counts) > 0 && countBadges(counts),
  ];
}
