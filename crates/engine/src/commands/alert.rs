//! `CREATE`, `ALTER` and `DROP ALERT`, and `SHOW ALERTS`.

use std::sync::Arc;

use concord_error::Result;
use concord_federation::RunContext;
use concord_monitors::Alert;

use super::Removal;
use super::monitor::as_text;
use crate::monitoring::validate_condition;
use crate::outcome::Outcome;
use crate::session::Session;
use crate::statement::{Command, Kind};
use crate::syntax::{Creation, Words};

const DEFAULT_CONDITION: &str = "status IN ('fail', 'error')";

/// Parses a statement of this family.
pub fn parse(words: &mut Words) -> Result<Option<Kind>> {
    if words.take("DROP ALERT") {
        return Ok(Some(Kind::command(DropAlert(Removal::parse(words)?))));
    }
    if words.take("ALTER ALERT") {
        let name = words.name()?;
        let word = words.take_any(&["ENABLE", "DISABLE"]);
        let enabled = word.ok_or_else(|| words.expected("ENABLE or DISABLE"))? == "ENABLE";
        return Ok(Some(Kind::command(AlterAlert { name, enabled })));
    }
    let Some(creation) = words.create("ALERT") else { return super::show(words, "alerts") };
    let name = words.name()?;
    words.expect("ON")?;
    let monitor = words.name()?;
    let mut condition = DEFAULT_CONDITION;
    if words.take("WHEN") {
        // It is run inside parentheses, so it must close none that it has not opened.
        let is_end = |mut next: Words| next.take_any(&["NOTIFY", ")"]).is_some();
        condition = words.split_where(is_end).remaining_text();
        if condition.is_empty() {
            return Err(words.expected("a condition"));
        }
    }
    words.expect("NOTIFY")?;
    let mut channels = Vec::new();
    while channels.is_empty() || words.take(",") {
        let channel = words.name()?;
        if !channels.contains(&channel) {
            channels.push(channel);
        }
    }
    let options = as_text(words.with_options()?);
    let alert = Alert { monitor, condition: condition.into(), channels, options, enabled: true };
    Ok(Some(Kind::command(CreateAlert { creation, name, alert })))
}

struct CreateAlert {
    creation: Creation,
    name: String,
    alert: Alert,
}

impl Command for CreateAlert {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let name = &self.name;
        let mut alert = self.alert.clone();
        let _definitions = engine.definitions.lock().await;
        if self.creation.should_save::<Alert>(name, session, run)? {
            // A restart must not enable what was disabled.
            let saved = engine.store.get::<Alert>(name)?.filter(|_| session.is_init_script());
            alert.enabled = saved.as_ref().is_none_or(|saved| saved.enabled);
            if saved.is_none_or(|saved| saved.condition != alert.condition) {
                let valid = validate_condition(engine, &alert.condition).await;
                valid.map_err(|error| error.within("WHEN"))?;
            }
            engine.monitors.save_alert(name, &alert)?;
        }
        Ok(Outcome::done("CREATE ALERT"))
    }
}

struct AlterAlert {
    name: String,
    enabled: bool,
}

impl Command for AlterAlert {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, _: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let name = &self.name;
        let _definitions = engine.definitions.lock().await;
        engine.store.put(name, &Alert { enabled: self.enabled, ..engine.store.require(name)? })?;
        Ok(Outcome::done("ALTER ALERT"))
    }
}

struct DropAlert(Removal);

impl Command for DropAlert {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let _definitions = session.engine.definitions.lock().await;
        let outcome = self.0.apply::<Alert>(session, run)?;
        session.engine.store.forget_alert(&self.0.name)?;
        Ok(outcome)
    }
}
