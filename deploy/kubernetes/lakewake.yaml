# The variables come from the Secret `lakewake`.
name: shop
lake:
  catalog: postgres:${LAKE_URL}
  secrets:
    - { type: s3, key_id: '${S3_KEY}', secret: '${S3_SECRET}', region: eu-west-1 }
memory_limit: 1GB
tables:
  - match: '*.*'
    key: [id]
sinks:
  app: { type: postgres, url: '${APP_URL}' }
  events: { type: kafka, brokers: ['kafka:9092'] }
