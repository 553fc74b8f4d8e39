//! The differences as CSV, in the columns of `reconcile_diff`, so that the file can be an accept list.

use std::io::{BufWriter, Seek, Write};
use std::sync::Arc;

use concord_checks::FUNCTIONS;
use concord_engine::JudgedRow;
use concord_error::{Result, error};
use concord_report::{Judgment, Reason, Status};
use serde_json::json;

use super::{Arguments, CheckRow};
use crate::output::record::Record;
use crate::output::{self, csv};
use crate::runner::{Runner, one_statement};

const FUNCTION: &str = "reconcile_diff";

/// Prints the differences of two tables. They wait in a temporary file until the last is in.
pub async fn print_tables(
    runner: &Runner,
    names: &[String],
    arguments: &Arguments,
) -> Result<Status> {
    if let Some(flag) = arguments.check_options.first_not_of(FUNCTION) {
        return Err(error!(InvalidArgument, "--{flag} cannot be used with --format csv"));
    }
    let mut first_arguments = names.to_vec();
    first_arguments.extend(arguments.show.map(|count| format!("max_diffs => {count}")));
    let statement = one_statement(&arguments.check_options.call(FUNCTION, &first_arguments))?;
    let columns = columns();
    let mut file = BufWriter::new(tempfile::tempfile()?);
    file.write_all(csv::line(columns.iter().map(Some)).as_bytes())?;
    let mut write = |row: JudgedRow<'_>| -> Result<()> {
        Ok(file.write_all(line(&Record::from_row(&row)?, &columns).as_bytes())?)
    };
    let mut run = runner.session.new_run();
    run.infers_keys = true;
    let judgment = runner.judge(&statement, Arc::new(run), &mut write).await;
    if let Reason::Error(error) = judgment.reason {
        return Err(error);
    }
    if judgment.status == Status::Skipped {
        output::print_notice("no rows were compared");
    }
    file.rewind()?;
    output::print_file(file.get_mut())?;
    Ok(judgment.status)
}

/// The differences of many tables. What no row can say, such as that a table is missing, goes to
/// stderr.
pub fn render_databases(
    results: &[CheckRow],
    judgment: &Judgment,
    arguments: &Arguments,
) -> Result<String> {
    let columns = columns();
    let mut text = csv::line(columns.iter().map(Some));
    for check in &judgment.evidence {
        let table = &check.source_table;
        if check.more_differences {
            if arguments.show != Some(check.differences.len()) {
                return Err(error!(
                    LimitExceeded,
                    "not all differences of \"{table}\" can be listed"
                )
                .with_detail("They do not fit in memory, or egress = 'hashes' keeps them home.")
                .with_hint("Compare that table by itself, or leave it out with --ignore-tables."));
            }
            output::print_notice(&format!("{table}: --show leaves out some of its differences"));
        }
        for difference in &check.differences {
            let mut row = json!(difference);
            row["source_table"] = json!(table);
            row["target_table"] = json!(check.target_table);
            text += &line(&Record(row.as_object().cloned().unwrap_or_default()), &columns);
        }
    }
    if !judgment.views_left_out.is_empty() {
        output::print_notice(&format!(
            "views that were left out: {}",
            judgment.views_left_out.join(", ")
        ));
    }
    let mut told = Vec::new();
    for CheckRow { record, .. } in results.iter().filter(|row| is_not_listed(row)) {
        let table = record.text("source_table").or(record.text("target_table")).unwrap_or_default();
        let notice = format!("{table}: {}", record.text("summary").unwrap_or_default());
        if !told.contains(&notice) {
            output::print_notice(&notice);
            told.push(notice);
        }
    }
    Ok(text)
}

/// Whether a verdict that is no pass has a reason other than rows that differ.
fn is_not_listed(row: &CheckRow) -> bool {
    let is_row_count = row.record.text("check_name").as_deref() == Some("row_count");
    let differing = ["missing", "extra", "changed"].map(|column| row.record.count(column));
    match row.status {
        Status::Pass => false,
        Status::Fail => !is_row_count && differing.into_iter().flatten().sum::<u64>() == 0,
        Status::Error | Status::Skipped => true,
    }
}

fn columns() -> Vec<String> {
    let schemas = FUNCTIONS.iter().filter(|function| function.name == FUNCTION).map(|f| f.schema());
    schemas.flat_map(|schema| schema.fields().to_vec()).map(|field| field.name().clone()).collect()
}

fn line(record: &Record, columns: &[String]) -> String {
    let cells: Vec<_> = columns.iter().map(|column| record.text(column)).collect();
    csv::line(cells.iter().map(Option::as_ref))
}
