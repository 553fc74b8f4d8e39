//! Views, pairs, and the queries whose meaning in PostgreSQL must be kept.

use super::{Server, failure, lines, source};
use crate::support::{Database, Kind, assert_contains};

#[tokio::test]
async fn values_and_names_are_those_of_postgres() {
    let database = Database::with(
        Kind::Postgres,
        "CREATE TABLE t (id int, name text); INSERT INTO t VALUES (2, 'a'), (10, 'A'), (3, 'b')",
    )
    .await;
    let server = Server::start(&source("pg", &database)).await;
    let client = server.connect().await;
    lines(&client, "SET search_path = pg; SET TIME ZONE 'America/St_Johns'").await;
    database.execute("SET TIME ZONE 'America/St_Johns'").await;
    for sql in [
        "SELECT 1, 1, 0.1 + 0.2, (1 + 2 ^ 3)::int, 1.123456789012345::numeric, '\\x00ff'::bytea",
        "SELECT 1e300::float8, 1e-7::float8, 0.1::float8, 'NaN'::float8, '-Infinity'::float8, 1e6::real",
        "SELECT DATE '0099-01-02', TIME '01:02:03.25', TIMESTAMP '1969-12-31 23:59:59.999999'",
        "SELECT TIMESTAMPTZ '2026-01-01 00:00:00+00', TIMESTAMPTZ '2026-07-01 00:00:00'",
        "SELECT INTERVAL '14 months', INTERVAL '-1 day 2 hours', INTERVAL '0 days', INTERVAL '100 hours'",
        "SELECT ARRAY['a b', '', 'null', 'q\"\\'], ARRAY[1, NULL]",
        "SELECT id, *, t.id FROM t ORDER BY 1",
        "SELECT id::text FROM t ORDER BY id",
        "SELECT DISTINCT upper(name) FROM t ORDER BY upper(name)",
        "SELECT upper(name), count(*) FROM t GROUP BY 1 ORDER BY count",
        "SELECT id FROM t ORDER BY id OFFSET 1 FETCH FIRST 1 ROW ONLY",
        "WITH t AS (SELECT id + 1 AS id FROM t) SELECT max(id) FROM t",
    ] {
        let expected: Vec<String> =
            database.query(sql).await.iter().map(|row| row.joined().replace('|', " ")).collect();
        assert_eq!(lines(&client, sql).await, expected, "{sql}");
    }
    let named = client.prepare("SELECT count(*), max(id)::text, 1 FROM t").await.unwrap();
    assert!(named.columns().iter().map(|column| column.name()).eq(["count", "max", "?column?"]));
}

#[tokio::test]
async fn views_are_planned_afresh_and_cannot_loop() {
    let server =
        Server::start("CREATE VIEW a (n) AS SELECT 1; CREATE VIEW b AS SELECT n + 1 AS m FROM a")
            .await;
    let client = server.connect().await;
    assert_eq!(
        lines(&client, "CREATE OR REPLACE VIEW a AS SELECT 5 AS n; SELECT m FROM public.b").await,
        ["6"]
    );
    for (sql, message) in [
        ("CREATE VIEW a AS SELECT 1", "already exists"),
        ("CREATE OR REPLACE VIEW a AS SELECT m AS n FROM b", "reads itself"),
        ("CREATE VIEW c AS SELECT 1 AS x, 2 AS x", "two columns named"),
        ("DROP VIEW a", "view \"b\" reads it"),
        (
            "CREATE OR REPLACE VIEW b AS SELECT * FROM reconcile_content('b', 'a'); SELECT * FROM b",
            "reads itself",
        ),
    ] {
        assert_contains(failure(&client, sql).await.message(), &[message]);
    }
    lines(&client, "CREATE OR REPLACE VIEW b AS SELECT * FROM a; DROP VIEW a CASCADE").await;
    assert!(lines(&client, "SHOW VIEWS").await.is_empty());
}

#[tokio::test]
async fn a_pair_keeps_the_options_of_its_checks() {
    let init = "CREATE VIEW a (id, n) AS VALUES (1, 1), (2, 2); CREATE VIEW b (id, n) AS VALUES (1, 1), (2, 3);
                CREATE PAIR p FROM a TO b WITH (key = ['id'], description = 'it''s ours')";
    let server = Server::start(init).await;
    let client = server.connect().await;
    assert_eq!(
        lines(&client, "SHOW PAIRS").await,
        [r#"p a b t {"key":"id"} it's ours NULL NULL NULL"#]
    );
    for (change, status) in [
        ("SET (ignore_columns = ['n'])", "pass"),
        ("RESET (ignore_columns)", "fail"),
        ("DISABLE", "skipped"),
        ("ENABLE", "fail"),
    ] {
        let sql =
            format!("ALTER PAIR p {change}; SELECT status FROM reconcile_content(pair => 'p')");
        assert_eq!(lines(&client, &sql).await, [status], "{change}");
    }
    let mistyped = failure(&client, "ALTER PAIR p SET (ignore_colums = 'n')").await;
    assert_eq!(mistyped.hint(), Some("Did you mean \"ignore_columns\"?"));
    let verdicts = lines(&client, "RECONCILE a WITH b (key = 'id', tolerance => ['n = 1'])").await;
    assert!(
        verdicts.len() == 3 && verdicts.iter().all(|line| line.contains(" pass ")),
        "{verdicts:?}"
    );
    lines(&client, "DROP PAIR p; DROP PAIR IF EXISTS p").await;
    assert_eq!(failure(&client, "ALTER PAIR p ENABLE").await.code().code(), "42704");
}
