# Evaltrail on one machine. It needs four secrets in .env: see docs/kubernetes.md.
name: evaltrail

x-settings: &settings
  EVALTRAIL_SECRETS_KEY: ${EVALTRAIL_SECRETS_KEY:?set it in .env}
  EVALTRAIL_NATS_URL: nats://evaltrail:${NATS_PASSWORD:?set it in .env}@nats:4222
  EVALTRAIL_DATABASE_URL: postgresql://evaltrail:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/postgres
  EVALTRAIL_HOST: 0.0.0.0
  EVALTRAIL_HTTP_PORT: "8700"
  EVALTRAIL_GRPC_PORT: "8710"
  EVALTRAIL_METRICS_PORT: "8720"
  EVALTRAIL_GATEWAY_ADDRESS: gateway:8710
  EVALTRAIL_DATASET_ADDRESS: dataset:8710
  EVALTRAIL_EXPERIMENT_ADDRESS: experiment:8710
  EVALTRAIL_SCHEDULER_ADDRESS: scheduler:8710
  EVALTRAIL_TRACE_ADDRESS: trace:8710

x-service: &service
  build: ../..
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  volumes: [/tmp] # Large imports and exports pass through here.
  env_file: .env # For any other setting.
  environment: *settings
  stop_grace_period: 30s
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request as r; r.urlopen("http://localhost:8720/readyz")
    interval: 10s
    start_period: 5m
  depends_on: [nats, postgres]

services:
  gateway:
    <<: *service
    command: [serve, gateway]
    environment:
      <<: *settings
      EVALTRAIL_ADMIN_KEY: ${EVALTRAIL_ADMIN_KEY:?set it in .env}
    ports: ["127.0.0.1:8700:8700"]
  dataset: {<<: *service, command: [serve, dataset]}
  experiment: {<<: *service, command: [serve, experiment]}
  worker: {<<: *service, command: [serve, worker]}
  scheduler: {<<: *service, command: [serve, scheduler]}
  trace: {<<: *service, command: [serve, trace]}

  nats:
    image: nats:2.10.29-alpine
    restart: unless-stopped
    command: [nats-server, --config, /etc/nats/nats.conf]
    environment:
      GOMEMLIMIT: 512MiB
      # NATS parses a variable's value, and takes one like 4e2f for a broken number.
      QUOTED_PASSWORD: '"${NATS_PASSWORD}"'
    volumes:
      - ./nats.conf:/etc/nats/nats.conf:ro
      - log:/data

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    command: [--port=5432, --max_connections=200, --max_wal_size=2GB, --log_error_verbosity=terse]
    shm_size: 1gb
    environment:
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C
      POSTGRES_DB: postgres
      POSTGRES_USER: evaltrail
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - tables:/var/lib/postgresql/data

volumes:
  log: # This is your data.
  tables:
