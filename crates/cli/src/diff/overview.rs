//! The report on many tables: how many are in each state, then those that need a look.

use std::collections::BTreeMap;
use std::time::Duration;

use concord_error::{Result, error};
use concord_report::{Finding, Judgment, Status};

use super::CheckRow;
use super::cutover::{InAnotherSchema, VerdictRow};
use super::report::{finding, heading, notes, seconds};
use super::scope::Scope;
use crate::output::table::grid;
use crate::output::text::{BOLD, CODE, DIM, counted, escape, grouped, paint, wrap};
use crate::status;

/// Consistent tables are named only when there are at most this many.
const MAX_CONSISTENT_NAMED: usize = 20;

/// A table's further findings are given only by their columns and causes.
const MAX_FINDINGS: usize = 5;

const NO_STRUCTURE: &str = "Structure was not compared: keys, indexes, constraints, defaults, \
    sequences and views.";

/// The name of each state's count in JSON.
const STATES: [(&str, Status); 4] = [
    ("consistent", Status::Pass),
    ("inconsistent", Status::Fail),
    ("failed", Status::Error),
    ("unreconciled", Status::Skipped),
];

/// The columns that count rows which are neither equal nor a difference, and their titles.
const SET_ASIDE: [(&str, &str); 4] = [
    ("tolerated", ">tolerated"),
    ("accepted", ">accepted"),
    ("in_flight", ">in flight"),
    ("unsettled", ">unsettled"),
];

/// The results of many tables, grouped by table.
pub struct Overview<'a> {
    /// The status of the whole.
    pub status: Status,
    pub scope: Scope,
    pub views_left_out: Vec<String>,
    /// Whether the same command would take `--cutover`.
    pub may_cut_over: bool,
    elsewhere: Option<InAnotherSchema>,
    /// The findings of each pair of tables, by its source and its target.
    pub findings: BTreeMap<[String; 2], Vec<Finding>>,
    /// The checks of each pair of tables, by its name.
    tables: BTreeMap<String, Vec<&'a CheckRow>>,
}

impl<'a> Overview<'a> {
    /// Groups the rows of `reconcile_all`.
    pub fn new(results: &'a [CheckRow], judgment: &Judgment) -> Result<Self> {
        let mut tables = BTreeMap::<_, Vec<_>>::new();
        for row in results {
            let names = ["source_table", "target_table"].map(|column| row.record.text(column));
            let name = names.into_iter().flatten().collect::<Vec<_>>().join(" → ");
            tables.entry(name).or_default().push(row);
        }
        if tables.is_empty() {
            return Err(error!(UndefinedTable, "there are no tables to compare"));
        }
        let mut findings = BTreeMap::new();
        for check in judgment.evidence.iter().filter(|check| check.check_name == "content") {
            let names = [check.source_table.clone(), check.target_table.clone()];
            findings.insert(names, check.findings.clone());
        }
        Ok(Self {
            views_left_out: judgment.views_left_out.clone(),
            may_cut_over: false,
            findings,
            status: judgment.status,
            scope: Scope::new(&judgment.evidence),
            elsewhere: InAnotherSchema::find(results),
            tables,
        })
    }

    pub fn total(&self) -> u64 {
        self.tables.len() as u64
    }

    pub fn counts(&self) -> [(&'static str, Status, u64); 4] {
        STATES.map(|(label, status)| (label, status, self.in_state(status).count() as u64))
    }

    pub fn render(&self, duration: Duration, room: Option<usize>) -> String {
        let consistent = self.in_state(Status::Pass).count();
        // A view or a sequence has only that check.
        let is_no_table = |checks: &Vec<&CheckRow>| checks.iter().all(|row| row.is("structure"));
        let noun = if self.tables.values().any(is_no_table) { "object" } else { "table" };
        let (part, all) = (grouped(consistent as u64), counted(self.total(), noun));
        let headline = paint(BOLD, &format!("{part} of {all} passed"));
        let mut text =
            format!("{}  {headline}  {}\n\n", status::badge(self.status), seconds(duration));

        let mut counts = vec![grouped(self.total())];
        counts.extend(self.counts().map(|(_, status, count)| {
            paint(if count > 0 { status::style(status).bold() } else { DIM }, &grouped(count))
        }));
        let titles = [">total", ">pass", ">fail", ">error", ">skipped"];
        text += &grid(&titles, &[counts]);

        for (title, state) in [
            ("Fail", Status::Fail),
            ("Error: could not be checked", Status::Error),
            ("Skipped", Status::Skipped),
        ] {
            let tables = self.in_state(state).map(|(name, checks)| {
                table(name, checks, state, room) + &findings(self.findings_of(checks), room)
            });
            text += &heading(title, tables.collect());
        }
        if consistent <= MAX_CONSISTENT_NAMED {
            let rows = self.in_state(Status::Pass).map(|(name, checks)| {
                let rows = checks.iter().find_map(|row| row.record.count("source_rows"));
                vec![escape(name), rows.map(grouped).unwrap_or_default()]
            });
            let rows: Vec<_> = rows.collect();
            text += &heading("Pass", grid(&["tables", ">rows"], &rows));
        }
        text += &heading("Rows that were set aside", self.set_aside());
        text += &heading("Views that were left out", self.views(room));
        text += &heading("Compared", self.scope.render(room));
        let mut checks =
            self.tables.values().flatten().filter_map(|row| row.record.text("check_name"));
        if !checks.any(|check| check == "structure") {
            let advice = if self.may_cut_over { " --cutover does that." } else { "" };
            text += &format!("\n{}", wrap("", &format!("{NO_STRUCTURE}{advice}"), room));
        }
        text += &heading("Notes", self.notes(room));
        if let Some(elsewhere) = &self.elsewhere {
            text += &heading(
                "Next",
                wrap("  ", &escape(&format!("It seems that {}", elsewhere.clause())), room),
            );
        } else if self
            .in_state(Status::Fail)
            .flat_map(|(_, checks)| checks)
            .any(|row| row.status == Status::Fail && !row.is("structure") && !row.is("replication"))
        {
            let command = paint(CODE, "concord diff URL TABLE URL TABLE");
            let advice = format!("For the rows and the hints, name one table: {command}");
            text += &heading("Next", wrap("  ", &advice, room));
        }
        text
    }

    fn findings_of(&self, checks: &[&CheckRow]) -> &[Finding] {
        let name =
            |column| checks.first().and_then(|row| row.record.text(column)).unwrap_or_default();
        self.findings.get(&["source_table", "target_table"].map(name)).map_or(&[], Vec::as_slice)
    }

    fn views(&self, room: Option<usize>) -> String {
        if self.views_left_out.is_empty() {
            return String::new();
        }
        let advice = format!(
            "To compare their rows too, name them in --tables, or give {}",
            paint(CODE, "--tables '*'")
        );
        wrap("  ", &escape(&self.views_left_out.join(", ")), room) + &wrap("  ", &advice, room)
    }

    fn set_aside(&self) -> String {
        let row = |(name, checks): (&String, &Vec<&CheckRow>)| {
            // The checks of one table count the same rows.
            let counts = SET_ASIDE
                .map(|(column, _)| checks.iter().filter_map(|row| row.record.count(column)).max())
                .map(|count| count.filter(|count| *count > 0));
            let cells = counts.map(|count| count.map(grouped).unwrap_or_default());
            counts.iter().any(Option::is_some).then(|| [&[escape(name)][..], &cells].concat())
        };
        let titles = [&["tables"][..], &SET_ASIDE.map(|(_, title)| title)].concat();
        grid(&titles, &self.tables.iter().filter_map(row).collect::<Vec<_>>())
    }

    /// The notes of each table. Tables that have the same notes are named together.
    fn notes(&self, room: Option<usize>) -> String {
        let mut by_notes = BTreeMap::<String, Vec<&str>>::new();
        for (name, checks) in &self.tables {
            let notes = notes(checks.iter().map(|row| &row.record), room);
            by_notes.entry(notes).or_default().push(name);
        }
        let mut all: Vec<_> = by_notes.into_iter().filter(|(notes, _)| !notes.is_empty()).collect();
        all.sort_by_key(|(_, names)| names[0]);
        let part = |(notes, names): (String, Vec<&str>)| {
            wrap("  ", &escape(&names.join(", ")), room) + &notes
        };
        all.into_iter().map(part).collect()
    }

    fn in_state(&self, state: Status) -> impl Iterator<Item = (&String, &Vec<&'a CheckRow>)> {
        let is_in_state =
            move |checks: &[&CheckRow]| checks.iter().map(|row| row.status).max() == Some(state);
        self.tables.iter().filter(move |(_, checks)| is_in_state(checks))
    }
}

fn table(name: &str, checks: &[&CheckRow], state: Status, room: Option<usize>) -> String {
    let mut text = format!("  {}\n", paint(status::style(state), &escape(name)));
    let mut said = Vec::new();
    for CheckRow { record, .. } in
        checks.iter().filter(|row| row.status > Status::Pass || row.status == state)
    {
        // A table that is missing, or that cannot be read, has the same reason for each check.
        let summary = escape(&record.text("summary").unwrap_or_default());
        if !said.contains(&summary) {
            let check = escape(&record.text("check_name").unwrap_or_default());
            text += &wrap(&format!("    {} ", paint(DIM, &format!("{check:10}"))), &summary, room);
            said.push(summary);
        }
    }
    text
}

/// The largest findings of a table, and then the columns and causes of the rest.
fn findings(findings: &[Finding], room: Option<usize>) -> String {
    let (largest, rest) = findings.split_at(findings.len().min(MAX_FINDINGS));
    let cause = |finding: &Finding| match finding.cause.as_deref() {
        None | Some("other") => String::new(),
        Some(cause) => format!(" ({cause})"),
    };
    let mut text: String =
        largest.iter().map(|each| finding("      ", each, &cause(each), room)).collect();
    let mut others = Vec::new();
    for each in rest {
        let subject = each.column_name.clone().unwrap_or_else(|| format!("{} rows", each.kind));
        let other = subject + &cause(each);
        if !others.contains(&other) {
            others.push(other);
        }
    }
    if !others.is_empty() {
        text += &wrap("        ", &escape(&format!("and also {}", others.join(", "))), room);
    }
    text
}
