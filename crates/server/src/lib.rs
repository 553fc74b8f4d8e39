//! The Postgres, Arrow Flight SQL and HTTP front ends: thin adapters over a session of the engine.

pub mod accounts;
mod flight;
mod handles;
mod http;
mod logins;
mod peer;
mod postgres;
mod sockets;
mod throttle;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use concord_engine::{Engine, Session, Statement};
use concord_error::{Error, ErrorKind, Result, error};
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::peer::{PeerStream, is_local};
use crate::sockets::Sockets;
use crate::throttle::Throttle;

pub use http::{AuditRecord, CONSOLE_PATH, Report, write_report};
pub use tls::Tls;

/// How long stopped statements get to tell their clients.
const ABORT_GRACE: Duration = Duration::from_secs(2);

pub struct ServerConfig {
    pub postgres_address: String,
    pub flight_address: String,
    pub http_address: String,
    /// Where people reach the HTTP port, if that is not its own address.
    pub public_url: Option<String>,
    pub tls: Option<Tls>,
    /// Over all protocols together.
    pub max_connections: usize,
}

pub struct Server {
    postgres: TcpListener,
    flight: TcpListener,
    http: TcpListener,
    shared: Arc<Shared>,
}

/// What every connection of any protocol shares.
struct Shared {
    engine: Arc<Engine>,
    tls: Option<Tls>,
    connections: Arc<Semaphore>,
    max_connections: usize,
    sockets: Sockets,
    throttle: Throttle,
    /// No new work is taken.
    draining: CancellationToken,
    /// The work in hand is stopped.
    aborting: CancellationToken,
}

impl Server {
    /// Takes the ports. Clients wait until [`Self::run`].
    pub async fn bind(engine: Arc<Engine>, config: ServerConfig) -> Result<Self> {
        let postgres = listen(&config.postgres_address, &engine).await?;
        let flight = listen(&config.flight_address, &engine).await?;
        let http = listen(&config.http_address, &engine).await?;
        let shared = Shared {
            engine,
            tls: config.tls,
            connections: Arc::new(Semaphore::new(config.max_connections)),
            max_connections: config.max_connections,
            sockets: Sockets::within_descriptor_limit(),
            throttle: Throttle::default(),
            draining: CancellationToken::new(),
            aborting: CancellationToken::new(),
        };
        let server = Self { postgres, flight, http, shared: Arc::new(shared) };
        let origin = config.public_url.map_or_else(|| server.reachable_origin(), Ok)?;
        server.shared.engine.link_alerts_to(format!("{origin}{CONSOLE_PATH}"));
        Ok(server)
    }

    /// The HTTP port's URL, with the machine's name in place of an address that means any.
    fn reachable_origin(&self) -> Result<String> {
        let address = self.http.local_addr()?;
        if !address.ip().is_unspecified() {
            return Ok(format!("{}://{address}", self.http_scheme()));
        }
        let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
        let name = name.as_deref().map_or("localhost", str::trim);
        Ok(format!("{}://{name}:{}", self.http_scheme(), address.port()))
    }

    fn http_scheme(&self) -> &'static str {
        if self.shared.tls.is_some() { "https" } else { "http" }
    }

    pub fn console_url(&self) -> Result<String> {
        Ok(format!("{}://{}{CONSOLE_PATH}", self.http_scheme(), self.http.local_addr()?))
    }

    /// Serves until a signal comes. Statements and monitor runs may then go on until they end, the
    /// drain timeout passes, or a second signal comes.
    pub async fn run(self, mut signaled: impl AsyncFnMut(), drain_timeout: Duration) -> Result<()> {
        let Self { postgres, flight, http, shared } = self;
        let http_address = http.local_addr()?;
        let (postgres_address, flight_address) = (postgres.local_addr()?, flight.local_addr()?);
        let (tls, logins) = (shared.tls.is_some(), shared.engine.has_users());
        let postgres = tokio::spawn(postgres::serve(postgres, shared.clone()));
        let flight = tokio::spawn(flight::serve(flight, shared.clone())?);
        let http = tokio::spawn(http::serve(http, shared.clone()));
        info!(pg = %postgres_address, flight = %flight_address, http = %http_address, tls, logins, "ready");
        signaled().await;
        info!("draining");
        shared.draining.cancel();
        let monitors = shared.aborting.run_until_cancelled(shared.engine.drain_monitors());
        let abort = async {
            let _ = tokio::time::timeout(drain_timeout, signaled()).await;
            warn!("stopping the statements that still run");
            shared.aborting.cancel();
            tokio::time::sleep(ABORT_GRACE).await;
        };
        tokio::select! {
            _ = async { tokio::join!(monitors, postgres, flight, http) } => {}
            () = abort => {}
        }
        Ok(())
    }
}

async fn listen(address: &str, engine: &Engine) -> Result<TcpListener> {
    let failed = |cause| error!(Io, "could not listen on {address}: {cause}");
    let addresses: Vec<_> = tokio::net::lookup_host(address).await.map_err(failed)?.collect();
    if !engine.has_users() && !addresses.iter().all(is_local) {
        return Err(error!(
            PermissionDenied,
            "will not listen on {address} while no user is defined"
        )
        .with_detail("Without users, only the account that runs the server can connect.")
        .with_hint("Add CREATE USER name PASSWORD '…' ROLE admin to the --init file."));
    }
    TcpListener::bind(&addresses[..]).await.map_err(failed)
}

impl Shared {
    /// The next client, or `None` once the server drains.
    async fn accept(&self, listener: &TcpListener) -> Option<PeerStream> {
        loop {
            match self.draining.run_until_cancelled(listener.accept()).await? {
                Ok((socket, address)) => {
                    // Without this a reply is only slower.
                    let _ = socket.set_nodelay(true);
                    let stream = PeerStream::new(socket, address);
                    self.draining.run_until_cancelled(self.sockets.add(&stream.0)).await?;
                    return Some(stream);
                }
                Err(cause) => {
                    warn!(%cause, "could not accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    fn admit(&self) -> Result<OwnedSemaphorePermit> {
        self.connections.clone().try_acquire_owned().map_err(|_| {
            error!(TooManyConnections, "too many connections")
                .with_detail(format!("The limit is {}.", self.max_connections))
                .with_hint("--max-connections raises it.")
        })
    }
}

/// Logs that a statement has ended: never its text, nor a message that might quote a value.
fn log_statement(session: &Session, started_at: Instant, outcome: Result<u64, &Error>) {
    let (id, user) = (session.id(), session.user());
    let duration_ms = started_at.elapsed().as_millis() as u64;
    match outcome {
        Ok(rows) => tracing::debug!(session = id, user, duration_ms, rows, "statement finished"),
        Err(error) if error.kind == ErrorKind::Internal => {
            tracing::error!(session = id, user, duration_ms, %error, "statement met a fault");
        }
        Err(error) => {
            info!(
                session = id,
                user,
                duration_ms,
                sqlstate = error.kind.sqlstate(),
                "statement failed"
            );
        }
    }
}

/// The statement of a text that may hold only one.
async fn parse_one(session: &Session, sql: &str) -> Result<Option<Statement>> {
    let mut statements = session.parse(sql).await?;
    if statements.len() > 1 {
        return Err(error!(Syntax, "cannot insert multiple commands into a prepared statement"));
    }
    Ok(statements.pop())
}

fn arrow_failure(cause: arrow::error::ArrowError) -> Error {
    error!(InvalidData, "{cause}")
}

/// Casts, and fails where Arrow's own default would give NULL.
fn cast(
    array: &dyn arrow::array::Array,
    to: &arrow::datatypes::DataType,
) -> Result<arrow::array::ArrayRef> {
    let options = arrow::compute::CastOptions { safe: false, ..Default::default() };
    arrow::compute::cast_with_options(array, to, &options).map_err(arrow_failure)
}
