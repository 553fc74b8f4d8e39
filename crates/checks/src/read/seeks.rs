//! Reads each of many buckets with an index scan of its own.
//!
//! That spares the source from working out and looking up a bucket for each row of a range. It
//! halves the time of a count on PostgreSQL, and a drill passes over no row that it does not want.
//! It is not for the scan, which gains more where several processes share a `GROUP BY`.
//!
//! Invariant: it is asked only where no plan but a walk along the primary key makes sense. Any other
//! would be repeated for every bucket.

use concord_canon::Kind;
use concord_federation::{Abilities, Disclosure, Output, RemoteQuery};

use super::conditions::{MAX_RANGES_WITH_INDEX, in_list};
use super::{KeyRange, Ranges, Reach, Rows, Scheme, Selection};
use crate::bind::{Fields, Mask};
use crate::side::PinnedPart;

/// The name of the list of buckets in the query, and of its one column.
const BUCKET: &str = "concord_bucket";
const NUMBER: &str = "concord_bucket.concord_bucket";

/// A query for each bucket that has rows: its number, its count of rows, and then `aggregates`.
/// `None` for a table that is better read with `GROUP BY`.
pub fn by_bucket(
    table: &PinnedPart,
    fields: &Fields,
    scheme: &Scheme,
    range: KeyRange,
    aggregates: Vec<Output>,
) -> Option<RemoteQuery> {
    let rows = one_bucket(table, fields, scheme)?;
    let count = Abilities::new(&*rows.dialect, false).count_rows();
    let totals = rows.aggregating(Vec::new(), [vec![count], aggregates].concat());
    // A primary key is never NULL, so the bucket before the first is empty.
    let buckets = range.first.max(0)..=range.last.min(scheme.buckets.count() as i32 - 1);
    let mut query = totals.for_each_number(BUCKET, buckets)?;
    let has_rows = Mask::NO_VALUES.condition(format!("{} > 0", query.outputs[0].sql));
    query.outputs.insert(0, Output::computed(NUMBER.to_owned(), Kind::BIGINT, Disclosure::Key));
    Some(query.filtered([has_rows]))
}

/// A query for `outputs` of the selected rows, if their buckets are too scattered for a condition on
/// the key. `None` where a condition does as well.
pub fn scattered_rows(
    table: &PinnedPart,
    fields: &Fields,
    scheme: &Scheme,
    selection: &Selection,
    outputs: &[Output],
) -> Option<RemoteQuery> {
    let (Rows::Buckets(buckets), Reach::Window) = (&selection.rows, selection.reach) else {
        return None;
    };
    let mut rows = one_bucket(table, fields, scheme)?.selecting(outputs.to_vec());
    let mut buckets: Vec<_> = buckets.iter().map(|at| at.bucket).filter(|at| *at >= 0).collect();
    buckets.sort_unstable();
    let runs = buckets.chunk_by(|a, b| a + 1 == *b).count();
    let all = *buckets.first()?..=*buckets.last()?;
    let are_most = 3 * buckets.len() > 2 * all.clone().count();
    if runs <= MAX_RANGES_WITH_INDEX || are_most || buckets.len() > rows.dialect.list_limits().1 / 2
    {
        return None;
    }
    // A limit keeps the planner from making a join of it, in which the table might come first.
    rows.limit = Some(i64::MAX as u64);
    let numbers: Vec<_> = buckets.iter().map(i32::to_string).collect();
    let is_selected = Mask::NO_VALUES.condition(in_list(&*rows.dialect, NUMBER, &numbers));
    Some(rows.for_each_number(BUCKET, all)?.filtered([is_selected]))
}

/// The rows of the bucket that has the [`NUMBER`]. `None` unless a seek finds them together.
fn one_bucket(table: &PinnedPart, fields: &Fields, scheme: &Scheme) -> Option<RemoteQuery> {
    let ranges = scheme.buckets.ranges()?;
    let rows = table.query(Reach::Window)?;
    let info = rows.table.as_ref()?;
    let field = &fields[ranges.field];
    let key = field.output(&table.part)?;
    let is_suited = rows.filters.is_empty()
        && fields.groups.is_empty()
        && table.slices.is_empty()
        && table.parallel_ranges.is_empty()
        && info.entry.name != BUCKET
        && matches!(key.column.ty.kind, Kind::Integer { .. })
        && key.operand(&*rows.dialect)
            == rows.dialect.quote_name(info.stored_in_order_of.as_ref()?);
    let is_in_bucket = field.mask.condition(in_bucket(&key.sql, NUMBER, ranges)?);
    is_suited.then(|| rows.filtered([is_in_bucket]))
}

/// A condition: the key is in the bucket of this number. `None` if its sums would overflow.
fn in_bucket(key: &str, number: &str, ranges: &Ranges) -> Option<String> {
    let Ranges { low, width, count, .. } = *ranges;
    low.checked_add(i64::try_from(width.checked_mul(count)?).ok()?)?;
    let first_key = format!("({low}) + {number} * {width}");
    let (least, greatest, last) = (i64::MIN, i64::MAX, count - 1);
    Some(format!(
        "({key} >= CASE {number} WHEN 0 THEN {least} ELSE {first_key} END \
         AND {key} <= CASE {number} WHEN {last} THEN {greatest} ELSE {first_key} + {} END)",
        width - 1
    ))
}
