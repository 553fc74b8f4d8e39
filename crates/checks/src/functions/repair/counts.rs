//! Asks a database how many rows meet each of many conditions.

use concord_canon::Kind;
use concord_connectors::texts;
use concord_error::{Result, error};
use concord_federation::{Disclosure, Lease, Output, RemoteQuery};

/// How many counts are asked for in one query.
const COUNTS_IN_A_QUERY: usize = 100;

/// The value of each of `subqueries`, which are counts, on the source of `like`.
pub async fn fetch(like: &RemoteQuery, subqueries: &[String]) -> Result<Vec<u64>> {
    let mut counts = Vec::new();
    if subqueries.is_empty() {
        return Ok(counts);
    }
    let mut query = like.selecting(Vec::new());
    query.from.clear();
    query.filters.clear();
    let mut lease = Lease::take(&query.source).await?;
    for chunk in subqueries.chunks(COUNTS_IN_A_QUERY) {
        let output =
            |sql: &String| Output::computed(sql.clone(), Kind::BIGINT, Disclosure::Summary);
        query.outputs = chunk.iter().map(output).collect();
        let statement = query.statement();
        let row = texts(lease.run(&statement)).await?.pop().unwrap_or_default();
        for at in 0..chunk.len() {
            let count = row.get(at).and_then(|cell| cell.as_ref()?.parse::<u64>().ok());
            counts.push(count.ok_or_else(|| error!(Source, "the source did not send a count"))?);
        }
    }
    lease.release().await;
    Ok(counts)
}
