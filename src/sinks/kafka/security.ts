import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { LakewakeError, messageOf } from '../../errors/error.js';
import { registerSecret } from '../../errors/secrets.js';
import { resolvePath } from '../../util/local-path.js';
import type { Security } from './client/kafkajs.js';
import type { KafkaOptions } from './settings.js';

const PEM_START = '-----BEGIN ';

async function readPem(setting: string, value: string | undefined, baseFolder: string): Promise<string | undefined> {
  if (value === undefined || value.includes(PEM_START)) return value;
  // The value is not repeated: it may be a key in another encoding.
  const invalid = (why: string): LakewakeError =>
    new LakewakeError('SETTINGS_INVALID', `The Kafka sink's tls.${setting} ${why}.`);
  const text = await readFile(resolvePath(value, baseFolder), 'utf8').catch((error: NodeJS.ErrnoException) => {
    throw invalid(`is neither PEM text nor a file that can be read (${error.code})`);
  });
  if (!text.includes(PEM_START)) throw invalid('names a file that is not in PEM format');
  return text;
}

/** Reads the certificates anew for each connection to the cluster, so that renewed ones are picked up. */
export async function securityOf({ settings: { tls, sasl }, baseFolder }: KafkaOptions): Promise<Security> {
  if (sasl) registerSecret(sasl.password);
  if (!tls) return { sasl };
  if (tls.passphrase) registerSecret(tls.passphrase);
  const [ca, cert, key] = await Promise.all(
    (['ca', 'cert', 'key'] as const).map((setting) => readPem(setting, tls[setting], baseFolder)),
  );
  try {
    if (!cert !== !key) throw new Error('`cert` and `key` go together');
    const secureContext = createSecureContext({ ca, cert, key, passphrase: tls.passphrase });
    const serverName = tls.server_name ? { servername: tls.server_name } : {};
    return { sasl, tls: { secureContext, rejectUnauthorized: true, ...serverName } };
  } catch (error) {
    throw new LakewakeError('SETTINGS_INVALID', `The Kafka sink's tls settings are wrong: ${messageOf(error)}.`);
  }
}
