//! A scheduler and two executors, each a process of its own.

mod access;
mod sides;

use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use concord_cluster::{Ballista, Credentials};
use concord_engine::EngineConfig;
use concord_error::ErrorKind;
use concord_federation::cluster::{self, Job, Messages};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use futures::future::BoxFuture;
use tempfile::TempDir;
use tokio::process::Child;

use crate::memory::watch_memory;
use crate::reconcile::endless_filter;
use crate::server::signal;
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
    /// Both ports of each.
    executor_addresses: Vec<String>,
    folder: TempDir,
    _scheduler: Child,
}

impl Cluster {
    /// Each executor runs one task at a time, so a job has more partitions than the cluster has cores.
    /// The members find their secret in their data folder, where the first of them makes it.
    async fn start(init: &str) -> Self {
        let (address, folder) = (format!("127.0.0.1:{}", closed_port()), TempDir::new().unwrap());
        std::fs::write(folder.path().join("init.sql"), init).unwrap();
        let scheduler = ["scheduler", "--listen", &address, "--executor-timeout=8s"];
        let _scheduler = start_member(&folder, "scheduler", &scheduler);
        let mut cluster = Self {
            address,
            executors: Vec::new(),
            executor_addresses: Vec::new(),
            folder,
            _scheduler,
        };
        cluster.add_executor();
        cluster.add_executor();
        cluster.wait_for_executors().await;
        cluster
    }

    fn add_executor(&mut self) {
        let ports = [closed_port(), closed_port()];
        let listen = format!("--listen=127.0.0.1:{}", ports[0]);
        let task_port = format!("--task-port={}", ports[1]);
        let flags = ["--init=init.sql", "--tasks=1", "--memory-limit=8M", &listen, &task_port];
        let words = [&["executor", "--cluster", &self.address][..], &flags].concat();
        self.executors.push(start_member(&self.folder, &self.executors.len().to_string(), &words));
        self.executor_addresses.extend(ports.map(|port| format!("127.0.0.1:{port}")));
    }

    async fn wait_for_executors(&self) {
        let has_joined =
            |number: usize| self.log(&number.to_string()).contains("joined the cluster");
        let all_joined = async || (0..self.executors.len()).all(has_joined);
        eventually("the executors have joined", all_joined).await;
    }

    fn secret_file(&self) -> PathBuf {
        self.folder.path().join("concord/cluster.secret")
    }

    fn client(&self, address: &str) -> Ballista {
        Ballista::at(address, Credentials::read(&self.secret_file()).unwrap()).unwrap()
    }

    fn work_folders(&self) -> Vec<PathBuf> {
        let all = std::fs::read_dir(self.folder.path()).unwrap().map(|entry| entry.unwrap().path());
        all.filter(|path| path.to_str().unwrap().contains("concord-executor-")).collect()
    }

    /// How many jobs have files, summed over the executors.
    fn jobs_with_files(&self) -> usize {
        let jobs = |folder: PathBuf| std::fs::read_dir(folder.join("jobs")).unwrap().count();
        self.work_folders().into_iter().map(jobs).sum()
    }

    async fn wait_until_files_are_gone(&self) {
        eventually("the shuffle files are gone", async || self.jobs_with_files() == 0).await;
    }

    fn log(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    fn tasks_started(&self) -> [usize; 2] {
        ["0", "1"].map(|name| self.log(name).matches("starting a task").count())
    }

    async fn coordinator(&self, init: &str) -> Concord {
        coordinator_of(self.client(&self.address), init).await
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

/// Its log goes to the file `name`.
fn start_member(folder: &TempDir, name: &str, words: &[&str]) -> Child {
    let log = std::fs::File::create(folder.path().join(name)).unwrap();
    let mut command = concord_command();
    command.env("CONCORD_LOG", "warn,concord=info,ballista_executor=info");
    command.env("TMPDIR", folder.path()).env("XDG_DATA_HOME", folder.path());
    command.current_dir(folder.path()).args(words).stderr(log).spawn().unwrap()
}

fn write_secret(folder: &Path, name: &str, secret: &str) -> PathBuf {
    let path = folder.join(name);
    let file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
    file.unwrap().write_all(secret.as_bytes()).unwrap();
    path
}

/// A cluster that writes down the tasks that it is given.
#[derive(Debug)]
struct Recording(Ballista, Arc<Mutex<Vec<u8>>>);

impl cluster::Cluster for Recording {
    fn run(&self, job: Job) -> Messages {
        self.1.lock().unwrap().extend(job.tasks.concat());
        self.0.run(job)
    }

    fn settle(&self) -> BoxFuture<'_, ()> {
        self.0.settle()
    }
}

async fn coordinator_of(cluster: impl cluster::Cluster + 'static, init: &str) -> Concord {
    let cluster = Some(Arc::new(cluster) as _);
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

    // The next executor to start removes what the killed one has left, and one that is stopped
    // leaves nothing.
    let before = cluster.work_folders();
    cluster.add_executor();
    cluster.wait_for_executors().await;
    assert_eq!(before.iter().filter(|folder| folder.exists()).count(), 1);
    signal(&cluster.executors[2], "TERM").await;
    assert!(cluster.executors[2].wait().await.unwrap().success());
    assert_eq!(cluster.work_folders().len(), 1);
    cluster.wait_until_files_are_gone().await;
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
        (
            "'db.a', 'db.b', key => ['code'], mapping => 'amount + 7 = amount'".into(),
            (20, 6, 39_980),
            "as 2 tasks",
        ),
        ("'db.a', 'db.b', key => []".into(), (60, 46, 0), "as 2 tasks"),
        ("['db.a', 'db.b'], 'db.a', columns => ['code']".into(), (39_986, 0, 0), "as 6 tasks"),
        ("'db.a', 'my.b'".into(), (2, 0, 0), "executor (source \"my\" does not exist)"),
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

    let mode = |folder: PathBuf| folder.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(Vec::from_iter(cluster.work_folders().into_iter().map(mode)), [0o700; 2]);
    cluster.wait_until_files_are_gone().await;
}

#[tokio::test]
async fn executors_join_more_differing_rows_than_their_memory_holds() {
    let (cluster, folder) = (Cluster::start("").await, TempDir::new().unwrap());
    let [odd, even] = [1, 0].map(|first| {
        let path = folder.path().join(format!("{first}.parquet"));
        write_parquet(&path, (0..60_000).map(|n| first + 2 * n).collect());
        literal(path.to_str().unwrap())
    });
    let concord = cluster.coordinator("").await;
    let check = format!("SELECT * FROM reconcile_content({odd}, {even}, key => 'id')");
    let [first, second] =
        [0, 1].map(|at| watch_memory(cluster.executors[at].id().unwrap(), 100 << 20));
    let verdict = tokio::select! {
        verdict = concord.row(&check) => verdict,
        never = first => match never {},
        never = second => match never {},
    };
    assert_eq!(verdict.counts(), (60_000, 60_000, 0));
    assert_contains(&verdict["notes"], &["as 8 tasks"]);
}

#[tokio::test]
async fn the_command_line_joins_it_and_sends_it_no_secret() {
    let database = Database::with(Kind::Postgres, TABLES).await;
    let cluster = Cluster::start(&source(&database.url)).await;
    let proxy = Proxy::to(&format!("df://{}", cluster.address)).await;
    let script =
        source(&database.url) + "SELECT changed, notes FROM reconcile_content('db.a', 'db.b')";
    let secret = std::fs::read_to_string(cluster.secret_file()).unwrap();
    let copy = write_secret(cluster.folder.path(), "copy", secret.trim());
    let joining = ["--cluster", &proxy.url, "--cluster-secret-file", copy.to_str().unwrap()];
    let output = run_concord(&[&["sql", "--format=csv", "-c", &script][..], &joining].concat())
        .await
        .exits(0);
    assert_contains(&output.stdout, &["40,", "the cluster ran the scan"]);
    let sent = proxy.sent_text();
    assert!(sent.len() > 1000 && !sent.contains("\"source\"") && !sent.contains(secret.trim()));

    let tasks = Arc::default();
    let recording = Recording(cluster.client(&cluster.address), Arc::clone(&tasks));
    coordinator_of(recording, &script).await;
    let tasks = String::from_utf8(tasks.lock().unwrap().clone()).unwrap();
    assert_contains(&tasks, &["\"source\":\"db\""]);
    assert!(!tasks.contains(&database.password()));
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
    eventually("the job has files", async || cluster.jobs_with_files() > 0).await;
    run.cancel.cancel();
    assert_eq!(outcome.await.unwrap_err().kind, ErrorKind::Canceled);
    eventually("the queries have stopped", async || database.query(sleeping).await.is_empty())
        .await;
    assert!(cluster.tasks_started() != [0; 2]);
    cluster.wait_until_files_are_gone().await;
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
        coordinator_of(cluster.client(&format!("127.0.0.1:{}", closed_port())), &init).await,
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
    cluster.wait_until_files_are_gone().await;
    let refusal = async |words: &[&str]| {
        let mut command = concord_command();
        command.env("XDG_DATA_HOME", cluster.folder.path()).args(words);
        Output::of(command.spawn().unwrap()).await.exits(2).stderr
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
