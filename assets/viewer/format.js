import { el } from './dom.js';

export const KINDS = [
  { op: 'c', name: 'added', sign: '+' },
  { op: 'u', name: 'changed', sign: '±' },
  { op: 'd', name: 'removed', sign: '−' },
];

export const number = (count) => count.toLocaleString('en');

export const total = (counts) => counts.added + counts.changed + counts.removed;

export function sumOf(tables) {
  return Object.fromEntries(KINDS.map(({ name }) => [name, tables.reduce((sum, table) => sum + table[name], 0)]));
}

export function countBadges(counts) {
  const short = (count) => count.toLocaleString('en', { notation: count < 10_000 ? 'standard' : 'compact' });
  return KINDS.filter(({ name }) => counts[name]).map(({ name, sign }) =>
    el('span', { class: `count ${name}`, title: `${number(counts[name])} ${name}` }, sign + short(counts[name])),
  );
}

export function signOf(op) {
  const { name, sign } = KINDS.find((kind) => kind.op === op);
  return el('span', { class: `sign ${name}`, role: 'img', 'aria-label': name, title: name }, sign);
}

/** Spells out the characters that would be invisible, or turn the text around them. */
export function visible(text) {
  return text.replace(
    /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export const tableName = ({ schema, table }) => visible(`${schema}.${table}`);

export const titleOf = (commit) => visible(commit.commit_message || `Snapshot ${commit.snapshot_id}`);

export function span(seconds) {
  const units = [
    ['d', 86_400],
    ['h', 3600],
    ['min', 60],
  ];
  const [unit, size] = units.find(([, least]) => seconds >= least) ?? ['s', 1];
  return `${Math.floor(seconds / size)} ${unit}`;
}

/** The time of day for today, and the date as well for older times. */
export function shortTime(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? { second: '2-digit' } : { month: 'short', day: 'numeric' };
  return date.toLocaleString(undefined, { ...day, hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
}

/** Who, when and which snapshot. */
export function factsOf({ snapshot_id, time, author, commit_extra_info }) {
  const hue = [...(author ?? '')].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 0);
  const who =
    author &&
    el(
      'span',
      { class: 'author', title: 'The author is whatever the writer claimed' },
      el(
        'span',
        { class: 'avatar', 'aria-hidden': 'true', style: { '--hue': hue } },
        [...visible(author)][0].toUpperCase(),
      ),
      el('bdi', {}, visible(author)),
    );
  const when = new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'long', hourCycle: 'h23' });
  return el(
    'p',
    { class: 'facts' },
    who || el('span', {}, 'No author given'),
    el('time', { datetime: time, title: time }, when),
    el('span', {}, `Snapshot ${snapshot_id}`),
    commit_extra_info && el('code', {}, visible(commit_extra_info)),
  );
}

function valueOf(text) {
  if (text) return el('bdi', { class: 'value' }, visible(text));
  return el('span', { class: 'absent' }, text === null ? 'NULL' : 'empty');
}

/** A row's cell: its value, or the old and the new one if it changed. */
export function cellOf({ before, after, changed }, index) {
  if (!changed.includes(index)) return valueOf((after ?? before)[index]);
  return [
    el('del', {}, valueOf(before[index])),
    el('span', { class: 'arrow' }, '→'),
    el('ins', {}, valueOf(after[index])),
  ];
}
