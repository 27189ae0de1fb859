#!/usr/bin/env node
// DuckDB's queries run on libuv's pool, whose size is fixed at its first use. Loading an ES module is such a use.
process.env.UV_THREADPOOL_SIZE ??= '16';

void import('./main.js').then(({ main }) => main(process.argv));
