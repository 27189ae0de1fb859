import { z } from 'zod';
import { oneOf } from '../util/setting-types.js';
import { connectFormat } from './connect-format.js';
import { debeziumFormat } from './debezium-format.js';
import type { EventFormat } from './format.js';

/** The settings that choose a format, for any sink that sends bytes. */
export const formatSettings = z.object({
  format: oneOf(['debezium', 'debezium-connect'])
    .default('debezium')
    .describe('Plain JSON, or JSON with embedded schemas for Kafka Connect.'),
  nested: oneOf(['native', 'json'])
    .default('native')
    .describe('For debezium-connect: whether lists, structs and maps keep their types or become JSON text.'),
  on_non_finite: z
    .preprocess((value) => (value === null ? 'null' : value), oneOf(['stop', 'null']))
    .default('stop')
    .describe('For debezium-connect, which has no NaN and no infinite number or date: stop, or send null.'),
});

export function eventFormat({ format, nested, on_non_finite }: z.output<typeof formatSettings>): EventFormat {
  switch (format) {
    case 'debezium':
      return debeziumFormat;
    case 'debezium-connect':
      return connectFormat(nested, on_non_finite);
  }
}
