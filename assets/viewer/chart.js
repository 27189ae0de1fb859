/** @import { Listed } from './commit-item.js' */
import { byId, el, fill } from './dom.js';
import { KINDS, number, shortTime, sumOf, titleOf, total } from './format.js';
import { linkTo } from './place.js';

const MOST_BARS = 60;
const MOST_TICKS = 5;

/**
 * A bar for each commit around the selected one, oldest first.
 * @param {Listed[]} commits
 * @param {number} selectedId
 */
export function drawChart(commits, selectedId) {
  const selected = commits.findIndex(({ snapshot_id }) => snapshot_id === selectedId);
  const start = selected < MOST_BARS ? 0 : Math.min(selected - MOST_BARS / 2, commits.length - MOST_BARS);
  const shown = commits.slice(start, start + MOST_BARS).reverse();
  const counts = shown.map(({ tables = [] }) => sumOf(tables));
  const most = Math.max(1, ...counts.map(total));
  const ticks = Math.min(MOST_TICKS, shown.length);

  const bars = shown.map((commit, index) => {
    const rows = total(counts[index]);
    // On a linear scale, one big load would flatten every other bar.
    const height = Math.sqrt(rows / most) * 96;
    const kinds = KINDS.filter(({ name }) => counts[index][name]);
    const facts = kinds.map(({ name }) => `${number(counts[index][name])} ${name}`).join(', ');
    return el(
      'a',
      {
        href: linkTo({ commit: commit.snapshot_id }),
        tabindex: -1,
        'aria-current': commit.snapshot_id === selectedId && 'true',
        title: `${titleOf(commit)}\n${shortTime(commit.time)}\n${facts}`.trim(),
      },
      rows
        ? kinds.map(({ name }) =>
            el('span', { class: name, style: { height: `${(height * counts[index][name]) / rows}%` } }),
          )
        : el('span'),
    );
  });

  fill(
    byId('chart'),
    el(
      'header',
      {},
      el('h2', {}, 'Rows changed over time'),
      el('span', { class: 'quiet scale' }, `A bar a commit; the tallest is ${number(most)}, on a square-root scale`),
      KINDS.map(({ name }) => el('span', { class: `legend quiet ${name}` }, name)),
    ),
    el('div', { class: 'bars' }, bars),
    el(
      'div',
      { class: 'axis' },
      Array.from({ length: ticks }, (_, tick) => {
        const commit = shown[Math.round((tick * (shown.length - 1)) / Math.max(1, ticks - 1))];
        return el('span', {}, shortTime(commit.time));
      }),
    ),
  );
}
