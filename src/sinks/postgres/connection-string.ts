import { LakewakeError } from '../../errors/error.js';
import { registerSecret } from '../../errors/secrets.js';
import { LIBPQ_VARIABLES } from '../../source/catalog/libpq.js';

/** libpq's keywords that lakewake honours, each with the variable that stands in for it. */
const VARIABLES = {
  ...LIBPQ_VARIABLES,
  application_name: 'PGAPPNAME',
  connect_timeout: 'PGCONNECT_TIMEOUT',
  sslcrl: 'PGSSLCRL',
  sslpassword: '',
  channel_binding: 'PGCHANNELBINDING',
  target_session_attrs: 'PGTARGETSESSIONATTRS',
} as const;

/** Accepted, since lakewake sets these itself. */
const OVERRIDDEN = /^(?:keepalives\w*|tcp_user_timeout|client_encoding|fallback_application_name|sslcompression)$/;

export type ConnectionKeywords = Partial<Record<keyof typeof VARIABLES, string>>;

const URL_PARTS = /^postgres(?:ql)?:\/\/(?:([^:/?]*)(?::([^/]*))?@)?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/s;

/** The message never repeats the text, which may hold a password. */
export function invalidUrl(problem: string): LakewakeError {
  return new LakewakeError('SETTINGS_INVALID', `The url of a Postgres sink ${problem}.`, {
    remedy: 'Write it as postgres://user:password@host:5432/database, with special characters percent-encoded.',
  });
}

function decode(text: string | undefined): string {
  try {
    return decodeURIComponent(text ?? '');
  } catch {
    throw invalidUrl('has a % that is not followed by the code of a character');
  }
}

function urlPairs([, user, password, servers = '', dbname, query]: RegExpExecArray): [string, string][] {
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
  if (rest.trim()) throw invalidUrl('is neither a postgres:// URL nor a list of keyword=value');
  return pairs;
}

/** Reads a URL or a `keyword=value` string as libpq does, and fills the gaps from the environment. */
export function parseConnectionString(text = '', env: NodeJS.ProcessEnv = process.env): ConnectionKeywords {
  const url = URL_PARTS.exec(text);
  const keywords: ConnectionKeywords = {};
  for (const [keyword, variable] of Object.entries(VARIABLES)) {
    if (env[variable]) keywords[keyword as keyof ConnectionKeywords] = env[variable];
  }
  // To ignore a service would be to write to another database than psql reaches.
  if (env.PGSERVICE && !text) throw invalidUrl('is needed, because lakewake does not read the file of PGSERVICE');
  for (const [keyword, value] of url ? urlPairs(url) : keywordPairs(text)) {
    if (Object.hasOwn(VARIABLES, keyword)) {
      if (value) keywords[keyword as keyof ConnectionKeywords] = value;
    } else if (!OVERRIDDEN.test(keyword) && !(keyword === 'gssencmode' && value !== 'require')) {
      const named = /^[a-z_]+$/.test(keyword) ? `the parameter ${keyword}` : 'a parameter';
      throw invalidUrl(`has ${named}, which lakewake does not support`);
    }
  }
  for (const secret of [keywords.password, keywords.sslpassword]) if (secret) registerSecret(secret);
  return keywords;
}
