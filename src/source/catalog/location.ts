import { LakewakeError } from '../../errors/error.js';
import { parseConnectionString } from '../../postgres/connection-string.js';
import { resolvePath } from '../../util/local-path.js';
import type { LakeSettings, Secret } from '../settings.js';

export interface QuackLocation {
  kind: 'quack';
  /** `quack:host:port`. */
  uri: string;
  disableSsl: boolean;
  /** Those that give the server's token. */
  secrets: Secret[];
}

export type CatalogLocation =
  /** `connection` is a libpq connection string: a URL, or `key=value` pairs. */
  { kind: 'postgres'; connection: string } | { kind: 'sqlite' | 'duckdb'; path: string } | QuackLocation;

/** Undefined for a catalog on a server. */
export function catalogFileOf(location: CatalogLocation): string | undefined {
  return 'path' in location ? location.path : undefined;
}

/** Whether the catalog keeps inlined values in DuckDB's own types. */
export function isDuckdb(kind: CatalogLocation['kind']): boolean {
  return kind === 'duckdb' || kind === 'quack';
}

const UNSUPPORTED: Record<string, string> = { mysql: 'MySQL', md: 'MotherDuck', motherduck: 'MotherDuck' };

/** Reads a catalog as DuckDB's ATTACH spells it. It touches no file. */
export function parseCatalog(settings: LakeSettings): CatalogLocation {
  const { catalog, baseFolder = process.cwd(), secrets = [], quack } = settings;
  const text = catalog.trim().replace(/^ducklake:/i, '');
  // One letter before a colon is a Windows drive.
  const [, scheme = '', rest = text] = /^([a-z][a-z0-9_]+):(.*)$/is.exec(text) ?? [];
  const prefix = scheme.toLowerCase();
  if (prefix === 'postgres' || prefix === 'postgresql') {
    const connection = rest.startsWith('//') ? `postgresql:${rest}` : rest;
    // Before DuckDB can repeat a password in an error.
    parseConnectionString(connection);
    return { kind: 'postgres', connection };
  }
  if (prefix === 'quack') {
    const given = quack?.token ? [{ type: 'quack', token: quack.token }] : secrets;
    const own = given.filter(({ type }) => type.toLowerCase() === 'quack');
    return { kind: 'quack', uri: `quack:${rest}`, disableSsl: quack?.disableSsl ?? false, secrets: own };
  }
  if (!rest) throw new LakewakeError('CATALOG_MISSING', 'The catalog is given without a file name.');
  if (prefix === 'sqlite' || prefix === 'sqlite3') return { kind: 'sqlite', path: resolvePath(rest, baseFolder) };
  if (prefix === 'duckdb' || prefix === '') return { kind: 'duckdb', path: resolvePath(rest, baseFolder) };
  const product = Object.hasOwn(UNSUPPORTED, prefix) ? UNSUPPORTED[prefix] : `"${prefix}:"`;
  throw new LakewakeError('CATALOG_UNSUPPORTED', `lakewake does not support ${product} catalogs.`);
}
