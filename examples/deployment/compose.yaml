# POSTGRES_PASSWORD=... docker compose up --build
services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one}
    volumes: ["data:/var/lib/postgresql"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "localhost", "--username", "postgres"]
      interval: 2s

  worker:
    build: {context: ../.., dockerfile: examples/deployment/Dockerfile}
    environment:
      DURABLE_DATABASE_URL: postgresql://postgres@postgres/postgres
      PGPASSWORD: ${POSTGRES_PASSWORD}
      DURABLE_RETAIN: completed=30d
    depends_on:
      postgres: {condition: service_healthy}
    deploy: {replicas: 2}
    restart: unless-stopped
    stop_grace_period: 45s  # Longer than the worker's own grace of 30.

volumes:
  data:
