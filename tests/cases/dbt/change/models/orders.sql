{{ config(materialized='table', alias='Order Facts') }}
select order_id, country, day, amount + (country = 'FR')::int as amount
from {{ ref('paid_orders') }}
where order_id % 200 not in (0, 4)
