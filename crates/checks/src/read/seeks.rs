//! Counts the rows of each bucket of a range with an index scan of its own, in place of one `GROUP BY`.
//!
//! That spares the source from working out and looking up a bucket for each row. It halves the time
//! of a count on PostgreSQL. It is not for hashing, which gains more where several processes share
//! a `GROUP BY`.
//!
//! Invariant: it is asked only where no plan but a walk along the primary key makes sense. Any other
//! would be repeated for every bucket.

use concord_canon::Kind;
use concord_federation::{Abilities, Disclosure, Output, RemoteQuery};

use super::{KeyRange, Ranges, Reach, Scheme};
use crate::bind::{Fields, Mask};
use crate::side::PinnedPart;

/// The name of the list of buckets in the query, and of its one column.
const BUCKET: &str = "concord_bucket";

/// A query for each bucket that has rows: its number, its count of rows, and then `aggregates`.
/// `None` for a table that is better read with `GROUP BY`.
pub fn by_bucket(
    table: &PinnedPart,
    fields: &Fields,
    scheme: &Scheme,
    range: KeyRange,
    aggregates: Vec<Output>,
) -> Option<RemoteQuery> {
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
    if !is_suited {
        return None;
    }
    let number = format!("{BUCKET}.{BUCKET}");
    let count = Abilities::new(&*rows.dialect, false).count_rows();
    let totals = rows
        .aggregating(Vec::new(), [vec![count], aggregates].concat())
        .filtered([field.mask.condition(in_bucket(&key.sql, &number, ranges)?)]);
    // A primary key is never NULL, so the bucket before the first is empty.
    let buckets = range.first.max(0)..=range.last.min(ranges.count as i32 - 1);
    let mut query = totals.for_each_number(BUCKET, buckets)?;
    let has_rows = Mask::NO_VALUES.condition(format!("{} > 0", query.outputs[0].sql));
    query.outputs.insert(0, Output::computed(number, Kind::BIGINT, Disclosure::Key));
    Some(query.filtered([has_rows]))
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
