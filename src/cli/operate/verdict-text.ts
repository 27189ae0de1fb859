import type { Surplus, TableVerdict } from '../../admin/table-verifier.js';
import type { SinkVerdict } from '../../admin/verify.js';
import { redact } from '../../errors/secrets.js';
import { counted, formatCount, printable, type Colors } from '../terminal/text.js';
import { unselectedNote } from './unselected-text.js';

const LONGEST_ROW = 2000;

function rowLines(side: string, { count, rows }: Surplus): string[] {
  const shown = rows.map(
    (row) => `    ${side}  ${printable(row.length > LONGEST_ROW ? `${row.slice(0, LONGEST_ROW)}…` : row)}`,
  );
  return count > rows.length ? [...shown, `    ${side}  and ${formatCount(count - rows.length)} more`] : shown;
}

function tableLines({ table, outcome, rows, onlyInLake, onlyInSink, note }: TableVerdict, colors: Colors): string[] {
  const paint = { equal: colors.green, different: colors.red, unconfirmed: colors.yellow, skipped: colors.dim }[
    outcome
  ];
  const surplus = onlyInLake && onlyInSink;
  const detail = surplus
    ? `${counted(onlyInLake.count, 'row')} only in the lake, ${formatCount(onlyInSink.count)} only in the sink`
    : rows !== undefined && counted(rows, 'row');
  return [
    `  ${printable(table)}: ${paint(outcome)}${detail ? `, ${detail}` : ''}`,
    ...(note ? [`    ${printable(note)}`] : []),
    ...(surplus ? [...rowLines(colors.green('lake'), onlyInLake), ...rowLines(colors.red('sink'), onlyInSink)] : []),
  ];
}

function advice({ sink, tables, afterRepair }: SinkVerdict, isMirror: boolean): string {
  const having = (outcome: string): string[] =>
    (afterRepair?.tables ?? tables).filter((verdict) => verdict.outcome === outcome).map(({ table }) => table);
  const damaged = (afterRepair?.tables ?? tables).filter(({ lakeAtFault }) => lakeAtFault);
  if (damaged.length) {
    const names = damaged.map(({ table }) => table).join(' ');
    const first = damaged.every(({ lakeAtFault }) => lakeAtFault === 'alone')
      ? "Mend the lake first, from the sink's rows"
      : 'Find out which side is right about each row';
    return `${first}; \`--repair\` leaves ${names} alone. To accept the lake's rows, run \`lakewake resync ${names} --sink ${sink}\`.`;
  }
  if (afterRepair)
    return 'It still differs after a repair. Does something else write to the mirror, such as a trigger?';
  if (!having('different').length) return 'Let the sink catch up with `lakewake run --once`, then verify again.';
  return isMirror
    ? `To mend it, run \`lakewake verify --repair --sink ${sink}\`.`
    : `To send those tables again, run \`lakewake resync ${having('different').join(' ')} --sink ${sink}\`.`;
}

export function verdictLines(verdict: SinkVerdict, isMirror: boolean, colors: Colors): string[] {
  const { sink, snapshotId, tables, afterRepair, unselected, pruned = [], error, skipped, ok } = verdict;
  const name = colors.bold(printable(sink));
  const section = (title: string, verdicts: TableVerdict[]): string[] => [
    `${name} ${title}${verdicts.length ? '' : ' no table is selected.'}`,
    ...verdicts.flatMap((table) => tableLines(table, colors)),
  ];
  const lines = [
    ...(skipped ? [`${name}: skipped. ${skipped}`] : []),
    ...(snapshotId === undefined ? [] : section(`at snapshot ${snapshotId}:`, tables)),
    ...(afterRepair?.snapshotId === undefined
      ? []
      : section(`repaired, at snapshot ${afterRepair.snapshotId}:`, afterRepair.tables)),
    ...pruned.map((table) => `  ${printable(table)}: ${colors.green('pruned')}`),
    ...unselected.flatMap((one) => {
      const [fact, remedy] = unselectedNote(one, `--sink ${sink}`);
      return [`  ${colors.yellow(printable(fact))}`, `    ${printable(remedy)}`];
    }),
  ];
  if (error) {
    return [
      ...lines,
      `${name}: ${printable(redact(`[${error.code}] ${error.message}`))}`,
      `  ${printable(error.remedy)}`,
    ];
  }
  const agrees = (afterRepair?.tables ?? tables).every(({ outcome }) => outcome === 'equal' || outcome === 'skipped');
  return ok || agrees ? lines : [...lines, `  ${printable(advice(verdict, isMirror))}`];
}
