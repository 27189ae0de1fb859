import { parse } from 'node:path';
import { scoped, stop } from '../../errors/codes.js';
import { LakewakeError } from '../../errors/error.js';
import { parseConnectionString } from '../../postgres/connection-string.js';
import { parseCatalog } from '../../source/catalog/location.js';
import { displayName } from '../../source/schema.js';
import { realPath } from '../../util/local-path.js';
import { defineSink, type ParsedTarget } from '../sink-type.js';
import type { MirrorDriver } from '../sink.js';
import { ducklakeSettings, type LakeOptions } from './settings.js';

function parseTarget(catalog: string, baseFolder: string): ParsedTarget {
  const location = parseCatalog({ catalog, baseFolder });
  if (location.kind === 'quack')
    throw new LakewakeError('CATALOG_UNSUPPORTED', 'A ducklake sink cannot have a Quack catalog.');
  if (location.kind !== 'postgres') {
    const path = realPath(location.path);
    return { label: parse(path).name, identity: `ducklake:${path}`, settings: { catalog: `${location.kind}:${path}` } };
  }
  const { host = 'localhost', port = '5432', dbname = '' } = parseConnectionString(location.connection);
  return {
    label: `lake-${dbname}`,
    identity: `ducklake://${host.toLowerCase()}:${port}/${dbname}`,
    settings: { catalog },
  };
}

export function ducklakeDriver(options: LakeOptions): MirrorDriver {
  const { identity } = parseTarget(options.catalog, options.baseFolder);
  const namespace = [identity, options.metadata_schema].filter(Boolean).join('/');
  return {
    kind: 'mirror',
    takesDefinitions: true,
    boundsBytes: true,
    takesCommits: true,
    destination: namespace,
    datasetOf: (table) => ({ namespace, name: displayName(table) }),
    open: async (context) => (await import('./lake-mirror.js')).LakeMirror.open(context, options),
    check: async (context, tables) => (await import('./inspection.js')).checkLake(context, options, tables),
    rehearse: async (context) => (await import('./inspection.js')).rehearseLake(context, options),
    inspect: async (context) => (await import('./inspection.js')).inspectLake(context, options),
  };
}

export const ducklake = defineSink({
  settings: ducklakeSettings,
  example: { name: 'replica', settings: 'catalog: sqlite:replica.sqlite' },
  target: { form: 'ducklake:CATALOG', parse: parseTarget },
  driver: (settings, { baseFolder }) => ducklakeDriver({ ...settings, baseFolder }),
  codes: scoped('sink', {
    TARGET_FORMAT_UNSUPPORTED: stop(
      "The target lake has a format or a column type that lakewake's engine cannot write.",
      'Deliver to a lake of format 1.0, such as one that lakewake creates, and do not migrate it.',
    ),
  }),
});
