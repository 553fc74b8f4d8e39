# shellcheck shell=bash disable=SC2034,SC2154  # tests/services.sh shares its variables
# Apache Airflow, which runs the DAGs of the manual's guide.

install_service() {
  python_env airflow apache-airflow==3.3.2 apache-airflow-providers-postgres==7.1.2
}

start_service() {
  provide CONCORD_TEST_AIRFLOW "$cache/airflow/bin/airflow"
}
