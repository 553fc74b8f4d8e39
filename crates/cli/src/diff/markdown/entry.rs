//! What a comment says of one pair of tables: its row in the table, and its details.

use std::collections::BTreeMap;

use concord_report::{Evidence, Judgment, Status};

use super::text::{self, code};
use super::{WIDTH, sign};
use crate::diff::dbt::{Change, Model, Outcome};
use crate::diff::{CheckRow, Comparison, report};
use crate::output::text::{escape, grouped, wrap};

/// The titles of the table after the first, and the line beneath them.
pub const HEADER: &str = "| Result | Source rows | Target rows | Missing | Extra | Changed | Columns |\n\
    |---|---|--:|--:|--:|--:|--:|---|\n";
const COUNTS: [&str; 5] = ["source_rows", "target_rows", "missing", "extra", "changed"];
const SET_ASIDE: [&str; 4] = ["tolerated", "accepted", "in_flight", "unsettled"];
const MAX_COLUMNS_NAMED: usize = 8;

/// One pair of tables. `name`, `result` and `columns` are Markdown, and the other texts are parts
/// of the text report.
#[derive(Default)]
pub struct Entry {
    pub tables: [Option<String>; 2],
    pub status: Status,
    pub is_downstream: bool,
    name: String,
    result: &'static str,
    counts: [Option<u64>; 5],
    set_aside: [Option<u64>; 4],
    columns: String,
    summary: String,
    findings: String,
    differences: String,
    notes: String,
}

impl Entry {
    pub fn from_comparison(comparison: &Comparison) -> Self {
        let evidence = &comparison.evidence;
        let tables = [&evidence.source_table, &evidence.target_table].map(|t| Some(t.clone()));
        let summary = [
            sentence(&comparison.headline()),
            report::heading("Schema differences", report::schema(&comparison.schema)),
            report::heading("Groups that did not pass", report::groups(comparison)),
        ];
        Self {
            counts: COUNTS.map(|column| comparison.total(column)),
            set_aside: SET_ASIDE.map(|column| comparison.total(column)),
            columns: columns(evidence, &[]),
            summary: summary.concat(),
            notes: report::notes(comparison.records(), Some(WIDTH)),
            ..Self::new(tables, comparison.status, Some(evidence))
        }
    }

    /// One for each pair of tables among the rows of `reconcile_all`.
    pub fn from_results(results: &[CheckRow], judgment: &Judgment) -> Vec<Self> {
        let mut by_tables = BTreeMap::<_, Vec<_>>::new();
        for row in results {
            by_tables.entry(row.tables()).or_default().push(row);
        }
        let entry = |(tables, rows): ([Option<String>; 2], Vec<&CheckRow>)| {
            let [schema, evidence] = ["schema", "content"].map(|name| {
                judgment.evidence.iter().find(|check| {
                    let names = [Some(&check.source_table), Some(&check.target_table)];
                    check.check_name == name && names == tables.each_ref().map(Option::as_ref)
                })
            });
            let unlike = schema.map_or(&[][..], |schema| &schema.unlike_columns[..]);
            let status = rows.iter().map(|row| row.status).max().unwrap_or_default();
            // The checks of one table count the same rows.
            let count = |column| rows.iter().filter_map(|row| row.record.count(column)).max();
            let telling =
                rows.iter().filter(|row| row.status > Status::Pass || row.status == status);
            let mut summaries: Vec<_> =
                telling.filter_map(|row| row.record.text("summary")).collect();
            summaries.dedup();
            Self {
                counts: COUNTS.map(count),
                set_aside: SET_ASIDE.map(count),
                columns: columns(evidence.unwrap_or(&Evidence::default()), unlike),
                summary: summaries.iter().map(|summary| sentence(summary)).collect(),
                notes: report::notes(rows.iter().map(|row| &row.record), Some(WIDTH)),
                ..Self::new(tables, status, evidence)
            }
        };
        by_tables.into_iter().map(entry).collect()
    }

    fn new(tables: [Option<String>; 2], status: Status, evidence: Option<&Evidence>) -> Self {
        let names: Vec<_> = tables.iter().flatten().map(|table| code(table)).collect();
        let result = match (status, &tables) {
            (Status::Pass, _) => "matches",
            (Status::Fail, [_, None]) => "only in the source",
            (Status::Fail, [None, _]) => "only in the target",
            (Status::Fail, _) => "differs",
            (Status::Error, _) => "could not be checked",
            (Status::Skipped, _) => "not compared",
        };
        let entry = Self { tables, status, name: names.join(" → "), result, ..Self::default() };
        let Some(evidence) = evidence else { return entry };
        Self {
            findings: report::findings(&evidence.findings, Some(WIDTH)),
            differences: report::differences(evidence, WIDTH),
            ..entry
        }
    }

    /// Has it go by the name of a dbt model, and no longer by its tables'.
    pub fn name_model(&mut self, model: &Model) {
        self.name = code(&model.name);
        self.is_downstream = model.change == Some(Change::Downstream);
        if self.is_downstream {
            self.name += " (downstream)";
        }
        match model.outcome {
            Outcome::Compared => {
                let tables: Vec<_> = self.tables.iter().flatten().map(String::as_str).collect();
                self.summary.insert_str(0, &sentence(&tables.join(" → ")));
            }
            Outcome::New => self.result = "new",
            Outcome::Removed => self.result = "removed",
            Outcome::NotBuilt => self.result = "not built",
            Outcome::NotCompared => {}
        }
    }

    pub fn row(&self) -> String {
        let mut result = format!("{} {}", sign(self.status), self.result);
        for (column, count) in SET_ASIDE.iter().zip(self.set_aside) {
            if let Some(count @ 1..) = count {
                result += &format!(", {} {}", grouped(count), column.replace('_', " "));
            }
        }
        let mut cells = vec![self.name.clone(), result];
        cells.extend(self.counts.map(|count| count.map(grouped).unwrap_or_default()));
        cells.push(self.columns.clone());
        text::row(&cells)
    }

    /// A section of at most `room` bytes. The differences get what the other parts leave.
    pub fn details(&self, room: usize) -> String {
        let mut section = format!("\n#### {}\n", self.name);
        let account = format!("{}\n{}", self.summary, self.findings);
        section += &text::block(&account, room.saturating_sub(section.len()));
        let notes = text::folded("Notes", &self.notes, room.saturating_sub(section.len()));
        let room = room.saturating_sub(section.len() + notes.len());
        section + &text::folded("First differences", &self.differences, room) + &notes
    }

    /// The notes under the names of the tables, as a part of the text report.
    pub fn titled_notes(&self) -> String {
        let tables: Vec<_> = self.tables.iter().flatten().map(String::as_str).collect();
        match self.notes.is_empty() {
            true => String::new(),
            false => sentence(&tables.join(" → ")) + &self.notes,
        }
    }
}

fn sentence(text: &str) -> String {
    wrap("  ", &escape(text), Some(WIDTH))
}

/// The columns in which rows differ or the schemas are `unlike`, and those that were not compared.
fn columns(evidence: &Evidence, unlike: &[String]) -> String {
    let differing = evidence.findings.iter().filter_map(|finding| finding.column_name.as_ref());
    let left_out = evidence.columns_left_out.iter().flatten().filter(|name| !unlike.contains(name));
    let parts = [("", listed(differing.chain(unlike))), ("not compared: ", listed(left_out))];
    let parts = parts.iter().filter(|(_, names)| !names.is_empty());
    parts.map(|(label, names)| format!("{label}{names}")).collect::<Vec<_>>().join("; ")
}

/// Each name once.
fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let mut distinct = Vec::new();
    for name in names {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    let named: Vec<_> = distinct.iter().take(MAX_COLUMNS_NAMED).map(|name| code(name)).collect();
    match distinct.len() - named.len() {
        0 => named.join(", "),
        rest => format!("{} and {rest} more", named.join(", ")),
    }
}
