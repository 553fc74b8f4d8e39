//! `reconcile_content` and `reconcile_keys`: how many rows are missing, extra or changed.

use std::sync::Arc;
use std::time::Instant;

use concord_canon::{Form, PerSide, SOURCE, TARGET};
use concord_error::Result;
use concord_report::{Evidence, RowAccount};

use super::check::{Check, Checked, Entry};
use super::row::result_row;
use crate::account::{Account, BucketCounts, Terms};
use crate::bind::{Bound, Comparison, Field, KeyOrigin, Shown, Use};
use crate::content::{Content, Findings, WholeRows};
use crate::diff::Want;
use crate::note::Note;
use crate::options::CheckName;
use crate::stats::percent;

/// A report's findings are drawn from this many differing rows.
const MAX_EXPLAINED_ROWS: usize = 50_000;

pub struct ContentCheck;
pub struct KeysCheck;

result_row! {
    pub struct ContentDetails {
        group_key: Shown,
        key_columns: Option<String>,
        source_rows: u64,
        target_rows: u64,
        missing: u64,
        extra: u64,
        changed: u64,
        accepted: u64,
        in_flight: u64,
        difference_percent: f64,
        changed_upper_bound: u64,
        /// No row is unsettled.
        exact: bool,
        buckets: u64,
        presence_buckets: u64,
        content_buckets: u64,
        percent_clean: f64,
        severity: &'static str,
        source_drilldown_sql: Option<String>,
        target_drilldown_sql: Option<String>,
        values_read: u64,
        duration_ms: u64,
        tolerated: u64,
        unsettled: u64,
        key_origin: &'static str,
    }
}

impl Check for ContentCheck {
    type Details = ContentDetails;

    async fn run(bound: &Bound) -> Result<Checked<ContentDetails>> {
        let started = Instant::now();
        let content = Content::of_whole_rows(bound, want(bound)).await?;
        check(CheckName::Content, bound, content, started).await
    }
}

impl Check for KeysCheck {
    type Details = ContentDetails;

    async fn run(bound: &Bound) -> Result<Checked<ContentDetails>> {
        bound.require_key("a check of keys")?;
        let started = Instant::now();
        let keys = bound.compare(&bound.key.pairs, &[], Use::Value)?;
        check(CheckName::Keys, bound, Content::run(keys, want(bound)).await?, started).await
    }
}

/// What the statement keeps of the differences.
fn want(bound: &Bound) -> Want {
    let run = &bound.cx.run;
    match run.keep_cells {
        true => Want::Rows(run.differences_to_keep.max(MAX_EXPLAINED_ROWS)),
        false => Want::Keys(run.differences_to_keep),
    }
}

/// Has an entry for each group.
async fn check(
    name: CheckName,
    bound: &Bound,
    mut content: Content,
    started: Instant,
) -> Result<Checked<ContentDetails>> {
    let key_origin = if content.has_inferred_key { KeyOrigin::Inferred } else { bound.key.origin };
    let mut kept = finish_counting(&mut content).await?;
    let terms = terms(name, &content.comparison);
    kept.is_identical = terms.prove_identical(&content.diff.total());
    kept.accepted = std::mem::take(&mut *content.comparison.excused.lock());
    kept.columns_left_out = columns_left_out(&content.comparison);
    let groups = content.groups().in_order().into_iter();
    let entries = groups
        .map(|(group, key)| entry(&content, group, key, key_origin, &terms, started))
        .collect();
    Ok(Checked { name: name.word(), entries, coverage: content.coverage(), kept })
}

fn columns_left_out(comparison: &Comparison) -> PerSide<Vec<String>> {
    comparison.sides.each_ref().map(|side| {
        let is_compared = |at| comparison.fields.iter().any(|field| field.columns[side.role] == at);
        let others = side.columns().enumerate().filter(|(at, _)| !is_compared(*at));
        others.map(|(_, column)| column.name.clone()).collect()
    })
}

fn terms(name: CheckName, comparison: &Comparison) -> Terms {
    let Comparison { fields, options, .. } = comparison;
    let has_all_columns = columns_left_out(comparison).iter().all(Vec::is_empty);
    let tolerance = |field: &Field| {
        let most = field.rule.tolerance()?;
        let is_time = matches!(field.rule.form(), Form::Date | Form::Time | Form::Timestamp);
        Some(format!("{} within {most}{}", field.name, if is_time { " s" } else { "" }))
    };
    Terms {
        leaves_out: name == CheckName::Keys
            || !has_all_columns
            || options.has_filter()
            || comparison.has_window
            || fields.iter().any(|field| field.rule.is_lenient()),
        is_one_table: comparison.is_of_one_table(),
        tolerances: fields.iter().filter_map(tolerance).collect(),
    }
}

/// Completes the accounts, and keeps of the differences what the statement has asked for.
async fn finish_counting(content: &mut Content) -> Result<Evidence> {
    let fields = Arc::clone(&content.comparison.fields);
    let run = Arc::clone(&content.comparison.cx.run);
    let mut findings = Findings::new(content);
    let mut whole_rows = WholeRows::default();
    while let Some(difference) = content.diff.next().await? {
        let kept = &mut content.diff.kept;
        let position = kept.differences.len();
        match run.keep_cells.then(|| findings.add(&difference)) {
            Some(described) => kept.add_fairly(|| described.entries(&fields)),
            None => kept.add(|| difference.outline(&fields).entries(&fields)),
        }
        if run.keep_rows && kept.differences.len() > position {
            whole_rows.add(&fields, &difference, position);
        }
    }
    let positions = content.diff.kept.trim();
    whole_rows.rows.retain_mut(|row| positions[row.position].map(|at| row.position = at).is_some());
    let more_differences = content.diff.kept.has_more || content.diff.has_unlisted;
    let kept = std::mem::take(&mut content.diff.kept.differences);
    let findings = findings.finish(content).await?;
    if content.diff.has_unlisted && !findings.is_empty() {
        content.diff.notes.push(Note::FindingsOfFirst { rows: MAX_EXPLAINED_ROWS });
    }
    let mut evidence = Evidence::default();
    if run.keep_cells {
        evidence = Evidence { whole_rows: whole_rows.rows, ..content.columns_and_map() };
    }
    Ok(Evidence { differences: kept, more_differences, findings, ..evidence })
}

fn entry(
    content: &Content,
    group: u32,
    group_key: Shown,
    key_origin: KeyOrigin,
    terms: &Terms,
    started: Instant,
) -> Entry<ContentDetails> {
    let fields = &content.comparison.fields;
    // Large tables that are equal may have been compared by a key that was not proved.
    let has_key = key_origin != KeyOrigin::None;
    let mut rows = RowAccount::default();
    let mut buckets = BucketCounts::default();
    let mut differing = Vec::new();
    for (bucket, account) in content.diff.buckets_of(group) {
        rows += *account;
        buckets.add(account);
        differing.extend((account.possible_differences() > 0).then_some(bucket));
    }
    let details = ContentDetails {
        group_key,
        key_columns: if has_key { fields.key_names() } else { None },
        source_rows: rows.rows[SOURCE],
        target_rows: rows.rows[TARGET],
        missing: rows.missing,
        extra: rows.extra,
        changed: rows.changed,
        accepted: rows.accepted,
        in_flight: rows.in_flight,
        difference_percent: percent(&rows.differences().into(), &rows.rows[SOURCE].into()),
        changed_upper_bound: buckets.rows_at_risk,
        exact: rows.unsettled == 0,
        buckets: buckets.all,
        presence_buckets: buckets.presence_drift,
        content_buckets: buckets.content_drift,
        percent_clean: buckets.percent_clean(),
        severity: buckets.severity(),
        source_drilldown_sql: content.drilldown(SOURCE, &differing),
        target_drilldown_sql: content.drilldown(TARGET, &differing),
        values_read: content.values_read(),
        duration_ms: started.elapsed().as_millis() as u64,
        tolerated: rows.tolerated,
        unsettled: rows.unsettled,
        key_origin: key_origin.name(),
    };
    let notes = Vec::from_iter((!has_key).then_some(Note::NoKey));
    Entry { notes, ..Entry::new(Account::Rows(rows, buckets, terms.clone()), details) }
}
