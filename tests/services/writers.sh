# shellcheck shell=bash disable=SC2034,SC2154  # tests/services.sh shares its variables
# The tools with which tests/writers makes files, as people make them.

install_service() {
  python_env writers 'psycopg[binary]' sqlalchemy duckdb==2.0.1 pandas==3.1.2 polars==2.2.0 pyarrow==27.0.0 deltalake==1.7.0
}

start_service() {
  provide CONCORD_TEST_WRITERS_PYTHON "$cache/writers/bin/python"
}
