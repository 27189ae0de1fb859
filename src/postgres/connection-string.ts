import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { LakewakeError } from '../errors/error.js';
import { registerSecret } from '../errors/secrets.js';
import { resolvePath } from '../util/local-path.js';

// Written by hand, since no published parser reads all that libpq does. docs/design.md says where each fails.

/** libpq's keywords that lakewake knows, each with the variable that stands in for it. */
const VARIABLES = {
  host: 'PGHOST',
  hostaddr: 'PGHOSTADDR',
  port: 'PGPORT',
  dbname: 'PGDATABASE',
  user: 'PGUSER',
  password: 'PGPASSWORD',
  passfile: 'PGPASSFILE',
  service: 'PGSERVICE',
  options: 'PGOPTIONS',
  application_name: 'PGAPPNAME',
  connect_timeout: 'PGCONNECT_TIMEOUT',
  sslmode: 'PGSSLMODE',
  sslcert: 'PGSSLCERT',
  sslkey: 'PGSSLKEY',
  sslrootcert: 'PGSSLROOTCERT',
  sslcrl: 'PGSSLCRL',
  sslpassword: '',
  sslcrldir: 'PGSSLCRLDIR',
  sslcertmode: 'PGSSLCERTMODE',
  ssl_min_protocol_version: 'PGSSLMINPROTOCOLVERSION',
  ssl_max_protocol_version: 'PGSSLMAXPROTOCOLVERSION',
  requiressl: 'PGREQUIRESSL',
  requirepeer: 'PGREQUIREPEER',
  require_auth: 'PGREQUIREAUTH',
  gssencmode: 'PGGSSENCMODE',
  channel_binding: 'PGCHANNELBINDING',
  target_session_attrs: 'PGTARGETSESSIONATTRS',
};

/** Accepted, since lakewake sets these itself. */
const OVERRIDDEN = /^(?:keepalives\w*|tcp_user_timeout|client_encoding|fallback_application_name|sslcompression)$/;

const URL_PARTS = /^postgres(?:ql)?:\/\/(?:([^:/?]*?)(?::([^/]*?))?@)?([^/?@]*)(?:\/([^?]*))?(?:\?(.*))?$/s;

export type Keywords = Partial<Record<keyof typeof VARIABLES, string>>;

/** The message never repeats the text, which may hold a password. */
export function invalidConnection(problem: string): LakewakeError {
  return new LakewakeError('SETTINGS_INVALID', `A Postgres connection string ${problem}.`, {
    remedy: 'Write it as postgres://user:password@host:5432/database, with special characters percent-encoded.',
  });
}

function decode(text: string | undefined): string {
  try {
    return decodeURIComponent(text ?? '');
  } catch {
    throw invalidConnection('has a % that is not followed by the code of a character');
  }
}

function urlPairs([, user, password, servers = '', dbname, query]: RegExpExecArray): [string, string][] {
  if (user === undefined && servers.includes(':') && dbname?.includes('@'))
    throw invalidConnection('seems to have a / in its password, which must be written %2F');
  const places = servers.split(',').map((server) => /^(?:\[(.*)\]|([^:]*))(?::(.*))?$/.exec(server) ?? []);
  return [
    ['user', decode(user)],
    ['password', decode(password)],
    ['host', places.map(([, ipv6, name]) => decode(ipv6 ?? name)).join(',')],
    ['port', places.map((place) => place[3] ?? '').join(',')],
    ['dbname', decode(dbname)],
    ...(query?.split('&') ?? []).filter(Boolean).map((pair): [string, string] => {
      const [keyword = '', ...value] = pair.split('=');
      return pair === 'ssl=true' ? ['sslmode', 'require'] : [decode(keyword), decode(value.join('='))];
    }),
  ];
}

function keywordPairs(text: string): [string, string][] {
  const pairs: [string, string][] = [];
  const rest = text.replace(
    /\s*(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?!')(?:\\.|[^\s\\])*))/gy,
    (_, keyword: string, quoted: string | undefined, bare: string) => {
      pairs.push([keyword, (quoted ?? bare).replace(/\\(.)/g, '$1')]);
      return '';
    },
  );
  if (rest.trim()) throw invalidConnection('is neither a postgres:// URL nor a list of keyword=value');
  return pairs;
}

/** What a URL or a `keyword=value` string itself says. Its passwords are noted as secrets. */
export function parseConnectionString(text: string): Keywords {
  const url = URL_PARTS.exec(text.trim());
  const keywords: Keywords = Object.fromEntries(
    (url ? urlPairs(url) : keywordPairs(text))
      .filter(([, value]) => value)
      .map(([keyword, value]): [string, string] =>
        keyword === 'requiressl' ? ['sslmode', value.startsWith('1') ? 'require' : 'prefer'] : [keyword, value],
      ),
  );
  for (const secret of [keywords.password, keywords.sslpassword]) if (secret) registerSecret(secret);
  return keywords;
}

function readService(service: string, env: NodeJS.ProcessEnv): Keywords {
  const files = [
    env.PGSERVICEFILE ?? resolvePath('~/.pg_service.conf', '.'),
    join(env.PGSYSCONFDIR ?? '/etc', 'pg_service.conf'),
  ];
  const section = files
    .filter((file) => existsSync(file))
    .flatMap((file) => readFileSync(file, 'utf8').split(/^\s*(?=\[)/m))
    .find((text) => text.startsWith(`[${service}]`));
  if (!section) throw invalidConnection(`names an unknown service, ${service}`);
  return Object.fromEntries([...section.matchAll(/^\s*(\w+)=(.*?)\s*$/gm)].map(([, key = '', value]) => [key, value]));
}

export function fromEnvironment(env: NodeJS.ProcessEnv): Keywords {
  return Object.fromEntries(
    Object.entries(VARIABLES).flatMap(([keyword, name]) => (env[name] ? [[keyword, env[name]]] : [])),
  );
}

/** Fills the gaps as libpq does: from the service, and then from the environment. */
export function withDefaults(given: Keywords, env: NodeJS.ProcessEnv): Keywords {
  const service = given.service ?? env.PGSERVICE;
  const keywords: Keywords = { ...fromEnvironment(env), ...(service && readService(service, env)), ...given };
  if (keywords.password) registerSecret(keywords.password);
  return keywords;
}

/** For a string that libpq never sees, and so never checks. */
export function refuseUnknownKeywords(keywords: Keywords): void {
  for (const keyword of Object.keys(keywords)) {
    if (Object.hasOwn(VARIABLES, keyword) || OVERRIDDEN.test(keyword)) continue;
    const named = /^[a-z_]+$/.test(keyword) ? `the parameter ${keyword}` : 'a parameter';
    throw invalidConnection(`has ${named}, which lakewake does not support`);
  }
}

/** The keyword's value, if it has one. A mistyped one must not pass for the default. */
export function choiceOf<Value extends string>(
  keywords: Keywords,
  keyword: keyof Keywords,
  choices: readonly Value[],
): Value | undefined {
  const given = keywords[keyword]?.toLowerCase();
  const value = choices.find((choice) => choice.toLowerCase() === given);
  if (given && !value) throw invalidConnection(`has a value for ${keyword} other than ${choices.join(', ')}`);
  return value;
}

/** Refuses the checks that libpq would make, and that lakewake's own connections cannot. */
export function refuseUnenforceable(keywords: Keywords): void {
  choiceOf(keywords, 'gssencmode', ['disable', 'prefer']);
  choiceOf(keywords, 'sslcertmode', ['disable', 'allow']);
  for (const keyword of ['sslcrldir', 'requirepeer'] as const) {
    if (keywords[keyword])
      throw invalidConnection(`or ${VARIABLES[keyword]} sets ${keyword}, which lakewake cannot enforce`);
  }
}

export function wantsPrimary({ target_session_attrs }: Keywords): boolean {
  return target_session_attrs === 'primary' || target_session_attrs === 'read-write';
}

/** Whether the string asks for a check, a choice of host or anything else that lakewake's own connections lack. */
export function needsLibpq(connection: string): boolean {
  try {
    const keywords = withDefaults(parseConnectionString(connection), process.env);
    refuseUnknownKeywords(keywords);
    refuseUnenforceable(keywords);
    return keywords.target_session_attrs !== undefined && !wantsPrimary(keywords);
  } catch {
    return true;
  }
}

/** The default of `connect_timeout`, in seconds, for a server that may be silent for this long. */
export function connectTimeout(timeoutMs: number): string {
  return String(Math.min(Math.ceil(timeoutMs / 1000), 10));
}
