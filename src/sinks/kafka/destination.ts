import type { EventFormat } from '../../events/format.js';
import { eventFormat } from '../../events/formats.js';
import { alias, type Table } from '../../source/schema.js';
import type { SinkContext } from '../sink.js';
import { Cluster } from './client/cluster.js';
import { Topics, type TopicSpec } from './client/topics.js';
import { Names } from './names.js';
import { securityOf } from './security.js';
import type { KafkaOptions, KafkaSettings } from './settings.js';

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
export async function connect(options: KafkaOptions, context: SinkContext): Promise<Destination> {
  const { settings } = options;
  const cluster = await Cluster.connect(settings.brokers, await securityOf(options), context.signal);
  return {
    settings,
    context,
    cluster,
    topics: new Topics(cluster, settings.max_message_bytes),
    names: new Names(options, context.owner.sink),
    format: eventFormat(settings),
  };
}

/** SQL for the record's key of a `c<id>` row, as a BLOB. */
export function keyBytes({ format, names }: Destination, table: Table): string {
  return `encode(${format.recordKey(table, names.topicOf(table), format.formatRow(table.key, alias))})`;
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
