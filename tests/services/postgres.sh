# shellcheck shell=bash disable=SC2034,SC2154  # tests/services.sh shares its variables
# PostgreSQL, with password logins and TLS.

replaced_by=CONCORD_TEST_POSTGRES_URL

postgres_programs() {
  { compgen -G '/usr/lib/postgresql/*/bin/initdb' || command -v initdb; } | sort -V | tail -n 1 | xargs -r dirname
}

install_service() {
  need_packages openssl
  [ -n "$(postgres_programs)" ] || need_packages postgresql
}

start_service() {
  local bin port password
  bin=$(postgres_programs) port=$(free_port) password=$(new_password)
  make_certificates
  write_postgres_password "$password"
  drop_privileges
  "${unprivileged[@]}" "$bin/initdb" -D data -U postgres --pwfile=password -A scram-sha-256 \
    -E UTF8 --locale=C.UTF-8 --no-sync
  stop_signal=INT launch "${unprivileged[@]}" "$bin/postgres" -D data -h 127.0.0.1 -p "$port" -k '' \
    -c ssl=on -c ssl_cert_file="$dir/server.pem" -c ssl_key_file="$dir/server.key" \
    -c fsync=off -c full_page_writes=off -c synchronous_commit=off \
    -c max_connections=300 -c shared_buffers=256MB -c timezone=UTC -c track_activity_query_size=64kB
  await "$bin/pg_isready" -h 127.0.0.1 -p "$port"
  provide CONCORD_TEST_POSTGRES_URL "postgres://postgres:$password@127.0.0.1:$port/postgres"
  provide CONCORD_TEST_POSTGRES_CA "$dir/ca.pem"
}
