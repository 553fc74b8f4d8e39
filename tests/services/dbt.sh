# shellcheck shell=bash disable=SC2034,SC2154  # tests/services.sh shares its variables
# dbt for PostgreSQL, and GitHub's parser of Markdown, which reads the comments that Concord writes.

install_service() {
  need_packages git
  # The newest dbt-core downloads a parser from GitHub while it is installed.
  python_env dbt dbt-core==1.10.23 dbt-postgres==1.9.1 cmarkgfm
}

start_service() {
  provide CONCORD_TEST_DBT_PYTHON "$cache/dbt/bin/python"
}
