import { readFileSync } from 'node:fs';

export async function seconds(work: () => Promise<unknown>) {
  const startedMs = performance.now();
  await work();
  return (performance.now() - startedMs) / 1000;
}

export function percentile(values: number[], share: number) {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
}

export function median(values: number[]) {
  return percentile(values, 0.5);
}

/** The median of each of several measurements. They take turns, so that a slow spell of the machine hits all alike. */
export async function mediansInTurn(rounds: number, measurements: ((round: number) => Promise<number>)[]) {
  const samples = measurements.map((): number[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, measure] of measurements.entries()) samples[index].push(await measure(round));
  }
  return samples.map(median);
}

/** A running process's resident memory in MB, now or at its peak. Linux only. */
export function residentMb(pid: number, when: 'now' | 'peak') {
  const field = new RegExp(`^${when === 'now' ? 'VmRSS' : 'VmHWM'}:\\s+(\\d+) kB`, 'm');
  return (Number(field.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0) * 1024) / 1e6;
}

const TICKS_IN_A_SECOND = 100;

/** The processor time that a running process has used. Linux only. */
export function cpuSeconds(pid: number) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) / TICKS_IN_A_SECOND;
}
