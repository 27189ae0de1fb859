# yaml-language-server: $schema=./lakewake.schema.json
# A mirror for a dashboard that holds its file open, of a lake that dbt and dlt rebuild and that lakewake may not write to.
name: reporting
lake:
  catalog: postgres:${LAKE_URL}
offsets: none
poll_interval: 2s
tables:
  - match: marts.*
sinks:
  dashboard:
    type: duckdb
    path: reporting.duckdb
    settle: 10s # a load deletes in one commit and inserts in the next
    settle_max: 5m
    publish_every: 1m
