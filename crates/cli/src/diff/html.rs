//! The report as the console shows it, in one page.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use concord_error::Result;
use concord_report::{Audit, Judgment, Status};
use concord_server::{AuditRecord, Report, write_report};

use super::{Arguments, CheckRow};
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

/// The record of checks that have been made, under a sentence that sums them up.
pub async fn record(
    runner: &Runner,
    results: &[CheckRow],
    judgment: &Judgment,
    status: Status,
    conclusion: &str,
    started_at: DateTime<Utc>,
) -> String {
    let mut audit = Audit::default();
    runner.session.add_to_audit(&mut audit, judgment).await;
    let record = AuditRecord {
        status,
        conclusion: conclusion.into(),
        started_at,
        ended_at: Utc::now(),
        verdicts: results.iter().map(|row| row.record.0.clone()).collect(),
        audit,
    };
    record.to_page()
}
