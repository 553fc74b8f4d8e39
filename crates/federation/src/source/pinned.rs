//! The connections that a check holds for one range, each on a snapshot.

use std::collections::HashMap;
use std::sync::Arc;

use async_stream::try_stream;
use concord_canon::{PerSide, Role, SOURCE, TARGET};
use concord_connectors::{Batches, ChangeMark, Snapshot, TableInfo};
use concord_error::{Error, Result, error};
use futures::TryStreamExt;
use futures::future::{Either, join_all, select, try_join_all};

use super::pool::Pool;
use super::{Holding, Lease, SharedLease, Source};
use crate::{QueryLog, RemoteQuery, RunContext, Statement};

/// From this size, the rows of a table are worth a driver's way of fetching many.
const LARGE_ROWS: u64 = 1000;

/// The connections that a check holds, by source. As an extension of a `SessionConfig`, it makes
/// the scans under a view use them too.
#[derive(Default, Clone)]
pub struct Pinned(HashMap<String, Arc<SharedLease>>);

impl Pinned {
    /// Pins each side's sources. Two sides on one source get a connection each if one is free, and
    /// else share. The tables of `queries` are held as they were described. An error comes with the
    /// side that met it.
    pub async fn for_sides(
        sides: PerSide<Vec<Arc<Source>>>,
        queries: &[&RemoteQuery],
        holding: Holding,
    ) -> Result<PerSide<Self>, (Role, Error)> {
        let mut sources: Vec<_> =
            sides.iter().flatten().filter(|source| source.speaks_sql()).collect();
        sources.sort_by_key(|source| source.name());
        sources.dedup_by_key(|source| source.name());
        let pools: Vec<_> = sources.iter().map(|source| &source.pool).collect();
        join_all(sources.iter().map(|source| source.throttle.rest())).await;
        let permits = Pool::reserve(&pools).await;
        let uses = |role: Role, source: &Source| {
            sides[role].iter().any(|used| used.name() == source.name())
        };

        let pin = async |source: &Arc<Source>, permit| {
            let first_role = if uses(SOURCE, source) { SOURCE } else { TARGET };
            let queries = queries.iter().filter(|query| query.source.name() == source.name());
            let tables: Vec<_> = queries.filter_map(|query| query.base.clone()).collect();
            let first = Lease::holding(source, permit, &tables, holding.is_repeat).await;
            let first = first.map_err(|error| (first_role, error))?;
            let second = match first.snapshot.as_ref().filter(|held| held.token.is_some()) {
                _ if !(uses(SOURCE, source) && uses(TARGET, source)) => None,
                Some(shared) => match source.spare_permit() {
                    Some(permit) => Lease::open(source, permit, true, Some(shared)).await.ok(),
                    None => None,
                },
                None => Lease::spare(source, &tables).await,
            };
            // Two sides on one source must keep the snapshot that they share, which one of them is
            // always reading anyway.
            let is_of_both = uses(SOURCE, source) && uses(TARGET, source);
            let holding =
                Holding { ends_when_idle: holding.ends_when_idle && !is_of_both, ..holding };
            let share = |lease| SharedLease::new(source, lease, &tables, holding);
            let first = share(first);
            Ok([Arc::clone(&first), second.map_or(first, share)])
        };
        let opening: Vec<_> =
            sources.iter().zip(permits).map(|(source, permit)| pin(source, permit)).collect();
        let mut pinned = PerSide::<Self>::default();
        for (source, leases) in sources.iter().zip(try_join_all(opening).await?) {
            for role in Role::BOTH.into_iter().filter(|role| uses(*role, source)) {
                pinned[role].0.insert(source.name().to_owned(), Arc::clone(&leases[role]));
            }
        }
        Ok(pinned)
    }

    /// Runs a query on the connection that is held to its source, and counts what it sends.
    pub fn run(
        &self,
        query: &RemoteQuery,
        run: Arc<RunContext>,
        log: QueryLog,
    ) -> Batches<'static> {
        let lease = self.get(&query.source);
        let rows = query.table.as_ref().and_then(|table| table.estimated_rows);
        let is_large =
            rows >= Some(LARGE_ROWS) && query.grouped.unwrap_or(0) == 0 && query.limit.is_none();
        let statement = Statement { is_large, ..query.statement() };
        let shown = run.is_explaining().then(|| query.explain());
        Box::pin(try_stream! {
            let lease = lease.ok_or_else(|| error!(Internal, "the source was not pinned"))?;
            let mut turn = lease.turn().await?;
            let mut batches = log.watch(&run, || shown.unwrap_or_default(), turn.run(&statement));
            let mut interrupted = Box::pin(lease.interrupted());
            loop {
                let next = match select(&mut interrupted, batches.try_next()).await {
                    Either::Left((error, _)) => Err(error),
                    Either::Right((next, _)) => next,
                };
                let Some(batch) = next? else { break };
                yield batch;
            }
        })
    }

    /// The state of the table that a query reads, if its engine can tell later what was written.
    pub async fn change_mark(&self, query: &RemoteQuery) -> Result<Option<ChangeMark>> {
        let Some((lease, table)) = self.get(&query.source).zip(query.table.as_ref()) else {
            return Ok(None);
        };
        lease.turn().await?.call(|connection| connection.change_mark(&table.entry)).await
    }

    /// Which server, database and login a source's connection has, if its engine tells.
    pub async fn instance(&self, source: &Source) -> Result<Option<String>> {
        let Some(lease) = self.get(source) else { return Ok(None) };
        lease.turn().await?.call(|connection| connection.instance()).await
    }

    pub fn leases(&self) -> impl Iterator<Item = &Arc<SharedLease>> {
        self.0.values()
    }

    /// The snapshot that is held of a source, if its engine has them.
    pub fn snapshot(&self, source: &Source) -> Option<&Snapshot> {
        self.0.get(source.name())?.snapshot.as_ref()
    }

    /// Pins one table where there is no snapshot of its source. Gives what must follow its name.
    pub async fn time_travel(&self, source: &Source, table: &TableInfo) -> Result<Option<String>> {
        let Some(lease) = self.get(source).filter(|lease| lease.snapshot.is_none()) else {
            return Ok(None);
        };
        let pin = lease.turn().await?.call(|connection| connection.time_travel(table)).await?;
        Ok(pin.map(|pin| pin.clause))
    }

    /// One more connection to a source, with a snapshot of its own, if one can be had at once.
    pub async fn spare(query: &RemoteQuery, holding: Holding) -> Option<Self> {
        let source = &query.source;
        let lease = Lease::spare(source, query.base.as_slice()).await?;
        let shared = SharedLease::new(source, lease, query.base.as_slice(), holding);
        Some(Self([(source.name().to_owned(), shared)].into()))
    }

    pub fn get(&self, source: &Source) -> Option<Arc<SharedLease>> {
        self.0.get(source.name()).cloned()
    }

    /// Gives back the connections that nobody else shares.
    pub async fn release(self) {
        for shared in self.0.into_values().filter_map(Arc::into_inner) {
            shared.release().await;
        }
    }
}
