# yaml-language-server: $schema=./lakewake.schema.json
# Keeps a DuckDB file equal to every table of a lake.
lake:
  catalog: sqlite:lake.sqlite
sinks:
  laptop: { type: duckdb, path: mirror.duckdb }
