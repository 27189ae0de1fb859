import { z } from 'zod';
import { duration, oneOf } from '../../util/setting-types.js';
import type { OnDrop } from '../mirror/dialect.js';

export const duckdbSettings = z.strictObject({
  type: z.literal('duckdb'),
  path: z.string().min(1).describe('The DuckDB file. It is created if it is missing.'),
  on_drop: oneOf(['drop', 'keep'])
    .optional()
    .describe('What becomes of a table that the lake drops. The default is drop.'),
  publish_every: duration
    .optional()
    .describe(
      'Write to a working copy, and swap a fresh copy in at most this often, so that a reader may hold the file open.',
    ),
});

export interface MirrorOptions {
  /** Absolute. */
  path: string;
  onDrop: OnDrop;
  publishEveryMs: number | undefined;
}
