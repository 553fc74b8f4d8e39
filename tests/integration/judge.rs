//! A statement has one status, whether a script, a monitor, `concord diff` or HTTP asks for it.

use std::sync::Arc;

use futures::StreamExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_postgres::{Client, SimpleQueryMessage};

use crate::server::Server;
use crate::support::{Database, Kind, Output, assert_contains, literal, run_concord};

/// `same` equals `orders`. `drifted` has a changed row before a missing one. `narrow` lacks a column.
const TABLES: &str = "
    CREATE TABLE orders (id integer PRIMARY KEY, note text);
    INSERT INTO orders VALUES (1, 'a'), (2, 'b'), (3, 'c');
    CREATE TABLE same (id integer PRIMARY KEY, note text);
    INSERT INTO same SELECT * FROM orders;
    CREATE TABLE drifted (id integer PRIMARY KEY, note text);
    INSERT INTO drifted VALUES (1, 'x'), (2, 'b');
    CREATE TABLE narrow (id integer PRIMARY KEY);
    INSERT INTO narrow SELECT id FROM orders";

const EQUAL: &str = "reconcile_diff('db.orders', 'db.same')";
const UNEQUAL: &str = "reconcile_diff('db.orders', 'db.drifted')";
/// It gives the changed row, and not the missing one.
const CUT: &str = "reconcile_diff('db.orders', 'db.drifted', max_diffs => 1)";

/// A server and a script that start from the same definitions.
struct Bench {
    database: Database,
    definitions: String,
    server: Server,
    client: Client,
}

impl Bench {
    async fn start() -> Self {
        let database = Database::with(Kind::Sqlite, TABLES).await;
        let definitions = format!(
            "CREATE SOURCE db FROM {};
             CREATE VIEW cut AS SELECT * FROM {CUT};
             CREATE VIEW equal AS SELECT * FROM {EQUAL};
             CREATE VIEW few AS SELECT recon_assert(count(*) < 5, 'many') AS ok FROM {UNEQUAL};
             CREATE VIEW guarded AS SELECT id, recon_assert(id < 9, 'large') AS ok FROM db.orders;
             CREATE VIEW no_extras AS
               SELECT kind, recon_assert(kind <> 'extra', 'extra') AS ok FROM {UNEQUAL};
             CREATE VIEW none_missing AS
               SELECT recon_assert(count(*) = 0, 'm') AS ok FROM cut WHERE kind = 'missing';",
            literal(&database.url)
        );
        let folder = Arc::new(TempDir::new().unwrap());
        let server = Server::start_in(folder, &definitions, |serve| serve).await;
        Self { client: server.connect().await, database, definitions, server }
    }

    async fn run_script(&self, statement: &str) -> Output {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{} {statement}", self.definitions)).unwrap();
        run_concord(&["check", file.path().to_str().unwrap()]).await
    }

    async fn script_status(&self, statement: &str) -> &'static str {
        let output = self.run_script(statement).await;
        match output.status {
            Some(0) => "pass",
            Some(1) => "fail",
            Some(2) if output.stderr.contains("checked nothing") => "skipped",
            Some(2) => "error",
            _ => panic!("{statement}: {output:?}"),
        }
    }

    /// The status of a run of a monitor of this query, or `error` if the monitor is refused.
    async fn monitor_status(&self, query: &str) -> String {
        let create = format!("CREATE OR REPLACE MONITOR m SCHEDULE '1 day' AS {query}");
        if self.client.batch_execute(&create).await.is_err() {
            return "error".into();
        }
        self.client.batch_execute("RUN MONITOR m").await.unwrap();
        let last = "SELECT status FROM concord.runs ORDER BY run_id DESC LIMIT 1";
        self.client.query_one(last, &[]).await.unwrap().get(0)
    }

    async fn http_status(&self, route: &str, request: Value) -> Value {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let url = format!("http://{}/reconciliation/{route}", self.server.http);
        let reply: Value =
            client.post(url).json(&request).send().await.unwrap().json().await.unwrap();
        // A run that ends in an error answers with that error, and has its status in the history.
        let url = format!("http://{}/reconciliation/runs/{}", self.server.http, reply["run_id"]);
        client.get(url).send().await.unwrap().json::<Value>().await.unwrap()["status"].take()
    }

    async fn assert_status(&self, statement: &str, status: &str) {
        assert_eq!(self.script_status(statement).await, status, "script: {statement}");
        assert_eq!(self.monitor_status(statement).await, status, "monitor: {statement}");
    }
}

#[tokio::test]
async fn two_status_columns_are_an_error() {
    let bench = Bench::start().await;
    for statement in [
        "SELECT 'fail' AS status, 'pass' AS status",
        "SELECT 'pass' AS status, 'fail' AS \"STATUS\"",
        "SELECT * FROM reconcile_content('db.orders', 'db.drifted') a
           CROSS JOIN reconcile_content('db.orders', 'db.same') b",
    ] {
        let output = bench.run_script(statement).await.exits(2);
        assert_contains(&output.stdout, &["more than one \"status\" column"]);
        assert_eq!(bench.monitor_status(statement).await, "error", "{statement}");
    }
}

#[tokio::test]
async fn an_assertion_over_rows_that_were_cut_short_is_an_error_before_any_row() {
    let bench = Bench::start().await;
    for query in [
        format!("SELECT recon_assert(count(*) = 0, 'm') FROM {CUT} WHERE kind = 'missing'"),
        format!("SELECT recon_assert(kind <> 'missing', 'm') FROM {CUT}"),
        format!(
            "SELECT recon_assert(NOT EXISTS (SELECT * FROM {CUT} WHERE kind = 'missing'), 'm')"
        ),
        "SELECT recon_assert(kind <> 'missing', 'm') FROM cut".into(),
        "SELECT * FROM none_missing".into(),
    ] {
        let arguments = ["sql", "--format", "csv", "-c", &bench.definitions, "-c", &query];
        let output = run_concord(&arguments).await.exits(2);
        assert_contains(&output.stderr, &["max_diffs cut the differences short"]);
        assert!(!output.stdout.contains("true"), "{query}: {output:?}");

        let cursor = format!("CLOSE ALL; DECLARE c CURSOR WITH HOLD FOR {query}; FETCH 1 FROM c");
        for sql in [&query, &cursor] {
            let mut messages = Box::pin(bench.client.simple_query_raw(sql).await.unwrap());
            let error = loop {
                match messages.next().await.unwrap_or_else(|| panic!("no error from: {sql}")) {
                    Ok(SimpleQueryMessage::Row(row)) => panic!("{row:?} from: {sql}"),
                    Ok(_) => {}
                    Err(error) => break error,
                }
            };
            assert_contains(error.as_db_error().unwrap().message(), &["max_diffs cut"]);
        }
    }
}

#[tokio::test]
async fn an_assertion_over_rows_within_max_diffs_gives_them_all() {
    let bench = Bench::start().await;
    let query = "SELECT recon_assert(kind <> 'extra', 'm')
                 FROM reconcile_diff('db.orders', 'db.drifted', max_diffs => 2)";
    let rows = bench.client.query(query, &[]).await.unwrap();
    assert_eq!(rows.iter().map(|row| row.get(0)).collect::<Vec<bool>>(), [true, true]);
}

#[tokio::test]
async fn an_assertion_over_no_differences_passes() {
    let statement = format!("SELECT recon_assert(kind <> 'missing', 'm') FROM {EQUAL}");
    Bench::start().await.assert_status(&statement, "pass").await;
}

#[tokio::test]
async fn a_script_and_a_monitor_give_a_statement_the_same_status() {
    let bench = Bench::start().await;
    let none_missing = "recon_assert(kind <> 'missing', 'm')";
    let cases = [
        // A status column.
        ("pass", "RECONCILE db.orders WITH db.same".into()),
        ("fail", "RECONCILE db.orders WITH db.drifted".into()),
        ("error", "RECONCILE db.orders WITH db.absent".into()),
        ("pass", "SELECT 'pass' AS status UNION ALL SELECT 'skipped'".into()),
        ("fail", "SELECT 'pass' AS \"Status\" UNION ALL SELECT 'fail'".into()),
        ("error", "SELECT 'pass' AS status UNION ALL SELECT 'PASS'".into()),
        ("error", "SELECT NULL AS status".into()),
        ("skipped", "SELECT 'pass' AS status WHERE false".into()),
        // Differences.
        ("pass", format!("SELECT * FROM {EQUAL}")),
        ("pass", "SELECT count(*) FROM equal".into()),
        ("fail", format!("SELECT count(*) FROM {UNEQUAL}")),
        ("pass", format!("SELECT * FROM {UNEQUAL} WHERE kind = 'extra'")),
        ("fail", "SELECT * FROM reconcile_explain('db.orders', 'db.narrow')".into()),
        ("fail", "SELECT * FROM \"RECONCILE_DIFF\"('db.orders', 'db.drifted')".into()),
        ("skipped", format!("SELECT * FROM {UNEQUAL} LIMIT 0")),
        // Differences that max_diffs cut short.
        ("fail", "SELECT * FROM cut".into()),
        ("error", "SELECT * FROM cut WHERE kind = 'missing'".into()),
        ("error", "SELECT 'pass' AS status FROM cut".into()),
        ("error", "SELECT 'skipped' AS status FROM cut".into()),
        ("error", "SELECT 'fail' AS status FROM cut WHERE kind = 'missing'".into()),
        ("error", format!("SELECT {none_missing} FROM cut")),
        ("fail", "SELECT recon_assert(kind <> 'changed', 'm') FROM cut".into()),
        // Assertions.
        ("pass", "SELECT recon_assert(count(*) = 3, 'm') FROM db.orders".into()),
        ("pass", "SELECT pg_catalog.recon_assert(count(*) = 3, 'm') FROM db.orders".into()),
        ("fail", "SELECT recon_assert(count(*) = 4, 'm') FROM db.orders".into()),
        ("skipped", "SELECT recon_assert(false, 'm') FROM db.orders WHERE id > 9".into()),
        ("pass", format!("SELECT {none_missing} FROM equal")),
        ("fail", format!("SELECT {none_missing} FROM {UNEQUAL}")),
        ("skipped", format!("SELECT {none_missing} FROM {UNEQUAL} WHERE false")),
        // Assertions in views.
        ("pass", "SELECT * FROM guarded".into()),
        ("pass", "SELECT * FROM few".into()),
        ("pass", "SELECT * FROM no_extras".into()),
        ("fail", "SELECT kind FROM no_extras".into()),
        ("fail", format!("SELECT * FROM few, {UNEQUAL}")),
        ("error", "SELECT * FROM none_missing".into()),
    ];
    for (status, statement) in cases {
        bench.assert_status(&statement, status).await;
    }
}

#[tokio::test]
async fn a_query_that_drops_a_views_assertion_is_no_check() {
    let bench = Bench::start().await;
    let query = "SELECT id FROM guarded";
    assert_eq!(bench.client.query(query, &[]).await.unwrap().len(), 3);
    assert_eq!(bench.script_status(query).await, "skipped");
    assert_eq!(bench.monitor_status(query).await, "error");
}

#[tokio::test]
async fn every_front_end_gives_two_tables_the_same_status() {
    let bench = Bench::start().await;
    for (target, status, exit_status) in
        [("same", "pass", 0), ("drifted", "fail", 1), ("narrow", "fail", 1), ("absent", "error", 2)]
    {
        let statement = format!("SELECT * FROM reconcile_content('db.orders', 'db.{target}')");
        bench.assert_status(&statement, status).await;
        let request = json!({ "source_fqn": "db.orders", "target_fqn": format!("db.{target}") });
        assert_eq!(bench.http_status("row-level", request).await, status, "{target}");
        for format in ["text", "json", "html"] {
            let url = &bench.database.url;
            let arguments = ["diff", url, "orders", url, target, "--format", format];
            run_concord(&arguments).await.exits(exit_status);
        }
    }
}

#[tokio::test]
async fn every_front_end_skips_a_database_whose_only_pair_is_disabled() {
    let database = Database::with(Kind::Sqlite, "CREATE TABLE t (id integer PRIMARY KEY)").await;
    let url = literal(&database.url);
    let disabled = format!(
        "CREATE SOURCE a FROM {url}; CREATE SOURCE b FROM {url};
         CREATE PAIR p FROM a.t TO b.t; ALTER PAIR p DISABLE;"
    );
    let mut bench = Bench::start().await;
    bench.client.batch_execute(&disabled).await.unwrap();
    bench.definitions += &disabled;
    bench.assert_status("SELECT * FROM reconcile_all('a', 'b')", "skipped").await;
    let request = json!({ "source_fqn": "a", "target_fqn": "b" });
    assert_eq!(bench.http_status("checks/all", request).await, "skipped");

    let folder = TempDir::new().unwrap();
    let state = format!("--state={}", folder.path().join("store.db").display());
    run_concord(&["sql", &state, "-c", &disabled]).await.exits(0);
    let output = run_concord(&["diff", &state, "a", "b", "--format", "json"]).await.exits(2);
    assert_eq!(serde_json::from_str::<Value>(&output.stdout).unwrap()["status"], "skipped");
}
