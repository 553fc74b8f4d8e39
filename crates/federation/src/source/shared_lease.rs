//! A connection that a check holds on a snapshot, and lets go of whenever that would do harm.
//!
//! A keeper runs beside it. It ends a transaction that lies idle, and stops a query whose table
//! another session waits for. The next query then takes a new snapshot.
//!
//! Invariant: if two queries may have seen different snapshots, [`SharedLease::has_moved`] says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use concord_connectors::{Snapshot, TableInfo};
use concord_error::{Error, Result, error};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, watch};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::pool::{Permit, Waiters};
use super::{Lease, Source};

const TICK: Duration = Duration::from_millis(100);
/// A transaction that is idle for this long is ended.
const IDLE_LIMIT: Duration = Duration::from_secs(1);
/// How often the source is asked whether anybody waits for the tables.
const PROBE_INTERVAL: Duration = Duration::from_millis(400);

/// When a check lets go of a snapshot.
#[derive(Debug, Clone, Copy, Default)]
pub struct Holding {
    /// When it has lain idle.
    pub ends_when_idle: bool,
    /// When another session waits for one of its tables. A query under way then ends in an error
    /// that [`Error::is_transient`].
    pub gives_way: bool,
    /// The check has held these tables before, and so goes on without a column that is new.
    pub is_repeat: bool,
}

/// A lease that several readers use in turn.
pub struct SharedLease {
    state: Arc<State>,
    pub(crate) waiters: Waiters,
    /// The first that it took.
    pub snapshot: Option<Snapshot>,
    _keeper: Option<AbortOnDropHandle<()>>,
}

struct State {
    source: Arc<Source>,
    tables: Vec<Arc<TableInfo>>,
    slot: Mutex<Slot>,
    times: parking_lot::Mutex<Times>,
    /// Why the snapshot must be given up now.
    interruption: watch::Sender<Option<Error>>,
    has_moved: AtomicBool,
    has_overrun: AtomicBool,
}

#[derive(Default)]
struct Slot {
    lease: Option<Lease>,
    /// Kept between two snapshots, so that the second need not wait for a connection.
    permit: Option<Permit>,
}

#[derive(Clone, Copy)]
struct Times {
    /// `None` while no snapshot is held.
    pinned_at: Option<Instant>,
    /// `None` until the first query.
    used_at: Option<Instant>,
    max_age: Option<Duration>,
    /// The greatest age that a snapshot has reached while it had no limit.
    longest_unlimited: Duration,
}

impl SharedLease {
    pub(super) fn new(
        source: &Arc<Source>,
        lease: Lease,
        tables: &[Arc<TableInfo>],
        holding: Holding,
    ) -> Arc<Self> {
        let snapshot = lease.snapshot.clone();
        let times = Times {
            pinned_at: Some(Instant::now()),
            used_at: None,
            max_age: None,
            longest_unlimited: Duration::ZERO,
        };
        let state = Arc::new(State {
            source: Arc::clone(source),
            tables: tables.to_vec(),
            slot: Mutex::new(Slot { lease: Some(lease), permit: None }),
            times: parking_lot::Mutex::new(times),
            interruption: watch::Sender::new(None),
            has_moved: AtomicBool::new(false),
            has_overrun: AtomicBool::new(false),
        });
        let needs_keeper = snapshot.is_some() && !source.is_embedded();
        let keeper = needs_keeper.then(|| {
            let state = Arc::clone(&state);
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::join!(state.keep(holding), state.look_for_waiters(holding));
            }))
        });
        Arc::new(Self { state, waiters: Waiters::default(), snapshot, _keeper: keeper })
    }

    /// The connection, on a new snapshot if the last one was given up.
    pub async fn turn(&self) -> Result<MappedMutexGuard<'_, Lease>> {
        let state = &self.state;
        let waiting = self.waiters.join();
        let mut slot = state.slot.lock().await;
        drop(waiting);
        if slot.lease.is_none() {
            // To wait for a permit while the other side holds one could deadlock.
            let permit = slot.permit.take().or_else(|| state.source.spare_permit());
            let permit = permit.ok_or_else(|| error!(Conflict, "no connection is free"))?;
            state.source.throttle.rest().await;
            slot.lease = Some(Lease::holding(&state.source, permit, &state.tables, true).await?);
            state.interruption.send_replace(None);
            state.times.lock().pinned_at = Some(Instant::now());
        }
        state.times.lock().used_at = Some(Instant::now());
        MutexGuard::try_map(slot, |slot| slot.lease.as_mut())
            .map_err(|_| error!(Internal, "a pinned connection is gone"))
    }

    /// Ends when the query that is under way must stop.
    pub(super) async fn interrupted(&self) -> Error {
        let mut changes = self.state.interruption.subscribe();
        let seen = changes.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
        seen.unwrap_or_else(|| error!(Internal, "a pinned connection is gone"))
    }

    /// Whether a snapshot that has been read was given up.
    pub fn has_moved(&self) -> bool {
        self.state.has_moved.load(Ordering::SeqCst)
    }

    /// How long its snapshot has been held. Zero between two snapshots.
    pub fn age(&self) -> Duration {
        self.state.times.lock().pinned_at.map_or(Duration::ZERO, |at| at.elapsed())
    }

    /// Has it give up a snapshot of this age, as it would for a waiter.
    pub fn limit_age(&self, max_age: Duration) {
        self.state.times.lock().max_age = Some(max_age);
    }

    /// Whether a snapshot has reached that age.
    pub fn has_overrun(&self) -> bool {
        self.state.has_overrun.load(Ordering::SeqCst)
    }

    /// The greatest age that a snapshot has reached while it had no limit.
    pub fn longest_unlimited_age(&self) -> Duration {
        self.state.times.lock().longest_unlimited
    }

    /// Gives up the snapshot, so that the next query takes a new one.
    pub async fn let_go(&self) {
        if self.snapshot.is_some() && !self.state.source.is_embedded() {
            self.state.let_go(&mut *self.state.slot.lock().await).await;
        }
    }

    /// Gives the connection back before returning.
    pub(super) async fn release(self) {
        let slot = std::mem::take(&mut *self.state.slot.lock().await);
        drop(self);
        if let Some(lease) = slot.lease {
            lease.release().await;
        }
    }
}

impl State {
    async fn let_go(&self, slot: &mut Slot) {
        let Some(lease) = slot.lease.take() else { return };
        let was_read = {
            let mut times = self.times.lock();
            times.pinned_at = None;
            times.used_at.is_some()
        };
        self.has_moved.fetch_or(was_read, Ordering::SeqCst);
        slot.permit = lease.into_permit().await;
    }

    /// Ends the transaction when it is idle and unwanted. It never returns.
    async fn keep(&self, holding: Holding) {
        loop {
            sleep(TICK).await;
            let Times { pinned_at: Some(pinned_at), used_at, max_age, longest_unlimited } =
                *self.times.lock()
            else {
                continue;
            };
            if max_age.is_none() {
                self.times.lock().longest_unlimited = longest_unlimited.max(pinned_at.elapsed());
            }
            if let Some(max_age) = max_age.filter(|max_age| pinned_at.elapsed() > *max_age) {
                let limit = humantime::format_duration(max_age);
                let overrun = error!(Conflict, "a snapshot was held for more than {limit}");
                self.has_overrun.store(true, Ordering::SeqCst);
                self.interruption.send_replace(Some(overrun));
            }
            let Ok(mut slot) = self.slot.try_lock() else {
                self.times.lock().used_at = Some(Instant::now());
                continue;
            };
            let is_idle = used_at.unwrap_or(pinned_at).elapsed() >= IDLE_LIMIT;
            let is_interrupted = self.interruption.borrow().is_some();
            if is_interrupted || (is_idle && holding.ends_when_idle) {
                self.let_go(&mut slot).await;
            }
        }
    }

    /// Asks on another connection, within the source's cap, whether the tables are waited for.
    async fn look_for_waiters(&self, holding: Holding) {
        let source = &self.source;
        let can_ask = self.tables.iter().any(|table| source.can_hold(&table.entry));
        if !holding.gives_way || !can_ask || source.max_connections < 2 {
            return;
        }
        loop {
            sleep(PROBE_INTERVAL).await;
            let pinned_at = self.times.lock().pinned_at;
            if pinned_at.is_none() {
                continue;
            }
            match Lease::has_lock_queue(source, &self.tables).await {
                // A waiter for an earlier snapshot has had its way.
                Ok(true) if self.times.lock().pinned_at == pinned_at => {
                    let reason = "another session kept waiting for a lock on the table";
                    self.interruption.send_replace(Some(error!(Conflict, "{reason}")));
                }
                Ok(_) => {}
                // The login may be allowed no further connection. The check itself needs none.
                Err(error) => {
                    tracing::debug!(source = source.name(), %error, "could not look for waiters");
                    sleep(10 * PROBE_INTERVAL).await;
                }
            }
        }
    }
}
