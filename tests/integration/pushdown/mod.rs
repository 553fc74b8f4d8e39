//! What plain SQL leaves to the sources, and that the answers are PostgreSQL's all the same.

mod egress;
mod keys;

use std::sync::LazyLock;

use regex::Regex;

use crate::support::Concord;

/// A query that a source ran.
#[derive(Debug)]
struct Fetch {
    source: String,
    rows: usize,
}

/// Runs a query, and gives what it fetched from each source.
async fn fetches(concord: &Concord, sql: &str) -> Vec<Fetch> {
    static LOGGED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"RemoteQuery: (\w+): .*\[rows=(\d+), bytes=").unwrap());
    let plan = concord.lines(&format!("EXPLAIN ANALYZE {sql}")).await.join("\n");
    let fetch = |found: regex::Captures<'_>| Fetch {
        source: found[1].into(),
        rows: found[2].parse().unwrap(),
    };
    LOGGED.captures_iter(&plan).map(fetch).collect()
}
