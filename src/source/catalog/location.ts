import { LakewakeError } from '../../errors/error.js';
import { registerSecret } from '../../errors/secrets.js';
import { resolvePath } from '../local-path.js';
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

function registerPassword(connection: string): void {
  const inUrl = /^[a-z]+:\/\/[^:/@]*:(.*)@/is.exec(connection)?.[1];
  const [, quoted, bare] = /\bpassword\s*=\s*(?:'((?:\\.|[^'\\])*)'|([^\s&]+))/i.exec(connection) ?? [];
  for (const password of [inUrl, quoted, bare]) if (password) registerSecret(password);
}

/** Reads a catalog as DuckDB's ATTACH spells it. It touches no file. */
export function parseCatalog({
  catalog,
  baseFolder = process.cwd(),
  secrets = [],
  quack,
}: LakeSettings): CatalogLocation {
  const text = catalog.trim().replace(/^ducklake:/i, '');
  // One letter before a colon is a Windows drive.
  const [, spelled = '', rest = text] = /^([a-z][a-z0-9_]+):(.*)$/is.exec(text) ?? [];
  const prefix = spelled.toLowerCase();
  if (prefix === 'postgres' || prefix === 'postgresql') {
    const connection = rest.startsWith('//') ? `postgresql:${rest}` : rest;
    registerPassword(connection);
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
