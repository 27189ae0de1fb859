/** @import { CommitHeader } from '../../src/read/commits.js' */
/** @import { Counts } from '../../src/read/walk.js' */
/** @import { GridRow } from '../../src/viewer/grid.js' */
import { el } from './dom.js';

export const KINDS = /** @type {const} */ ([
  { op: 'c', name: 'added', sign: '+' },
  { op: 'u', name: 'changed', sign: '±' },
  { op: 'd', name: 'removed', sign: '−' },
]);

/** @param {GridRow['op']} op */
export const kindOf = (op) => KINDS.find((kind) => kind.op === op);

// Making a format takes far longer than using one.
const [WHOLE, COMPACT] = [new Intl.NumberFormat('en'), new Intl.NumberFormat('en', { notation: 'compact' })];
const CLOCK = /** @type {const} */ ({ hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
const TIME_OF_DAY = new Intl.DateTimeFormat(undefined, { ...CLOCK, second: '2-digit' });
const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, { ...CLOCK, month: 'short', day: 'numeric' });
const FULL_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'long', hourCycle: 'h23' });

/** @param {number} count */
export const number = (count) => WHOLE.format(count);

/** @type {(count: number, thing: string) => string} */
export const counted = (count, thing) => `${number(count)} ${thing}${count === 1 ? '' : 's'}`;

/** @param {Counts} counts */
export const total = (counts) => counts.added + counts.changed + counts.removed;

/**
 * @param {Counts[]} tables
 * @returns {Counts}
 */
export function sumOf(tables) {
  /** @param {keyof Counts} name */
  const sum = (name) => tables.reduce((count, table) => count + table[name], 0);
  return { added: sum('added'), changed: sum('changed'), removed: sum('removed') };
}

/** @param {Counts} counts */
export function countBadges(counts) {
  /** @param {number} count */
  const short = (count) => (count < 10_000 ? WHOLE : COMPACT).format(count);
  return KINDS.filter(({ name }) => counts[name]).map(({ name, sign }) =>
    el('span', { class: `count ${name}`, title: `${number(counts[name])} ${name}` }, sign + short(counts[name])),
  );
}

/** @param {GridRow['op']} op */
export function signOf(op) {
  const { name, sign } = kindOf(op) ?? {};
  return name && el('span', { class: `sign ${name}`, role: 'img', 'aria-label': name, title: name }, sign);
}

/**
 * Spells out the characters that would be invisible, or turn the text around them.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(
    /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** @param {{ schema: string, table: string }} name */
export const tableName = ({ schema, table }) => visible(`${schema}.${table}`);

/** @param {{ schema: string, table: string }} name */
export const shortName = (name) => (name.schema === 'main' ? visible(name.table) : tableName(name));

/** @param {CommitHeader} commit */
export const titleOf = (commit) => visible(commit.commit_message || `Snapshot ${commit.snapshot_id}`);

/** @param {number} seconds */
export function span(seconds) {
  /** @type {[string, number][]} */
  const units = [
    ['d', 86_400],
    ['h', 3600],
    ['min', 60],
  ];
  const [unit, size] = units.find(([, least]) => seconds >= least) ?? ['s', 1];
  return `${Math.floor(seconds / size)} ${unit}`;
}

/**
 * The time of day for today, and the date as well for older times.
 * @param {string} time
 */
export function shortTime(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return (isToday ? TIME_OF_DAY : DAY_AND_TIME).format(date);
}

/**
 * Who, when and which snapshot.
 * @param {CommitHeader} commit
 */
export function factsOf({ snapshot_id, time, author, commit_extra_info }) {
  const hue = [...(author ?? '')].reduce((sum, letter) => (sum * 31 + (letter.codePointAt(0) ?? 0)) % 360, 0);
  const who =
    author &&
    el(
      'span',
      { class: 'author', title: 'The author is whatever the writer claimed' },
      el(
        'span',
        { class: 'avatar', 'aria-hidden': 'true', style: { '--hue': String(hue) } },
        [...visible(author)][0].toUpperCase(),
      ),
      el('bdi', {}, visible(author)),
    );
  const when = FULL_TIME.format(new Date(time));
  return el(
    'p',
    { class: 'facts' },
    who || el('span', {}, 'No author given'),
    el('time', { datetime: time, title: time }, when),
    el('span', {}, `Snapshot ${snapshot_id}`),
    commit_extra_info && el('code', {}, visible(commit_extra_info)),
  );
}
