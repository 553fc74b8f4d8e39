//! Real replicas under a steady load, with hot rows and tables that have no key.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use url::Url;

use super::cutover;
use crate::support::{
    Concord, Database, Kind, assert_contains, eventually, literal, run_concord, service_variable,
};

/// pgbench's tables in small. `history` only grows, and `tally` is one hot row with no key.
const TABLES: &str = "
    CREATE TABLE branches (id int PRIMARY KEY, balance int, owner varchar(9));
    CREATE TABLE accounts (id int PRIMARY KEY, balance int);
    CREATE TABLE history (account int, delta int);
    CREATE TABLE tally (hits int)";

const ROWS: &str = "
    INSERT INTO branches VALUES (1, 0, 'Ada'); INSERT INTO history VALUES (0, 0); INSERT INTO tally VALUES (0);
    INSERT INTO accounts WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 200)
      SELECT id, 0 FROM n";

const TRANSACTION: &str = "BEGIN;
    UPDATE accounts SET balance = balance + :delta WHERE id = :account;
    UPDATE branches SET balance = balance + :delta;
    UPDATE tally SET hits = hits + 1;
    INSERT INTO history VALUES (:account, :delta);
    COMMIT;";

const TRANSACTIONS_A_SECOND: u32 = 20;

/// Each table's content. The wait is long enough to show if it were sat out.
const CHECK: &str = "SELECT source_table, status, missing, extra, changed, in_flight, notes
    FROM reconcile_all('a', 'b', checks => 'content', recheck => '100 seconds') ORDER BY 1";

async fn on(name: &str, kind: Kind) -> Database {
    Database::on_server(kind, service_variable(&format!("CONCORD_TEST_{name}_URL")), "").await
}

/// The URL of a database's copy on another server.
fn copy_on(name: &str, original: &Database) -> String {
    let mut url = Url::parse(&service_variable(&format!("CONCORD_TEST_{name}_URL"))).unwrap();
    url.set_path(&original.name);
    url.into()
}

async fn concord_over(source: &str, target: &str) -> Concord {
    let concord = Concord::new().await;
    concord.add_url("a", source, "").await;
    concord.add_url("b", target, "").await;
    concord
}

/// The `replication` check of one table, as `status|summary`.
async fn link_of(concord: &Concord, table: &str) -> String {
    let sql = format!(
        "SELECT status, summary FROM reconcile_all('a', 'b', checks => 'replication',
           tables => '{table}', recheck => '100 seconds')"
    );
    concord.row(&sql).await.joined()
}

async fn passes(concord: &Concord, runs: usize) {
    for run in 0..runs {
        let rows = concord.rows(CHECK).await;
        assert!(
            rows.len() == 4 && rows.iter().all(|row| &row["status"] == "pass"),
            "run {run}: {rows:?}"
        );
    }
}

/// After a lost delete in `accounts`, a wrong hot row in `branches` and a lost old row in `history`.
async fn finds_the_three_faults(concord: &Concord) {
    let rows = concord.rows(CHECK).await;
    let found: Vec<_> = rows.iter().map(|row| (&row["status"], row.counts())).collect();
    let expected =
        [("fail", (0, 1, 0)), ("fail", (0, 0, 1)), ("fail", (1, 0, 0)), ("pass", (0, 0, 0))];
    assert_eq!(found, expected, "{rows:?}");
}

/// Subscribes to a new publication of `tables`, and waits for the first copy.
async fn subscribe(source: &Database, target: &Database, tables: &str) {
    let name = &source.name;
    source.execute(&format!("CREATE PUBLICATION shop FOR {tables}")).await;
    let from = literal(&source.url);
    target.execute(&format!("CREATE SUBSCRIPTION {name} CONNECTION {from} PUBLICATION shop")).await;
    let copying = "SELECT 1 FROM pg_subscription_rel WHERE srsubstate NOT IN ('r', 's')";
    eventually("the tables are copied", async || target.query(copying).await.is_empty()).await;
}

#[tokio::test]
async fn a_subscriber_under_pgbench() {
    let (source, target) =
        tokio::join!(on("PRIMARY", Kind::Postgres), on("SUBSCRIBER", Kind::Postgres));
    source.execute(&format!("{TABLES}; {ROWS}; ALTER TABLE tally REPLICA IDENTITY FULL")).await;
    target.execute(TABLES).await;
    subscribe(&source, &target, "ALL TABLES").await;
    let script = tempfile::NamedTempFile::new().unwrap();
    let draws = "\\set account random(1, 200)\n\\set delta random(-5000, 5000)\n";
    std::fs::write(&script, format!("{draws}{TRANSACTION}")).unwrap();
    let mut pgbench = Command::new(service_variable("CONCORD_TEST_PGBENCH"));
    pgbench.args([
        "--no-vacuum",
        "--time=3600",
        "--random-seed=1",
        "--latency-limit=500",
        "--file",
    ]);
    pgbench.arg(script.path()).arg(format!("--rate={TRANSACTIONS_A_SECOND}")).arg(&source.url);
    let mut pgbench = pgbench.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let has_begun = "SELECT 1 FROM tally WHERE hits > 0";
    eventually("pgbench writes", async || !target.query(has_begun).await.is_empty()).await;

    let concord = concord_over(&source.url, &target.url).await;
    passes(&concord, 20).await;
    target
        .execute(
            "INSERT INTO accounts VALUES (999, 0); DELETE FROM history WHERE account = 0;
             CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.owner = 'Bo'; RETURN NEW; END $$;
             CREATE TRIGGER spoil BEFORE UPDATE ON branches FOR EACH ROW EXECUTE FUNCTION spoil();
             ALTER TABLE branches ENABLE ALWAYS TRIGGER spoil; UPDATE branches SET owner = owner",
        )
        .await;
    finds_the_three_faults(&concord).await;

    // Each of its states goes from the source without ever reaching the target, as a late one may.
    target.execute("DELETE FROM tally").await;
    let lost = "SELECT * FROM reconcile_content('a.tally', 'b.tally', recheck => '200 ms')";
    assert_ne!(&concord.row(lost).await["status"], "pass");
    assert!(pgbench.try_wait().unwrap().is_none(), "pgbench has ended");
    target.execute(&format!("DROP SUBSCRIPTION {}", source.name)).await;
}

#[tokio::test]
async fn what_stands_in_the_way_of_a_subscriber_is_named() {
    let tables = "CREATE TABLE orders (id serial PRIMARY KEY, state text); CREATE TABLE notes (id int PRIMARY KEY);
        CREATE TABLE few (id int PRIMARY KEY);
        CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF parts DEFAULT";
    let (source, target) =
        tokio::join!(on("PRIMARY", Kind::Postgres), on("SUBSCRIBER", Kind::Postgres));
    source.execute(&format!("{tables}; INSERT INTO orders (state) VALUES ('new'), ('paid')")).await;
    target.execute(tables).await;
    subscribe(&source, &target, "TABLE orders, parts, few WHERE (id > 0)").await;
    let name = &source.name;
    let concord = concord_over(&source.url, &target.url).await;
    assert_contains(&link_of(&concord, "parts").await, &["pass|", "has applied position"]);
    assert_contains(
        &link_of(&concord, "few").await,
        &["fail|", "leaves out the rows that fail its filter"],
    );
    let sides = [source.url.as_str(), &target.url, "--recheck=100s"];
    let (status, line, report) = cutover(&sides).await;
    assert_eq!(status, 1, "{report}");
    assert_contains(
        &line,
        &["table \"notes\" is not in publication \"shop\"", "structure differs in source.orders"],
    );
    assert_contains(&report, &["the sequence of id would give 1 next"]);

    source.execute("ALTER PUBLICATION shop SET TABLE orders, parts, few, notes").await;
    assert_contains(&link_of(&concord, "notes").await, &["fail|", "REFRESH PUBLICATION"]);
    target.execute(&format!("ALTER SUBSCRIPTION {name} REFRESH PUBLICATION")).await;
    target.execute("SELECT setval('orders_id_seq', 100)").await;
    eventually("notes is copied", async || link_of(&concord, "notes").await.starts_with("pass"))
        .await;
    let (status, line, report) = cutover(&sides).await;
    assert!(
        status == 0 && line.starts_with("Safe to switch as of the source's position 0/"),
        "{report}"
    );

    target.execute(&format!("ALTER SUBSCRIPTION {name} DISABLE")).await;
    let (status, line, _) = cutover(&sides).await;
    assert_eq!(status, 1);
    assert_contains(
        &line,
        &["Not safe to switch", &format!("subscription \"{name}\" is disabled")],
    );
    let worker =
        format!("SELECT 1 FROM pg_stat_subscription WHERE subname = '{name}' AND pid IS NOT NULL");
    eventually("the worker has stopped", async || target.query(&worker).await.is_empty()).await;
    source.execute("INSERT INTO notes VALUES (1)").await;
    let content = "SELECT * FROM reconcile_content('a.notes', 'b.notes', recheck => '1 hour')";
    let verdict = concord.row(content).await;
    assert_eq!(verdict.counts(), (1, 0, 0));
    assert_contains(&verdict["notes"], &["is disabled"]);
    target.execute(&format!("DROP SUBSCRIPTION {name}")).await;
}

#[tokio::test]
async fn a_materialized_view_needs_no_subscription() {
    let tables = "CREATE TABLE t (id int PRIMARY KEY);
        CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM t";
    let (source, target) =
        tokio::join!(on("PRIMARY", Kind::Postgres), on("SUBSCRIBER", Kind::Postgres));
    tokio::join!(source.execute(tables), target.execute(tables));
    subscribe(&source, &target, "ALL TABLES").await;
    let (status, line, report) = cutover(&[&source.url, &target.url, "--recheck=100s"]).await;
    target.execute(&format!("DROP SUBSCRIPTION {}", source.name)).await;
    assert_eq!(status, 0, "{report}");
    assert_contains(
        &line,
        &["replication is running. Equal now, but not replicated: source.total"],
    );
}

#[tokio::test]
async fn recheck_waits_for_a_subscriber_that_is_held_up_and_no_longer() {
    let tables = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE held (id int PRIMARY KEY)";
    let (source, target) =
        tokio::join!(on("PRIMARY", Kind::Postgres), on("SUBSCRIBER", Kind::Postgres));
    tokio::join!(source.execute(tables), target.execute(tables));
    subscribe(&source, &target, "ALL TABLES").await;
    let concord = concord_over(&source.url, &target.url).await;
    assert!(link_of(&concord, "t").await.starts_with("pass"));
    target.execute("BEGIN; LOCK held").await;
    source.execute("INSERT INTO held VALUES (1); INSERT INTO t VALUES (1)").await;
    let check =
        |wait| format!("SELECT * FROM reconcile_content('a.t', 'b.t', recheck => '{wait}')");
    let late = concord.row(&check("100 ms")).await;
    assert_eq!((&late["status"], late.int("unsettled")), ("error", 1), "{late:?}");
    assert_contains(&late["notes"], &["is behind"]);

    let run = std::sync::Arc::new(concord.session.new_run());
    let patient = check("1 hour");
    let (rows, ()) = tokio::join!(concord.run(&patient, run.clone()), async {
        eventually("the check waits", async || run.progress.read().0.starts_with("waiting")).await;
        target.execute("ROLLBACK").await;
    });
    let verdict = rows.unwrap().remove(0);
    assert_eq!((&verdict["status"], verdict.int("in_flight")), ("pass", 1), "{verdict:?}");
    target.execute(&format!("DROP SUBSCRIPTION {}", source.name)).await;
}

/// Runs `checks` while transactions are written to `source`.
async fn under_load(source: &Database, checks: impl Future<Output = ()>) {
    let write = async {
        for step in 0_u32.. {
            let (account, delta) = (1 + step * 7 % 200, step * 7919 % 10_000);
            let sql = TRANSACTION
                .replace(":account", &account.to_string())
                .replace(":delta", &delta.to_string());
            source.execute(&sql).await;
            tokio::time::sleep(Duration::from_secs(1) / TRANSACTIONS_A_SECOND).await;
        }
    };
    tokio::select! {
        () = checks => {}
        () = write => {}
    }
}

/// It is the only test that uses the standby, since it pauses it.
#[tokio::test]
async fn a_standby() {
    let source = on("PRIMARY", Kind::Postgres).await;
    source.execute(&format!("{TABLES}; {ROWS}; CREATE SEQUENCE ids; SELECT nextval('ids')")).await;
    let url = copy_on("STANDBY", &source);
    let is_there = async || run_concord(&["diff", &source.url, &url]).await.status == Some(0);
    eventually("the standby has the tables", is_there).await;
    let concord = concord_over(&source.url, &url).await;
    under_load(&source, async {
        passes(&concord, 3).await;
        let (status, line, report) = cutover(&[&source.url, &url, "--recheck=100s"]).await;
        assert_eq!(status, 0, "{report}");
        assert_contains(&line, &["Safe to switch as of", ", once you promote the standby: "]);
    })
    .await;
    let (standby, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    standby.batch_execute("SELECT pg_wal_replay_pause()").await.unwrap();
    let paused = link_of(&concord, "accounts").await;
    standby.batch_execute("SELECT pg_wal_replay_resume()").await.unwrap();
    assert_contains(&paused, &["fail|", "the standby has its replay paused"]);

    let other = Database::with(Kind::Postgres, TABLES).await;
    let stranger = concord_over(&other.url, &url).await;
    assert_contains(&link_of(&stranger, "accounts").await, &["error|", "follows another server"]);
}

/// It is the only test that uses this pair of servers, since it stops the replica.
async fn a_replica_of(engine: &str, runs: usize, filter: [&str; 2]) {
    let source = on(&format!("{engine}_PRIMARY"), Kind::Mysql).await;
    let replica = on(&format!("{engine}_REPLICA"), Kind::Mysql).await;
    let name = &source.name;
    // A statement leaves a wrong cell as it is, where a row would overwrite it.
    source.execute(&format!("SET binlog_format = STATEMENT; {TABLES}; {ROWS}")).await;
    let is_copied = format!("SELECT 1 FROM {name}.accounts WHERE id = 200");
    let is_there = async || replica.try_query(&is_copied).await.is_ok_and(|rows| !rows.is_empty());
    eventually("the replica has the tables", is_there).await;
    let url = copy_on(&format!("{engine}_REPLICA"), &source);
    let concord = concord_over(&source.url, &url).await;
    under_load(&source, async {
        passes(&concord, runs).await;
        let (status, line, report) = cutover(&[&source.url, &url, "--recheck=100s"]).await;
        assert!(status == 0 && line.contains("position binlog.0"), "{report}");
        replica
            .execute(&format!(
                "INSERT INTO {name}.accounts VALUES (999, 0); UPDATE {name}.branches SET owner = 'Bo';
                 DELETE FROM {name}.history WHERE account = 0"
            ))
            .await;
        finds_the_three_faults(&concord).await;
    })
    .await;

    a_read_only_replica_is_told_to_take_writes(&source, &replica).await;

    let [set_filter, clear_filter] =
        filter.map(|sql| sql.replace("{table}", &format!("{name}.tally")));
    replica.execute("STOP REPLICA SQL_THREAD").await;
    let stopped = link_of(&concord, "accounts").await;
    replica.execute(&format!("{set_filter}; START REPLICA")).await;
    let filtered = link_of(&concord, "tally").await;
    replica.execute(&format!("STOP REPLICA SQL_THREAD; {clear_filter}; START REPLICA")).await;
    assert_contains(&stopped, &["fail|", "the replica has its SQL thread stopped"]);
    assert_contains(&filtered, &["fail|", "replicate_ignore_table"]);
}

/// The same server is in the way as the target of a source that it does not follow.
async fn a_read_only_replica_is_told_to_take_writes(source: &Database, replica: &Database) {
    let table = "CREATE TABLE t (id int PRIMARY KEY)";
    let stranger = Database::with(Kind::Postgres, table).await;
    tokio::join!(source.execute(table), replica.execute(table));
    let is_copied = format!("SELECT 1 FROM {}.t", source.name);
    eventually("the replica has t", async || replica.try_query(&is_copied).await.is_ok()).await;
    let mut copy = Url::parse(&replica.url).unwrap();
    copy.set_path(&source.name);

    replica.execute("SET GLOBAL read_only = ON").await;
    let followed = cutover(&[&source.url, copy.as_str(), "--tables=t", "--recheck=100s"]).await;
    replica.execute("SET GLOBAL foreign_key_checks = OFF").await;
    let unrelated = cutover(&[&stranger.url, &replica.url]).await;
    replica.execute("SET GLOBAL read_only = OFF, GLOBAL foreign_key_checks = ON").await;

    assert_eq!((followed.0, unrelated.0), (0, 1), "{followed:?} {unrelated:?}");
    assert_contains(&followed.1, &[", once you turn off read_only for the server: "]);
    assert_contains(
        &unrelated.1,
        &["is read-only until you turn off read_only", "until you turn on foreign_key_checks"],
    );
}

#[tokio::test]
async fn a_mariadb_replica() {
    let filter = [
        "STOP REPLICA; SET GLOBAL replicate_ignore_table = '{table}'",
        "STOP REPLICA; SET GLOBAL replicate_ignore_table = ''",
    ];
    a_replica_of("MARIADB", 20, filter).await;
}

#[tokio::test]
async fn a_mysql_replica() {
    let filter = [
        "CHANGE REPLICATION FILTER REPLICATE_IGNORE_TABLE = ({table})",
        "CHANGE REPLICATION FILTER REPLICATE_IGNORE_TABLE = ()",
    ];
    a_replica_of("MYSQL", 3, filter).await;
}
