export type Goal = { atLeast: number } | { atMost: number };

export function perSecond(count: number, seconds: number) {
  const rate = count / seconds;
  return `${rate >= 10_000 ? `${Math.round(rate / 1000).toLocaleString('en')}k` : Math.round(rate).toLocaleString('en')}/s`;
}

export function millis(seconds: number) {
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
}

export const HEADING = '| Work | lakewake | Compared with | Ratio | Goal |\n|---|---|---|---|---|';

function verdict(ratio: number, goal: Goal) {
  const [bound, isMet] =
    'atLeast' in goal ? [`≥ ${goal.atLeast}`, ratio >= goal.atLeast] : [`≤ ${goal.atMost}`, ratio <= goal.atMost];
  return `${bound}: ${isMet ? 'met' : '**missed**'}`;
}

/** Prints one line of a Markdown table. */
export function report(work: string, own: string, against?: { other: string; ratio: number; goal?: Goal }) {
  const { other = '', ratio, goal } = against ?? {};
  const judged = ratio === undefined ? ['', ''] : [ratio.toFixed(ratio < 10 ? 2 : 0), goal ? verdict(ratio, goal) : ''];
  console.log(`| ${[work, own, other, ...judged].join(' | ')} |`);
}
