import { onSink, retry, scoped, stop, usage } from '../policy.js';

/** The lake cannot be read. That holds for every sink. */
export const lakeCodes = scoped('lake', {
  CATALOG_MISSING: usage('The catalog file or database does not exist.', 'Check `--lake` or `lake.catalog`.'),
  CATALOG_UNSUPPORTED: usage(
    'The catalog is MySQL, MotherDuck or another kind that lakewake cannot read.',
    'Use a Postgres, SQLite, DuckDB-file or Quack catalog.',
  ),
  NOT_A_DUCKLAKE: usage('The database holds no DuckLake tables.', 'Check `lake.catalog` and `lake.metadata_schema`.'),
  LAKE_FORMAT_UNSUPPORTED: stop(
    'The lake is neither DuckLake 1.0 nor 1.1, or has a file of a format that lakewake does not know.',
    'Attach an older lake once with `AUTOMATIC_MIGRATION true`. For a newer format, upgrade lakewake.',
  ),
  SCHEMA_NAMES_COLLIDE: stop(
    'A nested schema and a schema with a dot in its name would have the same name downstream.',
    `Move the tables out of one of the two schemas and drop it. Then run ${onSink('resume')}.`,
  ),
  CATALOG_DENIED: retry(
    'The catalog refused the credentials, or a grant is missing.',
    'Check the user and password in `lake.catalog`, and that it may SELECT from every `ducklake_*` table.',
  ),
  CATALOG_UNAVAILABLE: retry(
    'The catalog could not be reached, or was too busy to read.',
    'Check that the catalog is up.',
  ),
  STORAGE_DENIED: retry(
    'The object store or file system refused access to a data file.',
    'Check `lake.secrets`, or the permissions of the data path.',
  ),
  STORAGE_UNAVAILABLE: retry(
    'The object store could not be reached.',
    'Check that the store is up, and the endpoint in `lake.secrets`.',
  ),
  FILE_UNREADABLE: retry(
    'A data or delete file that the catalog lists is missing or damaged.',
    'Restore the file, or set `lake.data_path` if the data has moved. Nothing is skipped.',
  ),
  FILE_UNSUPPORTED: stop(
    'An encrypted Parquet file has compressed pages of version 2, which DuckDB 1.5 cannot read.',
    'ducklakepy writes such files with pyarrow 27 or later. Rewrite the table with DuckDB, or with pyarrow 26.',
  ),
  OFFSETS_DENIED: stop(
    'lakewake may not keep its copy of the offsets in the catalog database, or beside the catalog file.',
    'Allow that, or set `offsets: none` for a read-only lake.',
  ),
  LAKE_REWOUND: stop(
    'The lake no longer has the history that the sink was fed from, as after restoring a backup.',
    `If the lake is now right, run ${onSink('resync')}.`,
  ),
});
