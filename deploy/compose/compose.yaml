# PostgreSQL and three replicas, on ports 8642 to 8644 of this machine's loopback. The secrets come from `.env`.
name: teamwatch

x-replica: &replica
  build: {context: ../.., dockerfile: deploy/compose/Dockerfile}
  command:
    - serve
    - /etc/teamwatch/policy.yaml
    - --data=postgresql://teamwatch@database:5432/teamwatch
    - --host=0.0.0.0
    - --guard
  environment:
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    TEAMWATCH_SEND_TOKEN: ${TEAMWATCH_SEND_TOKEN:?set it in .env}
    TEAMWATCH_READ_TOKEN: ${TEAMWATCH_READ_TOKEN:?set it in .env}
    TEAMWATCH_OPERATOR_TOKEN: ${TEAMWATCH_OPERATOR_TOKEN:?set it in .env}
    TEAMWATCH_GUARD_SECRET: ${TEAMWATCH_GUARD_SECRET:?set it in .env}
    TEAMWATCH_ALERT: ${TEAMWATCH_ALERT:-}
  configs: [{source: policy, target: /etc/teamwatch/policy.yaml}]
  depends_on:
    database: {condition: service_healthy}
  healthcheck:
    # `teamwatch status` would call a replica unhealthy because a rule is broken.
    test:
      - CMD
      - python
      - -c
      - >-
        import os, urllib.request as web;
        web.urlopen(web.Request('http://127.0.0.1:8642/healthz',
        headers={'Authorization': 'Bearer ' + os.environ['TEAMWATCH_READ_TOKEN']}))
    interval: 10s
    timeout: 5s
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

services:
  database:
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: teamwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["record:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=teamwatch]
      interval: 2s
      retries: 30
    restart: unless-stopped
  replica1: {<<: *replica, ports: ["127.0.0.1:8642:8642"]}
  replica2: {<<: *replica, ports: ["127.0.0.1:8643:8642"]}
  replica3: {<<: *replica, ports: ["127.0.0.1:8644:8642"]}

configs:
  policy: {file: "${TEAMWATCH_POLICY:?set it to the policy's path}"}

volumes:
  record:
