//! What the tests share: scratch databases, Concord in this process and as a program, and a proxy.

mod accounts;
mod binary;
mod clickhouse;
mod concord;
mod database;
mod proxy;
mod row;
mod warehouse;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

pub use accounts::{hand_over, is_root, unprivileged};
pub use binary::{Output, concord_command, run_concord};
pub use clickhouse::ClickHouse;
pub use concord::Concord;
pub use database::{Database, Kind};
pub use proxy::{Mishap, Proxy};
pub use row::Row;
pub use warehouse::{Warehouse, open_source, source_texts};

/// How long a test waits for what must happen. Only a failing test, or a very busy machine, needs it.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A variable that a service of `tests/run` provides. A missing service fails the test.
pub fn service_variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run the tests with tests/run"))
}

pub fn repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// `text` as a string literal of Concord's SQL.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A loopback port on which nothing listens, for a server to take or to stand for an unreachable host.
///
/// No two calls give the same one, and neither the system nor `tests/services.sh` hands it out.
pub fn closed_port() -> u16 {
    const PORTS: std::ops::Range<u32> = 10_000..15_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| rand::random_range(PORTS).into());
    loop {
        let port = PORTS.start + NEXT.fetch_add(1, Ordering::Relaxed) % PORTS.len() as u32;
        if std::net::TcpListener::bind(("127.0.0.1", port as u16)).is_ok() {
            return port as u16;
        }
    }
}

/// Waits until `condition` holds, and fails the test if it never does.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !condition().await {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Fails unless `text` holds every one of `parts`.
#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
