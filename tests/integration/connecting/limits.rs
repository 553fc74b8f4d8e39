//! The limits that a DBA has put on a login stay as they are, and an error names the one it met.

use concord_error::ErrorKind;

use super::{add_login, connect, drop_login};
use crate::support::{Concord, Database, Kind, assert_contains, eventually, literal};

const TABLE: &str = "CREATE TABLE t AS SELECT 1 AS id UNION SELECT 2";

/// A new source with a `timeout` of an hour.
async fn source(url: &str) -> Concord {
    let concord = Concord::new().await;
    concord.add_url("s", url, "").await;
    concord
}

fn native(query: &str) -> String {
    format!("SELECT * FROM native_query('s', {})", literal(query))
}

#[tokio::test]
async fn the_stricter_limit_holds_on_postgres() {
    let database = Database::with(Kind::Postgres, TABLE).await;
    let url = add_login(&database, "pw").await;
    let names = [
        "statement_timeout",
        "idle_in_transaction_session_timeout",
        "work_mem",
        "parallel_tuple_cost",
    ];
    let shown = names.map(|name| format!("current_setting('{name}') AS {name}")).join(", ");
    for (set, wanted) in [
        (["DEFAULT"; 4], "3601s|0|64MB|0.03"),
        (["'5min'", "'6min'", "'4MB'", "0.1"], "5min|6min|4MB|0.1"),
        (["'2h'", "'2h'", "'1GB'", "5"], "3601s|2h|64MB|5"),
    ] {
        for (name, value) in names.iter().zip(set) {
            database.execute(&format!("ALTER ROLE {} SET {name} = {value}", database.name)).await;
        }
        assert_eq!(source(&url).await.lines(&native(&format!("SELECT {shown}"))).await, [wanted]);
    }
    drop_login(&database).await;
}

#[tokio::test]
async fn an_error_names_the_limit_on_postgres() {
    let database = Database::with(Kind::Postgres, TABLE).await;
    let limited = |setting: &str| format!("{}?options=-c%20{setting}", database.url);
    let check = |filter: &str| {
        format!("SELECT * FROM reconcile_content('s.t', 's.t', key => 'id', filter => '{filter}')")
    };
    // On a crowded machine the limit may end an earlier step, and the error must be the same.
    let error = async |setting: &str, sql: &str| {
        let script = format!("CREATE SOURCE s FROM '{}'; {sql}", limited(setting));
        Concord::new().await.error(&script).await
    };
    let late = error("statement_timeout=1s", &check("pg_sleep(600) IS NOT NULL")).await;
    assert_eq!(late.kind, ErrorKind::Timeout, "{late:?}");
    assert_contains(&late.message, &["the login's statement_timeout of 1s was reached"]);

    database.execute("BEGIN; LOCK t").await;
    let blocked = error("lock_timeout=200", &check("true")).await;
    assert_contains(&blocked.message, &["the login's lock_timeout of 200ms was reached"]);
    database.execute("ROLLBACK").await;

    let idle = async {
        let mut connection = connect(&limited("idle_in_transaction_session_timeout=1s")).await?;
        connection.begin(true, None).await?;
        let sessions = "SELECT 1 FROM pg_stat_activity \
            WHERE datname = current_database() AND state = 'idle in transaction'";
        eventually("the server ends it", async || database.query(sessions).await.is_empty()).await;
        concord_connectors::texts(connection.query("SELECT 'late'")).await
    };
    let idle = format!("{:?}", idle.await.unwrap_err());
    assert_contains(&idle, &["the login's idle_in_transaction_session_timeout of 1s"]);
}

#[tokio::test]
async fn the_stricter_limit_holds_on_mariadb() {
    let database = Database::with(Kind::Mysql, TABLE).await;
    let url = add_login(&database, "pw").await;
    let limit = async |seconds: u32| {
        let alter = format!("ALTER USER {} WITH MAX_STATEMENT_TIME {seconds}", database.name);
        database.execute(&alter).await;
    };
    let shown = native("SELECT CAST(@@max_statement_time AS SIGNED) AS seconds");
    for (seconds, wanted) in [(0, "3601"), (300, "300"), (7200, "3601")] {
        limit(seconds).await;
        assert_eq!(source(&url).await.lines(&shown).await, [wanted]);
    }
    limit(1).await;
    let slow = native("SELECT id FROM t WHERE sleep(600) = 0");
    let error = Concord::new().await.error(&format!("CREATE SOURCE s FROM '{url}'; {slow}")).await;
    assert_eq!(error.kind, ErrorKind::Timeout, "{error:?}");
    assert_contains(&error.message, &["the login's max_statement_time of 1s was reached"]);
    drop_login(&database).await;
}
