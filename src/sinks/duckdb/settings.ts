import { z } from 'zod';
import { duration } from '../../util/setting-types.js';
import { mirrorSettings } from '../attached/settings.js';
import type { OnDrop } from '../mirror/dialect.js';

export const duckdbSettings = z.strictObject({
  type: z.literal('duckdb'),
  path: z.string().min(1).describe('The DuckDB file. It is created if it is missing.'),
  ...mirrorSettings,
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
  takesViews: boolean;
  publishEveryMs: number | undefined;
}

/** With `publish_every`, batches go to this file, and the user's path gets copies of it. */
export function workingCopyOf(path: string): string {
  return `${path}.working`;
}

export function writtenFile({ path, publishEveryMs }: MirrorOptions): string {
  return publishEveryMs === undefined ? path : workingCopyOf(path);
}
