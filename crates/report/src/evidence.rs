//! What a check saw, beyond the columns of its result.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{BucketMap, Difference, Finding, WholeRow};

/// What one check saw of one pair of tables. The statement's context says how much is kept.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    pub check_name: String,
    pub source_table: String,
    pub target_table: String,
    /// Where each side is: `host:port/database`, or a path.
    pub locations: [Vec<String>; 2],
    /// The options in force, as a JSON object.
    pub options: String,
    pub snapshots: Vec<String>,
    pub source_rows: Option<u64>,
    pub target_rows: Option<u64>,
    /// A filter left no row on either side, so nothing was compared.
    pub selected_nothing: bool,
    /// Both sides hold the same rows: none differs, and nothing was left out or set aside.
    pub is_identical: bool,
    pub differences: Vec<Difference>,
    /// There were more differences than were kept here.
    pub more_differences: bool,
    /// `max_diffs` ended the function's own rows early, so a query over them cannot pass.
    pub is_cut_short: bool,
    pub findings: Vec<Finding>,
    pub map: Option<BucketMap>,
    /// The names of the compared columns.
    pub columns: Vec<String>,
    /// For each of `columns` that the source computes, its expression.
    pub expressions: BTreeMap<String, String>,
    pub whole_rows: Vec<WholeRow>,
    pub watermark: Option<ProposedWatermark>,
    /// The names of each side's sources.
    pub sources: [Vec<String>; 2],
    /// Each side's columns whose values were not compared.
    pub columns_left_out: [Vec<String>; 2],
    /// The columns that fail a schema check: the target lacks them, or has another type.
    pub unlike_columns: Vec<String>,
    /// The differences that `accept` excused, if the statement keeps them.
    pub accepted: Vec<Difference>,
    /// A source has warned that the login may not see its data as it is.
    pub has_warnings: bool,
    /// How much of the source's log the target had applied.
    pub position: Option<Position>,
    /// The settings that would spoil writes to the target, each as a clause with its remedy.
    pub write_barriers: Vec<String>,
    /// What has to be done, in this order, before a target that is a replica takes writes.
    pub promotion_steps: Vec<String>,
}

impl Evidence {
    /// The [`column_title`] of a compared column.
    pub fn title_of(&self, column: &str) -> String {
        column_title(column, self.expressions.get(column).map(String::as_str))
    }
}

/// What a report calls a column. One that is mapped goes by its expression, since its values are
/// those of `cents / 100.0` and not of `cents`.
pub fn column_title(name: &str, expression: Option<&str>) -> String {
    const MAX_EXPRESSION_CHARS: usize = 32;
    match expression {
        None => name.into(),
        Some(text) if text.chars().count() <= MAX_EXPRESSION_CHARS => text.into(),
        Some(_) => format!("mapped {name}"),
    }
}

/// The items of a list in [`Evidence::options`], where a list of one is written as its item.
pub fn list_items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A place in a server's log of changes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// It is greater for a later place.
    pub order: (u64, u64),
    /// As the server writes it.
    pub text: String,
}

/// The end of the window that a check read. Only a monitor saves it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProposedWatermark {
    /// The option `window_column`, as it was written.
    pub window_column: String,
    pub value: String,
    /// `window_advance => 'always'`: it moves on `fail` too.
    pub even_on_failure: bool,
    /// It may be a value of a masked column.
    pub is_masked: bool,
    /// The sides, filters and rules that the window was checked under, as text that is only good
    /// for comparing. It holds no password.
    pub scope: String,
}
