//! A monitor's definition and its options.

use chrono::TimeDelta;
use chrono_tz::{TZ_VARIANTS, Tz};
use concord_error::{Error, Result, error};
use concord_store::SavedObject;
use concord_store::history::Time;
use serde::{Deserialize, Serialize};

use crate::options::{Options, read, read_duration, refuse_unknown};
use crate::schedule::{Schedule, parse_time};
use crate::{Alert, Monitors, job_name};

const OPTIONS: [&str; 6] =
    ["time_zone", "starts_at", "timeout", "retention", "keep_differences", "description"];
const DEFAULT_TIMEOUT: TimeDelta = TimeDelta::minutes(60);
pub const DEFAULT_RETENTION: TimeDelta = TimeDelta::days(90);
const MAX_DIFFERENCES: usize = 10_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Monitor {
    pub schedule: String,
    pub options: Options,
    pub checks: Vec<Check>,
    pub created_at: Time,
    /// When it got its schedule. Without `starts_at`, an interval counts from here.
    scheduled_at: Time,
    /// When it was last started; `None` while it is stopped. Earlier ticks are not made up for.
    started_at: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub query: String,
}

impl SavedObject for Monitor {
    const KIND: &'static str = "monitor";
}

/// A monitor's options, read.
pub(crate) struct Settings {
    pub schedule: Schedule,
    pub starts_at: Option<Time>,
    pub timeout: TimeDelta,
    pub retention: TimeDelta,
    pub differences_to_keep: usize,
}

/// The error for a monitor's query that can neither pass nor fail.
pub fn not_a_check() -> Error {
    error!(InvalidArgument, "the query has no \"status\" column").with_hint(
        "A check gives a status of 'pass', 'fail', 'error' or 'skipped', reads reconcile_diff, or \
         calls recon_assert.",
    )
}

impl Monitor {
    /// A started monitor, if the definition is valid. Its queries are not looked at.
    pub fn new(schedule: &str, options: Options, checks: Vec<Check>, now: Time) -> Result<Self> {
        for (index, Check { name, .. }) in checks.iter().enumerate() {
            if checks[..index].iter().any(|earlier| earlier.name == *name) {
                return Err(error!(DuplicateObject, "check \"{name}\" is given twice"));
            }
        }
        let (schedule, started_at) = (schedule.into(), Some(now));
        let monitor =
            Self { schedule, options, checks, created_at: now, scheduled_at: now, started_at };
        monitor.settings().map(|_| monitor)
    }

    pub fn is_stopped(&self) -> bool {
        self.started_at.is_none()
    }

    pub fn stop(&mut self) {
        self.started_at = None;
    }

    pub fn start(&mut self, now: Time) {
        self.started_at.get_or_insert(now);
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        let options = &self.options;
        refuse_unknown(options, "a monitor", &OPTIONS)?;
        let zone = read(options, "time_zone", "a zone such as 'Europe/Paris'", |name| {
            TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(name))
        })?;
        let zone = zone.unwrap_or(Tz::UTC);
        let expected = "a time such as '2030-01-31 02:00'";
        let starts_at = read(options, "starts_at", expected, |text| parse_time(text, zone))?;
        let kept = read(options, "keep_differences", "a number from 0 to 10000", |text| {
            text.parse().ok().filter(|count| *count <= MAX_DIFFERENCES)
        })?;
        Ok(Settings {
            schedule: Schedule::new(&self.schedule, zone, starts_at.unwrap_or(self.scheduled_at))?,
            starts_at,
            timeout: read_duration(options, "timeout")?.unwrap_or(DEFAULT_TIMEOUT),
            retention: read_duration(options, "retention")?.unwrap_or(DEFAULT_RETENTION),
            differences_to_keep: kept.unwrap_or(MAX_DIFFERENCES),
        })
    }

    /// The first tick that has not been served. It is in the past when a run is owed.
    pub(crate) fn due_at(&self, served_at: Option<Time>) -> Result<Option<Time>> {
        let Some(started_at) = self.started_at else { return Ok(None) };
        Ok(self.settings()?.schedule.next_after(started_at.max(served_at.unwrap_or(started_at))))
    }

    fn timing(&self) -> (&str, [Option<&String>; 2]) {
        (&self.schedule, ["time_zone", "starts_at"].map(|name| self.options.get(name)))
    }
}

impl Monitors {
    /// Saves a monitor. In place of another, it keeps that one's rhythm if the schedule is the
    /// same, and the watermarks of the checks that are the same.
    pub fn save_monitor(&self, name: &str, mut monitor: Monitor) -> Result<()> {
        let old = self.store.get::<Monitor>(name)?;
        if let Some(old) = &old {
            monitor.created_at = old.created_at;
            if old.timing() == monitor.timing() {
                monitor.scheduled_at = old.scheduled_at;
                monitor.started_at = monitor.started_at.map(|new| old.started_at.unwrap_or(new));
            }
        }
        self.drop_stale_watermarks(name, if old.is_some() { &monitor.checks } else { &[] })?;
        self.store.put(name, &monitor)?;
        self.wake.notify_one();
        Ok(())
    }

    /// Removes what belongs to a monitor that is being dropped, but for its history. Gives the
    /// names of its alerts.
    pub fn release_monitor(&self, name: &str) -> Result<Vec<String>> {
        let mut alerts = self.store.list::<Alert>()?;
        alerts.retain(|(_, alert)| alert.monitor == name);
        for (alert, _) in &alerts {
            self.store.delete::<Alert>(alert)?;
            self.store.forget_alert(alert)?;
        }
        self.forget_monitor(name)?;
        Ok(alerts.into_iter().map(|(name, _)| name).collect())
    }

    /// Cancels a monitor's runs, and deletes its watermarks and checkpoints.
    pub(crate) fn forget_monitor(&self, name: &str) -> Result<()> {
        self.queue.cancel(|run| run.monitor.as_deref() == Some(name), "the monitor was dropped");
        self.drop_stale_watermarks(name, &[])?;
        self.store.drop_checkpoints(&job_name(name), None)
    }

    /// Deletes a monitor's watermarks, but for those that were reached with one of these checks.
    pub(crate) fn drop_stale_watermarks(&self, name: &str, checks: &[Check]) -> Result<()> {
        self.store.reset_watermarks(name, |check, query| {
            checks.iter().any(|kept| kept.name == check && kept.query == query)
        })
    }
}
