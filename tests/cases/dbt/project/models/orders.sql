{{ config(materialized='table', alias='Order Facts') }}
select order_id, country, day, amount from {{ ref('paid_orders') }}
