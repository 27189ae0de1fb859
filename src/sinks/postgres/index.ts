import { parseConnectionString } from '../../postgres/connection-string.js';
import type { Batch } from '../../source/batch.js';
import type { TableName } from '../../source/schema.js';
import type { Dataset, Sink, SinkContext, SinkDriver } from '../sink.js';
import { defineSink, type ParsedTarget, type SinkPlace } from '../sink-type.js';
import { postgresCodes } from './codes.js';
import { changelogPlace, mirrorPlace, placeName } from './names.js';
import type { openSink } from './open.js';
import { postgresSettings, type PostgresSettings } from './settings.js';

function parseTarget(text: string): ParsedTarget {
  const url = text.startsWith('//') ? `postgres:${text}` : text;
  const { host, port, dbname } = parseConnectionString(url);
  // Several hosts, or one in brackets, count as they are written.
  const [, servers = '', serversPort] = /^\w+:\/\/(?:[^/]*@)?([^/?]*?)(?::(\d+))?(?:[/?]|$)/.exec(url) ?? [];
  const [hosts, lastPort] = /[[,]/.test(servers) ? [servers, serversPort] : [host, port];
  const { PGHOST, PGPORT, PGDATABASE } = process.env;
  const database = dbname || PGDATABASE || '';
  const address = [(hosts || PGHOST || 'localhost').toLowerCase(), lastPort || PGPORT || '5432'];
  return { label: `postgres-${database}`, identity: [...address, database].join('\0'), settings: { url } };
}

function datasetOf(table: TableName, settings: PostgresSettings): Dataset {
  const [host, port, database] = parseTarget(settings.url ?? '').identity.split('\0');
  const place = settings.mode === 'changelog' ? changelogPlace(settings) : mirrorPlace(table, settings);
  return { namespace: `postgres://${host}:${port}`, name: `${database}.${placeName(place)}` };
}

export function postgresDriver(settings: PostgresSettings, { baseFolder }: SinkPlace): SinkDriver {
  const target = { settings, baseFolder };
  const opening = async <B extends Batch>(
    open: Parameters<typeof openSink<B>>[0],
    context: SinkContext,
  ): Promise<Sink<B>> => (await import('./open.js')).openSink(open, target, context);
  const asOwner = async (context: SinkContext): Promise<SinkContext> =>
    (await import('./take-over.js')).beforeTakeOver(target, context);
  return {
    ...(settings.mode === 'changelog'
      ? { kind: 'stream', open: async (context) => opening((await import('./changelog.js')).openChangelog, context) }
      : {
          kind: 'mirror',
          takesDefinitions: true,
          open: async (context) => opening((await import('./mirror.js')).openMirror, context),
        }),
    datasetOf: (table) => datasetOf(table, settings),
    check: async (context, tables) => (await import('./check.js')).check(target, await asOwner(context), tables),
    rehearse: async (context) => (await import('./rehearsal.js')).rehearse(target, await asOwner(context)),
    inspect: async (context) => (await import('./inspect.js')).inspect(target, context),
  };
}

export const postgres = defineSink({
  settings: postgresSettings,
  aliases: ['postgresql', 'pg'],
  codes: postgresCodes,
  example: { name: 'app', settings: 'url: "${APP_URL}"' },
  target: { form: 'postgres://user@host/database', parse: parseTarget },
  driver: postgresDriver,
});
