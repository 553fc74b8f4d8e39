-- One query a line, over the tables of tables.sql. Each must give PostgreSQL's rows, or fail where PostgreSQL does.

-- Constants and their types
select 2147483647 + 1
select 2147483647::bigint + 1, 2147483648 + 1, -2147483648 / 2, 1e3 / 3, 5 % -3, -2 ^ 2, 2 ^ 3 ^ 2, 5 # 3, ~5, 1 << 2 + 1
select 'a' || 1 + 2, 'ab' ~ 'a' || 'b', 1 < 2 is true, not 1 = 2 and true
select sum(x) / count(*), avg(x) from (values (1), (2)) t(x)
select sum(i) / count(*) from generate_series(1, 2) i
select x / 2 from (select 1 as x union all select 2.6) t order by 1
with t(x) as (select 1 union all select 2.5::float8) select x / 2 from t order by 1
select (select 1 union select 2.5 order by 1 limit 1) / 2
select x from (values (0.1::float8), (1.0 / 3), (null)) t(x) order by 1
select day from {orders} where id = 1 union select '2026-1-9' order by 1
select row_number() over (order by id) / 2, ntile(3) over (order by id) / 2 from {orders} where id < 5 order by 1, 2
select pg_typeof(1 + 1)::text, pg_typeof(sum(id))::text, pg_typeof(avg(weight))::text, pg_typeof(min(day) + interval '1 day')::text from {orders}
select sum(id), sum(id::int), avg(id), sum(weight::float8), avg(weight), sum(amount::numeric(8,0)) from {orders} where id < 9
select count, id from (select count(*), max(id)::text as id from {orders}) t
select * from (select id::text, 1 + 1, 2 from {orders} where id = 1) t
select case when id = 1 then 1 else 2.5 end / 2, coalesce(null, id) / 2, nullif(id, 2.0) / 2, greatest(1, 2.5), least('b', 'a') from {orders} where id < 3 order by id
select case when id = 1 then 0 else 1 / (id - 1) end from {orders} where id = 1
select 9223372036854775807 + id from {orders} where id = 1
select abs(-2147483648)
select 123.456::numeric(4,2)
select 'abc'::int
select '{"a":1}'::text[]
select '2026-01-05T10:00:00Z'::time
select stddev(x) from (values (1e308::float8), (1)) t(x)
select sum(x) from (values (1e308::float8), (1e308::float8)) t(x)
select '\xdeadbeef'::bytea, 'abc'::bytea::text, '{1,2}'::int[], array[1.5, 2.5], array['a', null], e'a\tb', 1.50::float8::text

-- Dates, times and intervals
select interval '1' day, interval '90' minute * 2, -interval '1 mon 2 days', make_interval(days => 2, mins => 5), date '2026-01-31' + interval '1 month'
select current_date - current_date, now() = current_timestamp, localtimestamp::date = 'today', age(current_date), 'tomorrow'::date - current_date
select count(*) from {orders} where created_at::date = '2026-01-05'
select count(*) from {orders} where created_at::date between '2026-01-05' and '2026-01-07' or created_at::date in ('2026-02-01', '2026-02-03')
select count(*) from {orders} where day >= date '2026-01-20' - interval '7 days' and day < timestamp '2026-01-25 12:00'
select count(*) from {orders} where day <> timestamp '2026-01-20' and day is distinct from timestamptz '2026-01-21'
select lead_time from {orders} order by lead_time desc, id limit 3
select min(lead_time), max(lead_time), sum(lead_time), count(distinct lead_time) from {orders}
select -lead_time, lead_time::text, created_at + lead_time, extract(epoch from lead_time) from {orders} where id = 100
select count(*) from {orders} where lead_time between '1 day' and '48 hours' or lead_time in ('32 days', '1 s')
select updated_at::date - day as days, count(*) from {orders} group by 1 order by 1 limit 3
select date_trunc('day', updated_at - created_at), count(*) from {orders} group by 1 order by 1 limit 3
select id, count(*) over (order by local_ts range between interval '2 minutes' preceding and current row) from {orders} where id < 6 order by id
select t from generate_series(timestamp '2026-01-31', '2026-04-30', '1 month') t
select generate_series(1, 3), generate_series(0.5, 2)

-- Enums, UUIDs, JSON and arrays
select min(status), max(status), greatest(min(status), 'paid') from {orders}
select distinct status from {orders} order by status desc
select distinct on (status) status, id from {orders} order by status, id
select s from (select case when id > 2 then status end s from {orders} where id < 7) t order by s
select status from {orders} where id = 2 union select status from {orders} where id < 5 order by 1
select array_agg(status order by status), string_agg(status::text, ',' order by status desc) from {orders} where id < 5
select lag(status) over (order by id) < status from {orders} where id < 6 order by id
select count(*) from {orders} where status between 'paid' and 'shipped' and status::text < 'q'
select count(*) from {orders} where status = 'nothing'
select id from {orders} where uid = 'C4CA4238A0B923820DCC509A6F75849B' or uid in ('{c81e728d-9d4c-2f63-6f06-7f89cc14862c}') order by 1
select id from {orders} where uid = any (array['C4CA4238-A0B9-2382-0DCC-509A6F75849B']::uuid[])
values ('c4ca4238a0b923820dcc509a6f75849b'::uuid), (null), ('C81E728D9D4C2F636F067F89CC14862C')
select payload -> 'geo', payload #>> '{geo,lat}', (payload -> 'n')::int, payload['channel'], raw -> 'a', raw ->> 'b', raw::jsonb from {orders} where id = 1
select count(*) from {orders} where payload ->> 'channel' = 'web' and (payload ->> 'n')::int > 2 and payload ? 'geo' and payload ?| array['n', 'x']
select payload -> 'n', count(*) from {orders} group by 1 order by 1
select count(distinct payload) from {orders}
select jsonb_build_object('id', id, 'tags', tags, 'at', created_at), to_json(amount), json_build_array(day, active) from {orders} where id = 1
select jsonb_agg(id order by id), json_agg(country order by id) from {orders} where id < 4
select k from (select jsonb_object_keys(payload) k from {orders} where id = 1) t order by 1
select value from jsonb_array_elements('[1, {"a": 2}]') order by value
select e ->> 'a' from jsonb_array_elements('[{"a": 2}]') e
select tags[2], tags[9], tags[-1], tags[2:3], array_length(tags, 1), array_to_string(tags, '/'), tags || 'z'::text, tags::text from {orders} where id in (1, 13, 17) order by id
select count(*) from {orders} where tags @> array['x1'] or tags && '{x2}' or nums = array[3, 4] or tags = '{}'
select count(*) from {orders} where 2 > all (nums) or 5 = any (nums)
select count(*) from {orders} where (3 = any (nums)) is null
select count(*) from {orders} where id = any (array[1, 2, 3]) and id <> all ('{2}')
select nums from {orders} where id < 30 order by nums desc, id limit 4
select min(nums), max(tags) from {orders}
select sum(n) from (select unnest(nums) n from {orders}) t
select u from unnest(array[3, 1]) u order by 1
select regexp_split_to_table('a b', ' '), string_to_table('c,d', ',')

-- Text
select count(*) from {orders} where note like 'note 1#_' escape '#' or note like 'line_\_' or note like '%"hi"%' or note not ilike 'n%'
select trim(both 'x' from 'xax'), trim(' a '), position('b' in 'abc'), overlay('abc' placing 'X' from 2), substring('abc' for 2), 'b' collate "C" > 'a'
select 'ab'::char(4) = 'ab  ', length('ab'::char(4)), 'ab'::char(4) like 'ab', 'abc'::char(2) || '!'
select count(*) from {orders} where (country, id) > ('JP', 19000)

-- Aggregates and windows
select array_agg(distinct country), string_agg(distinct product, ',') from {orders} where id < 9
select avg(amount) filter (where active), avg(distinct id % 3), every(id > 0), var_pop(id), stddev_samp(rate) from {orders}
select country, avg(amount) from {orders} group by country having avg(amount) > 4990 order by avg(amount) desc
select percentile_cont(0.33) within group (order by amount desc), mode() within group (order by status) from {orders}
select id, sum(score) over w, avg(id) over w, lag(amount, 1, 0) over (order by id) from {orders} where id < 5 window w as (order by id rows 1 preceding) order by id
select c.id from {customers} c where 5000 < (select avg(amount) from {orders} o where o."customerId" = c.id) order by 1 limit 3
select id from {orders} where id < 9 and amount > all (select amount from {orders} where id < 7) order by 1
select id, -amount as amount from {orders} where id < 9 order by amount + 0, id
select id, -id as amount, -amount as score from {orders} where id < 9 order by -amount, score
select country, sum(amount) as amount from {orders} group by 1 order by max(amount) desc, amount, 1
select id, -amount as amount from {orders} o where id < 9 order by o.amount, id
select country, count(*) from {orders} group by rollup (1) order by 1, 2
