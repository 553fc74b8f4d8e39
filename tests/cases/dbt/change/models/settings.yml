models:
  - name: events
    config: { on_schema_change: fail }
  - name: retired
    config: { enabled: false }
  - name: totals
    config: { alias: totals_v2, materialized: table }
  - name: stg_orders
    description: Neither this nor a tag is a change.
    config: { tags: [nightly] }
