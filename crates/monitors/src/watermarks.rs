//! Decides which watermarks a check moves, and how far.
//!
//! Invariant: a watermark moves only if a result speaks for its pair of tables, and every result
//! that may speak for that pair allows it.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use concord_error::{Result, error};
use concord_report::{Evidence, ProposedWatermark, Status};
use concord_store::history::{CheckResult, TablePair, Watermark, WatermarkMove};

/// The watermarks that a check started from.
pub type Saved = HashMap<TablePair, Watermark>;

/// The moves that the results allow, among those that the evidence proposes.
pub fn moves(
    evidence: &[Evidence],
    results: &[CheckResult],
    saved: &Saved,
) -> Result<Vec<WatermarkMove>> {
    let mut moves = Vec::new();
    for (tables, end) in window_ends(evidence)? {
        let allows =
            |status| status == Status::Pass || (end.even_on_failure && status == Status::Fail);
        let speaking = results.iter().filter(|result| may_speak_for(result, &tables));
        let mut statuses = speaking.map(|result| result.status).peekable();
        if statuses.peek().is_some() && statuses.all(allows) {
            let from = saved.get(&tables).map(|saved| saved.value.clone());
            moves.push(WatermarkMove { tables, from, to: watermark_at(&end) });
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

/// Forgets the watermarks that are on another column than the check's window was. Tells whether
/// there were any, in which case the check has read the wrong rows.
pub fn forget_other_columns(saved: &mut Saved, evidence: &[Evidence]) -> bool {
    let count = saved.len();
    for each in evidence {
        let Some(end) = &each.watermark else { continue };
        let tables = table_pair(each);
        let column = Some(&end.window_column);
        if saved.get(&tables).is_some_and(|saved| saved.window_column.as_ref() != column) {
            saved.remove(&tables);
        }
    }
    saved.len() < count
}

/// The watermark to save for the end of a window.
pub fn watermark_at(end: &ProposedWatermark) -> Watermark {
    Watermark {
        window_column: Some(end.window_column.clone()),
        value: end.value.clone(),
        is_masked: end.is_masked,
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
