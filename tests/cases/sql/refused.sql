-- One query a line, over the tables of tables.sql. Each must give an error that shows no fault and no insides of the program.
select 1 + true
select lower(1, 2)
select sum(note) from {orders}
select nothing(1)
select day = 1 from {orders}
select to_char(day, 'RM') from {orders}
select to_char(amount, 'L999') from {orders}
select 'aa' ~ '(a)\1'
select substring('ab' from '(a|ab)')
select interval '1.5' day
select 'infinity'::timestamp
select 'NaN'::numeric
select 1e30 / 0.000000001
select (1, 2)::text
select time with time zone '10:00+02'
select 'a' collate "de_DE"
select (date '2026-01-01', date '2026-02-01') overlaps (date '2026-01-15', date '2026-03-01')
select id in (select id from {customers}) from {orders}
select array(select 1)
select t from {orders}, unnest(tags) u(t)
select * from {orders}, jsonb_object_keys(payload)
select lag(id, 1, id) over (order by id) from {orders}
select lead_time from {orders} group by rollup (lead_time)
select count(*) over (order by status range 1 preceding) from {orders}
select * from unnest(array[1]) with ordinality
select * from xmltable('/a' passing '<a/>' columns b int)
select id from {orders} order by id fetch first 1 row with ties
select b'101'
select '{{1,2},{3,4}}'::int[]
select * from (select -amount as amount from {orders} order by amount + 0 limit 3) t
select 1 from {orders} group by rollup (1)
