/** @import { Doubt } from '../../src/read/rows/trail.js' */
/** @import { HistoryEntry } from '../../src/viewer/table-rows.js' */
/** @import { Place } from './place.js' */
import { cellOf, nameOf } from './cells.js';
import { expiredBefore } from './commit-header.js';
import { el } from './dom.js';
import { factsOf, kindOf, shortTime, signOf, tableName, titleOf, visible } from './format.js';
import { linkTo } from './place.js';

/** @type {Record<Doubt, string>} */
const DOUBTS = {
  twins: 'Uncertain: the table had equal rows, and this change may be of another of them.',
  values: 'Uncertain: the table was rewritten, so this change is linked to the row by its values alone.',
  rewritten:
    'Uncertain: this commit both removed and added rows, so the row may go on with other values. The trail ends here.',
  lookalike: 'Uncertain: one row was removed and one added. Only the column that looks like a key links them.',
};

/**
 * One change of a row, with a link to that row in its commit.
 * @param {HistoryEntry} entry
 * @param {Place} place
 */
export function entryOf(entry, place) {
  const { commit, previous_snapshot_id, columns, row, is_rename, doubt } = entry;
  const { snapshot_id: id } = commit;
  const expired = expiredBefore(id, previous_snapshot_id);
  const only = JSON.stringify(nameOf(row));
  const href = linkTo({ commit: id, table: tableName(entry), kind: kindOf(row.op)?.name, only });
  const indexes = (row.op === 'u' ? row.changed : [...columns.keys()]).filter(
    (index) => place.field === undefined || row.op === 'u' || columns[index].name === place.field,
  );
  const cells = indexes.map((index) => [
    el('dt', {}, el('bdi', {}, visible(columns[index].name))),
    el('dd', {}, cellOf(row, index)),
  ]);
  return el(
    'li',
    { class: 'entry', 'aria-current': String(id) === place.commit && 'true' },
    is_rename ? el('span', { class: 'sign shape', 'aria-hidden': 'true' }, '→') : signOf(row.op),
    el(
      'h3',
      {},
      el(
        'a',
        { href },
        el('bdi', {}, expired ? `Between snapshots ${previous_snapshot_id} and ${id}` : titleOf(commit)),
      ),
    ),
    expired
      ? el(
          'p',
          { class: 'caution' },
          `${expired}, so who did this is unknown. It was done by ${shortTime(commit.time)}, perhaps in several steps.`,
        )
      : factsOf(commit),
    doubt && el('p', { class: 'caution' }, DOUBTS[doubt]),
    is_rename
      ? el('p', { class: 'quiet' }, `The table was renamed to ${tableName(entry)}.`)
      : cells.length > 0 && el('dl', {}, cells),
  );
}
