import stringWidth from 'string-width';
import { maintenanceOf } from '../../read/commits.js';
import type { LogEntry } from '../../read/log.js';
import type { Counts } from '../../read/walk.js';
import { commitHeading } from './event-lines.js';
import { formatCount, printable, type Colors } from './text.js';

/** `3 added, 1 changed`. Kinds that did not happen are left out, unless `withZeros`. */
export function describeCounts({ added, changed, removed }: Counts, colors: Colors, withZeros = false): string {
  const kinds = [
    [added, 'added', colors.green],
    [changed, 'changed', colors.yellow],
    [removed, 'removed', colors.red],
  ] as const;
  return kinds
    .filter(([count]) => count > 0 || withZeros)
    .map(([count, word, paint]) => (count ? paint : colors.dim)(`${formatCount(count)} ${word}`))
    .join(', ');
}

/** One commit of `log`: its heading, then a line for each table. */
export function commitLines({ snapshot, summary }: LogEntry, colors: Colors): string[] {
  const names = summary.tables.map(({ schema, table }) => printable(`${schema}.${table}`));
  const width = names.reduce((widest, name) => Math.max(widest, stringWidth(name)), 0);
  const tables = summary.tables.map((table, index) => {
    const facts = [
      describeCounts(table, colors),
      ...table.column_changes.map((phrase) => colors.magenta(printable(phrase))),
    ];
    return `${names[index]}${' '.repeat(width - stringWidth(names[index]!))}  ${facts.filter(Boolean).join('; ')}`;
  });
  const previousId = summary.previous_snapshot_id;
  const remarks = [
    summary.maintenance && `maintenance: ${maintenanceOf(snapshot).join(', ')}`,
    previousId === null &&
      (snapshot.id === 0 ? 'the lake was created' : 'the oldest snapshot; what came before has expired'),
    ...summary.unseen_writes.map((name) => `${printable(name)}: written to, with no change in what the settings show`),
    previousId !== null &&
      !summary.maintenance &&
      !tables.length &&
      !summary.unseen_writes.length &&
      'no row or column changed',
    previousId !== null && previousId < snapshot.id - 1 && `includes the expired snapshots after ${previousId}`,
  ].flatMap((remark) => (remark ? [colors.dim(remark)] : []));
  return [commitHeading(snapshot, colors), ...[...tables, ...remarks].map((line) => `  ${line}`)];
}
