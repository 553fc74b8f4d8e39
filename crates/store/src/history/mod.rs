//! The history of monitors: runs, results, watermarks and notifications.
//!
//! Invariant: whatever must hold together after a crash is written in one transaction. That is a
//! tick and its run, a check's results and its watermarks, and a run's notifications and the
//! states of its alerts.

mod notifications;
mod pair_runs;
mod reports;
mod results;
mod runs;
mod tables;

use chrono::{DateTime, Utc};
use concord_report::Status;
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, Params, Row};

pub use notifications::{Attempt, Notification, Pending, Undelivered};
pub use pair_runs::PairRun;
pub use reports::{AdHocRun, RunEntry, RunFilter, RunState};
pub use results::{CheckRecord, CheckResult, Scopes, TablePair, Watermark, WatermarkMove};
pub use runs::{NewRun, Run};
pub use tables::{Column, ColumnType, Condition, Page, TABLES, Table};

pub type Time = DateTime<Utc>;

/// Reads the `status` of a result, or of a run that has ended.
fn status(row: &Row) -> rusqlite::Result<Status> {
    let name = row.get_ref("status")?.as_str()?;
    Ok(Status::parse(name).ok_or(FromSqlError::InvalidType)?)
}

fn time(row: &Row, column: &str) -> rusqlite::Result<Time> {
    Ok(DateTime::from_timestamp_micros(row.get(column)?).unwrap_or_default())
}

fn all<T>(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    connection.prepare_cached(sql)?.query_map(parameters, read)?.collect()
}
