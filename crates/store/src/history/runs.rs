//! A run's way from `queued` through `running` to its status, and its end in retention.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use concord_error::Result;
use concord_report::Status;
use rusqlite::{Connection, Row, params};
use serde_json::json;

use super::results::{insert_result, results_of};
use super::{CheckResult, RunEntry, RunState, Time, all, status, time};
use crate::Store;

/// Old runs are deleted this many to a transaction, so that nobody waits long for the store.
const RUNS_PER_DELETE: usize = 20;

pub struct NewRun<'a> {
    pub monitor: &'a str,
    pub checks: Vec<&'a str>,
    /// Who asked for the run; nobody when the schedule did.
    pub user: Option<&'a str>,
    pub due_at: Time,
    pub now: Time,
    /// Why the run is only recorded, and does not take place.
    pub skipped_because: Option<String>,
}

/// A run that has ended.
#[derive(Debug, Clone)]
pub struct Run {
    pub run_id: i64,
    pub status: Status,
    pub started_at: Time,
    pub duration_ms: Option<i64>,
    pub summary: String,
}

impl Run {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            run_id: row.get("run_id")?,
            status: status(row)?,
            started_at: time(row, "started_at")?,
            duration_ms: row.get("duration_ms")?,
            summary: row.get("summary")?,
        })
    }
}

impl Store {
    /// Records a run. One of the schedule also serves every tick up to now.
    pub fn add_run(&self, run: &NewRun) -> Result<i64> {
        let now = run.now.timestamp_micros();
        self.write(|store| {
            if run.user.is_none() {
                store.execute("REPLACE INTO schedules VALUES (?1, ?2)", (run.monitor, now))?;
            }
            store.execute(
                "INSERT INTO runs (monitor, mode, user_name, status, checks, due_at, started_at,
                                   summary)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
                params![
                    run.monitor,
                    if run.user.is_some() { "manual" } else { "scheduled" },
                    run.user,
                    if run.skipped_because.is_some() { "skipped" } else { "queued" },
                    json!(run.checks).to_string(),
                    run.due_at.timestamp_micros(),
                    now,
                    run.skipped_because,
                ],
            )?;
            Ok(store.last_insert_rowid())
        })
    }

    /// The time up to which each monitor's schedule has been served.
    pub fn schedules(&self) -> Result<HashMap<String, Time>> {
        let read = |row: &Row| Ok((row.get("monitor")?, time(row, "served_at")?));
        self.read(|store| all(store, "SELECT * FROM schedules", [], read)).map(HashMap::from_iter)
    }

    pub fn start_run(&self, run_id: i64, now: Time) -> Result<()> {
        let sql = "UPDATE runs SET status = 'running', started_at = ?2 WHERE run_id = ?1";
        self.write(|store| store.execute(sql, (run_id, now.timestamp_micros())).map(drop))
    }

    /// Ends a run. Each check that has no result yet gets an error with `unfinished` as its reason.
    pub fn end_run(&self, run_id: i64, duration_ms: Option<i64>, unfinished: &str) -> Result<()> {
        self.write(|store| {
            let lacking = "SELECT value FROM runs, json_each(checks) WHERE run_id = ?1 AND value \
                           NOT IN (SELECT monitor_check FROM results WHERE run_id = ?1)";
            for check in all(store, lacking, [run_id], |row| row.get::<_, String>(0))? {
                insert_result(store, run_id, &CheckResult::new(&check, Status::Error, unfinished))?;
            }
            total_up(store, run_id, duration_ms)
        })
    }

    /// The runs that are queued or running, as far as the store knows.
    pub fn open_runs(&self) -> Result<Vec<i64>> {
        let sql = "SELECT run_id FROM runs WHERE status IN ('queued', 'running')";
        self.read(|store| all(store, sql, [], |row| row.get(0)))
    }

    /// The monitor's last run since a time that took place and has ended. It may have checked
    /// nothing.
    pub fn last_run(&self, monitor: &str, since: Time) -> Result<Option<Run>> {
        let sql = "SELECT * FROM runs WHERE monitor = ?1 AND started_at >= ?2
                   AND EXISTS (SELECT 1 FROM results WHERE results.run_id = runs.run_id)
                   AND status NOT IN ('queued', 'running')
                   ORDER BY started_at DESC, run_id DESC LIMIT 1";
        Ok(self
            .read(|store| all(store, sql, (monitor, since.timestamp_micros()), Run::read))?
            .pop())
    }

    /// Whether a run of the monitor has fallen due, and was skipped, since this one was queued.
    pub fn has_skipped_since(&self, monitor: &str, run_id: i64) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM runs
                                  WHERE monitor = ?1 AND run_id > ?2 AND status = 'skipped')";
        self.read(|store| store.query_row(sql, (monitor, run_id), |row| row.get(0)))
    }

    /// The runs whose alerts have not been raised, each with its monitor, oldest first.
    pub fn runs_awaiting_alerts(&self) -> Result<Vec<(String, Run)>> {
        let sql = "SELECT * FROM runs WHERE awaits_alerts ORDER BY run_id";
        self.read(|store| all(store, sql, [], |row| Ok((row.get("monitor")?, Run::read(row)?))))
    }

    /// The monitors that have history, dropped ones too.
    pub fn monitors_with_history(&self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT monitor FROM runs WHERE monitor IS NOT NULL
                   UNION SELECT DISTINCT monitor FROM notifications WHERE monitor IS NOT NULL";
        self.read(|store| all(store, sql, [], |row| row.get(0)))
    }

    /// Deletes a monitor's history from before a time, but for what is still needed. Without a
    /// monitor, that is the runs that have none, and the messages of `TEST CHANNEL`.
    pub fn prune(&self, monitor: Option<&str>, before: Time) -> Result<()> {
        let before = before.timestamp_micros();
        let runs = format!(
            "DELETE FROM runs WHERE run_id IN (
                 SELECT run_id FROM runs WHERE monitor IS ?1 AND started_at < ?2
                 AND NOT awaits_alerts AND status NOT IN ('queued', 'running')
                 LIMIT {RUNS_PER_DELETE})"
        );
        while self.write(|store| store.execute(&runs, (monitor, before)))? == RUNS_PER_DELETE {}
        let notifications = "DELETE FROM notifications
                             WHERE monitor IS ?1 AND created_at < ?2 AND status <> 'pending'";
        self.write(|store| store.execute(notifications, (monitor, before)).map(drop))
    }
}

/// What the results of one run say of one pair of tables.
struct Tally {
    status: Status,
    differences: Option<i64>,
    rows: [Option<i64>; 2],
}

fn total_up(store: &Connection, run_id: i64, duration_ms: Option<i64>) -> rusqlite::Result<()> {
    let run = store.query_row("SELECT * FROM runs WHERE run_id = ?1", [run_id], RunEntry::read)?;
    let run = run.with_totals(&results_of(store, run_id)?);
    store.execute(
        "UPDATE runs SET status = ?2, duration_ms = ?3, summary = ?4, differences = ?5,
             source_rows = ?6, target_rows = ?7, tables = ?8,
             consistent = ?9, inconsistent = ?10, errors = ?11, unreconciled = ?12,
             awaits_alerts = monitor IS NOT NULL
         WHERE run_id = ?1",
        params![
            run_id,
            run.state.name(),
            duration_ms,
            run.summary,
            run.differences,
            run.source_rows,
            run.target_rows,
            run.tables,
            run.consistent,
            run.inconsistent,
            run.errors,
            run.unreconciled,
        ],
    )?;
    Ok(())
}

impl RunEntry {
    /// The run as it ends with just these results: their worst status, and their counts.
    pub fn with_totals(self, results: &[(i64, CheckResult)]) -> Self {
        // Checks of one pair count the same rows again, so the largest count stands for the pair.
        // Groups do not, so they are added up first.
        let mut checks = BTreeMap::new();
        // One of a check's groups may be that of NULL.
        let in_groups = results.iter().map(|(_, r)| r).filter(|result| result.group_key.is_some());
        let grouped: BTreeSet<_> = in_groups
            .map(|result| (result.tables(), &result.monitor_check, &result.check_name))
            .collect();
        for (result_id, result) in results {
            let name = result.tables().ok_or(&result.monitor_check);
            let check = (result.tables(), &result.monitor_check, &result.check_name);
            let apart = (!grouped.contains(&check)).then_some(result_id);
            let key = (name, &result.monitor_check, &result.check_name, apart);
            let tally = checks.entry(key).or_insert(Tally::NONE);
            tally.merge(&Tally::from_result(result), i64::saturating_add);
        }
        let mut pairs = BTreeMap::new();
        for ((name, ..), tally) in checks {
            pairs.entry(name).or_insert(Tally::NONE).merge(&tally, i64::max);
        }
        let mut total = Tally::NONE;
        pairs.values().for_each(|tally| total.merge(tally, i64::saturating_add));
        let count = |status| pairs.values().filter(|tally| tally.status == status).count() as i64;
        let tables: Vec<&str> = pairs.keys().filter_map(|name| name.as_deref().ok()).collect();
        Self {
            state: RunState::Ended(total.status),
            summary: Some(summary(results)),
            differences: total.differences,
            source_rows: total.rows[0],
            target_rows: total.rows[1],
            tables: if tables.is_empty() { self.tables } else { Some(tables.join("\n")) },
            consistent: count(Status::Pass),
            inconsistent: count(Status::Fail),
            errors: count(Status::Error),
            unreconciled: count(Status::Skipped),
            ..self
        }
    }
}

impl Tally {
    const NONE: Self = Self { status: Status::Skipped, differences: None, rows: [None; 2] };

    fn from_result(result: &CheckResult) -> Self {
        let rows = [result.source_rows, result.target_rows];
        Self { status: result.status, differences: result.differences, rows }
    }

    fn merge(&mut self, other: &Self, combine: fn(i64, i64) -> i64) {
        let merge = |a: Option<i64>, b: Option<i64>| a.into_iter().chain(b).reduce(combine);
        self.status = self.status.max(other.status);
        self.differences = merge(self.differences, other.differences);
        self.rows = [0, 1].map(|side| merge(self.rows[side], other.rows[side]));
    }
}

/// Such as `1 failed, 2 passed`, and the reason of the first error.
fn summary(results: &[(i64, CheckResult)]) -> String {
    let with = |status| results.iter().map(|(_, r)| r).filter(move |r| r.status == status);
    let labels = [
        (Status::Error, "in error"),
        (Status::Fail, "failed"),
        (Status::Pass, "passed"),
        (Status::Skipped, "skipped"),
    ];
    let counts = labels.into_iter().filter_map(|(status, label)| match with(status).count() {
        0 => None,
        count => Some(format!("{count} {label}")),
    });
    let counts = counts.collect::<Vec<_>>().join(", ");
    match with(Status::Error).find_map(|result| result.summary.as_ref()) {
        Some(reason) => format!("{counts}: {reason}"),
        None => counts,
    }
}
