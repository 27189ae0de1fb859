/** @import { CommitHeader, CommitSummary } from '../../src/read/commits.js' */
import { el, notice } from './dom.js';
import { factsOf, tableName, titleOf, visible } from './format.js';

/**
 * @param {string} label
 * @param {() => string} textOf
 * @param {string} [title]
 */
export function copyButton(label, textOf, title) {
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

/** @param {CommitHeader & { undo_command?: string | null }} commit */
export function headerOf(commit) {
  const undo = commit.undo_command;
  return el(
    'header',
    {},
    el('div', {}, el('h1', {}, el('bdi', {}, titleOf(commit))), factsOf(commit)),
    el(
      'div',
      { class: 'actions' },
      copyButton('Copy link', () => location.href),
      !!undo &&
        copyButton('Copy undo command', () => undo, `${undo}\nprints the SQL that reverses this commit, and runs none`),
    ),
  );
}

/**
 * Says that changes may be of expired commits. Undefined if none has expired just before this one.
 * @param {number} id
 * @param {number | null} previousId
 */
export function expiredBefore(id, previousId) {
  if (previousId === null || previousId === id - 1) return undefined;
  return previousId === id - 2
    ? `Snapshot ${id - 1} has expired`
    : `Snapshots ${previousId + 1} to ${id - 1} have expired`;
}

/** @param {CommitSummary} commit */
export function remarksOn({ tables, unseen_writes, snapshot_id, previous_snapshot_id }) {
  const expired = expiredBefore(snapshot_id, previous_snapshot_id);
  const tags = [
    ...(expired
      ? [el('li', { class: 'tag changed' }, `${expired}, so these changes may be by other authors too`)]
      : []),
    ...tables.flatMap((table) =>
      table.column_changes.map((phrase) => el('li', { class: 'tag shape' }, `${tableName(table)}: ${visible(phrase)}`)),
    ),
    ...unseen_writes.map((name) =>
      el('li', { class: 'tag' }, `${visible(name)}: written to, with no change in what is shown`),
    ),
  ];
  return tags.length > 0 && el('ul', { class: 'shapes' }, tags);
}

/** @param {CommitSummary} commit */
export function whyNoRows({ snapshot_id, previous_snapshot_id, maintenance, unseen_writes }) {
  if (snapshot_id === 0) return notice('The lake was created', 'It had no tables yet.');
  if (previous_snapshot_id === null)
    return notice('The oldest retained snapshot', 'What came before has expired, so its changes are unknown.');
  if (unseen_writes.length)
    return notice(
      'Any change is in what the settings hide',
      'The columns and rows that this page may show are as before.',
    );
  if (maintenance) return notice('Maintenance', 'Rows moved between files, and none changed.');
  return notice(
    'No row changed in the selected tables',
    'Each has the same rows as before, in the columns that are shown.',
  );
}
