# shellcheck shell=bash disable=SC2034,SC2154  # tests/services.sh shares its variables
# chDB, which is ClickHouse as a library, behind our imitation of the HTTP interface,
# clickhouse/clickhouse_server.py. Debian's server is of 2018, and conda-forge has none.

# It asks for pandas and pyarrow, which the imitation does not use.
install_service() { python_env clickhouse --no-deps chdb-core==26.9.0; }

start_service() {
  local port tls_port password
  port=$(free_port) tls_port=$(free_port) password=$(new_password)
  make_certificates
  stop_signal=KILL launch "$cache/clickhouse/bin/python" \
    "$root/tests/services/clickhouse/clickhouse_server.py" "$port" "$tls_port" "$password"
  await is_listening "$port"
  provide CONCORD_TEST_CLICKHOUSE_URL "clickhouse://concord:$password@127.0.0.1:$port"
  provide CONCORD_TEST_CLICKHOUSE_TLS_URL \
    "clickhouse://concord:$password@127.0.0.1:$tls_port?sslrootcert=$dir/ca.pem"
}
