import { retry, scoped, stop } from '../../errors/codes.js';

export const postgresCodes = {
  ...scoped('sink', {
    POSTGRES_DENIED: retry(
      'Postgres refused the credentials or the TLS settings, a grant is missing, or the database is not there.',
      "Check the sink's `url`, and run `lakewake check` to list the missing grants.",
    ),
    POSTGRES_UNSUPPORTED: stop('The server is older than Postgres 14.', 'Upgrade the server.'),
  }),
  ...scoped('table', {
    POSTGRES_KEY_VIOLATED: retry(
      'Two live rows share a key, or the key holds a NULL, so the primary key in Postgres cannot take them.',
      'Mend the rows in the lake, and the mirror goes on by itself; or change `key`.',
    ),
    POSTGRES_NAME_REFUSED: stop(
      'Postgres reserves the name of a schema or column, or two lake tables would get one name.',
      'Rename it in the lake, or use `schemas`, `exclude_columns` or a `tables` rule.',
    ),
  }),
};
