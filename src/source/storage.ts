import type { Engine } from '../engine/engine.js';
import type { Session } from '../engine/session.js';
import { ident, literal } from '../engine/sql.js';
import { briefly, codeOf, LakewakeError } from '../errors/error.js';
import { registerSecret } from '../errors/secrets.js';
import type { Secret } from './settings.js';

const SENSITIVE_OPTION = /secret|token|password|connection_string|account_key|headers/i;
/** Any other failure may pass, as when a provider of credentials has none just now. */
const WRONGLY_WRITTEN =
  /^(?:Binder|Parser|Catalog|Conversion|Invalid Input|Not implemented|Extension Autoloading) Error/;
const HTTPFS_SECRET_TYPES = new Set(['s3', 'r2', 'gcs', 'aws', 'http', 'huggingface']);

/** The extension that reads a path, if it needs one. */
export function extensionForPath(path: string): string | undefined {
  if (/^(?:az|azure|abfss?):\/\//i.test(path)) return 'azure';
  return /^(?:s3[an]?|r2|gcs|gs|https?|hf):\/\//i.test(path) ? 'httpfs' : undefined;
}

/** A path for DuckDB's file functions, which would take `*`, `?` and `[` for a pattern. */
export function pathLiteral(path: string): string {
  return literal(/^https?:/i.test(path) ? path : path.replace(/[*?[]/g, '[$&]'));
}

/** For a missing file, `read_blob` gives no row on a disk, and an error on an object store. */
export async function fileExists(session: Session, path: string): Promise<boolean> {
  try {
    return (await session.count(`SELECT count(size) FROM read_blob(${pathLiteral(path)})`)) > 0;
  } catch (error) {
    if (codeOf(error) === 'FILE_UNREADABLE') return false;
    throw error;
  }
}

/** The option with which `read_parquet` reads a file of an encrypted lake. */
export function decryptionOption(keyBase64: string): string {
  return `encryption_config = {footer_key_value: from_base64(${literal(keyBase64)})}`;
}

function usesChain({ provider }: Secret): boolean {
  return typeof provider === 'string' && provider.toLowerCase() === 'credential_chain';
}

/** DuckDB asks a chain once. With `refresh` it asks again when the store refuses, also in the middle of a statement. */
export function withRefresh(secret: Secret): Secret {
  const isSet = Object.keys(secret).some((name) => /^refresh/i.test(name));
  return usesChain(secret) && /^(?:s3|r2|gcs)$/i.test(secret.type) && !isSet ? { ...secret, refresh: 'auto' } : secret;
}

function extensionsForSecret(secret: Secret): string[] {
  const type = secret.type.toLowerCase();
  if (type === 'azure' || type === 'quack') return [type];
  if (!HTTPFS_SECRET_TYPES.has(type)) return [];
  return usesChain(secret) ? ['httpfs', 'aws'] : ['httpfs'];
}

function optionValue(value: Secret[string]): string {
  if (Array.isArray(value)) return `[${value.map(literal).join(', ')}]`;
  if (typeof value !== 'object') return literal(value);
  const entries = Object.entries(value).map(([key, text]) => `${literal(key)}: ${literal(text)}`);
  return `MAP {${entries.join(', ')}}`;
}

/** Creates the secrets in the engine's memory. Nothing is written to disk. */
export async function createSecrets(
  engine: Engine,
  secrets: readonly Secret[],
  prefix = 'lakewake',
  setting = 'lake.secrets',
): Promise<void> {
  for (const [index, secret] of secrets.entries()) {
    const options = Object.entries(withRefresh(secret)).filter(([key]) => key !== 'name');
    for (const [key, value] of options) {
      if (!SENSITIVE_OPTION.test(key)) continue;
      for (const text of typeof value === 'object' ? Object.values(value) : [value]) registerSecret(String(text));
    }
    for (const extension of extensionsForSecret(secret)) await engine.load(extension);
    const list = options.map(([key, value]) => `${ident(key)} ${optionValue(value)}`).join(', ');
    try {
      await engine.withSession((session) =>
        session.run(`CREATE OR REPLACE TEMPORARY SECRET ${prefix}_${index} (${list})`),
      );
    } catch (error) {
      const message = `DuckDB refuses secret ${index + 1} of ${setting}: ${briefly(error)}`;
      throw new LakewakeError(WRONGLY_WRITTEN.test(briefly(error)) ? 'SETTINGS_INVALID' : 'STORAGE_DENIED', message);
    }
  }
}
