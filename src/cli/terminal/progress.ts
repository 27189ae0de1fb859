import type { Batch } from '../../source/batch.js';
import { sumBy } from '../../util/grouping.js';
import { showStatus } from './status-line.js';
import { formatCount, formatDuration, printable } from './text.js';

const QUIET_MS = 700;
const REDRAW_MS = 200;
const BAR_WIDTH = 16;

export interface Work {
  verb: 'copying' | 'applying';
  rows: number;
  rowsDone: number;
  startedMs: number;
  /** When `rowsDone` was reported. */
  reportedMs: number;
}

function workOf(batch: Batch): Pick<Work, 'verb' | 'rows'> {
  const pieces = batch.kind === 'mirror' ? batch.changes : batch.parts;
  const rows = sumBy<(typeof pieces)[number]>(pieces, (piece) =>
    'rows' in piece ? piece.rows.added + piece.rows.removed : 'rowCount' in piece ? piece.rowCount : 0,
  );
  const isCopy = pieces.some((piece) => 'contents' in piece || ('isCopy' in piece && piece.isCopy));
  return { verb: isCopy ? 'copying' : 'applying', rows };
}

/** One sink's progress, with the time left once its pace is known. */
export function describeWork(sink: string, work: Work, nowMs: number, withBar = true): string {
  const { verb, rows, rowsDone, startedMs, reportedMs } = work;
  const label = `${printable(sink)}: ${verb} ${formatCount(rows)} rows`;
  if (rowsDone === 0 || rows === 0) return `${label}, ${formatDuration(nowMs - startedMs)} so far`;
  const share = Math.min(1, rowsDone / rows);
  const leftMs = (reportedMs - startedMs) / share - (nowMs - startedMs);
  const bar = withBar ? ` ${'█'.repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH, '░')}` : '';
  const end = share === 1 ? 'committing' : `about ${formatDuration(Math.max(1000, leftMs))} left`;
  return `${label}${bar} ${Math.floor(share * 100)}%, ${end}`;
}

/** Shows the batches that take long on the terminal's status line. */
export class Progress {
  readonly #works = new Map<string, Work & { batch: Batch }>();
  readonly #timer = process.stderr.isTTY ? setInterval(() => this.#draw(), REDRAW_MS).unref() : undefined;

  report({ sink, batch, rowsDone }: { sink: string; batch: Batch; rowsDone: number }): void {
    if (!this.#timer) return;
    const nowMs = performance.now();
    const known = this.#works.get(sink);
    const work = known?.batch === batch ? known : { ...workOf(batch), batch, startedMs: nowMs };
    this.#works.set(sink, { ...work, rowsDone, reportedMs: nowMs });
  }

  end(sink: string): void {
    if (this.#works.delete(sink)) this.#draw();
  }

  close(): void {
    clearInterval(this.#timer);
    showStatus('');
  }

  #draw(): void {
    const nowMs = performance.now();
    const slow = [...this.#works].filter(([, work]) => nowMs - work.startedMs > QUIET_MS);
    showStatus(slow.map(([sink, work]) => describeWork(sink, work, nowMs, slow.length === 1)).join(' | '));
  }
}
