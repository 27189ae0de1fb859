import { isDeepStrictEqual } from 'node:util';
import type { Engine } from '../engine/engine.js';
import { literal } from '../engine/sql.js';
import { briefly } from '../errors/error.js';
import { registerSecret } from '../errors/secrets.js';
import { currentLake, type LakeSettings, type Secret } from './settings.js';
import { createSecrets } from './storage.js';

const LOOK_EVERY_MS = 500;
/** These fall back on the same settings of DuckDB for what they lack. */
const S3_LIKE = /^(?:s3|r2|gcs|aws)$/i;
const KEY_SETTINGS = { key_id: 's3_access_key_id', secret: 's3_secret_access_key', session_token: 's3_session_token' };

/** Creates the lake's secrets, and keeps them up with the files that they come from for as long as the engine lives. */
export async function keepSecrets(engine: Engine, settings: LakeSettings): Promise<void> {
  const look = (): Secret[] => currentLake(settings).secrets ?? [];
  let applied = look();
  if (!settings.current || applied.length === 0) return createSecrets(engine, applied);
  await apply(engine, applied);
  let seen = applied;
  let applying: Promise<void> | undefined;
  const timer = setInterval(() => {
    const before = seen;
    seen = look();
    // A key's id and its secret may be two files, written one after the other.
    if (applying || !isDeepStrictEqual(seen, before) || isDeepStrictEqual(seen, applied)) return;
    applying = apply(engine, (applied = seen))
      .then(
        () => engine.log.info({}, 'Took up rotated credentials for the storage'),
        (error: unknown) =>
          engine.signal?.aborted || engine.log.warn({}, `Could not take up rotated credentials. ${briefly(error)}`),
      )
      .then(() => (applying = undefined));
  }, LOOK_EVERY_MS).unref();
  engine.onClose(() => {
    clearInterval(timer);
    return applying;
  });
}

/**
 * A transaction never sees a secret that was replaced after it began, and a copy is one transaction. It does see a
 * changed setting. So keys go there if they hold for every bucket, as a setting does.
 */
async function apply(engine: Engine, secrets: Secret[]): Promise<void> {
  const [only, second] = secrets.filter(({ type }) => S3_LIKE.test(type));
  const options = Object.fromEntries(Object.entries(only ?? {}).map(([name, value]) => [name.toLowerCase(), value]));
  const isPlain = ['scope', 'refresh', 'refresh_info'].every((name) => !(name in options));
  const hasKeys = typeof options.key_id === 'string' && typeof options.secret === 'string';
  if (second || only?.type.toLowerCase() !== 's3' || !isPlain || !hasKeys) return createSecrets(engine, secrets);

  const keyless = Object.fromEntries(Object.entries(options).filter(([name]) => !(name in KEY_SETTINGS))) as Secret;
  await createSecrets(
    engine,
    secrets.map((secret) => (secret === only ? keyless : secret)),
  );
  const statements = Object.entries(KEY_SETTINGS).map(([option, setting]) => {
    const value = (options[option] ?? '') as string;
    registerSecret(String(value));
    return `SET GLOBAL ${setting} = ${literal(value)}`;
  });
  await engine.withSession((session) => session.run(statements.join('; ')));
}
