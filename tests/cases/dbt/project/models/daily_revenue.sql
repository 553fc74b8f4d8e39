{{ config(schema='marts') }}
select day, country, sum(amount) as revenue from {{ ref('orders') }} group by 1, 2
