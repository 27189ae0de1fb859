// DuckDB checks an extension's signature each time an instance loads it, which takes half a second. It was checked on
// installing. The tests of installing, of the package and of the image keep the check.
const { DuckDBInstance } = require('@duckdb/node-api');

const { create } = DuckDBInstance;
DuckDBInstance.create = (path, options) => create(path, { allow_unsigned_extensions: 'true', ...options });
