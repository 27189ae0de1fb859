/** @import { SinkFacts } from '../../src/viewer/pulse.js' */
/** @import { Answers, Failure } from './api.js' */
import { byId, el, fill } from './dom.js';
import { counted, number, shortTime, span, visible } from './format.js';

const THEME_KEY = 'lakewake-theme';
const TROUBLED = ['stopped', 'retrying', 'down'];

/** Follows the system until the user chooses. */
export function setUpTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)');
  const isDark = () => (localStorage.getItem(THEME_KEY) ?? (system.matches ? 'dark' : 'light')) === 'dark';
  const apply = () => {
    document.documentElement.dataset.theme = isDark() ? 'dark' : 'light';
    byId('theme').textContent = isDark() ? 'Light theme' : 'Dark theme';
  };
  byId('theme').addEventListener('click', () => {
    localStorage.setItem(THEME_KEY, isDark() ? 'light' : 'dark');
    apply();
  });
  system.addEventListener('change', apply);
  apply();
}

/** @param {Answers['lake']} lake */
export function drawLake({ name, catalog }) {
  byId('lake-name').textContent = name === 'lakewake' ? catalog : `${name} · ${catalog}`;
}

/**
 * Whether the lake answers, and in a banner why not, and what else is amiss.
 * @param {Failure | undefined} outage
 * @param {Date | undefined} heardAt
 * @param {string[]} warnings
 */
export function drawStatus(outage, heardAt, warnings) {
  const live = byId('live');
  const text = outage ? 'Reconnecting' : 'Live';
  if (live.textContent !== text) live.textContent = text;
  live.className = `live ${outage ? 'removed' : 'added'}`;
  live.title = outage?.message ?? 'New commits appear by themselves';
  const staleness = heardAt && `The page shows the lake as of ${shortTime(heardAt.toISOString())}.`;
  const lines = [
    ...(outage
      ? [el('p', { class: 'removed' }, el('b', {}, outage.message), ` ${outage.remedy ?? ''} `, staleness)]
      : []),
    ...warnings.map((warning) => el('p', { class: 'changed' }, visible(warning))),
  ];
  // Left alone while it says the same, so that its text can be copied.
  if (byId('banner').textContent !== lines.map((line) => line.textContent).join('')) fill(byId('banner'), lines);
}

/**
 * @param {SinkFacts} sink
 * @returns {[text: string, tone: string]}
 */
function standingOf({ state, lag_snapshots, lag_seconds, expiry, held_tables }) {
  if (state === 'new') return ['never ran', ''];
  const facts = [
    state !== 'running' && state !== 'unknown' && state,
    expiry === 'expired' && 'snapshot expired',
    lag_snapshots ? `${number(lag_snapshots)} behind, ${span(lag_seconds)}` : !held_tables && 'caught up',
    held_tables > 0 && `${counted(held_tables, 'table')} held`,
    expiry === 'near' && 'near expiry',
  ];
  const isTroubled = TROUBLED.includes(state) || expiry === 'expired' || held_tables > 0;
  return [facts.filter(Boolean).join(', '), isTroubled ? 'removed' : lag_snapshots ? 'changed' : 'added'];
}

/**
 * @param {SinkFacts[]} sinks
 * @param {{ isKnown: boolean }} options
 */
export function drawSinks(sinks, { isKnown }) {
  fill(
    byId('sinks'),
    sinks.map((facts) => {
      const { sink, type, snapshot_id, error } = facts;
      const [text, tone] = isKnown ? standingOf(facts) : ['unknown', ''];
      const title = error ?? (snapshot_id === null ? `${type}` : `${type}, at snapshot ${snapshot_id}`);
      return el('li', { class: tone, title }, el('b', {}, sink), ' ', el('span', { class: 'quiet' }, text));
    }),
  );
}
