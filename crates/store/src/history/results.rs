//! The results of one check, with the differences that it kept and the watermarks that it moves.

use std::collections::{BTreeSet, HashMap};

use concord_error::Result;
use concord_report::{Difference, MASK, Status};
use rusqlite::{Connection, Row, params};

use super::{Time, all, status};
use crate::Store;

/// A source table and a target table.
pub type TablePair = (String, String);

/// A digest for each call of a check on one pair of tables, of its sides, filters and rules.
pub type Scopes = BTreeSet<String>;

/// A row of `concord.results`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CheckResult {
    /// The name after `CHECK`.
    pub monitor_check: String,
    pub check_name: String,
    pub source_table: Option<String>,
    pub target_table: Option<String>,
    pub status: Status,
    pub differences: Option<i64>,
    pub summary: Option<String>,
    pub notes: Option<String>,
    pub group_key: Option<String>,
    pub column_name: Option<String>,
    pub source_rows: Option<i64>,
    pub target_rows: Option<i64>,
    pub missing: Option<i64>,
    pub extra: Option<i64>,
    pub changed: Option<i64>,
    pub difference_percent: Option<f64>,
    /// The query's other columns, as a JSON object.
    pub details: Option<String>,
    pub window_from: Option<String>,
    pub window_to: Option<String>,
    pub options: Option<String>,
    pub snapshots: Option<String>,
    /// `host:port/database`. `None` for a file, whose name is its path.
    pub source_location: Option<String>,
    pub target_location: Option<String>,
    pub duration_ms: Option<i64>,
    /// Saved with the result, and read back only by [`Store::first_differences`].
    pub kept: Vec<Difference>,
    pub more_differences: bool,
    /// The kept differences are the rows of the query, and not what a content check saw besides.
    pub lists_query_rows: bool,
    /// As JSON, one for each content check that found differences. Saved with the result, and read
    /// back only by [`Store::explanations`].
    pub explanations: Vec<String>,
}

/// Where the next window of a check starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Watermark {
    pub window_column: Option<String>,
    pub value: String,
    /// It is a value of a masked column.
    pub is_masked: bool,
    /// What the rows behind it were checked under. Empty if a store of version 2 or 3 saved it.
    pub scopes: Scopes,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WatermarkMove {
    pub tables: TablePair,
    /// What the check started from. If that is gone, the window was reset meanwhile and stays so.
    pub from: Option<String>,
    pub to: Watermark,
}

/// All that one check of one run saves.
pub struct CheckRecord {
    pub run_id: i64,
    pub monitor: String,
    pub check: String,
    pub query: String,
    pub results: Vec<CheckResult>,
    /// The watermarks to delete, before any moves.
    pub voided: Vec<TablePair>,
    /// The scopes for watermarks that have none yet, whether or not they move.
    pub adopted: Vec<(TablePair, Scopes)>,
    pub moves: Vec<WatermarkMove>,
}

impl Watermark {
    pub fn shown(&self) -> String {
        if self.is_masked { MASK.into() } else { self.value.clone() }
    }
}

impl CheckResult {
    /// A result for a check as a whole.
    pub fn new(check: &str, status: Status, summary: impl Into<String>) -> Self {
        let (monitor_check, check_name) = (check.into(), check.into());
        Self { monitor_check, check_name, status, summary: Some(summary.into()), ..Self::default() }
    }

    /// `source → target`, or the one that is named.
    pub fn tables(&self) -> Option<String> {
        match (&self.source_table, &self.target_table) {
            (Some(source), Some(target)) => Some(format!("{source} → {target}")),
            (source, target) => source.clone().or(target.clone()),
        }
    }
}

impl Store {
    pub fn save_check(&self, record: &CheckRecord, now: Time) -> Result<()> {
        let CheckRecord { run_id, monitor, check, query, .. } = record;
        self.write(|store| {
            record.results.iter().try_for_each(|result| insert_result(store, *run_id, result))?;
            revise_watermarks(store, record)?;
            let saved = watermarks(store, monitor, check, query)?;
            let mut replace = store.prepare_cached(
                "REPLACE INTO watermarks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            )?;
            for WatermarkMove { tables, from, to } in &record.moves {
                if from.is_none() || from.as_ref() == saved.get(tables).map(|saved| &saved.value) {
                    let ((source, target), now) = (tables, now.timestamp_micros());
                    let Watermark { window_column: column, value, is_masked, scopes } = to;
                    let scopes = scopes_text(scopes);
                    let row = (
                        monitor, check, source, target, query, column, value, run_id, now,
                        is_masked, scopes,
                    );
                    replace.execute(row)?;
                }
            }
            Ok(())
        })
    }

    /// The watermarks that a check has reached with this query.
    pub fn watermarks(
        &self,
        monitor: &str,
        check: &str,
        query: &str,
    ) -> Result<HashMap<TablePair, Watermark>> {
        self.read(|store| watermarks(store, monitor, check, query))
    }

    /// Deletes a monitor's watermarks, but for those of the checks that `keeps` by name and query.
    pub fn reset_watermarks(
        &self,
        monitor: &str,
        keeps: impl Fn(&str, &str) -> bool,
    ) -> Result<()> {
        self.write(|store| {
            let sql = "SELECT rowid, monitor_check, query FROM watermarks WHERE monitor = ?1";
            let read = |row: &Row| <(i64, String, String)>::try_from(row);
            for (rowid, check, query) in all(store, sql, [monitor], read)? {
                if !keeps(&check, &query) {
                    store.execute("DELETE FROM watermarks WHERE rowid = ?1", [rowid])?;
                }
            }
            Ok(())
        })
    }

    /// A run's results, each with its `result_id`.
    pub fn results(&self, run_id: i64) -> Result<Vec<(i64, CheckResult)>> {
        self.read(|store| results_of(store, run_id))
    }

    /// The explanations of all of a run's results.
    pub fn explanations(&self, run_id: i64) -> Result<Vec<String>> {
        let sql = "SELECT content FROM results JOIN explanations USING (result_id)
                   WHERE run_id = ?1 ORDER BY explanations.rowid";
        self.read(|store| all(store, sql, [run_id], |row| row.get(0)))
    }

    pub fn first_differences(&self, result_id: i64, limit: u32) -> Result<Vec<Difference>> {
        let sql = "SELECT * FROM differences WHERE result_id = ?1 ORDER BY rowid LIMIT ?2";
        self.read(|store| all(store, sql, (result_id, limit), read_difference))
    }
}

pub(super) fn read_difference(row: &Row) -> rusqlite::Result<Difference> {
    Ok(Difference {
        kind: row.get("kind")?,
        row_key: row.get("row_key")?,
        column_name: row.get("column_name")?,
        source_value: row.get("source_value")?,
        target_value: row.get("target_value")?,
        cause: row.get("cause")?,
        hint: row.get("hint")?,
        row_values: row.get("row_values")?,
    })
}

/// Deletes the watermarks that a check has found void, and gives scopes to those that had none.
fn revise_watermarks(store: &Connection, record: &CheckRecord) -> rusqlite::Result<()> {
    let CheckRecord { monitor, check, .. } = record;
    let key = "monitor = ?1 AND monitor_check = ?2 AND source_table = ?3 AND target_table = ?4";
    for (source, target) in &record.voided {
        let sql = format!("DELETE FROM watermarks WHERE {key}");
        store.execute(&sql, (monitor, check, source, target))?;
    }
    for ((source, target), scopes) in &record.adopted {
        let sql = format!("UPDATE watermarks SET scopes = ?5 WHERE {key}");
        store.execute(&sql, (monitor, check, source, target, scopes_text(scopes)))?;
    }
    Ok(())
}

fn scopes_text(scopes: &Scopes) -> String {
    scopes.iter().map(String::as_str).collect::<Vec<_>>().join(" ")
}

fn watermarks(
    store: &Connection,
    monitor: &str,
    check: &str,
    query: &str,
) -> rusqlite::Result<HashMap<TablePair, Watermark>> {
    let sql = "SELECT source_table, target_table, window_column, value, is_masked, scopes
               FROM watermarks WHERE monitor = ?1 AND monitor_check = ?2 AND query = ?3";
    let read = |row: &Row| {
        let scopes = row.get::<_, Option<String>>(5)?.unwrap_or_default();
        let watermark = Watermark {
            window_column: row.get(2)?,
            value: row.get(3)?,
            is_masked: row.get(4)?,
            scopes: scopes.split_whitespace().map(Into::into).collect(),
        };
        Ok(((row.get(0)?, row.get(1)?), watermark))
    };
    all(store, sql, (monitor, check, query), read).map(HashMap::from_iter)
}

/// Writes the two functions that must agree on the columns which are fields of the same name.
macro_rules! result_columns {
    ($($column:ident),*) => {
        fn insert_row(store: &Connection, run_id: i64, result: &CheckResult) -> rusqlite::Result<i64> {
            let sql = concat!(
                "INSERT INTO results (run_id, status, version", $(", ", stringify!($column),)*
                ") VALUES (?, ?, ?", $(", :", stringify!($column),)* ")"
            );
            let (status, version) = (result.status.name(), env!("CARGO_PKG_VERSION"));
            store.prepare_cached(sql)?.insert(params![run_id, status, version, $(result.$column),*])
        }

        fn read_row(row: &Row) -> rusqlite::Result<CheckResult> {
            Ok(CheckResult {
                status: status(row)?,
                kept: Vec::new(),
                explanations: Vec::new(),
                $($column: row.get(stringify!($column))?),*
            })
        }
    };
}

result_columns! {
    monitor_check, check_name, source_table, target_table, differences, summary, notes, group_key,
    column_name, source_rows, target_rows, missing, extra, changed, difference_percent, details,
    window_from, window_to, options, snapshots, duration_ms, more_differences, source_location,
    target_location, lists_query_rows
}

pub(super) fn insert_result(
    store: &Connection,
    run_id: i64,
    result: &CheckResult,
) -> rusqlite::Result<()> {
    let result_id = insert_row(store, run_id, result)?;
    for content in &result.explanations {
        store.execute("INSERT INTO explanations VALUES (?1, ?2)", (result_id, content))?;
    }
    let mut insert =
        store.prepare_cached("INSERT INTO differences VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for difference in &result.kept {
        let Difference { kind, row_key, column_name, cause, hint, row_values, .. } = difference;
        let (source, target) = (&difference.source_value, &difference.target_value);
        insert.execute((
            run_id,
            result_id,
            kind,
            row_key,
            column_name,
            source,
            target,
            cause,
            hint,
            row_values,
        ))?;
    }
    Ok(())
}

pub(super) fn results_of(
    store: &Connection,
    run_id: i64,
) -> rusqlite::Result<Vec<(i64, CheckResult)>> {
    let sql = "SELECT * FROM results WHERE run_id = ?1 ORDER BY result_id";
    all(store, sql, [run_id], |row| Ok((row.get("result_id")?, read_row(row)?)))
}
