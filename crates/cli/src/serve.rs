//! `concord serve`: the server's flags, its start and its stop.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use concord_engine::{Engine, EngineConfig, Outcome};
use concord_error::{Result, error};
use concord_server::{Server, ServerConfig, Tls};
use futures::TryStreamExt;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::info;
use tracing_subscriber::EnvFilter;

const SIGXFSZ: i32 = 25;

#[derive(clap::Args)]
pub struct Arguments {
    /// A SQL script to run at each start; what it creates replaces what is saved
    #[arg(long, value_name = "FILE")]
    init: Option<PathBuf>,
    /// Where to listen for Postgres clients
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:5439")]
    pg: String,
    /// Where to listen for Arrow Flight clients
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50051")]
    flight: String,
    /// Where to serve the REST API and the console
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8439")]
    http: String,
    /// Where people reach the HTTP port, such as https://concord.example.com; alerts link there
    #[arg(long, value_name = "URL", value_parser = origin)]
    public_url: Option<String>,
    /// A certificate chain in PEM; with it, every port takes only TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The most clients at one time, over all ports
    #[arg(long, value_name = "COUNT", default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,
    /// How long statements and monitor runs may go on after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "25s", value_parser = humantime::parse_duration)]
    drain_timeout: Duration,
    /// The form of the log on stderr; CONCORD_LOG sets its level
    #[arg(long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    log_format: String,
}

/// Reads `--public-url`. The console's paths start at the root, so the URL can have none.
fn origin(url: &str) -> Result<String, &'static str> {
    let url = url.trim_end_matches('/');
    let host = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"));
    let is_in_host = |c: char| c.is_alphanumeric() || ".-_:[]".contains(c);
    match host {
        Some(host) if host.chars().all(is_in_host) => Ok(url.into()),
        _ => Err("write http:// or https://, a host, and any port, with no path"),
    }
}

pub async fn run(arguments: Arguments, mut config: EngineConfig) -> Result<()> {
    config.state = Some(config.state.map_or_else(default_state, Ok)?);
    serve(arguments, config, "", |_| Ok(())).await
}

/// Serves until a signal comes. `set_up` is SQL that runs before the `--init` script, and `ready`
/// is given the console's URL.
pub async fn serve(
    arguments: Arguments,
    config: EngineConfig,
    set_up: &str,
    ready: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    start_log(arguments.log_format == "json");
    let mut stop = Stop::listen()?;
    // A write past a limit on the size of files must fail, as on a full disk, and not end the process.
    let _too_large = signal(SignalKind::from_raw(SIGXFSZ))?;
    let files = arguments.tls_cert.as_ref().zip(arguments.tls_key.as_ref());
    let tls = files.map(|(certificate, key)| Tls::load(certificate, key)).transpose()?;
    let state = config.state.as_deref().unwrap_or(Path::new("(memory)"));
    let memory_limit_bytes = config.memory_limit_bytes.or_else(default_memory_limit);
    let version = env!("CARGO_PKG_VERSION");
    info!(version, state = %state.display(), memory_limit_bytes, "starting");
    let engine = Engine::open(EngineConfig { memory_limit_bytes, ..config }).await?;
    let served = async {
        run_script(&engine, set_up).await?;
        if let Some(path) = &arguments.init {
            let script = async { run_script(&engine, &crate::sql::read_script(path)?).await };
            tokio::select! {
                done = script => done.map_err(|error| error.within(path.display()))?,
                () = stop.signaled() => return Ok(()),
            }
        }
        let config = ServerConfig {
            postgres_address: arguments.pg,
            flight_address: arguments.flight,
            http_address: arguments.http,
            public_url: arguments.public_url,
            tls,
            max_connections: arguments.max_connections as usize,
        };
        let server = Server::bind(engine.clone(), config).await?;
        engine.start_scheduler();
        ready(&server.console_url()?)?;
        server.run(async || stop.signaled().await, arguments.drain_timeout).await
    };
    let served = served.await;
    engine.shutdown().await;
    served.inspect(|()| info!("stopped"))
}

pub struct Stop([Signal; 2]);

impl Stop {
    pub fn listen() -> Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn signaled(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

pub fn start_log(as_json: bool) {
    let filter =
        EnvFilter::try_from_env("CONCORD_LOG").unwrap_or_else(|_| "warn,concord=info".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    if as_json {
        log.json().flatten_event(true).init();
    } else {
        log.with_ansi(std::io::stderr().is_terminal()).init();
    }
}

/// The store of a server that is given no `--state`.
pub fn default_state() -> Result<PathBuf> {
    let folder = dirs::data_dir().ok_or_else(|| {
        error!(InvalidArgument, "could not find your data folder")
            .with_hint("Name the store with --state.")
    })?;
    Ok(folder.join("concord").join("concord.db"))
}

/// Half of the machine's memory, or of its container's, so that one query cannot end the server.
fn default_memory_limit() -> Option<usize> {
    let number = |text: &str| text.split_whitespace().next()?.parse::<usize>().ok();
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let machine = read("/proc/meminfo").strip_prefix("MemTotal:").and_then(number);
    let containers = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let containers = containers.into_iter().filter_map(|path| number(&read(path)));
    containers.chain(machine.map(|kilobytes| kilobytes << 10)).min().map(|bytes| bytes / 2)
}

pub async fn run_script(engine: &Arc<Engine>, script: &str) -> Result<()> {
    let session = engine.init_session();
    for (statement, number) in concord_engine::parse(script)?.iter().zip(1..) {
        let context = Arc::new(session.new_run());
        let run = async {
            match session.execute(statement, context.clone()).await? {
                Outcome::Rows(rows) => rows.try_for_each(|_| async { Ok(()) }).await,
                Outcome::Done { .. } => Ok(()),
            }
        };
        run.await.map_err(|error| error.within(format_args!("statement {number}")))?;
        for notice in context.take_notices() {
            info!(statement = number, notice, "notice from the init script");
        }
    }
    Ok(())
}
