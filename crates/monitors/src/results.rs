//! Turns what the judge says of a check's query into the results that the history keeps.
//!
//! Invariant: no status is decided here, and the worst of the results is the judge's status or an
//! error.

use std::collections::{BTreeMap, BTreeSet};

use concord_error::{Error, Result};
use concord_report::{Difference, Evidence, Judgment, Reason, Record, RowOutcome, Status};
use concord_store::history::{CheckResult, TablePair, Watermark, WatermarkMove};
use serde_json::json;

use crate::Explanation;
use crate::monitor::not_a_check;
use crate::watermarks::{self, Saved, may_speak_for, table_pair, watermark_at};

/// How many of a check's passing rows are kept, and how many of its others.
const MAX_RESULTS: usize = 10_000;
/// How many bytes are kept of each: passing rows, other rows, and the rows of a query over
/// differences.
const MAX_KEPT_BYTES: usize = 32 << 20;

/// Collects the results of one check, in bounded memory.
pub struct ResultCollector {
    check: String,
    differences_to_keep: usize,
    /// One for each row that has a status.
    results: Vec<CheckResult>,
    passes: Tally,
    others: Tally,
    /// The number of rows beyond the limit, by status.
    left_out: BTreeMap<Status, i64>,
    /// The first rows of a query over differences.
    differences: Vec<Difference>,
    difference_bytes: usize,
    /// The results that are about a query as a whole.
    conclusions: Vec<CheckResult>,
    evidence: Vec<Evidence>,
    notices: Vec<String>,
    ended_in_error: bool,
}

/// How much has been kept of one kind of result.
#[derive(Default)]
struct Tally {
    results: usize,
    bytes: usize,
}

impl ResultCollector {
    pub(crate) fn new(check: &str, differences_to_keep: usize) -> Self {
        Self {
            check: check.into(),
            differences_to_keep,
            results: Vec::new(),
            passes: Tally::default(),
            others: Tally::default(),
            left_out: BTreeMap::new(),
            differences: Vec::new(),
            difference_bytes: 0,
            conclusions: Vec::new(),
            evidence: Vec::new(),
            notices: Vec::new(),
            ended_in_error: false,
        }
    }

    /// Takes a row of a query. `record` is called only if the row's cells are needed.
    pub fn add_row(
        &mut self,
        outcome: &RowOutcome,
        record: impl FnOnce() -> Result<Record>,
    ) -> Result<()> {
        match outcome {
            RowOutcome::Check(status) => {
                self.add_result(result_from_row(&self.check, *status, record()?));
            }
            RowOutcome::UnknownStatus(error) => self.add_result(CheckResult {
                summary: Some(error.message.clone()),
                notes: error.hint.clone(),
                ..result_from_row(&self.check, Status::from_error(error), record()?)
            }),
            RowOutcome::Difference
                if self.differences.len() < self.differences_to_keep
                    && self.difference_bytes < MAX_KEPT_BYTES =>
            {
                let difference = difference_from_row(record()?).shortened();
                self.difference_bytes += difference.bytes();
                self.differences.push(difference);
            }
            RowOutcome::Difference => {}
        }
        Ok(())
    }

    /// Takes the judgment of the query whose rows came before.
    pub fn conclude(&mut self, judgment: Judgment) {
        let conclusion = self.conclusion(&judgment);
        self.conclusions.extend(conclusion);
        self.ended_in_error |= matches!(judgment.reason, Reason::Error(_));
        self.evidence.extend(judgment.evidence);
    }

    /// Takes notices, which become notes of the first result.
    pub fn add_notices(&mut self, notices: impl IntoIterator<Item = String>) {
        self.notices.extend(notices);
    }

    /// The results to save, and the watermarks that move with them.
    pub(crate) fn finish(
        mut self,
        saved: &Saved,
        duration_ms: i64,
    ) -> (Vec<CheckResult>, Vec<WatermarkMove>) {
        for (status, count) in &self.left_out {
            let summary = format!("{count} more rows have this status.");
            self.results.push(CheckResult::new(&self.check, *status, summary));
        }
        self.results.append(&mut self.conclusions);
        let moves = match watermarks::moves(&self.evidence, &self.results, saved) {
            Ok(_) if self.ended_in_error => Vec::new(),
            Ok(moves) => moves,
            Err(error) => {
                self.results.push(self.result_from_error(&error));
                Vec::new()
            }
        };
        self.attach_evidence(saved);
        for result in &mut self.results {
            result.duration_ms.get_or_insert(duration_ms);
        }
        if !self.notices.is_empty()
            && let Some(first) = self.results.first_mut()
        {
            let notes: Vec<_> = first.notes.take().into_iter().chain(self.notices).collect();
            first.notes = Some(notes.join("\n"));
        }
        (self.results, moves)
    }

    fn add_result(&mut self, result: CheckResult) {
        let is_pass = result.status == Status::Pass;
        let alike = if is_pass { &mut self.passes } else { &mut self.others };
        if alike.results < MAX_RESULTS && alike.bytes < MAX_KEPT_BYTES {
            let texts = [&result.summary, &result.notes, &result.group_key, &result.details];
            alike.bytes += texts.into_iter().flatten().map(String::len).sum::<usize>();
            alike.results += 1;
            self.results.push(result);
        } else {
            *self.left_out.entry(result.status).or_default() += 1;
        }
    }

    /// The result for a query as a whole, unless its rows say it all.
    fn conclusion(&mut self, judgment: &Judgment) -> Option<CheckResult> {
        let listed = std::mem::take(&mut self.differences);
        let with_summary = |summary: &str| CheckResult::new(&self.check, judgment.status, summary);
        let with_differences = |summary: &str, count: u64, kept: Vec<Difference>| {
            let (source_table, target_table) = match &judgment.evidence[..] {
                [only] => Some(table_pair(only)).unzip(),
                _ => (None, None),
            };
            CheckResult {
                source_table,
                target_table,
                differences: count.try_into().ok(),
                more_differences: count > kept.len() as u64,
                kept,
                lists_query_rows: count > 0,
                ..with_summary(summary)
            }
        };
        let mut result = match &judgment.reason {
            Reason::Statuses => return None,
            Reason::NotACheck => self.result_from_error(&not_a_check()),
            Reason::NoRows => with_summary("The query gave no rows."),
            Reason::NotCompared => with_summary("The query compared no rows."),
            Reason::NoDifferences => with_differences("No differences.", 0, Vec::new()),
            Reason::Differences(1) => with_differences("1 row of differences.", 1, listed),
            Reason::Differences(count) => {
                with_differences(&format!("{count} rows of differences."), *count, listed)
            }
            Reason::AssertionHolds => with_summary("The assertion holds."),
            Reason::Error(error) => self.result_from_error(error),
        };
        result.more_differences |= judgment.evidence.iter().any(|each| each.is_cut_short);
        Some(result)
    }

    fn result_from_error(&self, error: &Error) -> CheckResult {
        let notes: Vec<&str> = error.detail.iter().chain(&error.hint).map(String::as_str).collect();
        let notes = (!notes.is_empty()).then(|| notes.join("\n"));
        let status = Status::from_error(error);
        CheckResult { notes, ..CheckResult::new(&self.check, status, &error.message) }
    }

    /// Describes each result by the evidence behind it, and gives each evidence's differences and
    /// their explanation to the first of its worst results.
    fn attach_evidence(&mut self, saved: &Saved) {
        let mut evidence = std::mem::take(&mut self.evidence);
        let tables: Vec<TablePair> = evidence.iter().map(table_pair).collect();
        let mut holders: Vec<Option<(Status, usize)>> = vec![None; evidence.len()];
        for (place, result) in self.results.iter_mut().enumerate() {
            // A query may give its rows a `check_name` that no check has.
            let is_renamed = evidence.iter().all(|each| each.check_name != result.check_name);
            let is_behind = |index: &usize| {
                may_speak_for(result, &tables[*index])
                    && (is_renamed || evidence[*index].check_name == result.check_name)
            };
            let behind: Vec<usize> = (0..evidence.len()).filter(is_behind).collect();
            // A result that lists the rows of its query has its differences already. It takes the
            // explanation of the list, but not that of another call in the query.
            let is_of_one_list =
                matches!(behind[..], [only] if evidence[only].differences.is_empty());
            if result.kept.is_empty() || is_of_one_list {
                for index in &behind {
                    if holders[*index].is_none_or(|(status, _)| status < result.status) {
                        holders[*index] = Some((result.status, place));
                    }
                }
            }
            describe(result, &behind.iter().map(|i| &evidence[*i]).collect::<Vec<_>>(), saved);
        }
        let mut explained_bytes = 0;
        for (each, holder) in evidence.iter_mut().zip(holders) {
            let Some((_, place)) = holder else { continue };
            let result = &mut self.results[place];
            let explanation =
                Explanation::take_from(each).into_saved(self.differences_to_keep, explained_bytes);
            explained_bytes += explanation.as_ref().map_or(0, String::len);
            result.explanations.extend(explanation);
            result.kept.append(&mut each.differences);
            result.more_differences |=
                each.more_differences || result.kept.len() > self.differences_to_keep;
            result.kept.truncate(self.differences_to_keep);
        }
    }
}

/// Adds to a result what the evidence behind it tells.
fn describe(result: &mut CheckResult, behind: &[&Evidence], saved: &Saved) {
    let mut snapshots: Vec<&str> =
        behind.iter().flat_map(|each| &each.snapshots).map(String::as_str).collect();
    snapshots.dedup();
    result.snapshots = (!snapshots.is_empty()).then(|| snapshots.join("\n"));
    [result.source_location, result.target_location] = [0, 1].map(|side| {
        let all = behind.iter().flat_map(|each| &each.locations[side]).map(String::as_str);
        let places = Vec::from_iter(all.collect::<BTreeSet<_>>());
        (!places.is_empty()).then(|| places.join(", "))
    });
    let mut options: Vec<&str> = behind.iter().map(|each| each.options.as_str()).collect();
    options.dedup();
    result.options = match options[..] {
        [] => None,
        [only] => Some(only.into()),
        _ => Some(format!("[{}]", options.join(","))),
    };
    let [only] = behind else { return };
    if result.group_key.is_none() {
        let count = |rows: Option<u64>| rows?.try_into().ok();
        result.source_rows = result.source_rows.or(count(only.source_rows));
        result.target_rows = result.target_rows.or(count(only.target_rows));
    }
    if let Some(to) = only.watermark.as_ref().map(watermark_at) {
        let from = |saved: &Watermark| Watermark { value: saved.value.clone(), ..to.clone() };
        result.window_from = saved.get(&table_pair(only)).map(|saved| from(saved).shown());
        result.window_to = Some(to.shown());
    }
}

/// Sorts the cells of a row into the columns of `concord.results`. The rest go to `details`.
fn result_from_row(check: &str, status: Status, mut record: Record) -> CheckResult {
    // A cell that does not read as a number stays in `details`.
    let mut number = |name: &str| {
        let text = record.get(name)?;
        let rounded_up =
            || text.parse::<f64>().ok().filter(|x| !x.is_nan()).map(|x| x.ceil() as i64);
        text.parse().ok().or_else(rounded_up).inspect(|_| drop(record.remove(name)))
    };
    let mut result = CheckResult {
        status,
        differences: number("differences"),
        source_rows: number("source_rows"),
        target_rows: number("target_rows"),
        missing: number("missing"),
        extra: number("extra"),
        changed: number("changed"),
        duration_ms: number("duration_ms"),
        difference_percent: record.remove("difference_percent").and_then(|text| text.parse().ok()),
        monitor_check: check.into(),
        check_name: record.remove("check_name").unwrap_or_else(|| check.into()),
        source_table: record.remove("source_table"),
        target_table: record.remove("target_table"),
        summary: record.remove("summary"),
        notes: record.remove("notes"),
        group_key: record.remove("group_key"),
        column_name: record.remove("column_name").or_else(|| record.get("source_column").cloned()),
        ..CheckResult::default()
    };
    record.retain(|name, _| !name.eq_ignore_ascii_case("status"));
    result.details = (!record.is_empty()).then(|| json!(record).to_string());
    result
}

fn difference_from_row(mut record: Record) -> Difference {
    let mut difference = Difference {
        kind: record.remove("kind"),
        row_key: record.remove("row_key"),
        column_name: record.remove("column_name"),
        source_value: record.remove("source_value"),
        target_value: record.remove("target_value"),
        cause: record.remove("cause"),
        hint: record.remove("hint"),
        row_values: record.remove("row_values"),
    };
    // The rows of `reconcile_explain`, or of a query over differences, have no key.
    if difference.row_key.is_none() && !record.is_empty() {
        difference.row_key = Some(json!(record).to_string());
    }
    difference
}
