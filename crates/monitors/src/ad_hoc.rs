//! Runs that nobody waits for in SQL: one that a user asks for once, and a monitor's run in the
//! background. Both are in the history, in `concord.activity`, and within reach of `CANCEL RUN`.

use std::collections::{BTreeSet, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use concord_error::{Result, error};
use concord_report::Judgment;
use concord_store::history::{AdHocRun, CheckRecord, RunEntry};
use futures::FutureExt;
use tokio::task::JoinHandle;
use tracing::info;

use crate::queue::Stop;
use crate::runner::{Trigger, milliseconds_since};
use crate::scheduler::{blocking, report};
use crate::{ActiveRun, Monitor, Monitors, ResultCollector, RunSql};

/// Each holds its differences in memory until it ends.
const MAX_AD_HOC_RUNS: usize = 16;

/// Is told of each run that ends.
pub type Observer = Box<dyn Fn(&RunEntry) + Send + Sync>;

/// A run under way. It goes on if this is dropped.
pub struct Started {
    pub run_id: i64,
    stop: Stop,
    task: JoinHandle<Result<()>>,
}

struct Waiter(Stop);

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.because("the run was canceled because its client went away");
    }
}

impl Started {
    /// Waits until the run is in the history, and gives the error that ended it, if any. Dropping
    /// the wait cancels the run.
    pub async fn wait(self) -> Result<()> {
        let _waiter = Waiter(self.stop);
        self.task.await.map_err(|_| error!(Internal, "the run met a fault in Concord"))?
    }
}

impl Monitors {
    /// Starts a run at once: it waits for no monitor, and none waits for it. `work` gets the run's
    /// number and collects its results, and its outcome is the report to save.
    pub fn start_ad_hoc<Work>(
        self: &Arc<Self>,
        sql: Arc<dyn RunSql>,
        run: AdHocRun,
        differences_to_keep: usize,
        work: impl FnOnce(i64, ResultCollector) -> Work,
    ) -> Result<Started>
    where
        Work: Future<Output = (ResultCollector, Result<String>)> + Send + 'static,
    {
        let (now, stop) = (self.now(), Stop::new(&self.stopping));
        let mut queue = self.queue.lock();
        if queue.iter().filter(|run| run.monitor.is_none()).count() >= MAX_AD_HOC_RUNS {
            return Err(error!(TooManyConnections, "{MAX_AD_HOC_RUNS} runs are under way already")
                .with_hint("Wait for one to end, or cancel one."));
        }
        let run_id = self.store.add_ad_hoc_run(&run, now)?;
        queue.push(ActiveRun {
            run_id,
            monitor: None,
            user: Some(run.user),
            since: now,
            check: Some(run.mode.clone()),
            waiting_for: None,
            source_pairs: BTreeSet::new(),
            stop: stop.clone(),
        });
        drop(queue);
        let work = work(run_id, ResultCollector::new(&run.mode, differences_to_keep));
        let (monitors, task_stop) = (self.clone(), stop.clone());
        let task = self.tasks.spawn(async move {
            let started = Instant::now();
            let saved = async {
                let work = task_stop.token.run_until_cancelled(work).await;
                let (collector, outcome) =
                    work.ok_or_else(|| error!(Canceled, "{}", task_stop.reason()))?;
                monitors.save_ad_hoc(run_id, run.mode, collector, outcome, started).await
            };
            let outcome = AssertUnwindSafe(saved).catch_unwind().await;
            let outcome =
                outcome.unwrap_or_else(|_| Err(error!(Internal, "the run met a fault in Concord")));
            let unfinished = outcome.as_ref().err().map_or("", |error| error.message.as_str());
            let duration_ms = milliseconds_since(started);
            let ended = monitors.store.end_run(run_id, Some(duration_ms), unfinished);
            monitors.queue.leave(run_id);
            info!(run_id, duration_ms, "run finished");
            monitors.announce(&*sql, run_id);
            ended.and(outcome)
        });
        Ok(Started { run_id, stop, task })
    }

    async fn save_ad_hoc(
        &self,
        run_id: i64,
        check: String,
        mut collector: ResultCollector,
        report: Result<String>,
        started: Instant,
    ) -> Result<()> {
        if let Err(error) = &report {
            collector.conclude(Judgment::from_error(error.clone()));
        }
        let (results, _) = collector.finish(&HashMap::new(), milliseconds_since(started));
        let (monitor, query) = Default::default();
        let record = CheckRecord {
            run_id,
            monitor,
            check,
            query,
            results,
            voided: Vec::new(),
            adopted: Vec::new(),
            moves: Vec::new(),
        };
        let (store, now) = (self.store.clone(), self.now());
        blocking(move || {
            store.save_check(&record, now)?;
            store.save_report(run_id, &report?)
        })
        .await
    }

    /// Puts a run of a monitor in the queue, and gives its number.
    pub fn start_monitor(
        self: &Arc<Self>,
        sql: Arc<dyn RunSql>,
        name: &str,
        user: &str,
    ) -> Result<i64> {
        let launched =
            self.launch(sql, name, self.store.require::<Monitor>(name)?, Trigger::User(user))?;
        launched.map(|run| run.run_id).ok_or_else(|| error!(Internal, "a manual run was skipped"))
    }

    pub fn observe(&self, observer: Observer) {
        self.observers.lock().push(observer);
    }

    pub(crate) fn announce(&self, sql: &dyn RunSql, run_id: i64) {
        if let Ok(Some(run)) = self.store.run_entry(run_id) {
            sql.note_run(&run).unwrap_or_else(|error| report("could not note a run", &error));
            self.observers.lock().iter().for_each(|observer| observer(&run));
        }
    }
}
