# shellcheck shell=bash disable=SC2034,SC2154  # tests/services.sh shares its variables
# The tools that build the wheel and install it.

install_service() {
  need_packages binutils
  python_env wheel wheel==0.48.0 uv==0.13.15
}

start_service() {
  provide CONCORD_TEST_WHEEL_PYTHON "$cache/wheel/bin/python"
}
