//! `concord check`: runs a script, and sets the exit status from its checks.
//!
//! The engine's judge gives each statement its status. This module only reports them, and exits
//! with the worst.

mod junit;
mod variables;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use concord_engine::{EngineConfig, JudgedRow, Statement};
use concord_error::{Error, Result, error};
use concord_report::{Audit, Reason, RowOutcome, Status};
use concord_server::AuditRecord;
use serde_json::Map;

use crate::output::record::Record;
use crate::output::text::{BOLD, DIM, counted, cut, escape, grouped, paint, wrap};
use crate::output::{self, terminal_width};
use crate::runner::{Runner, Signals, with_runner};
use crate::{secrets, sql, status};

/// How many rows of a query for differences are shown.
const SAMPLE_ROWS: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// The SQL script, or - for stdin
    file: PathBuf,
    /// Fills in ${var:NAME}; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = crate::assignment)]
    variables: Vec<(String, String)>,
    /// Also writes the results to this file as JUnit XML
    #[arg(long, value_name = "OUT")]
    junit: Option<PathBuf>,
    /// A line for each check as it ends, or the record of the whole script as one page
    // CONCORD_FORMAT is for `sql` and `diff`, and may hold a format that this command lacks.
    #[arg(long, value_enum, default_value = "text", env = "CONCORD_CHECK_FORMAT")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Html,
}

/// The result of one check.
struct Case {
    name: String,
    status: Status,
    summary: String,
    details: Vec<String>,
    duration: Duration,
    /// The verdict that it was made from, if there is one.
    row: Option<Record>,
}

/// The cases so far. As text, each is printed as it is added.
struct Results {
    cases: Vec<Case>,
    /// The worst that the judge has said of a statement.
    status: Status,
    /// Only for a page.
    audit: Option<Audit>,
}

pub async fn run(arguments: Arguments, config: EngineConfig) -> Result<Status> {
    // Made first: a path that cannot be written shows at once, and no earlier run's file remains.
    let report = arguments.junit.as_deref().map(junit::Report::create).transpose()?;
    let started_at = chrono::Utc::now();
    let audit = (arguments.format == Format::Html).then(Audit::default);
    let mut results = Results { cases: Vec::new(), status: Status::Skipped, audit };
    let mut outcome = run_script(&arguments, config, &mut results).await;
    if outcome.is_ok() && results.status == Status::Skipped {
        outcome = Err(error!(InvalidArgument, "the script checked nothing").with_hint(
            "A check is a RECONCILE statement, a query that gives rows with a \"status\" column, \
             or a query over reconcile_diff.",
        ));
    }
    if let Err(error) = &outcome {
        results.cases.push(Case::from_error("script".into(), error, Duration::ZERO));
    }
    match results.audit.take() {
        Some(audit) => {
            let record = AuditRecord {
                status: if outcome.is_ok() { results.status } else { Status::Error },
                conclusion: anstream::adapter::strip_str(results.totals().trim()).to_string(),
                started_at,
                ended_at: chrono::Utc::now(),
                verdicts: results.cases.iter().map(Case::to_verdict).collect(),
                audit,
            };
            output::print_data(&record.to_page())?;
        }
        None if outcome.is_ok() => {
            output::print(&results.totals())?;
        }
        None => {}
    }
    if let Some(report) = report {
        report.write(&secrets::hide_in_word(&arguments.file.to_string_lossy()), &results.cases)?;
    }
    outcome.map(|()| results.status)
}

async fn run_script(
    arguments: &Arguments,
    config: EngineConfig,
    results: &mut Results,
) -> Result<()> {
    let script = variables::fill(&sql::read_script(&arguments.file)?, &arguments.variables)?;
    let statements = concord_engine::parse(&script)?;
    with_runner(config, Signals::InterruptAndTerminate, async |runner| {
        for (index, statement) in statements.iter().enumerate() {
            run_statement(runner, statement, &format!("statement {}", index + 1), results).await?;
        }
        Ok(())
    })
    .await
}

/// Has a statement judged, and adds its cases to the results. An error here ends the script.
async fn run_statement(
    runner: &Runner,
    statement: &Statement,
    name: &str,
    results: &mut Results,
) -> Result<()> {
    let started = Instant::now();
    let mut rows = JudgedRows::default();
    let mut run = runner.session.new_run();
    run.keep_accepted = results.audit.is_some();
    let judgment = runner.judge(statement, Arc::new(run), &mut |row| rows.add(&row)).await;
    let duration = started.elapsed();
    if let Some(audit) = &mut results.audit {
        runner.session.add_to_audit(audit, &judgment).await;
    }
    let whole = |summary: &str| Case {
        name: name.into(),
        status: judgment.status,
        summary: summary.into(),
        details: Vec::new(),
        duration,
        row: None,
    };
    let mut cases = rows.cases(name, duration);
    match &judgment.reason {
        Reason::Statuses => {}
        Reason::NotACheck if !statement.is_query() && judgment.evidence.is_empty() => {}
        Reason::NotACheck => {
            cases.push(whole("it gives no status and asserts nothing, so its rows do not count"));
        }
        Reason::NoRows => cases.push(whole("it gave no rows, so it checked nothing")),
        Reason::NotCompared => cases.push(whole("it compared no rows")),
        Reason::NoDifferences => cases.push(whole("no differences")),
        Reason::Differences(count) => cases.push(Case {
            details: rows.differences.iter().map(describe).collect(),
            ..whole(&format!("{} of differences", counted(*count, "row")))
        }),
        Reason::AssertionHolds => cases.push(whole("the assertion holds")),
        // Later checks do not depend on a query, but they do on a source or a view.
        Reason::Error(error) if !statement.is_query() || runner.is_interrupted() => {
            return Err(error.clone().within(name));
        }
        Reason::Error(error) => {
            let case = Case::from_error(name.into(), error, duration);
            if case.status == Status::Error {
                output::print_error(&error.clone().within(name));
            }
            // A query that did not end well has passed nothing.
            cases.retain(|case| case.status > Status::Pass);
            cases.push(case);
        }
    }
    results.status = results.status.max(judgment.status);
    cases.into_iter().try_for_each(|case| results.add(case))
}

/// The rows of one statement that the report shows.
#[derive(Default)]
struct JudgedRows {
    checks: Vec<CheckRow>,
    /// The first few.
    differences: Vec<Record>,
}

/// A row with a `status` column.
struct CheckRow {
    /// An error if the cell holds no status.
    status: Result<Status>,
    record: Record,
}

impl JudgedRows {
    fn add(&mut self, row: &JudgedRow<'_>) -> Result<()> {
        let status = match &row.outcome {
            RowOutcome::Check(status) => Ok(*status),
            RowOutcome::UnknownStatus(error) => Err(error.clone()),
            RowOutcome::Difference => {
                if self.differences.len() < SAMPLE_ROWS {
                    self.differences.push(Record::from_row(row)?);
                }
                return Ok(());
            }
        };
        self.checks.push(CheckRow { status, record: Record::from_row(row)? });
        Ok(())
    }

    /// A case for each check. One that does not say how long it took gets an equal share.
    fn cases(&self, statement: &str, duration: Duration) -> Vec<Case> {
        let share = duration / self.checks.len().max(1) as u32;
        self.checks.iter().map(|row| Case::from_row(row, statement, share)).collect()
    }
}

/// A row of any shape, as `name: value` for each cell that is not NULL.
fn describe(record: &Record) -> String {
    let cell = |name: &String| Some(format!("{name}: {}", cut(&record.text(name)?, 200)));
    record
        .0
        .keys()
        .filter(|name| !name.eq_ignore_ascii_case("status"))
        .filter_map(cell)
        .collect::<Vec<_>>()
        .join(", ")
}

impl Case {
    fn from_row(row: &CheckRow, statement: &str, share: Duration) -> Self {
        let record = &row.record;
        let tables = record.text("source_table").zip(record.text("target_table"));
        let tables = tables.map(|(source, target)| format!("{source} → {target}"));
        let tables = tables.or(record.text("source_table")).or(record.text("target_table"));
        let parts = ["column_name", "source_column", "statistic", "rule", "group_key"];
        let mut name = vec![record.text("check_name").unwrap_or_else(|| statement.into())];
        name.extend(tables.into_iter().chain(parts.iter().filter_map(|part| record.text(part))));
        // A row of `reconcile_structure`.
        name.extend(
            record.text("object").zip(record.text("name")).map(|(kind, it)| format!("{kind} {it}")),
        );
        let name = name.join(" ");
        let duration = record.count("duration_ms").map_or(share, Duration::from_millis);
        match &row.status {
            Ok(status) => Self {
                name,
                status: *status,
                summary: record.text("summary").unwrap_or_else(|| describe(record)),
                details: record.notes(),
                duration,
                row: Some(record.clone()),
            },
            Err(error) => Self::from_error(name, error, duration),
        }
    }

    fn from_error(name: String, error: &Error, duration: Duration) -> Self {
        let details =
            error.detail.iter().chain(&error.hint).map(|text| secrets::hide_in_text(text));
        let summary = secrets::hide_in_text(&error.message);
        Self {
            name,
            status: Status::from_error(error),
            summary,
            details: details.collect(),
            duration,
            row: None,
        }
    }

    /// As a row of the record.
    fn to_verdict(&self) -> Map<String, serde_json::Value> {
        let mut row = self.row.clone().unwrap_or_default().0;
        row.entry("check_name").or_insert(self.name.clone().into());
        row.insert("status".into(), self.status.name().into());
        row.insert("summary".into(), self.summary.clone().into());
        row.insert("notes".into(), self.details.join("\n").into());
        row
    }
}

impl Results {
    fn add(&mut self, case: Case) -> Result<()> {
        if self.audit.is_some() {
            self.cases.push(case);
            return Ok(());
        }
        let room = terminal_width();
        let gap = if case.status == Status::Error { " " } else { "  " };
        let mut text =
            format!("{}{gap}{}\n", status::badge(case.status), paint(BOLD, &escape(&case.name)));
        if !case.summary.is_empty() {
            text += &wrap("        ", &escape(&case.summary), room);
        }
        for detail in &case.details {
            text += &wrap("        ", &paint(DIM, &escape(detail)), room);
        }
        self.cases.push(case);
        output::print(&text).map(drop)
    }

    fn totals(&self) -> String {
        let labels = [
            (Status::Pass, "passed"),
            (Status::Fail, "failed"),
            (Status::Error, "in error"),
            (Status::Skipped, "skipped"),
        ];
        let parts = labels.into_iter().filter_map(|(status, label)| {
            let count = self.cases.iter().filter(|case| case.status == status).count() as u64;
            (count > 0)
                .then(|| paint(status::style(status), &format!("{} {label}", grouped(count))))
        });
        let checks = paint(BOLD, &counted(self.cases.len() as u64, "check"));
        format!("\n{checks}: {}\n", parts.collect::<Vec<_>>().join(", "))
    }
}
