//! The table of `reconcile_*` functions, with their columns. One module does the work of each.

mod all;
mod buckets;
mod columns;
mod content;
mod custom;
mod diff;
mod explain;
mod matching;
mod measure;
mod metric;
mod pairs;
mod preview;
mod profile;
mod repair;
mod rules;
mod schema;
mod selftest;
mod suite;

use arrow::datatypes::SchemaRef;
use concord_error::Result;

use crate::context::Call;
use crate::output::Type::{self, Boolean, Float, Integer, Text};
use crate::output::{Rows, rows_of};
use crate::plan::Prepared;
use crate::verdict::{self, Verdict};

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub help: &'static str,
    /// Its rows start with the columns of a verdict.
    pub is_verdict: bool,
    pub(crate) sides: usize,
    columns: &'static [(&'static str, Type)],
    pub(crate) run: fn(Call) -> Rows,
}

impl Function {
    /// Whether any row that it gives is a difference, and so a failure.
    pub fn lists_differences(&self) -> bool {
        ["reconcile_diff", "reconcile_explain", "reconcile_repair"].contains(&self.name)
    }

    pub fn schema(&self) -> SchemaRef {
        crate::output::schema(
            verdict::COLUMNS.iter().filter(|_| self.is_verdict).chain(self.columns),
        )
    }
}

/// The work of a function that gives verdicts on one pair of tables.
macro_rules! verdicts {
    ($check:path) => {
        |call| {
            rows_of(async move {
                let prepared = Prepared::of_call(&call).await?;
                let verdicts: Result<Vec<Verdict>> = $check(&prepared).await;
                Ok(verdicts?
                    .into_iter()
                    .map(|verdict| verdict.into_row(prepared.labels()))
                    .collect())
            })
        }
    };
}

const fn verdict(
    name: &'static str,
    help: &'static str,
    columns: &'static [(&'static str, Type)],
    run: fn(Call) -> Rows,
) -> Function {
    Function { name, help, is_verdict: true, sides: 2, columns, run }
}

const fn detail(
    name: &'static str,
    help: &'static str,
    columns: &'static [(&'static str, Type)],
    run: fn(Call) -> Rows,
) -> Function {
    Function { name, help, is_verdict: false, sides: 2, columns, run }
}

#[rustfmt::skip]
const CONTENT: &[(&str, Type)] = &[
    ("group_key", Text), ("key_columns", Text), ("source_rows", Integer), ("target_rows", Integer),
    ("missing", Integer), ("extra", Integer), ("changed", Integer), ("accepted", Integer),
    ("in_flight", Integer), ("difference_percent", Float), ("changed_upper_bound", Integer),
    ("exact", Boolean), ("buckets", Integer), ("presence_buckets", Integer),
    ("content_buckets", Integer), ("percent_clean", Float), ("severity", Text),
    ("source_drilldown_sql", Text), ("target_drilldown_sql", Text), ("values_read", Integer),
    ("duration_ms", Integer),
];

#[rustfmt::skip]
pub const FUNCTIONS: &[Function] = &[
    verdict("reconcile", "Schema, row count and content of two tables", &[], verdicts!(suite::reconcile)),
    verdict("reconcile_metric", "One figure of both sides, such as a row count or a sum", &[
        ("group_key", Text), ("source_value", Text), ("target_value", Text), ("difference", Text),
        ("difference_percent", Float), ("operator", Text), ("threshold", Text),
    ], verdicts!(metric::check)),
    verdict("reconcile_schema", "The columns of both sides, and whether their types match", &[
        ("source_column", Text), ("target_column", Text), ("source_type", Text), ("target_type", Text),
        ("compared_as", Text), ("category", Text),
    ], verdicts!(schema::check)),
    verdict("reconcile_content", "How many rows are missing, extra or changed", CONTENT, verdicts!(content::check)),
    verdict("reconcile_keys", "As reconcile_content, on the keys alone", CONTENT, verdicts!(content::check_keys)),
    verdict("reconcile_columns", "Which columns differ, each hashed with its key", &[
        ("column_name", Text), ("source_hash", Text), ("target_hash", Text),
    ], verdicts!(columns::check)),
    verdict("reconcile_profile", "Statistics of every column on both sides", &[
        ("column_name", Text), ("statistic", Text), ("source_value", Text), ("target_value", Text),
    ], verdicts!(profile::check)),
    verdict("reconcile_rules", "Comparisons between a source column and a target column, row by row", &[
        ("rule", Text), ("rows_checked", Integer), ("rows_failed", Integer), ("sample_keys", Text),
    ], verdicts!(rules::check)),
    verdict("reconcile_all", "Checks every table of two schemas or two sources", &[
        ("source_rows", Integer), ("target_rows", Integer), ("duration_ms", Integer),
    ], all::run),
    detail("reconcile_diff", "Each missing row, extra row and changed cell, with its cause", &[
        ("kind", Text), ("row_key", Text), ("column_name", Text), ("source_value", Text),
        ("target_value", Text), ("cause", Text), ("hint", Text),
    ], diff::run),
    detail("reconcile_buckets", "Each bucket of the content check, with its diagnosis", &[
        ("bucket", Integer), ("source_rows", Integer), ("target_rows", Integer), ("count_match", Boolean),
        ("key_hash_match", Boolean), ("row_hash_match", Boolean), ("diagnosis", Text),
    ], |call| rows_of(buckets::run(call))),
    detail("reconcile_explain", "The patterns among the differences", &[
        ("kind", Text), ("column_name", Text), ("cause", Text), ("row_count", Integer), ("example", Text),
        ("hint", Text), ("summary", Text),
    ], |call| rows_of(explain::run(call))),
    detail("reconcile_repair", "The statements that would make the target match", &[
        ("kind", Text), ("row_key", Text), ("statement", Text),
    ], repair::run),
    detail("reconcile_pairs", "How the tables of two schemas pair up, from metadata alone", &[
        ("source_table", Text), ("target_table", Text), ("pair", Text), ("enabled", Boolean),
        ("source_rows", Integer), ("target_rows", Integer), ("source_columns", Integer),
        ("target_columns", Integer), ("key_columns", Text), ("key_origin", Text), ("metadata_ms", Integer),
        ("validation", Text), ("message", Text),
    ], pairs::run),
    detail("reconcile_preview", "The first rows that each side's filter and window select", &[
        ("side", Text), ("row_values", Text), ("window_from", Text), ("window_to", Text),
    ], |call| rows_of(preview::run(call))),
    Function { sides: 1, ..detail("reconcile_selftest", "Whether a source hashes known values as Concord does", &[
        ("type", Text), ("value", Text), ("expected", Text), ("actual", Text), ("status", Text),
    ], |call| rows_of(selftest::run(call))) },
];
