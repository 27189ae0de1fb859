import { onSink, scoped } from '../policy.js';

/** The lake cannot be read. That holds for every sink. */
export const lakeCodes = scoped('lake', {
  CATALOG_MISSING: {
    policy: 'usage',
    meaning: 'The catalog file or database does not exist.',
    remedy: 'Check `--lake` or `lake.catalog`.',
  },
  CATALOG_UNSUPPORTED: {
    policy: 'usage',
    meaning: 'The catalog is MySQL, MotherDuck or another kind that lakewake cannot read.',
    remedy: 'Use a Postgres, SQLite, DuckDB-file or Quack catalog.',
  },
  NOT_A_DUCKLAKE: {
    policy: 'usage',
    meaning: 'The database holds no DuckLake tables.',
    remedy: 'Check `lake.catalog` and `lake.metadata_schema`.',
  },
  LAKE_FORMAT_UNSUPPORTED: {
    policy: 'stop',
    meaning: 'The lake is neither DuckLake 1.0 nor 1.1, or has a file of a format that lakewake does not know.',
    remedy: 'Attach an older lake once with `AUTOMATIC_MIGRATION true`. For a newer format, upgrade lakewake.',
  },
  SCHEMA_NAMES_COLLIDE: {
    policy: 'stop',
    meaning: 'A nested schema and a schema with a dot in its name would have the same name downstream.',
    remedy: `Move the tables out of one of the two schemas and drop it. Then run ${onSink('resume')}.`,
  },
  CATALOG_DENIED: {
    policy: 'retry',
    meaning: 'The catalog refused the credentials, or a grant is missing.',
    remedy: 'Check the user and password in `lake.catalog`, and that it may SELECT from every `ducklake_*` table.',
  },
  CATALOG_UNAVAILABLE: {
    policy: 'retry',
    meaning: 'The catalog could not be reached, or was too busy to read.',
    remedy: 'Check that the catalog is up.',
  },
  STORAGE_DENIED: {
    policy: 'retry',
    meaning: 'The object store or file system refused access to a data file.',
    remedy: 'Check `lake.secrets`, or the permissions of the data path.',
  },
  STORAGE_UNAVAILABLE: {
    policy: 'retry',
    meaning: 'The object store could not be reached.',
    remedy: 'Check that the store is up, and the endpoint in `lake.secrets`.',
  },
  FILE_UNREADABLE: {
    policy: 'retry',
    meaning: 'A data or delete file that the catalog lists is missing or damaged.',
    remedy: 'Restore the file, or set `lake.data_path` if the data has moved. Nothing is skipped.',
  },
  FILE_UNSUPPORTED: {
    policy: 'stop',
    meaning: 'An encrypted Parquet file has compressed pages of version 2, which DuckDB 1.5 cannot read.',
    remedy: 'ducklakepy writes such files with pyarrow 27 or later. Rewrite the table with DuckDB, or with pyarrow 26.',
  },
  OFFSETS_DENIED: {
    policy: 'stop',
    meaning: 'lakewake may not keep its copy of the offsets in the catalog database, or beside the catalog file.',
    remedy: 'Allow that, or set `offsets: none` for a read-only lake.',
  },
  LAKE_REWOUND: {
    policy: 'stop',
    meaning: 'The lake no longer has the history that the sink was fed from, as after restoring a backup.',
    remedy: `If the lake is now right, run ${onSink('resync')}.`,
  },
});
