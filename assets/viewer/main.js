import { ask } from './api.js';
import { drawChart } from './chart.js';
import { CommitList } from './commit-list.js';
import { CommitView } from './commit-view.js';
import { byId, within } from './dom.js';
import { HistoryView } from './history-view.js';
import { currentPlace, go } from './place.js';
import { drawConnection, drawLake, drawSinks, setUpTheme } from './top-bar.js';

const POLL_MS = 1000;

const selectedId = () => Number(currentPlace().commit);
/** @type {CommitList} */
const list = new CommitList(() => drawChart(list.commits, selectedId()));
const commitView = new CommitView();
const historyView = new HistoryView();
/** @type {string | undefined} */
let lastSeen;
/** @type {number | undefined} */
let lastSelectedId;
let isFollowing = false;

function show() {
  const place = currentPlace();
  const [newest] = list.commits;
  if (place.commit === undefined) return newest && go({ commit: newest.snapshot_id }, { replace: true });
  const id = selectedId();
  if (id !== lastSelectedId) list.select((lastSelectedId = id));
  drawChart(list.commits, id);
  commitView.show(
    place,
    list.commits.find(({ snapshot_id }) => snapshot_id === id),
  );
  void historyView.show(place);
}

/** @param {boolean} isOn */
function follow(isOn) {
  isFollowing = isOn;
  byId('follow').ariaPressed = String(isOn);
  if (isOn && list.commits.length) go({ commit: list.commits[0].snapshot_id }, { replace: true });
}

async function refresh() {
  const lake = await ask('lake');
  const seen = JSON.stringify(lake);
  if (seen !== lastSeen) {
    drawLake(lake);
    await list.loadNewest();
    if (lastSeen === undefined) lastSelectedId = undefined;
    lastSeen = seen;
    follow(isFollowing);
    commitView.forget();
    show();
  }
  if (lake.has_sinks) drawSinks(await ask('sinks').catch(() => []));
}

async function poll() {
  if (!document.hidden || lastSeen === undefined) {
    await refresh().then(
      () => drawConnection(),
      (error) => {
        drawConnection(error);
        if (lastSeen) lastSeen = '';
      },
    );
  }
  setTimeout(poll, POLL_MS);
}

/** @param {number} by */
async function step(by) {
  const commit = await list.neighbour(selectedId(), by);
  if (commit) go({ commit: commit.snapshot_id });
}

/** @param {number} by */
function moveAmongRows(by) {
  const links = /** @type {HTMLElement[]} */ ([...byId('commit').querySelectorAll('.more a')]);
  links[by ? links.findIndex((link) => link === document.activeElement) + by : 0]?.focus();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key } = event;
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.metaKey || (event.ctrlKey && !event.altKey) || byId('history').open) return;
  if (target === byId('query')) return key === 'Escape' && target.blur();
  /** @param {number} by */
  const arrow = (by) =>
    (target.closest('.grid') && (() => moveAmongRows(by))) || (target.closest('.commits') && (() => step(by)));
  const action = {
    j: () => step(1),
    k: () => step(-1),
    ArrowDown: arrow(1),
    ArrowUp: arrow(-1),
    '[': () => within(document, 'a[rel=prev]')?.click(),
    ']': () => within(document, 'a[rel=next]')?.click(),
    r: () => moveAmongRows(0),
    '/': () => byId('query').select(),
  }[key];
  if (!action) return;
  event.preventDefault();
  action();
}

function find() {
  const text = byId('query').value.trim();
  const [, id] = /^#?(\d+)$/.exec(text) ?? [];
  if (id) go({ commit: id });
  else list.filter(text || undefined).catch(drawConnection);
}

setUpTheme();
addEventListener('keydown', onKey);
addEventListener('hashchange', () => {
  if (selectedId() !== list.commits[0]?.snapshot_id || currentPlace().row) follow(false);
  show();
});
byId('follow').addEventListener('click', () => follow(!isFollowing));
byId('query').addEventListener('input', () => byId('query').value || find());
byId('find').addEventListener('submit', (event) => {
  event.preventDefault();
  find();
});
void poll();
