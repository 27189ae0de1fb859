import { scoped } from '../../errors/policy.js';

export const postgresCodes = {
  ...scoped('sink', {
    POSTGRES_DENIED: {
      policy: 'retry',
      meaning:
        'Postgres refused the credentials or the TLS settings, a grant is missing, or the database is not there.',
      remedy: "Check the sink's `url`, and run `lakewake check` to list the missing grants.",
    },
    POSTGRES_UNSUPPORTED: {
      policy: 'stop',
      meaning: 'The server is older than Postgres 14.',
      remedy: 'Upgrade the server.',
    },
  }),
  ...scoped('table', {
    POSTGRES_KEY_VIOLATED: {
      policy: 'retry',
      meaning: 'Two live rows share a key, or the key holds a NULL, so the primary key in Postgres cannot take them.',
      remedy: 'Mend the rows in the lake, and the mirror goes on by itself; or change `key`.',
    },
    POSTGRES_NAME_REFUSED: {
      policy: 'stop',
      meaning: 'Postgres reserves the name of a schema or column, or two lake tables would get one name.',
      remedy: 'Rename it in the lake, or use `schemas`, `exclude_columns` or a `tables` rule.',
    },
  }),
};
