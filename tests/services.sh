# shellcheck shell=bash
# Installs, starts and stops the throwaway servers of the tests and the benchmarks.
#
# A service is a file tests/services/NAME.sh that may define:
#   replaced_by      a variable; when the user has set it, the service is left alone
#   install_service  gets what is lacking, with need_packages, python_env, conda_env or npm_env
#   start_service    runs in its own empty folder $dir, with free_port, launch, await and provide
# Each runs in a subshell under `set -e`. Installs run in turn, and starts all at once.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Not under the home folder: as root, PostgreSQL runs as another user, who must be able to read it.
cache=${CONCORD_TEST_CACHE:-/var/tmp/concord-test-cache-$UID}
mkdir -p "$cache"

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 2; }

[ -O "$cache" ] || die "$cache belongs to another user; set CONCORD_TEST_CACHE"

# install_services [NAME...]: installs the services, or all of them, and lists in the array `wanted`
# those that the environment does not replace.
install_services() {
  local names=("$@") name file
  wanted=()
  if [ $# = 0 ]; then
    for file in "$root"/tests/services/*.sh; do names+=("$(basename "$file" .sh)"); done
  fi
  for name in "${names[@]}"; do
    [ -f "$root/tests/services/$name.sh" ] || die "there is no service \"$name\" in tests/services"
    if (load_service "$name" && [ -n "$replaced_by" ] && [ -n "${!replaced_by:-}" ]); then
      say "$name: using the server that the environment names"
    else
      wanted+=("$name")
    fi
  done
  for name in "${wanted[@]}"; do
    (flock 8; load_service "$name"; install_service 8>&-) 8>"$cache/$name.lock"
  done
}

# start_services [NAME...]: starts the services, or all of them, and exports what they provide.
# They stop when the shell exits. The exports are also in "$scratch/env".
start_services() {
  local wanted=() starts=() name index
  install_services "$@"
  scratch=$(mktemp -d "${TMPDIR:-/tmp}/concord-test.XXXXXX")
  chmod 755 "$scratch"
  (umask 077 && touch "$scratch/env" "$scratch/pids" "$scratch/ports")
  trap stop_services EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP

  for name in "${wanted[@]}"; do
    mkdir "$scratch/$name"
    (load_service "$name"; cd "$dir" || exit; start_service) >"$scratch/$name.log" 2>&1 &
    starts+=($!)
  done
  for index in "${!wanted[@]}"; do
    if ! wait "${starts[index]}"; then
      tail -n 40 "$scratch/${wanted[index]}.log" >&2
      die "${wanted[index]} did not start"
    fi
  done
  # shellcheck source=/dev/null
  . "$scratch/env"
}

# shellcheck disable=SC2317  # the two defaults are called by install_services and start_services
load_service() {
  dir=${scratch:-}/$1
  replaced_by=
  install_service() { :; }
  start_service() { :; }
  # shellcheck source=/dev/null
  . "$root/tests/services/$1.sh"
}

stop_services() {
  local pid signal deadline=$((SECONDS + 15))
  trap '' INT TERM HUP
  # A start that is still under way could launch a server after the list has been read.
  for pid in $(jobs -p); do kill "$pid" 2>/dev/null || true; done
  wait
  while read -r pid signal; do kill -s "$signal" -- "-$pid" 2>/dev/null || true; done <"$scratch/pids"
  while read -r pid signal; do
    while is_running "$pid" && ((SECONDS < deadline)); do sleep 0.1; done
    kill -s KILL -- "-$pid" 2>/dev/null || true
  done <"$scratch/pids"
  rm -rf "$scratch"
}

# A process that has ended and that nobody has reaped yet does not count.
is_running() { grep -qs '^State:[[:space:]]*[^Z[:space:]]' "/proc/$1/status"; }

# need_packages PACKAGE...: installs the Debian packages that are lacking.
need_packages() {
  local package lacking=() sudo=()
  if ! command -v dpkg-query >/dev/null; then
    say "not a Debian system: assuming that these are installed: $*"
    return
  fi
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || lacking+=("$package")
  done
  [ ${#lacking[@]} != 0 ] || return 0
  if [ "$UID" != 0 ]; then
    command -v sudo >/dev/null || die "run as root: apt-get install ${lacking[*]}"
    sudo=(sudo)
  fi
  say "installing ${lacking[*]}"
  "${sudo[@]}" apt-get -qq update
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
    install -y --no-install-recommends "${lacking[@]}" >/dev/null
}

# python_env NAME REQUIREMENT...: a virtual environment in "$cache/NAME", made again when the list changes.
python_env() {
  local prefix=$cache/$1
  shift
  [ "$(cat "$prefix/.installed" 2>/dev/null)" != "$*" ] || return 0
  python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
  say "installing $*"
  python3 -m venv --clear "$prefix"
  "$prefix/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@"
  echo "$*" >"$prefix/.installed"
}

# conda_env NAME PACKAGE...: conda-forge's packages in "$cache/NAME", made again when the list changes.
conda_env() {
  local prefix=$cache/$1
  shift
  [ "$(cat "$prefix/.installed" 2>/dev/null)" != "$*" ] || return 0
  command -v micromamba >/dev/null || die "micromamba is needed to install $*"
  say "installing $*"
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
  echo "$*" >"$prefix/.installed"
}

# npm_env NAME PACKAGE...: npm's packages in "$cache/NAME/node_modules", made again when the list changes.
npm_env() {
  local prefix=$cache/$1
  shift
  [ "$(cat "$prefix/.installed" 2>/dev/null)" != "$*" ] || return 0
  command -v npm >/dev/null || die "Node.js, with npm, is needed to install $*"
  say "installing $*"
  rm -rf "$prefix"
  npm install --prefix "$prefix" --silent --no-audit --no-fund --ignore-scripts "$@"
  echo "$*" >"$prefix/.installed"
}

# node_tools: the packages of package.json in node_modules, installed again when the lock file changes.
node_tools() {
  local stamp=$root/node_modules/.installed
  ! cmp -s "$root/package-lock.json" "$stamp" || return 0
  command -v npm >/dev/null || die "Node.js 20.19 or later, with npm, is needed to check and test the console"
  say "installing the packages of package.json"
  npm --prefix "$root" ci --silent --no-audit --no-fund --ignore-scripts
  cp "$root/package-lock.json" "$stamp"
}

# Prints a loopback port that nothing listens on and that no other service of this run was given.
# It lies below the ports that the kernel hands out, so no client can take it in the meantime.
free_port() {
  local port
  while :; do
    port=$((15000 + SRANDOM % 15000))
    if ! grep -qx "$port" "$scratch/ports" && ! is_listening "$port"; then break; fi
  done
  echo "$port" | tee -a "$scratch/ports"
}

is_listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# launch COMMAND...: runs a server in a process group of its own, which gets $stop_signal (TERM) at the end.
launch() {
  setsid "$@" </dev/null &
  launched=$!
  echo "$launched ${stop_signal:-TERM}" >>"$scratch/pids"
}

# await COMMAND...: waits until the command succeeds, as in `await is_listening "$port"`.
await() {
  local deadline=$((SECONDS + 300))
  until "$@" >/dev/null 2>&1; do
    is_running "$launched" || die "the server has ended"
    ((SECONDS < deadline)) || die "the server did not answer within five minutes"
    sleep 0.3
  done
}

# provide VARIABLE VALUE: exports a variable to the tests.
provide() { printf 'export %s=%q\n' "$1" "$2" >>"$scratch/env"; }

new_password() { echo "pw$(openssl rand -hex 10)"; }

# Writes the file `password`, for initdb's --pwfile.
write_postgres_password() { (umask 077 && python3 "$root/tests/services/scram_verifier.py" <<<"$1" >password); }

# Writes ca.pem, and server.pem with server.key. The certificate names 127.0.0.1 and not
# localhost, so that a test can reach the server under a name that does not match.
make_certificates() {
  local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 30)
  "${new[@]}" -subj '/CN=Concord test CA' -keyout ca.key -out ca.pem
  "${new[@]}" -subj '/CN=127.0.0.1' -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
    -addext 'subjectAltName=IP:127.0.0.1' -addext 'basicConstraints=critical,CA:FALSE'
}

# For a server that refuses to run as root: hands $dir to `nobody`, and sets the array
# `unprivileged` to the words that run a command as that user. An ordinary user needs none.
# shellcheck disable=SC2034  # read by the services
drop_privileges() {
  unprivileged=()
  if [ "$UID" = 0 ]; then
    chown -R nobody "$dir"
    unprivileged=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
  fi
}
