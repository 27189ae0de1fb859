import { LakewakeError } from '../errors/error.js';
import type { Point } from '../source/position.js';

const UNIT_MS: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5 };
const AGE = /^(?:\d+(?:\.\d+)?(?:ms|[smhdw]) ?)+$/;
const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/i;

/** Reads a snapshot id, an ISO time (UTC unless it names an offset), or an age such as `2h` or `1h30m`. */
export function parsePoint(text: string, nowMs: number = Date.now()): Point {
  const trimmed = text.trim();
  if (/^\d{1,15}$/.test(trimmed)) return Number(trimmed);
  const time = AGE.test(trimmed) ? new Date(nowMs - ageMs(trimmed)) : isoTime(trimmed);
  if (time && !Number.isNaN(time.getTime())) return time;
  throw new LakewakeError('USAGE', `"${text}" is no point in the lake's history.`, {
    remedy: 'Give a snapshot id (42), an ISO time (2024-02-29T12:30:00Z) or an age (90s, 2h, 7d).',
  });
}

export function optionalPoint(text: string | undefined): Point | undefined {
  return text === undefined ? undefined : parsePoint(text);
}

function ageMs(text: string): number {
  const parts = [...text.matchAll(/([\d.]+)([a-z]+)/g)];
  return parts.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? NaN), 0);
}

function isoTime(text: string): Date | undefined {
  const [, day, minute = '00:00', second = '00', fraction = '', zone = 'Z'] = TIME.exec(text) ?? [];
  // JavaScript would read February 30 as a day in March.
  if (!day || new Date(day).toJSON()?.slice(0, 10) !== day) return undefined;
  const offset = /^[+-]/.test(zone) ? `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : '00'}` : 'Z';
  return new Date(`${day}T${minute}:${second}.${fraction.padEnd(3, '0').slice(0, 3)}${offset}`);
}
