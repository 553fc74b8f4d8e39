//! What plain SQL leaves to the sources, and that the answers are PostgreSQL's all the same.

mod egress;
mod keys;
mod shapes;
mod tpch;

use std::sync::LazyLock;

use regex::Regex;

use crate::support::{Concord, Row};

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

/// Whether Concord's rows are PostgreSQL's, in the same order. The two print values differently.
fn same_rows(found: &[Row], expected: &[Row]) -> Result<(), String> {
    let [found, expected] = [found, expected].map(|rows| {
        let cells = |row: &Row| row.cells.iter().map(|cell| cell.as_deref().map(plain)).collect();
        rows.iter().map(cells).collect::<Vec<Vec<_>>>()
    });
    match (0..found.len().max(expected.len())).find(|at| found.get(*at) != expected.get(*at)) {
        Some(at) => Err(format!("row {at} is {:?}, not {:?}", found.get(at), expected.get(at))),
        None => Ok(()),
    }
}

/// A cell without padding, trailing zeros or the mark of UTC.
fn plain(cell: &str) -> String {
    static RESPELLINGS: LazyLock<[(Regex, &str); 5]> = LazyLock::new(|| {
        [
            (r" +$", ""),
            (r"^(\d{4}-\d\d-\d\d)[T ]([\d:.]+)(Z|\+00|\+00:00)?$", "$1 $2"),
            (r"^([-\d :]+\.\d*?)0*$", "$1"),
            (r"^([-\d :]+)\.$", "$1"),
            (r"^(t)rue$|^(f)alse$", "$1$2"),
        ]
        .map(|(pattern, spelling)| (Regex::new(pattern).unwrap(), spelling))
    });
    let respell = |cell: String, (pattern, spelling): &(Regex, &str)| {
        pattern.replace(&cell, *spelling).into_owned()
    };
    RESPELLINGS.iter().fold(cell.to_owned(), respell)
}
