//! Decides for each selected model which two tables are compared, or why none are.
//!
//! Invariant: a model is compared only if it has two distinct tables, and dbt has not said that it
//! left the target's unbuilt. Any other gets a verdict that is not a pass.

use std::collections::BTreeMap;

use concord_checks::Pair;
use concord_connectors::TableEntry;
use concord_error::{Result, error};
use concord_report::Status;

use super::catalog::{Catalog, Search};
use super::changes::{self, Change};
use super::choice::Choice;
use super::manifest::{Build, Node, ResourceType};
use super::{Model, Outcome, Project, options};
use crate::diff::flags::CheckOptions;
use crate::output::text::counted;
use crate::runner::Runner;

/// How many models a note names.
const MAX_NAMED: usize = 10;

/// What is to be done for a project.
#[derive(Default)]
pub struct Plan {
    pub models: Vec<Model>,
    /// The tables to compare, by the source's schema and the target's.
    pub checks: BTreeMap<[String; 2], Vec<Check>>,
    /// The models that are not compared, each by its place in `models`, with its status and summary.
    pub verdicts: Vec<(usize, Status, String)>,
    pub notes: Vec<String>,
}

pub struct Check {
    /// The place of its model in [`Plan::models`].
    pub model: usize,
    /// The name of the source's table.
    pub table: String,
    /// `None` if a saved pair has these two tables. That may mask columns, so it alone is used.
    pub pair: Option<Pair>,
    /// A change leads to it, and dbt's last run did not build it. So a match would prove nothing.
    pub is_out_of_date: bool,
}

/// Why a model is not compared.
struct Obstacle {
    outcome: Outcome,
    status: Status,
    summary: String,
}

struct Planner<'a> {
    project: &'a Project,
    catalogs: [Catalog; 2],
    flags: &'a CheckOptions,
    /// The status of a model that is new or removed.
    lone_status: Status,
    tests: BTreeMap<&'a str, Vec<&'a Node>>,
    /// The target's schema in the earlier manifest, and in the present one.
    made_for: [Option<&'a str>; 2],
    saved_pairs: Vec<[String; 2]>,
    plan: Plan,
}

impl Plan {
    /// Takes the options that choose tables out of `flags`, since they choose models here.
    pub async fn new(
        runner: &Runner,
        project: &Project,
        sides: &[String],
        flags: &mut CheckOptions,
    ) -> Result<Self> {
        let choice = Choice::new(project, flags)?;
        let lone_status = match flags.remove("unmatched_tables").concat().to_lowercase().as_str() {
            "" | "fail" => Status::Fail,
            "skip" => Status::Skipped,
            _ => return Err(error!(InvalidArgument, "unmatched_tables must be one of fail, skip")),
        };
        let saved = runner.records("SELECT * FROM concord.pairs").await?;
        let saved = saved.iter().map(|pair| {
            ["source_table", "target_table"].map(|column| pair.text(column).unwrap_or_default())
        });
        let Project { manifest, state, .. } = project;
        let mut planner = Planner {
            project,
            catalogs: [
                Catalog::read(runner, &sides[0]).await?,
                Catalog::read(runner, &sides[1]).await?,
            ],
            flags,
            lone_status,
            tests: options::tests_by_node(manifest),
            made_for: [
                state.as_ref().and_then(|state| state.target_schema()),
                manifest.target_schema(),
            ],
            saved_pairs: saved.collect(),
            plan: Self::default(),
        };
        let changes = state.as_ref().map(|state| changes::since(state, manifest));
        let mut unchanged = Vec::new();
        for (id, node) in manifest.relations().filter(|(_, node)| choice.includes(node)) {
            match changes.as_ref().map(|changes| changes.get(id.as_str()).copied()) {
                Some(None) => unchanged.push(node),
                change => planner.add(id, node, change.flatten(), choice.ignores(node)).await?,
            }
        }
        for (id, node) in state.iter().flat_map(|state| state.relations()) {
            let is_removed = !manifest.nodes.get(id).is_some_and(Node::is_relation);
            if is_removed && choice.includes(node) {
                planner.add_removed(id, node, choice.ignores(node));
            }
        }
        planner.add_notes(&unchanged);
        Ok(planner.plan)
    }
}

impl Planner<'_> {
    async fn add(
        &mut self,
        id: &str,
        node: &Node,
        change: Option<Change>,
        is_ignored: bool,
    ) -> Result<()> {
        let old = self.project.state.as_ref().and_then(|state| state.nodes.get(id));
        let old = old.filter(|old| old.is_relation());
        let [source, target] = &self.catalogs;
        let wanted = source.schema.as_deref().or(self.made_for[0]);
        let searches = [
            match old {
                Some(old) => source.search(old, self.made_for[0], wanted),
                None => source.search(node, self.made_for[1], wanted),
            },
            target.search(node, self.made_for[1], target.schema.as_deref()),
        ];
        let tables = match is_ignored {
            true => Err(ignored()),
            false => self.choose_tables(id, node, old, change, &searches),
        };
        let mut model = Model {
            unique_id: id.into(),
            name: node.name(),
            change,
            outcome: Outcome::Compared,
            tables: [None, None],
        };
        match tables {
            Ok(tables) => {
                model.tables = [0, 1].map(|side| Some(self.catalogs[side].label(&tables[side])));
                let pair = self.pair(id, node, &tables).await?;
                let build = self.project.last_run.build_of(&self.project.manifest, id, node);
                let check = Check {
                    model: self.plan.models.len(),
                    table: tables[0].name.clone(),
                    pair,
                    is_out_of_date: change.is_some() && build == Build::NotSelected,
                };
                self.plan.checks.entry(tables.map(|table| table.schema)).or_default().push(check);
                self.plan.models.push(model);
            }
            Err(obstacle) => {
                model.tables = searches.map(|search| Some(search.expected));
                model.tables[0].take_if(|_| obstacle.outcome == Outcome::New);
                self.set_aside(model, obstacle);
            }
        }
        Ok(())
    }

    /// `old` is the node in the earlier manifest.
    fn choose_tables(
        &self,
        id: &str,
        node: &Node,
        old: Option<&Node>,
        change: Option<Change>,
        [source, target]: &[Search; 2],
    ) -> Result<[TableEntry; 2], Obstacle> {
        let stop = |outcome, status, summary| Err(Obstacle { outcome, status, summary });
        let not_built = |reason: String| stop(Outcome::NotBuilt, Status::Error, reason);
        // Nothing speaks of a change to a model that is only listed, so it need not fail the run.
        let unreachable = if change.is_some() { Status::Error } else { Status::Skipped };
        let is_one_database = self.catalogs[0].is_same_database(&self.catalogs[1]);
        if let Some(database) = self.other_database(old, node, is_one_database) {
            let summary = format!(
                "It is in the database \"{database}\", and a side is only the database of its URL."
            );
            return stop(Outcome::NotCompared, unreachable, summary);
        }
        match self.project.last_run.build_of(&self.project.manifest, id, node) {
            Build::Failed(status) => {
                return not_built(format!(
                    "It was not built: its status in dbt's last run is \"{status}\"."
                ));
            }
            _ if target.found.is_empty() => {
                return not_built(format!("It was not built: there is no {}.", target.expected));
            }
            _ => {}
        }
        let pairs = source.found.iter().flat_map(|a| target.found.iter().map(move |b| [a, b]));
        let mut distinct = pairs.filter(|[a, b]| !is_one_database || a != b);
        match distinct.next() {
            Some(tables) => Ok(tables.map(Clone::clone)),
            None if !source.found.is_empty() => {
                let table = self.catalogs[1].label(&target.found[0]);
                let summary = format!(
                    "Both sides are the same table, {table}, so there is nothing to compare it with."
                );
                stop(Outcome::NotCompared, unreachable, summary)
            }
            None if old.is_some() => {
                let summary =
                    format!("The earlier manifest has it, but there is no {}.", source.expected);
                stop(Outcome::NotCompared, Status::Error, summary)
            }
            None => stop(
                Outcome::New,
                self.lone_status,
                format!("It is new: there is no {}.", source.expected),
            ),
        }
    }

    /// A database of the model that its side's URL does not lead to.
    fn other_database<'n>(
        &self,
        old: Option<&'n Node>,
        node: &'n Node,
        is_one_database: bool,
    ) -> Option<&'n str> {
        let nodes = [old.unwrap_or(node), node];
        let has_moved = is_one_database && nodes[0].database != nodes[1].database;
        nodes.into_iter().zip(&self.catalogs).find_map(|(node, catalog)| {
            let is_custom = node.config.database.is_some() || node.config.target_database.is_some();
            node.database.as_deref().filter(|name| (is_custom || has_moved) && !catalog.is_in(name))
        })
    }

    async fn pair(
        &mut self,
        id: &str,
        node: &Node,
        tables: &[TableEntry; 2],
    ) -> Result<Option<Pair>> {
        let [source, target] = &mut self.catalogs;
        let is_saved = |[from, to]: &[String; 2]| {
            source.is_named(&tables[0], from) && target.is_named(&tables[1], to)
        };
        if self.saved_pairs.iter().any(is_saved) {
            return Ok(None);
        }
        let labels = [source.label(&tables[0]), target.label(&tables[1])];
        let described = source.describe(&tables[0]).await?.zip(target.describe(&tables[1]).await?);
        let tests = self.tests.get(id).map(Vec::as_slice).unwrap_or_default();
        let options =
            described.map(|tables| options::for_model(node, tests, tables.into(), self.flags));
        let [source, target] = labels;
        Ok(Some(Pair {
            name: id.into(),
            source,
            target,
            options: options.unwrap_or_default(),
            description: None,
            enabled: true,
        }))
    }

    /// `node` is from the earlier manifest.
    fn add_removed(&mut self, id: &str, node: &Node, is_ignored: bool) {
        let source = &self.catalogs[0];
        let search = source.search(node, self.made_for[0], source.schema.as_deref());
        let table = search.found.first().map_or(search.expected, |table| source.label(table));
        // A model under a new name may have kept its table.
        if self.plan.models.iter().any(|model| model.tables[0].as_ref() == Some(&table)) {
            return;
        }
        let summary =
            format!("It was removed, disabled or made ephemeral, so dbt no longer builds {table}.");
        let obstacle = match is_ignored {
            true => ignored(),
            false => Obstacle { outcome: Outcome::Removed, status: self.lone_status, summary },
        };
        let model = Model {
            unique_id: id.into(),
            name: node.name(),
            change: Some(Change::Modified),
            outcome: obstacle.outcome,
            tables: [Some(table), None],
        };
        self.set_aside(model, obstacle);
    }

    fn set_aside(&mut self, model: Model, Obstacle { outcome, status, summary }: Obstacle) {
        self.plan.verdicts.push((self.plan.models.len(), status, summary));
        self.plan.models.push(Model { outcome, ..model });
    }

    /// Says what the verdicts do not cover.
    fn add_notes(&mut self, unchanged: &[&Node]) {
        let Project { manifest, state, last_run } = self.project;
        let compared = self.plan.models.iter().filter(|model| model.outcome == Outcome::Compared);
        let compared: Vec<_> =
            compared.map(|model| (model, &manifest.nodes[&model.unique_id])).collect();
        let mut notes = Vec::new();
        let mut note = |start: &str, names: Vec<String>| {
            let named = names.iter().take(MAX_NAMED).cloned().collect::<Vec<_>>().join(", ");
            match names.len().saturating_sub(MAX_NAMED) {
                _ if names.is_empty() => {}
                0 => notes.push(format!("{start}: {named}.")),
                rest => notes.push(format!("{start}: {named} and {rest} more.")),
            }
        };
        let unconfirmed = compared.iter().filter(|(model, node)| {
            let build = last_run.build_of(manifest, &model.unique_id, node);
            build == Build::NotSelected || (build == Build::Unknown && model.change.is_some())
        });
        note(
            "dbt's last run did not build these, so their tables may be out of date",
            unconfirmed.map(|(_, node)| node.name()).collect(),
        );
        let snapshots =
            compared.iter().filter(|(_, node)| node.resource_type == ResourceType::Snapshot);
        note(
            "Of a snapshot, only the current rows are compared",
            snapshots.map(|(_, node)| node.name()).collect(),
        );
        let unhashed = unchanged
            .iter()
            .filter(|node| node.checksum.as_ref().is_some_and(|sum| sum.name == "path"));
        note(
            "Not compared, since they are too large for dbt to tell whether they changed",
            unhashed.map(|node| node.name()).collect(),
        );
        if state.is_some() {
            notes.push(match (self.plan.models.len(), unchanged.len()) {
                (0, _) => "No model has changed since the earlier manifest.".into(),
                (_, 0) => "Every model has changed, or is downstream of a change.".into(),
                (_, count) => format!(
                    "Not compared: {} that no change leads to.",
                    counted(count as u64, "model")
                ),
            });
        } else {
            let ephemeral = manifest.nodes.values().filter(|node| node.is_ephemeral()).count();
            let disabled = manifest.disabled.iter().flatten().filter(|(id, _)| {
                let kind = id.split('.').next().unwrap_or_default();
                ["model", "seed", "snapshot"].contains(&kind) && !manifest.nodes.contains_key(*id)
            });
            for (count, kind) in
                [(ephemeral, "ephemeral model"), (disabled.count(), "disabled model")]
            {
                notes.extend(
                    (count > 0).then(|| format!("Not compared: {}.", counted(count as u64, kind))),
                );
            }
        }
        self.plan.notes = notes;
    }
}

fn ignored() -> Obstacle {
    let summary = "It is left out by ignore_tables.".into();
    Obstacle { outcome: Outcome::NotCompared, status: Status::Skipped, summary }
}
