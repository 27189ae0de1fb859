# yaml-language-server: $schema=./lakewake.schema.json
# A Postgres catalog with data on S3, feeding an application's database, an audit log and Kafka.
name: shop
lake:
  catalog: postgres:${LAKE_URL}
  secrets:
    - type: s3
      key_id: ${S3_KEY}
      secret: ${S3_SECRET}
      region: ${S3_REGION:-eu-west-1}

tables:
  - match: '*.*'
    key: [id] # where a table has that column
  - match: main.order_lines
    key: [order_id, line]
  - match: main.customers
    exclude_columns: [card_number]
  - match: scratch.*
    skip: true

sinks:
  app:
    type: postgres
    url: ${APP_URL}
  audit:
    type: postgres
    url: ${APP_URL}
    mode: changelog
    start: earliest
  events:
    type: kafka
    brokers: ${KAFKA_BROKERS:-kafka:9092}
    partitions: 6

http:
  listen: 0.0.0.0:9464
