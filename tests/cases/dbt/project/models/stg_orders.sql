{{ config(schema='staging') }}
select
    n as order_id,
    (array['DE', 'FR', 'IT', 'NL'])[n % 4 + 1] as country,
    date '2026-03-01' + n % 5 as day,
    (10 + n % 7)::numeric(9, 2) as amount
from generate_series(1, 1000) as n
