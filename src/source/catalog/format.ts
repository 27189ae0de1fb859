import { LakewakeError } from '../../errors/error.js';

/** Everything that lakewake reads differently from one DuckLake format version to another. */
export interface LakeFormat {
  version: string;
  /** The system columns of an inlined table. */
  inlined: { rowId: string; begin: string; end: string };
  /** SQL for the id of a schema's parent, in `ducklake_schema`. */
  parentSchemaId: string;
  /** SQL for whether a row of `ducklake_data_file` was added under format 1.1 or later. */
  isFileOf11: string;
  /** Whether the engine's own DuckLake extension can attach the lake. */
  isAttachable: boolean;
}

const FORMATS: readonly LakeFormat[] = [
  {
    version: '1.0',
    inlined: { rowId: 'row_id', begin: 'begin_snapshot', end: 'end_snapshot' },
    parentSchemaId: 'CAST(NULL AS BIGINT)',
    isFileOf11: '1 = 0',
    isAttachable: true,
  },
  {
    version: '1.1',
    inlined: { rowId: '_ducklake_row_id', begin: '_ducklake_begin_snapshot', end: '_ducklake_end_snapshot' },
    parentSchemaId: 'parent_schema_id',
    isFileOf11: 'row_group_count IS NOT NULL',
    isAttachable: false,
  },
];

/** The format of a position that names none. */
export const FIRST_FORMAT = '1.0';

const MIGRATE =
  "Back up the catalog, then run this once in DuckDB: ATTACH 'ducklake:CATALOG' (AUTOMATIC_MIGRATION true).";

function remedyFor(version: string): string {
  if (/^0\.\d/.test(version)) {
    return `${MIGRATE} DuckDB 1.5.5 migrates to format 1.0. DuckDB 2.0 goes on to 1.1, which DuckDB 1.5 cannot open.`;
  }
  if (version === '1.1-dev1') return `${MIGRATE} It takes DuckDB 2.0, and gives format 1.1.`;
  return 'Upgrade lakewake, if a newer release reads this format.';
}

/** Refuses any version that is not known exactly: a development version has a layout of its own. */
export function formatOf(version: string | null | undefined): LakeFormat {
  const format = FORMATS.find((known) => known.version === version);
  if (format) return format;
  const found = !version
    ? 'The lake names no DuckLake format version'
    : `The lake has the ${version.includes('-dev') ? 'development ' : ''}format DuckLake ${version}`;
  const message = `${found}, and lakewake reads ${FORMATS.map((known) => known.version).join(' and ')}.`;
  throw new LakewakeError('LAKE_FORMAT_UNSUPPORTED', message, { remedy: remedyFor(version ?? '') });
}
