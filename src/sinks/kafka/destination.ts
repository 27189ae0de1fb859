import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { LakewakeError, messageOf } from '../../errors/error.js';
import { registerSecret } from '../../errors/secrets.js';
import type { EventFormat } from '../../events/format.js';
import { eventFormat } from '../../events/formats.js';
import { resolvePath } from '../../util/local-path.js';
import type { SinkContext } from '../sink.js';
import { Cluster } from './client/cluster.js';
import { loadCompressor } from './client/compression.js';
import type { Security } from './client/kafkajs.js';
import { Topics, type TopicSpec } from './client/topics.js';
import { ConfluentRegistry, type RegistryUse } from './confluent-registry.js';
import { Names } from './names.js';
import type { KafkaOptions, KafkaSettings } from './settings.js';
import { saslOf } from './tokens.js';

/** A connected cluster, with what a sink's settings make of it. Making one writes nothing. */
export interface Destination {
  settings: KafkaSettings;
  context: SinkContext;
  cluster: Cluster;
  topics: Topics;
  names: Names;
  format: EventFormat;
}

/** The caller closes `cluster`. */
export async function connect(options: KafkaOptions, context: SinkContext, use: RegistryUse): Promise<Destination> {
  const { settings } = options;
  const { signal } = context;
  await loadCompressor(settings.compression);
  const cluster = await Cluster.connect(settings.brokers, await securityOf(options, signal), signal);
  return {
    settings,
    context,
    cluster,
    topics: new Topics(cluster, settings.max_message_bytes, settings.max_request_bytes),
    names: new Names(options, context.owner.sink),
    format: eventFormat(
      settings,
      settings.schema_registry && new ConfluentRegistry(settings.schema_registry, use, signal),
    ),
  };
}

/** A topic of lakewake's own. */
export function ownTopicSpec({ settings }: Destination, name: string, config: TopicSpec['config'] = {}): TopicSpec {
  return { name, partitions: 1, replicationFactor: settings.replication_factor, config };
}

export function tableTopicSpec({ settings }: Destination, name: string, isKeyed: boolean): TopicSpec {
  const config = { ...settings.topic_config };
  // A compacted topic refuses records without a key.
  if (!isKeyed && String(config['cleanup.policy']).includes('compact')) config['cleanup.policy'] = 'delete';
  return {
    name,
    partitions: isKeyed ? settings.partitions : 1,
    replicationFactor: settings.replication_factor,
    config,
  };
}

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
export async function securityOf({ settings, baseFolder }: KafkaOptions, signal: AbortSignal): Promise<Security> {
  const sasl = settings.sasl && saslOf(settings.sasl, signal);
  // MSK takes IAM only over TLS, and a token must not travel without it by oversight.
  const tls = settings.tls ?? (settings.sasl?.mechanism === 'aws-msk-iam' ? {} : false);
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
