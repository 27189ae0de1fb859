import type { SinkStatus, Status } from '../../control/status.js';
import type { Command, LoggedCommand } from '../../offsets/record.js';
import { aligned, counted, formatDuration, formatTime, printable, type Colors } from '../terminal/text.js';
import { unselectedNote } from './unselected-text.js';

const COMMANDS_SHOWN = 5;

function since(time: string): string {
  return `${formatTime(new Date(time))} (${formatDuration(Math.max(0, Date.now() - Date.parse(time)))} ago)`;
}

function formatCommand({ command, tables, prune, snapshot_id }: Command): string {
  const main = prune && tables?.length === 0 ? [] : [command, tables ?? snapshot_id ?? []].flat().join(' ');
  return [main, prune ? `prune ${prune.join(' ')}` : []].flat().join(', ');
}

function lagOf({ lag_snapshots, lag_seconds, state }: SinkStatus): string {
  if (state === 'new') return '-';
  return lag_snapshots ? `${counted(lag_snapshots, 'snapshot')}, ${formatDuration(lag_seconds * 1000)}` : 'none';
}

/** What is wrong or under way, since when, and what to run next. Each note is a fact and, maybe, advice. */
function notesOn(sink: SinkStatus, status: Status): [fact: string, advice?: string][] {
  const { state, last_error: error, paused, pending, expiry } = sink;
  const flags = `--sink ${sink.sink}${sink.name === status.name ? '' : ` --pipeline ${sink.name}`}`;
  const retire = `If it is no longer wanted: \`lakewake forget ${flags}\`.`;
  const notes: ReturnType<typeof notesOn> = [];
  if (error) {
    const again = state === 'stopped' ? ` To try again as it is: \`lakewake resume ${flags}\`.` : '';
    notes.push([
      `${state === 'running' ? 'trying again, after ' : ''}failing since ${since(error.since)}: [${error.code}] ${error.message}`,
      error.remedy + again,
    ]);
  }
  for (const { table, snapshot_id, error: cause } of sink.held) {
    const place = snapshot_id === null ? 'before its first copy' : `at snapshot ${snapshot_id}`;
    notes.push([
      `${table} is held ${place} since ${since(cause.since)}: [${cause.code}] ${cause.message}`,
      cause.remedy,
    ]);
  }
  for (const { table } of sink.copying) notes.push([`${table} is being copied, and the other tables go on.`]);
  for (const one of sink.unselected) notes.push(unselectedNote(one, flags));
  if (sink.abandoned && sink.updated_at) {
    notes.push([
      `away since ${since(sink.updated_at)}, so it holds back no expiry.`,
      `It catches up when it returns. ${retire}`,
    ]);
  } else if (state === 'down' && sink.updated_at) {
    notes.push([`no instance has run it since ${since(sink.updated_at)}.`, `Start \`lakewake run\`. ${retire}`]);
  } else if (state === 'idle' && sink.lag_snapshots && sink.behind_since) {
    notes.push([`behind since ${since(sink.behind_since)}, and not running.`, `Start \`lakewake run\`. ${retire}`]);
  }
  if (paused) notes.push([`paused by ${paused.by} since ${since(paused.at)}.`, `Run \`lakewake resume ${flags}\`.`]);
  if (pending)
    notes.push([`\`${formatCommand(pending)}\` is still to be done. ${pending.by} asked at ${since(pending.at)}.`]);
  if (expiry === 'near') {
    const limit = formatDuration((status.lake.expire_older_than_seconds ?? 0) * 1000);
    const fact = `warning: its lag nears the lake's expire_older_than of ${limit}.`;
    notes.push([fact, `Let it catch up, or hold back expiry until it has. ${retire}`]);
  } else if (expiry === 'expired' && !error) {
    const advice = `A mirror reconciles itself. A stream that lost changes stops, until \`lakewake resync ${flags}\`.`;
    notes.push([`warning: its snapshot ${sink.snapshot_id} has expired.`, advice]);
  }
  return notes;
}

function expiryLines(status: Status, label: (owner: { name: string; sink: string }) => string): string[] {
  const { oldest_needed_snapshot_id: needed, newest_removable_snapshot_id: removable, needed_by } = status;
  return [
    needed === null
      ? 'No sink needs a snapshot yet.'
      : `Oldest snapshot still needed: ${needed} (${needed_by.map(label).join(', ')}).`,
    removable === null
      ? 'An expiry job may remove no snapshot.'
      : `Newest snapshot that an expiry job may remove: ${removable}.`,
    ...(status.offsets === 'none'
      ? ['With `offsets: none`, these cover only the sinks that were asked just now.']
      : []),
  ];
}

export function statusLines(status: Status, colors: Colors): string[] {
  const { lake, sinks, commands } = status;
  const label = ({ name, sink }: { name: string; sink: string }): string =>
    printable(name === status.name ? sink : `${name}/${sink}`);
  const paint = ({ state }: SinkStatus): string => {
    const bad = state === 'stopped' || state === 'down';
    const color = bad ? colors.red : state === 'retrying' || state === 'paused' ? colors.yellow : String;
    return (state === 'running' ? colors.green : color)(state);
  };
  const rows = sinks.map((sink) => [
    label(sink),
    paint(sink),
    String(sink.snapshot_id ?? (sink.needed_snapshot_id && sink.instance ? `copying ${sink.needed_snapshot_id}` : '-')),
    lagOf(sink),
    printable(
      sink.instance ??
        (sinks.some((one) => one.sink.includes('@')) && sink.replica ? `last run by ${sink.replica.of}` : '-'),
    ),
  ]);
  const notes = sinks.flatMap((sink) =>
    notesOn(sink, status).flatMap(([fact, advice]) => [
      `${colors.bold(label(sink))}: ${printable(fact)}`,
      ...(advice ? [`  ${printable(advice)}`] : []),
    ]),
  );
  const logged = (entry: LoggedCommand): string =>
    `  ${formatTime(new Date(entry.at))}  ${label(entry)}: ${printable(`${formatCommand(entry)}, by ${entry.by}`)}`;
  const sections = [
    [
      `The lake is at snapshot ${lake.head_snapshot_id}, of ${since(lake.head_time)}. Its oldest is ${lake.oldest_snapshot_id}.`,
    ],
    rows.length ? aligned([['SINK', 'STATE', 'SNAPSHOT', 'LAG', 'INSTANCE'].map(colors.dim), ...rows]) : [],
    notes,
    expiryLines(status, label),
    commands.length ? ['Last commands:', ...commands.slice(0, COMMANDS_SHOWN).map(logged)] : [],
  ];
  return sections.filter((lines) => lines.length).flatMap((lines, index) => (index ? ['', ...lines] : lines));
}
