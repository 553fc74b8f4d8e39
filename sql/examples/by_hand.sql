-- Three checks of a table and its copy, written in plain SQL: a metric, the schema and the content.
-- `RECONCILE shop.orders WITH dw.orders` does all this for you. Start from here when you need a
-- check that it does not have, or want to see how it works.
--
--   SHOP_URL=postgres://… DW_URL=mysql://… concord check by_hand.sql
--
-- Both tables are orders (id, customer, amount, placed_at), and id is their key. `concord check`
-- takes each row with a `status` column for one check, and prints its `summary`.

CREATE OR REPLACE SOURCE shop FROM '${env:SHOP_URL}';
CREATE OR REPLACE SOURCE dw FROM '${env:DW_URL}';


-- 1. A metric. Each database counts and adds up its own rows, and sends back one row.
--    recon_normalize prints a value alike whatever its type was: here with two decimals.

WITH source AS (SELECT count(*) AS orders, sum(amount) AS total FROM shop.orders),
     target AS (SELECT count(*) AS orders, sum(amount) AS total FROM dw.orders)
SELECT 'metric' AS check_name,
       CASE WHEN source.orders = target.orders AND (source.total IS NOT DISTINCT FROM target.total)
            THEN 'pass' ELSE 'fail' END AS status,
       concat(source.orders, ' orders worth ', recon_normalize(source.total, 'standard', 2), ' against ',
              target.orders, ' worth ', recon_normalize(target.total, 'standard', 2)) AS summary
FROM source CROSS JOIN target;


-- 2. The schema. information_schema lists each source as a schema, and gives every engine's types
--    their PostgreSQL names. The full join keeps a column that only one side has.

WITH source AS (SELECT column_name, data_type FROM information_schema.columns
                WHERE table_schema = 'shop' AND table_name = 'orders'),
     target AS (SELECT column_name, data_type FROM information_schema.columns
                WHERE table_schema = 'dw' AND table_name = 'orders')
SELECT 'schema' AS check_name,
       CASE WHEN count(*) > 0 AND count(mismatch) = 0 THEN 'pass' ELSE 'fail' END AS status,
       coalesce(string_agg(mismatch, '; '), count(*) || ' columns match') AS summary
FROM (
  SELECT CASE WHEN target.column_name IS NULL THEN source.column_name || ' is not in the target'
              WHEN source.column_name IS NULL THEN target.column_name || ' is not in the source'
              WHEN source.data_type <> target.data_type
                THEN source.column_name || ' is ' || source.data_type || ' against ' || target.data_type
         END AS mismatch
  FROM source FULL JOIN target ON source.column_name = target.column_name
) AS compared;


-- 3. The content. recon_hash gives a row a digest, which is the same on every engine for the same
--    values. recon_bucket deals the rows into 256 buckets by their key, and recon_checksum adds up
--    the digests of a bucket. All three run inside the databases, which send back a row a bucket.
--    Put EXPLAIN before a query to see the SQL that each database gets.

CREATE OR REPLACE VIEW differing_buckets AS
WITH source AS (SELECT recon_bucket(256, id) AS bucket, count(*) AS orders,
                       recon_checksum(id, customer, amount, placed_at) AS checksum
                FROM shop.orders GROUP BY 1),
     target AS (SELECT recon_bucket(256, id) AS bucket, count(*) AS orders,
                       recon_checksum(id, customer, amount, placed_at) AS checksum
                FROM dw.orders GROUP BY 1)
SELECT coalesce(source.bucket, target.bucket) AS bucket
FROM source FULL JOIN target ON source.bucket = target.bucket
WHERE (source.orders IS DISTINCT FROM target.orders) OR (source.checksum IS DISTINCT FROM target.checksum);

SELECT 'content' AS check_name,
       CASE WHEN count(*) = 0 THEN 'pass' ELSE 'fail' END AS status,
       concat(count(*), ' of 256 buckets differ',
              ': ' || string_agg(CAST(bucket AS text), ', ' ORDER BY bucket)) AS summary
FROM differing_buckets;

--    To name the rows, compare the keys and digests of those buckets. No other value is fetched.
--    Concord sends the result of `IN (SELECT …)` to each database, which sends back only those
--    rows' keys and digests. Unlike this script, the built-in check reads each side under one snapshot.

WITH source AS (SELECT id, recon_bucket(256, id) AS bucket,
                       recon_hash(id, customer, amount, placed_at) AS digest
                FROM shop.orders),
     target AS (SELECT id, recon_bucket(256, id) AS bucket,
                       recon_hash(id, customer, amount, placed_at) AS digest
                FROM dw.orders),
     source_suspects AS (SELECT id, digest FROM source WHERE bucket IN (SELECT bucket FROM differing_buckets)),
     target_suspects AS (SELECT id, digest FROM target WHERE bucket IN (SELECT bucket FROM differing_buckets))
SELECT 'row' AS check_name,
       'fail' AS status,
       concat('order ', coalesce(s.id, t.id), ' is ',
              CASE WHEN t.id IS NULL THEN 'missing' WHEN s.id IS NULL THEN 'extra' ELSE 'changed' END) AS summary
FROM source_suspects s FULL JOIN target_suspects t ON s.id = t.id
WHERE s.digest IS DISTINCT FROM t.digest
ORDER BY coalesce(s.id, t.id);
