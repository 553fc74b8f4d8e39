//! A check outlasts faults, tells what it had found when it is stopped, and goes on from there.

use std::path::Path;
use std::sync::Arc;

use concord_engine::EngineConfig;
use rand::prelude::*;
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;
use tokio::sync::Barrier;

use super::{Gate, SOURCE_GATE, TARGET_GATE, scans, settle, signal};
use crate::reconcile::{ORDERS_ON_POSTGRES, PLANTED, orders};
use crate::support::{
    Concord, Database, Kind, Mishap, Output, PATIENCE, Proxy, assert_contains, concord_command,
    eventually, run_concord,
};

/// What a run needs to pass over the finished rows of MariaDB, which has no signal.
const TRUSTING_RESUME: [&str; 2] = ["--resume", "--assume-no-updates"];

/// Starts `concord diff` on `orders`, in ranges of 250 rows.
fn start_diff(urls: [&str; 2], store: &Path, more: &[&str]) -> Child {
    let mut command = concord_command();
    command.args([
        "diff",
        urls[0],
        "orders",
        urls[1],
        "orders",
        "--range-rows=250",
        "--format=json",
    ]);
    command.arg("--state").arg(store.join("store.db")).args(more).spawn().unwrap()
}

/// The counts in a report.
fn counts(output: &Output) -> (i64, i64, i64) {
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let count = |name: &str| report[name].as_i64().unwrap();
    (count("missing"), count("extra"), count("changed"))
}

#[tokio::test]
async fn a_lost_connection_or_a_conflict_with_recovery_costs_one_range() {
    for is_lost in [true, false] {
        let (pg, my) = orders().await;
        let gate = Gate::closed(&pg).await;
        let proxy = Proxy::plain(&pg).await;
        let concord = Concord::over(&[("my", &my)]).await;
        concord.add_url("pg", &proxy.url, "").await;
        let sql = format!(
            "SELECT * FROM reconcile_content('pg.orders', 'my.orders', mapping => '{SOURCE_GATE}', range_rows => 250)"
        );
        let (row, ()) = tokio::join!(concord.row(&sql), async {
            let session = gate.reached().await;
            let before = scans(&proxy);
            match is_lost {
                true => pg.execute(&format!("SELECT pg_terminate_backend({session})")).await,
                false => pg.execute("SELECT setval('gate', 3)").await,
            }
            eventually("it tries again", async || scans(&proxy) > before).await;
            gate.open().await;
        });
        assert_eq!((row.counts(), row.int("source_rows")), (PLANTED, 2000));
        // Only the scan of the first range asks for the keys that are NULL.
        let sent = proxy.sent_text();
        let first_range =
            sent.split("SELECT").filter(|sql| sql.contains("\"id\" IS NULL OR \"id\" <"));
        assert_eq!(first_range.filter(|sql| sql.contains("GROUP BY")).count(), 1);
    }
}

#[tokio::test]
async fn a_check_that_is_killed_at_random_points_and_resumed_gives_the_counts_of_a_whole_run() {
    let (pg, my) = orders().await;
    let proxy = Proxy::plain(&pg).await;
    let urls = [&*proxy.url, &*my.url];
    let store = TempDir::new().unwrap();
    let whole = Output::of(start_diff(urls, store.path(), &[])).await.exits(1);
    assert_eq!(counts(&whole), PLANTED);
    let requests = proxy.requests();

    let mut random = StdRng::seed_from_u64(20);
    let mut resumed = 0;
    for _ in 0..3 {
        for arguments in [&[][..], &TRUSTING_RESUME] {
            let barrier = Arc::new(Barrier::new(2));
            let at = random.random_range(requests / 4..requests * 3 / 4);
            proxy.at_request(proxy.requests() + at, Mishap::Hold(barrier.clone()));
            let mut child = start_diff(urls, store.path(), arguments);
            tokio::select! {
                _ = barrier.wait() => {}
                _ = child.wait() => continue,
            }
            child.kill().await.unwrap();
            barrier.wait().await;
        }
        proxy.reset();
        let output = Output::of(start_diff(urls, store.path(), &TRUSTING_RESUME)).await.exits(1);
        let [now, then] = [&output, &whole].map(|run| {
            let report: Value = serde_json::from_str(&run.stdout).unwrap();
            ["source_rows", "target_rows", "summary"].map(|name| report[name].clone())
        });
        assert_eq!((counts(&output), now), (PLANTED, then));
        resumed += usize::from(output.stdout.contains("resumed: an earlier run found"));
    }
    assert!(resumed > 0);

    // A run that came to its end leaves nothing to go on from.
    let again = Output::of(start_diff(urls, store.path(), &TRUSTING_RESUME)).await.exits(1);
    assert!(!again.stdout.contains("resumed"), "{}", again.stdout);
}

#[tokio::test]
async fn ctrl_c_tells_what_was_found_and_resume_sees_what_has_changed_since() {
    let (pg, my) = orders().await;
    let gate = Gate::closed(&my).await;
    let (urls, store) = ([&*pg.url, &*my.url], TempDir::new().unwrap());
    let mut child = start_diff(urls, store.path(), &["--mapping", TARGET_GATE]);
    gate.reached().await;

    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    let mut next_line =
        async || tokio::time::timeout(PATIENCE, log.next_line()).await.unwrap().unwrap();
    let mut line = String::new();
    while !line.contains(" left") {
        line = next_line().await.unwrap();
    }
    assert_contains(&line, &["progress: ", "orders → ", "% of 2,000 rows", " rows/s"]);
    signal(&child, "INT");
    let mut said = String::new();
    while let Some(line) = next_line().await {
        said += &line;
    }
    assert_eq!(Output::of(child).await.exits(2).stdout, "");
    assert_contains(
        &said,
        &["orders was not finished", "2 missing, 2 changed", r#"such as {"id":5}"#],
    );

    // An update shows on PostgreSQL, and a delete on MariaDB too.
    gate.open().await;
    pg.execute("UPDATE orders SET amount = 0 WHERE id = 100").await;
    my.execute("DELETE FROM orders WHERE id = 400").await;
    let arguments = [["--mapping", TARGET_GATE], TRUSTING_RESUME].concat();
    let resumed = start_diff(urls, store.path(), &arguments);
    let output = Output::of(resumed).await.exits(1);
    assert_eq!(counts(&output), (3, 1, 4));
    assert_contains(
        &output.stdout,
        &["resumed: ", "an update of them in the target since then is not seen"],
    );
}

#[tokio::test]
async fn a_resumed_run_sees_an_update_on_a_side_with_no_signal() {
    let (pg, my) = orders().await;
    let gate = Gate::closed(&my).await;
    let (urls, store) = ([&*pg.url, &*my.url], TempDir::new().unwrap());
    let mut child = start_diff(urls, store.path(), &["--mapping", TARGET_GATE]);
    gate.reached().await;
    child.kill().await.unwrap();
    gate.open().await;
    my.execute("UPDATE orders SET amount = 0 WHERE id = 400").await;
    let resumed = start_diff(urls, store.path(), &["--mapping", TARGET_GATE, "--resume"]);
    let output = Output::of(resumed).await.exits(1);
    assert_eq!(counts(&output), (2, 1, 4));
    assert_contains(&output.stdout, &["hashed again, since the target cannot show"]);
}

#[tokio::test]
async fn other_options_or_no_resume_start_anew() {
    let (pg, my) = orders().await;
    let (urls, store) = ([&*pg.url, &*my.url], TempDir::new().unwrap());
    let gate = Gate::closed(&my).await;
    let mut child =
        start_diff(urls, store.path(), &["--mapping", TARGET_GATE, "--ignore-case=true"]);
    gate.reached().await;
    child.kill().await.unwrap();
    gate.open().await;
    my.execute("UPDATE orders SET secret = upper(secret) WHERE id = 100").await;
    for (flags, expected) in [(TRUSTING_RESUME, (2, 1, 4)), (["--ignore-case", "true"], PLANTED)] {
        let arguments = [["--mapping", TARGET_GATE], flags].concat();
        let output = Output::of(start_diff(urls, store.path(), &arguments)).await;
        assert_eq!(counts(&output), expected);
        assert!(!output.stdout.contains("an earlier run"), "{}", output.stdout);
    }
    let no_store = run_concord(&["diff", &pg.url, "orders", &my.url, "orders", "--resume"]).await;
    assert_contains(&no_store.exits(2).stderr, &["--resume", "--state"]);
}

/// On MariaDB a run that assumes no updates would not see this one.
#[tokio::test]
async fn a_cutover_does_not_rest_on_rows_that_may_have_been_updated_since() {
    let (pg, my) = orders().await;
    let gate = Gate::closed(&my).await;
    let store = TempDir::new().unwrap();
    let start = |flags: [&str; 2]| {
        let mut command = concord_command();
        command.args(["diff", &pg.url, &my.url, "--cutover", "--range-rows=250", "--recheck=1ms"]);
        command.args(flags).args(["--mapping", TARGET_GATE, "--format=json", "--state"]);
        command.arg(store.path().join("store.db")).spawn().unwrap()
    };
    let mut child = start(["--tables", "orders"]);
    gate.reached().await;
    child.kill().await.unwrap();
    gate.open().await;
    my.execute("UPDATE orders SET amount = 0 WHERE id = 100").await;
    let report = Output::of(start(TRUSTING_RESUME)).await.exits(1).stdout;
    assert!(report.contains("4 changed") && !report.contains("resumed"), "{report}");
}

#[tokio::test]
async fn a_timeout_and_a_stopped_database_tell_what_was_found() {
    let (pg, my) = orders().await;
    let gate = Gate::closed(&pg).await;
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    // The limit grows until the machine gets as far as the gate within it.
    let mut detail = String::new();
    for seconds in [2, 8, 32] {
        let sql = format!(
            "SELECT * FROM reconcile_content('pg.orders', 'my.orders', mapping => '{SOURCE_GATE}',
               range_rows => 250, mask_columns => 'secret', timeout => '{seconds} seconds')"
        );
        detail = concord.error(&sql).await.detail.unwrap();
        if detail.contains("2 missing") {
            break;
        }
    }
    assert_contains(&detail, &["pg.orders → my.orders was not finished", "2 missing, 2 changed"]);

    // On one connection the tables take turns, and `orders` comes last.
    pg.execute(
        "CREATE TABLE a AS SELECT 1 AS n; ALTER TABLE orders RENAME TO stored;
         CREATE VIEW orders AS SELECT id, code, gate(id, secret) AS secret, amount FROM stored",
    )
    .await;
    my.execute("CREATE TABLE a AS SELECT 2 AS n").await;
    let busy = async || !pg.running_queries().await.is_empty();
    eventually("the last query has ended", async || !busy().await).await;
    let arguments = ["diff", &pg.url, &my.url, "--tables=a,orders", "--max-connections=1"];
    let child = concord_command().args(arguments).spawn().unwrap();
    gate.reached().await;
    signal(&child, "INT");
    let output = Output::of(child).await.exits(2);
    assert_contains(&output.stderr, &["3 checks had ended", "fail: content", "a → "]);
}

#[tokio::test]
async fn a_monitor_runs_again_after_a_restart_and_sees_what_was_updated_since() {
    let (pg, my) = orders().await;
    let gate = Gate::closed(&my).await;
    let folder = TempDir::new().unwrap();
    let store = folder.path().join("store.db");
    let script = format!(
        "CREATE SOURCE pg FROM '{}'; CREATE SOURCE my FROM '{}';
         CREATE MONITOR m SCHEDULE '100 days' CHECK c AS (SELECT * FROM
           reconcile_content('pg.orders', 'my.orders', mapping => '{TARGET_GATE}', range_rows => 250));
         RUN MONITOR m",
        pg.url, my.url
    );
    let mut command = concord_command();
    let mut child = command.args(["sql", "-c", &script, "--state"]).arg(&store).spawn().unwrap();
    gate.reached().await;
    child.kill().await.unwrap();
    gate.open().await;
    my.execute("UPDATE orders SET amount = 0 WHERE id = 400").await;

    let concord =
        Concord::open(EngineConfig { state: Some(store), ..EngineConfig::default() }).await;
    concord.start_scheduler();
    let results = "SELECT * FROM concord.results WHERE status = 'fail' ORDER BY run_id";
    eventually("it has run", async || !concord.rows(results).await.is_empty()).await;
    concord.execute("RUN MONITOR m").await;
    let rows = concord.rows(results).await;
    let follows_a_run =
        |at: usize| rows[at].get("notes").is_some_and(|notes| notes.contains("an earlier run"));
    assert_eq!((rows[0].counts(), follows_a_run(0)), ((2, 1, 4), true));
    assert_eq!((rows[1].counts(), follows_a_run(1)), ((2, 1, 4), false));
}

#[tokio::test]
async fn a_monitor_resumes_after_a_restart_where_both_sides_have_a_signal() {
    let (pg, copy) = tokio::join!(
        Database::with(Kind::Postgres, ORDERS_ON_POSTGRES),
        Database::with(Kind::Postgres, ORDERS_ON_POSTGRES)
    );
    settle(&pg).await;
    let proxy = Proxy::plain(&pg).await;
    let folder = TempDir::new().unwrap();
    let store = folder.path().join("store.db");
    let start = |script: &str| {
        concord_command().args(["sql", "-c", script, "--state"]).arg(&store).spawn().unwrap()
    };
    let script = format!(
        "CREATE SOURCE pg FROM '{}'; CREATE SOURCE dw FROM '{}';
         CREATE MONITOR m SCHEDULE '100 days' CHECK c AS (SELECT * FROM
           reconcile_content('pg.orders', 'dw.orders', range_rows => 200));
         RUN MONITOR m",
        proxy.url, copy.url
    );
    Output::of(start(&script)).await.exits(0);
    let barrier = Arc::new(Barrier::new(2));
    proxy.at_request(proxy.requests() * 3 / 2, Mishap::Hold(barrier.clone()));
    let mut child = start("RUN MONITOR m");
    tokio::time::timeout(PATIENCE, barrier.wait()).await.unwrap();
    child.kill().await.unwrap();
    barrier.wait().await;
    copy.execute("UPDATE orders SET amount = 0 WHERE id = 100").await;

    let concord =
        Concord::open(EngineConfig { state: Some(store), ..EngineConfig::default() }).await;
    concord.start_scheduler();
    let results = "SELECT * FROM concord.results WHERE status = 'fail'";
    eventually("it has run", async || !concord.rows(results).await.is_empty()).await;
    let row = concord.row(results).await;
    assert_eq!(row.counts(), (0, 0, 1));
    assert_contains(&row["notes"], &["resumed: ", "they have not changed since"]);
}
