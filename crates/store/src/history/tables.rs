//! History as the tables that users query. They are read a page at a time, so that a long scan
//! neither fills the memory nor keeps a run from saving.

use concord_error::Result;
use rusqlite::params_from_iter;
use rusqlite::types::Value;

use crate::Store;
use ColumnType::{Boolean, Integer, Real, Text, Time};

const PAGE_ROWS: usize = 2048;

#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    pub columns: &'static [Column],
    /// It has one row for each row of the table called `own`.
    from: &'static str,
}

#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub column_type: ColumnType,
    /// `None` for the column of this name in `own`.
    sql: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnType {
    Integer,
    Real,
    Text,
    Boolean,
    /// Microseconds since 1970 in UTC.
    Time,
}

/// `column operator value`.
#[derive(Debug, Clone)]
pub struct Condition {
    pub column: &'static Column,
    pub operator: &'static str,
    pub value: Value,
}

pub struct Page {
    pub rows: Vec<Vec<Value>>,
    /// Where the next page starts, if there may be one.
    pub next: Option<i64>,
}

pub const TABLES: &[Table] = &[
    Table {
        name: "runs",
        from: "runs own",
        columns: &[
            own("run_id", Integer),
            own("monitor", Text),
            own("status", Text),
            own("started_at", Time),
            own("duration_ms", Integer),
            own("mode", Text),
            own("user_name", Text),
            own("due_at", Time),
            own("summary", Text),
            own("tables", Text),
            own("differences", Integer),
            own("source_rows", Integer),
            own("target_rows", Integer),
        ],
    },
    Table {
        name: "overview",
        from: "runs own",
        columns: &[
            own("run_id", Integer),
            own("monitor", Text),
            own("status", Text),
            own("started_at", Time),
            column("total", Integer, "consistent + inconsistent + errors + unreconciled"),
            own("consistent", Integer),
            own("inconsistent", Integer),
            own("errors", Integer),
            own("unreconciled", Integer),
        ],
    },
    Table {
        name: "results",
        from: "results own CROSS JOIN runs USING (run_id)",
        columns: &[
            own("run_id", Integer),
            column("monitor", Text, "runs.monitor"),
            column("started_at", Time, "runs.started_at"),
            column("duration_ms", Integer, "runs.duration_ms"),
            own("monitor_check", Text),
            own("check_name", Text),
            own("source_table", Text),
            own("target_table", Text),
            own("status", Text),
            own("differences", Integer),
            own("summary", Text),
            own("notes", Text),
            own("group_key", Text),
            own("column_name", Text),
            own("source_rows", Integer),
            own("target_rows", Integer),
            own("missing", Integer),
            own("extra", Integer),
            own("changed", Integer),
            own("difference_percent", Real),
            own("details", Text),
            own("more_differences", Boolean),
            column("check_duration_ms", Integer, "own.duration_ms"),
            own("window_from", Text),
            own("window_to", Text),
            own("options", Text),
            own("snapshots", Text),
            own("version", Text),
            own("result_id", Integer),
            own("source_location", Text),
            own("target_location", Text),
        ],
    },
    Table {
        name: "differences",
        from: "differences own CROSS JOIN results USING (result_id) \
               CROSS JOIN runs ON runs.run_id = own.run_id",
        columns: &[
            own("run_id", Integer),
            column("monitor", Text, "runs.monitor"),
            column("monitor_check", Text, "results.monitor_check"),
            column("check_name", Text, "results.check_name"),
            column("source_table", Text, "results.source_table"),
            column("target_table", Text, "results.target_table"),
            own("kind", Text),
            own("row_key", Text),
            own("column_name", Text),
            own("source_value", Text),
            own("target_value", Text),
            own("cause", Text),
            own("hint", Text),
            own("result_id", Integer),
            own("row_values", Text),
        ],
    },
    Table {
        name: "watermarks",
        from: "watermarks own",
        columns: &[
            own("monitor", Text),
            own("monitor_check", Text),
            own("source_table", Text),
            own("target_table", Text),
            own("window_column", Text),
            column("watermark", Text, "iif(own.is_masked, '***', own.value)"),
            own("run_id", Integer),
            own("updated_at", Time),
        ],
    },
    Table {
        name: "notifications",
        from: "notifications own",
        columns: &[
            own("notification_id", Integer),
            own("kind", Text),
            own("alert", Text),
            own("channel", Text),
            own("monitor", Text),
            own("run_id", Integer),
            own("status", Text),
            own("attempts", Integer),
            own("created_at", Time),
            own("sent_at", Time),
            own("next_attempt_at", Time),
            own("last_error", Text),
            own("subject", Text),
            own("message", Text),
        ],
    },
];

const fn own(name: &'static str, column_type: ColumnType) -> Column {
    Column { name, column_type, sql: None }
}

const fn column(name: &'static str, column_type: ColumnType, sql: &'static str) -> Column {
    Column { name, column_type, sql: Some(sql) }
}

impl Column {
    fn sql(&self) -> String {
        self.sql.map_or_else(|| format!("own.{}", self.name), |sql| format!("({sql})"))
    }
}

impl Store {
    /// Some columns of the rows that meet the conditions, oldest first. The first page starts at 0.
    pub fn page(
        &self,
        table: &Table,
        columns: &[&Column],
        conditions: &[Condition],
        start: i64,
    ) -> Result<Page> {
        let selected: String = columns.iter().map(|column| column.sql() + ", ").collect();
        let test = |each: &Condition| format!("{} {} ? AND ", each.column.sql(), each.operator);
        let tests: String = conditions.iter().map(test).collect();
        let sql = format!(
            "SELECT {selected}own.rowid FROM {} WHERE {tests}own.rowid >= ?
             ORDER BY own.rowid LIMIT {PAGE_ROWS}",
            table.from
        );
        let values = conditions.iter().map(|each| each.value.clone()).chain([start.into()]);
        let mut last = 0;
        let rows = self.read(|store| {
            super::all(store, &sql, params_from_iter(values), |row| {
                last = row.get(columns.len())?;
                (0..columns.len()).map(|index| row.get(index)).collect()
            })
        })?;
        Ok(Page { next: (rows.len() == PAGE_ROWS).then_some(last + 1), rows })
    }
}
