import type { CodeTable } from '../policy.js';

export const coreCodes = {
  USAGE: { policy: 'usage', meaning: 'A command or flag is wrong.', remedy: 'See `lakewake --help`.' },
  SETTINGS_INVALID: {
    policy: 'usage',
    meaning: 'A setting is wrong, or does not fit the lake.',
    remedy: 'Correct the setting.',
  },
  POINT_UNKNOWN: {
    policy: 'usage',
    meaning: 'The snapshot or time is not among those that the lake retains.',
    remedy: 'Choose a point in the retained range; `lakewake log` lists it.',
  },
  EXTENSION_MISSING: {
    policy: 'stop',
    meaning: 'A DuckDB extension is not installed and could not be fetched.',
    remedy: 'Run `lakewake extensions`.',
  },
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
    remedy: 'Move the tables out of one of the two schemas and drop it. Then run `lakewake resume`.',
  },
  CATALOG_DENIED: {
    policy: 'retry',
    meaning: 'The catalog refused the credentials, or a grant is missing.',
    remedy: 'Check the user and password in `lake.catalog`, and that it may SELECT from every `ducklake_*` table.',
  },
  CATALOG_UNAVAILABLE: {
    policy: 'retry',
    meaning: 'The catalog could not be reached, or was too busy to read.',
    remedy: 'lakewake keeps trying. Check that the catalog is up.',
  },
  STORAGE_DENIED: {
    policy: 'retry',
    meaning: 'The object store or file system refused access to a data file.',
    remedy: 'Check `lake.secrets`, or the permissions of the data path.',
  },
  STORAGE_UNAVAILABLE: {
    policy: 'retry',
    meaning: 'The object store could not be reached.',
    remedy: 'lakewake keeps trying. Check that the store is up, and the endpoint in `lake.secrets`.',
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
  DELETION_VECTORS: {
    policy: 'stop',
    meaning: 'A deletion vector may have replaced earlier deletes without their snapshots, so those cannot be dated.',
    remedy:
      'Run `lakewake resync` for a stream, or choose a later snapshot. Writers keep the dates under DuckLake 1.1, or with `write_deletion_vectors` off.',
  },
  COLUMN_UNREADABLE: {
    policy: 'stop',
    meaning: 'A column has a type or an inlined value that cannot be read exactly.',
    remedy: 'Leave it out with `exclude_columns`.',
  },
  SNAPSHOT_EXPIRED: {
    policy: 'stop',
    meaning: 'The snapshot that a stream had reached has expired, and changes may have gone with it.',
    remedy: 'Run `lakewake resync`, and keep snapshots for longer than a sink can lag.',
  },
  LAKE_REWOUND: {
    policy: 'stop',
    meaning: 'The lake no longer has the history that the sink was fed from, as after restoring a backup.',
    remedy: 'If the lake is now right, run `lakewake resync`.',
  },
  CHANGES_MISSING: {
    policy: 'stop',
    meaning: 'The changes that the catalog shows do not add up to the rows that a table has.',
    remedy: 'Run `lakewake resync` for the table.',
  },
  KEY_CHANGED: {
    policy: 'stop',
    meaning: "A stream's key column was renamed or dropped, or its `key` setting changed.",
    remedy: 'Set `key` to what it should now be, then run `lakewake resync` for the table.',
  },
  EXCLUSIONS_CHANGED: {
    policy: 'stop',
    meaning: "A stream's `exclude_columns` changed, so its earlier events have other columns.",
    remedy: 'Run `lakewake resync` for the table, or put the setting back.',
  },
  KEY_VIOLATED: {
    policy: 'stop',
    meaning: 'Two live rows share a configured key, or the key holds a NULL.',
    remedy: 'Mend the rows in the lake, or change `key`; then run `lakewake resync` for the table.',
  },
  VALUE_UNSUPPORTED: {
    policy: 'stop',
    meaning: 'The sink or format cannot hold a value or type exactly.',
    remedy: 'Leave the column out with `exclude_columns`, or mend the value and run `lakewake resync`.',
  },
  OFFSET_FORMAT_NEWER: {
    policy: 'stop',
    meaning: 'The offset was written by a newer lakewake.',
    remedy: 'Upgrade lakewake.',
  },
  OFFSET_DAMAGED: {
    policy: 'stop',
    meaning: 'The stored offset cannot be read.',
    remedy: 'Restore the sink from a backup, or deliver to a new one.',
  },
  SINK_FOREIGN: {
    policy: 'stop',
    meaning: 'The sink belongs to another pipeline or lake.',
    remedy: 'Choose another target, or use the `name` and the lake that it was made with.',
  },
  MIRROR_FORMAT_NEWER: {
    policy: 'stop',
    meaning:
      'The DuckDB mirror has a storage format that is newer than lakewake can write, such as that of DuckDB 2.0.',
    remedy:
      "Move the file away, and lakewake copies the lake again. Or, in the newer DuckDB, COPY FROM DATABASE into a file attached with `STORAGE_VERSION 'v1.5.0'`, and put that in its place.",
  },
  SINK_TABLE_EXISTS: {
    policy: 'stop',
    meaning: 'The target has a table of that name that lakewake did not create.',
    remedy: 'Rename or drop that table, or skip the lake table with a `tables` rule.',
  },
  SINK_BUSY: {
    policy: 'retry',
    meaning: 'Another program holds the mirror, or a lock in it.',
    remedy: 'lakewake keeps trying. Close that program; for a DuckDB file held all day, set `publish_every`.',
  },
  SINK_UNAVAILABLE: {
    policy: 'retry',
    meaning: 'The sink could not be reached or written.',
    remedy: 'lakewake keeps trying. Check that the sink is up.',
  },
  SINK_REFUSED: {
    policy: 'stop',
    meaning: 'Something that a user added to the mirror, such as an index or a constraint, refuses a change.',
    remedy: 'Remove what the message names, then run `lakewake resume`.',
  },
  FENCED: {
    policy: 'retry',
    meaning: 'Another instance has taken over the sink. This one wrote nothing.',
    remedy: 'Run one instance for each sink, or keep `offsets: lake` so that the others stand by.',
  },
  DISK_FULL: {
    policy: 'retry',
    meaning: 'A disk is full. The batch was rolled back.',
    remedy: 'Free space beside the mirror and in the temporary folder (`TMPDIR`).',
  },
  OUT_OF_MEMORY: {
    policy: 'retry',
    meaning: 'A batch needs more memory than it may use.',
    remedy: 'Raise `memory_limit`.',
  },
  UNEXPECTED: {
    policy: 'retry',
    meaning: 'An error that lakewake does not know.',
    remedy: 'lakewake keeps trying. If it lasts, report it with the log.',
  },
} as const satisfies CodeTable;
