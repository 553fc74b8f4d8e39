//! Decides which watermarks a check moves, and how far.
//!
//! Invariant: a watermark moves only if a result speaks for its pair of tables, and every result
//! that may speak for that pair allows it. No saved result starts from a watermark that was reached
//! with other sides, filters or rules.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use aws_lc_rs::digest::{SHA256, digest};
use concord_error::{Result, error};
use concord_report::{Evidence, ProposedWatermark, Status};
use concord_store::history::{CheckResult, Scopes, TablePair, Watermark, WatermarkMove};

/// The watermarks that a check started from.
pub type Saved = HashMap<TablePair, Watermark>;

const VOID_NOTE: &str = "the watermark is void, because a side, a filter or a rule has changed \
    since it was saved: this run starts again from the beginning";

/// The moves that the results allow, among those that the evidence proposes.
pub fn moves(
    evidence: &[Evidence],
    results: &[CheckResult],
    saved: &Saved,
) -> Result<Vec<WatermarkMove>> {
    let mut moves = Vec::new();
    let mut scopes = scopes_by_tables(evidence);
    for (tables, end) in window_ends(evidence)? {
        let allows =
            |status| status == Status::Pass || (end.even_on_failure && status == Status::Fail);
        let speaking = results.iter().filter(|result| may_speak_for(result, &tables));
        let mut statuses = speaking.map(|result| result.status).peekable();
        if statuses.peek().is_some() && statuses.all(allows) {
            let from = saved.get(&tables).map(|saved| saved.value.clone());
            let scopes = scopes.remove(&tables).unwrap_or_default();
            let to = Watermark { scopes, ..watermark_at(&end) };
            moves.push(WatermarkMove { tables, from, to });
        }
    }
    Ok(moves)
}

/// For each pair of tables, the point up to which all of the check's windows have read.
fn window_ends(evidence: &[Evidence]) -> Result<BTreeMap<TablePair, ProposedWatermark>> {
    let mut ends = BTreeMap::new();
    for each in evidence {
        let Some(end) = &each.watermark else { continue };
        let nearest = ends.entry(table_pair(each)).or_insert_with(|| end.clone());
        if nearest.window_column != end.window_column {
            let (source, target) = table_pair(each);
            return Err(error!(
                InvalidArgument,
                "the query has windows on two columns of \"{source}\" and \"{target}\""
            )
            .with_hint("A check has one watermark for a pair of tables. Make it two checks."));
        }
        nearest.even_on_failure &= end.even_on_failure;
        nearest.is_masked |= end.is_masked;
        if compare_ends(&end.value, &nearest.value).is_lt() {
            nearest.value.clone_from(&end.value);
        }
    }
    Ok(ends)
}

/// Takes out of `saved` the watermarks that were reached on another column or in another scope
/// than the evidence's. If there are any, the check has read the wrong rows.
pub fn take_void(saved: &mut Saved, evidence: &[Evidence]) -> Vec<TablePair> {
    let mut void = Vec::new();
    for each in evidence {
        let tables = table_pair(each);
        let (Some(end), Some(watermark)) = (&each.watermark, saved.get(&tables)) else { continue };
        let scopes = &watermark.scopes;
        let is_in_scope = scopes.is_empty() || scopes.contains(&scope_digest(each, end));
        if !is_in_scope || watermark.window_column.as_ref() != Some(&end.window_column) {
            saved.remove(&tables);
            void.push(tables);
        }
    }
    void
}

/// The scopes of this run, for the watermarks that an older store saved without any.
pub fn adopted_scopes(saved: &Saved, evidence: &[Evidence]) -> Vec<(TablePair, Scopes)> {
    let has_none = |tables: &TablePair| saved.get(tables).is_some_and(|it| it.scopes.is_empty());
    scopes_by_tables(evidence).into_iter().filter(|(tables, _)| has_none(tables)).collect()
}

/// Adds a note to the results of the tables whose watermark was void.
pub fn note_void(results: &mut [CheckResult], void: &[TablePair]) {
    for result in results {
        if void.iter().any(|tables| may_speak_for(result, tables)) {
            let others = result.notes.take().map(|notes| format!("\n{notes}"));
            result.notes = Some(format!("{VOID_NOTE}{}", others.unwrap_or_default()));
        }
    }
}

/// Whether a result for these tables is an error, which leaves their watermark as it is.
pub fn has_error(results: &[CheckResult], tables: &TablePair) -> bool {
    results.iter().any(|result| result.status == Status::Error && may_speak_for(result, tables))
}

fn scopes_by_tables(evidence: &[Evidence]) -> BTreeMap<TablePair, Scopes> {
    let mut scopes = BTreeMap::<TablePair, Scopes>::new();
    for each in evidence {
        if let Some(end) = &each.watermark {
            scopes.entry(table_pair(each)).or_default().insert(scope_digest(each, end));
        }
    }
    scopes
}

/// The kind of check counts too: a view can put another behind an unchanged query.
fn scope_digest(evidence: &Evidence, end: &ProposedWatermark) -> String {
    let text = format!("{}\n{}", evidence.check_name, end.scope);
    hex::encode(digest(&SHA256, text.as_bytes()))
}

/// The watermark at the end of a window, without its scopes.
pub fn watermark_at(end: &ProposedWatermark) -> Watermark {
    Watermark {
        window_column: Some(end.window_column.clone()),
        value: end.value.clone(),
        is_masked: end.is_masked,
        scopes: Scopes::new(),
    }
}

pub fn table_pair(evidence: &Evidence) -> TablePair {
    (evidence.source_table.clone(), evidence.target_table.clone())
}

/// Whether a result may be about these tables. One that names no table may be about any.
pub fn may_speak_for(result: &CheckResult, (source, target): &TablePair) -> bool {
    result.source_table.as_ref().is_none_or(|name| name == source)
        && result.target_table.as_ref().is_none_or(|name| name == target)
}

/// Orders numbers by their value, and times by their text, which is in ISO order.
fn compare_ends(a: &str, b: &str) -> Ordering {
    let integers = a.parse::<i128>().ok().zip(b.parse().ok()).map(|(a, b)| a.cmp(&b));
    let floats = || a.parse::<f64>().ok()?.partial_cmp(&b.parse().ok()?);
    integers.or_else(floats).unwrap_or_else(|| a.cmp(b))
}
