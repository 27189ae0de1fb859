import { existsSync, readFileSync } from 'node:fs';
import { homedir, userInfo } from 'node:os';
import { join } from 'node:path';
import type { ClientConfig } from 'pg';
import { LakewakeError } from '../../errors/error.js';

type Parameters = Record<string, string | undefined>;

/** libpq's keywords that both the catalog and a Postgres sink honour, each with the variable that stands in for it. */
export const LIBPQ_VARIABLES = {
  host: 'PGHOST',
  hostaddr: 'PGHOSTADDR',
  port: 'PGPORT',
  dbname: 'PGDATABASE',
  user: 'PGUSER',
  password: 'PGPASSWORD',
  options: 'PGOPTIONS',
  sslmode: 'PGSSLMODE',
  sslcert: 'PGSSLCERT',
  sslkey: 'PGSSLKEY',
  sslrootcert: 'PGSSLROOTCERT',
};

const URL_FORM = /^postgres(?:ql)?:\/\/(?:([^:@/]*)(?::([^@/]*))?@)?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/s;

function parseUrl([, user, password, hosts = '', dbname, query = '']: RegExpExecArray): Parameters {
  const addresses = hosts.split(',').map((address) => /^(?:\[(.*)\]|([^:]*))(?::(.*))?$/.exec(address) ?? []);
  const host = addresses.map(([, bracketed, plain]) => bracketed ?? plain).join(',');
  const port = addresses.map(([, , , port]) => port).join(',');
  const pairs = [...query.matchAll(/([^&=]+)=([^&]*)/g)].map(([, key = '', value]) => [key, value] as const);
  return Object.fromEntries(
    [...Object.entries({ user, password, host, port, dbname }), ...pairs].flatMap(([key, value]) =>
      value ? [[key, decodeURIComponent(value)]] : [],
    ),
  );
}

function parseKeywords(text: string): Parameters {
  return Object.fromEntries(
    [...text.matchAll(/(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s\\])*))/gs)].map(([, key = '', quoted, bare]) => [
      key,
      (quoted ?? bare ?? '').replace(/\\(.)/gs, '$1'),
    ]),
  );
}

function readService(service: string, env: NodeJS.ProcessEnv): Parameters {
  const files = [
    env.PGSERVICEFILE ?? join(homedir(), '.pg_service.conf'),
    join(env.PGSYSCONFDIR ?? '/etc', 'pg_service.conf'),
  ];
  const section = files
    .filter((file) => existsSync(file))
    .flatMap((file) => readFileSync(file, 'utf8').split(/^\s*(?=\[)/m))
    .find((text) => text.startsWith(`[${service}]`));
  if (!section) throw new LakewakeError('SETTINGS_INVALID', `The catalog names an unknown service, ${service}.`);
  return Object.fromEntries([...section.matchAll(/^\s*(\w+)=(.*?)\s*$/gm)].map(([, key = '', value]) => [key, value]));
}

/** The ways to secure a connection, in the order that libpq tries them. */
function sslChoices(parameters: Parameters, host: string): ClientConfig['ssl'][] {
  const { sslrootcert, sslmode = sslrootcert === 'system' ? 'verify-full' : 'prefer' } = parameters;
  if (host.startsWith('/') || sslmode === 'disable') return [false];
  const read = (given: string | undefined, usual: string): string | undefined => {
    const file = given ?? join(homedir(), '.postgresql', usual);
    return existsSync(file) ? readFileSync(file, 'utf8') : undefined;
  };
  const ca = sslrootcert === 'system' ? undefined : read(sslrootcert, 'root.crt');
  const ssl = {
    ca,
    cert: read(parameters.sslcert, 'postgresql.crt'),
    key: read(parameters.sslkey, 'postgresql.key'),
    passphrase: parameters.sslpassword,
    rejectUnauthorized: ca !== undefined || sslmode.startsWith('verify'),
    ...(sslmode !== 'verify-full' && { checkServerIdentity: () => undefined }),
    ...(parameters.hostaddr && parameters.host && { servername: host }),
  };
  if (sslmode === 'allow') return [false, ssl];
  return sslmode === 'prefer' ? [ssl, false] : [ssl];
}

/**
 * Reads a connection string as libpq does, since that is how DuckDB reads the catalog's. `pg` alone knows no
 * `key=value` form, no list of hosts and no `sslmode=prefer`. Gives the connections to try, in order.
 */
export function libpqConnections(connection: string, env: NodeJS.ProcessEnv = process.env): ClientConfig[] {
  const url = URL_FORM.exec(connection.trim());
  const given = url ? parseUrl(url) : parseKeywords(connection);
  const service = given.service ?? env.PGSERVICE;
  const parameters: Parameters = {
    ...Object.fromEntries(Object.entries(LIBPQ_VARIABLES).map(([key, variable]) => [key, env[variable] || undefined])),
    ...(service && readService(service, env)),
    ...given,
  };
  const ports = (parameters.port ?? '').split(',');
  const addresses = parameters.hostaddr?.split(',') ?? [];
  const user = parameters.user || userInfo().username;
  const { password, options, dbname } = parameters;
  return (parameters.host ?? parameters.hostaddr ?? '').split(',').flatMap((named, index) => {
    const port = Number((ports.length > 1 ? ports[index] : ports[0]) || 5432);
    const socket = ['/var/run/postgresql', '/tmp'].find((folder) => existsSync(join(folder, `.s.PGSQL.${port}`)));
    const host = named || (socket ?? 'localhost');
    const common = { host: addresses[index] || host, port, user, password, options, database: dbname || user };
    return sslChoices(parameters, host).map((ssl) => ({ ...common, ssl }));
  });
}
