# Hopwatch on PostgreSQL. Set POSTGRES_PASSWORD and HOPWATCH_TOKEN, here or in .env, then: docker compose up -d
name: hopwatch

services:
  hopwatch:
    build:
      context: .
      args:
        # Such as kafka,snowflake.
        EXTRAS: ${HOPWATCH_EXTRAS:-}
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy
    # For the variables that hopwatch.yaml names.
    env_file:
      - path: .env
        required: false
    environment:
      HOPWATCH_DB: postgresql://hopwatch@postgres/hopwatch
      # Apart from the URL, so that no character of it needs escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose one, for example with openssl rand -hex 24}
      HOPWATCH_TOKEN: ${HOPWATCH_TOKEN:?choose one, for example with openssl rand -hex 24}
      HOPWATCH_HOST: 0.0.0.0
      HOPWATCH_PORT: "5000"
    ports:
      - ${HOPWATCH_LISTEN:-127.0.0.1:5000}:5000
    # hopwatch.yaml is read from here, if there is one. It is writable so that contracts can be proposed.
    working_dir: /config
    volumes:
      - ./config:/config
      - data:/data
    # The image's own health check asks /readyz.
    stop_grace_period: 30s
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: hopwatch
      POSTGRES_DB: hopwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one, for example with openssl rand -hex 24}
    volumes:
      - postgres:/var/lib/postgresql/data
    shm_size: 256mb
    stop_grace_period: 1m
    healthcheck:
      # Over TCP: while the image sets the database up, a temporary server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hopwatch, --dbname=hopwatch]
      interval: 5s
      timeout: 5s
      retries: 5
      start_period: 30s

volumes:
  data:
  postgres:
