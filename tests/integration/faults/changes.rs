//! Changes a table before each request of a check in turn. It differs from its partner both before
//! and after, but would seem equal to a check that mixed the two.

use std::sync::Arc;

use concord_error::ErrorKind;
use tokio::sync::Barrier;

use crate::migration::Target;
use crate::support::{Concord, Database, Kind, Mishap, Proxy, Warehouse, eventually};

const CHECK: &str = "SELECT * FROM reconcile_content('shop.a', 'dw.b', key => ['id'])";
const WAITING: &str = "SELECT FROM pg_locks WHERE NOT granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

#[tokio::test]
async fn a_column_that_gets_decimals_on_postgres() {
    let change = "ALTER TABLE b ALTER n TYPE numeric(9,2) USING id + 0.25";
    before_each_request(Kind::Postgres, "int", change).await;
}

#[tokio::test]
async fn a_column_that_gets_decimals_on_mysql() {
    // Taken for a number with two decimals, 10 would lose its zero.
    let change = "CREATE TABLE c (id int, n int) SELECT id, 10 * id AS n FROM b;
                  RENAME TABLE b TO d, c TO b; DROP TABLE d";
    before_each_request(Kind::Mysql, "decimal(9,2)", change).await;
}

#[tokio::test]
async fn a_column_that_is_dropped() {
    for kind in [Kind::Postgres, Kind::Mysql] {
        before_each_request(kind, "int", "ALTER TABLE b DROP COLUMN n").await;
    }
}

/// `a` has `n = id` in three rows. In `b`, one of them differs.
async fn before_each_request(kind: Kind, ty: &str, change: &str) {
    let database = Database::new(kind).await;
    // The change outwaits the brief locks of the server's own threads, but not those of a check.
    let [hurry, patience] = match kind {
        Kind::Mysql => ["SET lock_wait_timeout = 1", "SET lock_wait_timeout = 30"],
        _ => ["SET lock_timeout = 50", "SET lock_timeout = 30000"],
    };
    let mut errors = 0;
    for at in 0.. {
        database
            .execute(&format!(
                "DROP TABLE IF EXISTS a, b, c;
                 CREATE TABLE a (id int, n {ty}); INSERT INTO a VALUES (1, 1), (2, 2), (3, 3);
                 CREATE TABLE b (id int, n {ty}); INSERT INTO b VALUES (1, 1), (2, 2), (3, 4)"
            ))
            .await;
        let (proxy, concord) =
            (Proxy::plain(&database).await, Concord::over(&[("shop", &database)]).await);
        concord.add_url("dw", &proxy.url, "").await;
        let barrier = Arc::new(Barrier::new(2));
        proxy.at_request(proxy.requests() + at, Mishap::Hold(barrier.clone()));
        let mut check = std::pin::pin!(concord.try_rows(CHECK));
        tokio::select! {
            untouched = &mut check => {
                assert_eq!(&untouched.unwrap()[0]["status"], "fail");
                break;
            }
            _ = barrier.wait() => {}
        }
        // Once the check holds the table, the change has to wait, and gives up.
        database.execute(hurry).await;
        let _ = database.try_query(change).await;
        database.execute(patience).await;
        barrier.wait().await;
        match check.await {
            Ok(rows) => assert!(
                &rows[0]["status"] == "fail" && rows[0].int("target_rows") == 3,
                "before request {at}: {rows:?}"
            ),
            Err(error) => {
                assert!(
                    error.kind != ErrorKind::Internal && error.message.contains("dw.b"),
                    "{error:?}"
                );
                errors += 1;
            }
        }
        concord.engine.shutdown().await;
    }
    assert!(errors > 0, "no change came between the description and the scan");
}

/// For a table that nothing can hold. `change` comes while the check waits for its other side, which
/// has `n = 1`. It replaces a `decimal(9,2)` with the integer 10, which would lose its zero.
async fn between_lookup_and_scan(url: &str, table: &str, change: impl AsyncFnOnce()) {
    let pg = Database::with(Kind::Postgres, "CREATE TABLE a AS SELECT 1 AS id, 1 AS n").await;
    let concord = Concord::over(&[("shop", &pg)]).await;
    concord.add_url("dw", url, "").await;
    let check = format!("SELECT * FROM reconcile_content('shop.a', 'dw.{table}', key => 'id')");
    pg.execute("BEGIN; LOCK TABLE a").await;
    let (outcome, ()) = tokio::join!(concord.try_rows(&check), async {
        eventually("the check waits", async || !pg.query(WAITING).await.is_empty()).await;
        change().await;
        pg.execute("COMMIT").await;
    });
    let error = outcome.expect_err("the change went unseen");
    assert!(error.kind == ErrorKind::DataChanged && error.message.contains("dw."), "{error:?}");
    assert_eq!(concord.row(&check).await.counts(), (0, 0, 1));
}

async fn a_table_is_replaced(target: &impl Target, url: &str) {
    let table = target.create_table("id INT, n DECIMAL(9,2)").await;
    between_lookup_and_scan(url, &table, async || {
        target.execute(&format!("DROP TABLE {table}")).await;
        target.execute(&format!("CREATE TABLE {table} (id INT, n INT)")).await;
        target.insert(&table, &["1, 10".into()]).await;
    })
    .await;
}

#[tokio::test]
async fn a_table_is_replaced_on_a_warehouse() {
    for warehouse in [
        Warehouse::snowflake().await,
        Warehouse::databricks().await,
        Warehouse::legacy_databricks().await,
    ] {
        a_table_is_replaced(&warehouse, &warehouse.url).await;
    }
}

#[tokio::test]
async fn a_column_is_replaced_on_oracle() {
    let oracle = crate::oracle::Oracle::new();
    let table = oracle.create("TABLE", "(id NUMBER(9), n NUMBER(9,2))");
    between_lookup_and_scan(&oracle.url, &table, async || {
        oracle.execute(&format!("ALTER TABLE {table} MODIFY (n NUMBER(9))"));
        oracle.execute(&format!("INSERT INTO {table} VALUES (1, 10)"));
    })
    .await;
}

#[tokio::test]
async fn a_view_is_replaced_on_mysql() {
    let view = "CREATE VIEW v AS SELECT 1 AS id, CAST(1 AS decimal(9,2)) AS n";
    let my = Database::with(Kind::Mysql, view).await;
    let change = async || my.execute("ALTER VIEW v AS SELECT 1 AS id, 10 AS n").await;
    between_lookup_and_scan(&my.url, "v", change).await;
}

/// PostgreSQL shows a table that was emptied and filled after a snapshot as empty to that snapshot.
#[tokio::test]
async fn tables_that_are_reloaded_while_the_check_waits_for_them() {
    let tables = "CREATE TABLE a (id int, n int); CREATE TABLE b (id int, n int);
                  CREATE MATERIALIZED VIEW m AS SELECT 1 AS id, 1 AS n";
    let loader = Database::with(Kind::Postgres, tables).await;
    let concord = Concord::over(&[("shop", &loader), ("dw", &loader)]).await;
    concord.execute("CREATE VIEW x AS SELECT id, n AS v FROM shop.a; CREATE VIEW y AS SELECT id, n AS v FROM dw.b").await;
    for (sides, waiters) in [("'shop.a', 'dw.b'", 2), ("'x', 'y'", 2), ("'dw.m', 'dw.b'", 1)] {
        loader
            .execute(
                "BEGIN; TRUNCATE a, b; INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1, 2)",
            )
            .await;
        let check = format!("SELECT * FROM reconcile_content({sides}, key => ['id'])");
        let (verdict, ()) = tokio::join!(concord.row(&check), async {
            eventually("the check waits", async || loader.query(WAITING).await.len() == waiters)
                .await;
            loader.execute("COMMIT").await;
        });
        assert_eq!((&verdict["status"], verdict.counts()), ("fail", (0, 0, 1)), "{sides}");
    }
}

#[tokio::test]
async fn nulls_under_a_not_null_that_is_not_valid() {
    let server = crate::support::service_variable("CONCORD_TEST_POSTGRES18_URL");
    let database = Database::on_server(Kind::Postgres, server, "").await;
    for (name, rows) in
        [("a", "(1, NULL, 5, ''), (2, 1, 1, NULL)"), ("b", "(1, 5, NULL, ''), (2, 1, 1, '')")]
    {
        database.execute(&format!(
            "CREATE TABLE {name} (id int, m numeric, n numeric, s text); INSERT INTO {name} VALUES {rows};
             ALTER TABLE {name} ADD NOT NULL m NOT VALID, ADD NOT NULL n NOT VALID, ADD NOT NULL s NOT VALID"
        )).await;
    }
    for options in ["", "egress = 'hashes'"] {
        let concord = Concord::over(&[("shop", &database)]).await;
        concord.add_url("dw", &database.url, options).await;
        assert_eq!(concord.row(CHECK).await.counts(), (0, 0, 2));
    }
}
