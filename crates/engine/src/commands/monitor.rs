//! `CREATE`, `ALTER`, `DROP` and `RUN MONITOR`, `CANCEL RUN`, and `SHOW MONITORS`.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use concord_error::Result;
use concord_federation::RunContext;
use concord_monitors::{Check, Monitor, Options};
use datafusion::prelude::{col, lit};

use super::Removal;
use crate::engine::Engine;
use crate::monitoring::validate_check;
use crate::outcome::{Outcome, Rows};
use crate::session::Session;
use crate::statement::{Command, Kind};
use crate::syntax::{Creation, Words};
use crate::system::History;

/// The columns of `concord.results` that `RUN MONITOR` gives.
const RUN_COLUMNS: &str = "run_id monitor monitor_check check_name source_table target_table \
    status differences summary notes group_key column_name source_rows target_rows duration_ms";

/// Parses a statement of this family.
pub fn parse(words: &mut Words) -> Result<Option<Kind>> {
    let kind = if words.take("DROP MONITOR") {
        Kind::command(DropMonitor(Removal::parse(words)?))
    } else if words.take("RUN MONITOR") {
        Kind::command(RunMonitor(words.name()?))
    } else if words.take("CANCEL RUN") {
        let expected = words.expected("a run's number");
        Kind::command(CancelRun(words.number()?.parse().map_err(|_| expected)?))
    } else if words.take("ALTER MONITOR") {
        Kind::command(AlterMonitor { name: words.name()?, change: Change::parse(words)? })
    } else if let Some(creation) = words.create("MONITOR") {
        let name = words.name()?;
        words.expect("SCHEDULE")?;
        let schedule = words.string("a schedule")?;
        let options = as_text(words.with_options()?);
        let checks = checks(&name, words)?;
        Kind::command(CreateMonitor { creation, name, schedule, options, checks })
    } else {
        return super::show(words, "monitors");
    };
    Ok(Some(kind))
}

pub(super) fn as_text(options: crate::syntax::Options) -> Options {
    options.into_iter().map(|(name, value)| (name, value.text())).collect()
}

/// `AS query`, which is named after the monitor, or `CHECK name AS (query), …`.
fn checks(monitor: &str, words: &mut Words) -> Result<Vec<Check>> {
    let check = |name: String, words: &mut Words| {
        let query = words.remaining_text().into();
        words.query().map(|_| Check { name, query })
    };
    if words.take("AS") {
        let mut after = words.clone();
        if let Some(mut inside) = after.parenthesized().ok().filter(|_| after.is_at_end()) {
            *words = after;
            return Ok(vec![check(monitor.into(), &mut inside)?]);
        }
        return Ok(vec![check(monitor.into(), words)?]);
    }
    let mut checks = Vec::new();
    while checks.is_empty() || words.take(",") {
        if !words.take("CHECK") {
            return Err(words.expected(if checks.is_empty() { "AS or CHECK" } else { "CHECK" }));
        }
        let name = words.name()?;
        words.expect("AS")?;
        checks.push(check(name, &mut words.parenthesized()?)?);
    }
    Ok(checks)
}

struct CreateMonitor {
    creation: Creation,
    name: String,
    schedule: String,
    options: Options,
    checks: Vec<Check>,
}

impl Command for CreateMonitor {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let name = &self.name;
        let (options, checks) = (self.options.clone(), self.checks.clone());
        let mut monitor = Monitor::new(&self.schedule, options, checks, engine.monitors.now())?;
        let _definitions = engine.definitions.lock().await;
        if self.creation.should_save::<Monitor>(name, session, run)? {
            // A restart must not depend on the sources being up, nor start what was stopped.
            let saved = engine.store.get::<Monitor>(name)?.filter(|_| session.is_init_script());
            if saved.as_ref().is_some_and(Monitor::is_stopped) {
                monitor.stop();
            }
            let known = saved.map(|saved| saved.checks).unwrap_or_default();
            for check in self.checks.iter().filter(|check| !known.contains(check)) {
                let valid = validate_check(session, &check.query, run).await;
                valid.map_err(|error| error.within(format!("check \"{}\"", check.name)))?;
            }
            engine.monitors.save_monitor(name, monitor)?;
        }
        Ok(Outcome::done("CREATE MONITOR"))
    }
}

struct AlterMonitor {
    name: String,
    change: Change,
}

enum Change {
    Start,
    Stop,
    ResetWindow,
    /// A new schedule, if any, and options to lay over the old ones.
    Settings(Option<String>, Options),
}

impl Change {
    fn parse(words: &mut Words) -> Result<Self> {
        Ok(match words.take_any(&["START", "STOP", "RESET WINDOW", "SCHEDULE", "SET"]) {
            Some("START") => Self::Start,
            Some("STOP") => Self::Stop,
            Some("RESET WINDOW") => Self::ResetWindow,
            Some("SCHEDULE") => Self::Settings(Some(words.string("a schedule")?), Options::new()),
            Some(_) => Self::Settings(None, as_text(words.options()?)),
            None => return Err(words.expected("START, STOP, RESET WINDOW, SCHEDULE or SET")),
        })
    }
}

impl Command for AlterMonitor {
    fn fits_draft(&self) -> bool {
        !matches!(self.change, Change::ResetWindow)
    }

    async fn run(&self, session: &Session, _: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let name = &self.name;
        let _definitions = engine.definitions.lock().await;
        let mut monitor = engine.store.require::<Monitor>(name)?;
        let now = engine.monitors.now();
        match &self.change {
            Change::Start => monitor.start(now),
            Change::Stop => monitor.stop(),
            Change::ResetWindow => engine.store.reset_watermarks(name, |_, _| false)?,
            Change::Settings(schedule, options) => {
                let was_stopped = monitor.is_stopped();
                monitor.options.extend(options.clone());
                let schedule = schedule.as_ref().unwrap_or(&monitor.schedule);
                monitor = Monitor::new(schedule, monitor.options, monitor.checks, now)?;
                if was_stopped {
                    monitor.stop();
                }
            }
        }
        engine.monitors.save_monitor(name, monitor)?;
        Ok(Outcome::done("ALTER MONITOR"))
    }
}

struct DropMonitor(Removal);

impl Command for DropMonitor {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let _definitions = session.engine.definitions.lock().await;
        for alert in session.engine.monitors.release_monitor(&self.0.name)? {
            run.notice(format!("drop cascades to alert \"{alert}\""));
        }
        self.0.apply::<Monitor>(session, run)
    }
}

struct RunMonitor(String);

fn run_results(engine: &Engine) -> Result<History> {
    Ok(History::new(engine, "results")?.select(RUN_COLUMNS.split(' ')))
}

impl Command for RunMonitor {
    /// Its run is listed.
    fn is_listed(&self) -> bool {
        false
    }

    fn schema(&self, session: &Session) -> Option<SchemaRef> {
        run_results(&session.engine).ok().map(|results| results.schema)
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let name = &self.0;
        run.progress.begin(format!("running monitor {name}"), 0);
        let (run_id, notices) =
            engine.monitors.run(engine.monitor_sql(), name, session.user()).await?;
        notices.into_iter().for_each(|notice| run.notice(notice));
        let results = run_results(engine)?.filter(&col("run_id").eq(lit(run_id)));
        Ok(Outcome::Rows(Rows::new(results.schema.clone(), results.batches())))
    }
}

struct CancelRun(i64);

impl Command for CancelRun {
    async fn run(&self, session: &Session, _: &Arc<RunContext>) -> Result<Outcome> {
        session.engine.monitors.cancel_run(self.0, session.user())?;
        Ok(Outcome::done("CANCEL RUN"))
    }
}
