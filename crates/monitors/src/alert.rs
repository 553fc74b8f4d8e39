//! Alerts: which finished runs raise a message.
//!
//! Invariant: a recovery follows an alert that was sent, once, and only when the checks that raised
//! it have been seen to be well. An error in their place is no recovery, and nor is a pass that
//! leaves out the rows that failed, or reads another database.

use std::collections::{BTreeSet, HashSet};
use std::num::NonZeroUsize;
use std::time::Duration;

use chrono::TimeDelta;
use concord_error::{Result, error};
use concord_report::Status;
use concord_store::SavedObject;
use concord_store::history::{CheckResult, Run, Time};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::message::{Event, MAX_DIFFERENCES, MAX_RESULTS, Message, Reported};
use crate::options::{Options, read, read_duration, refuse_unknown};
use crate::selection::FailedRows;
use crate::{Channel, Monitor, Monitors, RunSql};

const OPTIONS: [&str; 4] = ["max_alerts", "per", "recovery", "description"];
const CONDITION_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Alert {
    pub monitor: String,
    /// An expression over a row of `concord.results`.
    pub condition: String,
    pub channels: Vec<String>,
    pub options: Options,
    pub enabled: bool,
}

impl SavedObject for Alert {
    const KIND: &'static str = "alert";
}

struct Settings {
    /// At most so many alerts in any period of this length.
    limit: Option<(NonZeroUsize, TimeDelta)>,
    tells_of_recovery: bool,
}

/// What an alert remembers between runs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct AlertState {
    /// The checks and tables that have matched since the last recovery.
    raised_by: BTreeSet<(String, Option<String>)>,
    /// The rows in which they failed. A store of version 2 or 3 has none.
    #[serde(default)]
    failed_rows: BTreeSet<FailedRows>,
    /// The worst status among them.
    worst: Option<Status>,
    /// Whether any of that was told.
    was_sent: bool,
    /// The times of the last alerts, as far back as the limit looks.
    pub sent_at: Vec<Time>,
    /// The alerts that the limit has held back since the last message.
    pub held_back: u64,
}

impl Alert {
    /// Whether it can go on from the state of the alert that it replaces.
    pub(crate) fn watches_same_as(&self, old: &Self) -> bool {
        old.monitor == self.monitor && old.condition == self.condition
    }

    fn settings(&self) -> Result<Settings> {
        let options = &self.options;
        refuse_unknown(options, "an alert", &OPTIONS)?;
        let count = read(options, "max_alerts", "a whole number above 0", |n| n.parse().ok())?;
        let period = read_duration(options, "per")?;
        if count.is_some() != period.is_some() {
            return Err(error!(InvalidArgument, "options \"max_alerts\" and \"per\" go together")
                .with_hint("For example: WITH (max_alerts = 2, per = '1 hour')."));
        }
        let recovery = read(options, "recovery", "true or false", |text| text.parse().ok())?;
        Ok(Settings { limit: count.zip(period), tells_of_recovery: recovery.unwrap_or(true) })
    }
}

impl AlertState {
    pub fn is_firing(&self) -> bool {
        self.worst.is_some()
    }

    /// Takes in a run, of whose results some matched, and gives what there is to tell.
    fn observe(
        &mut self,
        settings: &Settings,
        results: &[&CheckResult],
        matched: &[&CheckResult],
        now: Time,
    ) -> Option<Event> {
        if matched.is_empty() {
            if !self.has_recovered(results) {
                return None;
            }
            (self.raised_by, self.failed_rows, self.worst) = Default::default();
            let was_sent = std::mem::take(&mut self.was_sent);
            return (was_sent && settings.tells_of_recovery).then_some(Event::Recovery);
        }
        self.raised_by.extend(matched.iter().map(|r| (r.monitor_check.clone(), r.tables())));
        let failed: BTreeSet<_> =
            matched.iter().filter_map(|result| FailedRows::from_result(result)).collect();
        self.failed_rows.retain(|earlier| !failed.iter().any(|now| earlier.is_replaced_by(now)));
        self.failed_rows.extend(failed);
        self.worst = self.worst.max(matched.iter().map(|result| result.status).max());
        match settings.limit {
            None => self.sent_at.clear(),
            Some((count, period)) => {
                let recent = self.sent_at.iter().filter(|at| now - **at < period).count();
                if recent >= count.get() {
                    self.held_back += 1;
                    return None;
                }
                self.sent_at.retain(|at| now - *at < period);
            }
        }
        self.sent_at.push(now);
        self.was_sent = true;
        Some(Event::Alert)
    }

    fn has_recovered(&self, results: &[&CheckResult]) -> bool {
        let Some(worst) = self.worst else { return false };
        if !self.failed_rows.iter().all(|rows| rows.is_covered_by(results)) {
            return false;
        }
        let bears_on_it = |result: &CheckResult| {
            let named = result.tables();
            self.raised_by.iter().any(|(check, tables)| {
                *check == result.monitor_check
                    && (named.is_none() || tables.is_none() || named == *tables)
            })
        };
        let statuses: Vec<Status> =
            results.iter().filter(|result| bears_on_it(result)).map(|r| r.status).collect();
        match statuses.into_iter().max() {
            Some(Status::Error | Status::Skipped) => false,
            // An alert on success does not recover by failing.
            Some(Status::Fail) => worst >= Status::Fail,
            Some(Status::Pass) => true,
            // What raised it is no longer checked, so the run as a whole must tell.
            None => results.iter().map(|result| result.status).max() == Some(Status::Pass),
        }
    }
}

impl Monitors {
    /// Saves an alert, if its options and names are valid. In place of one on the same monitor and
    /// condition, it keeps that one's state.
    pub fn save_alert(&self, name: &str, alert: &Alert) -> Result<()> {
        alert.settings()?;
        self.store.require::<Monitor>(&alert.monitor)?;
        alert.channels.iter().try_for_each(|name| self.store.require::<Channel>(name).map(drop))?;
        let old = self.store.get::<Alert>(name)?;
        if old.is_none_or(|old| !alert.watches_same_as(&old)) {
            self.store.forget_alert(name)?;
        }
        self.store.put(name, alert)
    }

    pub fn alert_state(&self, name: &str) -> Result<AlertState> {
        let saved = self.store.alert_state(name)?;
        Ok(saved.and_then(|state| serde_json::from_str(&state).ok()).unwrap_or_default())
    }

    /// Applies the monitor's alerts to its finished runs that still await them, in order.
    pub(crate) async fn raise_alerts(&self, sql: &dyn RunSql, monitor: &str) -> Result<()> {
        let _in_order = self.alerting.of(monitor).lock_owned().await;
        let mut alerts = self.store.list::<Alert>()?;
        alerts.retain(|(_, alert)| alert.enabled && alert.monitor == monitor);
        for (_, run) in self.store.runs_awaiting_alerts()?.iter().filter(|(of, _)| of == monitor) {
            let results =
                if alerts.is_empty() { Vec::new() } else { self.store.results(run.run_id)? };
            let (mut states, mut notifications) = (Vec::new(), Vec::new());
            for (name, alert) in &alerts {
                let mut state = self.alert_state(name)?;
                if let Some(message) =
                    self.evaluate(sql, (name, alert), &mut state, run, &results).await?
                {
                    notifications.extend(alert.channels.iter().map(|to| message.notification(to)));
                }
                states.push((name.clone(), json!(state).to_string()));
            }
            self.store.save_alerts(run.run_id, &states, &notifications)?;
        }
        self.wake.notify_one();
        Ok(())
    }

    /// Applies one alert to a run, and gives the message to send, if any.
    async fn evaluate(
        &self,
        sql: &dyn RunSql,
        (name, alert): (&str, &Alert),
        state: &mut AlertState,
        run: &Run,
        results: &[(i64, CheckResult)],
    ) -> Result<Option<Message>> {
        let matching = sql.matching(run.run_id, &alert.condition);
        let matching = tokio::time::timeout(CONDITION_TIMEOUT, matching).await;
        let matching = matching.unwrap_or_else(|_| Err(error!(Timeout, "it took too long")));
        let matching = matching.map(HashSet::<i64>::from_iter);
        // A condition that cannot be evaluated must not pass for one that does not hold.
        let is_match = |id: &i64| matching.as_ref().map_or(true, |ids| ids.contains(id));
        let mut shown: Vec<_> = results.iter().filter(|(id, _)| is_match(id)).collect();
        let matched: Vec<_> = shown.iter().map(|(_, result)| result).collect();
        let all: Vec<_> = results.iter().map(|(_, result)| result).collect();
        let now = self.now();
        let Some(event) = state.observe(&alert.settings()?, &all, &matched, now) else {
            return Ok(None);
        };
        if event == Event::Recovery {
            shown = results.iter().collect();
        }
        shown.sort_by_key(|(_, result)| std::cmp::Reverse((result.status, result.differences)));
        let report = |(id, result): &&(i64, CheckResult)| {
            Ok(Reported::new(result, self.store.first_differences(*id, MAX_DIFFERENCES)?))
        };
        let monitor = self.store.get::<Monitor>(&alert.monitor)?;
        let of_monitor = monitor.and_then(|mut monitor| monitor.options.remove("description"));
        Ok(Some(Message {
            alert: Some(name.into()),
            monitor: Some(alert.monitor.clone()),
            description: alert.options.get("description").cloned().or(of_monitor),
            condition: Some(alert.condition.clone()),
            condition_error: matching.err().map(|error| error.message),
            run_id: Some(run.run_id),
            url: self.console_url.get().map(|console| format!("{console}/runs/{}", run.run_id)),
            status: run.status,
            summary: run.summary.clone(),
            started_at: run.started_at,
            duration_ms: run.duration_ms,
            held_back: std::mem::take(&mut state.held_back),
            results: shown.iter().take(MAX_RESULTS).map(report).collect::<Result<_>>()?,
            more_results: shown.len().saturating_sub(MAX_RESULTS),
            ..Message::new(event, now)
        }))
    }
}
