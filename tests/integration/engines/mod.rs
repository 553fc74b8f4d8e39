//! What is particular to ClickHouse and Trino. Their types are in the conformance suite.

mod clickhouse;
mod trino;

use std::sync::Arc;

use concord_connectors::texts;
use concord_federation::{Lease, Source};

use crate::support::eventually;

/// Gives up a statement once `is_running` has seen it, and waits until it has left the server.
async fn a_statement_is_cancelled(
    source: &Arc<Source>,
    sql: &str,
    is_running: impl AsyncFn() -> bool,
) {
    let mut lease = Lease::take(source).await.unwrap();
    tokio::select! {
        ended = texts(lease.query(sql)) => panic!("the statement ended: {ended:?}"),
        () = eventually("the statement runs", async || is_running().await) => {}
    }
    lease.release().await;
    eventually("the statement has gone", async || !is_running().await).await;
}
