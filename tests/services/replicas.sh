# shellcheck shell=bash disable=SC2034,SC2154  # tests/services.sh shares its variables
# Servers that replicate: PostgreSQL with a standby and a server to subscribe from, and MariaDB and
# MySQL with a replica each. Also pgloader, for a real migration.

PATH=$PATH:/usr/sbin

postgres_programs() {
  { compgen -G '/usr/lib/postgresql/*/bin/initdb' || command -v initdb; } | sort -V | tail -n 1 | xargs -r dirname
}

install_service() {
  need_packages openssl
  [ -n "$(postgres_programs)" ] || need_packages postgresql
  command -v mariadbd >/dev/null || need_packages mariadb-server
  command -v mariadb >/dev/null || need_packages mariadb-client
  command -v pgloader >/dev/null || need_packages pgloader
  conda_env mysql8 mysql-server=8.4
}

start_postgres() {
  local bin name port primary_port
  bin=$(postgres_programs)
  "${unprivileged[@]}" "$bin/initdb" -D PRIMARY -U postgres --pwfile=password -A scram-sha-256 \
    -E UTF8 --locale=C.UTF-8 --no-sync
  "${unprivileged[@]}" "$bin/initdb" -D SUBSCRIBER -U postgres --pwfile=password -A scram-sha-256 \
    -E UTF8 --locale=C.UTF-8 --no-sync
  for name in PRIMARY SUBSCRIBER STANDBY; do
    port=$(free_port)
    primary_port=${primary_port:-$port}
    if [ "$name" = STANDBY ]; then
      PGPASSWORD=$password "${unprivileged[@]}" "$bin/pg_basebackup" -D STANDBY -h 127.0.0.1 \
        -p "$primary_port" -U postgres --write-recovery-conf --checkpoint=fast --no-sync \
        --create-slot --slot=standby
    fi
    stop_signal=QUIT launch "${unprivileged[@]}" "$bin/postgres" -D "$name" -h 127.0.0.1 -p "$port" -k '' \
      -c fsync=off -c full_page_writes=off -c timezone=UTC -c shared_buffers=32MB \
      -c wal_level=logical -c max_replication_slots=40 -c max_wal_senders=40 \
      -c max_worker_processes=40 -c max_logical_replication_workers=30 \
      -c wal_retrieve_retry_interval=200ms -c hot_standby_feedback=on
    await "$bin/pg_isready" -h 127.0.0.1 -p "$port"
    provide "CONCORD_TEST_${name}_URL" "postgres://postgres:$password@127.0.0.1:$port/postgres"
  done
  provide CONCORD_TEST_PGBENCH "$bin/pgbench"
}

# start_pair NAME SERVER OPTION...: runs a primary and its replica from the empty data folder NAME.
start_pair() {
  local name=$1 role port primary_port id=0
  shift
  for role in PRIMARY REPLICA; do
    port=$(free_port) id=$((id + 1))
    primary_port=${primary_port:-$port}
    cp -a "$name" "${name}_$role"
    # MySQL keeps the server's UUID there.
    rm -f "${name}_$role/auto.cnf"
    stop_signal=KILL launch "${unprivileged[@]}" "$@" --datadir="$dir/${name}_$role" --init-file="$dir/init.sql" \
      --bind-address=127.0.0.1 --port="$port" --socket="$dir/${name}_$role.socket" \
      --server-id="$id" --log-bin=binlog --relay-log=relay --sync-binlog=0 --default-time-zone=+00:00
    MYSQL_PWD=$password await mariadb --no-defaults --ssl -h 127.0.0.1 -P "$port" -u concord -e 'SELECT 1' concord
    provide "CONCORD_TEST_${name}_${role}_URL" "mysql://concord:$password@127.0.0.1:$port/concord"
  done
  local follow="CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = $primary_port,
    MASTER_USER = 'concord', MASTER_PASSWORD = '$password'"
  [ "$name" = MARIADB ] || follow="CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = $primary_port,
    SOURCE_USER = 'concord', SOURCE_PASSWORD = '$password', SOURCE_SSL = 1"
  MYSQL_PWD=$password mariadb --no-defaults --ssl -h 127.0.0.1 -P "$port" -u concord -e "$follow; START REPLICA"
}

start_service() {
  local password
  password=$(new_password)
  make_certificates
  write_postgres_password "$password"
  (umask 077 && cat >init.sql) <<SQL
SET sql_log_bin = 0;
CREATE USER concord@'127.0.0.1' IDENTIFIED BY '$password';
GRANT ALL ON *.* TO concord@'127.0.0.1' WITH GRANT OPTION;
CREATE DATABASE concord;
SQL
  drop_privileges
  start_postgres

  local mysqld=$cache/mysql8/bin/mysqld
  local options=(--no-defaults --tmpdir="$dir" --skip-name-resolve --innodb-flush-log-at-trx-commit=0
    --innodb-doublewrite=0 --innodb-file-per-table=0 --innodb-buffer-pool-size=32M)
  local tls=(--ssl-ca="$dir/ca.pem" --ssl-cert="$dir/server.pem" --ssl-key="$dir/server.key")
  local of_mariadb=("${options[@]}" --debug-no-sync --innodb-log-file-size=8M)
  local of_mysql=("${options[@]}" --innodb-flush-method=nosync --performance-schema=off --innodb-redo-log-capacity=8M)
  "${unprivileged[@]}" mariadb-install-db "${of_mariadb[@]}" --datadir="$dir/MARIADB" --skip-test-db
  start_pair MARIADB mariadbd "${of_mariadb[@]}" "${tls[@]}"
  "${unprivileged[@]}" "$mysqld" "${of_mysql[@]}" --datadir="$dir/MYSQL" --initialize
  start_pair MYSQL "$mysqld" "${of_mysql[@]}" "${tls[@]}" --mysqlx=off
}
