//! A table that is being replicated raises no false alarm, and a lost row still does.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use crate::support::{Concord, Database, Kind, eventually};

const LAG: Duration = Duration::from_secs(2);
const LOST: u32 = 1003;

/// Inserts, updates and deletes for ever. Row 1 changes all the time.
async fn write(primary: &Database, log: mpsc::UnboundedSender<(Instant, String)>) {
    for step in 1.. {
        let id = 1000 + step;
        let insert = format!("INSERT INTO t VALUES ({id}, 0)");
        let update = format!("UPDATE t SET v = v + 1 WHERE id IN (1, {})", 2 + step % 400);
        let delete = format!("DELETE FROM t WHERE id = {}", 500 + step % 500);
        for statement in [insert, update, delete] {
            primary.execute(&statement).await;
            log.send((Instant::now() + LAG, statement)).unwrap();
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// Applies each write two seconds late, but for one.
async fn replicate(replica: &Database, mut log: mpsc::UnboundedReceiver<(Instant, String)>) {
    while let Some((due, statement)) = log.recv().await {
        sleep_until(due).await;
        if statement != format!("INSERT INTO t VALUES ({LOST}, 0)") {
            replica.execute(&statement).await;
        }
    }
}

#[tokio::test]
async fn a_busy_row_that_the_replica_has_stopped_following_is_reported() {
    let table = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES";
    let (original, copy) = (format!("{table} (1, 1)"), format!("{table} (1, 0)"));
    let (pg, my) =
        tokio::join!(Database::with(Kind::Postgres, &original), Database::with(Kind::Mysql, &copy));
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    let writer = async {
        loop {
            pg.execute("UPDATE t SET v = v + 1").await;
            sleep(Duration::from_millis(20)).await;
        }
    };
    let check = "SELECT * FROM reconcile_content('pg.t', 'my.t', recheck => '100ms')";
    tokio::select! {
        verdict = concord.row(check) => assert_eq!(verdict.counts(), (0, 0, 1)),
        () = writer => {}
    }
}

#[tokio::test]
async fn only_the_row_that_was_dropped_is_reported() {
    let table = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t";
    let original = format!("{table} SELECT n, 0 FROM generate_series(1, 1000) n");
    let copy = format!("{table} SELECT seq, 0 FROM seq_1_to_1000");
    let (pg, my) =
        tokio::join!(Database::with(Kind::Postgres, &original), Database::with(Kind::Mysql, &copy));
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    let checks = async {
        let passed = format!("SELECT id FROM t WHERE id > {LOST}");
        eventually("the replica has gone past the lost row", async || {
            !my.query(&passed).await.is_empty()
        })
        .await;
        let plain = concord.row("SELECT * FROM reconcile_content('pg.t', 'my.t')").await;
        assert!(plain.int("differences") > 1, "the replica does not lag: {plain:?}");

        let sides = "'pg.t', 'my.t', recheck => '4 seconds'";
        let [content, diff, suite] = [
            format!("SELECT * FROM reconcile_content({sides})"),
            format!("SELECT kind, row_key FROM reconcile_diff({sides}, strategy => 'stream')"),
            format!("SELECT check_name, differences FROM reconcile({sides})"),
        ];
        let (content, diff, suite) =
            tokio::join!(concord.row(&content), concord.lines(&diff), concord.lines(&suite));
        assert_eq!(content.counts(), (1, 0, 0), "{content:?}");
        assert!(content.int("in_flight") > 0, "{content:?}");
        assert_eq!(diff, [format!(r#"missing|{{"id":{LOST}}}"#)]);
        assert_eq!(suite, ["schema|0", "row_count|1", "content|1"]);
    };
    let (log, entries) = mpsc::unbounded_channel();
    tokio::select! {
        () = checks => {}
        _ = async { tokio::join!(write(&pg, log), replicate(&my, entries)) } => unreachable!(),
    }
}

#[tokio::test]
async fn a_row_that_goes_without_ever_reaching_the_target_is_no_pass() {
    let tables = "CREATE TABLE a (v text); INSERT INTO a VALUES ('x'); CREATE TABLE b (v text)";
    let pg = Database::with(Kind::Postgres, tables).await;
    let concord = Concord::over(&[("pg", &pg)]).await;
    let verdict =
        concord.recheck_around("'pg.a', 'pg.b'", pg.execute("UPDATE a SET v = 'y'")).await;
    assert_eq!((&verdict["status"], verdict.int("unsettled")), ("error", 1), "{verdict:?}");
    assert!(verdict["notes"].contains("1 row left the source"), "{verdict:?}");
}

#[tokio::test]
async fn a_queue_that_is_not_replicated_passes_no_check() {
    let tables = "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);
        INSERT INTO a SELECT generate_series(1, 200)";
    let pg = Database::with(Kind::Postgres, tables).await;
    let concord = Concord::over(&[("pg", &pg)]).await;
    let run = Arc::new(concord.session.new_run());
    let check = "SELECT check_name, status FROM reconcile('pg.a', 'pg.b', recheck => '5 seconds')";
    let (rows, ()) = tokio::join!(concord.run(check, run.clone()), async {
        eventually("the check waits", async || run.progress.read().0.starts_with("waiting")).await;
        pg.execute("UPDATE a SET id = id + 200").await;
    });
    let lines: Vec<_> = rows.unwrap().iter().map(|row| row.joined()).collect();
    assert_eq!(lines, ["schema|pass", "row_count|error", "content|error"]);
}

#[tokio::test]
async fn a_cell_that_is_wrong_for_good_fails_however_busy_its_row() {
    let tables =
        "CREATE TABLE a (id int PRIMARY KEY, hits int, owner text); CREATE TABLE b (LIKE a);
        INSERT INTO a VALUES (1, 1, 'Ada'); INSERT INTO b VALUES (1, 0, 'Bo')";
    let pg = Database::with(Kind::Postgres, tables).await;
    let concord = Concord::over(&[("pg", &pg)]).await;
    let writer = async {
        loop {
            pg.execute("UPDATE a SET hits = hits + 1; UPDATE b SET hits = hits + 1").await;
            sleep(Duration::from_millis(10)).await;
        }
    };
    let check = "SELECT * FROM reconcile_content('pg.a', 'pg.b', recheck => '500ms')";
    tokio::select! {
        verdict = concord.row(check) => {
            assert_eq!((&verdict["status"], verdict.counts()), ("fail", (0, 0, 1)), "{verdict:?}");
        }
        () = writer => {}
    }
}
