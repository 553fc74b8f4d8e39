//! Checks that are read a range at a time: they give the answers of a whole run, keep out of the
//! way, outlast faults, and can be resumed or repeated for less.

mod harmless;
mod incremental;
mod long_runs;

use crate::reconcile::{PLANTED, STRATEGIES, orders};
use crate::support::{Concord, Database, Kind, Proxy, eventually};

/// Holds up the query that hashes the row with `id` 1500, until it is opened. It is a function
/// `gate(id, secret)` that gives `secret`, for use in a mapping.
struct Gate<'a>(&'a Database);

impl<'a> Gate<'a> {
    /// A sequence and a named lock are seen through any snapshot.
    async fn closed(database: &'a Database) -> Self {
        let sql = match database.kind {
            Kind::Mysql => {
                "DO get_lock(database(), 60);
                 CREATE FUNCTION gate(id int, secret varchar(60)) RETURNS varchar(60) NO SQL BEGIN
                   WHILE id = 1500 AND is_used_lock(database()) DO DO sleep(0.05); END WHILE;
                   RETURN secret;
                 END"
            }
            _ => {
                "CREATE SEQUENCE gate;
                 CREATE FUNCTION gate(id int, secret text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
                   WHILE id = 1500 AND (SELECT last_value FROM gate) <> 2 LOOP
                     IF (SELECT last_value FROM gate) = 3 THEN
                       RAISE serialization_failure
                         USING message = 'canceling statement due to conflict with recovery';
                     END IF;
                     PERFORM pg_sleep(0.05);
                   END LOOP;
                   RETURN secret;
                 END $$"
            }
        };
        database.execute(sql).await;
        Self(database)
    }

    /// Waits until a query stands at it, and gives that query's session.
    async fn reached(&self) -> String {
        let sql = match self.0.kind {
            Kind::Mysql => {
                "SELECT id FROM information_schema.processlist
                 WHERE db = database() AND state = 'User sleep'"
            }
            _ => {
                "SELECT pid AS id FROM pg_stat_activity
                 WHERE datname = current_database() AND wait_event = 'PgSleep'"
            }
        };
        let mut sessions = Vec::new();
        eventually("a query is at the gate", async || {
            sessions = self.0.query(sql).await;
            !sessions.is_empty()
        })
        .await;
        sessions[0]["id"].to_owned()
    }

    async fn open(&self) {
        let is_mysql = self.0.kind == Kind::Mysql;
        self.0
            .execute(if is_mysql {
                "DO release_lock(database())"
            } else {
                "SELECT setval('gate', 2)"
            })
            .await;
    }
}

/// Mappings that put a [`Gate`] in the way of the source, or of the target.
const SOURCE_GATE: &str = "gate(id, secret) = secret";
const TARGET_GATE: &str = "secret = gate(id, secret)";

/// How many queries for the totals of buckets have gone through a proxy.
fn scans(proxy: &Proxy) -> usize {
    proxy.sent_text().matches("GROUP BY").count()
}

/// Waits until no transaction of the server is older than what has been written. Until then those
/// rows count as changed, which is safe, but would hide a change that the signal misses.
async fn settle(database: &Database) {
    let now = database.query("SELECT txid_current() AS id").await.remove(0);
    let sql = format!("SELECT WHERE txid_snapshot_xmin(txid_current_snapshot()) > {}", &now["id"]);
    eventually("older transactions have ended", async || !database.query(&sql).await.is_empty())
        .await;
}

/// Sends a signal, such as `INT`, to a program that a test has started.
fn signal(child: &tokio::process::Child, name: &str) {
    let id = child.id().unwrap().to_string();
    let kill = std::process::Command::new("sh").args(["-c", "kill -$0 $1", name, &id]).status();
    assert!(kill.unwrap().success());
}

#[tokio::test]
async fn ranges_and_slices_give_the_answer_of_one_whole_read() {
    let (pg, my) = orders().await;
    let proxy = Proxy::plain(&pg).await;
    let concord = Concord::over(&[("my", &my)]).await;
    concord.add_url("pg", &proxy.url, "").await;
    for options in [
        "key => 'id'",
        "key => 'code'",
        "key => 'id', mask_columns => 'id'",
        "key => 'id', tolerance => 'amount = 0.01', audit_rows => 100",
        "key => 'id', window_column => 'id', window_from => 10, window_to => 1800",
    ] {
        for strategy in STRATEGIES {
            let call = |function: &str, more: &str| {
                format!(
                    "{function}('pg.orders', 'my.orders', {options}, strategy => '{strategy}'{more})"
                )
            };
            for select in [
                |call: String| format!("SELECT * FROM {call}"),
                |call: String| {
                    let call = call.replacen("reconcile_diff", "reconcile_content", 1);
                    format!(
                        "SELECT status, source_rows, target_rows, missing, extra, changed, tolerated FROM {call}"
                    )
                },
            ] {
                let whole = concord.lines(&select(call("reconcile_diff", ""))).await;
                let in_ranges = select(call("reconcile_diff", ", range_rows => 600"));
                assert_eq!(concord.lines(&in_ranges).await, whole, "{in_ranges}");
            }
        }
    }
    for (options, queries) in
        [("id'", 1), ("id', range_rows => 600", 4), ("code', range_rows => 600", 4)]
    {
        proxy.reset();
        let sql =
            format!("SELECT * FROM reconcile_content('pg.orders', 'my.orders', key => '{options})");
        assert_eq!(concord.row(&sql).await.counts(), PLANTED);
        assert_eq!(scans(&proxy), queries, "{sql}");
    }
}

#[tokio::test]
async fn each_kind_of_key_is_in_one_range_or_slice() {
    let (source, target) = (Database::postgres().await, Database::postgres().await);
    let concord = Concord::over(&[("a", &source), ("b", &target)]).await;
    let cases = [
        (
            "k int",
            "CASE n WHEN 1 THEN NULL WHEN 2 THEN -2000000000 WHEN 3 THEN 2000000000 ELSE n END",
            "k",
        ),
        ("k numeric(12)", "CASE n WHEN 1 THEN NULL WHEN 2 THEN 'NaN'::numeric ELSE n END", "k"),
        (
            "k date",
            "CASE n WHEN 1 THEN NULL WHEN 2 THEN 'infinity' ELSE date '2020-01-01' + n END",
            "k",
        ),
        ("k uuid NOT NULL", "md5(n::text)::uuid", "k"),
        ("k text NOT NULL", "(ARRAY['a', 'B', 'é', 'b''', '_'])[n % 5 + 1] || n", "k"),
        (
            "k int NOT NULL, l int NOT NULL, m text NOT NULL",
            "n % 2, n % 7, md5(n::text)",
            "k, l, m",
        ),
    ];
    for (at, (columns, values, key)) in cases.into_iter().enumerate() {
        let table = format!(
            "CREATE TABLE t{at} ({columns}, v int, UNIQUE ({key}));
             INSERT INTO t{at} SELECT {values}, n FROM generate_series(1, 500) n; ANALYZE t{at}"
        );
        source.execute(&table).await;
        target.execute(&table).await;
        target.execute(&format!("UPDATE t{at} SET v = -v WHERE v <= 3 OR v % 100 = 0; DELETE FROM t{at} WHERE v = 77")).await;
        let sql = format!(
            "SELECT * FROM reconcile_content('a.t{at}', 'b.t{at}', key => '{key}', range_rows => 90)"
        );
        let row = concord.row(&sql).await;
        let rows = (row.int("source_rows"), row.int("target_rows"));
        assert_eq!((row.counts(), rows), ((1, 0, 8), (500, 499)), "{columns}");
    }
}

#[tokio::test]
async fn groups_add_up_over_ranges() {
    let (pg, my) = orders().await;
    for database in [&pg, &my] {
        database
            .execute("ALTER TABLE orders ADD COLUMN kind int; UPDATE orders SET kind = id % 3")
            .await;
    }
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    let sql = "SELECT group_key, source_rows, missing, extra, changed
               FROM reconcile_content('pg.orders', 'my.orders', group_by => 'kind', range_rows => 500)";
    assert_eq!(concord.lines(sql).await, ["0|666|1|0|0", "1|667|0|1|2", "2|667|1|0|1"]);
}

#[tokio::test]
async fn the_keys_of_all_ranges_share_one_recheck() {
    let (pg, my) = orders().await;
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    // Were each range to wait by itself, the last would never see row 1999 differ.
    let catch_up =
        my.execute("UPDATE orders SET secret = concat('private ', id) WHERE id IN (5, 1999)");
    let row = concord.recheck_around("'pg.orders', 'my.orders', range_rows => 500", catch_up).await;
    assert_eq!((row.counts(), row.int("in_flight")), ((2, 1, 1), 2));
}
