import pg from 'pg';
import { onSink } from '../../errors/codes.js';
import { briefly, LakewakeError, type ErrorCode, type ErrorContext } from '../../errors/error.js';

const LONGEST_KEY = 300;

/** By the start of the SQLSTATE. The first match wins, and any other state is `UNEXPECTED`. */
const STATES: [RegExp, ErrorCode, remedy?: string][] = [
  [/^(?:55P03|40)/, 'SINK_BUSY', 'End the long transaction that holds the lock.'],
  [/^53100/, 'DISK_FULL', "Free space on the Postgres server's disk."],
  [/^53200/, 'SINK_UNAVAILABLE', 'With thousands of tables, raise `max_locks_per_transaction` on the server.'],
  [/^25006/, 'SINK_UNAVAILABLE', 'Point `url` at the primary, and see that `default_transaction_read_only` is off.'],
  [/^(?:53|57|58)/, 'SINK_UNAVAILABLE'],
  [/^(?:42501|28)/, 'POSTGRES_DENIED'],
  [/^54/, 'VALUE_UNSUPPORTED', 'Leave columns out with `exclude_columns`, or choose a shorter `key`.'],
  [
    /^(?:2BP01|0A000)/,
    'SINK_REFUSED',
    `Drop what the message names, run ${onSink('resume')}, and create it again. \`on_drop: keep\` spares dropped tables.`,
  ],
  [/^(?:22|23|27|09|P0|44|42701|42710|42P07|42P16|42804|428C9|55000|55006)/, 'SINK_REFUSED'],
];

/** What Postgres said, less the parts that may quote a cell. */
function safeText(error: pg.DatabaseError): string {
  const state = error.code ?? '';
  const routine = /^(?:PL\/\w+|SQL) function (\S+)/m.exec(error.where ?? '')?.[1];
  if (routine) return `the function ${routine} raised SQLSTATE ${state}`;
  if (/^(?:22|P0)/.test(state)) return `a value was refused with SQLSTATE ${state}`;
  // Here the detail lists the views and other objects that stand in the way.
  const detail = /^(?:2BP01|0A000)/.test(state) && error.detail ? ` (${error.detail.replaceAll('\n', '; ')})` : '';
  return briefly(error.message + detail);
}

export function shortened(key: string): string {
  return key.length > LONGEST_KEY ? `${key.slice(0, LONGEST_KEY)}…` : key;
}

/** Gives an error from Postgres a code, and a message that is safe to log. Other errors pass unchanged. */
export function explainPostgres(error: unknown, context: ErrorContext = {}): unknown {
  if (!(error instanceof pg.DatabaseError)) return error;
  const [, code = 'UNEXPECTED', remedy] = STATES.find(([states]) => states.test(error.code ?? '')) ?? [];
  const key = context.key && shortened(context.key);
  const row = key ? `the row ${key} of ` : '';
  const subject = context.table ? `Postgres could not change ${row}${context.table}` : 'Postgres reports';
  return new LakewakeError(code, `${subject}: ${safeText(error)}.`, { ...context, ...(key && { key }), remedy });
}
