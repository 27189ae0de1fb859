import { setLocally } from '../../postgres/round-trip.js';

/** What `openingStatement` gives. */
export interface Backend {
  pid: number;
  major: number;
}

/** The first statement of each transaction. It fits any server, so it can be sent before that is known. */
export function openingStatement(patienceMs: number): string {
  const settings = setLocally({
    idle_in_transaction_session_timeout: patienceMs,
    lock_timeout: 2 * patienceMs,
    statement_timeout: 0,
    DateStyle: 'ISO',
    IntervalStyle: 'postgres',
    extra_float_digits: 3,
    array_nulls: 'on',
    standard_conforming_strings: 'on',
    // A policy would hide rows from a comparison. With this, it raises an error instead.
    row_security: 'off',
    jit: 'off',
  });
  return `${settings}, CASE WHEN major >= 17 THEN set_config('transaction_timeout', '0', true) END,
      CASE WHEN major >= 14 AND version() !~* 'visual c|msvc|mingw|windows'
        THEN set_config('client_connection_check_interval', '1000', true) END,
      pg_backend_pid() AS pid, major
    FROM (SELECT current_setting('server_version_num')::int / 10000 AS major OFFSET 0) server`;
}
