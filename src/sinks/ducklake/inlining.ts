// DuckLake 1.0 loses an inlined delete that meets another writer's merge or rewrite, and reports no conflict. It also
// cannot read back some inlined values. So a mirror's tables are written to files, but for what a file would round.
import type { Session } from '../../engine/session.js';
import { ident, literal } from '../../engine/sql.js';
import { alias, child, isNested, type Column, type Table, type TableName } from '../../source/schema.js';
import { MIRROR } from '../attached/mirror-file.js';

const LIMIT = 'ducklake_default_data_inlining_row_limit';

export async function withInlining<Result>(
  session: Session,
  rows: number,
  work: () => Promise<Result>,
): Promise<Result> {
  await session.run(`SET GLOBAL ${LIMIT} = ${rows}`);
  const result = await work();
  await session.run(`RESET GLOBAL ${LIMIT}`);
  return result;
}

export function withoutInlining<Result>(session: Session, work: () => Promise<Result>): Promise<Result> {
  return withInlining(session, 0, work);
}

/** A lake's own option outranks the setting, and a table's outranks that. Call it outside a transaction. */
export async function overruleInlining(session: Session, tables: TableName[]): Promise<void> {
  const options = await session.rows<{ entry: string | null; value: string }>(
    `SELECT scope_entry AS entry, value FROM ducklake_options('${MIRROR}') WHERE option_name = 'data_inlining_row_limit'`,
  );
  if (options.every(({ value }) => value === '0')) return;
  for (const { schema, name } of tables) {
    if (options.some(({ entry, value }) => entry === `${schema}.${name}` && value === '0')) continue;
    await session
      .run(
        `CALL ducklake_set_option('${MIRROR}', 'data_inlining_row_limit', 0, schema => ${literal(schema)}, table_name => ${literal(name)})`,
      )
      .catch((error: Error) => (/^(?:Catalog|Binder) Error/.test(error.message) ? 0 : Promise.reject(error)));
  }
}

function isRounded(column: Column, value: string, depth = 0): string | undefined {
  if (column.type === 'int128' || column.type === 'uint128')
    return `TRY_CAST(CAST(${value} AS DOUBLE) AS ${column.type === 'int128' ? 'HUGEINT' : 'UHUGEINT'}) IS DISTINCT FROM ${value}`;
  if (column.type === 'timetz') return `date_part('timezone', ${value}) <> 0`;
  if (column.type === 'interval') {
    const parts = ['year', 'month', 'day', 'hour', 'minute', 'microsecond'].map(
      (part) => `date_part('${part}', ${value})`,
    );
    return `(least(${parts.join(', ')}) < 0 OR ${parts[5]} % 1000 <> 0 OR ${parts[3]} > 1192)`;
  }
  if (!isNested(column)) return undefined;
  const item = `_item${depth}`;
  const inList = (list: string, inner: Column): string | undefined => {
    const test = isRounded(inner, item, depth + 1);
    return test && `list_bool_or(list_transform(${list}, lambda ${item}: ${test}))`;
  };
  const tests =
    column.type === 'struct'
      ? column.children.map((field) => isRounded(field, `(${value}).${ident(field.name)}`, depth))
      : column.type === 'list'
        ? [inList(value, child(column, 0))]
        : [inList(`map_keys(${value})`, child(column, 0)), inList(`map_values(${value})`, child(column, 1))];
  return tests.filter(Boolean).join(' OR ') || undefined;
}

/** SQL for the name of a row's first column that Parquet cannot hold as it is, or NULL. Undefined if there can be none. */
export function roundedColumn({ columns }: Table, valueOf: (column: Column) => string = alias): string | undefined {
  const cases = columns.flatMap((column) => {
    const test = isRounded(column, valueOf(column));
    return test ? `WHEN ${test} THEN ${literal(column.name)}` : [];
  });
  return cases.length ? `CASE ${cases.join(' ')} END` : undefined;
}
