# Run ./prepare first. See docs/operations/deployment.md.
name: remit

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }

x-remit: &remit
  <<: *service
  build: { context: .., dockerfile: deploy/Dockerfile }
  init: true
  read_only: true
  cap_drop: [ALL]
  tmpfs: [/tmp]
  stop_grace_period: 30s
  env_file: [secrets/remit.env]
  environment:
    NATS_URL: tls://nats:4222
    NATS_CONTEXT: /etc/remit/login/service.json
    NATS_CA: /etc/remit/login/ca.pem
    OTEL_EXPORTER_OTLP_ENDPOINT: http://tempo:4318
  depends_on:
    nats: { condition: service_healthy }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:7420/readyz', timeout=3)"]
    interval: 15s
    start_period: 60s

x-team: &team ./team:/team:ro
x-login: &login ./secrets/login:/etc/remit/login:ro

services:
  nats:
    <<: *service
    image: nats:2.15.1-alpine
    command: [--config, single.conf, --http_port, "8222"]
    working_dir: /etc/nats
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 60s
    env_file: [secrets/nats/node.env]
    volumes: ["./secrets/nats:/etc/nats:ro", "nats:/var/lib/nats"]
    ports: ["127.0.0.1:4222:4222"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s
      start_period: 5m

  serve:
    <<: *remit
    command: [serve, --http, "0.0.0.0:7420"]
    volumes: [*team, *login, "serve:/var/lib/remit"]
    ports: ["127.0.0.1:7420:7420"]

  worker-1:
    <<: *remit
    command: [worker, --http, "0.0.0.0:7420"]
    volumes: [*team, *login, "worker-1:/var/lib/remit"]

  worker-2:
    <<: *remit
    command: [worker, --http, "0.0.0.0:7420"]
    volumes: [*team, *login, "worker-2:/var/lib/remit"]

  tempo:
    <<: *service
    image: grafana/tempo:3.0.3
    command: [-target=all, -config.file=/etc/tempo.yaml]
    cap_drop: [ALL]
    volumes: ["./tempo.yaml:/etc/tempo.yaml:ro", "tempo:/var/tempo"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/remit/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    cap_drop: [ALL]
    volumes:
      - ./prometheus:/etc/remit/prometheus:ro
      - ./secrets/prometheus:/etc/remit/secrets/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    image: grafana/grafana:13.0.1
    cap_drop: [ALL]
    env_file: [secrets/grafana.env]
    environment:
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

  ollama:
    <<: *service
    profiles: [ollama]
    image: ollama/ollama:0.24.0
    cap_drop: [ALL]
    environment: { OLLAMA_NO_CLOUD: "1" }
    volumes: ["ollama:/root/.ollama"]

  searxng:
    <<: *service
    profiles: [searxng]
    image: searxng/searxng:2026.9.25-12f8b6515
    env_file: [secrets/searxng.env]
    volumes: ["./searxng.yml:/etc/searxng/settings.yml:ro"]

volumes:
  nats:
  serve:
  worker-1:
  worker-2:
  tempo:
  prometheus:
  grafana:
  ollama:
