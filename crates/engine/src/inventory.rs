//! Every saved object with its state, and without its secrets. The system tables and the console
//! both show this, so they cannot disagree.
//!
//! The `///` comments of these types are their descriptions in the published OpenAPI document.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use concord_error::Result;
use concord_monitors::{AlertStatus, Channel, MonitorStatus, Options};
use concord_report::Status;
use concord_store::history::Undelivered;
use concord_urls::redact_option;
use serde::Serialize;
use utoipa::ToSchema;

use crate::dependencies::named_by;
use crate::engine::Engine;
use crate::saved::{Role, SavedPair, User, View};
use crate::session::Session;

/// The saved objects of each kind, in the order of their names.
#[derive(Serialize, ToSchema)]
pub struct Inventory {
    sources: Vec<SourceEntry>,
    views: Vec<ViewEntry>,
    pairs: Vec<PairEntry>,
    monitors: Vec<MonitorEntry>,
    alerts: Vec<AlertEntry>,
    channels: Vec<ChannelEntry>,
    users: Vec<UserEntry>,
}

#[derive(Serialize, ToSchema)]
pub struct SourceEntry {
    name: String,
    engine: String,
    /// With `***` for each secret, which `ALTER SOURCE` takes to mean the saved one.
    url: String,
    /// Likewise. Only an admin is given any.
    options: BTreeMap<String, String>,
}

#[derive(Serialize, ToSchema)]
pub struct ViewEntry {
    name: String,
    definition: String,
    /// Those of `CREATE VIEW name (a, b)`.
    column_names: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct PairEntry {
    pub(crate) name: String,
    pub(crate) source_table: String,
    pub(crate) target_table: String,
    pub(crate) enabled: bool,
    pub(crate) description: Option<String>,
    /// A single value is a list of one.
    pub(crate) options: BTreeMap<String, Vec<String>>,
    /// The last run that compared its rows under these options, or ended in an error on the way.
    pub(crate) last_run: Option<LastRun>,
}

#[derive(Serialize, ToSchema)]
pub struct LastRun {
    pub(crate) run_id: i64,
    pub(crate) started_at: DateTime<Utc>,
    #[schema(value_type = String, pattern = "^(pass|fail|error|skipped)$")]
    pub(crate) status: Status,
    differences: Option<i64>,
    summary: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct MonitorEntry {
    pub(crate) name: String,
    /// `not started`, `running`, `stopped` or `failed`.
    pub(crate) state: String,
    pub(crate) schedule: String,
    pub(crate) options: BTreeMap<String, String>,
    pub(crate) checks: Vec<CheckEntry>,
    pub(crate) next_run_at: Option<DateTime<Utc>>,
    pub(crate) last_run: Option<LastRun>,
    /// The pairs of tables of the last run, by their status.
    tables: BTreeMap<String, i64>,
    /// Its run that is queued or under way.
    active_run_id: Option<i64>,
    /// A scheduled run has not been started on time, or was skipped for one that has not ended.
    pub(crate) overdue: bool,
    /// Its last run checked nothing, or all its checks are of disabled pairs.
    pub(crate) checks_nothing: bool,
    /// All that keeps it from checking or from alerting, each as a sentence.
    pub(crate) problems: Vec<String>,
    /// The names of the sources that its checks read, in lower case.
    sources: BTreeSet<String>,
}

#[derive(Serialize, ToSchema)]
pub struct CheckEntry {
    pub(crate) name: String,
    pub(crate) query: String,
}

#[derive(Serialize, ToSchema)]
pub struct AlertEntry {
    pub(crate) name: String,
    pub(crate) monitor: String,
    pub(crate) condition: String,
    pub(crate) channels: Vec<String>,
    pub(crate) options: BTreeMap<String, String>,
    pub(crate) enabled: bool,
    pub(crate) firing: bool,
    pub(crate) last_alert_at: Option<DateTime<Utc>>,
    pub(crate) held_back: u64,
    /// Why a channel of it does not deliver, with a line for each that does not.
    pub(crate) delivery_error: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ChannelEntry {
    name: String,
    /// With `***` for each secret, and for the whole of a webhook's. Null unless the caller is an admin.
    url: Option<String>,
    /// `kind` is always among them.
    options: BTreeMap<String, String>,
    /// Why its last message was not delivered.
    delivery_error: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct UserEntry {
    name: String,
    /// `admin` or `reader`.
    role: String,
}

impl Session {
    /// All that is saved, as far as this user may see it. It asks no source.
    pub fn inventory(&self) -> Result<Inventory> {
        let engine = &self.engine;
        let role = self.role()?;
        let view = |(name, view): (String, View)| ViewEntry {
            name,
            definition: view.sql,
            column_names: view.column_names,
        };
        let user = |(name, user): (String, User)| UserEntry { name, role: user.role.name().into() };
        Ok(Inventory {
            sources: sources(engine, role),
            views: engine.store.list()?.into_iter().map(view).collect(),
            pairs: pairs(engine)?,
            monitors: monitors(engine)?,
            alerts: alerts(engine)?,
            channels: channels(engine, role)?,
            users: engine.store.list()?.into_iter().map(user).collect(),
        })
    }
}

fn sources(engine: &Engine, role: Role) -> Vec<SourceEntry> {
    let entries = engine.sources.all().into_iter().map(|source| SourceEntry {
        name: source.name().into(),
        engine: source.engine_name().into(),
        url: source.definition().redacted_url(),
        options: match role {
            Role::Admin => redacted(&source.definition().options),
            Role::Reader => Options::new(),
        },
    });
    entries.collect()
}

fn channels(engine: &Engine, role: Role) -> Result<Vec<ChannelEntry>> {
    let entry = |(name, channel): (String, Channel)| {
        let url = (role == Role::Admin).then(|| channel.redacted_url());
        let mut options = redacted(&channel.into_definition().1);
        if role != Role::Admin {
            options.retain(|name, _| name != "secret" && name != "ca_file");
        }
        let delivery_error = delivery_error(engine, &name)?;
        Ok(ChannelEntry { name, url, options, delivery_error })
    };
    engine.store.list()?.into_iter().map(entry).collect()
}

fn redacted(options: &Options) -> Options {
    let option = |(name, value): (&String, &String)| match name.as_str() {
        "description" => (name.clone(), value.clone()),
        _ => (name.clone(), redact_option(name, value)),
    };
    options.iter().map(option).collect()
}

/// Why the last message of a channel was not delivered.
pub(crate) fn delivery_error(engine: &Engine, channel: &str) -> Result<Option<String>> {
    Ok(engine.store.undelivered_by(channel)?.as_ref().map(reason))
}

fn reason(Undelivered { error, is_retried, .. }: &Undelivered) -> String {
    if *is_retried { format!("{error} (it is being tried again)") } else { error.clone() }
}

pub(crate) fn pairs(engine: &Engine) -> Result<Vec<PairEntry>> {
    let entry = |(name, saved): (String, SavedPair)| {
        let last_run = engine.store.pair_run(&name, &saved.definition())?.map(|run| LastRun {
            run_id: run.run_id,
            started_at: run.started_at,
            status: run.status,
            differences: run.differences,
            summary: run.summary,
        });
        let SavedPair(pair) = saved;
        Ok(PairEntry {
            name,
            source_table: pair.source,
            target_table: pair.target,
            enabled: pair.enabled,
            description: pair.description,
            options: pair.options,
            last_run,
        })
    };
    engine.store.list()?.into_iter().map(entry).collect()
}

pub(crate) fn alerts(engine: &Engine) -> Result<Vec<AlertEntry>> {
    let entry = |AlertStatus { name, alert, state, undelivered }| {
        let line = |each: &Undelivered| format!("channel \"{}\": {}", each.channel, reason(each));
        let lines: Vec<_> = undelivered.iter().map(line).collect();
        AlertEntry {
            name,
            monitor: alert.monitor,
            condition: alert.condition,
            channels: alert.channels,
            options: alert.options,
            enabled: alert.enabled,
            firing: state.is_firing(),
            last_alert_at: state.sent_at.last().copied(),
            held_back: state.held_back,
            delivery_error: (!lines.is_empty()).then(|| lines.join("\n")),
        }
    };
    Ok(engine.monitors.alert_statuses()?.into_iter().map(entry).collect())
}

pub(crate) fn monitors(engine: &Engine) -> Result<Vec<MonitorEntry>> {
    let alerts = alerts(engine)?;
    let pairs = engine.store.list::<SavedPair>()?.into_iter();
    let is_enabled = pairs.map(|(name, saved)| (name.to_lowercase(), saved.0.enabled)).collect();
    let entry = |status| {
        let mut entry = monitor(engine, status, &is_enabled)?;
        for alert in alerts.iter().filter(|alert| alert.enabled && alert.monitor == entry.name) {
            for line in alert.delivery_error.iter().flat_map(|error| error.lines()) {
                entry
                    .problems
                    .push(format!("Alert \"{}\" is not delivered by {line}.", alert.name));
            }
        }
        Ok(entry)
    };
    engine.monitors.statuses()?.into_iter().map(entry).collect()
}

/// A monitor with all its problems but those of its alerts. `is_enabled` has each saved pair.
fn monitor(
    engine: &Engine,
    status: MonitorStatus,
    is_enabled: &BTreeMap<String, bool>,
) -> Result<MonitorEntry> {
    let MonitorStatus { name, monitor, state, next_run_at, last_run, active_run_id, is_overdue } =
        status;
    let named: Vec<_> = monitor.checks.iter().map(|check| named_by(engine, &check.query)).collect();
    let mut problems = Vec::new();
    if is_overdue {
        problems.push(match (engine.store.write_failure(), active_run_id) {
            (Some(_), _) => "It is overdue, because the store cannot be written.".into(),
            (None, Some(run_id)) => format!("It is overdue, because run {run_id} has not ended."),
            (None, None) => "It is overdue: a scheduled run has not been started.".into(),
        });
    }
    for pair in named.iter().flat_map(|named| &named.pairs).collect::<BTreeSet<_>>() {
        match is_enabled.get(pair) {
            Some(true) => {}
            Some(false) => {
                problems.push(format!("Pair \"{pair}\" is disabled, so it is not checked."))
            }
            None => problems.push(format!("Pair \"{pair}\" does not exist.")),
        }
    }
    let has_only_disabled_pairs = named.iter().all(|named| {
        let is_disabled = |pair: &String| is_enabled.get(pair) == Some(&false);
        !named.has_other_checks && !named.pairs.is_empty() && named.pairs.iter().all(is_disabled)
    });
    let was_skipped = last_run.as_ref().is_some_and(|run| run.status == Status::Skipped);
    if was_skipped && !has_only_disabled_pairs {
        problems.push("Its last run checked nothing.".into());
    }
    let totals = last_run.as_ref().map(|run| engine.store.run_entry(run.run_id));
    let totals = totals.transpose()?.flatten();
    let tables = totals.iter().flat_map(|run| {
        let counts = [run.consistent, run.inconsistent, run.errors, run.unreconciled];
        [Status::Pass, Status::Fail, Status::Error, Status::Skipped].into_iter().zip(counts)
    });
    let checks = monitor.checks.into_iter();
    Ok(MonitorEntry {
        name,
        state: state.into(),
        schedule: monitor.schedule,
        options: monitor.options,
        checks: checks.map(|check| CheckEntry { name: check.name, query: check.query }).collect(),
        next_run_at,
        tables: tables.map(|(status, count)| (status.name().to_owned(), count)).collect(),
        last_run: last_run.map(|run| LastRun {
            run_id: run.run_id,
            started_at: run.started_at,
            status: run.status,
            differences: totals.and_then(|totals| totals.differences),
            summary: Some(run.summary),
        }),
        active_run_id,
        overdue: is_overdue,
        checks_nothing: was_skipped || has_only_disabled_pairs,
        problems,
        sources: named.into_iter().flat_map(|named| named.sources).collect(),
    })
}
