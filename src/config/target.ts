import { createHash } from 'node:crypto';
import { realpathSync } from 'node:fs';
import { basename, dirname, join, parse } from 'node:path';
import { LakewakeError } from '../errors/error.js';
import { resolvePath } from '../source/local-path.js';

export interface Target {
  /** Comes from the target less its credentials, however it is spelled, and suits a topic or a file name. */
  name: string;
  /** As under `sinks:` in the settings file. */
  settings: Record<string, unknown>;
}

const EXPECTED = 'Give a DuckDB file, postgres://user@host/database or kafka://host:port.';

/** Reads what `--to` takes. */
export function parseTarget(target: string, workingFolder: string): Target {
  const [, scheme = '', rest = target] = /^([a-z][a-z0-9+]+):(?:\/\/)?(.*)$/is.exec(target) ?? [];
  switch (scheme.toLowerCase()) {
    case 'postgres':
    case 'postgresql':
      return postgresTarget(target, rest);
    case 'kafka':
      return kafkaTarget(rest);
    case '':
    case 'duckdb':
      return duckdbTarget(rest, workingFolder);
    default:
      throw new LakewakeError('USAGE', `lakewake has no sink for ${scheme}: targets.`, { remedy: EXPECTED });
  }
}

/** The readable part may lose characters, so a hash of the whole keeps two targets apart. */
function nameOf(readable: string, identity: string): string {
  const slug = readable
    .replace(/[^A-Za-z0-9]+/g, '-')
    .replace(/^-|-$/g, '')
    .slice(0, 48);
  return `${slug || 'sink'}-${createHash('sha256').update(identity).digest('hex').slice(0, 6)}`;
}

function duckdbTarget(file: string, workingFolder: string): Target {
  if (!file.trim() || file.startsWith(':memory:') || /(?:^|\s)(?:host|dbname|password)\s*=/.test(file)) {
    throw new LakewakeError('USAGE', 'The target names no file.', { remedy: EXPECTED });
  }
  const path = realPath(resolvePath(file, workingFolder));
  return { name: nameOf(parse(path).name, path), settings: { type: 'duckdb', path } };
}

/** Follows links as far as the path exists, so that the name is the same before and after the first run. */
function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return dirname(path) === path ? path : join(realPath(dirname(path)), basename(path));
  }
}

function postgresTarget(target: string, rest: string): Target {
  const isUrl = /^\w+:\/\//.test(target);
  const url = isUrl ? `postgres://${rest}` : rest;
  const { host, port, dbname } = isUrl || /^postgres(?:ql)?:\/\//i.test(rest) ? urlParts(url) : keywordParts(rest);
  const { PGHOST, PGPORT, PGDATABASE } = process.env;
  const database = dbname || PGDATABASE || '';
  const identity = [(host || PGHOST || 'localhost').toLowerCase(), port || PGPORT || '5432', database].join('\0');
  return { name: nameOf(`postgres-${database}`, identity), settings: { type: 'postgres', url } };
}

function urlParts(url: string): Record<string, string | undefined> {
  const [, host, port, dbname, query] =
    /^\w+:\/\/(?:[^/]*@)?(.*?)(?::(\d+))?(?:\/([^?]*))?(?:\?(.*))?$/s.exec(url) ?? [];
  const decoded = (text = ''): string =>
    new URLSearchParams(`v=${text.replace(/[&+]/g, encodeURIComponent)}`).get('v')!;
  if (dbname?.includes('@')) {
    throw new LakewakeError('USAGE', "The target's password seems to hold a /.", { remedy: 'Write it as %2F.' });
  }
  return { host: decoded(host), port, dbname: decoded(dbname), ...Object.fromEntries(new URLSearchParams(query)) };
}

function keywordParts(text: string): Record<string, string | undefined> {
  const pairs = [...text.matchAll(/(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|(\S*))/g)];
  return Object.fromEntries(pairs.map(([, name = '', quoted, bare]) => [name, quoted ?? bare]));
}

function kafkaTarget(rest: string): Target {
  const brokers = rest.replace(/\/$/, '').toLowerCase().split(',');
  if (!brokers.every((broker) => /^(?:\[[\da-f:]+\]|[\w.-]+)(?::\d{1,5})?$/.test(broker))) {
    throw new LakewakeError('USAGE', 'A Kafka target is kafka://host:port, with commas between several brokers.', {
      remedy: 'Topics, TLS and SASL are set in a settings file; `lakewake init` writes one.',
    });
  }
  const sorted = brokers.map((broker) => (/:\d+$/.test(broker) ? broker : `${broker}:9092`)).sort();
  return { name: nameOf('kafka', sorted.join()), settings: { type: 'kafka', brokers: sorted } };
}
