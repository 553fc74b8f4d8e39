//! The report as the console shows it, in one page.

use std::sync::Arc;

use concord_error::Result;
use concord_report::Status;
use concord_server::{Report, write_report};

use super::Arguments;
use crate::runner::Runner;

/// Runs the comparison, and gives its page and its status.
pub async fn render(
    runner: &Runner,
    names: &[String],
    arguments: &Arguments,
    many_tables: bool,
) -> Result<(String, Status)> {
    let call = |function: &str| arguments.check_options.call(function, names);
    let report = Report::new(many_tables, arguments.show, call);
    let mut run = report.context(&runner.session);
    run.infers_keys = true;
    let run = Arc::new(run);
    runner.watch(run.clone(), write_report(&runner.session, report, run)).await
}
