//! The tables that list saved objects.

use std::sync::Arc;

use concord_error::Result;
use concord_federation::{Egress, Source};
use concord_monitors::Channel;
use datafusion::catalog::TableProvider;

use crate::batches::{batch, flags, in_memory, integers, optional_texts, texts, times};
use crate::engine::Engine;
use crate::inventory::{self, CheckEntry, MonitorEntry, PairEntry};
use crate::saved::{User, View};

/// `concord.sources`.
pub fn sources(engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let sources = engine.sources.all();
    let column = |text: fn(&Source) -> String| texts(sources.iter().map(|source| text(source)));
    let limits = sources.iter().map(|source| Some(source.max_connections as i64));
    in_memory(batch([
        ("name", column(|source| source.name().into())),
        ("engine", column(|source| source.engine_name().into())),
        ("url", column(|source| source.definition().redacted_url())),
        ("max_connections", integers(limits)),
        ("timeout", column(|source| humantime::format_duration(source.timeout).to_string())),
        (
            "time_zone",
            column(|source| {
                source.definition().options.get("time_zone").map_or("UTC", |zone| zone).into()
            }),
        ),
        (
            "egress",
            column(|source| {
                if source.egress == Egress::Hashes { "hashes" } else { "values" }.into()
            }),
        ),
    ])?)
}

/// `concord.views`.
pub fn views(engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let views = engine.store.list::<View>()?;
    in_memory(batch([
        ("name", texts(views.iter().map(|(name, _)| name))),
        ("definition", texts(views.iter().map(|(_, view)| &view.sql))),
    ])?)
}

/// `concord.pairs`.
pub fn pairs(engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let pairs = inventory::pairs(engine)?;
    let last = || pairs.iter().map(|pair| pair.last_run.as_ref());
    let options = |pair: &PairEntry| {
        let values = pair.options.iter().map(|(name, values)| match &values[..] {
            [value] => (name, serde_json::Value::from(value.as_str())),
            values => (name, values.into()),
        });
        values.collect::<serde_json::Value>().to_string()
    };
    in_memory(batch([
        ("name", texts(pairs.iter().map(|pair| &pair.name))),
        ("source_table", texts(pairs.iter().map(|pair| &pair.source_table))),
        ("target_table", texts(pairs.iter().map(|pair| &pair.target_table))),
        ("enabled", flags(pairs.iter().map(|pair| pair.enabled))),
        ("options", texts(pairs.iter().map(options))),
        ("description", optional_texts(pairs.iter().map(|pair| pair.description.as_ref()))),
        ("last_run_id", integers(last().map(|run| Some(run?.run_id)))),
        ("last_run_at", times(last().map(|run| Some(run?.started_at)))),
        ("last_status", optional_texts(last().map(|run| Some(run?.status.name())))),
    ])?)
}

/// `concord.users`.
pub fn users(engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let users = engine.store.list::<User>()?;
    in_memory(batch([
        ("name", texts(users.iter().map(|(name, _)| name))),
        ("role", texts(users.iter().map(|(_, user)| user.role.name()))),
    ])?)
}

/// `concord.monitors`.
pub fn monitors(engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let monitors = inventory::monitors(engine)?;
    let last = || monitors.iter().map(|monitor| monitor.last_run.as_ref());
    let option = |name: &'static str| monitors.iter().map(move |monitor| monitor.options.get(name));
    let options = |monitor: &MonitorEntry| serde_json::json!(monitor.options).to_string();
    let checks = |monitor: &MonitorEntry| {
        let check = |check: &CheckEntry| format!("CHECK {} AS ({})", check.name, check.query);
        monitor.checks.iter().map(check).collect::<Vec<_>>().join(",\n")
    };
    let problems = |monitor: &MonitorEntry| {
        (!monitor.problems.is_empty()).then(|| monitor.problems.join("\n"))
    };
    in_memory(batch([
        ("name", texts(monitors.iter().map(|monitor| &monitor.name))),
        ("state", texts(monitors.iter().map(|monitor| &monitor.state))),
        ("schedule", texts(monitors.iter().map(|monitor| &monitor.schedule))),
        ("time_zone", texts(option("time_zone").map(|zone| zone.map_or("UTC", String::as_str)))),
        ("next_run_at", times(monitors.iter().map(|monitor| monitor.next_run_at))),
        ("last_run_id", integers(last().map(|run| Some(run?.run_id)))),
        ("last_run_at", times(last().map(|run| Some(run?.started_at)))),
        ("last_status", optional_texts(last().map(|run| Some(run?.status.name())))),
        ("description", optional_texts(option("description"))),
        ("options", texts(monitors.iter().map(options))),
        ("checks", texts(monitors.iter().map(checks))),
        ("overdue", flags(monitors.iter().map(|monitor| monitor.overdue))),
        ("checks_nothing", flags(monitors.iter().map(|monitor| monitor.checks_nothing))),
        ("problems", optional_texts(monitors.iter().map(problems))),
    ])?)
}

/// `concord.channels`. It has no URL, because a webhook's URL is its password.
pub fn channels(engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let channels = engine.store.list::<Channel>()?;
    let errors = channels.iter().map(|(name, _)| inventory::delivery_error(engine, name));
    let option = |name| {
        (name, optional_texts(channels.iter().map(|(_, channel)| channel.public_option(name))))
    };
    in_memory(batch([
        ("name", texts(channels.iter().map(|(name, _)| name))),
        option("kind"),
        ("signed", flags(channels.iter().map(|(_, channel)| channel.is_signed()))),
        option("sender"),
        option("recipients"),
        option("description"),
        ("delivery_error", optional_texts(errors.collect::<Result<Vec<_>>>()?)),
    ])?)
}

/// `concord.alerts`.
pub fn alerts(engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let alerts = inventory::alerts(engine)?;
    let option = |name: &'static str| alerts.iter().map(move |alert| alert.options.get(name));
    in_memory(batch([
        ("name", texts(alerts.iter().map(|alert| &alert.name))),
        ("monitor", texts(alerts.iter().map(|alert| &alert.monitor))),
        ("condition", texts(alerts.iter().map(|alert| &alert.condition))),
        ("channels", texts(alerts.iter().map(|alert| alert.channels.join(", ")))),
        ("enabled", flags(alerts.iter().map(|alert| alert.enabled))),
        ("firing", flags(alerts.iter().map(|alert| alert.firing))),
        ("last_alert_at", times(alerts.iter().map(|alert| alert.last_alert_at))),
        ("held_back", integers(alerts.iter().map(|alert| alert.held_back.try_into().ok()))),
        ("max_alerts", integers(option("max_alerts").map(|count| count?.trim().parse().ok()))),
        ("per", optional_texts(option("per"))),
        ("description", optional_texts(option("description"))),
        (
            "delivery_error",
            optional_texts(alerts.iter().map(|alert| alert.delivery_error.as_ref())),
        ),
    ])?)
}
