{{ config(materialized='table', contract={'enforced': true}) }}
select n as customer_id, {{ customer_name('n') }} as name from generate_series(1, 30) as n
