export { defineSettings, loadSettings, withSink, type SettingsInput } from './config/library.js';
export type { Settings, SinkSettings, Start } from './config/settings.js';
export { LakewakeError, type ErrorCode, type ErrorContext } from './errors/error.js';
export type { Logger } from './util/logger.js';

export { changes, type ChangesOptions } from './read/changes.js';
export type { Row, Value } from './events/cells.js';
export type { Change } from './events/change.js';
export { run, type RunOptions } from './daemon/run.js';
export type { Point, Snapshot } from './source/position.js';

// A sink that takes changes as objects.
export { eventSink, type Abortable, type EventDestination } from './sinks/custom/event-sink.js';

// The whole sink contract, for a sink that keeps the rows in DuckDB and works in SQL.
export { eventsOf } from './events/envelope.js';
export { decodeCursor, encodeCursor } from './offsets/cursor.js';
export { Diverged } from './sinks/sink.js';
export type { EventCount, MirrorDriver, Sink, SinkContext, SinkDriver, StreamDriver } from './sinks/sink.js';
export type { Batch, MirrorBatch, MirrorChange, SignedRows, StreamBatch, StreamPart } from './source/batch.js';
export type { Column } from './source/schema.js';
export type { Position } from './source/position.js';
export type { TableRule } from './shape/rules.js';
export type { Table, TableName } from './source/schema.js';
