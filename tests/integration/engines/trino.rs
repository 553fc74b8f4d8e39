//! Trino: a real server, and scripted ones for the faults of a proxy in front of it.

use std::sync::Arc;

use concord_error::ErrorKind;
use concord_federation::Lease;
use serde_json::json;

use super::a_statement_is_cancelled;
use crate::support::{
    Concord, Database, Kind, Warehouse, assert_contains, literal, open_source, service_variable,
    source_texts,
};
use crate::warehouses::mock::{Mock, ok, status};

/// What follows the name of `orders` to pin it, if anything can.
async fn pin_of_orders(lake: &Warehouse) -> Option<String> {
    let table = lake.source.describe_schema(&lake.schema).await.unwrap().remove(0);
    let mut lease = Lease::take(&lake.source).await.unwrap();
    let pin = lease.call(|connection| connection.time_travel(&table)).await.unwrap();
    lease.release().await;
    pin.map(|pin| pin.clause)
}

#[tokio::test]
async fn an_iceberg_table_with_delete_files_is_counted_exactly_at_one_snapshot() {
    let original = r#"CREATE TABLE orders (id int PRIMARY KEY, at timestamptz, detail jsonb, amount numeric(12,2));
        INSERT INTO orders SELECT g, to_timestamp(g), '{"made by": ["\\x00ff"], "n": 1}', g / 4.0
        FROM generate_series(1, 5000) g"#;
    let pg = Database::with(Kind::Postgres, original).await;
    let lake = Warehouse::trino("iceberg").await;
    for statement in [
        r#"CREATE TABLE orders AS SELECT CAST(g AS integer) AS id,
            CAST(from_unixtime(g) AS timestamp(6) with time zone) AS at,
            CAST(ROW(ARRAY[X'00ff'], 1) AS ROW("made by" array(varbinary), n integer)) AS detail,
            CAST(g * 0.25 AS decimal(12,2)) AS amount FROM UNNEST(sequence(1, 5003)) t(g)"#,
        "DELETE FROM orders WHERE id IN (7, 4000, 5002, 5003)",
        "UPDATE orders SET amount = amount + 0.01 WHERE id IN (10, 20, 30)",
    ] {
        lake.execute(statement).await;
    }
    let delete_files = r#"SELECT max(summary['total-delete-files']) FROM "orders$snapshots""#;
    assert_eq!(lake.lines(delete_files).await, ["2"]);

    let concord = Concord::over(&[("pg", &pg)]).await;
    concord.add_url("lake", &lake.url, "").await;
    let pin = pin_of_orders(&lake).await.unwrap();
    for strategy in ["pushdown", "stream"] {
        let run = Arc::new(concord.session.new_run());
        let call =
            format!("reconcile_content('pg.orders', 'lake.orders', strategy => '{strategy}')");
        let verdict = concord.run(&format!("SELECT * FROM {call}"), run.clone()).await.unwrap();
        assert_eq!((verdict[0].int("target_rows"), verdict[0].counts()), (4999, (2, 1, 3)));
        assert_contains(&run.take_evidence()[0].snapshots.concat(), &[&pin]);
    }

    let folder = format!("{}/{}", service_variable("CONCORD_TEST_TRINO_LAKE"), lake.schema);
    for files in ["orders*", "orders*/data/*.parquet"] {
        let bare = format!("SELECT count(*) FROM {}", literal(&format!("{folder}/{files}")));
        assert_contains(&format!("{:?}", concord.error(&bare).await), &["Iceberg", "trino://"]);
    }

    // The snapshot still has the values that the table has lost.
    lake.execute("ALTER TABLE orders DROP COLUMN amount").await;
    lake.execute("ALTER TABLE orders ADD COLUMN amount decimal(12,2)").await;
    assert_eq!(pin_of_orders(&lake).await, None);
}

#[tokio::test]
async fn a_wide_row_is_hashed_and_plain_sql_has_postgresqls_answers() {
    let values = |double: &str| {
        let floats = (0..60).map(|at| format!(", CAST(g + {at} AS {double}) AS f{at}"));
        format!("SELECT g AS id, nullif(g, 2) AS n{}", floats.collect::<String>())
    };
    let original = format!("CREATE TABLE t AS {} FROM generate_series(1, 4) g", values("float8"));
    let (pg, trino) =
        (Database::with(Kind::Postgres, &original).await, Warehouse::trino("memory").await);
    trino
        .execute(&format!(
            "CREATE TABLE t AS {} FROM UNNEST(sequence(1, 4)) t(g)",
            values("double")
        ))
        .await;
    let concord = Concord::over(&[("pg", &pg)]).await;
    concord.add_url("dw", &trino.url, "").await;
    let check = "reconcile_content('pg.t', 'dw.t', key => 'id', strategy => 'pushdown')";
    assert_eq!(concord.lines(&format!("SELECT status FROM {check}")).await, ["pass"]);
    for query in [
        "SELECT id FROM {} ORDER BY n NULLS FIRST LIMIT 2",
        "SELECT id FROM {} ORDER BY n DESC NULLS LAST LIMIT 2 OFFSET 1",
    ] {
        let on = async |table: &str| concord.lines(&query.replace("{}", table)).await;
        assert_eq!(on("dw.t").await, on("pg.t").await, "{query}");
    }
}

#[tokio::test]
async fn a_password_a_token_or_a_name_logs_in_and_a_statement_is_cancelled() {
    let with_password = service_variable("CONCORD_TEST_TRINO_URL");
    let nameless = format!("trino://{}", with_password.split_once('@').unwrap().1);
    let token = service_variable("CONCORD_TEST_TRINO_TOKEN");
    let plain = service_variable("CONCORD_TEST_TRINO_PLAIN_URL");
    let user = async |url: &str| source_texts(&open_source(url), "SELECT current_user").await;
    assert_eq!(user(&with_password).await.unwrap(), ["concord"]);
    assert_eq!(user(&format!("{nameless}&token={token}")).await.unwrap(), ["bearer"]);
    for (url, kind) in [
        (with_password.replacen(":pw", ":wrong", 1), ErrorKind::Authentication),
        (format!("{nameless}&token=a{token}"), ErrorKind::Authentication),
        (plain.replace("/memory", "/memroy"), ErrorKind::UndefinedObject),
    ] {
        let refusal = user(&url).await.unwrap_err();
        assert_eq!(refusal.kind, kind, "{refusal:?}");
    }

    // A result that nobody reads keeps its statement open, at no cost.
    let (source, mark) = (open_source(&plain), format!("m{:x}", rand::random::<u64>()));
    let numbers = "UNNEST(sequence(1, 10000))";
    let endless =
        format!("SELECT lpad('', 999, 'x') AS {mark} FROM {numbers} a(x), {numbers} b(y)");
    let open = format!(
        "SELECT count(*) FROM system.runtime.queries \
         WHERE query LIKE 'SELECT lpad%{mark}%' AND state NOT IN ('FAILED', 'FINISHED')"
    );
    let is_running = async || source_texts(&source, &open).await.unwrap() != ["0"];
    a_statement_is_cancelled(&source, &endless, is_running).await;
}

#[tokio::test]
async fn pages_are_asked_for_again_on_the_same_host_and_a_late_failure_is_an_error() {
    let server = Mock::start(|request| {
        let page = |state: &str, next: Option<String>, data| {
            let columns =
                json!([{"name": "a", "type": "varchar"}, {"name": "b", "type": "varchar"}]);
            // Nothing listens there.
            let next = next.map(|path| format!("http://127.0.0.1:1/v1/statement/{path}"));
            json!({"stats": {"state": state}, "nextUri": next, "columns": columns, "data": data})
        };
        let row = json!([["lake", "a\"b"]]);
        match request.path.trim_start_matches("/v1/statement") {
            "" if request.body.starts_with("SELECT") => ok(page("FINISHED", None, row)),
            "" => ok(page("RUNNING", Some(request.body.clone()), row)),
            "/flaky" if request.earlier < 3 => status([502, 503, 429][request.earlier], json!({})),
            "/flaky" => ok(page("FINISHED", None, json!([[null, ""]]))),
            "/failing" => {
                let error =
                    json!({"errorName": "REMOTE_HOST_GONE", "message": "a worker has gone"});
                ok(json!({"stats": {"state": "FAILED"}, "error": error}))
            }
            "/stopped" => ok(page("FAILED", None, row)),
            _ => status(410, json!({})),
        }
    })
    .await;
    let source = open_source(&format!("{}/lake?user=ana", server.url.replace("http", "trino")));
    assert_eq!(source_texts(&source, "flaky").await.unwrap(), ["lake|a\"b", "NULL|"]);
    for (sql, words) in [("failing", "has gone"), ("stopped", "FAILED"), ("forgotten", "410")] {
        assert_contains(&source_texts(&source, sql).await.unwrap_err().message, &[words]);
    }
    assert_eq!(server.requests("flaky")[0].header("x-trino-user"), "ana");
}
