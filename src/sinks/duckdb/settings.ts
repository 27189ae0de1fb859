import { z } from 'zod';
import type { OnDrop } from '../mirror/apply-changes.js';
import { duration, oneOf, resolvePath } from '../setting-types.js';
import type { MirrorDriver } from '../sink.js';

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

export function duckdbDriver(
  settings: z.output<typeof duckdbSettings>,
  { baseFolder }: { pipeline?: string; baseFolder: string },
): MirrorDriver {
  const options: MirrorOptions = {
    path: resolvePath(settings.path, baseFolder),
    onDrop: settings.on_drop ?? 'drop',
    publishEveryMs: settings.publish_every,
  };
  return {
    kind: 'mirror',
    open: async (context) => (await import('./duckdb-mirror.js')).DuckdbMirror.open(context, options),
    check: async (context, tables) => (await import('./inspection.js')).checkMirror(context, options, tables),
    inspect: async (context) => (await import('./inspection.js')).inspectMirror(context, options),
  };
}
