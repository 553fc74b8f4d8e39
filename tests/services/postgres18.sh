# shellcheck shell=bash disable=SC2034,SC2154  # tests/services.sh shares its variables
# PostgreSQL 18, twice: one for the differential test, and one that comes back when a test ends it.

install_service() {
  conda_env postgres18 postgresql=18
}

start_service() {
  local bin=$cache/postgres18/bin port name password
  password=$(new_password)
  write_postgres_password "$password"
  drop_privileges
  "${unprivileged[@]}" "$bin/initdb" -D POSTGRES18 -U postgres --pwfile=password -A scram-sha-256 \
    -E UTF8 --locale=C.UTF-8 --no-sync
  cp -a POSTGRES18 RESTARTING
  for name in POSTGRES18 RESTARTING; do
    port=$(free_port)
    # shellcheck disable=SC2016  # for the inner shell
    stop_signal=KILL launch "${unprivileged[@]}" sh -c 'while :; do "$@"; sleep 0.2; done' sh \
      "$bin/postgres" -D "$name" -h 127.0.0.1 -p "$port" -k '' -c fsync=off -c timezone=UTC
    await "$bin/pg_isready" -h 127.0.0.1 -p "$port"
    provide "CONCORD_TEST_${name}_URL" "postgres://postgres:$password@127.0.0.1:$port/postgres"
  done
  provide CONCORD_TEST_RESTARTING_PID_FILE "$dir/RESTARTING/postmaster.pid"
}
