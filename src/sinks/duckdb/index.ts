import { parse } from 'node:path';
import type { z } from 'zod';
import { scoped, stop } from '../../errors/codes.js';
import { LakewakeError } from '../../errors/error.js';
import { displayName } from '../../source/schema.js';
import { realPath, resolvePath } from '../../util/local-path.js';
import { defineSink, type ParsedTarget, type SinkPlace } from '../sink-type.js';
import type { MirrorDriver } from '../sink.js';
import { replicaAt } from './replica-id.js';
import { duckdbSettings, type MirrorOptions } from './settings.js';
function parseTarget(text: string, workingFolder: string): ParsedTarget {
  const file = text.replace(/^\/\//, '');
  if (!file.trim() || file.startsWith(':memory:') || /(?:^|\s)(?:host|dbname|password)\s*=/.test(file)) {
    const remedy = 'Give the path of a DuckDB file. For Postgres, put `postgres:` before the connection string.';
    throw new LakewakeError('USAGE', 'The target names no file.', { remedy });
  }
  const path = realPath(resolvePath(file, workingFolder));
  return { label: parse(path).name, identity: path, settings: { path } };
}

export function duckdbDriver(
  settings: z.output<typeof duckdbSettings>,
  { baseFolder }: Pick<SinkPlace, 'baseFolder'>,
): MirrorDriver {
  const options: MirrorOptions = {
    path: resolvePath(settings.path, baseFolder),
    onDrop: settings.on_drop ?? 'drop',
    takesViews: settings.views ?? true,
    publishEveryMs: settings.publish_every,
  };
  return {
    kind: 'mirror',
    takesDefinitions: true,
    boundsBytes: true,
    destination: realPath(options.path),
    replica: replicaAt(options.path),
    datasetOf: (table) => ({ namespace: `duckdb:${options.path}`, name: displayName(table) }),
    open: async (context) => (await import('./duckdb-mirror.js')).DuckdbMirror.open(context, options),
    check: async (context, tables) => (await import('./inspection.js')).checkMirror(context, options, tables),
    rehearse: async (context) => (await import('./rehearsal.js')).rehearseMirror(context, options),
    inspect: async (context) => (await import('./inspection.js')).inspectMirror(context, options),
  };
}

export const duckdb = defineSink({
  settings: duckdbSettings,
  example: { name: 'mirror', settings: 'path: mirror.duckdb' },
  target: { form: 'a DuckDB file', parse: parseTarget },
  driver: duckdbDriver,
  codes: scoped('sink', {
    MIRROR_FORMAT_NEWER: stop(
      'The DuckDB mirror has a storage format that is newer than lakewake can write, such as that of DuckDB 2.0.',
      "Move the file away, and lakewake copies the lake again. Or, in the newer DuckDB, COPY FROM DATABASE into a file attached with `STORAGE_VERSION 'v1.5.0'`, and put that in its place.",
    ),
  }),
});
