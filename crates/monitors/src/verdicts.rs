//! From the rows and the evidence of a check's query to its results and its watermarks' moves.
//!
//! Invariant: a watermark moves only if a result speaks for its pair of tables, and every result
//! that may speak for that pair allows it.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use concord_error::{Error, ErrorKind, Result, error};
use concord_store::history::{
    CheckResult, Difference, Status, TablePair, Watermark, WatermarkMove,
};
use serde_json::{Value, json};

/// How many of a check's passing rows are kept, and how many of its others.
const MAX_RESULTS: usize = 10_000;

/// The cells of a row that are not NULL, as text, by column.
pub type Record = BTreeMap<String, String>;

/// How a query tells its verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QueryKind {
    /// In a `status` column.
    Verdicts,
    /// Any row is a difference.
    Differences,
    /// It raises an error if `recon_assert` finds a fault.
    Assertion,
}

/// What one built-in check saw of one pair of tables.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    pub check_name: String,
    pub tables: TablePair,
    /// A JSON object.
    pub options: String,
    pub snapshots: Vec<String>,
    pub source_rows: Option<i64>,
    pub target_rows: Option<i64>,
    pub differences: Vec<Difference>,
    pub more_differences: bool,
    /// The end of the window that it read.
    pub window_to: Option<String>,
    pub advances_on_failure: bool,
    /// That end is a value of a masked column.
    pub masks_window: bool,
}

/// Collects what a query gives, in bounded memory.
pub struct Verdicts {
    pub kind: QueryKind,
    pub evidence: Vec<Evidence>,
    pub notices: Vec<String>,
    check: String,
    differences_to_keep: usize,
    rows: i64,
    results: Vec<CheckResult>,
    passes: usize,
    /// The number of rows beyond the limit, by status.
    left_out: BTreeMap<Status, i64>,
    differences: Vec<Difference>,
}

impl Verdicts {
    pub(crate) fn new(check: &str, differences_to_keep: usize) -> Self {
        Self {
            kind: QueryKind::Verdicts,
            evidence: Vec::new(),
            notices: Vec::new(),
            check: check.into(),
            differences_to_keep,
            rows: 0,
            results: Vec::new(),
            passes: 0,
            left_out: BTreeMap::new(),
            differences: Vec::new(),
        }
    }

    /// Takes a row. `record` is called only if more than its count is needed.
    pub fn push(&mut self, record: impl FnOnce() -> Result<Record>) -> Result<()> {
        self.rows += 1;
        match self.kind {
            QueryKind::Verdicts => {
                let result = result_of(&self.check, record()?);
                let is_pass = result.status == Status::Pass;
                let alike = if is_pass { self.passes } else { self.results.len() - self.passes };
                if alike < MAX_RESULTS {
                    self.passes += usize::from(is_pass);
                    self.results.push(result);
                } else {
                    *self.left_out.entry(result.status).or_default() += 1;
                }
            }
            QueryKind::Differences if self.differences.len() < self.differences_to_keep => {
                self.differences.push(difference_of(record()?));
            }
            QueryKind::Differences | QueryKind::Assertion => {}
        }
        Ok(())
    }

    /// Whether the query had a window on these tables over another column than the watermark's.
    pub(crate) fn has_other_window(&self, tables: &TablePair, saved: &Watermark) -> bool {
        let mut windows = self.evidence.iter().filter(|each| each.tables == *tables);
        windows.any(|each| each.watermark().is_some_and(|w| w.window_column != saved.window_column))
    }

    pub(crate) fn finish(
        mut self,
        outcome: Result<()>,
        saved: &HashMap<TablePair, Watermark>,
        duration_ms: i64,
    ) -> (Vec<CheckResult>, Vec<WatermarkMove>) {
        let ending = self.ending(&outcome);
        self.results.extend(ending);
        let moves = self.moves(saved).unwrap_or_else(|error| {
            self.results.push(self.result_of_error(&error));
            Vec::new()
        });
        self.attach_evidence(saved);
        for result in &mut self.results {
            result.duration_ms.get_or_insert(duration_ms);
        }
        if let Some(first) = self.results.first_mut().filter(|_| !self.notices.is_empty()) {
            let notes: Vec<_> = first.notes.take().into_iter().chain(self.notices).collect();
            first.notes = Some(notes.join("\n"));
        }
        (self.results, if outcome.is_ok() { moves } else { Vec::new() })
    }

    /// The results for the query as a whole.
    fn ending(&mut self, outcome: &Result<()>) -> Vec<CheckResult> {
        let (check, rows) = (&self.check, self.rows);
        let left_out = self.left_out.iter().map(|(status, count)| {
            CheckResult::new(check, *status, format!("{count} more rows have this status."))
        });
        let is_cut =
            self.evidence.iter().any(|each| each.check_name == "diff" && each.more_differences);
        let has_failed = match self.kind {
            QueryKind::Differences => rows > 0,
            _ => self.results.len() > self.passes,
        };
        let whole = match (outcome, self.kind) {
            (Err(error), _) => Some(self.result_of_error(error)),
            _ if is_cut && !has_failed => {
                let summary = "max_diffs cut the differences short.";
                Some(CheckResult {
                    more_differences: true,
                    ..CheckResult::new(check, Status::Error, summary)
                })
            }
            (Ok(()), QueryKind::Differences) => {
                let (status, summary) = match rows {
                    0 => (Status::Pass, "No differences.".into()),
                    1 => (Status::Fail, "1 row of differences.".into()),
                    _ => (Status::Fail, format!("{rows} rows of differences.")),
                };
                let tables =
                    if let [only] = &self.evidence[..] { Some(&only.tables) } else { None };
                let (source_table, target_table) = tables.cloned().unzip();
                Some(CheckResult {
                    source_table,
                    target_table,
                    differences: Some(rows),
                    more_differences: is_cut || rows > self.differences.len() as i64,
                    kept: std::mem::take(&mut self.differences),
                    ..CheckResult::new(check, status, summary)
                })
            }
            _ if rows == 0 => {
                Some(CheckResult::new(check, Status::Skipped, "The query gave no rows."))
            }
            (Ok(()), QueryKind::Assertion) => {
                Some(CheckResult::new(check, Status::Pass, "The assertion holds."))
            }
            (Ok(()), QueryKind::Verdicts) => None,
        };
        left_out.chain(whole).collect()
    }

    fn result_of_error(&self, error: &Error) -> CheckResult {
        let is_an_answer = error.kind == ErrorKind::AssertionFailed;
        let status = if is_an_answer { Status::Fail } else { Status::Error };
        let notes: Vec<&str> = error.detail.iter().chain(&error.hint).map(String::as_str).collect();
        let notes = (!notes.is_empty()).then(|| notes.join("\n"));
        CheckResult { notes, ..CheckResult::new(&self.check, status, &error.message) }
    }

    fn moves(&self, saved: &HashMap<TablePair, Watermark>) -> Result<Vec<WatermarkMove>> {
        let mut windows = BTreeMap::<_, (Watermark, bool)>::new();
        for each in &self.evidence {
            let Some(watermark) = each.watermark() else { continue };
            let (least, always) = windows.entry(&each.tables).or_insert((watermark.clone(), true));
            if least.window_column != watermark.window_column {
                let (source, target) = &each.tables;
                return Err(error!(
                    InvalidArgument,
                    "the query has windows on two columns of \"{source}\" and \"{target}\""
                )
                .with_hint("A check has one watermark for a pair of tables. Make it two checks."));
            }
            *always &= each.advances_on_failure;
            let is_masked = least.is_masked || watermark.is_masked;
            // Two calls may have read up to different ends, and only the nearer is covered by both.
            if compare_ends(&watermark.value, &least.value).is_lt() {
                *least = watermark;
            }
            least.is_masked = is_masked;
        }
        let moves = windows.into_iter().filter_map(|(tables, (to, always))| {
            let results = self.results.iter().filter(|result| may_speak_for(result, tables));
            let mut statuses = results.map(|result| result.status).peekable();
            let allows = |status| status == Status::Pass || (always && status == Status::Fail);
            let from = saved.get(tables).map(|saved| saved.value.clone());
            (statuses.peek().is_some() && statuses.all(allows)).then(|| WatermarkMove {
                tables: tables.clone(),
                from,
                to,
            })
        });
        Ok(moves.collect())
    }

    fn attach_evidence(&mut self, saved: &HashMap<TablePair, Watermark>) {
        let mut evidence = std::mem::take(&mut self.evidence);
        // For each evidence, the result that gets its differences: the first of the worst.
        let mut holders: Vec<Option<(Status, usize)>> = vec![None; evidence.len()];
        let names: Vec<String> = evidence.iter().map(|each| each.check_name.clone()).collect();
        for (place, result) in self.results.iter_mut().enumerate() {
            // A query may give its rows a `check_name` of its own.
            let is_renamed = !names.contains(&result.check_name);
            let is_behind = |index: &usize| {
                may_speak_for(result, &evidence[*index].tables)
                    && (is_renamed || names[*index] == result.check_name)
            };
            let behind: Vec<usize> = (0..evidence.len()).filter(is_behind).collect();
            for index in &behind {
                if holders[*index].is_none_or(|(status, _)| status < result.status) {
                    holders[*index] = Some((result.status, place));
                }
            }
            describe(result, &behind.iter().map(|i| &evidence[*i]).collect::<Vec<_>>(), saved);
        }
        for (each, holder) in evidence.iter_mut().zip(holders) {
            let Some((_, place)) = holder.filter(|_| self.kind != QueryKind::Differences) else {
                continue;
            };
            let result = &mut self.results[place];
            result.kept.append(&mut each.differences);
            result.more_differences |=
                each.more_differences || result.kept.len() > self.differences_to_keep;
            result.kept.truncate(self.differences_to_keep);
        }
    }
}

impl Evidence {
    fn watermark(&self) -> Option<Watermark> {
        let value = self.window_to.clone()?;
        let options: Value = serde_json::from_str(&self.options).unwrap_or_default();
        let window_column = options["window_column"].as_str().map(Into::into);
        Some(Watermark { window_column, value, is_masked: self.masks_window })
    }
}

/// A result that names no table may speak for any.
fn may_speak_for(result: &CheckResult, (source, target): &TablePair) -> bool {
    result.source_table.as_ref().is_none_or(|name| name == source)
        && result.target_table.as_ref().is_none_or(|name| name == target)
}

/// Numbers by their value, and times by their text, which is in ISO order.
fn compare_ends(a: &str, b: &str) -> Ordering {
    let integers = a.parse::<i128>().ok().zip(b.parse().ok()).map(|(a, b)| a.cmp(&b));
    let floats = || a.parse::<f64>().ok()?.partial_cmp(&b.parse().ok()?);
    integers.or_else(floats).unwrap_or_else(|| a.cmp(b))
}

/// Adds to a result what the evidence behind it tells.
fn describe(result: &mut CheckResult, behind: &[&Evidence], saved: &HashMap<TablePair, Watermark>) {
    let mut snapshots: Vec<&str> =
        behind.iter().flat_map(|each| &each.snapshots).map(String::as_str).collect();
    snapshots.dedup();
    result.snapshots = (!snapshots.is_empty()).then(|| snapshots.join("\n"));
    let mut options: Vec<&str> = behind.iter().map(|each| each.options.as_str()).collect();
    options.dedup();
    result.options = match options[..] {
        [] => None,
        [only] => Some(only.into()),
        _ => Some(format!("[{}]", options.join(","))),
    };
    let [only] = behind else { return };
    if result.group_key.is_none() {
        result.source_rows = result.source_rows.or(only.source_rows);
        result.target_rows = result.target_rows.or(only.target_rows);
    }
    if let Some(to) = only.watermark() {
        let from = |saved: &Watermark| Watermark { value: saved.value.clone(), ..to.clone() };
        result.window_from = saved.get(&only.tables).map(|saved| from(saved).shown());
        result.window_to = Some(to.shown());
    }
}

fn result_of(check: &str, mut record: Record) -> CheckResult {
    // A cell that does not read as a number stays in `details`.
    let mut number = |name: &str| {
        let text = record.get(name)?;
        let rounded_up =
            || text.parse::<f64>().ok().filter(|x| !x.is_nan()).map(|x| x.ceil() as i64);
        text.parse().ok().or_else(rounded_up).inspect(|_| drop(record.remove(name)))
    };
    let mut result = CheckResult {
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
    let status = record
        .extract_if(.., |name, _| name.eq_ignore_ascii_case("status"))
        .last()
        .map(|(_, status)| status);
    match status.as_deref().and_then(Status::parse) {
        Some(status) => result.status = status,
        None => {
            let status = status.map_or("NULL".into(), |status| format!("\"{status}\""));
            result.summary = Some(format!("unknown status {status}"));
            result.notes = Some("A status is 'pass', 'fail', 'error' or 'skipped'.".into());
        }
    }
    result.details = (!record.is_empty()).then(|| json!(record).to_string());
    result
}

fn difference_of(mut record: Record) -> Difference {
    let mut difference = Difference {
        kind: record.remove("kind"),
        row_key: record.remove("row_key"),
        column_name: record.remove("column_name"),
        source_value: record.remove("source_value"),
        target_value: record.remove("target_value"),
        cause: record.remove("cause"),
        hint: record.remove("hint"),
    };
    // The rows of `reconcile_explain`, or of a query over differences, have no key.
    if difference.row_key.is_none() && !record.is_empty() {
        difference.row_key = Some(json!(record).to_string());
    }
    difference
}
