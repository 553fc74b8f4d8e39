//! Reads a large table a slice at a time, each under a short snapshot of its own.
//!
//! This is for sides that share no order of their keys, and so cannot be compared in ranges. Each
//! is cut in the order of its own index, and since sums add up, the cuts need not agree.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use concord_connectors::Batches;
use concord_error::Result;
use concord_federation::{Pinned, RemoteQuery};
use futures::stream::select_all;
use futures::{StreamExt, TryStreamExt};

use super::PinnedPart;
use crate::retry::Retry;

/// A snapshot that is younger than this also serves the next query.
const FRESH: Duration = Duration::from_secs(1);

impl PinnedPart {
    /// Runs a query once for each slice. The part's connections take the slices in turn.
    pub(super) fn run_in_slices(&self, query: &RemoteQuery) -> Batches<'static> {
        let next = Arc::new(AtomicUsize::new(0));
        let connections = [&self.connections].into_iter().chain(&self.spares);
        let work = |connection: &Pinned| {
            self.clone().read_slices(connection.clone(), query.clone(), Arc::clone(&next))
        };
        select_all(connections.map(work)).boxed()
    }

    fn read_slices(
        self,
        connection: Pinned,
        query: RemoteQuery,
        next: Arc<AtomicUsize>,
    ) -> Batches<'static> {
        Box::pin(try_stream! {
            let mut retry = Retry::start();
            while let Some(slice) = self.slices.get(next.fetch_add(1, Ordering::Relaxed)) {
                let query = query.clone().filtered([slice.clone()]);
                // Totals are few, so they can be held back until it is known that all have come.
                if query.grouped.is_some() {
                    for batch in self.fetch_with_retries(&connection, &query, &mut retry).await? {
                        yield batch;
                    }
                    continue;
                }
                renew_if_old(&connection, &query).await;
                let mut batches = self.run_on(&connection, &query);
                while let Some(batch) = batches.try_next().await? {
                    yield batch;
                }
            }
        })
    }

    /// The whole of a small result, on a young snapshot.
    pub async fn fetch_with_retries(
        &self,
        connection: &Pinned,
        query: &RemoteQuery,
        retry: &mut Retry,
    ) -> Result<Vec<RecordBatch>> {
        loop {
            renew_if_old(connection, query).await;
            let fetched = self.run_on(connection, query).try_collect().await;
            match fetched {
                Ok(batches) => {
                    retry.succeeded();
                    return Ok(batches);
                }
                // It would take as long again, so the caller must cut smaller slices.
                Err(error) if connection.leases().any(|lease| lease.has_overrun()) => {
                    return Err(error);
                }
                Err(error) => {
                    for lease in connection.leases() {
                        lease.let_go().await;
                    }
                    retry.after(error).await?;
                }
            }
        }
    }
}

/// Under `max_load` the source rests between two snapshots, so each query gets a new one.
async fn renew_if_old(connection: &Pinned, query: &RemoteQuery) {
    if let Some(lease) = connection.get(&query.source)
        && (lease.age() > FRESH || query.source.is_throttled())
    {
        lease.let_go().await;
    }
}
