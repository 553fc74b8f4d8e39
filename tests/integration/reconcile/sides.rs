//! What can be a side, and plain SQL over the sources.

use super::{PLANTED, STRATEGIES, orders};
use crate::support::{Concord, Database, Kind, Proxy, assert_contains};

async fn assert_counts(concord: &Concord, arguments: &str, counts: (i64, i64, i64)) {
    for strategy in ["auto", "stream"] {
        let sql = format!("SELECT * FROM reconcile_content({arguments}, strategy => '{strategy}')");
        assert_eq!(concord.row(&sql).await.counts(), counts, "{sql}");
    }
}

#[tokio::test]
async fn a_view_is_a_side() {
    let (pg, my) = orders().await;
    pg.execute("CREATE VIEW early AS SELECT * FROM orders WHERE id < 1000").await;
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    concord.execute("CREATE VIEW early_copy AS SELECT * FROM my.orders WHERE id < 1000").await;
    assert_counts(&concord, "'pg.early', 'early_copy', key => 'id'", (1, 0, 2)).await;

    for source in ["pg", "my"] {
        let totals = format!(
            "SELECT id % 10 AS digit, sum(amount) AS total FROM {source}.orders GROUP BY 1"
        );
        concord.execute(&format!("CREATE VIEW {source}_totals AS {totals}")).await;
    }
    // The rows whose amount is missing, extra or changed end in 0 or in 7.
    assert_counts(&concord, "'pg_totals', 'my_totals', key => 'digit'", (0, 0, 2)).await;

    let joined =
        "SELECT p.id, m.code, m.secret, p.amount FROM pg.orders p JOIN my.orders m USING (id)";
    concord.execute(&format!("CREATE VIEW joined AS {joined}")).await;
    assert_counts(&concord, "'pg.orders', 'joined'", (2, 0, 2)).await;
    assert_counts(&concord, "'pg.orders', 'joined', filter => 'id < 1000'", (1, 0, 1)).await;
}

#[tokio::test]
async fn a_view_over_a_native_query_is_hashed_in_its_database() {
    let (pg, my) = orders().await;
    let proxies = [Proxy::plain(&pg).await, Proxy::plain(&my).await];
    let concord = Concord::new().await;
    concord.add_url("pg", &proxies[0].url, "").await;
    concord.add_url("my", &proxies[1].url, "").await;
    concord
        .execute(
            "CREATE VIEW a AS SELECT * FROM native_query('pg', 'SELECT id, secret, (amount * 100)::bigint AS cents FROM orders');
             CREATE VIEW b AS SELECT * FROM native_query('my', 'SELECT id, `secret`, CAST(amount * 100 AS signed) AS cents FROM orders')",
        )
        .await;
    for strategy in STRATEGIES {
        let sql = format!(
            "SELECT * FROM reconcile_content('a', 'b', key => 'id', strategy => '{strategy}')"
        );
        assert_eq!(concord.row(&sql).await.counts(), PLANTED);
        for proxy in &proxies {
            assert_eq!(proxy.received_text().contains("private"), strategy == "stream");
        }
    }
}

#[tokio::test]
async fn a_query_joins_tables_of_several_sources() {
    let (pg, my) = orders().await;
    let flags = "CREATE TABLE flags (id int, why text); INSERT INTO flags VALUES (5, 'a'), (17, 'b'), (640, 'c')";
    let lite = Database::with(Kind::Sqlite, flags).await;
    let concord = Concord::over(&[("pg", &pg), ("my", &my), ("lite", &lite)]).await;
    let sql = format!(
        "SELECT f.why, p.code, m.amount - p.amount FROM lite.flags f JOIN pg.public.orders p USING (id) \
         LEFT JOIN my.{}.orders m ON m.code = p.code ORDER BY 1",
        my.name
    );
    assert_eq!(concord.lines(&sql).await, ["a|K-5|0.00", "b|K-17|NULL", "c|K-640|0.01"]);
    let only_here = "SELECT id FROM pg.orders EXCEPT SELECT id FROM my.orders ORDER BY 1";
    assert_eq!(concord.lines(only_here).await, ["17", "1200"]);
}

/// MariaDB's usual collation holds 'a', 'A' and 'a ' to be equal. Concord's SQL does not.
#[tokio::test]
async fn what_is_pushed_down_keeps_its_meaning() {
    let rows = "INSERT INTO t VALUES ('a', 7), ('A', -7), ('a ', 1), ('B', 2), (NULL, NULL)";
    for (kind, text) in [
        (Kind::Mysql, "varchar(5)"),
        (Kind::Postgres, "text COLLATE \"und-x-icu\""),
        (Kind::Sqlite, "text COLLATE nocase"),
    ] {
        let database =
            Database::with(kind, &format!("CREATE TABLE t (v {text}, n int); {rows}")).await;
        let concord = Concord::over(&[("db", &database)]).await;
        for (sql, expected) in [
            ("SELECT count(*) FROM db.t WHERE v = 'a'", "1"),
            ("SELECT count(*) FROM db.t WHERE v <> 'a'", "3"),
            ("SELECT count(*) FROM db.t WHERE v IN ('a', 'b')", "1"),
            ("SELECT count(*) FROM db.t WHERE v LIKE 'a%'", "2"),
            ("SELECT count(*) FROM db.t WHERE v < 'a'", "2"),
            ("SELECT count(DISTINCT v) FROM db.t", "4"),
            ("SELECT count(*) FROM (SELECT v FROM db.t GROUP BY v)", "5"),
            ("SELECT min(v), max(v) FROM db.t", "A|a "),
            ("SELECT v FROM db.t ORDER BY v LIMIT 1 OFFSET 1", "B"),
            ("SELECT count(*) FROM db.t WHERE n / 2 = -3", "1"),
            ("SELECT sum(n), avg(n)::text FROM db.t", "3|0.75"),
        ] {
            assert_eq!(concord.lines(sql).await, [expected], "{kind:?}: {sql}");
        }
    }
}

#[tokio::test]
async fn a_checksum_written_by_hand_is_pushed_down() {
    let (pg, my) = orders().await;
    let proxies = [Proxy::plain(&pg).await, Proxy::plain(&my).await];
    let concord = Concord::new().await;
    concord.add_url("pg", &proxies[0].url, "").await;
    concord.add_url("my", &proxies[1].url, "").await;
    let sums = |table: &str, filter: &str| {
        format!(
            "SELECT recon_bucket(4, id), recon_checksum(id, secret, amount) FROM {table} WHERE {filter} GROUP BY 1 ORDER BY 1"
        )
    };
    let same = concord.lines(&sums("pg.orders", "id BETWEEN 20 AND 600")).await;
    assert_eq!(same.len(), 4);
    assert_eq!(concord.lines(&sums("my.orders", "id BETWEEN 20 AND 600")).await, same);
    let source = concord.lines(&sums("pg.orders", "id BETWEEN 20 AND 700")).await;
    let target = concord.lines(&sums("my.orders", "id BETWEEN 20 AND 700")).await;
    assert_eq!(source.iter().zip(&target).filter(|(a, b)| a != b).count(), 1);
    assert!(proxies.iter().all(|proxy| !proxy.received_text().contains("private")));
}

#[tokio::test]
async fn names_match_across_case_and_underscores() {
    let pg = "CREATE TABLE \"InvoiceLine\" (\"LineId\" int PRIMARY KEY, \"UnitPrice\" numeric);
        INSERT INTO \"InvoiceLine\" VALUES (1, 1.5), (2, 2.5);
        CREATE TABLE \"Twin\" (id int); CREATE TABLE \"TWIN\" (id int)";
    let my = "CREATE TABLE invoice_line (line_id int, UNIT_PRICE decimal(6,2));
        INSERT INTO invoice_line VALUES (1, 1.5), (2, 2.6)";
    let (pg, my) =
        (Database::with(Kind::Postgres, pg).await, Database::with(Kind::Mysql, my).await);
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    assert_counts(&concord, "'pg.invoice_line', 'my.InvoiceLine'", (0, 0, 1)).await;
    let error = concord.error("RECONCILE pg.twin WITH my.invoice_line").await;
    assert_contains(&format!("{error:?}"), &["Twin", "TWIN"]);
}

#[tokio::test]
async fn the_statement_gives_schema_row_count_and_content() {
    let (pg, my) = orders().await;
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    let verdicts = async |sql: &str| -> Vec<String> {
        let rows = concord.rows(sql).await;
        rows.iter()
            .map(|row| format!("{} {} {}", &row["check_name"], &row["status"], &row["differences"]))
            .collect()
    };
    assert_eq!(
        verdicts("RECONCILE pg.orders WITH my.orders").await,
        ["schema pass 0", "row_count fail 1", "content fail 6"]
    );
    assert_eq!(
        verdicts("RECONCILE pg.orders WITH my.orders (filter => 'id BETWEEN 20 AND 600')").await,
        ["schema pass 0", "row_count pass 0", "content pass 0"]
    );
}
