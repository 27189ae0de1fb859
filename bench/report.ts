export function perSecond(count: number, seconds: number) {
  const rate = count / seconds;
  return `${rate >= 10_000 ? `${Math.round(rate / 1000).toLocaleString('en')}k` : Math.round(rate).toLocaleString('en')}/s`;
}

export function millis(seconds: number) {
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
}

export const HEADING = '| Work | lakewake | Compared with | Ratio |\n|---|---|---|---|';

/** Prints one line of a Markdown table. */
export function report(work: string, own: string, against?: { other: string; ratio: number }) {
  const { other = '', ratio } = against ?? {};
  console.log(`| ${[work, own, other, ratio?.toFixed(ratio < 10 ? 2 : 0) ?? ''].join(' | ')} |`);
}
