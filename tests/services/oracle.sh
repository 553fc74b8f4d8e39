# shellcheck shell=bash disable=SC2034,SC2154  # tests/services.sh shares its variables
# A stand-in for Oracle: seerdb's Mirror speaks Oracle's wire protocol and runs the statements on
# PostgreSQL with orafce. tests/services/oracle/ brings it closer to Oracle's documentation.

replaced_by=CONCORD_TEST_ORACLE_URL

install_service() {
  need_packages build-essential openssl
  python_env oracle-mirror 'seerdb[mirror]==3.3.0'
  conda_env oracle-postgres postgresql=18
  [ -f "$cache/oracle-postgres/lib/orafce.so" ] || build_orafce
}

# The Mirror needs a newer orafce than Debian 12 has, so it comes from Debian 13's source package.
build_orafce() {
  local archive options folder=$cache/orafce
  say "building orafce"
  rm -rf "$folder"
  mkdir -p "$folder/"{lists/partial,cache,include}
  cd "$folder" || exit
  # shellcheck disable=SC2016  # apt fills it in
  archive=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$')
  echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive trixie main" >sources.list
  options=(-qq -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=-
    -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD/cache")
  apt-get "${options[@]}" update
  apt-get "${options[@]}" source --download-only orafce
  tar --extract --file orafce_*.orig.tar.* --one-top-level=source --strip-components=1
  # conda-forge's server headers name a file that glibc has dropped.
  echo '#include <locale.h>' >include/xlocale.h
  nice make --silent -C source install PG_CONFIG="$cache/oracle-postgres/bin/pg_config" CC=gcc \
    CFLAGS="-O0 -fPIC -fwrapv -I$PWD/include" with_llvm=no >/dev/null
}

start_service() {
  local bin=$cache/oracle-postgres/bin backend_port port password
  backend_port=$(free_port) port=$(free_port) password=$(new_password)
  drop_privileges
  "${unprivileged[@]}" "$bin/initdb" -D data -U postgres -A trust -E UTF8 --locale=C --no-sync
  stop_signal=INT launch "${unprivileged[@]}" "$bin/postgres" -D data -h '' -p "$backend_port" -k "$dir" \
    -c fsync=off -c synchronous_commit=off -c jit=off -c timezone=UTC -c unix_socket_permissions=0700
  await "$bin/pg_isready" -h "$dir" -U postgres -p "$backend_port"
  MIRROR_USERS=concord:$password,legacy:$password,ascii:$password,national:$password \
    launch "$cache/oracle-mirror/bin/python" \
    "$root/tests/services/oracle/oracle_mirror.py" "$port" "host=$dir port=$backend_port user=postgres"
  await is_listening "$port"
  provide CONCORD_TEST_ORACLE_URL "oracle://concord:$password@127.0.0.1:$port/FREEPDB1"
  provide CONCORD_TEST_ORACLE_IS_MIRROR 1
}
