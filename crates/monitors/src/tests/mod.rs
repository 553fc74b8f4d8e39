//! Monitors on a clock that is set by hand, over a scripted engine.

mod alerts;
mod results;
mod scheduling;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use chrono::TimeDelta;
use concord_error::{Result, error};
use concord_report::{Evidence, Reason, RowOutcome, Status};
use concord_store::Store;
use concord_store::history::{TABLES, Time};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rusqlite::types::Value;
use tokio::sync::Semaphore;

use crate::runner::Trigger;
use crate::scheduler::Agenda;
use crate::*;

/// Runs queries that are lists of source names, and conditions that are lists of statuses.
struct Scripted {
    store: Arc<Store>,
    /// Each check takes one permit before it answers.
    gate: Semaphore,
    answer: Mutex<Answer>,
    /// The watermarks that each check was given.
    given: Mutex<Vec<HashMap<TablePair, String>>>,
}

#[derive(Clone, Default)]
struct Answer {
    /// A table and its status.
    rows: Vec<(&'static str, &'static str)>,
    evidence: Vec<Evidence>,
    error: Option<&'static str>,
}

impl RunSql for Scripted {
    fn sources_of(&self, query: &str) -> BTreeSet<String> {
        query.split(' ').map(Into::into).collect()
    }

    fn note_run(&self, _: &RunEntry) -> Result<()> {
        Ok(())
    }

    fn check<'a>(
        &'a self,
        request: CheckRequest<'a>,
        results: &'a mut ResultCollector,
    ) -> BoxFuture<'a, Judgment> {
        Box::pin(async move {
            self.gate.acquire().await.unwrap().forget();
            self.given.lock().push(request.watermarks);
            let Answer { rows, evidence, error } = self.answer.lock().clone();
            let mut worst = Status::Skipped;
            for (table, name) in rows {
                let status = Status::parse(name);
                worst = worst.max(status.unwrap_or(Status::Error));
                let unknown = RowOutcome::UnknownStatus(error!(InvalidData, "unknown status"));
                let cells = [("source_table", table), ("target_table", "copy"), ("status", name)];
                let outcome = status.map_or(unknown, RowOutcome::Check);
                results.add_row(&outcome, || Ok(options(&cells))).unwrap();
            }
            match error {
                Some(text) => {
                    Judgment { evidence, ..Judgment::from_error(error!(Source, "{text}")) }
                }
                None => Judgment {
                    status: worst,
                    reason: Reason::Statuses,
                    evidence,
                    views_left_out: Vec::new(),
                },
            }
        })
    }

    fn matching<'a>(&'a self, run_id: i64, condition: &'a str) -> BoxFuture<'a, Result<Vec<i64>>> {
        Box::pin(async move {
            if condition == "1 / 0" {
                return Err(error!(DivisionByZero, "division by zero"));
            }
            let results = self.store.results(run_id)?.into_iter();
            Ok(results
                .filter(|(_, r)| condition.contains(r.status.name()))
                .map(|(id, _)| id)
                .collect())
        })
    }
}

struct Bench {
    monitors: Arc<Monitors>,
    sql: Arc<Scripted>,
    time: Arc<Mutex<Time>>,
    agenda: Agenda,
}

fn options(pairs: &[(&str, &str)]) -> Options {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

impl Bench {
    fn new() -> Self {
        Self::at("2026-01-01T00:00:00Z")
    }

    fn at(time: &str) -> Self {
        Self::over(Arc::new(Store::in_memory().unwrap()), time.parse().unwrap())
    }

    fn over(store: Arc<Store>, time: Time) -> Self {
        let time = Arc::new(Mutex::new(time));
        let clock = time.clone();
        let monitors = Monitors::open(store.clone(), Arc::new(move || *clock.lock())).unwrap();
        let answer = Mutex::new(Answer { rows: vec![("orders", "pass")], ..Answer::default() });
        let gate = Semaphore::new(1 << 20);
        let sql = Arc::new(Scripted { store, gate, answer, given: Mutex::default() });
        Self { monitors, sql, time, agenda: Agenda::default() }
    }

    /// Another process on the same store, as after a crash: this one's runs never end.
    fn restarted(&self, downtime: TimeDelta) -> Self {
        Self::over(self.sql.store.clone(), *self.time.lock() + downtime)
    }

    fn create(&self, name: &str, schedule: &str, with: &[(&str, &str)], query: &str) {
        let checks = vec![Check { name: "main".into(), query: query.into() }];
        let monitor = Monitor::new(schedule, options(with), checks, self.monitors.now()).unwrap();
        self.monitors.save_monitor(name, monitor).unwrap();
    }

    fn alter(&self, name: &str, change: impl FnOnce(&mut Monitor)) {
        let mut monitor = self.sql.store.require(name).unwrap();
        change(&mut monitor);
        self.monitors.save_monitor(name, monitor).unwrap();
    }

    fn answer(&self, rows: &[(&'static str, &'static str)], evidence: Vec<Evidence>) {
        *self.sql.answer.lock() = Answer { rows: rows.into(), evidence, error: None };
    }

    fn hold_checks(&self) {
        self.sql.gate.forget_permits(usize::MAX);
    }

    fn pass_time(&self, time: TimeDelta) {
        *self.time.lock() += time;
    }

    /// Lets time pass, and wakes the scheduler once.
    fn tick(&mut self, time: TimeDelta) {
        self.pass_time(time);
        self.monitors.tick(&(self.sql.clone() as Arc<dyn RunSql>), &mut self.agenda);
    }

    async fn tick_and_settle(&mut self, time: TimeDelta) {
        self.tick(time);
        self.settle().await;
    }

    fn launch(&self, name: &str) {
        let monitor = self.sql.store.require(name).unwrap();
        self.monitors.launch(self.sql.clone(), name, monitor, Trigger::User("ana")).unwrap();
    }

    /// Runs a monitor, and delivers nothing.
    async fn run(&self, name: &str) {
        self.launch(name);
        self.settle().await;
    }

    async fn settle(&self) {
        self.monitors.tasks.close();
        self.monitors.tasks.wait().await;
    }

    /// Some columns of a table of history, with `|` between them.
    fn lines(&self, table: &str, columns: &str) -> Vec<String> {
        let table = TABLES.iter().find(|known| known.name == table).unwrap();
        let find = |name| table.columns.iter().find(|column| column.name == name).unwrap();
        let columns: Vec<_> = columns.split(' ').map(find).collect();
        let cell = |(value, column): (&Value, &&concord_store::history::Column)| match value {
            Value::Integer(time) if column.name.ends_with("_at") => {
                Time::from_timestamp_micros(*time).unwrap().format("%m-%d %H:%M").to_string()
            }
            Value::Integer(number) => number.to_string(),
            Value::Text(text) => text.clone(),
            _ => "NULL".into(),
        };
        let line =
            |row: &Vec<Value>| row.iter().zip(&columns).map(cell).collect::<Vec<_>>().join("|");
        self.sql.store.page(table, &columns, &[], 0).unwrap().rows.iter().map(line).collect()
    }
}

fn minutes(count: i64) -> TimeDelta {
    TimeDelta::minutes(count)
}
