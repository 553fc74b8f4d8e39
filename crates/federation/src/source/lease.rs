//! A connection on loan from its source.
//!
//! Invariant: a lease that is dropped in the middle of a call cancels that call on the server.

use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use concord_budget::{HeldConnection, hold_connection};
use concord_connectors::{Batches, Connection, Snapshot, TableInfo};
use concord_dialects::Dialect;
use concord_error::{Error, Result, error};
use futures::TryStreamExt;
use futures::future::BoxFuture;
use tokio::time::{Instant, timeout, timeout_at};

use super::pool::{Permit, Pool};
use super::{Disclosure, Source};
use crate::Statement;

/// How long a cancel or a rollback may take before the socket is just dropped.
const CLEANUP_LIMIT: Duration = Duration::from_secs(10);
/// How long a connection that has lain idle gets to show that it is alive.
const WAKE_LIMIT: Duration = Duration::from_secs(15);
const SPARE_LIMIT: Duration = Duration::from_secs(5);

pub struct Lease {
    source: Arc<Source>,
    /// Present until the lease is dropped.
    held: Option<(Box<dyn Connection>, Permit)>,
    /// A call has begun and has not ended well.
    in_call: bool,
    pub dialect: Arc<dyn Dialect>,
    pub snapshot: Option<Snapshot>,
    /// Has the statement ended if it lies idle for the source's timeout.
    _in_statement: HeldConnection,
}

impl Lease {
    /// For work that needs no snapshot.
    pub async fn take(source: &Arc<Source>) -> Result<Self> {
        source.throttle.rest().await;
        let mut permits = Pool::reserve(&[&source.pool]).await;
        Self::open(source, permits.swap_remove(0), false, None).await
    }

    /// For work in a snapshot that another process holds.
    pub async fn join(source: &Arc<Source>, token: &str) -> Result<Self> {
        let mut permits = Pool::reserve(&[&source.pool]).await;
        let snapshot = Snapshot { description: String::new(), token: Some(token.into()) };
        Self::open(source, permits.swap_remove(0), true, Some(&snapshot)).await
    }

    /// For work in a snapshot that no other connection shares.
    pub async fn on_new_snapshot(source: &Arc<Source>) -> Result<Self> {
        let mut permits = Pool::reserve(&[&source.pool]).await;
        Self::open(source, permits.swap_remove(0), true, None).await
    }

    pub(super) async fn open(
        source: &Arc<Source>,
        permit: Permit,
        pin: bool,
        join: Option<&Snapshot>,
    ) -> Result<Self> {
        let mut begun = None;
        while begun.is_none()
            && let Some(mut idle) = source.pool.take_idle()
        {
            // The server may have closed it since.
            if let Ok(Ok(snapshot)) = timeout(WAKE_LIMIT, idle.begin(pin, join)).await {
                begun = Some((idle, snapshot));
            }
        }
        let fresh = async {
            let mut connection = source.connect().await?;
            let snapshot =
                connection.begin(pin, join).await.map_err(|error| source.conceal(error))?;
            Ok::<_, Error>((connection, snapshot))
        };
        let (connection, snapshot) = match begun {
            Some(begun) => begun,
            None => {
                timeout(source.timeout, fresh).await.map_err(|_| timed_out(source.timeout))??
            }
        };
        let (source, dialect) = (Arc::clone(source), connection.dialect());
        let _in_statement = hold_connection(source.timeout);
        Ok(Self {
            source,
            held: Some((connection, permit)),
            in_call: false,
            dialect,
            snapshot,
            _in_statement,
        })
    }

    /// Opens it on a snapshot in which these tables are as they were described. With `is_repeat`,
    /// they may have gained columns.
    pub(super) async fn holding(
        source: &Arc<Source>,
        permit: Permit,
        tables: &[Arc<TableInfo>],
        is_repeat: bool,
    ) -> Result<Self> {
        let mut lease = Self::open(source, permit, true, None).await?;
        if !tables.is_empty() {
            let snapshot = match is_repeat {
                true => lease.call(|connection| connection.hold_again(tables)).await?,
                false => lease.call(|connection| connection.hold(tables)).await?,
            };
            lease.snapshot = snapshot.or(lease.snapshot.take());
            lease.forget_ended_snapshot();
        }
        Ok(lease)
    }

    /// Whether a session waits for one of these tables. It does not rest for `max_load`: the
    /// waiter could not wait for that.
    pub(super) async fn has_lock_queue(
        source: &Arc<Source>,
        tables: &[Arc<TableInfo>],
    ) -> Result<bool> {
        let mut permits = Pool::reserve(&[&source.pool]).await;
        let permit = permits.swap_remove(0);
        let source = Arc::clone(source);
        let tables = tables.to_vec();
        let probe = async move {
            let mut lease = Self::open(&source, permit, false, None).await?;
            let is_awaited = lease.call(|connection| connection.is_awaited(&tables)).await?;
            lease.release().await;
            Ok(is_awaited)
        };
        // It runs to its end even if the caller goes: to cancel it would take one more connection.
        let answer = tokio::spawn(timeout(CLEANUP_LIMIT, probe)).await;
        let answer = answer.map_err(|cause| error!(Internal, "a probe failed: {cause}"))?;
        answer.map_err(|_| timed_out(CLEANUP_LIMIT))?
    }

    /// As [`Self::holding`], if a connection is free. It must not queue for a table behind an `ALTER` that waits
    /// for the caller's own lock, so it gives up soon.
    pub(super) async fn spare(source: &Arc<Source>, tables: &[Arc<TableInfo>]) -> Option<Self> {
        let mut lease = Self::open(source, source.spare_permit()?, true, None).await.ok()?;
        let held = timeout(SPARE_LIMIT, lease.call(|connection| connection.hold(tables))).await;
        lease.forget_ended_snapshot();
        held.ok()?.ok().map(|_| lease)
    }

    fn forget_ended_snapshot(&mut self) {
        if self.held.as_ref().is_some_and(|(connection, _)| connection.has_left_snapshot()) {
            self.snapshot = None;
        }
    }

    /// Makes one call, within the source's time limit.
    pub async fn call<'a, T>(
        &'a mut self,
        call: impl FnOnce(&'a mut dyn Connection) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T> {
        let limit = self.source.timeout;
        let connection = start_call(&mut self.held, &mut self.in_call)?;
        let answer = timeout(limit, call(connection)).await.map_err(|_| timed_out(limit))?;
        let answer = answer.map_err(|error| self.source.conceal(error))?;
        self.in_call = false;
        Ok(answer)
    }

    /// Runs a query of the source's tables, unless it discloses more than `egress` lets out.
    pub fn run<'a>(&'a mut self, statement: &'a Statement) -> Batches<'a> {
        Box::pin(try_stream! {
            self.source.allow(statement.discloses, "this query")?;
            let mut batches = self.send(&statement.sql, statement.is_large);
            while let Some(batch) = batches.try_next().await? {
                let (sent, wanted) = (batch.num_columns(), statement.columns);
                if sent != wanted {
                    Err(error!(Source, "the source sent {sent} columns for {wanted}"))?;
                }
                yield batch;
            }
        })
    }

    /// Runs SQL of which nothing is known, so it is taken to disclose values.
    pub fn query<'a>(&'a mut self, sql: &'a str) -> Batches<'a> {
        match self.source.allow(Disclosure::Value, "this query") {
            Ok(()) => self.send(sql, false),
            Err(refusal) => Box::pin(futures::stream::iter([Err(refusal)])),
        }
    }

    /// Runs the self-test, which reads no table.
    pub(super) fn query_constants<'a>(&'a mut self, sql: &'a str) -> Batches<'a> {
        self.send(sql, false)
    }

    fn send<'a>(&'a mut self, sql: &'a str, is_large: bool) -> Batches<'a> {
        Box::pin(try_stream! {
            tracing::debug!(source = self.source.name(), "remote query");
            let limit = self.source.timeout;
            let deadline = Instant::now() + limit;
            let _busy = self.source.throttle.busy();
            let connection = start_call(&mut self.held, &mut self.in_call)?;
            let mut batches = if is_large { connection.query_many(sql) } else { connection.query(sql) };
            while let Some(batch) =
                timeout_at(deadline, batches.try_next()).await.map_err(|_| timed_out(limit))?
                    .map_err(|error| self.source.conceal(error))?
            {
                yield batch;
            }
            self.in_call = false;
        })
    }

    /// Gives the connection back before returning, so that the next step finds it.
    pub async fn release(self) {
        self.into_permit().await;
    }

    /// Ends the transaction, or stops the call under way, and keeps the right to a connection.
    pub(super) async fn into_permit(mut self) -> Option<Permit> {
        self.clean_up()?.await.ok()
    }

    /// Closes the connection, with the source's other idle ones.
    pub async fn close(self) {
        let source = Arc::clone(&self.source);
        self.release().await;
        source.close_idle().await;
    }

    fn clean_up(&mut self) -> Option<tokio::task::JoinHandle<Permit>> {
        let (mut connection, permit) = self.held.take()?;
        let (pool, in_call) = (Arc::clone(&self.source.pool), self.in_call);
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        let cleanup = async move {
            if !in_call && matches!(timeout(CLEANUP_LIMIT, connection.end()).await, Ok(Ok(()))) {
                pool.put_idle(connection);
            } else {
                let _ = timeout(CLEANUP_LIMIT, connection.abandon()).await;
            }
            permit
        };
        Some(runtime.spawn(cleanup))
    }
}

fn start_call<'a>(
    held: &'a mut Option<(Box<dyn Connection>, Permit)>,
    in_call: &mut bool,
) -> Result<&'a mut dyn Connection> {
    match held {
        Some((connection, _)) if !std::mem::replace(in_call, true) => Ok(&mut **connection),
        _ => Err(error!(Connection, "the connection was given up after an earlier error")),
    }
}

pub(crate) fn timed_out(limit: Duration) -> Error {
    error!(Timeout, "the source's timeout of {} was reached", humantime::format_duration(limit))
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.clean_up();
    }
}
