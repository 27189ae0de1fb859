import { onSink } from '../../../errors/codes.js';
import { LakewakeError, messageOf, type ErrorCode } from '../../../errors/error.js';
import { redact } from '../../../errors/secrets.js';
import { TokenRefused } from './oauth-bearer.js';
import { describeCode, type Address, type Security } from './kafkajs.js';

/** The protocol's error codes that the sink tells apart. */
export const Code = {
  NONE: 0,
  UNKNOWN_TOPIC: 3,
  TIMED_OUT: 7,
  MESSAGE_TOO_LARGE: 10,
  COORDINATOR_LOADING: 14,
  COORDINATOR_NOT_AVAILABLE: 15,
  NOT_COORDINATOR: 16,
  INVALID_TOPIC: 17,
  RECORD_LIST_TOO_LARGE: 18,
  TOPIC_DENIED: 29,
  CLUSTER_DENIED: 31,
  INVALID_TIMESTAMP: 32,
  UNSUPPORTED_VERSION: 35,
  TOPIC_EXISTS: 36,
  INVALID_PARTITIONS: 37,
  INVALID_CONFIG: 40,
  NOT_CONTROLLER: 41,
  POLICY_VIOLATION: 44,
  INVALID_PRODUCER_EPOCH: 47,
  INVALID_TRANSACTION_TIMEOUT: 50,
  CONCURRENT_TRANSACTIONS: 51,
  TRANSACTIONAL_ID_DENIED: 53,
  NOT_ATTEMPTED: 55,
  UNSUPPORTED_COMPRESSION: 76,
  INVALID_RECORD: 87,
  PRODUCER_FENCED: 90,
} as const;

/** Codes that trying again will not mend. Too few brokers for the replicas is not here: one may be restarting. */
const LASTING: Record<number, [ErrorCode, remedy?: string]> = {
  [Code.TOPIC_DENIED]: ['KAFKA_DENIED'],
  [Code.CLUSTER_DENIED]: ['KAFKA_DENIED'],
  [Code.TRANSACTIONAL_ID_DENIED]: ['KAFKA_DENIED'],
  [Code.INVALID_PRODUCER_EPOCH]: ['FENCED'],
  [Code.PRODUCER_FENCED]: ['FENCED'],
  [Code.INVALID_TOPIC]: ['KAFKA_REFUSED', "Choose another name with `topic_prefix` or the sink's `topics`."],
  [Code.INVALID_PARTITIONS]: ['KAFKA_REFUSED', 'Change `partitions`.'],
  [Code.INVALID_CONFIG]: ['KAFKA_REFUSED', 'Correct `topic_config`.'],
  [Code.POLICY_VIOLATION]: ['KAFKA_REFUSED', "Fit the sink's topic settings to the policy, or create the topic."],
  [Code.INVALID_TIMESTAMP]: ['KAFKA_REFUSED', "Check this machine's clock and the broker's."],
  [Code.INVALID_TRANSACTION_TIMEOUT]: [
    'KAFKA_REFUSED',
    "Lower `transaction_timeout` to the broker's `transaction.max.timeout.ms`.",
  ],
  [Code.UNSUPPORTED_VERSION]: ['KAFKA_REFUSED', 'Use Kafka 2.4 or later.'],
  [Code.UNSUPPORTED_COMPRESSION]: [
    'KAFKA_REFUSED',
    'Choose another `compression`, or another `compression.type` for the topic.',
  ],
  [Code.INVALID_RECORD]: ['KAFKA_REFUSED', 'A compacted topic takes only records with a key: give the table a `key`.'],
  [Code.MESSAGE_TOO_LARGE]: [
    'KAFKA_REFUSED',
    `Set \`max_message_bytes\` to the topic's limit, then ${onSink('resume')}.`,
  ],
  [Code.RECORD_LIST_TOO_LARGE]: ['KAFKA_REFUSED', "Set `max_message_bytes` below the topic's `segment.bytes`."],
};

/** `action` completes "Kafka refused to". */
export function refusal(code: number, action: string, detail?: string | null): LakewakeError {
  const [errorCode, remedy] = LASTING[code] ?? ['SINK_UNAVAILABLE'];
  const message = `Kafka refused to ${action}: ${detail?.replace(/\.$/, '') ?? describeCode(code)}.`;
  return new LakewakeError(errorCode, message, { remedy });
}

export function failUnlessNone(code: number, action: string, detail?: string | null): void {
  if (code !== Code.NONE) throw refusal(code, action, detail);
}

const CUT_OFF = /Connection error|Closed connection|Not connected|Connection timeout|no reply within|was closed/;
const UNTRUSTED = /CERT|UNABLE_TO_|^ERR_SSL_|^ERR_TLS_|^EPROTO$|INVALID_(?:CA|PURPOSE)/;

/** Gives a code to an error of the connection itself. */
export function connectionFailure(error: unknown, { host, port }: Address, security: Security): LakewakeError {
  if (error instanceof LakewakeError) return error;
  const { name = '', code = '', type = '' } = error as { name?: string; code?: string | number; type?: string };
  const cause = redact(messageOf(error))
    .replace(/^Connection error: /, '')
    .replace(/^\w+:error:\w+:SSL routines:\w*:([^:]+):.*/s, '$1');
  const broker = `The Kafka broker ${host}:${port}`;
  if ((name === 'KafkaJSSASLAuthenticationError' && !CUT_OFF.test(messageOf(error))) || type.includes('SASL')) {
    const { mechanism, username } = { mechanism: '', username: '', ...security.sasl };
    const refused = type ? `SASL ${mechanism.toUpperCase()} on this port` : `the credentials of user "${username}"`;
    return new LakewakeError('KAFKA_AUTHENTICATION', `${broker} refused ${refused}: ${cause}.`);
  }
  if (error instanceof TokenRefused) {
    return new LakewakeError('KAFKA_AUTHENTICATION', `${broker} refused the token: ${cause}.`, {
      remedy:
        "Check that the broker trusts the token's issuer, audience and scope, or for MSK the region and the role.",
    });
  }
  if (security.tls && UNTRUSTED.test(String(code))) {
    return new LakewakeError('KAFKA_TLS', `TLS with the Kafka broker ${host}:${port} failed: ${cause}.`);
  }
  if (type === 'UNSUPPORTED_VERSION' || name === 'KafkaJSServerDoesNotSupportApiKey') {
    return refusal(Code.UNSUPPORTED_VERSION, 'take a request');
  }
  // A broker that expects TLS or SASL just hangs up.
  const remedy = /Closed connection|ECONNRESET|before secure TLS/.test(cause)
    ? "If the broker is up, check that the sink's `tls` and `sasl` fit this port."
    : undefined;
  return new LakewakeError('SINK_UNAVAILABLE', `${broker} could not be reached: ${cause}.`, { remedy });
}
