import { z } from 'zod';
import { flag, oneOf } from '../util/setting-types.js';
import { AvroFormat } from './avro/avro-format.js';
import type { SchemaRegistry } from './avro/schema-registry.js';
import { connectFormat } from './connect-format.js';
import { plainFormat } from './debezium-format.js';
import { flatFormat } from './flat-format.js';
import type { EventFormat } from './format.js';

/** The settings that choose a format, for any sink that sends bytes. */
export const formatSettings = z.object({
  format: oneOf(['debezium', 'debezium-connect', 'avro', 'flat'])
    .default('debezium')
    .describe('Plain JSON, JSON with embedded schemas for Kafka Connect, Avro, or JSON without an envelope.'),
  nested: oneOf(['native', 'json'])
    .default('native')
    .describe('For debezium-connect: whether lists, structs and maps keep their types or become JSON text.'),
  on_non_finite: z
    .preprocess((value) => (value === null ? 'null' : value), oneOf(['stop', 'null']))
    .default('stop')
    .describe('For a NaN or an infinity that debezium-connect or avro cannot hold: stop, or send null.'),
  transaction_metadata: flag
    .default(false)
    .describe("Whether to send BEGIN and END for each snapshot on <prefix>.transaction, and each event's place in it."),
});

export function eventFormat(settings: z.output<typeof formatSettings>, registry?: SchemaRegistry): EventFormat {
  const { format, nested, on_non_finite: onNonFinite, transaction_metadata: hasTransactions } = settings;
  switch (format) {
    case 'debezium':
      return plainFormat(hasTransactions);
    case 'debezium-connect':
      return connectFormat(nested, onNonFinite, hasTransactions);
    case 'flat':
      return flatFormat(hasTransactions);
    case 'avro':
      if (!registry) throw new Error('The avro format was given no registry.');
      return new AvroFormat(registry, onNonFinite);
  }
}
