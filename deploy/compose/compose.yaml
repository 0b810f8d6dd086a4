# A whole deployment on one machine, to try things on. Its secrets are public, and `down` deletes its data.
name: icefence

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: icefence
  AWS_SECRET_ACCESS_KEY: not-a-secret
  AWS_REGION: us-east-1

x-environment: &environment
  <<: *s3-keys
  RAFT_TOKEN: not-a-secret-raft-token
  STATUS_TOKEN: not-a-secret-status-token

x-icefence: &icefence
  build: ../..
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 1m
  volumes: [./icefence.yaml:/etc/icefence/icefence.yaml:ro, /var/lib/icefence]
  depends_on:
    topic: {condition: service_completed_successfully}
    bucket: {condition: service_completed_successfully}
    catalog: {condition: service_healthy}

x-coordinator: &coordinator
  <<: *icefence
  command: [coordinator, --config, /etc/icefence/icefence.yaml]

x-worker: &worker
  <<: *icefence
  command: [worker, --config, /etc/icefence/icefence.yaml, --index-dir, /var/lib/icefence/index]
  environment: *environment

services:
  coordinator-0:
    <<: *coordinator
    environment: {<<: *environment, REPLICA: coordinator-0}
    ports: ["127.0.0.1:8080:8080"]
  coordinator-1:
    <<: *coordinator
    environment: {<<: *environment, REPLICA: coordinator-1}
    ports: ["127.0.0.1:8081:8080"]
  coordinator-2:
    <<: *coordinator
    environment: {<<: *environment, REPLICA: coordinator-2}
    ports: ["127.0.0.1:8082:8080"]
  worker-0: *worker
  worker-1: *worker

  kafka:
    image: &kafka apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://localhost:9093,HOST://:29092
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,HOST://localhost:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    ports: ["127.0.0.1:29092:29092"]
  # The tool waits up to a minute for the broker.
  topic:
    image: *kafka
    entrypoint: [/opt/kafka/bin/kafka-topics.sh]
    command: [--bootstrap-server, "kafka:9092", --create, --if-not-exists, --topic, clicks, --partitions, "4"]
    depends_on: [kafka]

  s3:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [weed]
    command: [server, -dir=/data, -ip=s3, -s3, -s3.port=8333, -s3.port.iceberg=0, -master.telemetry=false, -master.volumeSizeLimitMB=256, -volume.max=100]
    environment: *s3-keys
  # 409 says that the bucket is there already.
  bucket:
    image: &catalog apache/iceberg-rest-fixture:1.10.1
    entrypoint: [sh, -c]
    command:
      - >-
        for attempt in $$(seq 90); do
        curl -s -o /dev/null -w '%{http_code}\n' -X PUT --aws-sigv4 aws:amz:us-east-1:s3
        -u "$$AWS_ACCESS_KEY_ID:$$AWS_SECRET_ACCESS_KEY" http://s3:8333/warehouse | grep -E '200|409' && exit;
        sleep 1; done; exit 1
    environment: *s3-keys
    healthcheck: {disable: true}
    depends_on: [s3]

  catalog:
    image: *catalog
    environment:
      <<: *s3-keys
      CATALOG_URI: jdbc:sqlite:/tmp/catalog.db
      CATALOG_CLIENTS: "1"
      CATALOG_WAREHOUSE: s3://warehouse/
      CATALOG_IO__IMPL: org.apache.iceberg.aws.s3.S3FileIO
      CATALOG_S3_ENDPOINT: http://s3:8333
      CATALOG_S3_PATH__STYLE__ACCESS: "true"
    healthcheck:
      test: [CMD, curl, -fs, "http://localhost:8181/v1/config"]
      interval: 2s
      retries: 60
