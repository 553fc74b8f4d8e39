//! Keeps a repair from deleting a row that only looks extra, because a wrong value has put it
//! within `filter` while the source's row is outside.
//!
//! A row that `source_filter` leaves out is another matter: the user has said that it is not to be
//! in the target.

use concord_canon::SOURCE;
use concord_error::Result;

use super::pairing::Outcome;
use super::step::Refusal;
use super::{counts, values};
use crate::bind::Comparison;
use crate::options::{FILTER, SOURCE_FILTER};
use crate::side::Part;
use crate::sort::records::ValueRow;

/// Refuses the deletes of the rows whose key the source's database has outside `filter`.
pub async fn spare_rows(comparison: &Comparison, outcomes: &mut [Outcome]) -> Result<()> {
    if !comparison.options.has(FILTER) || !comparison.fields.has_key {
        return Ok(());
    }
    for part in &comparison.sides[SOURCE].parts {
        let Some(query) = part.remote() else { continue };
        let (mut refusals, mut subqueries) = (Vec::new(), Vec::new());
        for (difference, refusal) in outcomes.iter_mut() {
            if let [None, Some(extra)] = &difference.rows
                && refusal.is_none()
                && !extra.other_side_has_key
                && let Some(sql) = count_in_source(comparison, part, extra)
            {
                refusals.push(refusal);
                subqueries.push(sql);
            }
        }
        for (refusal, count) in refusals.into_iter().zip(counts::fetch(query, &subqueries).await?) {
            *refusal = (count > 0).then_some(Refusal::OutsideFilter);
        }
    }
    Ok(())
}

/// SQL for the number of a part's rows that have the key of a target's row, whatever `filter` says.
/// `None` if the part cannot hold that key.
fn count_in_source(comparison: &Comparison, part: &Part, row: &ValueRow) -> Option<String> {
    let Comparison { fields, options, .. } = comparison;
    let query = part.remote()?;
    // The conditions of a view come first, then `filter`, then `source_filter`.
    let mut conditions: Vec<String> =
        query.filters.iter().map(|each| each.shown().into()).collect();
    let end = conditions.len().checked_sub(options.written(SOURCE_FILTER.name).len())?;
    conditions.drain(end.checked_sub(options.get(FILTER).len())?..end);
    for at in &fields.key {
        let output = fields[*at].output(part)?;
        let [source, target] = &fields[*at].rule.readings;
        let value = values::convert(target, source, row.values[*at].clone())?;
        conditions.push(query.dialect.holds(&output.sql, &value, &output.column.ty)?);
    }
    Some(format!("(SELECT COUNT(*) FROM {} WHERE {})", query.from, conditions.join(" AND ")))
}
