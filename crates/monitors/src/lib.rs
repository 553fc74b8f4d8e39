//! Schedules, history and alerts. SQL runs through [`RunSql`], which the engine implements.
//!
//! 1. The `scheduler`, or `RUN MONITOR`, records a run and puts it in the `queue`.
//! 2. The `runner` runs each check when the run's turn comes, and saves its `results`, with
//!    the `watermarks` that they move.
//! 3. `alert` looks at the finished run and saves a `message` for each channel.
//! 4. `delivery` sends the saved messages until their channels take them.
//!
//! Invariant: each step starts from what the one before saved, so a crash between any two loses
//! nothing. Only the last can happen twice.

mod ad_hoc;
mod alert;
mod channel;
mod delivery;
mod drafts;
mod explanation;
mod health;
mod message;
mod monitor;
mod options;
mod queue;
mod results;
mod runner;
mod schedule;
mod scheduler;
mod selection;
mod status;
#[cfg(test)]
mod tests;
mod watermarks;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use chrono::{SubsecRound, TimeDelta, Utc};
use concord_error::Result;
use concord_report::Judgment;
use concord_store::Store;
use concord_store::history::{RunEntry, TablePair, Time};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use ad_hoc::{Observer, Started};
pub use alert::{Alert, AlertState};
pub use channel::Channel;
pub use explanation::Explanation;
pub use health::Health;
pub use monitor::{Check, Monitor, not_a_check};
pub use options::Options;
pub use queue::ActiveRun;
pub use results::ResultCollector;
pub use status::{AlertStatus, MonitorStatus};

/// What monitors need of the engine.
pub trait RunSql: Send + Sync {
    /// The names of the sources that a query reads.
    fn sources_of(&self, query: &str) -> BTreeSet<String>;

    /// Learns of a run that has ended, a monitor's or any other.
    fn note_run(&self, run: &RunEntry) -> Result<()>;

    /// Has a check's query judged, and hands its rows and its notices to `results`.
    fn check<'a>(
        &'a self,
        request: CheckRequest<'a>,
        results: &'a mut ResultCollector,
    ) -> BoxFuture<'a, Judgment>;

    /// The `result_id`s of the rows of a run in `concord.results` for which a condition holds.
    fn matching<'a>(&'a self, run_id: i64, condition: &'a str) -> BoxFuture<'a, Result<Vec<i64>>>;
}

pub struct CheckRequest<'a> {
    pub run_id: i64,
    pub query: &'a str,
    pub started_at: Time,
    pub cancel: CancellationToken,
    pub watermarks: HashMap<TablePair, String>,
    pub differences_to_keep: usize,
    /// The name under which finished ranges are saved, and taken up from a run that was cut short.
    pub job: Option<String>,
}

/// Tells the time of day. Tests set one by hand.
pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

pub fn system_clock() -> Clock {
    Arc::new(Utc::now)
}

/// The monitors of one store, at work.
pub struct Monitors {
    store: Arc<Store>,
    clock: Clock,
    queue: queue::Queue,
    /// One monitor's runs raise their alerts in order, and one channel's messages are sent in order.
    alerting: Locks,
    sending: Locks,
    /// Whether the scheduler runs in this process, and delivers in the background.
    is_serving: AtomicBool,
    /// When the scheduler is to start each monitor's next run.
    due_times: Mutex<BTreeMap<String, Time>>,
    observers: Mutex<Vec<Observer>>,
    /// Where a server shows its console, for the link in an alert.
    console_url: OnceLock<String>,
    wake: Notify,
    /// Ends the scheduler's loop. `stopping` ends the runs too.
    draining: CancellationToken,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Monitors {
    /// Ends the runs that an earlier process left open. Nothing runs until it is asked for.
    pub fn open(store: Arc<Store>, clock: Clock) -> Result<Arc<Self>> {
        let stopping = CancellationToken::new();
        let monitors = Self {
            store,
            clock,
            queue: queue::Queue::default(),
            alerting: Locks::default(),
            sending: Locks::default(),
            is_serving: AtomicBool::new(false),
            due_times: Mutex::default(),
            observers: Mutex::default(),
            console_url: OnceLock::new(),
            wake: Notify::new(),
            draining: stopping.child_token(),
            stopping,
            tasks: TaskTracker::new(),
        };
        // The open runs of a store that is only read may be under way in the process that holds it.
        if !monitors.store.is_read_only() {
            monitors
                .end_abandoned_runs("the run was cut short: Concord stopped before it ended")?;
        }
        Ok(Arc::new(monitors))
    }

    /// Stops the scheduler, waits for the runs, and tries once to deliver what they have raised.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        if let Err(error) = self.deliver_in_foreground(TimeDelta::zero()).await {
            scheduler::report("could not deliver", &error);
        }
    }

    /// Stops the scheduler, cancels the runs, and waits until they are recorded.
    pub async fn shutdown(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Makes alerts link to their runs in the console at this URL.
    pub fn link_to_console(&self, url: String) {
        self.console_url.get_or_init(|| url);
    }

    /// To the millisecond, so that a time is the same after it has been saved.
    pub fn now(&self) -> Time {
        (self.clock)().trunc_subsecs(3)
    }
}

/// The job of the store's checkpoints that are a monitor's.
fn job_name(monitor: &str) -> String {
    format!("monitor {monitor}")
}

/// A lock for each name.
#[derive(Default)]
struct Locks(Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>);

impl Locks {
    fn of(&self, name: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| Arc::strong_count(lock) > 1);
        locks.entry(name.into()).or_default().clone()
    }
}
