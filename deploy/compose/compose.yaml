# A whole pipeline to try: a lake on Postgres and S3, a writer, and lakewake with a standby.
# The passwords are for this example only, and every port is bound to loopback.
name: lakewake

x-image: &image
  image: lakewake:local
  build: ../..
  pull_policy: build
  read_only: true
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  restart: unless-stopped
  environment:
    LAKEWAKE_CONFIG: /etc/lakewake/lakewake.yaml
    LAKE_URL: postgresql://postgres:example@postgres/lake
    APP_URL: postgresql://postgres:example@postgres/app
    KAFKA_BROKERS: kafka:9092
    S3_ENDPOINT: s3:8333
    S3_KEY: example
    S3_SECRET: example-secret

x-lakewake: &lakewake
  <<: *image
  stop_grace_period: 30s
  volumes:
    - ./lakewake.yaml:/etc/lakewake/lakewake.yaml:ro
    - mirror:/data
  depends_on:
    writer: { condition: service_healthy }
    kafka: { condition: service_healthy }

services:
  lakewake:
    <<: *lakewake
    ports: ['127.0.0.1:9464:9464']

  standby:
    <<: *lakewake
    # Two services that build one tag at the same time collide.
    image: lakewake:standby

  writer:
    <<: *image
    image: lakewake:writer
    entrypoint: [node, /opt/lakewake/writer.js]
    command: []
    volumes: ['./writer.js:/opt/lakewake/writer.js:ro']
    healthcheck:
      test: [CMD, test, -e, /tmp/lake-exists]
      interval: 2s
      retries: 60
    depends_on:
      postgres: { condition: service_healthy }
      bucket: { condition: service_completed_successfully }

  postgres:
    image: postgres:17
    environment: { POSTGRES_PASSWORD: example, POSTGRES_DB: lake }
    ports: ['127.0.0.1:5432:5432']
    volumes: ['postgres:/var/lib/postgresql/data']
    configs:
      - { source: databases, target: /docker-entrypoint-initdb.d/app.sql }
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 60

  s3:
    image: chrislusf/seaweedfs:3.97
    command: server -dir=/data -master.volumeSizeLimitMB=256 -s3 -s3.config=/etc/s3.json
    volumes: ['s3:/data']
    configs:
      - { source: s3, target: /etc/s3.json }

  bucket:
    image: curlimages/curl:8.16.0
    # A bucket that exists already is answered with 409, which is no failure here.
    command: >-
      --silent --show-error --retry 60 --retry-delay 1 --retry-connrefused --request PUT
      --aws-sigv4 aws:amz:us-east-1:s3 --user example:example-secret
      --header x-amz-content-sha256:UNSIGNED-PAYLOAD http://s3:8333/lake
    depends_on: [s3]

  kafka:
    image: apache/kafka:4.1.0
    ports: ['127.0.0.1:29092:29092']
    volumes: ['kafka:/var/lib/kafka/data']
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://:9093,HOST://:29092
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,HOST://127.0.0.1:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # Transactions want three brokers unless they are told otherwise.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, 'kafka:9092']
      interval: 10s
      timeout: 20s
      retries: 12

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ['127.0.0.1:9090:9090']
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    ports: ['127.0.0.1:3000:3000']
    environment: { GF_AUTH_ANONYMOUS_ENABLED: 'true' }
    volumes: ['../grafana:/etc/grafana/dashboards:ro']
    configs:
      - { source: datasource, target: /etc/grafana/provisioning/datasources/prometheus.yaml }
      - { source: dashboards, target: /etc/grafana/provisioning/dashboards/lakewake.yaml }

volumes: { mirror: {}, postgres: {}, s3: {}, kafka: {} }

configs:
  databases:
    content: CREATE DATABASE app;
  s3:
    content: |
      { "identities": [{ "name": "example", "actions": ["Admin", "Read", "Write", "List"],
          "credentials": [{ "accessKey": "example", "secretKey": "example-secret" }] }] }
  datasource:
    content: |
      apiVersion: 1
      datasources: [{ name: Prometheus, type: prometheus, access: proxy, url: 'http://prometheus:9090', isDefault: true }]
  dashboards:
    content: |
      apiVersion: 1
      providers: [{ name: lakewake, options: { path: /etc/grafana/dashboards } }]
