/** @import { Answers } from './api.js' */
import { drawChart } from './chart.js';
import { CommitList } from './commit-list.js';
import { CommitView } from './commit-view.js';
import { Connection } from './connection.js';
import { byId } from './dom.js';
import { HistoryView } from './history-view.js';
import { setUpKeys } from './keys.js';
import { Panel } from './panel.js';
import { currentPlace, go, mainPlace } from './place.js';
import { Side } from './side.js';
import { TableView } from './table-view.js';
import { Tables } from './tables.js';
import { drawLake, setUpTheme } from './top-bar.js';

/** What failed while the catalog answers, as when the object store is away, is tried again this often. */
const RETRY_MS = 10_000;

const tables = new Tables();
/** @type {CommitList} */
const list = new CommitList(tables, () => drawChart(list.commits, Number(currentPlace().commit)));
const side = new Side(tables);
const panel = new Panel();
const commitView = new CommitView((id) => list.commits.find(({ snapshot_id }) => snapshot_id === id));
const tableView = new TableView(tables, () => {
  panel.forget();
  show();
});
const historyView = new HistoryView();
/** @type {Answers['lake'] | undefined} */
let seen;
let isFollowing = false;
let retryAtMs = 0;

function show() {
  if (!seen) return;
  const place = currentPlace();
  const isOfTable = place.commit === undefined && place.table !== undefined;
  byId('chart').hidden = isOfTable;
  (isOfTable ? commitView : tableView).forget();
  if (isOfTable || place.commit !== undefined) panel.show(mainPlace(), isOfTable ? tableView : commitView);
  void side.show(place);
  historyView.show(place);
  void list.show({ isFollowing }).then(openNewest);
}

/** For one who follows, or whose address names nothing to show. */
function openNewest() {
  const { commit, table } = currentPlace();
  const id = list.commits[0]?.snapshot_id ?? seen?.head.snapshot_id;
  if (isFollowing ? String(id) !== commit : commit === undefined && table === undefined)
    go({ commit: id }, { replace: true });
}

/** @param {boolean} isOn */
function follow(isOn) {
  isFollowing = isOn;
  byId('follow').ariaPressed = String(isOn);
}

/**
 * @param {Answers['lake']} lake
 * @param {boolean} isBack It has answered again after an outage.
 */
function onAnswer(lake, isBack) {
  const before = seen;
  seen = lake;
  drawLake(lake);
  const hasNews = lake.head.time !== before?.head.time || lake.head.snapshot_id !== before.head.snapshot_id;
  // A restored catalog has lost snapshots too.
  const hasLostSome =
    !!before && (lake.expired !== before.expired || (hasNews && lake.head.snapshot_id <= before.head.snapshot_id));
  const hasOtherTables = hasLostSome || lake.schema_version !== before?.schema_version;
  const failed =
    isBack || Date.now() > retryAtMs ? [panel, side, historyView].filter((part) => part.hasPassingFailure) : [];
  if (failed.length) retryAtMs = Date.now() + RETRY_MS;
  const isAwaited = hasNews && Number(currentPlace().commit) > (before?.head.snapshot_id ?? Infinity);
  const stale = [
    ...failed,
    ...(isAwaited || (hasLostSome && currentPlace().commit) ? [panel] : []),
    ...(hasOtherTables ? [tables, side] : []),
    ...(hasLostSome ? [list, commitView, historyView] : []),
  ];
  for (const part of stale) part.forget();
  if (hasNews) list.noteNews();
  if (hasNews || stale.length || list.failure?.isPassing) show();
  list.recount({ atOnce: isBack });
}

setUpTheme();
setUpKeys((by) => list.step(by));
addEventListener('hashchange', () => {
  const { commit, row } = currentPlace();
  if (Number(commit) !== list.commits[0]?.snapshot_id || row) follow(false);
  show();
});
byId('follow').addEventListener('click', () => {
  follow(!isFollowing);
  show();
});
new Connection({ onAnswer, onOutage: (failure) => panel.failIfEmpty(failure) });
