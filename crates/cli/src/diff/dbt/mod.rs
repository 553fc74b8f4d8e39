//! `concord diff --dbt`: compares the models of a dbt project as two targets have built them.
//!
//! 1. `manifest` reads dbt's files, and `changes` selects the models that `--dbt-state` asks for.
//! 2. `plan` finds each model's two tables in the `catalog`s, and makes them a pair with `options`.
//! 3. `reconcile_all` checks the pairs, one call for each two schemas.
//!
//! Here, as in the reports, seeds and snapshots count as models.

mod catalog;
mod changes;
mod choice;
mod manifest;
mod options;
mod plan;

use std::path::PathBuf;
use std::time::Instant;

use concord_error::{Result, error};
use concord_federation::names;
use concord_report::{Judgment, Reason, Status};
use serde_json::json;

pub use self::changes::Change;
use self::manifest::{LastRun, Manifest};
use self::plan::Plan;
use super::overview::Overview;
use super::report::heading;
use super::{CheckRow, Format, csv, html, json, markdown, run_check, run_of_many};
use crate::literal;
use crate::output::record::Record;
use crate::output::text::{escape, wrap};
use crate::output::{self, terminal_width};
use crate::runner::Runner;

const OUT_OF_DATE: &str =
    "It was not built: a change leads to it, and dbt's last run did not select it.";

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "dbt")]
pub struct Arguments {
    /// Compares the models, seeds and snapshots of a dbt project, by the keys that it declares
    #[arg(long, value_name = "MANIFEST", conflicts_with_all = ["pair", "cutover", "table_mapping"])]
    dbt: Option<PathBuf>,
    /// The manifest that the source was built from. Only the models that have changed since, and
    /// those downstream, are compared
    #[arg(long, value_name = "MANIFEST", alias = "dbt_state", requires = "dbt")]
    dbt_state: Option<PathBuf>,
}

/// What dbt has written about a project.
pub struct Project {
    manifest: Manifest,
    /// The earlier manifest, of `--dbt-state`.
    state: Option<Manifest>,
    last_run: LastRun,
}

/// What was found for a project.
pub struct Review {
    pub models: Vec<Model>,
    /// The rows of `reconcile_all`, and one of the check `dbt` for each model that was not compared.
    pub results: Vec<CheckRow>,
    pub judgment: Judgment,
    /// What the verdicts do not cover.
    pub notes: Vec<String>,
}

/// A selected model.
#[derive(serde::Serialize)]
pub struct Model {
    pub unique_id: String,
    pub name: String,
    /// `None` without `--dbt-state`.
    pub change: Option<Change>,
    pub outcome: Outcome,
    /// The `source_table` and the `target_table` of its results.
    pub tables: [Option<String>; 2],
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Compared,
    New,
    Removed,
    NotBuilt,
    NotCompared,
}

impl Project {
    /// `None` without `--dbt`.
    pub fn read(arguments: &super::Arguments) -> Result<Option<Self>> {
        let Some(path) = &arguments.dbt.dbt else { return Ok(None) };
        if arguments.format == Format::Sql {
            return Err(error!(InvalidArgument, "--dbt cannot be used with --format sql"));
        }
        if let Some(flag) = arguments.check_options.first_not_of("reconcile_all") {
            return Err(error!(InvalidArgument, "--{flag} cannot be used with --dbt"));
        }
        Ok(Some(Self {
            manifest: Manifest::read(path)?,
            state: arguments.dbt.dbt_state.as_deref().map(Manifest::read).transpose()?,
            last_run: LastRun::read_beside(path)?,
        }))
    }
}

/// Compares the project in two sources or schemas, and gives the report and its status.
pub async fn compare(
    runner: &Runner,
    project: &Project,
    sides: &[String],
    arguments: &super::Arguments,
) -> Result<(String, Status)> {
    let started = Instant::now();
    let started_at = chrono::Utc::now();
    let review = review(runner, project, sides, arguments).await?;
    let Review { models, results, judgment, notes } = &review;
    let text = match arguments.format {
        Format::Markdown => markdown::render_models(&review),
        _ if models.is_empty() => {
            return Err(
                error!(UndefinedTable, "nothing was compared").with_detail(notes.join("\n"))
            );
        }
        Format::Csv => {
            notes.iter().for_each(|note| output::print_notice(note));
            csv::render_databases(results, judgment, arguments)?
        }
        Format::Json => {
            let mut object = json::databases(&Overview::new(results, judgment)?, results);
            object["dbt"] = json!({ "models": models, "notes": notes });
            format!("{object}\n")
        }
        Format::Html => {
            let conclusion = format!("The models of a dbt project. {}", notes.join(" "));
            html::record(runner, results, judgment, judgment.status, conclusion.trim(), started_at)
                .await
        }
        Format::Text | Format::Sql => {
            let room = terminal_width();
            let notes = notes.iter().map(|note| wrap("  ", &escape(note), room));
            Overview::new(results, judgment)?.render(started.elapsed(), room)
                + &heading("dbt", notes.collect())
        }
    };
    Ok((text, judgment.status))
}

async fn review(
    runner: &Runner,
    project: &Project,
    sides: &[String],
    arguments: &super::Arguments,
) -> Result<Review> {
    let mut flags = arguments.check_options.clone();
    let plan = runner.unless_interrupted(Plan::new(runner, project, sides, &mut flags)).await?;
    let Plan { models, checks, verdicts, notes } = plan;
    let judgment = Judgment {
        status: Status::Skipped,
        reason: Reason::Statuses,
        evidence: Vec::new(),
        views_left_out: Vec::new(),
    };
    let mut review = Review { models, results: Vec::new(), judgment, notes };
    for (schemas, checks) in checks {
        let schemas = [0, 1].map(|side| {
            let source = names::split(&sides[side]).swap_remove(0);
            literal(&names::join(&[&source, &schemas[side]]))
        });
        let tables: Vec<_> = checks.iter().map(|check| format!("\"{}\"", check.table)).collect();
        let call =
            flags.clone().adding("tables", &[&tables.join(",")]).call("reconcile_all", &schemas);
        // A table with no partner is no model's: it has the name of one that has another alias now.
        let sql = format!("{call} WHERE source_table IS NOT NULL AND target_table IS NOT NULL");
        runner
            .session
            .set_temporary_pairs(checks.iter().filter_map(|check| check.pair.clone()).collect());
        let mut run = run_of_many(runner, arguments);
        run.keep_accepted = arguments.format == Format::Html;
        let (rows, judgment) = run_check(runner, &sql, run).await?;
        for check in checks {
            let model = &mut review.models[check.model];
            let statuses =
                rows.iter().filter(|row| row.tables() == model.tables).map(|row| row.status);
            let (outcome, summary) = match statuses.max() {
                None => (Outcome::NotCompared, "One of its tables is gone."),
                Some(Status::Pass) if check.is_out_of_date => (Outcome::NotBuilt, OUT_OF_DATE),
                Some(_) => continue,
            };
            model.outcome = outcome;
            review.add_verdict(check.model, Status::Error, summary);
        }
        review.results.extend(rows);
        review.judgment.status = review.judgment.status.max(judgment.status);
        review.judgment.evidence.extend(judgment.evidence);
    }
    for (model, status, summary) in verdicts {
        review.add_verdict(model, status, &summary);
    }
    Ok(review)
}

impl Review {
    /// Adds the row of a model that was not compared.
    fn add_verdict(&mut self, model: usize, status: Status, summary: &str) {
        let [source, target] = &self.models[model].tables;
        let cells = [
            ("check_name", json!("dbt")),
            ("source_table", json!(source)),
            ("target_table", json!(target)),
            ("status", json!(status)),
            ("summary", json!(summary)),
        ];
        let record = Record(cells.into_iter().map(|(name, value)| (name.into(), value)).collect());
        self.results.push(CheckRow { status, record });
        self.judgment.status = self.judgment.status.max(status);
    }
}
