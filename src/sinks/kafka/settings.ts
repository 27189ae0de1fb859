import { z } from 'zod';
import { formatSettings } from '../../events/formats.js';
import { duration, flag, httpUrl, integer, oneOf, oneOrMany, size } from '../../util/setting-types.js';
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

const text = z.string().min(1);

const password = z.strictObject({
  mechanism: z.enum(['plain', 'scram-sha-256', 'scram-sha-512']).describe('The SASL mechanism.'),
  username: text.describe('The user to log in as.'),
  password: text.describe("The user's password."),
});

const oauth = z.strictObject({
  mechanism: z.literal('oauthbearer').describe('The SASL mechanism.'),
  token_url: httpUrl.describe('Where to ask for a token with client credentials.'),
  client_id: text.describe("The OAuth client's id."),
  client_secret: text.describe("The OAuth client's secret."),
  scope: text.optional().describe('The scope to ask for.'),
  extensions: z
    .record(
      z.string().regex(/^(?!auth$)[A-Za-z]+$/, 'expected letters'),
      z.string().regex(/^[ -~]+$/, 'expected ASCII'),
    )
    .optional()
    .describe("SASL extensions, such as Confluent Cloud's logicalCluster and identityPoolId."),
});

const mskIam = z
  .strictObject({
    mechanism: z.literal('aws-msk-iam').describe('The SASL mechanism.'),
    region: text.describe("The cluster's region."),
    access_key_id: text.optional().describe("Default: the credentials that AWS's own chain finds."),
    secret_access_key: text.optional().describe('The secret of `access_key_id`.'),
    session_token: text.optional().describe('For temporary credentials.'),
  })
  .refine((keys) => !keys.access_key_id === !keys.secret_access_key, 'access_key_id and secret_access_key go together');

const sasl = z.preprocess(
  (value) => {
    const mechanism = (value as { mechanism?: unknown } | null)?.mechanism;
    return typeof mechanism === 'string' ? { ...(value as object), mechanism: mechanism.toLowerCase() } : value;
  },
  z.discriminatedUnion('mechanism', [password, oauth, mskIam]),
);

const schemaRegistry = z
  .preprocess(
    (value) => (typeof value === 'string' ? { url: value } : value),
    z.strictObject({
      url: httpUrl.describe("The registry's address."),
      username: text.optional().describe('The user or API key, for basic authentication.'),
      password: text.optional().describe("The user's password or API secret."),
      allow_new_meaning: flag
        .optional()
        .describe('Let a field keep its Avro type and change its meaning, as from microseconds to nanoseconds.'),
    }),
  )
  .meta({ orText: true });

const fields = z.strictObject({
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
  schema_registry: schemaRegistry.optional().describe('For avro: where the schemas are kept.'),
  headers: flag
    .default(false)
    .describe('Whether each event has the headers __op, __schema, __table and __snapshot_id.'),
  tombstones: flag.default(true).describe('Whether a keyed delete is followed by a record with a null value.'),
  trust_keys: flag.default(false).describe('Send a keyed delete without looking for another live row with its key.'),
  compression: oneOf(['none', 'lz4', 'gzip', 'zstd', 'snappy'])
    .default('none')
    .describe('How record batches are compressed.'),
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

export const kafkaSettings = fields.superRefine(({ format, schema_registry }, context) => {
  const refuse = (setting: string, message: string): void =>
    context.addIssue({ code: 'custom', path: [setting], message });
  if (format === 'avro' && !schema_registry) refuse('format', 'avro needs schema_registry');
  if (format !== 'avro' && schema_registry) refuse('schema_registry', 'this needs format: avro');
});

export type KafkaSettings = z.output<typeof kafkaSettings>;

/** The sink's settings, and what they are relative to. */
export type KafkaOptions = SinkPlace & { settings: KafkaSettings };
