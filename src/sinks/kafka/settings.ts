import { z } from 'zod';
import { formatSettings } from '../../events/formats.js';
import { duration, flag, integer, oneOf, oneOrMany, size } from '../../util/setting-types.js';
import type { SinkPlace } from '../sink-type.js';

const ADDRESS =
  /^(?:\[[0-9a-f:.]+\]|[^\s:/@,[\]]+)(?::(?:[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?$/i;
const address = z.string().trim().regex(ADDRESS, 'expected host:port, such as kafka:9092');

const brokers = z.preprocess(
  (value) => (typeof value === 'string' ? value.split(',') : value),
  oneOrMany(address).refine((list) => list.length > 0, 'expected at least one broker'),
);

const topicName = z.string().regex(/^(?!\.{1,2}$)[\w.-]{1,249}$/, {
  error: 'expected a topic name: up to 249 letters, digits, dots, dashes and underscores',
});

const tls = z.strictObject({
  ca: z.string().optional().describe('The authorities to trust, as a PEM file or PEM text. Default: those of Node.js.'),
  cert: z.string().optional().describe('A client certificate, as a PEM file or PEM text.'),
  key: z.string().optional().describe("The client certificate's private key, as a PEM file or PEM text."),
  passphrase: z.string().optional().describe('The passphrase of `key`.'),
  server_name: z.string().optional().describe("The name to expect in the brokers' certificates. Default: their hosts."),
});

const sasl = z.strictObject({
  mechanism: oneOf(['plain', 'scram-sha-256', 'scram-sha-512']).describe('The SASL mechanism.'),
  username: z.string().min(1).describe('The user to log in as.'),
  password: z.string().min(1).describe("The user's password."),
});

export const kafkaSettings = z.strictObject({
  type: z.literal('kafka'),
  brokers: brokers.describe('Some brokers of the cluster, as host:port.'),
  topic_prefix: topicName
    .optional()
    .describe("Topics are named <prefix>.<schema>.<table>. Default: the pipeline's name."),
  topics: z
    .record(z.string(), topicName)
    .default({})
    .describe('Topics for single tables, by `schema.table`, in place of the usual name.'),
  partitions: integer(1, 100_000)
    .optional()
    .describe("The partitions of a new topic for a table with a key. Default: the broker's."),
  replication_factor: integer(1, 100).optional().describe("The replicas of a new topic. Default: the broker's."),
  topic_config: z
    .record(z.string(), z.union([z.string(), z.number(), z.boolean()]))
    .default({})
    .describe("Kafka's settings for a new table topic, such as `retention.ms`."),
  ...formatSettings.shape,
  tombstones: flag.default(true).describe('Whether a keyed delete is followed by a record with a null value.'),
  trust_keys: flag.default(false).describe('Send a keyed delete without looking for another live row with its key.'),
  compression: oneOf(['none', 'lz4', 'gzip']).default('none').describe('How record batches are compressed.'),
  on_oversize: oneOf(['stop', 'dead_letter'])
    .default('stop')
    .describe("What to do with an event over the topic's size limit."),
  dead_letter_topic: topicName
    .optional()
    .describe('Where oversize events are reported. Default: _lakewake.<prefix>.dead-letter.'),
  max_message_bytes: z
    .union([integer(1024, 2 ** 30), size.refine((bytes) => bytes >= 1024, 'expected at least 1KiB')])
    .optional()
    .describe("A size limit below the topics' own, or for topics whose settings may not be read."),
  max_request_bytes: z
    .union([integer(16_384, 2 ** 30), size.refine((bytes) => bytes >= 16_384, 'expected at least 16KiB')])
    .optional()
    .describe('The largest request to send, for a service that takes only small ones.'),
  heartbeat_interval: duration
    .optional()
    .describe('Write to __debezium-heartbeat.<prefix> this often. Default: never.'),
  schema_changes: flag
    .default(false)
    .describe('Whether to report changes of tables and columns on the topic <prefix>.'),
  transaction_rows: integer(1, 100_000_000)
    .default(100_000)
    .describe('The most rows in one transaction. A bigger snapshot is split.'),
  transaction_timeout: duration
    .refine((ms) => ms >= 1000 && ms < 2 ** 31, 'expected at least 1s')
    .default(600_000)
    .describe("How long a transaction may stay open. At most the broker's transaction.max.timeout.ms."),
  tls: z
    .preprocess(
      (value) => {
        const { data: isOn } = flag.safeParse(value);
        return isOn === undefined ? value : isOn && {};
      },
      z.union([tls, z.literal(false)]),
    )
    .optional()
    .describe('`true`, or certificates. The brokers are always verified.'),
  sasl: sasl.optional().describe('Credentials for SASL.'),
});

export type KafkaSettings = z.output<typeof kafkaSettings>;

/** The sink's settings, and what they are relative to. */
export type KafkaOptions = SinkPlace & { settings: KafkaSettings };
