import { LakewakeError } from '../../errors/error.js';
import type { StreamDriver } from '../sink.js';
import { defineSink, type ParsedTarget, type SinkPlace } from '../sink-type.js';
import { kafkaCodes } from './codes.js';
import { Names } from './names.js';
import { kafkaSettings, type KafkaOptions, type KafkaSettings } from './settings.js';

function parseTarget(text: string): ParsedTarget {
  const brokers = text
    .replace(/^\/\/|\/$/g, '')
    .toLowerCase()
    .split(',');
  if (!brokers.every((broker) => /^(?:\[[\da-f:]+\]|[\w.-]+)(?::\d{1,5})?$/.test(broker))) {
    throw new LakewakeError('USAGE', 'A Kafka target is kafka://host:port, with commas between several brokers.', {
      remedy: 'Topics, TLS and SASL are set in a settings file; `lakewake init` writes one.',
    });
  }
  const sorted = brokers.map((broker) => (/:\d+$/.test(broker) ? broker : `${broker}:9092`)).sort();
  return { label: 'kafka', identity: sorted.join(), settings: { brokers: sorted } };
}

export function kafkaDriver(settings: KafkaSettings, place: SinkPlace): StreamDriver {
  const options: KafkaOptions = { ...place, settings };
  const pace = { batchRows: settings.transaction_rows };
  return {
    kind: 'stream',
    get batchRows() {
      return pace.batchRows;
    },
    checksDeletes: !settings.trust_keys,
    datasetOf: (table, sink) => ({
      namespace: `kafka://${settings.brokers[0]}`,
      name: new Names(options, sink).topicOf(table),
    }),
    open: async (context) => (await import('./kafka-sink.js')).openKafka(options, context, pace),
    check: async (context, tables) => (await import('./check.js')).checkKafka(options, context, tables),
    rehearse: async (context) => (await import('./rehearsal.js')).rehearseKafka(options, context),
    inspect: async (context) => (await import('./inspection.js')).inspectKafka(options, context),
  };
}

export const kafka = defineSink({
  settings: kafkaSettings,
  codes: kafkaCodes,
  example: { name: 'events', settings: 'brokers: [localhost:9092]' },
  target: { form: 'kafka://host:port', parse: parseTarget },
  driver: kafkaDriver,
});
