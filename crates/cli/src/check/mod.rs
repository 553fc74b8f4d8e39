//! `concord check`: runs a script, and sets the exit status from its checks.
//!
//! Invariant: the status is 0 only if a check passed, and none failed or was cut short.

mod junit;
mod variables;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use concord_engine::{EngineConfig, Outcome, RunContext, Statement};
use concord_error::{Error, Result, error};

use crate::output::record::Record;
use crate::output::text::{BOLD, DIM, counted, cut, escape, grouped, paint, wrap};
use crate::output::{self, terminal_width};
use crate::runner::{Runner, Running, Signals, with_runner};
use crate::status::Status;
use crate::{secrets, sql};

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
}

/// The result of one check.
struct Case {
    name: String,
    status: Status,
    summary: String,
    details: Vec<String>,
    duration: Duration,
}

/// The cases so far. Each is printed as it is added.
#[derive(Default)]
struct Results(Vec<Case>);

pub async fn run(arguments: Arguments, config: EngineConfig) -> Result<Status> {
    // Made first: a path that cannot be written shows at once, and no earlier run's file remains.
    let report = arguments.junit.as_deref().map(junit::Report::create).transpose()?;
    let mut results = Results::default();
    let mut outcome = run_script(&arguments, config, &mut results).await;
    if outcome.is_ok() && results.status() == Status::Skipped {
        outcome = Err(error!(InvalidArgument, "the script checked nothing").with_hint(
            "A check is a RECONCILE statement, a query that gives rows with a \"status\" column, \
             or a query over reconcile_diff.",
        ));
    }
    if let Err(error) = &outcome {
        results.0.push(Case::of_error("script".into(), error, Duration::ZERO));
    } else {
        output::print(&results.totals())?;
    }
    if let Some(report) = report {
        report.write(&secrets::hide_in_word(&arguments.file.to_string_lossy()), &results.0)?;
    }
    outcome.map(|()| results.status())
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
            let (name, started) = (format!("statement {}", index + 1), Instant::now());
            match run_statement(runner, statement, &name).await {
                Ok(cases) => cases.into_iter().try_for_each(|case| results.add(case))?,
                // Later checks do not depend on a query, but they do on a source or a view.
                Err(error) if statement.is_query() && !runner.is_interrupted() => {
                    if Status::of_error(&error) == Status::Error {
                        output::print_error(&error.clone().within(&name));
                    }
                    results.add(Case::of_error(name, &error, started.elapsed()))?;
                }
                Err(error) => return Err(error.within(name)),
            }
        }
        Ok(())
    })
    .await
}

async fn run_statement(runner: &Runner, statement: &Statement, name: &str) -> Result<Vec<Case>> {
    let run = Arc::new(runner.session.new_run());
    let cases = judge(runner, statement, name, &run).await?;
    let evidence = run.take_evidence();
    if cases.is_empty() && !evidence.is_empty() {
        output::print_notice(&format!(
            "{name} ran a check but gave no status, so it does not count"
        ));
    }
    let is_cut = evidence.iter().any(|seen| seen.check_name == "diff" && seen.more_differences);
    if is_cut && !cases.is_empty() && cases.iter().all(|case| case.status <= Status::Pass) {
        return Err(error!(
            LimitExceeded,
            "max_diffs cut the differences short, so the query cannot pass"
        ));
    }
    Ok(cases)
}

async fn judge(
    runner: &Runner,
    statement: &Statement,
    name: &str,
    run: &Arc<RunContext>,
) -> Result<Vec<Case>> {
    let started = Instant::now();
    let mut running = runner.start(statement, Arc::clone(run)).await?;
    let Outcome::Rows(rows) = &running.outcome else { return Ok(Vec::new()) };
    if rows.schema().fields().iter().any(|own| own.name().eq_ignore_ascii_case("status")) {
        let (_, records) = drain(&mut running, usize::MAX).await?;
        let share = started.elapsed() / records.len().max(1) as u32;
        return records.iter().map(|record| Case::of_verdict(record, name, share)).collect();
    }
    let (count, sample) = drain(&mut running, SAMPLE_ROWS).await?;
    let (status, summary, sample) = match (runner.session.reports_differences(statement), count) {
        (_, 1..) if statement.asserts() => (Status::Pass, "the assertion holds".into(), Vec::new()),
        (true, _) if count == 0 || !run.gave_differences() => {
            (Status::Pass, "no differences".into(), Vec::new())
        }
        (true, _) => (Status::Fail, format!("{} of differences", counted(count, "row")), sample),
        (false, _) => return Ok(Vec::new()),
    };
    let details = sample.iter().map(describe).collect();
    Ok(vec![Case { name: name.into(), status, summary, details, duration: started.elapsed() }])
}

/// Reads a result to its end, and gives the number of rows and the first `keep` of them.
async fn drain(running: &mut Running, keep: usize) -> Result<(u64, Vec<Record>)> {
    let (mut count, mut records) = (0, Vec::new());
    while let Some(batch) = running.next_batch().await? {
        count += batch.num_rows() as u64;
        records
            .extend(Record::all_of(&batch.slice(0, batch.num_rows().min(keep - records.len())))?);
    }
    Ok((count, records))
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
    fn of_verdict(record: &Record, statement: &str, share: Duration) -> Result<Self> {
        let tables = record.text("source_table").zip(record.text("target_table"));
        let tables = tables.map(|(source, target)| format!("{source} → {target}"));
        let tables = tables.or(record.text("source_table")).or(record.text("target_table"));
        let parts = ["column_name", "source_column", "statistic", "rule", "group_key"];
        let mut name = vec![record.text("check_name").unwrap_or_else(|| statement.into())];
        name.extend(tables.into_iter().chain(parts.iter().filter_map(|part| record.text(part))));
        Ok(Self {
            name: name.join(" "),
            status: record.status()?,
            summary: record.text("summary").unwrap_or_else(|| describe(record)),
            details: record.notes(),
            duration: record.count("duration_ms").map_or(share, Duration::from_millis),
        })
    }

    fn of_error(name: String, error: &Error, duration: Duration) -> Self {
        let details =
            error.detail.iter().chain(&error.hint).map(|text| secrets::hide_in_text(text));
        let summary = secrets::hide_in_text(&error.message);
        Self {
            name,
            status: Status::of_error(error),
            summary,
            details: details.collect(),
            duration,
        }
    }
}

impl Results {
    fn add(&mut self, case: Case) -> Result<()> {
        let room = terminal_width();
        let gap = if case.status == Status::Error { " " } else { "  " };
        let mut text =
            format!("{}{gap}{}\n", case.status.badge(), paint(BOLD, &escape(&case.name)));
        if !case.summary.is_empty() {
            text += &wrap("        ", &escape(&case.summary), room);
        }
        for detail in &case.details {
            text += &wrap("        ", &paint(DIM, &escape(detail)), room);
        }
        self.0.push(case);
        output::print(&text).map(drop)
    }

    fn status(&self) -> Status {
        self.0.iter().map(|case| case.status).max().unwrap_or(Status::Skipped)
    }

    fn totals(&self) -> String {
        let labels = [
            (Status::Pass, "passed"),
            (Status::Fail, "failed"),
            (Status::Error, "could not tell"),
            (Status::Skipped, "skipped"),
        ];
        let parts = labels.into_iter().filter_map(|(status, label)| {
            let count = self.0.iter().filter(|case| case.status == status).count() as u64;
            (count > 0).then(|| paint(status.style(), &format!("{} {label}", grouped(count))))
        });
        let checks = paint(BOLD, &counted(self.0.len() as u64, "check"));
        format!("\n{checks}: {}\n", parts.collect::<Vec<_>>().join(", "))
    }
}
