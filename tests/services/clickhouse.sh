# shellcheck shell=bash disable=SC2034,SC2154  # tests/services.sh shares its variables
# ClickHouse with its own HTTP interface, as clickhouse-local from the library of its makers' chDB.
# Debian's server is of 2018, conda-forge has none, and chDB's wheel does not export clickhouse-local.

package() { echo "@chdb/lib-linux-$(node --print process.arch)-gnu"; }

install_service() { npm_env clickhouse "$(package)@26.7.3-stable.1"; }

start_service() {
  local files=$root/tests/services/clickhouse port tls_port password
  port=$(free_port) tls_port=$(free_port) password=$(new_password)
  make_certificates
  cp "$files/config.xml" .
  # A server's zone is not always UTC.
  TZ=Asia/Kolkata PASSWORD=$password stop_signal=KILL launch python3 "$files/clickhouse_local.py" \
    "$cache/clickhouse/node_modules/$(package)/libchdb.so" config.xml "$port" "$tls_port"
  await is_listening "$port"
  provide CONCORD_TEST_CLICKHOUSE_URL "clickhouse://concord:$password@127.0.0.1:$port"
  provide CONCORD_TEST_CLICKHOUSE_TLS_URL \
    "clickhouse://concord:$password@127.0.0.1:$tls_port?sslrootcert=$dir/ca.pem"
}
