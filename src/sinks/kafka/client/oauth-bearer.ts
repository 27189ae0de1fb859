// SASL OAUTHBEARER: RFC 7628. kafkajs's own takes a broker's refusal for a success.
import { startOf } from '../../../util/http.js';

export interface BearerSasl {
  mechanism: 'oauthbearer';
  /** It is asked for each login, and each renewal of one. */
  token(): Promise<string>;
  extensions?: Record<string, string>;
}

export class TokenRefused extends Error {}

/** kafkajs's way to send one SASL message. Both it and the reply start with their length. */
type Exchange = (codec: { request: object; response: object }) => Promise<Buffer>;

/** For kafkajs's `authenticationProvider`. */
export function bearerLogin(sasl: BearerSasl): (given: { saslAuthenticate: Exchange }) => object {
  return ({ saslAuthenticate }) => ({
    async authenticate(): Promise<void> {
      const pairs = Object.entries({ auth: `Bearer ${await sasl.token()}`, ...sasl.extensions });
      const message = Buffer.from(`....n,,\x01${pairs.map((pair) => `${pair.join('=')}\x01`).join('')}\x01`);
      message.writeInt32BE(message.length - 4);
      const asItIs = (bytes: Buffer): Buffer => bytes;
      const reply = await saslAuthenticate({
        request: { encode: () => message },
        response: { decode: asItIs, parse: asItIs },
      }).catch((error: Error & { type?: string }) => {
        throw error.type === 'SASL_AUTHENTICATION_FAILED' ? new TokenRefused(startOf(error.message)) : error;
      });
      if (reply.length > 4) throw new TokenRefused(startOf(reply.toString('utf8', 4)));
    },
  });
}
