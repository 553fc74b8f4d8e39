{{ config(materialized='incremental', unique_key=['order_id', 'step']) }}
select n / 2 as order_id, n % 2 as step from generate_series(1, 40) as n
