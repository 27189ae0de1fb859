import { randomUUID } from 'node:crypto';
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import type { Holder, SinkRecord } from '../offsets/record.js';

/** Undefined where it cannot be known. Containers on Linux can share a host name without sharing their pids. */
function pidSpace(): string | undefined {
  if (process.platform !== 'linux') return `${process.platform}:${hostname()}`;
  try {
    return `${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()}:${readlinkSync('/proc/self/ns/pid')}`;
  } catch {
    return undefined;
  }
}

function procStat(pid: number): { state?: string; started?: string } {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return { state: fields[0], started: fields[19] };
  } catch {
    return {};
  }
}

export function newHolder(): Holder {
  const id = randomUUID();
  const { pid } = process;
  return { id, host: hostname(), pid, pid_space: pidSpace() ?? id, pid_started: procStat(pid).started };
}

/** True only if the process is known to have ended. One that is frozen, or on another host, is not. */
export function isDead(holder: Holder): boolean {
  if (holder.pid_space !== pidSpace()) return false;
  try {
    process.kill(holder.pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
  const { state, started } = procStat(holder.pid);
  return state === 'Z' || (!!started && !!holder.pid_started && started !== holder.pid_started);
}

/** Who runs the sink at this time, by the store's clock. */
export function liveHolder(record: SinkRecord | undefined, now: Date): Holder | undefined {
  const lease = record?.lease;
  return lease && new Date(lease.until) > now && !isDead(lease.holder) ? lease.holder : undefined;
}

export function describeHolder(holder: Holder): string {
  return `process ${holder.pid} on ${holder.host}`;
}
