import { createRequire } from 'node:module';
import type pino from 'pino';
import { briefly, errorFields, type LakewakeError } from '../errors/error.js';
import { redact } from '../errors/secrets.js';
import type { Logger } from '../util/logger.js';
import { showStatus, writeAboveStatus } from './terminal/status-line.js';
import { colorsFor, printable } from './terminal/text.js';

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;
export const LOG_FORMATS = ['json', 'text'] as const;

type Level = (typeof LOG_LEVELS)[number];
type Fields = Record<string, unknown>;
type Write = (level: Level, fields: Fields, message: string) => void;

/** Logs to stderr, without secrets: pino's JSON, or readable lines on a terminal. */
export function createLogger(defaultLevel: Level = 'info'): Logger {
  const lowest = LOG_LEVELS.find((level) => level === process.env.LAKEWAKE_LOG_LEVEL) ?? defaultLevel;
  const write = isReadable() ? writeText : jsonWriter();
  const bind = (bound: Fields): Logger => {
    const method = (level: Level) => (fields: Fields, message: string) => {
      if (LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(lowest)) return;
      write(level, cleaned({ ...bound, ...fields }) as Fields, redact(message));
    };
    const child = (fields: Fields): Logger => bind({ ...bound, ...fields });
    return { debug: method('debug'), info: method('info'), warn: method('warn'), error: method('error'), child };
  };
  return bind({});
}

/** Reports the error that ended a command. */
export function logFailure(error: LakewakeError): void {
  const fields = errorFields(error);
  if (!isReadable()) return createLogger().error(fields, error.message);
  const { red, bold, dim } = colorsFor(process.stderr);
  const lines = (text: string): string => redact(text).split('\n').map(printable).join('\n  ');
  showStatus('');
  writeAboveStatus(
    `${red(bold('Error'))} ${dim(`[${error.code}]`)} ${lines(error.message)}\n  ${lines(error.remedy)}\n`,
  );
  if (typeof fields.stack === 'string') writeAboveStatus(`  ${dim(lines(fields.stack))}\n`);
}

function isReadable(): boolean {
  const format = process.env.LAKEWAKE_LOG_FORMAT;
  return format ? format === 'text' : !!process.stderr.isTTY;
}

/** Values are redacted one by one, since a pattern that ran over the JSON could cut it. */
function cleaned(value: unknown, depth = 0): unknown {
  if (typeof value === 'string') return redact(value);
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (value instanceof Error) return briefly(value);
  if (value === null || typeof value !== 'object' || value instanceof Date) return value;
  if (depth > 4) return '…';
  if (Array.isArray(value)) return value.map((item) => cleaned(item, depth + 1));
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, cleaned(item, depth + 1)]));
}

function jsonWriter(): Write {
  let logger: pino.Logger | undefined;
  return (level, fields, message) => {
    // Most short commands log nothing, and need not load pino.
    logger ??= (createRequire(import.meta.url)('pino') as typeof pino)({ level: 'debug' }, { write: writeAboveStatus });
    logger[level](fields, message);
  };
}

function writeText(level: Level, { remedy, stack, ...fields }: Fields, message: string): void {
  const colors = colorsFor(process.stderr);
  const paint = { debug: colors.dim, info: colors.cyan, warn: colors.yellow, error: colors.red }[level];
  const details = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ` ${name}=${typeof value === 'string' ? value : JSON.stringify(value)}`)
    .join('');
  const clock = colors.dim(new Date().toTimeString().slice(0, 8));
  const advice = [remedy, stack]
    .flatMap((text) => (typeof text === 'string' ? text.split('\n') : []))
    .map((line) => `${' '.repeat(15)}${printable(line)}\n`)
    .join('');
  writeAboveStatus(
    `${clock} ${paint(level.padEnd(5))} ${printable(message)}${colors.dim(printable(details))}\n${advice}`,
  );
}
