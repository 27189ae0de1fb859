import { flag, oneOf } from '../../util/setting-types.js';

/** What a DuckDB file and a lake both take. */
export const mirrorSettings = {
  on_drop: oneOf(['drop', 'keep'])
    .optional()
    .describe('What becomes of a table that the lake drops. The default is drop.'),
  views: flag.optional().describe("Whether the mirror gets the lake's views and macros. The default is true."),
};
