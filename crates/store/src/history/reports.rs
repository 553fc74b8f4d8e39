//! Runs that belong to no monitor, with their reports, and the history as the HTTP API pages it.

use concord_error::Result;
use concord_report::{Difference, Status};
use rusqlite::{OptionalExtension, Row, params};
use serde_json::json;

use super::results::read_difference;
use super::{Time, all, status, time};
use crate::Store;

/// A run that a user asks for once. It has one check, named after its mode.
pub struct AdHocRun {
    pub mode: String,
    pub user: String,
    /// `source → target`, until the results name them.
    pub tables: Option<String>,
    /// What was asked, as a JSON object. Its member `sql` lists the queries that decide the status.
    pub request: String,
}

/// A row of `concord.runs` and of `concord.overview`. The run may still be under way.
#[derive(Debug, Clone)]
pub struct RunEntry {
    pub run_id: i64,
    pub monitor: Option<String>,
    pub mode: String,
    pub user: Option<String>,
    pub state: RunState,
    pub started_at: Time,
    pub duration_ms: Option<i64>,
    pub summary: Option<String>,
    pub tables: Option<String>,
    pub differences: Option<i64>,
    pub source_rows: Option<i64>,
    pub target_rows: Option<i64>,
    pub consistent: i64,
    pub inconsistent: i64,
    pub errors: i64,
    pub unreconciled: i64,
}

/// How far a run has come. Users see it as the run's `status`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunState {
    Queued,
    Running,
    Ended(Status),
}

/// Which runs to list.
#[derive(Debug, Clone, Default)]
pub struct RunFilter {
    /// Only runs with a smaller number.
    pub before: Option<i64>,
    pub monitor: Option<String>,
    pub mode: Option<String>,
    /// One status, or several with commas between. With `table`, it is the status of that table.
    pub status: Option<String>,
    /// Text that the names of the tables or of the monitor hold.
    pub search: Option<String>,
    /// Text in the name of a table that the run checked, or would have checked but for an error.
    pub table: Option<String>,
    /// Only runs that started at this time or later.
    pub since: Option<Time>,
    /// Only runs that started before this time.
    pub until: Option<Time>,
}

impl RunState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Ended(status) => status.name(),
        }
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        match row.get_ref("status")?.as_str()? {
            "queued" => Ok(Self::Queued),
            "running" => Ok(Self::Running),
            _ => status(row).map(Self::Ended),
        }
    }
}

impl RunEntry {
    pub fn has_ended(&self) -> bool {
        matches!(self.state, RunState::Ended(_))
    }

    pub(super) fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            run_id: row.get("run_id")?,
            monitor: row.get("monitor")?,
            mode: row.get("mode")?,
            user: row.get("user_name")?,
            state: RunState::read(row)?,
            started_at: time(row, "started_at")?,
            duration_ms: row.get("duration_ms")?,
            summary: row.get("summary")?,
            tables: row.get("tables")?,
            differences: row.get("differences")?,
            source_rows: row.get("source_rows")?,
            target_rows: row.get("target_rows")?,
            consistent: row.get("consistent")?,
            inconsistent: row.get("inconsistent")?,
            errors: row.get("errors")?,
            unreconciled: row.get("unreconciled")?,
        })
    }
}

impl Store {
    /// Records a run that starts now.
    pub fn add_ad_hoc_run(&self, run: &AdHocRun, now: Time) -> Result<i64> {
        let (checks, now) = (json!([run.mode]).to_string(), now.timestamp_micros());
        self.write(|store| {
            store.execute(
                "INSERT INTO runs (mode, user_name, status, checks, due_at, started_at, tables)
                 VALUES (?1, ?2, 'running', ?3, ?4, ?4, ?5)",
                params![run.mode, run.user, checks, now, run.tables],
            )?;
            let run_id = store.last_insert_rowid();
            store.execute("INSERT INTO reports VALUES (?1, ?2, NULL)", (run_id, &run.request))?;
            Ok(run_id)
        })
    }

    pub fn save_report(&self, run_id: i64, report: &str) -> Result<()> {
        let sql = "UPDATE reports SET report = ?2 WHERE run_id = ?1";
        self.write(|store| store.execute(sql, (run_id, report)).map(drop))
    }

    /// What was asked of a run that has no monitor, and its report if it got that far.
    pub fn report(&self, run_id: i64) -> Result<Option<(String, Option<String>)>> {
        let sql = "SELECT request, report FROM reports WHERE run_id = ?1";
        self.read(|store| store.query_row(sql, [run_id], |row| row.try_into()).optional())
    }

    pub fn run_entry(&self, run_id: i64) -> Result<Option<RunEntry>> {
        let sql = "SELECT * FROM runs WHERE run_id = ?1";
        self.read(|store| store.query_row(sql, [run_id], RunEntry::read).optional())
    }

    /// The newest first.
    pub fn run_entries(&self, filter: &RunFilter, limit: u32) -> Result<Vec<RunEntry>> {
        let RunFilter { before, monitor, mode, status, search, table, since, until } = filter;
        // Spelled apart, so that one monitor's runs are found by the index.
        let of_monitor = if monitor.is_some() { "monitor = ?2" } else { "?2 IS NULL" };
        let has_status = "(?4 IS NULL OR instr(',' || ?4 || ',', ',' || status || ','))";
        // An error that names no table counts for those that the run was asked about, and for those
        // that the other runs of its monitor name.
        let has_table = format!(
            "EXISTS (SELECT 1 FROM results WHERE results.run_id = runs.run_id AND {has_status} AND (
                 instr(lower(concat_ws(' ', source_table, target_table)), lower(?7))
                 OR status = 'error' AND coalesce(source_table, target_table) IS NULL AND (
                     instr(lower(runs.tables), lower(?7)) OR runs.monitor IN (
                         SELECT monitor FROM runs AS others
                         WHERE instr(lower(others.tables), lower(?7))))))"
        );
        let sql = format!(
            "SELECT * FROM runs WHERE run_id < ?1 AND {of_monitor}
             AND (?3 IS NULL OR mode = ?3) AND iif(?7 IS NULL, {has_status}, {has_table})
             AND (?8 IS NULL OR started_at >= ?8) AND (?9 IS NULL OR started_at < ?9)
             AND (?5 IS NULL OR instr(lower(concat_ws(' ', monitor, tables)), lower(?5)))
             ORDER BY run_id DESC LIMIT ?6"
        );
        let before = before.unwrap_or(i64::MAX);
        let [since, until] = [since, until].map(|time| time.map(|time| time.timestamp_micros()));
        let values = params![before, monitor, mode, status, search, limit, table, since, until];
        self.read(|store| all(store, &sql, values, RunEntry::read))
    }

    /// A run's differences after a position, each with its own position and its `result_id`. The
    /// first page is after 0.
    pub fn differences_after(
        &self,
        run_id: i64,
        position: i64,
        limit: u32,
    ) -> Result<Vec<(i64, i64, Difference)>> {
        let sql = "SELECT rowid, * FROM differences WHERE run_id = ?1 AND rowid > ?2
                   ORDER BY rowid LIMIT ?3";
        let read = |row: &Row| Ok((row.get(0)?, row.get("result_id")?, read_difference(row)?));
        self.read(|store| all(store, sql, (run_id, position, limit), read))
    }
}
