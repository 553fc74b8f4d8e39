//! The sides that executors read besides PostgreSQL and plain Parquet, and those that they cannot.

use std::sync::Arc;

use concord_cluster::Ballista;
use concord_federation::cluster::{self, Job, Messages};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tempfile::TempDir;

use super::{Cluster, coordinator_of, write_parquet};
use crate::support::{Concord, Database, Kind, assert_contains, literal, repository_path};

const RAN: &str = "the cluster ran the scan";
const KEPT: &str = "the coordinator read it";
const ON_MARIADB: &str = "CREATE TABLE a (id int PRIMARY KEY, code text);
    INSERT INTO a SELECT seq, concat('K-', seq) FROM seq_3_to_12000; ANALYZE TABLE a";

/// A cluster whose every job starts after a write to a database.
struct AfterWrite(Ballista, Arc<Database>, &'static str);

impl std::fmt::Debug for AfterWrite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.2)
    }
}

impl cluster::Cluster for AfterWrite {
    fn run(&self, job: Job) -> Messages {
        let (messages, database, sql) = (self.0.run(job), Arc::clone(&self.1), self.2);
        async move {
            database.execute(sql).await;
            messages
        }
        .flatten_stream()
        .boxed()
    }

    fn settle(&self) -> BoxFuture<'_, ()> {
        self.0.settle()
    }
}

#[tokio::test]
async fn files_and_mysql_are_spread_unless_an_executor_has_other_data() {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| literal(folder.path().join(name).to_str().unwrap());
    write_parquet(&folder.path().join("one.parquet"), (1..=12_000).collect());
    for (year, ids) in [(2023, 5..6000), (2024, 6000..12_003)] {
        let partition = folder.path().join(format!("years/year={year}"));
        std::fs::create_dir_all(&partition).unwrap();
        write_parquet(&partition.join("0.parquet"), ids.collect());
    }
    let lines: String = (4..=12_000).map(|id| format!("{id};K-{id}\n")).collect();
    std::fs::write(folder.path().join("text.csv"), format!("id;code\n{lines}")).unwrap();
    let one = path("one.parquet");
    let delta =
        |name: &str| literal(&format!("{}/{name}", repository_path("tests/cases/delta").display()));
    let mariadb = Arc::new(Database::with(Kind::Mysql, ON_MARIADB).await);
    let twin = Database::with(Kind::Mysql, ON_MARIADB).await;
    twin.execute("DELETE FROM a WHERE id > 11000").await;
    let sources = |other: &Database| {
        let [my, other] = [&mariadb.url, &other.url].map(|url| literal(url));
        format!(
            "CREATE SOURCE my FROM {my}; CREATE SOURCE other FROM {other};
             CREATE SOURCE lake FROM {};",
            path("")
        )
    };
    let cluster = Cluster::start(&sources(&twin)).await;
    let init = sources(&mariadb) + "SET TimeZone = 'Asia/Tokyo'";
    let concord = cluster.coordinator(&init).await;

    // The hour is 9 in the session's time zone only.
    let in_zone = "id > extract(hour FROM to_timestamp(id)) AND now() > ''2020-01-01''";
    let years = "key => 'id', ignore_columns => 'year'";
    for (arguments, counts, note) in [
        (format!("{one}, 'lake.years', {years}"), (4, 2, 0), "as 8 tasks"),
        (format!("{one}, 'lake.years', {years}, filter => '{in_zone}'"), (0, 2, 0), "as 8 tasks"),
        (
            format!("{one}, {}, {years}, target_filter => 'year = 2024'", path("years")),
            (5999, 2, 0),
            "as 7 tasks",
        ),
        (
            format!(
                "{one}, 'lake.years', key => 'id', mapping => '2023 + (id > 6000)::int = year'"
            ),
            (4, 2, 1),
            "as 8 tasks",
        ),
        (
            format!("{one}, 'lake.years', {years}, source_filter => 'random() < 2'"),
            (4, 2, 0),
            "may give another value each time",
        ),
        (format!("{one}, 'lake.text', key => 'id'"), (3, 0, 0), RAN),
        (format!("{}, 'my.a', filter => 'id < 99'", path("text.csv")), (0, 1, 0), RAN),
        (format!("{one}, 'my.a'"), (2, 0, 0), "as 6 tasks"),
        (format!("{one}, 'my.a', strategy => 'stream'"), (2, 0, 0), "as 6 tasks"),
        (format!("{one}, 'my.a', audit_rows => 10"), (2, 0, 0), "cannot share its snapshot"),
        (format!("{one}, 'other.a'"), (2, 0, 0), "is another server, database or login"),
    ] {
        let check = format!("SELECT * FROM reconcile_content({arguments})");
        let verdict = concord.row(&check).await;
        assert_eq!(verdict.counts(), counts, "{arguments}");
        assert_contains(&verdict["notes"], &[note]);
        let is_spread = note == RAN || note.ends_with("tasks");
        assert_eq!(verdict["notes"].contains(KEPT), !is_spread, "{arguments}");
    }

    // One of the writers has left deletion vectors.
    let sides = format!("{}, {}, key => 'id'", delta("deltalake/orders@v1"), delta("sail/orders"));
    let diff = format!("SELECT * FROM reconcile_diff({sides})");
    let expected = Concord::new().await.lines(&diff).await;
    assert!(!expected.is_empty());
    assert_eq!(concord.lines(&diff).await, expected);
    let verdict = concord.row(&format!("SELECT * FROM reconcile_content({sides})")).await;
    assert_contains(&verdict["notes"], &[RAN]);
    assert!(!verdict["notes"].contains(KEPT));

    // Files are read once, though they differ.
    let started = || cluster.tasks_started().iter().sum::<usize>();
    let before = started();
    concord.row(&format!("SELECT * FROM reconcile_content({one}, 'lake.years', {years})")).await;
    assert_eq!(started() - before, 8);

    // The executors' snapshots are later than the coordinator's, and the drill's than the scan's.
    let write = "DELETE FROM a ORDER BY id LIMIT 1";
    let writing = AfterWrite(cluster.client(&cluster.address), Arc::clone(&mariadb), write);
    let concord = coordinator_of(writing, &init).await;
    let verdict = concord.row(&format!("SELECT * FROM reconcile_content({one}, 'my.a')")).await;
    assert_eq!(&verdict["status"], "fail");
    assert!(verdict.int("missing") >= 2);
}
