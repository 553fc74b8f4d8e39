models:
  - name: orders
    columns:
      - name: country
        data_tests:
          - unique: { config: { where: order_id < 3 } }
          - not_null
      - name: order_id
        data_tests: [unique]
  - name: daily_revenue
    data_tests:
      - dbt_utils.unique_combination_of_columns:
          arguments: { combination_of_columns: [day, country] }
  - name: customers
    columns:
      - { name: customer_id, data_type: int, constraints: [{ type: primary_key }] }
      - { name: name, data_type: text, data_tests: [unique] }
seeds:
  - name: countries
    columns:
      - { name: Code, quote: true, data_tests: [unique] }
