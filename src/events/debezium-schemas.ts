// The parts of Debezium's records that are the same for every table.
import type { ConnectSchema } from './format.js';

type Fields = NonNullable<ConnectSchema['fields']>;

export function simpleFields(types: Record<string, string>, optional = false): Fields {
  return Object.entries(types).map(([field, type]) => ({ type, optional, field }));
}

function struct(name: string, fields: Fields): ConnectSchema {
  return { type: 'struct', fields, optional: false, name, version: 1 };
}

const [text, number] = ['string', 'int64'];

export const SOURCE = struct('io.debezium.connector.ducklake.Source', [
  ...simpleFields({ version: text, connector: text, name: text, db: text, schema: text, table: text }),
  ...simpleFields({ snapshot: text, snapshot_id: number, lsn: number, ts_ms: number }),
  ...simpleFields({ author: text, commit_message: text, commit_extra_info: text }, true),
]);

export const TRANSACTION_BLOCK: ConnectSchema = {
  ...struct('event.block', simpleFields({ id: text, total_order: number, data_collection_order: number })),
  optional: true,
};

export const HEARTBEAT = {
  key: struct('io.debezium.connector.common.ServerNameKey', simpleFields({ serverName: text })),
  value: struct('io.debezium.connector.common.Heartbeat', simpleFields({ ts_ms: number, snapshot_id: number })),
};

const COLLECTION = struct('event.collection', simpleFields({ data_collection: text, event_count: number }));

export const TRANSACTION = {
  key: struct('io.debezium.connector.common.TransactionMetadataKey', simpleFields({ id: text })),
  value: struct('io.debezium.connector.common.TransactionMetadataValue', [
    ...simpleFields({ status: text, id: text }),
    ...simpleFields({ event_count: number }, true),
    { type: 'array', items: COLLECTION, optional: true, field: 'data_collections' },
    ...simpleFields({ ts_ms: number }),
    { type: 'array', items: { type: text, optional: false }, optional: true, field: 'tables_behind' },
  ]),
};
