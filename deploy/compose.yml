# A web server, two workers and PostgreSQL. The settings go in `.env` beside this file;
# docs/operations.md lists them.
name: locksight

x-locksight: &locksight
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  env_file: .env
  environment:
    LOCKSIGHT_DATABASE_URL: postgresql://locksight:${POSTGRES_PASSWORD:?set it in deploy/.env}@database/locksight
    POSTGRES_PASSWORD: ""
  depends_on:
    database:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 40s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  web:
    <<: *locksight
    command: [serve, --no-worker, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    mem_limit: 512m

  worker:
    <<: *locksight
    command: [worker, --host, 0.0.0.0, --port, "8000"]
    volumes: ["data:/data", "cache:/cache"]
    mem_limit: 9g
    deploy:
      replicas: 2

  database:
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: locksight
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, locksight]
      interval: 5s
      retries: 12

volumes:
  cache:
  data:
  database:
