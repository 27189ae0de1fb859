/** @import { Answers, Failure, Sink } from './api.js' */
import { byId, el, fill } from './dom.js';
import { number, span } from './format.js';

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

/** @param {Failure} [error] */
export function drawConnection(error) {
  const live = byId('live');
  const text = error ? 'Reconnecting' : 'Live';
  if (live.textContent !== text) live.textContent = text;
  live.className = `live ${error ? 'removed' : 'added'}`;
  live.title = error?.message ?? 'New commits appear by themselves';
}

/** @param {Sink[]} sinks */
export function drawSinks(sinks) {
  fill(
    byId('sinks'),
    sinks.map(({ sink, type, state, snapshot_id, lag_snapshots, lag_seconds, error }) => {
      const lag = lag_snapshots ? `${number(lag_snapshots)} behind, ${span(lag_seconds)}` : 'caught up';
      const text =
        state === 'new' ? 'never ran' : state === 'running' || state === 'unknown' ? lag : `${state}, ${lag}`;
      const tone = TROUBLED.includes(state) ? 'removed' : state === 'new' ? '' : lag_snapshots ? 'changed' : 'added';
      const title = error ?? (snapshot_id === null ? type : `${type}, at snapshot ${snapshot_id}`);
      return el('li', { class: tone, title }, el('b', {}, sink), ' ', el('span', { class: 'quiet' }, text));
    }),
  );
}
