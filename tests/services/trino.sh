# shellcheck shell=bash disable=SC2034,SC2154  # tests/services.sh shares its variables
# Trino, with an Iceberg catalog on disk and a catalog in memory. It takes passwords and tokens over
# HTTPS, and a bare user name over HTTP.

install_service() {
  command -v java >/dev/null || need_packages default-jre-headless
  conda_env trino --no-deps trino-server=434
}

is_ready() {
  python3 -c 'import json, sys, urllib.request as r
sys.exit(json.load(r.build_opener(r.ProxyHandler({})).open(sys.argv[1]))["starting"])' "$1"
}

# A line of Trino's password file: user:iterations:salt:hash.
password_line() {
  python3 -c 'import hashlib, sys
print(sys.argv[1], 1000, "00", hashlib.pbkdf2_hmac("sha1", sys.argv[2].encode(), bytes(1), 1000, 64).hex(), sep=":")' "$@"
}

base64url() { basenc --base64url --wrap 0 | tr -d =; }

# signed_token USER KEY: a JSON Web Token for that user. The key is in hexadecimal.
signed_token() {
  local body
  body=$(printf '{"alg":"HS256"}' | base64url).$(printf '{"sub":"%s"}' "$1" | base64url)
  echo "$body.$(printf %s "$body" | openssl dgst -sha256 -mac HMAC -macopt "hexkey:$2" -binary | base64url)"
}

start_service() {
  local home=$cache/trino/opt/trino-server port tls_port password key plugin
  port=$(free_port) tls_port=$(free_port) password=$(new_password) key=$(openssl rand -hex 32)
  mkdir -p etc/catalog plugin lake
  for plugin in iceberg memory password-authenticators; do ln -s "$home/plugin/$plugin" plugin/; done
  make_certificates
  cat server.key server.pem >keystore.pem
  password_line concord "$password" >passwords
  printf %s "${key^^}" | basenc --base16 --decode | base64 >token.key
  cat >etc/config.properties <<EOF
node.environment=test
node.id=test
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
discovery.uri=http://127.0.0.1:$port
plugin.dir=$dir/plugin
web-ui.enabled=false
http-server.log.enabled=false
http-server.http.port=$port
http-server.https.enabled=true
http-server.https.port=$tls_port
http-server.https.keystore.path=$dir/keystore.pem
http-server.authentication.type=PASSWORD,JWT
http-server.authentication.jwt.key-file=$dir/token.key
http-server.authentication.allow-insecure-over-http=true
internal-communication.shared-secret=$(new_password)
task.concurrency=1
query.min-expire-age=10s
query.max-history=20
EOF
  printf '%s\n' password-authenticator.name=file "file.password-file=$dir/passwords" \
    >etc/password-authenticator.properties
  echo connector.name=memory >etc/catalog/memory.properties
  printf '%s\n' connector.name=iceberg iceberg.catalog.type=TESTING_FILE_METASTORE \
    "hive.metastore.catalog.dir=file://$dir/lake" >etc/catalog/iceberg.properties

  # A run this short is cheapest with the quick compiler alone, and the simplest collector.
  AWS_EC2_METADATA_DISABLED=true stop_signal=KILL launch java \
    -Xmx1G -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=200M -Xverify:none \
    -Djdk.attach.allowAttachSelf=true -Dconfig=etc/config.properties \
    -cp "$home/lib/*" io.trino.server.TrinoServer
  await is_ready "http://127.0.0.1:$port/v1/info"
  provide CONCORD_TEST_TRINO_URL "trino://concord:$password@127.0.0.1:$tls_port/memory?sslrootcert=$dir/ca.pem"
  provide CONCORD_TEST_TRINO_PLAIN_URL "trino://concord@127.0.0.1:$port/memory"
  provide CONCORD_TEST_TRINO_LAKE "$dir/lake"
  provide CONCORD_TEST_TRINO_TOKEN "$(signed_token bearer "$key")"
}
