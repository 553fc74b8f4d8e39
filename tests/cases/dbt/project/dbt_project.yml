name: shop
profile: shop
flags:
  send_anonymous_usage_stats: false
  version_check: false
# It holds a stand-in for dbt_utils, so that nothing is downloaded.
packages-install-path: vendor
seeds:
  +quote_columns: true
