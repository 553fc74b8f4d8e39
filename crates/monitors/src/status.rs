//! How monitors and alerts stand now, for `concord.monitors`, `concord.alerts` and the console.

use concord_error::Result;
use concord_report::Status;
use concord_store::history::{Run, Time, Undelivered};

use crate::health::MAX_DELAY;
use crate::{Alert, AlertState, Monitor, Monitors};

/// A monitor with its schedule's next step and its last run.
pub struct MonitorStatus {
    pub name: String,
    pub monitor: Monitor,
    /// `not started`, `running`, `stopped` or `failed`.
    pub state: &'static str,
    pub next_run_at: Option<Time>,
    pub last_run: Option<Run>,
    /// Its oldest run that is queued or under way.
    pub active_run_id: Option<i64>,
    /// A scheduled run has not been started on time, or was skipped for one that has not ended.
    pub is_overdue: bool,
}

/// An alert with what it remembers, and with the channels that do not deliver it.
pub struct AlertStatus {
    pub name: String,
    pub alert: Alert,
    pub state: AlertState,
    pub undelivered: Vec<Undelivered>,
}

impl Monitors {
    /// Every monitor, in the order of their names.
    pub fn statuses(&self) -> Result<Vec<MonitorStatus>> {
        let served = self.store.schedules()?;
        let active_runs = self.active_runs();
        let now = self.now();
        let status = |(name, monitor): (String, Monitor)| {
            let last_run = self.store.last_run(&name, monitor.created_at)?;
            let is_early = monitor.settings()?.starts_at.is_some_and(|starts_at| now < starts_at);
            let state = match &last_run {
                _ if monitor.is_stopped() => "stopped",
                Some(run) if run.status == Status::Error => "failed",
                _ if is_early => "not started",
                _ => "running",
            };
            let next_run_at = monitor.due_at(served.get(&name).copied())?;
            let active_run = active_runs.iter().find(|run| run.monitor.as_ref() == Some(&name));
            let active_run_id = active_run.map(|run| run.run_id);
            let is_behind = active_run_id.map(|id| self.store.has_skipped_since(&name, id));
            let is_overdue = is_behind.transpose()? == Some(true)
                || next_run_at.is_some_and(|due_at| due_at < now - MAX_DELAY);
            Ok(MonitorStatus {
                name,
                monitor,
                state,
                next_run_at,
                last_run,
                active_run_id,
                is_overdue,
            })
        };
        self.store.list()?.into_iter().map(status).collect()
    }

    /// Every alert, in the order of their names.
    pub fn alert_statuses(&self) -> Result<Vec<AlertStatus>> {
        let status = |(name, alert): (String, Alert)| {
            let state = self.alert_state(&name)?;
            let mut undelivered = Vec::new();
            for channel in &alert.channels {
                undelivered.extend(match self.store.undelivered_by(channel)? {
                    // A channel that works again has still told nobody of what was given up.
                    None if state.is_firing() => self.store.undelivered_for(&name, channel)?,
                    found => found,
                });
            }
            Ok(AlertStatus { name, alert, state, undelivered })
        };
        self.store.list()?.into_iter().map(status).collect()
    }
}
