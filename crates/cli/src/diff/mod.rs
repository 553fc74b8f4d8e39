//! `concord diff`: compares two tables, or two databases, and reports on them.
//!
//! It compares only by writing SQL, so it gives the answers that any client would get.
//! Nothing is printed until all of them are in: an error leaves no verdict.

mod csv;
mod dbt;
mod flags;
mod html;
mod json;
mod markdown;
mod overview;
mod report;
mod scope;
pub mod sides;
mod sql;

use std::sync::Arc;
use std::time::{Duration, Instant};

use concord_engine::cutover::{self, Conclusion, VerdictRow};
use concord_engine::{EngineConfig, JudgedRow, RunContext, StoreAccess};
use concord_error::{ErrorKind, Result, error};
use concord_report::{Evidence, Judgment, Reason, RowOutcome, Status};

use self::flags::CheckOptions;
pub use self::flags::settle_bare_flags;
use self::sides::{Sides, SourceOptions};
use crate::output::record::Record;
use crate::output::{self, terminal_width};
use crate::runner::{Runner, Signals, one_statement, with_runner};

const SIDES_HELP: &str = "\
The source, then the target. A side is `URL TABLE`, a file, or a saved `source.table`. \
Two URLs or schemas, or one and a folder, compare every table:

  concord diff postgres://app@db1/shop orders mysql://app@db2/shop orders
  concord diff postgres://app@db1/shop orders export.parquet --key id
  concord diff postgres://app@db1/shop prod.orders dev.orders
  concord diff postgres://app@db1/shop mysql://app@db2/shop
  concord diff postgres://app@db1/shop exports/
  concord diff postgres://app@db1/shop prod dev --dbt target/manifest.json";

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "SIDE", help = SIDES_HELP, required_unless_present = "pair")]
    sides: Vec<String>,
    /// A report for a person, one JSON object, one page that needs no other file, a comment for a
    /// pull request, every difference as an accept list, or a script that mends the target
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// How many differences to list [default: 10; in JSON, 1000; in HTML, 10000; in CSV, all]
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
    dbt: dbt::Arguments,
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
    Markdown,
    Csv,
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

pub async fn run(arguments: Arguments, mut config: EngineConfig) -> Result<Status> {
    let project = dbt::Project::read(&arguments)?;
    let sides = match project {
        Some(_) => Sides::parse_environments(&arguments.sides)?,
        None => Sides::parse(&arguments.sides)?,
    };
    let guesses_the_store = config.state.is_none() && sides.need_a_store();
    if guesses_the_store {
        config.state = crate::serve::default_state().ok().filter(|path| path.exists());
        config.store_access = StoreAccess::Read;
    }
    config.reuses_files = true;
    let (text, status) = with_runner(config, Signals::InterruptAndTerminate, async |runner| {
        compare(runner, sides, project.as_ref(), &arguments).await
    })
    .await
    .map_err(|error| match sides::name_sides_once(error) {
        error if guesses_the_store && error.kind == ErrorKind::UndefinedObject => {
            error.with_detail("Without --state, only the default store of concord serve is read.")
        }
        error => error,
    })?;
    match arguments.format {
        Format::Text => output::print(&text)?,
        _ => output::print_data(&text)?,
    };
    Ok(status)
}

async fn compare(
    runner: &Runner,
    mut sides: Sides,
    project: Option<&dbt::Project>,
    arguments: &Arguments,
) -> Result<(String, Status)> {
    let needs_many = arguments.check_options.need_many_tables();
    let names = sides.connect(runner, &arguments.source_options, needs_many).await?;
    if let Some(project) = project {
        return dbt::compare(runner, project, &names, arguments).await;
    }
    let names = &names.iter().map(|name| crate::literal(name)).collect::<Vec<_>>();
    if arguments.cutover {
        return check_cutover(runner, names, arguments).await;
    }
    if arguments.format == Format::Sql {
        return sql::render(runner, names, arguments).await;
    }
    if sides.are_databases() || needs_many {
        return compare_all(runner, &sides, names, arguments).await;
    }
    let started = Instant::now();
    let schema = arguments.check_options.call("reconcile_schema", names);
    match runner.records(&schema).await {
        Ok(schema) => compare_tables(runner, names, arguments, schema, started).await,
        // The two names may be those of schemas.
        Err(no_table) if no_table.kind == ErrorKind::UndefinedTable && sides.may_be_schemas() => {
            compare_all(runner, &sides, names, arguments).await.map_err(|error| match error.kind {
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
    if arguments.format == Format::Csv {
        let status = csv::print_tables(runner, names, arguments).await?;
        return Ok((String::new(), status));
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
        Format::Markdown => markdown::render_tables(&comparison),
        Format::Text | Format::Html | Format::Csv | Format::Sql => {
            report::render(&comparison, arguments.drilldown, terminal_width())
        }
        Format::Json => json::render_tables(&comparison),
    };
    Ok((text, comparison.status))
}

async fn compare_all(
    runner: &Runner,
    sides: &Sides,
    names: &[String],
    arguments: &Arguments,
) -> Result<(String, Status)> {
    let started = Instant::now();
    arguments.check_options.refuse_all_but_those_of("reconcile_all")?;
    if arguments.format == Format::Html {
        return html::render(runner, names, arguments, true).await;
    }
    let sql = arguments.check_options.call("reconcile_all", names);
    let (results, judgment) = run_check(runner, &sql, run_of_many(runner, arguments)).await?;
    let mut overview = overview::Overview::new(&results, &judgment)?;
    overview.may_cut_over = !sides.have_a_folder();
    let text = match arguments.format {
        Format::Csv => csv::render_databases(&results, &judgment, arguments)?,
        Format::Markdown => markdown::render_databases(&results, &judgment, None),
        Format::Text | Format::Html | Format::Sql => {
            overview.render(started.elapsed(), terminal_width())
        }
        Format::Json => json::render_databases(&overview, &results, None),
    };
    Ok((text, overview.status))
}

/// The context of a check of many tables, which keeps what the format shows of each.
fn run_of_many(runner: &Runner, arguments: &Arguments) -> RunContext {
    let mut run = runner.session.new_run();
    run.keep_cells = true;
    run.infers_keys = true;
    run.differences_to_keep = match arguments.format {
        Format::Markdown => arguments.show.unwrap_or(10),
        Format::Csv => arguments.show.unwrap_or(usize::MAX),
        _ => 0,
    };
    run
}

async fn check_cutover(
    runner: &Runner,
    names: &[String],
    arguments: &Arguments,
) -> Result<(String, Status)> {
    if matches!(arguments.format, Format::Sql | Format::Csv) {
        return Err(error!(InvalidArgument, "--cutover cannot be used with --format sql or csv"));
    }
    let started = Instant::now();
    arguments.check_options.refuse_all_but_those_of("reconcile_all")?;
    let options = arguments.check_options.clone().adding("checks", &cutover::CHECKS);
    let sql =
        options.with_default("recheck", cutover::DEFAULT_RECHECK).call("reconcile_all", names);
    let mut run = run_of_many(runner, arguments);
    // Writes may be waiting for it, so it spends no time on what its report does not show.
    run.infers_keys = false;
    run.keep_cells = arguments.format == Format::Markdown;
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
        Format::Markdown => markdown::render_databases(&results, &judgment, Some(&conclusion)),
        Format::Text | Format::Csv | Format::Sql => {
            let line = output::text::escape(&conclusion.summary);
            let line = output::text::paint(crate::status::style(conclusion.status).bold(), &line);
            format!("{}\n{line}\n", overview.render(started.elapsed(), terminal_width()))
        }
        Format::Json => json::render_databases(&overview, &results, Some(&conclusion)),
        Format::Html => {
            let Conclusion { status, summary, .. } = &conclusion;
            html::record(runner, &results, &judgment, *status, summary, started_at).await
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

impl CheckRow {
    /// The names of the source's table and of the target's.
    fn tables(&self) -> [Option<String>; 2] {
        ["source_table", "target_table"].map(|column| self.record.text(column))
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
