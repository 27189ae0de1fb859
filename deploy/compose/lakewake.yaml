name: shop
lake:
  catalog: postgres:${LAKE_URL}
  secrets:
    - type: s3
      key_id: ${S3_KEY}
      secret: ${S3_SECRET}
      endpoint: ${S3_ENDPOINT}
      region: us-east-1
      url_style: path
      use_ssl: false
tables:
  - match: main.orders
    key: [id]
sinks:
  file: { type: duckdb, path: '${MIRROR_FILE:-/data/mirror.duckdb}' }
  app: { type: postgres, url: '${APP_URL}' }
  events: { type: kafka, brokers: '${KAFKA_BROKERS}', partitions: 3 }
