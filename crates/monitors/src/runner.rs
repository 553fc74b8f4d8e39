//! One run of a monitor: its wait, its checks, its time limit and its end.
//!
//! Invariant: however a run ends, each of its checks has at least one result.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use chrono::TimeDelta;
use concord_error::{Result, error};
use concord_store::history::{CheckRecord, NewRun, Time};
use futures::FutureExt;
use tokio::task::JoinHandle;
use tracing::info;

use crate::monitor::Settings;
use crate::queue::{Stop, pairs_among};
use crate::scheduler::{blocking, report};
use crate::{
    ActiveRun, Check, CheckRequest, Monitor, Monitors, ResultCollector, RunSql, job_name,
    watermarks,
};

/// How long `RUN MONITOR` goes on trying to deliver when no server would do so later.
const DELIVERY_PATIENCE: TimeDelta = TimeDelta::seconds(5);

pub(crate) enum Trigger<'a> {
    Schedule { due_at: Time },
    User(&'a str),
}

/// A run that has been put in the queue. It goes on if this is dropped.
pub(crate) struct Launched {
    pub run_id: i64,
    stop: Stop,
    task: JoinHandle<Result<()>>,
}

struct Job {
    monitors: Arc<Monitors>,
    sql: Arc<dyn RunSql>,
    run_id: i64,
    name: String,
    checks: Vec<Check>,
    settings: Settings,
    stop: Stop,
}

/// Cancels a run when whoever waits for it goes away.
struct Waiter(Stop);

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.because("the run was canceled with its RUN MONITOR statement");
    }
}

impl Monitors {
    /// Runs a monitor now, after any run that is in its way. Gives the run's id, and notices for
    /// the user. Without a scheduler, it also delivers the alerts.
    pub async fn run(
        self: &Arc<Self>,
        sql: Arc<dyn RunSql>,
        name: &str,
        user: &str,
    ) -> Result<(i64, Vec<String>)> {
        let monitor = self.store.require::<Monitor>(name)?;
        let launched = self.launch(sql, name, monitor, Trigger::User(user))?;
        let Launched { run_id, stop, task } =
            launched.ok_or_else(|| error!(Internal, "a manual run was skipped"))?;
        let _waiter = Waiter(stop);
        task.await.map_err(|_| error!(Internal, "run {run_id} met a fault in Concord"))??;
        if self.is_serving.load(Ordering::Relaxed) {
            return Ok((run_id, Vec::new()));
        }
        Ok((run_id, self.deliver_in_foreground(DELIVERY_PATIENCE).await?))
    }

    pub fn cancel_run(&self, run_id: i64, user: &str) -> Result<()> {
        let reason = format!("the run was canceled by user \"{user}\"");
        if self.queue.cancel(|run| run.run_id == run_id, &reason) {
            return Ok(());
        }
        Err(error!(UndefinedObject, "run {run_id} is neither running nor queued")
            .with_hint("concord.activity lists those that are."))
    }

    pub fn active_runs(&self) -> Vec<ActiveRun> {
        self.queue.list()
    }

    /// Records a run and starts it, unless it is a scheduled one and the last is still going.
    pub(crate) fn launch(
        self: &Arc<Self>,
        sql: Arc<dyn RunSql>,
        name: &str,
        monitor: Monitor,
        trigger: Trigger,
    ) -> Result<Option<Launched>> {
        let (settings, checks, now) = (monitor.settings()?, monitor.checks, self.now());
        let pairs_of = |check: &Check| pairs_among(&sql.sources_of(&check.query));
        let source_pairs = checks.iter().flat_map(pairs_of).collect();
        let (user, due_at) = match trigger {
            Trigger::Schedule { due_at } => (None, due_at),
            Trigger::User(user) => (Some(user), now),
        };
        let mut queue = self.queue.lock();
        let unfinished =
            queue.iter().find(|run| user.is_none() && run.monitor.as_deref() == Some(name));
        let run = NewRun {
            monitor: name,
            checks: checks.iter().map(|check| check.name.as_str()).collect(),
            user,
            due_at,
            now,
            skipped_because: unfinished.map(|run| format!("run {} had not ended", run.run_id)),
        };
        let run_id = self.store.add_run(&run)?;
        if run.skipped_because.is_some() {
            return Ok(None);
        }
        let stop = Stop::new(&self.stopping);
        queue.push(ActiveRun {
            run_id,
            monitor: Some(name.into()),
            user: user.map(Into::into),
            since: now,
            check: None,
            waiting_for: None,
            source_pairs,
            stop: stop.clone(),
        });
        drop(queue);
        let (monitors, name) = (self.clone(), name.into());
        let job = Job { monitors, sql, run_id, name, checks, settings, stop: stop.clone() };
        let task = self.tasks.spawn(async move {
            job.run().await.inspect_err(|error| report("could not finish a run", error))
        });
        Ok(Some(Launched { run_id, stop, task }))
    }

    /// Ends the runs that are open in the store and that nobody is working on.
    pub(crate) fn end_abandoned_runs(&self, reason: &str) -> Result<()> {
        let queue = self.queue.lock();
        let mut abandoned = self.store.open_runs()?;
        abandoned.retain(|run_id| queue.iter().all(|run| run.run_id != *run_id));
        abandoned.into_iter().try_for_each(|run_id| self.store.end_run(run_id, None, reason))
    }
}

impl Job {
    async fn run(self) -> Result<()> {
        let Self { monitors, run_id, name, .. } = &self;
        let queued_at = monitors.now();
        let turn = self.stop.token.run_until_cancelled(monitors.queue.turn_of(*run_id)).await;
        let started = Instant::now();
        let outcome = match turn {
            Some(()) => AssertUnwindSafe(self.run_in_time()).catch_unwind().await,
            None => Ok(Ok(())),
        };
        let is_cut_short = self.stop.token.is_cancelled() && monitors.stopping.is_cancelled();
        let unfinished = match outcome {
            Ok(Ok(())) => self.stop.reason().into(),
            Ok(Err(error)) => error.message,
            Err(_) => "the run met a fault in Concord".into(),
        };
        let duration_ms = milliseconds_since(started);
        let ended = monitors.store.end_run(*run_id, Some(duration_ms), &unfinished);
        // Only a run that a restart has cut short is resumed. The next after any other starts anew.
        let dropped = match turn.is_some() && !is_cut_short {
            true => monitors.store.drop_checkpoints(&job_name(name), None),
            false => Ok(()),
        };
        monitors.queue.leave(*run_id);
        ended.and(dropped)?;
        info!(monitor = %name, run_id, duration_ms, "run finished");
        monitors.announce(&*self.sql, *run_id);
        monitors.raise_alerts(&*self.sql, name).await?;
        // Counted from before the run, which therefore outlives its own pruning.
        let before = queued_at - self.settings.retention;
        let (store, name) = (monitors.store.clone(), name.clone());
        blocking(move || store.prune(Some(&name), before)).await
    }

    async fn run_in_time(&self) -> Result<()> {
        let timeout = self.settings.timeout.to_std().unwrap_or_default();
        let mut checks = std::pin::pin!(self.run_checks());
        if let Ok(outcome) = tokio::time::timeout(timeout, &mut checks).await {
            return outcome;
        }
        let limit = humantime::format_duration(timeout);
        self.stop.because(&format!("the run timed out: its timeout is {limit}"));
        checks.await
    }

    async fn run_checks(&self) -> Result<()> {
        let Self { monitors, run_id, .. } = self;
        let started_at = monitors.now();
        monitors.store.start_run(*run_id, started_at)?;
        for check in &self.checks {
            monitors.queue.enter_check(*run_id, started_at, &check.name);
            let work = self.stop.token.run_until_cancelled(self.run_check(check, started_at));
            // An error that the cancel caused would hide the reason for it.
            let Some(record) = work.await.filter(|_| !self.stop.token.is_cancelled()) else {
                break;
            };
            let (store, record, now) = (monitors.store.clone(), record?, monitors.now());
            blocking(move || store.save_check(&record, now)).await?;
        }
        Ok(())
    }

    async fn run_check(&self, check: &Check, started_at: Time) -> Result<CheckRecord> {
        let Self { run_id, name, .. } = self;
        let differences_to_keep = self.settings.differences_to_keep;
        let mut saved = self.monitors.store.watermarks(name, &check.name, &check.query)?;
        let mut voided = Vec::new();
        let started = Instant::now();
        loop {
            let request = CheckRequest {
                run_id: *run_id,
                query: &check.query,
                started_at,
                cancel: self.stop.token.child_token(),
                watermarks: saved.iter().map(|(pair, w)| (pair.clone(), w.value.clone())).collect(),
                differences_to_keep,
                job: self.monitors.store.is_on_disk().then(|| job_name(name)),
            };
            let mut collector = ResultCollector::new(&check.name, differences_to_keep);
            let judgment = self.sql.check(request, &mut collector).await;
            // Only the evidence tells what the pairs, views and sources of a query stand for now.
            let void = watermarks::take_void(&mut saved, &judgment.evidence);
            if !void.is_empty() {
                voided.extend(void);
                continue;
            }
            let adopted = watermarks::adopted_scopes(&saved, &judgment.evidence);
            collector.conclude(judgment);
            let (mut results, moves) = collector.finish(&saved, milliseconds_since(started));
            watermarks::note_void(&mut results, &voided);
            voided.retain(|tables| !watermarks::has_error(&results, tables));
            return Ok(CheckRecord {
                run_id: *run_id,
                monitor: name.clone(),
                check: check.name.clone(),
                query: check.query.clone(),
                results,
                voided,
                adopted,
                moves,
            });
        }
    }
}

pub(crate) fn milliseconds_since(started: Instant) -> i64 {
    started.elapsed().as_millis().try_into().unwrap_or(i64::MAX)
}
