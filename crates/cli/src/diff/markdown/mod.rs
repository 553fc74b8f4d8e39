//! The report as a comment for a pull request: the verdict, a line for each table, and then the
//! findings and first differences of those that did not pass.
//!
//! Invariant: it fits GitHub's limit, and says what it leaves out. The worst tables come first.

mod entry;
mod text;

use concord_engine::cutover::Conclusion;
use concord_report::{Judgment, Status};

use self::entry::Entry;
use super::dbt::Review;
use super::scope::Scope;
use super::{CheckRow, Comparison};
use crate::output::text::{counted, escape, grouped, wrap};

/// GitHub takes 65,536 characters. The rest is for what a workflow adds, such as a link to its log.
const MAX_BYTES: usize = 64_000;
const MAX_TABLE_BYTES: usize = 30_000;
/// For each of the blocks before and after the tables.
const MAX_BLOCK_BYTES: usize = 4_000;
/// Where many tables differ, this much is said of each of the first, and not a line of all.
const MIN_DETAIL_BYTES: usize = 2_000;
/// Room for the sentence that says how many tables are not shown in detail.
const ENDING_BYTES: usize = 150;
/// About what GitHub shows of a line of code without scrolling.
const WIDTH: usize = 100;

/// What a comment is made from.
struct Comment<'a> {
    status: Status,
    /// It holds no text of a user's.
    headline: String,
    /// What the entries are: `table` or `model`.
    noun: &'static str,
    /// Sentences about the whole.
    remarks: &'a [String],
    entries: Vec<Entry>,
    scope: Scope,
}

pub fn render_tables(comparison: &Comparison) -> String {
    let headline = match comparison.status {
        Status::Pass => "The rows match",
        Status::Fail => "The tables differ",
        Status::Error => "The tables could not be checked",
        Status::Skipped => "Nothing was compared",
    };
    let comment = Comment {
        status: comparison.status,
        headline: headline.into(),
        noun: "table",
        remarks: &[],
        entries: vec![Entry::from_comparison(comparison)],
        scope: Scope::new(std::slice::from_ref(&comparison.evidence)),
    };
    comment.render()
}

pub fn render_databases(
    results: &[CheckRow],
    judgment: &Judgment,
    cutover: Option<&Conclusion>,
) -> String {
    let entries = Entry::from_results(results, judgment);
    let mut remarks = Vec::from_iter(cutover.map(|conclusion| conclusion.summary.clone()));
    if !judgment.views_left_out.is_empty() {
        remarks.push(format!("Views that were left out: {}.", judgment.views_left_out.join(", ")));
    }
    let comment = Comment {
        status: cutover.map_or(judgment.status, |conclusion| conclusion.status),
        headline: headline(&entries, "table"),
        noun: "table",
        remarks: &remarks,
        entries,
        scope: Scope::new(&judgment.evidence),
    };
    comment.render()
}

pub fn render_models(review: &Review) -> String {
    let mut entries = Entry::from_results(&review.results, &review.judgment);
    for entry in &mut entries {
        if let Some(model) = review.models.iter().find(|model| model.tables == entry.tables) {
            entry.name_model(model);
        }
    }
    let comment = Comment {
        status: review.judgment.status,
        headline: headline(&entries, "model"),
        noun: "model",
        remarks: &review.notes,
        entries,
        scope: Scope::new(&review.judgment.evidence),
    };
    comment.render()
}

/// `3 models: 1 differs, 2 match`
fn headline(entries: &[Entry], noun: &str) -> String {
    let clause = |(status, of_one, of_many): (Status, &str, &str)| match entries
        .iter()
        .filter(|entry| entry.status == status)
        .count()
    {
        0 => None,
        1 => Some(format!("1 {of_one}")),
        count => Some(format!("{} {of_many}", grouped(count as u64))),
    };
    let clauses = [
        (Status::Error, "could not be checked", "could not be checked"),
        (Status::Fail, "differs", "differ"),
        (Status::Pass, "matches", "match"),
        (Status::Skipped, "was not compared", "were not compared"),
    ];
    let clauses: Vec<_> = clauses.into_iter().filter_map(clause).collect();
    match entries.len() {
        0 => "Nothing was compared".into(),
        all => format!("{}: {}", counted(all as u64, noun), clauses.join(", ")),
    }
}

fn sign(status: Status) -> &'static str {
    match status {
        Status::Pass => "✅",
        Status::Fail => "❌",
        Status::Error => "⚠️",
        Status::Skipped => "➖",
    }
}

impl Comment<'_> {
    fn render(mut self) -> String {
        self.entries.sort_by_key(|entry| (rank(entry.status), entry.is_downstream));
        let status = self.status.name().to_uppercase();
        let mut comment = format!("### {} {status} · {}\n", sign(self.status), self.headline);
        comment += &self.table();
        let remarks = self.remarks.iter().map(|remark| wrap("  ", &escape(remark), Some(WIDTH)));
        comment += &text::block(&remarks.collect::<String>(), MAX_BLOCK_BYTES);

        let (passed, others): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|entry| entry.status == Status::Pass);
        let notes: String = passed.iter().map(|entry| entry.titled_notes()).collect();
        let footer = text::folded("Notes on what matches", &notes, MAX_BLOCK_BYTES)
            + &text::folded("Compared", &self.scope.render(Some(WIDTH)), MAX_BLOCK_BYTES);
        for (index, entry) in others.iter().enumerate() {
            let room = MAX_BYTES.saturating_sub(comment.len() + footer.len() + ENDING_BYTES);
            let left = others.len() - index;
            if room < MIN_DETAIL_BYTES {
                let rest = counted(left as u64, self.noun);
                comment += &format!("\nThere is no room for the details of another {rest}.\n");
                break;
            }
            comment += &entry.details((room / left).max(MIN_DETAIL_BYTES));
        }
        comment + &footer
    }

    fn table(&self) -> String {
        if self.entries.is_empty() {
            return String::new();
        }
        let title = self.noun[..1].to_uppercase() + &self.noun[1..];
        let mut table = format!("\n| {title} {}", entry::HEADER);
        for (index, entry) in self.entries.iter().enumerate() {
            let row = entry.row();
            if table.len() + row.len() > MAX_TABLE_BYTES {
                let rest = headline(&self.entries[index..], self.noun);
                return format!("{table}\nThere is no room to list another {rest}.\n");
            }
            table += &row;
        }
        table
    }
}

/// What was not compared needs a reader's eye more than what matches.
fn rank(status: Status) -> u8 {
    match status {
        Status::Error => 0,
        Status::Fail => 1,
        Status::Skipped => 2,
        Status::Pass => 3,
    }
}
