//! Reads a large table in ranges of its primary key on several connections, where an engine gives
//! a query only one core.
//!
//! Invariant: which range a row is in depends on its key alone. So the ranges may have snapshots of
//! their own, as shards do.

use concord_canon::{Kind, Value};
use concord_error::Result;
use concord_federation::{Condition, Disclosure, Holding, Pinned, RemoteQuery};
use futures::TryStreamExt;
use futures::future::join_all;

use super::conditions::{between, split_range};
use super::{KeyRange, Reach, Scheme};
use crate::bind::{Field, Fields};
use crate::side::{Part, PinnedPart, PinnedSide, cells_of};

const MAX_CONNECTIONS: usize = 4;
/// Below this, another login costs more than it saves.
const MIN_ROWS: u64 = 100_000;

/// Sets the parallel ranges of each part of a side that gains from them.
pub async fn open(
    side: &mut PinnedSide,
    scheme: &Scheme,
    fields: &Fields,
    range: KeyRange,
    holding: Holding,
) -> Result<()> {
    let is_throttled = side.side.sources().iter().any(|source| source.is_throttled());
    if !side.side.may_disclose(Disclosure::Key) || is_throttled {
        return Ok(());
    }
    for table in side.parts.iter_mut().filter(|table| !table.cx.is_dry_run()) {
        let query =
            table.query(Reach::Window).filter(|query| query.dialect.gains_from_parallel_ranges());
        let rows = table.part.estimated_rows().filter(|rows| *rows >= MIN_ROWS);
        let field = leading_key_field(&table.part, fields);
        let (Some(query), Some(rows), Some(field)) = (query, rows, field) else { continue };
        // One connection stays free, to see whether anybody waits for the table.
        let wanted = MAX_CONNECTIONS.min(query.source.max_connections - 1);
        let spares = join_all((1..wanted).map(|_| Pinned::spare(&query, holding))).await;
        if !table.slices.is_empty() {
            table.spares = spares.into_iter().flatten().collect();
            continue;
        }
        let mut connections = vec![table.connections.clone()];
        connections.extend(spares.into_iter().flatten());
        let pieces = connections.len();
        let ranges = match scheme.buckets.columns().first() {
            Some(first) if first.field == field => {
                split_range(range, pieces, scheme, fields, &table.part)
            }
            _ => split_text(table, &query, &fields[field], rows / pieces as u64, pieces).await?,
        };
        if ranges.len() > 1 {
            table.parallel_ranges = ranges.into_iter().zip(connections).collect();
        }
    }
    Ok(())
}

/// The field of the key that the part's primary key starts with.
fn leading_key_field(part: &Part, fields: &Fields) -> Option<usize> {
    let primary = part.table()?.indexes.iter().find(|index| index.primary)?;
    let is_first = |field: &Field| Some(&field.column(part).name) == primary.columns.first();
    fields.key.iter().copied().find(|at| is_first(&fields[*at]))
}

/// Cuts a text key after every `step` rows, at keys that the table has, in its own index's order.
async fn split_text(
    table: &PinnedPart,
    query: &RemoteQuery,
    field: &Field,
    step: u64,
    pieces: usize,
) -> Result<Vec<Condition>> {
    // An enum sorts by its numbers, and compares by its text.
    let is_text = |kind| matches!(kind, Kind::Text { length: Some(_), .. });
    let Some(key) = field.output(&table.part).filter(|key| is_text(key.column.ty.kind)) else {
        return Ok(Vec::new());
    };
    let mut cuts = Vec::<String>::new();
    for _ in 1..pieces {
        let after = cuts.last().map(|cut| field.mask.condition(format!("{} > {cut}", key.sql)));
        let mut next = query.selecting(vec![key.clone()]).filtered(after);
        next.order_by = Some(format!("{} ASC", key.sql));
        next.offset = step;
        next.limit = Some(1);
        let batches: Vec<_> = table.run(&next).try_collect().await?;
        let Some(batch) = batches.iter().find(|batch| batch.num_rows() > 0) else { break };
        let cells = cells_of(batch)?;
        // Other text may not compare with the column's character set.
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_graphic());
        let value = cells[0].value(0, &key.column.ty);
        let cut = query.dialect.literal(&value, &key.column.ty).filter(|cut| cut.starts_with('\''));
        match (value, cut) {
            (Value::Text(text), Some(cut)) if is_plain(&text) => cuts.push(cut),
            _ => break,
        }
    }
    Ok(between(&key.sql, &cuts, field.mask))
}
