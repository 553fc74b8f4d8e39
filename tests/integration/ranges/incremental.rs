//! `incremental` hashes little, and gives the answer of a full check whatever has happened since.

use concord_engine::EngineConfig;
use rand::prelude::*;
use tempfile::TempDir;

use crate::reconcile::orders;
use crate::support::{Concord, Database, Kind, Proxy, Row, assert_contains, literal};

const PLAIN: &str = "CREATE TABLE t (id int PRIMARY KEY, v text);
    INSERT INTO t SELECT n, 'v' || n FROM generate_series(1, 600) n; ANALYZE t";

/// Two databases with the same tables, as the sources `a` and `b`.
struct Twins {
    databases: [Database; 2],
    concord: Concord,
}

impl Twins {
    async fn with(sql: &str) -> Self {
        Self::in_engine(Concord::new().await, sql).await
    }

    async fn in_engine(concord: Concord, sql: &str) -> Self {
        let databases: [_; 2] =
            tokio::join!(Database::with(Kind::Postgres, sql), Database::with(Kind::Postgres, sql))
                .into();
        concord.add_source("a", &databases[0]).await;
        concord.add_source("b", &databases[1]).await;
        Self { databases, concord }
    }

    async fn settle(&self) {
        super::settle(&self.databases[0]).await;
    }

    /// The incremental check of `t`, once it has been seen to agree with a full one.
    async fn check(&self, options: &str, case: &str) -> Row {
        let call = |is_incremental: bool| {
            format!(
                "SELECT * FROM reconcile_content('a.t', 'b.t', incremental => {is_incremental}{options})"
            )
        };
        let (row, full) =
            (self.concord.row(&call(true)).await, self.concord.row(&call(false)).await);
        let answer = |row: &Row| {
            (row["status"].to_owned(), row.counts(), row.int("source_rows"), row.int("target_rows"))
        };
        assert_eq!(answer(&row), answer(&full), "{case}: {row:?}");
        row
    }
}

/// How many rows a check did not hash.
fn passed_over(row: &Row) -> i64 {
    let note = row["notes"].split("incremental: ").nth(1).unwrap();
    note.split(' ').next().unwrap().replace(',', "").parse().unwrap_or(0)
}

#[tokio::test]
async fn only_the_buckets_that_were_written_are_hashed() {
    let twins = Twins::with(PLAIN).await;
    let [source, target] = &twins.databases;
    twins.settle().await;
    assert_contains(&twins.check("", "at first").await["notes"], &["every row was hashed"]);
    let row = twins.check("", "with no change").await;
    assert_eq!((&row["status"], passed_over(&row)), ("pass", 600));

    source
        .execute("UPDATE t SET v = 'new' WHERE id = 10; INSERT INTO t VALUES (620, 'beyond')")
        .await;
    target.execute("DELETE FROM t WHERE id = 300; UPDATE t SET id = -5 WHERE id = 450").await;
    for case in ["after the changes", "with the differences left as they are"] {
        let row = twins.check("", case).await;
        assert_eq!(row.counts(), (3, 1, 1));
        assert!((580..600).contains(&passed_over(&row)), "{row:?}");
    }
    let listed = "SELECT row_key FROM reconcile_diff('a.t', 'b.t', incremental => true)";
    let keys = [-5, 10, 300, 450, 620].map(|id| format!("{{\"id\":{id}}}"));
    assert_eq!(twins.concord.lines(listed).await, keys);
}

/// The statistics are set to those of a large table. New keys lie beyond the buckets at both
/// ends, and the table in no order is counted with `GROUP BY`.
#[tokio::test]
async fn a_large_table_in_key_order_is_counted_with_a_seek_for_each_bucket() {
    for (order, seeks) in [("n", true), ("md5(n::text)", false)] {
        let twins = Twins::with(&format!(
            "CREATE TABLE t (id bigint PRIMARY KEY, v text) WITH (autovacuum_enabled = false);
             INSERT INTO t SELECT 3 * n, 'v' || n FROM generate_series(-300, 299) n ORDER BY {order};
             ANALYZE t; UPDATE pg_class SET reltuples = 1e9 WHERE relname = 't'"
        ))
        .await;
        let [source, target] = &twins.databases;
        let proxy = Proxy::plain(source).await;
        twins.concord.lines("DROP SOURCE a").await;
        twins.concord.add_url("a", &proxy.url, "").await;
        twins.settle().await;
        let options = ", buckets => 100, range_rows => 300000000";
        assert_eq!(twins.check(options, "at first").await.int("source_rows"), 600);
        proxy.reset();

        source.execute("UPDATE t SET v = 'new' WHERE id IN (-900, 0, 897)").await;
        target
            .execute("DELETE FROM t WHERE id = 300; INSERT INTO t VALUES (-960, 'a'), (960, 'b')")
            .await;
        let row = twins.check(options, "after the changes").await;
        assert_eq!((row.counts(), row.int("target_rows")), ((1, 2, 3), 601));
        assert!(passed_over(&row) > 400, "{row:?}");
        let sent = proxy.sent_text();
        let counting: String = sent.split('\0').filter(|sql| sql.contains("age(xmin)")).collect();
        assert_eq!(counting.contains("LATERAL (SELECT COUNT(*)"), seeks);
        assert_eq!(counting.contains("GROUP BY 1"), !seeks);

        // The saved buckets do not suit keys that lie so far out.
        let ends = "(-9223372036854775808, 'least'), (9223372036854775807, 'greatest')";
        target.execute(&format!("INSERT INTO t VALUES {ends}")).await;
        assert_eq!(twins.check(options, "with the ends of the type").await.counts(), (1, 4, 3));
    }
}

/// Each change leaves the count of rows and their `xmin` as they were.
#[tokio::test]
async fn a_change_that_writes_no_row_is_seen() {
    let cases = [
        (
            "CREATE TYPE e AS ENUM ('x'); ALTER TABLE t ADD w e[] DEFAULT '{x}'",
            "ALTER TYPE e RENAME VALUE 'x' TO 'y'",
            "",
        ),
        ("ALTER TABLE t ADD w int DEFAULT 1", "ALTER TABLE t DROP w, ADD w int DEFAULT 2", ""),
        (
            "ALTER TABLE t ADD w text DEFAULT 'w'",
            "ALTER TABLE t RENAME v TO x; ALTER TABLE t RENAME w TO v; ALTER TABLE t RENAME x TO w",
            "",
        ),
        (
            "CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u SELECT id, 'other' FROM t",
            "DROP TABLE t; ALTER TABLE u RENAME TO t",
            "",
        ),
        (
            "CREATE TYPE c AS (n int); ALTER TABLE t ADD w c DEFAULT '(1)'",
            "ALTER TYPE c ADD ATTRIBUTE m int",
            "",
        ),
        (
            "CREATE TABLE k AS SELECT 'v1' AS v; ALTER TABLE t RENAME TO u;
             CREATE VIEW t AS SELECT id, u.v || k.v AS v FROM u, k",
            "UPDATE k SET v = 'other'",
            ", key => 'id'",
        ),
        (
            "CREATE TABLE k AS SELECT 'x' AS x",
            "UPDATE k SET x = 'y'",
            ", mapping => 'v || (SELECT x FROM k) = v || (SELECT x FROM k)'",
        ),
        (
            "ALTER TABLE t ADD w oid; UPDATE t SET w = lo_from_bytea(0, 'x') WHERE id = 7",
            "SELECT lo_put(w, 0, 'y') FROM t WHERE id = 7",
            "",
        ),
    ];
    let twins = Twins::with("").await;
    for (prepare, change, options) in cases {
        for database in &twins.databases {
            database
                .execute(&format!(
                    "DROP SCHEMA public CASCADE; CREATE SCHEMA public; {PLAIN}; {prepare}"
                ))
                .await;
        }
        twins.settle().await;
        assert_eq!(&twins.check(options, prepare).await["status"], "pass", "{prepare}");
        twins.databases[1].execute(change).await;
        assert_eq!(&twins.check(options, change).await["status"], "fail", "{change}");
    }
}

#[tokio::test]
async fn what_has_no_sure_signal_is_hashed_again_and_a_note_says_so() {
    let twins =
        Twins::with(&format!("{PLAIN}; ALTER TABLE t ADD at date DEFAULT '2020-01-01'")).await;
    twins.settle().await;
    for (options, rows) in [
        (", filter => 'id <= 500 AND lower(v) LIKE ''v%'' AND at < DATE ''2030-01-01'''", 500),
        (", filter => 'at < now()'", 0),
        (", filter => 'at < current_date'", 0),
        (", filter => 'at < ''today'''", 0),
        (", filter => 'id IN (SELECT id FROM t)'", 0),
        (", window_column => 'id', window_to => 500", 0),
        (", audit_rows => 10", 0),
    ] {
        twins.check(options, options).await;
        assert_eq!(passed_over(&twins.check(options, options).await), rows, "{options}");
    }

    let [source, _] = &twins.databases;
    let user = &source.name;
    source
        .execute(&format!(
            "CREATE ROLE {user} LOGIN PASSWORD 'test'; GRANT SELECT ON t TO {user};
             ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (true)"
        ))
        .await;
    let mut url = url::Url::parse(&source.url).unwrap();
    url.set_username(user).and(url.set_password(Some("test"))).unwrap();
    twins
        .concord
        .execute(&format!("CREATE OR REPLACE SOURCE a FROM {}", literal(url.as_str())))
        .await;
    assert_contains(&twins.check("", "a policy").await["notes"], &["a.t, has no sure sign"]);
    source.execute(&format!("DROP OWNED BY {user}; DROP ROLE {user}")).await;

    let (pg, my) = orders().await;
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    let sql = "SELECT * FROM reconcile_content('pg.orders', 'my.orders', incremental => true)";
    concord.execute(sql).await;
    my.execute("UPDATE orders SET amount = 0 WHERE id = 100").await;
    let row = concord.row(sql).await;
    assert_eq!(row.counts(), (2, 1, 4));
    assert_contains(&row["notes"], &["my.orders, has no sure sign"]);
}

#[tokio::test]
async fn rows_are_hashed_again_after_a_week_and_a_masked_key_is_not_saved() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("store.db");
    let concord =
        Concord::open(EngineConfig { state: Some(path), ..EngineConfig::default() }).await;
    let twins =
        Twins::in_engine(concord, &format!("{PLAIN}; UPDATE t SET id = id + 987654000")).await;
    let store = twins.concord.session.history().unwrap();
    twins.settle().await;
    let masked = ", mask_columns => 'id'";
    twins.check(masked, "at first").await;
    // The second run saves the rows anew, and must not make them any younger.
    for (days, rows) in [(4, 600), (4, 0), (0, 600), (-1, 0)] {
        let age = "UPDATE checkpoints SET content = json_set(content, '$.minute', content ->> 'minute' - ?1)";
        store.write(|store| store.execute(age, [days * 24 * 60])).unwrap();
        assert_eq!(passed_over(&twins.check(masked, "later").await), rows, "{days} days more");
    }
    let saved = "SELECT count(*), sum(content LIKE '%987654%') FROM checkpoints";
    let saved =
        store.read(|store| store.query_row(saved, [], |row| Ok((row.get(0)?, row.get(1)?))));
    assert_eq!(saved, Ok((1, 0)));
}

#[tokio::test]
async fn a_file_is_read_again_only_if_it_was_written() {
    let twins = Twins::with(PLAIN).await;
    twins.settle().await;
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("t.csv");
    let text: String = (1..=600).map(|id| format!("{id},v{id}\n")).collect();
    std::fs::write(&path, format!("id,v\n{text}")).unwrap();
    let sql = format!(
        "SELECT * FROM reconcile_content('a.t', '{}', incremental => true)",
        path.display()
    );
    twins.concord.execute(&sql).await;
    assert_eq!(passed_over(&twins.concord.row(&sql).await), 600);

    // It keeps its size, and gets its time back.
    let modified = std::fs::metadata(&path).unwrap().modified().unwrap();
    std::fs::write(&path, format!("id,v\n{}", text.replace("v77\n", "w77\n"))).unwrap();
    std::fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    assert_eq!(twins.concord.row(&sql).await.counts(), (0, 0, 1));
}

/// `t` has two partitions, and `spare` can take the place of the first. Its rows are as old as
/// theirs, and as many, but some differ.
const PARTITIONED: &str = "
    CREATE TABLE t (id int, v text) PARTITION BY RANGE (id); CREATE INDEX ON t (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (1) TO (301);
    CREATE TABLE high PARTITION OF t DEFAULT;
    INSERT INTO t SELECT n, 'v' || n FROM generate_series(1, 600) n;
    CREATE TABLE spare AS SELECT id, CASE WHEN id % 100 = 0 THEN 'spare' ELSE v END AS v FROM low;
    ANALYZE t";

/// How many kinds of change there are. Those from 10 on swap the partition, or are slow to commit.
const KINDS: usize = 13;

fn random_change(kind: usize, random: &mut StdRng) -> String {
    let [id, other] = [(); 2].map(|()| random.random_range(1..=600));
    match kind {
        0 | 1 => format!("UPDATE t SET v = 'w{other}' WHERE id = {id}"),
        2 => format!("DELETE FROM t WHERE id = {id}"),
        3 => format!("UPDATE t SET id = {other} WHERE id = {id}"),
        4 => format!("DELETE FROM t WHERE id = {id}; INSERT INTO t VALUES ({id}, 'again')"),
        5 => format!("INSERT INTO t VALUES (NULL, 'n{id}'), ({}, 'far')", (id - 300) * 1000),
        6 => format!(
            "CREATE TEMP TABLE kept AS SELECT * FROM low; TRUNCATE low;
             INSERT INTO low SELECT id, CASE id WHEN {id} THEN 'reloaded' ELSE v END FROM kept;
             DROP TABLE kept"
        ),
        7 => format!(
            "ALTER TABLE t ALTER v TYPE text USING CASE id WHEN {id} THEN 'rewritten' ELSE v END"
        ),
        8 => "VACUUM FULL t".into(),
        9 => "VACUUM FREEZE t".into(),
        _ => "ALTER TABLE t DETACH PARTITION low; ALTER TABLE low RENAME TO was;
              ALTER TABLE spare RENAME TO low; ALTER TABLE was RENAME TO spare;
              ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (1) TO (301)"
            .into(),
    }
}

#[tokio::test]
async fn any_history_gives_the_answer_of_a_full_check() {
    let seeds = std::env::var("CONCORD_TEST_SEEDS").map_or(3, |seeds| seeds.parse().unwrap());
    let mut spared = 0;
    for seed in 0..seeds {
        let mut random = StdRng::seed_from_u64(seed);
        let twins = Twins::with(PARTITIONED).await;
        let options = [", key => 'id', range_rows => 200", "", ", key => 'v'"][seed as usize % 3];
        let mut kinds = Vec::from_iter(0..KINDS);
        kinds.shuffle(&mut random);
        let first =
            format!("SELECT * FROM reconcile_content('a.t', 'b.t', incremental => true{options})");
        for (step, kind) in kinds.into_iter().enumerate() {
            twins.settle().await;
            let mut history = format!("seed {seed}, step {step}");
            twins.concord.execute(&first).await;
            let side = random.random_range(0..2);
            if kind == KINDS - 1 {
                // It writes before a check, in a subtransaction too, and commits after that check
                // and after a later transaction.
                let [id, other] = [(); 2].map(|()| random.random_range(1..=600));
                let database = &twins.databases[side];
                database
                    .execute(&format!(
                        "BEGIN; UPDATE t SET v = 'slow' WHERE id = {id};
                         SAVEPOINT s; UPDATE t SET v = 'slower' WHERE id = {other}; RELEASE s"
                    ))
                    .await;
                twins.databases[1 - side].execute("SELECT txid_current()").await;
                twins.check(options, &history).await;
                database.execute("COMMIT").await;
                history += ", after a long transaction";
            } else {
                let change = random_change(kind, &mut random);
                twins.databases[side].execute(&change).await;
                if random.random_bool(0.3) {
                    twins.databases[1 - side].execute(&change).await;
                }
                history += &format!(", after {change}");
            }
            spared += usize::from(passed_over(&twins.check(options, &history).await) > 0);
        }
    }
    assert!(spared as u64 >= 2 * seeds, "only {spared} checks passed over any row");
}
