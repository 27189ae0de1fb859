// One line for each kind of sink, under its `type`. See docs/add-a-sink.md.
export { duckdb } from './duckdb/index.js';
export { ducklake } from './ducklake/index.js';
export { kafka } from './kafka/index.js';
export { postgres } from './postgres/index.js';
export { webhook } from './webhook/index.js';
