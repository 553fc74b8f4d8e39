//! A scheduler and two executors, each a process of its own.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use concord_cluster::Ballista;
use concord_engine::EngineConfig;
use concord_error::ErrorKind;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use tempfile::TempDir;
use tokio::process::Child;

use crate::reconcile::endless_filter;
use crate::support::{
    Concord, Database, Kind, Output, Proxy, assert_contains, closed_port, concord_command,
    eventually, literal, run_concord,
};

const TABLES: &str = "CREATE TABLE a (id int PRIMARY KEY, code text, amount numeric(12,2));
    INSERT INTO a SELECT n, 'K-' || n, n / 4.0 FROM generate_series(1, 40000) n;
    CREATE TABLE b (LIKE a INCLUDING ALL);
    INSERT INTO b SELECT n, 'K-' || n, n / 4.0 + (n % 1000 = 1)::int FROM generate_series(1, 40007) n
      WHERE n % 2000 <> 2;
    ANALYZE";
const PLANTED: (i64, i64, i64) = (20, 6, 40);

struct Cluster {
    address: String,
    executors: Vec<Child>,
    folder: TempDir,
    _scheduler: Child,
}

impl Cluster {
    /// Each executor runs one task at a time, so a job has more partitions than the cluster has cores.
    async fn start(init: &str) -> Self {
        let (address, folder) = (format!("127.0.0.1:{}", closed_port()), TempDir::new().unwrap());
        std::fs::write(folder.path().join("init.sql"), init).unwrap();
        let member = |name: &str, words: &[&str]| {
            let log = std::fs::File::create(folder.path().join(name)).unwrap();
            let mut command = concord_command();
            command
                .env("CONCORD_LOG", "warn,concord=info,ballista_executor=info")
                .env("TMPDIR", folder.path());
            command.current_dir(folder.path()).args(words).stderr(log).spawn().unwrap()
        };
        let _scheduler =
            member("scheduler", &["scheduler", "--listen", &address, "--executor-timeout=8s"]);
        let executor = |name| {
            let ports = [
                format!("--listen=127.0.0.1:{}", closed_port()),
                format!("--task-port={}", closed_port()),
            ];
            member(
                name,
                &[
                    "executor",
                    "--cluster",
                    &address,
                    "--init=init.sql",
                    "--tasks=1",
                    &ports[0],
                    &ports[1],
                ],
            )
        };
        let executors = ["0", "1"].map(executor).into();
        let cluster = Self { address, executors, folder, _scheduler };
        let has_joined = |name| cluster.log(name).contains("registration succeed");
        eventually("the executors have joined", async || has_joined("0") && has_joined("1")).await;
        cluster
    }

    fn log(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    fn tasks_started(&self) -> [usize; 2] {
        ["0", "1"].map(|name| self.log(name).matches("starting a task").count())
    }

    async fn coordinator(&self, init: &str) -> Concord {
        coordinator_at(&self.address, init).await
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for name in ["scheduler", "0", "1"] {
                eprintln!("The log of {name}:\n{}", self.log(name));
            }
        }
    }
}

async fn coordinator_at(address: &str, init: &str) -> Concord {
    let cluster = Some(Arc::new(Ballista::at(address).unwrap()) as _);
    let concord = Concord::open(EngineConfig { cluster, ..EngineConfig::default() }).await;
    concord.execute(init).await;
    concord
}

fn source(url: &str) -> String {
    format!("CREATE SOURCE db FROM {} WITH (max_connections = 10);", literal(url))
}

#[tokio::test]
async fn a_deep_diff_is_exact_though_an_executor_is_killed_half_way() {
    let database = Database::with(Kind::Postgres, TABLES).await;
    let (init, alone) = (source(&database.url), Concord::over(&[("db", &database)]).await);
    // A task that reads one of these rows waits for as long as the test holds the lock.
    let gate = "id NOT BETWEEN 15000 AND 25000 OR pg_advisory_xact_lock_shared(1) IS NOT NULL";
    let diff = format!("SELECT * FROM reconcile_diff('db.a', 'db.b', target_filter => '{gate}')");
    let expected = alone.lines(&diff).await;
    assert_eq!(expected.len() as i64, PLANTED.0 + PLANTED.1 + PLANTED.2);

    let mut cluster = Cluster::start(&init).await;
    // The coordinator's own queries go past the gate.
    let concord = cluster
        .coordinator(&source(&format!("{}?application_name=coordinator", database.url)))
        .await;
    let diff =
        diff.replace(" OR ", " OR current_setting(''application_name'') = ''coordinator'' OR ");
    database.execute("SELECT pg_advisory_lock(1)").await;
    let (found, ()) = tokio::join!(concord.lines(&diff), async {
        let waiting = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted
                       AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
        eventually("both executors are in a task", async || {
            database.query(waiting).await.len() == 2
        })
        .await;
        let started = cluster.tasks_started();
        assert!(started[0] + started[1] > 2, "some tasks must be done: {started:?}");
        cluster.executors[usize::from(started[1] > started[0])].kill().await.unwrap();
        database.execute("SELECT pg_advisory_unlock(1)").await;
    });
    assert_eq!(found, expected);
}

#[tokio::test]
async fn every_kind_of_side_gives_the_answer_of_one_machine() {
    let (database, folder) =
        (Database::with(Kind::Postgres, TABLES).await, TempDir::new().unwrap());
    let copy = "CREATE TABLE b (id int PRIMARY KEY, code text, amount decimal(12,2));
                INSERT INTO b SELECT seq, concat('K-', seq), seq / 4 FROM seq_3_to_40000; ANALYZE TABLE b";
    let (mariadb, proxy) = (Database::with(Kind::Mysql, copy).await, Proxy::plain(&database).await);
    let [one, other] = ["one.parquet", "other.parquet"].map(|name| folder.path().join(name));
    write_parquet(&one, (1..=40_000).collect());
    write_parquet(&other, (5..=40_002).rev().chain([9]).collect());
    let [one, other] = [one, other].map(|path| literal(path.to_str().unwrap()));

    let init = source(&proxy.url) + &format!("CREATE SOURCE my FROM {}", literal(&mariadb.url));
    let cluster = Cluster::start(&source(&proxy.url)).await;
    let (concord, alone) = (
        cluster.coordinator(&init).await,
        Concord::over(&[("db", &database), ("my", &mariadb)]).await,
    );
    for (arguments, counts, note) in [
        ("'db.a', 'db.b'".into(), PLANTED, "as 8 tasks"),
        ("'db.a', 'db.a'".into(), (0, 0, 0), "as 8 tasks"),
        ("'db.a', 'db.b', strategy => 'stream'".into(), PLANTED, "as 8 tasks"),
        (
            "'db.a', 'db.b', key => ['code'], tolerance => ['amount = 1']".into(),
            (20, 6, 0),
            "as 2 tasks",
        ),
        ("'db.a', 'db.b', key => []".into(), (60, 46, 0), "as 2 tasks"),
        ("['db.a', 'db.b'], 'db.a', columns => ['code']".into(), (39_986, 0, 0), "as 6 tasks"),
        ("'db.a', 'my.b'".into(), (2, 0, 0), "my.b, cannot share its snapshot"),
        (format!("{one}, {other}, key => ['id']"), (4, 3, 0), "as 8 tasks"),
        (format!("{other}, 'db.a', columns => ['code']"), (3, 4, 0), "as 12 tasks"),
    ] {
        let check = format!("SELECT * FROM reconcile_content({arguments})");
        let [spread, local] = [concord.row(&check).await, alone.row(&check).await];
        assert_eq!([spread.counts(), local.counts()], [counts; 2], "{arguments}");
        for column in ["source_rows", "target_rows", "summary", "values_read"] {
            assert_eq!(spread[column], local[column], "{arguments}");
        }
        assert_contains(&spread["notes"], &[note]);
    }
    assert!(cluster.tasks_started().iter().all(|tasks| *tasks > 0));
    assert!(proxy.most_connections() <= 10);
}

#[tokio::test]
async fn the_command_line_joins_it_and_sends_it_no_secret() {
    let database = Database::with(Kind::Postgres, TABLES).await;
    let cluster = Cluster::start(&source(&database.url)).await;
    let proxy = Proxy::to(&format!("df://{}", cluster.address)).await;
    let script =
        source(&database.url) + "SELECT changed, notes FROM reconcile_content('db.a', 'db.b')";
    let output = run_concord(&["sql", "--cluster", &proxy.url, "--format=csv", "-c", &script])
        .await
        .exits(0);
    assert_contains(&output.stdout, &["40,", "the cluster ran the scan"]);
    assert_contains(&proxy.sent_text(), &["\"source\":\"db\""]);
    assert!(!proxy.sent_text().contains(&database.password()));
}

#[tokio::test]
async fn a_cancel_reaches_the_queries_of_the_executors() {
    let database = Database::with(Kind::Postgres, TABLES).await;
    let cluster = Cluster::start(&source(&database.url)).await;
    let concord = cluster.coordinator(&source(&database.url)).await;
    let filter = endless_filter(Kind::Postgres);
    let check = format!(
        "SELECT * FROM reconcile_content('db.a', 'db.b', key => ['code'], filter => '{filter}')"
    );
    let sleeping = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    let run = Arc::new(concord.session.new_run());
    let mut outcome = std::pin::pin!(concord.run(&check, run.clone()));
    tokio::select! {
        early = &mut outcome => panic!("the check ended by itself: {early:?}"),
        () = eventually("a task runs", async || !database.query(sleeping).await.is_empty()) => {}
    }
    run.cancel.cancel();
    assert_eq!(outcome.await.unwrap_err().kind, ErrorKind::Canceled);
    eventually("the queries have stopped", async || database.query(sleeping).await.is_empty())
        .await;
    assert!(cluster.tasks_started() != [0; 2]);
}

#[tokio::test]
async fn what_is_set_up_wrongly_is_a_clear_error() {
    let (database, twin) = (
        Database::with(Kind::Postgres, TABLES).await,
        Database::with(Kind::Postgres, TABLES).await,
    );
    let as_reader = format!("{}?options=-crole%3Dpg_read_all_data", database.url);
    let cluster =
        Cluster::start(&(source(&twin.url) + &source(&as_reader).replace(" db ", " own "))).await;
    let init = source(&database.url)
        + &source(&database.url).replace(" db ", " other ")
        + &source(&database.url).replace(" db ", " own ");
    let (concord, lost) = (
        cluster.coordinator(&init).await,
        coordinator_at(&format!("127.0.0.1:{}", closed_port()), &init).await,
    );
    for (concord, name, told) in [
        (&concord, "db", "snapshot from a different database"),
        (&concord, "other", "on an executor: source \"other\" does not exist"),
        (&concord, "own", "the login is pg_read_all_data"),
        (&lost, "db", "cannot reach the scheduler"),
    ] {
        let error = concord
            .error(&format!("SELECT * FROM reconcile_content('{name}.a', '{name}.b')"))
            .await;
        assert_contains(&error.message, &[told]);
    }
    let refusal = async |words: &[&str]| {
        Output::of(concord_command().args(words).spawn().unwrap()).await.exits(2).stderr
    };
    assert_contains(
        &refusal(&["scheduler", "--listen", &cluster.address]).await,
        &["cannot listen"],
    );
    assert_contains(&refusal(&["scheduler", "--listen=0.0.0.0:0"]).await, &["--advertise"]);
    assert_contains(
        &refusal(&["sql", "--cluster=ftp://x", "-c", "SELECT 1"]).await,
        &["--cluster must be"],
    );
}

fn write_parquet(path: &Path, ids: Vec<i64>) {
    let codes = StringArray::from_iter_values(ids.iter().map(|id| format!("K-{id}")));
    let columns: [(_, ArrayRef); 2] =
        [("id", Arc::new(Int64Array::from(ids))), ("code", Arc::new(codes))];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let groups = WriterProperties::builder().set_max_row_group_row_count(Some(3000)).build();
    let file = std::fs::File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(groups)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}
