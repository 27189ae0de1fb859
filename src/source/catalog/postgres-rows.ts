import { ident, type Relation } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import type { Answer, Field } from '../../postgres/round-trip.js';

/** The settings under which Postgres spells values as this file reads them. */
export const SPELLING = {
  TimeZone: 'UTC',
  DateStyle: 'ISO',
  IntervalStyle: 'iso_8601',
  extra_float_digits: 3,
  bytea_output: 'hex',
};

/** DuckDB's types by Postgres's type ids, where a cast reads the text exactly. */
const PLAIN: Record<number, string> = {
  16: 'BOOLEAN',
  20: 'BIGINT',
  21: 'SMALLINT',
  23: 'INTEGER',
  700: 'FLOAT',
  701: 'DOUBLE',
  1083: 'TIME',
  1266: 'TIMETZ',
  2950: 'UUID',
};
const DATED: Record<number, string> = { 1082: 'DATE', 1114: 'TIMESTAMP', 1184: 'TIMESTAMPTZ' };
const [BYTEA, INTERVAL, NUMERIC] = [17, 1186, 1700];

/** From text such as `P1Y-2M3DT-4H5M6.5S`. DuckDB's own cast would turn large parts into others, or refuse them. */
function intervalOf(text: string): string {
  const part = (pattern: string, type = 'BIGINT'): string =>
    `coalesce(CAST(nullif(regexp_extract(${text}, '${pattern}', 1), '') AS ${type}), 0)`;
  const number = '(-?[0-9.]+)';
  const months = `${part(`${number}Y`)} * 12 + ${part(`^[^T]*?${number}M`)}`;
  const micros = `${part(`${number}H`, 'HUGEINT')} * 3600000000 + ${part(`T.*?${number}M`)} * 60000000
    + CAST(${part(`${number}S`, 'DECIMAL(18, 6)')} * 1000000 AS BIGINT)`;
  return `CASE WHEN ${text} IS NOT NULL THEN to_months(CAST(${months} AS INTEGER))
    + to_days(${part(`${number}D`, 'INTEGER')}) + to_microseconds(CAST(${micros} AS BIGINT)) END`;
}

/** Any other type stays text, which loses nothing. */
function valueOf({ dataTypeID: id, dataTypeModifier }: Field, text: string): string {
  if (PLAIN[id]) return `CAST(${text} AS ${PLAIN[id]})`;
  if (DATED[id]) return String.raw`CAST(regexp_replace(${text}, '^(\S+)(.*) BC$', '\1 (BC)\2') AS ${DATED[id]})`;
  if (id === BYTEA) return `unhex(substr(${text}, 3))`;
  if (id === INTERVAL) return intervalOf(text);
  const [precision, scale] = [(dataTypeModifier - 4) >> 16, (dataTypeModifier - 4) & 0xffff];
  const isDecimal = id === NUMERIC && precision > 0 && precision <= 38 && scale <= precision;
  return isDecimal ? `CAST(${text} AS DECIMAL(${precision}, ${scale}))` : text;
}

/** Takes the rows of one answer into DuckDB as text, piece by piece. Only SQL ever reads a value. */
export class PostgresRows {
  #table: string | undefined;

  constructor(private readonly workspace: Workspace) {}

  async add({ fields, rows }: Pick<Answer, 'fields' | 'rows'>): Promise<void> {
    if (rows.length === 0) return;
    this.#table ??= (await this.workspace.store(noText(fields))).table;
    await this.workspace.append(this.#table, (appender) => {
      for (const row of rows) {
        for (const text of row) {
          if (text === null) appender.appendNull();
          else appender.appendVarchar(text);
        }
        appender.endRow();
      }
      return Promise.resolve();
    });
  }

  /** Adds the last piece, and gives all the rows in their own types. */
  async complete(answer: Answer): Promise<Relation> {
    await this.add(answer);
    const list = answer.fields.map((field, index) => `${valueOf(field, `_text${index}`)} AS ${ident(field.name)}`);
    return `SELECT ${list.join(', ')} FROM ${this.#table ?? `(${noText(answer.fields)})`}`;
  }
}

function noText(fields: readonly Field[]): Relation {
  return `SELECT ${fields.map((_, index) => `NULL::VARCHAR AS _text${index}`).join(', ')} WHERE false`;
}
