import { z } from 'zod';
import { LakewakeError, messageOf } from '../../errors/error.js';
import { redact, registerSecret } from '../../errors/secrets.js';
import { basicAuthorization, isPassing, send, startOf, whyUnanswered } from '../../util/http.js';
import { parseJson } from '../../util/json.js';
import type { Sasl } from './client/kafkajs.js';
import type { KafkaSettings } from './settings.js';

type Settings<Mechanism> = Extract<KafkaSettings['sasl'], { mechanism: Mechanism }>;

/** For a token server that does not say. */
const ASSUMED_LIFETIME_S = 120;
const grant = z.object({ access_token: z.string().min(1), expires_in: z.coerce.number().catch(ASSUMED_LIFETIME_S) });
const denial = z.object({ error: z.string(), error_description: z.string().optional() });

/** OAuth's client credentials grant: RFC 6749, section 4.4. */
async function requestToken(settings: Settings<'oauthbearer'>, signal: AbortSignal): Promise<z.output<typeof grant>> {
  const { token_url, client_id, client_secret, scope } = settings;
  const url = new URL(token_url);
  const server = `The token server at ${url.origin}`;
  const { status, text } = await send(url, {
    method: 'POST',
    headers: {
      accept: 'application/json',
      authorization: basicAuthorization(encodeURIComponent(client_id), encodeURIComponent(client_secret)),
      'content-type': 'application/x-www-form-urlencoded',
    },
    body: new URLSearchParams({ grant_type: 'client_credentials', ...(scope && { scope }) }).toString(),
    timeoutMs: 10_000,
    maxReplyBytes: 1 << 20,
    signal,
  }).catch((error: unknown) => {
    throw new LakewakeError('SINK_UNAVAILABLE', `${server} could not be reached: ${whyUnanswered(error)}.`);
  });
  const json = parseJson(text);
  const granted = status === 200 ? grant.safeParse(json).data : undefined;
  if (granted) return granted;
  // Any other part of the reply might hold a token.
  const why = Object.values(denial.safeParse(json).data ?? { error: 'no token' }).join(': ');
  const message = `${server} answered ${status} to the client "${client_id}": ${redact(startOf(why))}.`;
  throw new LakewakeError(isPassing(status) ? 'SINK_UNAVAILABLE' : 'KAFKA_AUTHENTICATION', message, {
    remedy: "Check `token_url`, `client_id`, `client_secret` and `scope` in the sink's `sasl`.",
  });
}

/** A token serves every connection for half of its life. */
function clientCredentials(settings: Settings<'oauthbearer'>, signal: AbortSignal): () => Promise<string> {
  let token: Promise<string> | undefined;
  let renewAtMs = Infinity;
  return () => {
    if (token && Date.now() < renewAtMs) return token;
    const askedAtMs = Date.now();
    renewAtMs = Infinity;
    return (token = requestToken(settings, signal).then(
      ({ access_token, expires_in }) => ((renewAtMs = askedAtMs + expires_in * 500), access_token),
      (error: Error) => ((token = undefined), Promise.reject(error)),
    ));
  };
}

/** Without keys in the settings, AWS's own chain finds credentials: a pod's role, a profile or the environment. */
async function mskToken(settings: Settings<'aws-msk-iam'>): Promise<string> {
  const { region, access_key_id: accessKeyId, secret_access_key: secretAccessKey } = settings;
  const signer = await import('aws-msk-iam-sasl-signer-js');
  const keys = accessKeyId && secretAccessKey && { accessKeyId, secretAccessKey, sessionToken: settings.session_token };
  const signing = keys
    ? signer.generateAuthTokenFromCredentialsProvider({ region, awsCredentialsProvider: () => Promise.resolve(keys) })
    : signer.generateAuthToken({ region });
  const { token } = await signing.catch((error: unknown) => {
    throw new LakewakeError('SINK_UNAVAILABLE', `AWS gave no credentials for MSK: ${redact(messageOf(error))}`, {
      remedy: "Give the process a role, or set `access_key_id` and `secret_access_key` in the sink's `sasl`.",
    });
  });
  return token;
}

/** How the client is to log in. */
export function saslOf(settings: NonNullable<KafkaSettings['sasl']>, signal: AbortSignal): Sasl {
  switch (settings.mechanism) {
    case 'oauthbearer':
      registerSecret(settings.client_secret);
      return { mechanism: 'oauthbearer', token: clientCredentials(settings, signal), extensions: settings.extensions };
    case 'aws-msk-iam':
      for (const secret of [settings.secret_access_key, settings.session_token]) registerSecret(secret ?? '');
      return { mechanism: 'oauthbearer', token: () => mskToken(settings) };
    default:
      registerSecret(settings.password);
      return settings;
  }
}
