//! The REST API and the console.
//!
//! 1. `guard` turns away other sites and large bodies, and `logins` finds the caller's session.
//! 2. `request` writes a request as SQL, and `report` runs that as a run of the history.
//! 3. `model` reads the run back from the history. So a reply, a later look at the same run and the
//!    page of `concord diff --format html` cannot disagree.

mod assets;
mod browse;
mod console;
mod csv;
mod failure;
mod guard;
mod logins;
mod metrics;
mod model;
mod objects;
mod openapi;
mod record;
mod report;
mod request;
mod runs;
mod schemas;
mod sql;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

pub use self::console::{CONSOLE_PATH, write_report};
pub use self::record::AuditRecord;
pub use self::report::Report;
use crate::Shared;
use crate::peer::Peer;

/// How long a client may take over its handshake, its headers or its body, or stay idle.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

/// What every request shares.
struct Api {
    shared: Arc<Shared>,
    logins: logins::Logins,
    metrics: metrics::Metrics,
}

pub async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let tls = shared.tls.as_ref().map(|tls| {
        let mut config = rustls::ServerConfig::clone(tls.acceptor.config());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        TlsAcceptor::from(Arc::new(config))
    });
    let (connections, router) = (TaskTracker::new(), router(&shared));
    while let Some(socket) = shared.accept(&listener).await {
        let peer = socket.0.clone();
        let (shared, router, tls) = (shared.clone(), router.clone(), tls.clone());
        connections.spawn(async move {
            let Some(tls) = tls else { return converse(socket, peer, router, &shared).await };
            let handshake = tokio::time::timeout(CLIENT_TIMEOUT, tls.accept(socket));
            if let Some(Ok(Ok(stream))) = shared.draining.run_until_cancelled(handshake).await {
                converse(stream, peer, router, &shared).await;
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

fn router(shared: &Arc<Shared>) -> Router {
    let metrics = metrics::Metrics::of(&shared.engine);
    let api = Arc::new(Api { shared: shared.clone(), logins: logins::Logins::default(), metrics });
    let for_users = Router::new()
        .route("/reconciliation/row-level", post(runs::row_level))
        .route("/reconciliation/column-level", post(runs::column_level))
        .route("/reconciliation/deep", post(runs::deep))
        .route("/reconciliation/checks/{check}", post(runs::check))
        .route("/reconciliation/monitors/{name}/runs", post(runs::run_monitor))
        .route("/reconciliation/runs", get(runs::list))
        .route("/reconciliation/runs/{id}", get(runs::show))
        .route("/reconciliation/runs/{id}/cancel", post(runs::cancel))
        .route("/reconciliation/runs/{id}/diff", get(csv::download))
        .route("/reconciliation/runs/{id}/report", get(console::download))
        .route("/reconciliation/tables", get(browse::tables))
        .route("/objects", get(objects::list).post(objects::save))
        .route("/sql", post(sql::statement))
        .route("/sql/script", post(sql::script))
        .route("/sql/csv", post(sql::download))
        .route("/sql/catalog", get(browse::catalog))
        .route("/metrics", get(metrics::scrape))
        .route_layer(from_fn_with_state(api.clone(), logins::require));
    for_users
        .route("/session", get(logins::show).post(logins::open).delete(logins::close))
        .route("/healthz", get(metrics::health))
        .route("/openapi.json", get(openapi::document))
        .merge(console::routes())
        .layer(from_fn_with_state(api.clone(), guard::around))
        .with_state(api)
}

/// Answers one client until it leaves or the server stops.
async fn converse<Stream>(stream: Stream, peer: Arc<Peer>, router: Router, shared: &Shared)
where
    Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(CLIENT_TIMEOUT);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if shared.draining.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        shared.aborting.run_until_cancelled(connection).await;
    }
}
