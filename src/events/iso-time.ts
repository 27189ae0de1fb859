import { quoted } from './json-sql.js';

// Each function gives SQL for a JSON string in ISO 8601. Fractions have a fixed width, so equal values are equal text.

const DAY_US = 86_400_000_000;

/** Years before 1 and after 9999 are written as ISO 8601 and Java do: 1 BC is 0000, then -0001; and +10000. */
function withYear(value: string, rest: string): string {
  const year = `year(${value})`;
  const digits = `printf('%s%04d', CASE WHEN ${year} < 0 THEN '-' WHEN ${year} > 9999 THEN '+' ELSE '' END, abs(${year}))`;
  return `CASE WHEN ${value} BETWEEN '0001-01-01' AND '9999-12-31' THEN strftime(${value}, '"%Y${rest}"')
    WHEN isfinite(${value}) THEN '"' || ${digits} || strftime(${value}, '${rest}"')
    ELSE ${quoted(`CAST(${value} AS VARCHAR)`)} END`;
}

export function isoDate(value: string): string {
  return withYear(value, '-%m-%d');
}

export function isoTimestamp(value: string): string {
  return withYear(`CAST(${value} AS TIMESTAMP)`, '-%m-%dT%H:%M:%S.%f');
}

export function isoTimestampNs(value: string): string {
  return quoted(`strftime(${value}, '%Y-%m-%dT%H:%M:%S.%n')`);
}

/** DuckDB's strftime writes whatever follows `%n` over its digits, so the zone is added afterwards. */
export function isoTimestampTzNs(value: string): string {
  return quoted(`strftime(${value}, '%Y-%m-%dT%H:%M:%S.%n') || if(isfinite(${value}), 'Z', '')`);
}

/** It goes by way of the epoch, which is faster than a calendar and ignores the session's time zone. */
export function isoTimestampTz(value: string): string {
  return `CASE WHEN isfinite(${value}) THEN ${withYear(`make_timestamp(epoch_us(${value}))`, '-%m-%dT%H:%M:%S.%fZ')}
    ELSE ${quoted(`CAST(${value} AS VARCHAR)`)} END`;
}

function clock(ticks: string, digits: 6 | 9, zone = ''): string {
  const second = 10 ** digits;
  return `printf('"%02d:%02d:%02d.%0${digits}d${zone}"', ${ticks} // ${second * 3600}, ${ticks} // ${second * 60} % 60,
    ${ticks} // ${second} % 60, ${ticks} % ${second})`;
}

export function isoTime(value: string): string {
  return clock(`epoch_us(${value})`, 6);
}

export function isoTimeNs(value: string): string {
  return clock(`epoch_ns(${value})`, 9);
}

export function isoTimeTz(value: string): string {
  const local = `epoch_us(CAST(${value} AS TIME))`;
  const offset = `date_part('timezone', ${value})`;
  // 24:00:00 is a time of its own, so only a shifted time wraps around.
  const utc = `(CASE WHEN ${offset} = 0 THEN ${local} ELSE (${local} - ${offset} * 1000000 + ${DAY_US}) % ${DAY_US} END)`;
  return clock(utc, 6, 'Z');
}

/** As Debezium writes it: all six parts, each with its own sign. */
export function isoDuration(value: string): string {
  const parts = ['year', 'month', 'day', 'hour', 'minute'].map((part) => `date_part('${part}', ${value})`);
  const micros = `date_part('microsecond', ${value})`;
  const seconds = `printf('%s%d.%06d', CASE WHEN ${micros} < 0 THEN '-' ELSE '' END, abs(${micros}) // 1000000,
    abs(${micros}) % 1000000)`;
  return `printf('"P%dY%dM%dDT%dH%dM%sS"', ${parts.join(', ')}, rtrim(rtrim(${seconds}, '0'), '.'))`;
}
