//! The connections of one source, and the cap on them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use concord_connectors::Connection;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

const KEEP_IDLE: Duration = Duration::from_secs(60);

/// Held while permits of several pools are counted, so that they are taken all or none.
static COUNTING: Mutex<()> = Mutex::new(());
static PERMIT_FREED: Notify = Notify::const_new();

pub struct Pool {
    state: Mutex<State>,
    pub waiters: Waiters,
}

struct State {
    free_permits: usize,
    idle: Vec<(Box<dyn Connection>, Instant)>,
    is_reaping: bool,
}

/// The right to one connection.
pub struct Permit(Arc<Pool>);

/// Counts those who wait for something, so that its holder can hurry.
#[derive(Debug, Default)]
pub struct Waiters(watch::Sender<usize>);

pub struct Waiting<'a>(&'a Waiters);

impl Pool {
    pub fn new(max_connections: usize) -> Arc<Self> {
        let state = State { free_permits: max_connections, idle: Vec::new(), is_reaping: false };
        Arc::new(Self { state: Mutex::new(state), waiters: Waiters::default() })
    }

    /// One permit of each pool, which must all differ. It holds none while it waits.
    pub async fn reserve(pools: &[&Arc<Self>]) -> Vec<Permit> {
        loop {
            let freed = PERMIT_FREED.notified();
            match Self::try_reserve(pools) {
                Ok(permits) => return permits,
                Err(full) => {
                    let _waiting = full.waiters.join();
                    freed.await;
                }
            }
        }
    }

    /// `Err` is a pool that has no permit.
    pub fn try_reserve<'a>(pools: &[&'a Arc<Self>]) -> Result<Vec<Permit>, &'a Self> {
        let _counting = COUNTING.lock();
        if let Some(full) = pools.iter().find(|pool| pool.state.lock().free_permits == 0) {
            return Err(full);
        }
        let take = |pool: &&Arc<Self>| {
            pool.state.lock().free_permits -= 1;
            Permit(Arc::clone(pool))
        };
        Ok(pools.iter().map(take).collect())
    }

    /// Waits, but not for long, until all the permits are back. A permit comes back only after its
    /// connection's cancel has been sent.
    pub async fn settle(&self, permits: usize) {
        let all_back = async {
            loop {
                let freed = PERMIT_FREED.notified();
                if self.state.lock().free_permits == permits {
                    return;
                }
                freed.await;
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(5), all_back).await;
    }

    pub fn take_idle(&self) -> Option<Box<dyn Connection>> {
        self.state.lock().idle.pop().map(|(connection, _)| connection)
    }

    pub fn put_idle(self: &Arc<Self>, connection: Box<dyn Connection>) {
        let mut state = self.state.lock();
        state.idle.push((connection, Instant::now()));
        if std::mem::replace(&mut state.is_reaping, true) {
            return;
        }
        let pool = Arc::downgrade(self);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(KEEP_IDLE / 2).await;
                let Some(pool) = pool.upgrade() else { return };
                pool.close_idle(KEEP_IDLE).await;
            }
        });
    }

    pub async fn close_idle(&self, older_than: Duration) {
        let is_old = |(_, since): &mut (_, Instant)| since.elapsed() >= older_than;
        let old: Vec<_> = self.state.lock().idle.extract_if(.., is_old).collect();
        for (connection, _) in old {
            let _ = tokio::time::timeout(Duration::from_secs(2), connection.close()).await;
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.state.lock().free_permits += 1;
        PERMIT_FREED.notify_waiters();
    }
}

impl Waiters {
    pub fn join(&self) -> Waiting<'_> {
        self.0.send_modify(|count| *count += 1);
        Waiting(self)
    }

    /// Ends when somebody waits.
    pub async fn any(&self) {
        let _ = self.0.subscribe().wait_for(|count| *count > 0).await;
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|count| *count -= 1);
    }
}
