//! Temporary views, and queries as the sides of checks.

use std::sync::Arc;

use tempfile::TempDir;

use super::{Server, failure, lines, source};
use crate::support::{Concord, Database, Kind, assert_contains, literal, run_concord};

const USERS: &str = "CREATE USER ana PASSWORD 'first-secret' ROLE admin;
                     CREATE USER rob PASSWORD 'second-secret' ROLE reader;";
const SHOP: &str = "CREATE TABLE orders (id int PRIMARY KEY, note varchar(20), amount decimal(9,2));
                    INSERT INTO orders VALUES (1, 'kept-one', 10), (2, 'kept-two', 20), (3, 'x', 30)";
const COPY: &str = "CREATE TABLE orders (id int PRIMARY KEY, note varchar(20), cents int);
                    INSERT INTO orders VALUES (1, 'kept-one', 1000), (2, 'kept-2', 2001)";

async fn server_with_a_file(init: &str) -> Server {
    let folder = Arc::new(TempDir::new().unwrap());
    std::fs::write(folder.path().join("data.csv"), "id\n1\n").unwrap();
    Server::start_in(folder, &format!("{USERS} {init}"), |serve| serve).await
}

#[tokio::test]
async fn a_temporary_view_belongs_to_its_session() {
    let shop = Database::with(Kind::Postgres, SHOP).await;
    let init = format!("{} CREATE VIEW v AS SELECT 'saved' AS a;", source("shop", &shop));
    let server =
        server_with_a_file(&format!("{init} CREATE VIEW over_v AS SELECT a FROM v;")).await;
    let rob = server.log_in("rob", "second-secret").await.unwrap();
    let other = server.log_in("rob", "second-secret").await.unwrap();

    lines(
        &rob,
        "SET search_path = shop; CREATE TEMP VIEW few (n) AS SELECT id FROM orders WHERE id < 3",
    )
    .await;
    lines(&rob, "RESET search_path; CREATE TEMPORARY VIEW fewer AS SELECT n FROM few WHERE n > 1")
        .await;
    assert_eq!(lines(&rob, "SELECT * FROM fewer").await, ["2"]);
    let check = "SELECT missing FROM reconcile_content('few', 'fewer', key => 'n')";
    assert_eq!(lines(&rob, check).await, ["1"]);
    for sql in ["SELECT * FROM few", check] {
        assert_eq!(failure(&other, sql).await.code().code(), "42P01");
    }
    assert_eq!(failure(&rob, "CREATE TEMP VIEW few AS SELECT 1").await.code().code(), "42710");

    // It hides a saved view from its session, but not from another saved view.
    lines(&rob, "CREATE TEMP VIEW v AS SELECT 'mine' AS a").await;
    assert_eq!(lines(&rob, "SELECT v.a, o.a FROM v, over_v o").await, ["mine saved"]);
    assert_eq!(lines(&other, "SELECT a FROM v").await, ["saved"]);
    lines(&rob, "DROP VIEW v").await;
    assert_eq!(lines(&rob, "SELECT a FROM v").await, ["saved"]);
    for sql in ["DROP VIEW v CASCADE", "DROP VIEW IF EXISTS over_v"] {
        assert_eq!(failure(&rob, sql).await.code().code(), "42501");
    }

    assert_contains(failure(&rob, "DROP VIEW few").await.message(), &["\"fewer\" reads it"]);
    let ring = "CREATE OR REPLACE TEMP VIEW few AS SELECT n FROM fewer";
    assert_contains(failure(&rob, ring).await.message(), &["reads itself"]);
    lines(&rob, "DROP VIEW few CASCADE; DROP VIEW IF EXISTS fewer").await;
    for discard in ["DISCARD TEMP", "DISCARD ALL"] {
        lines(&rob, &format!("CREATE TEMP VIEW few AS SELECT 1; {discard}")).await;
        assert_eq!(failure(&rob, "SELECT * FROM few").await.code().code(), "42P01");
    }
}

#[tokio::test]
async fn nothing_that_is_saved_can_read_a_temporary_view() {
    let concord = Concord::new().await;
    concord.execute("CREATE TEMP VIEW mine AS SELECT 1 AS id").await;
    for sql in [
        "CREATE VIEW saved AS SELECT * FROM mine",
        "CREATE MONITOR m SCHEDULE '1 hour' CHECK c AS (SELECT * FROM reconcile('mine', 'mine'))",
        "CREATE MONITOR m SCHEDULE '1 hour' CHECK c AS (SELECT recon_assert(id = 1, 'm') FROM mine)",
    ] {
        assert_contains(&concord.error(sql).await.to_string(), &["\"mine\" does not exist"]);
    }
    assert_eq!(concord.lines("SHOW VIEWS").await, [""; 0]);
}

#[tokio::test]
async fn a_reader_gains_no_right_through_a_temporary_view_or_a_query() {
    let check =
        |side: &str| format!("SELECT status FROM reconcile_content({}, 'shown')", literal(side));
    let of_a_file = check("SELECT * FROM 'data.csv'");
    let init = format!(
        "CREATE VIEW shown AS SELECT * FROM 'data.csv'; CREATE VIEW checked AS {of_a_file};"
    );
    let server = server_with_a_file(&init).await;
    let rob = server.log_in("rob", "second-secret").await.unwrap();
    assert_eq!(lines(&rob, "SELECT * FROM checked").await, ["pass"]);
    assert_eq!(lines(&rob, &check("SELECT id FROM shown")).await, ["pass"]);
    lines(&rob, &format!("CREATE TEMP VIEW later AS {of_a_file}")).await;
    for sql in [&of_a_file, "CREATE TEMP VIEW v AS SELECT * FROM 'data.csv'", "SELECT * FROM later"]
    {
        assert_eq!(failure(&rob, sql).await.code().code(), "42501", "{sql}");
    }

    // The rights are the session's as they are now.
    let ana = server.log_in("ana", "first-secret").await.unwrap();
    lines(&ana, "ALTER USER rob ROLE admin").await;
    lines(&rob, "CREATE TEMP VIEW v AS SELECT * FROM 'data.csv'").await;
    lines(&ana, "ALTER USER rob ROLE reader").await;
    assert_eq!(failure(&rob, "SELECT * FROM v").await.code().code(), "42501");
}

#[tokio::test]
async fn a_query_is_a_side() {
    let shop = Database::with(Kind::Postgres, SHOP).await;
    let copy = Database::with(Kind::Mysql, COPY).await;
    let concord = Concord::over(&[("shop", &shop), ("dw", &copy)]).await;
    let source = "SELECT id, amount -- in euros\n  FROM shop.orders;";
    let target = "WITH o AS (SELECT * FROM dw.orders) SELECT id, cents * 0.01 AS amount FROM o";
    let sides = format!("{}, {}", literal(source), literal(target));
    let row = concord.row(&format!("SELECT * FROM reconcile_content({sides}, key => 'id')")).await;
    assert_eq!(row.counts(), (1, 0, 1));
    assert_eq!(&row["source_table"], "(SELECT id, amount FROM shop.orders)");
    assert!(!concord.rows(&row["target_drilldown_sql"]).await.is_empty());

    let early = "(SELECT id FROM shop.orders WHERE id < 3)";
    concord.execute(&format!("CREATE PAIR p FROM {early} TO (SELECT id FROM dw.orders)")).await;
    for sql in [
        format!("RECONCILE {early} WITH (SELECT id FROM dw.orders) (key => 'id')"),
        "SELECT * FROM reconcile(pair => 'p')".into(),
    ] {
        let statuses: Vec<_> =
            concord.rows(&sql).await.iter().map(|row| row["status"].to_owned()).collect();
        assert_eq!(statuses, ["pass"; 3], "{sql}");
    }

    // Two parts of one table are not one table.
    let late = "SELECT id FROM shop.orders WHERE id >= 3";
    let row = concord.row(&format!("SELECT * FROM reconcile_content('{early}', '{late}')")).await;
    assert_eq!(
        (row.counts(), row.get("notes").filter(|notes| notes.contains("same"))),
        ((2, 1, 0), None)
    );

    for (side, said) in [
        ("SELECT 1; DROP SOURCE shop", "one query"),
        ("SELECT id, id FROM shop.orders", "two columns"),
        ("SELECT id FROM shop.orders WHERE id = $1", "parameters"),
        ("SELECT * FROM reconcile('shop.orders', 'dw.orders')", "cannot itself run a check"),
    ] {
        let sql = format!("SELECT * FROM reconcile_content({0}, {0})", literal(side));
        assert_contains(&concord.error(&sql).await.to_string(), &[said]);
    }
}

#[tokio::test]
async fn masks_and_egress_hold_for_a_query() {
    let shop = Database::with(Kind::Postgres, SHOP).await;
    let copy = Database::with(Kind::Mysql, COPY).await;
    let concord = Concord::over(&[("shop", &shop), ("dw", &copy)]).await;
    concord.add_url("closed", &shop.url, "egress = 'hashes'").await;
    let call = |function: &str, source: &str| {
        let target = "SELECT id, note FROM dw.orders";
        format!(
            "SELECT * FROM {function}($${source}$$, '{target}', key => 'id', mask_columns => 'note')"
        )
    };
    let shown = concord.lines(&call("reconcile_diff", "SELECT id, note FROM shop.orders")).await;
    assert!(shown.len() == 2 && !shown.concat().contains("kept"), "{shown:?}");

    let picked = "SELECT id, note FROM closed.orders WHERE note LIKE 'kept%'";
    assert_eq!(concord.row(&call("reconcile_content", picked)).await.counts(), (0, 0, 1));
    let computed = "SELECT id, upper(note) AS note FROM closed.orders";
    for sql in [call("reconcile_diff", picked), call("reconcile_content", computed)] {
        assert_contains(&concord.error(&sql).await.to_string(), &["egress = 'hashes'"]);
    }
}

#[tokio::test]
async fn diff_takes_a_query_in_a_databases_own_sql() {
    let shop = Database::with(Kind::Postgres, SHOP).await;
    let copy = Database::with(Kind::Mysql, COPY).await;
    for (last, status) in [(1, 0), (2, 1)] {
        let source =
            format!("SELECT id, (amount * 100)::int AS cents FROM orders WHERE id <= {last}");
        let target = format!("SELECT id, cents FROM `orders` WHERE id <= {last} AND note <> 'a/b'");
        run_concord(&["diff", &shop.url, &source, &copy.url, &target, "--key", "id"])
            .await
            .exits(status);
    }
}

#[tokio::test]
async fn a_file_whose_name_starts_like_a_query_is_a_file() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("with tax.csv"), "id\n1\n").unwrap();
    let server = Server::start_in(Arc::new(folder), "", |serve| serve).await;
    let check = "SELECT status FROM reconcile_content('with tax.csv', 'SELECT 1 AS id')";
    assert_eq!(lines(&server.connect().await, check).await, ["pass"]);
}
