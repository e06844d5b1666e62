# The whole service on one machine. See docs/operate.md.
#   docker compose --profile demo up --build
#   docker compose up --detach --scale tagger=3 --scale learner=2
name: stream-nb

x-stream-nb: &stream-nb
  build: .
  init: true
  environment: &settings
    STREAM_NB_STORE: redis://redis:6379
    STREAM_NB_BROKERS: kafka:19092
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *stream-nb
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    redis: {condition: service_healthy}
    topics: {condition: service_completed_successfully}
  # Not /readyz: a tagger is rightly not ready until there is a model.
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz')"]
    <<: &checks {interval: 10s, timeout: 8s, retries: 6, start_period: 30s}

services:
  kafka:
    image: apache/kafka:4.2.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 8  # the most workers that one topic keeps busy
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
    healthcheck:
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/19092"]
      <<: *checks

  # Publishing nothing creates a topic.
  topics:
    <<: *stream-nb
    restart: on-failure
    entrypoint: [sh, -ec]
    command: ["for topic in feedback messages; do stream-nb publish - --topic $$topic < /dev/null; done"]
    depends_on:
      kafka: {condition: service_healthy}

  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --appendfsync, everysec, --maxmemory, 2gb, --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]
      <<: *checks

  learner:
    <<: *worker
    command: [worker, learn, --topic, feedback, --metrics-listen, "0.0.0.0:9464"]

  tagger:
    <<: *worker
    command: [worker, tag, --topic, messages, --output-topic, tagged, --metrics-listen, "0.0.0.0:9464"]

  # The first start makes up a token. To see it: docker compose exec api cat api-token
  api:
    <<: *stream-nb
    restart: unless-stopped
    entrypoint: [sh, -ec]
    command:
      - |
        test -s api-token || (umask 077; python -c 'import secrets; print(secrets.token_urlsafe())' > api-token)
        exec stream-nb serve --listen 0.0.0.0:8000
    environment:
      <<: *settings
      STREAM_NB_API_TOKEN_FILE: api-token
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["api:/data"]
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      <<: *checks

  prometheus:
    image: prom/prometheus:v3.5.5
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus, "--web.listen-address=0.0.0.0:9090"]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./config/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      <<: *checks

  # Anyone on this machine may look, and there is no account to log in to.
  grafana:
    image: grafana/grafana:11.6.16
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./config/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./config/grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_DISABLE_LOGIN: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/stream-nb.json
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      <<: *checks

  demo:
    <<: *stream-nb
    profiles: [demo]
    entrypoint: [bash, /demo-feed.sh]
    command: [/samples]
    volumes: ["./config/demo-feed.sh:/demo-feed.sh:ro", "./stream_nb/demo/samples:/samples:ro"]
    depends_on:
      learner: {condition: service_healthy}
      tagger: {condition: service_healthy}

volumes:
  api:
  kafka:
  prometheus:
  redis:
