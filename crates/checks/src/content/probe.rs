//! Small questions to one side, outside the check's own snapshots: a few rows, or a few counts.
//!
//! Their answers choose a key or word a finding. No verdict rests on them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use concord_canon::{Kind, Reading, Value};
use concord_connectors::batch_bytes;
use concord_error::{Result, error};
use concord_federation::{Abilities, Disclosure, Output, RemoteQuery};
use futures::TryStreamExt;

use crate::bind::Comparison;
use crate::read::{Reach, position};
use crate::side::{Part, PinnedSide, RowRequest, Side, cells_of};

/// The first rows end early once they have taken this much.
const MAX_FIRST_BYTES: usize = 8 << 20;

/// Takes a batch of a part's rows, with a column for each field that was asked for.
pub type Visit<'a> = &'a mut (dyn FnMut(&Arc<Part>, &RecordBatch) -> Result<()> + Send);

/// Reads some fields of a side's rows, or with `limit` of its first rows. Gives whether those were
/// all the rows that it has.
pub async fn read_rows(
    comparison: &Comparison,
    side: &Arc<Side>,
    fields: &[usize],
    limit: Option<u64>,
    visit: Visit<'_>,
) -> Result<bool> {
    let mut pinned = PinnedSide::pin_briefly(&comparison.cx, side).await?;
    let mut rows_left = limit.unwrap_or(u64::MAX);
    let mut bytes_left = limit.map_or(usize::MAX, |_| MAX_FIRST_BYTES);
    for table in &pinned.parts {
        if rows_left == 0 || bytes_left == 0 {
            break;
        }
        let request =
            RowRequest::new(comparison.fields.columns(fields, side.role), Disclosure::Value);
        let mut batches = table.rows(RowRequest { limit: limit.map(|_| rows_left), ..request });
        while let Some(batch) = batches.try_next().await? {
            let rows = rows_left.min(batch.num_rows() as u64);
            visit(&table.part, &batch.slice(0, rows as usize))?;
            rows_left -= rows;
            bytes_left = bytes_left.saturating_sub(batch_bytes(&batch));
            // A query with a limit is read to its end, which keeps its connection fit for use.
            if bytes_left == 0 || (rows_left == 0 && table.part.pushable().is_none()) {
                break;
            }
            tokio::task::yield_now().await;
        }
    }
    pinned.release().await;
    Ok(rows_left > 0 && bytes_left > 0)
}

/// Whether every part of a side is on a server that can count its rows by itself.
pub fn can_count(side: &Side) -> bool {
    side.parts.iter().all(|part| part.pushable().is_some() && part.is_on_a_server())
}

/// Has the sources of a side count, in one scan, its rows and then those that meet each condition.
/// `conditions` has the SQL for each part. With `limit`, only the first rows of each part count.
pub async fn count_rows(
    comparison: &Comparison,
    side: &Arc<Side>,
    conditions: &[Vec<String>],
    limit: Option<u64>,
) -> Result<Vec<u64>> {
    let mut pinned = PinnedSide::pin_briefly(&comparison.cx, side).await?;
    let mut counts = vec![0; 1 + conditions.first().map_or(0, Vec::len)];
    for (table, conditions) in pinned.parts.iter().zip(conditions) {
        let rows = table.query(Reach::Window);
        let rows = rows.ok_or_else(|| error!(Internal, "a local part was asked to count"))?;
        let query = counting(&rows, conditions, limit);
        let batches: Vec<_> = table.run(&query).try_collect().await?;
        for batch in batches.iter().filter(|batch| batch.num_rows() > 0) {
            for ((count, cells), output) in
                counts.iter_mut().zip(cells_of(batch)?).zip(&query.outputs)
            {
                let answer = position(&cells.value(0, &output.column.ty));
                let answer = answer.and_then(|answer| u64::try_from(answer).ok());
                let answer = answer.ok_or_else(|| error!(Source, "a count is not a number"))?;
                *count = answer.saturating_add(*count);
            }
        }
    }
    pinned.release().await;
    Ok(counts)
}

fn counting(rows: &RemoteQuery, conditions: &[String], limit: Option<u64>) -> RemoteQuery {
    if limit.is_some() {
        let flag = |condition: &String| {
            let sql = format!("CASE WHEN {condition} THEN 1 ELSE 0 END");
            Output::computed(sql, Kind::BIGINT, Disclosure::Summary)
        };
        let flags = rows.selecting(conditions.iter().map(flag).collect());
        let first = RemoteQuery { limit, ..flags }.derived("sampled");
        let is_set: Vec<_> = first.outputs.iter().map(|flag| format!("{} = 1", flag.sql)).collect();
        return counting(&first, &is_set, None);
    }
    let can = Abilities::new(&*rows.dialect, false);
    let mut outputs = vec![can.count_rows()];
    outputs.extend(conditions.iter().map(|condition| can.count_where(condition)));
    rows.aggregating(Vec::new(), outputs)
}

/// A number that is the same on both sides for values whose canonical texts are.
pub fn hash_value(reading: &Reading, value: Value<'_>) -> u64 {
    hash_all([reading.canonical(value)])
}

/// One hash of several things in their order. It is the same on each run.
pub fn hash_all(items: impl IntoIterator<Item = impl Hash>) -> u64 {
    let mut hasher = DefaultHasher::new();
    items.into_iter().for_each(|item| item.hash(&mut hasher));
    hasher.finish()
}
