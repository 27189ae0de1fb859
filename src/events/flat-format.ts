import { LakewakeError } from '../errors/error.js';
import { displayName } from '../source/schema.js';
import { debeziumFormat } from './debezium-format.js';
import { flatEncoder } from './encoders.js';
import type { EventFormat } from './format.js';

const OWN_NAME = /^__(?:op|deleted|snapshot_id|ts_ms|transaction_(?:id|total_order|data_collection_order))$/;

/** The row alone as JSON, with a few members that say what became of it. */
export function flatFormat(hasTransactions: boolean): EventFormat {
  return {
    ...debeziumFormat,
    hasOneImage: true,
    prepare(table) {
      const column = table.columns.find(({ name }) => OWN_NAME.test(name))?.name;
      if (!column) return Promise.resolve();
      const message = `The column ${column} of ${displayName(table)} has a name that the flat format uses itself.`;
      const remedy = 'Give it another name with `rename_columns`, or leave it out with `exclude_columns`.';
      return Promise.reject(
        new LakewakeError('VALUE_UNSUPPORTED', message, { table: displayName(table), column, remedy }),
      );
    },
    encoder: (table, _subject, origin) => flatEncoder(table, origin, hasTransactions),
  };
}
