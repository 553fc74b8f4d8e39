-- 360 runs of the monitor "watch", one every 8 minutes up to an hour ago, written straight into a store.
-- The table a.orders failed in runs 101 to 112, a.items in run 200, and a source was down in run 300.
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 360)
INSERT INTO runs (run_id, monitor, mode, status, checks, due_at, started_at, duration_ms, differences, tables, consistent)
SELECT n, 'watch', 'scheduled', 'pass', '["rows"]', 0, (unixepoch() - 3600 - (360 - n) * 480) * 1000000, 40, 0,
  'a.items → b.items' || char(10) || 'a.orders → b.orders', 2
FROM numbers;

INSERT INTO results (run_id, monitor_check, check_name, source_table, target_table, status, differences, version)
SELECT run_id, 'rows', 'content', 'a.' || column1, 'b.' || column1, 'pass', 0, '0.1.0'
FROM runs, (VALUES ('items'), ('orders')) WHERE run_id <> 300;

UPDATE results SET status = 'fail', differences = run_id - 100
WHERE (source_table = 'a.orders' AND run_id BETWEEN 101 AND 112) OR (source_table = 'a.items' AND run_id = 200);
UPDATE runs SET status = 'fail', differences = run_id - 100, consistent = 1, inconsistent = 1
WHERE run_id IN (SELECT run_id FROM results WHERE status = 'fail');

INSERT INTO results (run_id, monitor_check, check_name, status, summary, version)
VALUES (300, 'rows', 'rows', 'error', 'could not connect to source "a"', '0.1.0');
UPDATE runs SET status = 'error', summary = 'could not connect to source "a"', differences = NULL, tables = NULL,
  consistent = 0, errors = 1
WHERE run_id = 300;
