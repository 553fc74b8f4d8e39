//! Says in one line whether it is safe to switch to the target, for `concord diff --cutover` and
//! the HTTP API.
//!
//! Invariant: it says "Safe" only if the judge passed the whole run, and names whatever that pass
//! leaves out.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use concord_checks::counted;
use concord_federation::names;
use concord_report::{Evidence, Judgment, Record, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

/// The checks that it makes, whatever `--checks` adds.
pub const CHECKS: [&str; 5] = ["schema", "row_count", "content", "structure", "replication"];
pub const DEFAULT_RECHECK: &str = "30 seconds";

/// The options that leave nothing out and excuse nothing. Any other is named in the line.
const HARMLESS_OPTIONS: [&str; 14] = [
    "audit_rows",
    "buckets",
    "checks",
    "incremental",
    "infer_key",
    "key",
    "key_index",
    "mask_columns",
    "min_rows",
    "range_rows",
    "recheck",
    "strategy",
    "table_mapping",
    "timeout",
];
/// What an application also depends on, and a reader may take to be part of the structure.
const NEVER_COMPARED: &str = "Check triggers, functions, grants and policies yourself.";
/// How many tables the line names for one obstacle. The report above it has them all.
const MAX_NAMED: usize = 3;

/// A row of `reconcile_all`, with the status that the judge read in it.
pub trait VerdictRow {
    fn status(&self) -> Status;

    /// A cell as text, or `None` for NULL.
    fn text(&self, column: &str) -> Option<String>;

    /// Whether it is a row of this check.
    fn is(&self, check: &str) -> bool {
        self.text("check_name").as_deref() == Some(check)
    }

    /// The source's name for its table, or else the target's.
    fn table(&self) -> String {
        self.text("source_table").or(self.text("target_table")).unwrap_or_default()
    }
}

/// Whether it is safe to switch to the target, and why.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Conclusion {
    #[serde(skip)]
    pub status: Status,
    pub safe: bool,
    /// Every table has been replicated up to here, if the target replicates from the source.
    pub position: Option<String>,
    pub summary: String,
}

impl Conclusion {
    /// From the rows of `reconcile_all`, and the judgment of that statement.
    pub fn new(rows: &[impl VerdictRow], judgment: &Judgment, started_at: DateTime<Utc>) -> Self {
        let mut obstacles = obstacles(rows);
        let mut status = judgment.status;
        let warned = judgment.evidence.iter().filter(|check| check.has_warnings);
        let warned: BTreeSet<_> = warned.map(|check| check.source_table.clone()).collect();
        if !warned.is_empty() {
            obstacles.push(format!("the login may not see all the data of {}", listed(&warned)));
            status = Status::Error;
        }
        // A replica is meant to be read-only until the switch. Any other target is not.
        let is_replica = rows.iter().any(|row| {
            row.is("replication")
                && row.status() != Status::Skipped
                && row.text("duration_ms").is_some()
        });
        let mut barriers = each_once(&judgment.evidence, |check| &check.write_barriers);
        let steps = each_once(&judgment.evidence, |check| &check.promotion_steps).join(" and ");
        if !is_replica && !steps.is_empty() {
            barriers.push(format!("the target is read-only until you {steps}"));
        }
        if !barriers.is_empty() {
            obstacles.extend(barriers);
            status = status.max(Status::Fail);
        }
        let compared =
            rows.iter().filter(|row| row.is("content") && row.status() == Status::Pass).count();
        if obstacles.is_empty() && (compared == 0 || status != Status::Pass) {
            obstacles.push("not every table was compared".into());
            status = Status::Error;
        }
        if !obstacles.is_empty() {
            let summary = format!("Not safe to switch: {}.", obstacles.join("; "));
            return Self { status, safe: false, position: None, summary };
        }

        let positions = judgment.evidence.iter().filter_map(|check| check.position.as_ref());
        let position = positions.min().map(|position| position.text.clone());
        let unlinked =
            rows.iter().filter(|row| row.is("replication") && row.status() != Status::Pass);
        let unlinked: BTreeSet<_> = unlinked.map(VerdictRow::table).collect();
        let left_out = rows.iter().filter(|row| row.is("content") && row.status() != Status::Pass);
        let left_out: BTreeSet<_> = left_out.map(VerdictRow::table).collect();
        let unlinked = &unlinked - &left_out;
        let tables = counted(compared as u64, "table");
        let proviso = if steps.is_empty() { steps } else { format!(", once you {steps}") };
        let mut summary = match &position {
            Some(position) => format!(
                "Safe to switch as of the source's position {position}{proviso}: the rows and structure of {tables} match, and replication is running"
            ),
            None => format!(
                "Safe to switch as of {}, if nothing has written to the source since: the rows and structure of {tables} match, and no replication was found",
                started_at.format("%F %T UTC")
            ),
        };
        if position.is_some() && !unlinked.is_empty() {
            summary += &format!(". Equal now, but not replicated: {}", listed(&unlinked));
        }
        if !left_out.is_empty() {
            summary += &format!(". Not compared: {}", listed(&left_out));
        }
        let options = narrowing_options(&judgment.evidence);
        if !options.is_empty() {
            let noun = if options.len() == 1 { "option" } else { "options" };
            let quoted = Vec::from_iter(options).join(", ");
            summary += &format!(". This holds only under the {noun} {quoted}");
        }
        Self { status, safe: true, position, summary: format!("{summary}. {NEVER_COMPARED}") }
    }
}

impl VerdictRow for (Status, Record) {
    fn status(&self) -> Status {
        self.0
    }

    fn text(&self, column: &str) -> Option<String> {
        self.1.get(column).cloned()
    }
}

/// What stands in the way, each as a clause.
fn obstacles(rows: &[impl VerdictRow]) -> Vec<String> {
    let elsewhere = InAnotherSchema::find(rows);
    let mut tables_by_fault = BTreeMap::<(u8, String), BTreeSet<String>>::new();
    for row in rows.iter().filter(|row| row.status() > Status::Pass) {
        if elsewhere.as_ref().is_some_and(|elsewhere| elsewhere.tables.contains(&row.table())) {
            continue;
        }
        let has = |column| row.text(column).is_some();
        let (rank, fault) = match row.status() {
            _ if row.is("replication") && has("duration_ms") => {
                let summary = row.text("summary").unwrap_or_default();
                let mut problem = summary.trim_end_matches('.').to_owned();
                if let Some(first) = problem.get_mut(..1) {
                    first.make_ascii_lowercase();
                }
                (0, format!("{problem}, for"))
            }
            Status::Error => (6, "could not check".into()),
            _ if !has("target_table") => (1, "the target lacks".into()),
            _ if !has("source_table") => (2, "only the target has".into()),
            _ if row.is("structure") => (4, "structure differs in".into()),
            _ if row.is("schema") => (5, "columns differ in".into()),
            _ => (3, "rows differ in".into()),
        };
        tables_by_fault.entry((rank, fault)).or_default().insert(row.table());
    }
    let of_links = tables_by_fault.keys().filter(|(rank, _)| *rank == 0).count();
    let faults =
        tables_by_fault.iter().map(|((_, fault), tables)| format!("{fault} {}", listed(tables)));
    let faults = faults.skip(of_links.saturating_sub(MAX_NAMED));
    elsewhere.iter().map(InAnotherSchema::clause).chain(faults).collect()
}

/// The tables that the target has in another schema than the source, as pgloader leaves them.
pub struct InAnotherSchema {
    schema: String,
    /// Their labels on both sides.
    tables: BTreeSet<String>,
}

impl InAnotherSchema {
    pub fn find(rows: &[impl VerdictRow]) -> Option<Self> {
        let only_in = |side: &str, other: &str| -> BTreeMap<String, String> {
            let lone = rows.iter().filter(|row| row.text(other).is_none());
            let label = |label: String| Some((names::split(&label).pop()?.to_lowercase(), label));
            lone.filter_map(|row| label(row.text(side)?)).collect()
        };
        let lost = only_in("source_table", "target_table");
        let mut found: Option<Self> = None;
        for (name, stray) in only_in("target_table", "source_table") {
            let (Some(original), [_, schema, _]) = (lost.get(&name), &names::split(&stray)[..])
            else {
                continue;
            };
            let found = found
                .get_or_insert_with(|| Self { schema: schema.clone(), tables: BTreeSet::new() });
            if found.schema == *schema {
                found.tables.extend([original.clone(), stray]);
            }
        }
        found
    }

    pub fn clause(&self) -> String {
        let tables = counted(self.tables.len() as u64 / 2, "table");
        let schema = &self.schema;
        format!(
            "the target has {tables} in another schema, \"{schema}\", so name a schema after each URL, as in: URL SCHEMA URL {schema}"
        )
    }
}

/// The items that the checks have in one of their lists, in order and without repeats.
fn each_once(checks: &[Evidence], list: fn(&Evidence) -> &Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    checks.iter().flat_map(list).filter(|item| seen.insert(*item)).cloned().collect()
}

/// Their names in quotes, and not as flags, since the console and the API have none.
fn narrowing_options(checks: &[Evidence]) -> BTreeSet<String> {
    let of_check = |check: &Evidence| {
        let options: BTreeMap<String, Value> =
            serde_json::from_str(&check.options).unwrap_or_default();
        options.into_keys()
    };
    let narrowing =
        checks.iter().flat_map(of_check).filter(|name| !HARMLESS_OPTIONS.contains(&&**name));
    narrowing.map(|name| format!("\"{name}\"")).collect()
}

fn listed(tables: &BTreeSet<String>) -> String {
    let named = tables.iter().take(MAX_NAMED).cloned().collect::<Vec<_>>().join(", ");
    match tables.len().saturating_sub(MAX_NAMED) {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}
