//! The work on a batch of rows that is the same wherever they were hashed.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use concord_canon::{Reading, Role, Value};
use concord_connectors::Batches;
use concord_error::{Error, Result, error};
use concord_udfs::Cells;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio_util::task::AbortOnDropHandle;

use super::{RowDigest, Selection};
use crate::bind::Fields;
use crate::side::keep_rows;
use crate::sort::records;

/// Reads on a task of its own, and does `work` on each batch on a thread that may block.
pub fn in_background<T: Send + 'static>(
    batches: Batches<'static>,
    work: impl Fn(RecordBatch) -> Result<T> + Send + Sync + 'static,
) -> BoxStream<'static, Result<T>> {
    let work = Arc::new(work);
    let start = move |batch: RecordBatch| {
        let work = Arc::clone(&work);
        let task = tokio::task::spawn_blocking(move || work(batch));
        async { task.await.map_err(|cause| error!(Internal, "hashing failed: {cause}"))? }
    };
    Box::pin(try_stream! {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        let reading = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut results = batches.map_ok(start).try_buffered(2).boxed();
            while let Some(result) = results.try_next().await?
                && sender.send(result).await.is_ok()
            {}
            Ok::<_, Error>(())
        }));
        while let Some(result) = receiver.recv().await {
            yield result;
        }
        reading.await.map_err(|cause| error!(Internal, "a scan failed: {cause}"))??;
    })
}

/// The batches of several statements, one statement after the other.
pub fn in_turn(statements: impl Iterator<Item = Batches<'static>>) -> Batches<'static> {
    futures::stream::iter(statements.collect::<Vec<_>>()).flatten().boxed()
}

/// Drops from a batch, and from its digests, the rows that are not selected.
pub fn keep_selected(
    selection: &Selection,
    batch: RecordBatch,
    digests: &mut Vec<RowDigest>,
) -> Result<RecordBatch> {
    let Some(wanted) = selection.wanted_among(digests) else { return Ok(batch) };
    let mut flags = wanted.values().iter();
    digests.retain(|_| flags.next() == Some(true));
    keep_rows(&batch, &wanted)
}

/// A record for each row. `columns` has the cells of each field, or `None` to leave it NULL.
pub fn records(
    role: Role,
    fields: &Fields,
    readings: &[Reading],
    columns: &[Option<&Cells>],
    digests: &[RowDigest],
) -> Vec<Vec<u8>> {
    // Records sort by the key, then by exact fields, then by approximate ones.
    let key = &fields.key;
    let mut order = key.clone();
    order.extend((0..fields.len()).filter(|field| !key.contains(field)));
    order[key.len()..].sort_by_key(|field| fields[*field].rule.is_approximate());
    let record = |(row, digest): (usize, &RowDigest)| {
        let values = readings.iter().zip(columns).map(|(reading, cells)| {
            (reading, cells.map_or(Value::Null, |cells| cells.value(row, &reading.ty)))
        });
        let values: Vec<_> = values.collect();
        let pairing = |at: usize, value: &Value<'_>| fields[at].rule.pairing(role, value);
        records::encode(
            digest.group,
            digest.bucket,
            digest.key_id,
            &values,
            &order,
            key.len(),
            pairing,
        )
    };
    digests.iter().enumerate().map(record).collect()
}
