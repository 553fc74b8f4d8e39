//! The tables that list saved objects.

use std::sync::Arc;

use concord_checks::Pair;
use concord_error::Result;
use concord_federation::{Egress, Source};
use concord_monitors::{Alert, AlertState, Channel, Check, Monitor};
use datafusion::catalog::TableProvider;

use crate::batches::{batch, flags, in_memory, integers, optional_texts, texts, times};
use crate::engine::Engine;
use crate::saved::{SavedPair, User, View};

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
    let pairs: Vec<Pair> =
        engine.store.list::<SavedPair>()?.into_iter().map(|(_, saved)| saved.0).collect();
    let options = |pair: &Pair| {
        let values = pair.options.iter().map(|(name, values)| match &values[..] {
            [value] => (name, serde_json::Value::from(value.as_str())),
            values => (name, values.into()),
        });
        values.collect::<serde_json::Value>().to_string()
    };
    in_memory(batch([
        ("name", texts(pairs.iter().map(|pair| &pair.name))),
        ("source_table", texts(pairs.iter().map(|pair| &pair.source))),
        ("target_table", texts(pairs.iter().map(|pair| &pair.target))),
        ("enabled", flags(pairs.iter().map(|pair| pair.enabled))),
        ("options", texts(pairs.iter().map(options))),
        ("description", optional_texts(pairs.iter().map(|pair| pair.description.as_ref()))),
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
    let statuses = engine.monitors.statuses()?;
    let last = || statuses.iter().map(|status| status.last_run.as_ref());
    let option =
        |name: &'static str| statuses.iter().map(move |status| status.monitor.options.get(name));
    let checks = |monitor: &Monitor| {
        let check = |check: &Check| format!("CHECK {} AS ({})", check.name, check.query);
        monitor.checks.iter().map(check).collect::<Vec<_>>().join(",\n")
    };
    in_memory(batch([
        ("name", texts(statuses.iter().map(|status| &status.name))),
        ("state", texts(statuses.iter().map(|status| status.state))),
        ("schedule", texts(statuses.iter().map(|status| &status.monitor.schedule))),
        ("time_zone", texts(option("time_zone").map(|zone| zone.map_or("UTC", String::as_str)))),
        ("next_run_at", times(statuses.iter().map(|status| status.next_run_at))),
        ("last_run_id", integers(last().map(|run| Some(run?.run_id)))),
        ("last_run_at", times(last().map(|run| Some(run?.started_at)))),
        ("last_status", optional_texts(last().map(|run| Some(run?.status.name())))),
        ("description", optional_texts(option("description"))),
        (
            "options",
            texts(
                statuses.iter().map(|status| serde_json::json!(status.monitor.options).to_string()),
            ),
        ),
        ("checks", texts(statuses.iter().map(|status| checks(&status.monitor)))),
    ])?)
}

/// `concord.channels`. It has no URL, because a webhook's URL is its password.
pub fn channels(engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let channels = engine.store.list::<Channel>()?;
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
    ])?)
}

/// `concord.alerts`.
pub fn alerts(engine: &Arc<Engine>) -> Result<Arc<dyn TableProvider>> {
    let (names, alerts): (Vec<_>, Vec<_>) = engine.store.list::<Alert>()?.into_iter().unzip();
    let states = names.iter().map(|name| engine.monitors.alert_state(name));
    let states = states.collect::<Result<Vec<_>>>()?;
    let option = |name: &'static str| alerts.iter().map(move |alert| alert.options.get(name));
    in_memory(batch([
        ("name", texts(&names)),
        ("monitor", texts(alerts.iter().map(|alert| &alert.monitor))),
        ("condition", texts(alerts.iter().map(|alert| &alert.condition))),
        ("channels", texts(alerts.iter().map(|alert| alert.channels.join(", ")))),
        ("enabled", flags(alerts.iter().map(|alert| alert.enabled))),
        ("firing", flags(states.iter().map(AlertState::is_firing))),
        ("last_alert_at", times(states.iter().map(|state| state.sent_at.last().copied()))),
        ("held_back", integers(states.iter().map(|state| state.held_back.try_into().ok()))),
        ("max_alerts", integers(option("max_alerts").map(|count| count?.trim().parse().ok()))),
        ("per", optional_texts(option("per"))),
        ("description", optional_texts(option("description"))),
    ])?)
}
