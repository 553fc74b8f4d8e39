//! The repair as a script, which runs in one transaction in the target's own client.

use std::sync::Arc;

use concord_engine::JudgedRow;
use concord_error::{Error, Result, error};
use concord_report::{Reason, Status};

use super::Arguments;
use crate::output;
use crate::output::record::Record;
use crate::output::text::counted;
use crate::runner::{Runner, one_statement};

/// The most reasons that the error lists.
const MAX_REASONS: usize = 10;

/// Gives the script, and `Fail` if there are differences. If it leaves any of them as they are, that
/// is an error, and the script mends the others.
pub async fn render(
    runner: &Runner,
    names: &[String],
    arguments: &Arguments,
) -> Result<(String, Status)> {
    const FUNCTION: &str = "reconcile_repair";
    if let Some(flag) = arguments.check_options.first_not_of(FUNCTION) {
        return Err(error!(InvalidArgument, "--{flag} cannot be used with --format sql"));
    }
    let statement = one_statement(&arguments.check_options.call(FUNCTION, names))?;
    let mut rows = Vec::new();
    let mut keep = |row: JudgedRow<'_>| Record::from_row(&row).map(|row| rows.push(row));
    let judgment = runner.judge(&statement, Arc::new(runner.session.new_run()), &mut keep).await;
    if let Reason::Error(error) = judgment.reason {
        return Err(error);
    }
    let (mended, left): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| row.text("statement").is_some());
    let status = if !left.is_empty() {
        output::print_error(&not_mended(&left));
        Status::Error
    } else {
        judgment.status
    };
    let mut lines = Vec::new();
    if !left.is_empty() {
        let left = counted(left.len() as u64, "difference");
        lines.push(format!("-- Incomplete: {left} cannot be mended."));
    } else if status == Status::Skipped {
        lines.push("-- No rows were compared.".into());
    } else if mended.is_empty() {
        lines.push("-- There is nothing to mend.".into());
    }
    let begin = mended.first().and_then(|row| row.text("begin_statement"));
    let commit = begin.as_ref().map(|_| "COMMIT;".to_owned());
    lines.extend(begin);
    lines.extend(mended.iter().filter_map(|row| row.text("statement")));
    lines.extend(commit);
    Ok((lines.join("\n") + "\n", status))
}

fn not_mended(rows: &[&Record]) -> Error {
    let line = |row: &&Record| {
        let [table, kind, key, reason] = ["target_table", "kind", "row_key", "reason"]
            .map(|column| row.text(column).unwrap_or_default());
        match key.as_str() {
            "{}" => format!("{table}: {reason}"),
            _ => format!("{table}, {kind} row {key}: {reason}"),
        }
    };
    let lines: Vec<_> = rows.iter().take(MAX_REASONS).map(line).collect();
    error!(Unsupported, "{} cannot be mended", counted(rows.len() as u64, "difference"))
        .with_detail(lines.join("\n"))
        .with_hint("The script leaves these as they are. reconcile_repair lists them all.")
}
