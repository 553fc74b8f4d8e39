# shellcheck shell=bash disable=SC2034,SC2154  # tests/services.sh shares its variables
# Azurite, Microsoft's emulator of Blob Storage, with one container. Each test works under a prefix.

install_service() { npm_env azurite azurite@3.35.0; }

start_service() {
  local port key endpoint sas
  port=$(free_port) key=$(openssl rand -hex 32)
  endpoint=http://127.0.0.1:$port/concord
  AZURITE_ACCOUNTS=concord:$key launch "$cache/azurite/node_modules/.bin/azurite-blob" --silent \
    --blobHost 127.0.0.1 --blobPort "$port" --inMemoryPersistence --disableTelemetry --skipApiVersionCheck
  await is_listening "$port"
  sas=$(python3 "$root/tests/services/azurite/prepare.py" "$endpoint" concord "$key" lake)
  provide CONCORD_TEST_AZURE_ENDPOINT "$endpoint"
  provide CONCORD_TEST_AZURE_KEY "$key"
  provide CONCORD_TEST_AZURE_SAS "$sas"
}
