//! `concord diff`: compares two tables, or two databases, and reports on them.
//!
//! It only writes SQL and reads the results, so it gives the answers that any client would get.
//! Nothing is printed until all of them are in: an error leaves no verdict.

mod flags;
mod html;
mod json;
mod overview;
mod report;
mod scope;
pub mod sides;
mod sql;

use std::sync::Arc;
use std::time::{Duration, Instant};

use concord_engine::cutover::{self, Conclusion, VerdictRow};
use concord_engine::{EngineConfig, JudgedRow, RunContext};
use concord_error::{ErrorKind, Result, error};
use concord_report::{Audit, Evidence, Judgment, Reason, RowOutcome, Status};
use concord_server::AuditRecord;

use self::flags::CheckOptions;
pub use self::flags::settle_bare_flags;
use self::sides::{Sides, SourceOptions};
use crate::output::record::Record;
use crate::output::{self, terminal_width};
use crate::runner::{Runner, Signals, one_statement, with_runner};

const SIDES_HELP: &str = "\
The source, then the target. A side is `URL TABLE`, a file, or `source.table` from --state. \
Two URLs or schemas compare every table:

  concord diff postgres://app@db1/shop orders mysql://app@db2/shop orders
  concord diff postgres://app@db1/shop orders export.parquet --key id
  concord diff postgres://app@db1/shop mysql://app@db2/shop";

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "SIDE", help = SIDES_HELP, required_unless_present = "pair")]
    sides: Vec<String>,
    /// A report for a person, one JSON object, one page that needs no other file, or a script that
    /// mends the target
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// How many differences to list [default: 10; in JSON, 1000; in HTML, 10000]
    #[arg(long, value_name = "N", visible_alias = "max-diffs", alias = "max_diffs")]
    show: Option<usize>,
    /// Also prints the SQL that finds the suspect rows in each side's own client
    #[arg(long, value_parser = clap::builder::BoolishValueParser::new())]
    drilldown: bool,
    /// Also checks the structure and the replication of two databases, and ends by saying whether it
    /// is safe to switch to the target
    #[arg(long, value_parser = clap::builder::BoolishValueParser::new())]
    cutover: bool,
    #[command(flatten)]
    source_options: SourceOptions,
    #[command(flatten)]
    check_options: CheckOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
    Sql,
}

/// A row of a verdict function, with the status that the judge read in it.
#[derive(serde::Serialize)]
#[serde(transparent)]
struct CheckRow {
    #[serde(skip)]
    status: Status,
    record: Record,
}

/// All that is known about one pair of tables.
struct Comparison {
    /// The rows of `reconcile_schema`.
    schema: Vec<Record>,
    /// The row of `reconcile_content`, or one for each group.
    content: Vec<CheckRow>,
    evidence: Evidence,
    status: Status,
    duration: Duration,
}

pub async fn run(arguments: Arguments, config: EngineConfig) -> Result<Status> {
    let sides = Sides::parse(&arguments.sides, &arguments.source_options)?;
    let (text, status) = with_runner(config, Signals::InterruptAndTerminate, async |runner| {
        compare(runner, &sides, &arguments).await
    })
    .await
    .map_err(sides::name_sides_once)?;
    match arguments.format {
        Format::Text => output::print(&text)?,
        Format::Json | Format::Html | Format::Sql => output::print_data(&text)?,
    };
    Ok(status)
}

async fn compare(
    runner: &Runner,
    sides: &Sides,
    arguments: &Arguments,
) -> Result<(String, Status)> {
    let names = &sides.connect(runner).await?;
    if arguments.cutover {
        return check_cutover(runner, names, arguments).await;
    }
    if arguments.format == Format::Sql {
        return sql::render(runner, names, arguments).await;
    }
    if sides.are_databases() || arguments.check_options.need_many_tables() {
        return compare_all(runner, names, arguments).await;
    }
    let started = Instant::now();
    let schema = arguments.check_options.call("reconcile_schema", names);
    match runner.records(&schema).await {
        Ok(schema) => compare_tables(runner, names, arguments, schema, started).await,
        // The two names may be those of schemas.
        Err(no_table) if no_table.kind == ErrorKind::UndefinedTable && sides.may_be_schemas() => {
            compare_all(runner, names, arguments).await.map_err(|error| match error.kind {
                ErrorKind::Canceled | ErrorKind::Timeout | ErrorKind::Connection => error,
                _ => no_table,
            })
        }
        Err(error) => Err(error),
    }
}

async fn compare_tables(
    runner: &Runner,
    names: &[String],
    arguments: &Arguments,
    schema: Vec<Record>,
    started: Instant,
) -> Result<(String, Status)> {
    if arguments.format == Format::Html {
        return html::render(runner, names, arguments, false).await;
    }
    let mut run = runner.session.new_run();
    let default = if arguments.format == Format::Json { 1000 } else { 10 };
    run.differences_to_keep = arguments.show.unwrap_or(default);
    run.keep_cells = true;
    run.infers_keys = true;
    let sql = arguments.check_options.call("reconcile_content", names);
    let (content, mut judgment) = run_check(runner, &sql, run).await?;
    let comparison = Comparison {
        status: judgment.status,
        evidence: judgment.evidence.pop().unwrap_or_default(),
        duration: started.elapsed(),
        schema,
        content,
    };
    let text = match arguments.format {
        Format::Text | Format::Html | Format::Sql => {
            report::render(&comparison, arguments.drilldown, terminal_width())
        }
        Format::Json => json::render_tables(&comparison),
    };
    Ok((text, comparison.status))
}

async fn compare_all(
    runner: &Runner,
    names: &[String],
    arguments: &Arguments,
) -> Result<(String, Status)> {
    let started = Instant::now();
    arguments.check_options.refuse_all_but_those_of("reconcile_all")?;
    if arguments.format == Format::Html {
        return html::render(runner, names, arguments, true).await;
    }
    let sql = arguments.check_options.call("reconcile_all", names);
    let mut run = runner.session.new_run();
    run.keep_cells = true;
    run.infers_keys = true;
    let (results, judgment) = run_check(runner, &sql, run).await?;
    let overview = overview::Overview::new(&results, &judgment)?;
    let text = match arguments.format {
        Format::Text | Format::Html | Format::Sql => {
            overview.render(started.elapsed(), terminal_width())
        }
        Format::Json => json::render_databases(&overview, &results, None),
    };
    Ok((text, overview.status))
}

async fn check_cutover(
    runner: &Runner,
    names: &[String],
    arguments: &Arguments,
) -> Result<(String, Status)> {
    if arguments.format == Format::Sql {
        return Err(error!(InvalidArgument, "--cutover cannot be used with --format sql"));
    }
    let started = Instant::now();
    arguments.check_options.refuse_all_but_those_of("reconcile_all")?;
    let options = arguments.check_options.clone().adding("checks", &cutover::CHECKS);
    let sql =
        options.with_default("recheck", cutover::DEFAULT_RECHECK).call("reconcile_all", names);
    let mut run = runner.session.new_run();
    run.keep_accepted = true;
    run.must_be_current = true;
    let started_at = run.started_at;
    let checked = run_check(runner, &sql, run).await;
    let (results, judgment) = checked.map_err(|error| match error.kind {
        ErrorKind::UndefinedObject if error.hint.is_none() => {
            error.with_hint("--cutover takes two databases or schemas, and --tables picks tables.")
        }
        _ => error,
    })?;
    let conclusion = Conclusion::new(&results, &judgment, started_at);
    let mut overview = overview::Overview::new(&results, &judgment)?;
    overview.status = conclusion.status;
    let text = match arguments.format {
        Format::Text | Format::Sql => {
            let line = output::text::escape(&conclusion.summary);
            let line = output::text::paint(crate::status::style(conclusion.status).bold(), &line);
            format!("{}\n{line}\n", overview.render(started.elapsed(), terminal_width()))
        }
        Format::Json => json::render_databases(&overview, &results, Some(&conclusion)),
        Format::Html => {
            let mut audit = Audit::default();
            runner.session.add_to_audit(&mut audit, &judgment.evidence).await;
            let record = AuditRecord {
                status: conclusion.status,
                conclusion: conclusion.summary,
                started_at,
                ended_at: chrono::Utc::now(),
                verdicts: results.iter().map(|row| row.record.0.clone()).collect(),
                audit,
            };
            record.to_page()
        }
    };
    Ok((text, conclusion.status))
}

/// Has the engine judge the call of a verdict function, and gives its rows with their statuses.
async fn run_check(
    runner: &Runner,
    sql: &str,
    run: RunContext,
) -> Result<(Vec<CheckRow>, Judgment)> {
    let mut rows = Vec::new();
    let mut keep = |row: JudgedRow<'_>| {
        if let RowOutcome::Check(status) = row.outcome {
            rows.push(CheckRow { status, record: Record::from_row(&row)? });
        }
        Ok(())
    };
    let judgment = runner.judge(&one_statement(sql)?, Arc::new(run), &mut keep).await;
    match judgment.reason {
        Reason::Error(error) => Err(error),
        _ => Ok((rows, judgment)),
    }
}

impl VerdictRow for CheckRow {
    fn status(&self) -> Status {
        self.status
    }

    fn text(&self, column: &str) -> Option<String> {
        self.record.text(column)
    }
}

impl Comparison {
    /// The rows of the content check.
    fn records(&self) -> impl Iterator<Item = &Record> {
        self.content.iter().map(|row| &row.record)
    }

    /// A count of the content check, summed over the groups. `None` if one of them lacks it.
    fn total(&self, column: &str) -> Option<u64> {
        self.records().map(|record| record.count(column)).sum()
    }

    /// The one row of the content check, unless there are groups.
    fn ungrouped(&self) -> Option<&Record> {
        match self.content.as_slice() {
            [CheckRow { record, .. }] if record.text("group_key").is_none() => Some(record),
            _ => None,
        }
    }

    fn headline(&self) -> String {
        if let Some(record) = self.ungrouped() {
            return record.text("summary").unwrap_or_default();
        }
        let passed = self.content.iter().filter(|row| row.status == Status::Pass).count();
        let groups = output::text::counted(self.content.len() as u64, "group");
        format!("{} of {groups} passed.", output::text::grouped(passed as u64))
    }
}
