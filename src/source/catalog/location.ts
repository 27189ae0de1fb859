import { LakewakeError } from '../../errors/error.js';
import { registerSecret } from '../../errors/secrets.js';
import { resolvePath } from '../local-path.js';
import type { LakeSettings } from '../settings.js';

export type CatalogLocation =
  /** `connection` is a libpq connection string: a URL, or `key=value` pairs. */
  { kind: 'postgres'; connection: string } | { kind: 'sqlite' | 'duckdb'; path: string };

const UNSUPPORTED: Record<string, string> = { mysql: 'MySQL', md: 'MotherDuck', motherduck: 'MotherDuck' };

function registerPassword(connection: string): void {
  const inUrl = /^[a-z]+:\/\/[^:/@]*:(.*)@/is.exec(connection)?.[1];
  const [, quoted, bare] = /\bpassword\s*=\s*(?:'((?:\\.|[^'\\])*)'|([^\s&]+))/i.exec(connection) ?? [];
  for (const password of [inUrl, quoted, bare]) if (password) registerSecret(password);
}

/** Reads a catalog as DuckDB's ATTACH spells it. It touches no file. */
export function parseCatalog({ catalog, baseFolder = process.cwd() }: LakeSettings): CatalogLocation {
  const text = catalog.trim().replace(/^ducklake:/i, '');
  // One letter before a colon is a Windows drive.
  const [, spelled = '', rest = text] = /^([a-z][a-z0-9_]+):(.*)$/is.exec(text) ?? [];
  const prefix = spelled.toLowerCase();
  if (prefix === 'postgres' || prefix === 'postgresql') {
    const connection = rest.startsWith('//') ? `postgresql:${rest}` : rest;
    registerPassword(connection);
    return { kind: 'postgres', connection };
  }
  if (!rest) throw new LakewakeError('CATALOG_MISSING', 'The catalog is given without a file name.');
  if (prefix === 'sqlite' || prefix === 'sqlite3') return { kind: 'sqlite', path: resolvePath(rest, baseFolder) };
  if (prefix === 'duckdb' || prefix === '') return { kind: 'duckdb', path: resolvePath(rest, baseFolder) };
  const product = Object.hasOwn(UNSUPPORTED, prefix) ? UNSUPPORTED[prefix] : `"${prefix}:"`;
  throw new LakewakeError('CATALOG_UNSUPPORTED', `lakewake does not support ${product} catalogs.`);
}
