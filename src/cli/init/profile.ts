import { explain, type ErrorCode } from '../../errors/error.js';
import { likelyKeyNames } from '../../read/naming-columns.js';
import type { Reading } from '../../read/reader.js';
import { alias, comparesExactly, isNested, type Column, type Table } from '../../source/schema.js';

export interface KeySuggestion {
  columns: string[];
  /** Its name says that it is a key, and every row bears that out. Otherwise it is a guess for the user to confirm. */
  isSure: boolean;
}

export interface TableProfile {
  table: Table;
  rowsRead: number;
  /** False if the table has more rows than were read. */
  isWhole: boolean;
  key?: KeySuggestion;
  /** Why there is no key, or why the table could not be read. */
  remark?: string;
  /** Columns whose names suggest that no sink should have them. */
  sensitive: string[];
}

export interface LakeProfile {
  tables: TableProfile[];
  /** dlt's, which hold each load's rows a second time. */
  stagingSchemas: string[];
}

const MOST_ROWS_READ = 2_000_000;
const MOST_CANDIDATES = 6;
const LOOKS_LIKE_AN_ID = /(?:_id|_key|_no|_number|_code|_uuid)$/i;
const LOOKS_SENSITIVE = /passw|secret|token|(?:^|_)(?:ssn|iban|cvv)(?:_|$)|card_?(?:number|no)|credit_?card/i;

const UNREADABLE: ErrorCode[] = [
  'COLUMN_UNREADABLE',
  'DELETION_VECTORS',
  'FILE_UNREADABLE',
  'FILE_UNSUPPORTED',
  'STORAGE_DENIED',
  'STORAGE_UNAVAILABLE',
];

function sensitiveIn(table: Table): string[] {
  return table.columns.map(({ name }) => name).filter((name) => LOOKS_SENSITIVE.test(name));
}

/** Single columns, the likeliest first, and then all the id-like ones together, as in a link table. */
function candidatesOf(table: Table): { columns: Column[]; isNamedSo: boolean }[] {
  const usable = table.columns.filter(
    (column) => !isNested(column) && comparesExactly(column) && column.type !== 'boolean',
  );
  const named = [...likelyKeyNames(table.name), '_dlt_id'].flatMap((name) =>
    usable.filter((column) => column.name.toLowerCase() === name),
  );
  const idLike = usable.filter(({ name }) => LOOKS_LIKE_AN_ID.test(name) && !name.startsWith('_dlt'));
  const singles = [...new Set([...named, ...idLike, ...usable.slice(0, 1)])].slice(0, MOST_CANDIDATES);
  return [
    ...singles.map((column) => ({ columns: [column], isNamedSo: named.includes(column) })),
    ...(idLike.length > 1 ? [{ columns: idLike.slice(0, 3), isNamedSo: false }] : []),
  ];
}

async function profileTable({ session, planner }: Reading, table: Table, snapshotId: number): Promise<TableProfile> {
  const candidates = candidatesOf(table);
  const distinct = candidates.map(({ columns }, index) => {
    const isFilled = columns.map((column) => `${alias(column)} IS NOT NULL`).join(' AND ');
    return `count(DISTINCT (${columns.map(alias).join(', ')})) FILTER (${isFilled}) AS distinct_${index}`;
  });
  const contents = await planner(undefined).contentsAt(table, snapshotId);
  const [counts = {}] = await session.rows<Record<string, bigint>>(
    `SELECT ${['count(*) AS total', ...distinct].join(', ')} FROM (SELECT * FROM (${contents}) LIMIT ${MOST_ROWS_READ})`,
  );
  const rowsRead = Number(counts.total);
  const found = { table, rowsRead, isWhole: rowsRead < MOST_ROWS_READ, sensitive: sensitiveIn(table) };
  const unique = candidates.find((_, index) => counts[`distinct_${index}`] === counts.total);
  const broken = candidates[0]?.isNamedSo && unique !== candidates[0] ? candidates[0].columns[0]!.name : undefined;
  return {
    ...found,
    key: unique && {
      columns: unique.columns.map(({ name }) => name),
      isSure: unique.isNamedSo && !broken && found.isWhole && rowsRead > 0,
    },
    remark: broken ? `${broken} has repeats or NULLs` : unique ? undefined : 'no likely key found',
  };
}

/** Looks at each table at the head for what its settings might be. */
export async function profileLake(
  reading: Reading,
  onTable: (index: number, count: number) => void,
): Promise<LakeProfile> {
  const head = await reading.lake.head();
  const all = await reading.lake.tablesAt(head);
  const dltSchemas = new Set(all.filter(({ name }) => name.startsWith('_dlt_')).map(({ schema }) => schema));
  const isStaging = (schema: string): boolean =>
    schema.endsWith('_staging') && (dltSchemas.has(schema) || dltSchemas.has(schema.slice(0, -'_staging'.length)));
  const selected = (await reading.planner(undefined).tablesAt(head.id)).filter(({ schema }) => !isStaging(schema));
  const tables: TableProfile[] = [];
  for (const [index, table] of selected.entries()) {
    onTable(index, selected.length);
    try {
      tables.push(await profileTable(reading, table, head.id));
    } catch (error) {
      // The settings that would give access to the files are the ones still to be written.
      const failure = explain(error);
      if (!UNREADABLE.some((code) => code === failure.code)) throw failure;
      const [named] = candidatesOf(table).filter(({ isNamedSo }) => isNamedSo);
      const key = named && { columns: named.columns.map(({ name }) => name), isSure: false };
      const remark = `not read: ${failure.code}`;
      tables.push({ table, rowsRead: 0, isWhole: false, key, sensitive: sensitiveIn(table), remark });
    }
  }
  return { tables, stagingSchemas: [...new Set(all.map(({ schema }) => schema))].filter(isStaging) };
}
