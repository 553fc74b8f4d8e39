//! Chooses the buckets, so that each holds few rows and a drill can use an index.
//!
//! | Key | Buckets |
//! |---|---|
//! | It starts with a whole number, a date, or a UUID that every side can seek on | Equal ranges of that column |
//! | The same, where those ranges would be crowded | Intervals of as many columns as it takes |
//! | Any other, since engines order text differently | By its hash |

use std::ops::RangeInclusive;

use concord_canon::{Form, Kind, PerSide, Role};
use concord_error::Result;
use concord_federation::files::FileTable;
use futures::TryStreamExt;

use crate::bind::Fields;
use crate::read::{
    Buckets, Extent, HashMethod, Intervals, KeyColumn, KeyCoverage, KeyExtent, KeySurveyor, Ranges,
    Scheme, Unit,
};

const ROWS_IF_UNKNOWN: u64 = 1_000_000;
const MAX_BUCKETS: u64 = 1 << 18;
/// Up to this many, as many buckets are made by a remainder as there would be ranges.
const MAX_UNHALVED_BUCKETS: u64 = 1 << 13;
/// Each group has this many at most.
const MAX_BUCKETS_IN_A_GROUP: u64 = 256;
/// Every engine can subtract within these numbers.
const NUMBERS: RangeInclusive<i128> = -(1 << 61)..=1 << 61;

/// The digests of a smaller table cost less than a survey of its keys.
const MIN_ROWS_TO_SURVEY: u64 = 5_000;
/// Buckets are crowded if that of the average row has this many times its share of the rows, and at
/// least this many.
const CROWDED_SHARES: u64 = 8;
const CROWDED_ROWS: u64 = 200;
/// They are also crowded if the fullest has this many times as many.
const CROWDED_FULLEST: u64 = 16;
/// An interval has about this many rows, unless that would make more intervals than the most.
const INTERVAL_ROWS: u64 = 25_000;
/// The search for a row's interval nests one `CASE` for each halving, and SQL Server allows ten.
const MAX_INTERVALS: u64 = 256;
/// From this many rows on, a width is rounded so that a finer scan can split it. Where no source
/// hashes, it is rounded so that no bucket cuts through a run in the log of a text file.
const MIN_ROWS_TO_ROUND: u64 = 200_000;

/// What is known before any key has been read.
pub struct Sizing {
    /// The options `buckets` and `range_rows`.
    pub buckets: Option<u64>,
    pub range_rows: Option<u64>,
    /// Of the larger side.
    pub estimated_rows: Option<u64>,
    pub may_read_keys: bool,
}

pub struct BucketChoice {
    pub buckets: Buckets,
    /// Where each side's keys lie, if that was asked.
    pub extents: PerSide<Extent>,
    /// About how many rows the larger side has. 0 if that is not known.
    pub rows: u64,
}

impl Sizing {
    pub async fn choose(
        &self,
        sides: &dyn KeySurveyor,
        fields: &Fields,
        scheme: &Scheme,
    ) -> Result<BucketChoice> {
        let columns = ordered_columns(sides, fields, scheme);
        let Some(&first) = columns.first().filter(|_| self.may_read_keys) else {
            let count = self.count(fields, self.estimated_rows.filter(|rows| *rows > 0));
            let count = self.count_by_remainder(count);
            let rows = self.estimated_rows.unwrap_or(0);
            return Ok(BucketChoice { buckets: Buckets::Hashed(count), extents: [None; 2], rows });
        };
        let parts: Vec<(Role, KeyExtent)> =
            sides.key_reader().key_extent(first.field).try_collect().await?;
        let of_side =
            |role| parts.iter().filter(move |(side, _)| *side == role).map(|(_, part)| part);
        let rows = Role::BOTH.map(|role| of_side(role).map(|part| part.rows).sum::<u64>());
        let rows = rows.into_iter().max().unwrap_or(0);
        let extents = match first.unit {
            Unit::UuidPrefix => [None; 2],
            _ => Role::BOTH.map(|role| hull(of_side(role).map(|part| part.all))),
        };
        let count = self.count(fields, Some(rows));
        let core = hull(parts.iter().map(|(_, part)| part.core)).unwrap_or_default();
        let shares_positions = scheme.exact_key.fields.len() > 1 || first.unit == Unit::UuidPrefix;
        let buckets = match self.ranges(first, core, rows, count, scheme.method) {
            Some(ranges) if !are_crowded(sides, &ranges, rows, count, shares_positions).await? => {
                Buckets::Ranges(ranges)
            }
            None if rows < MIN_ROWS_TO_SURVEY => Buckets::Hashed(count),
            _ => {
                self.intervals(sides, columns, scheme, rows, self.count_by_remainder(count)).await?
            }
        };
        Ok(BucketChoice { buckets, extents, rows })
    }

    /// At most `count` equal ranges from `low` to `high`, if every engine can compute with those.
    fn ranges(
        &self,
        column: KeyColumn,
        [mut low, high]: [i128; 2],
        rows: u64,
        count: u64,
        method: HashMethod,
    ) -> Option<Ranges> {
        let KeyColumn { field, unit } = column;
        let limits = if unit == Unit::Day { Unit::DAYS } else { NUMBERS };
        if !limits.contains(&low) || !limits.contains(&high) {
            return None;
        }
        let mut width = ((high - low + 1) as u64).div_ceil(count);
        if self.buckets.is_none() && rows >= MIN_ROWS_TO_ROUND && width > 3 * Buckets::MAX_PARTS {
            width = width.next_multiple_of(Buckets::MAX_PARTS);
            if unit == Unit::Number && matches!(method, HashMethod::Local { .. }) {
                low -= low.rem_euclid(FileTable::KEY_GRAIN.into());
                width = ((high - low + 1) as u64)
                    .div_ceil(count)
                    .next_multiple_of(FileTable::KEY_GRAIN);
            }
        }
        let span = (high - low + 1) as u64;
        Some(Ranges { field, unit, low: low as i64, width, count: span.div_ceil(width) })
    }

    /// About `count` buckets that are evenly filled however the keys lie.
    async fn intervals(
        &self,
        sides: &dyn KeySurveyor,
        columns: Vec<KeyColumn>,
        scheme: &Scheme,
        rows: u64,
        count: u64,
    ) -> Result<Buckets> {
        let most = MAX_INTERVALS.min(count);
        let each = self.range_rows.unwrap_or(u64::MAX).min(INTERVAL_ROWS).max(rows.div_ceil(most));
        let mut cuts = if each < rows { sides.cuts(&columns, each).await? } else { Vec::new() };
        // The rows may be an estimate that is too low.
        cuts = cuts
            .iter()
            .step_by((cuts.len() / most as usize) + 1)
            .take(most as usize - 1)
            .cloned()
            .collect();
        let by_digest = columns.len() < scheme.exact_key.fields.len()
            || columns.iter().any(|column| column.unit == Unit::UuidPrefix);
        Ok(match by_digest && cuts.is_empty() {
            true => Buckets::Hashed(count),
            false => Buckets::Intervals(Intervals::new(columns, cuts, count, by_digest)),
        })
    }

    /// How many buckets to make by a remainder, in place of `count` ranges. A drill passes over their
    /// keys however small they are, so a large table sends less with fewer sums.
    fn count_by_remainder(&self, count: u64) -> u64 {
        if self.buckets.is_none() && count > MAX_UNHALVED_BUCKETS { count / 2 } else { count }
    }

    /// How many buckets suit this many rows.
    pub fn count(&self, fields: &Fields, rows: Option<u64>) -> u64 {
        let most = if fields.groups.is_empty() { MAX_BUCKETS } else { MAX_BUCKETS_IN_A_GROUP };
        let wanted = 16 * rows.unwrap_or(ROWS_IF_UNKNOWN).isqrt();
        // A round number stays the same while the rows, or their estimate, change a little.
        let by_size = wanted.next_power_of_two().min(wanted.next_multiple_of(4096)).clamp(1, most);
        self.buckets.unwrap_or(by_size)
    }
}

/// Whether `ranges` would hold far more of these `rows` each than `count` even buckets do. With
/// `shares_positions`, many keys may have one position in their first column.
async fn are_crowded(
    sides: &dyn KeySurveyor,
    ranges: &Ranges,
    rows: u64,
    count: u64,
    shares_positions: bool,
) -> Result<bool> {
    let limit = CROWDED_ROWS.max(CROWDED_SHARES * (rows / count));
    // Otherwise a range has no more keys than it is wide.
    if rows < MIN_ROWS_TO_SURVEY || (!shares_positions && ranges.width <= 2 * limit) {
        return Ok(false);
    }
    if rows / ranges.count > limit {
        return Ok(true);
    }
    let crowding = sides.crowding(ranges).await?;
    Ok(crowding.is_some_and(|found| found.usual > limit || found.fullest > CROWDED_FULLEST * limit))
}

/// The leading columns of the key that have positions.
fn ordered_columns(sides: &dyn KeySurveyor, fields: &Fields, scheme: &Scheme) -> Vec<KeyColumn> {
    let mut columns = Vec::new();
    if !fields.has_key || scheme.key_coverage == KeyCoverage::None {
        return columns;
    }
    for &field in &fields.key {
        // The ends of the ranges would show in the drilldown SQL and on the map.
        if !scheme.exact_key.fields.contains(&field) || fields[field].mask.hides() {
            break;
        }
        let readings = &fields[field].rule.readings;
        let all = |is: fn(Kind) -> bool| {
            readings.iter().all(|side| is(side.ty.kind) || side.ty.is_untyped())
        };
        let unit = match fields[field].rule.form() {
            Form::Number if all(Kind::is_whole) => Unit::Number,
            Form::Date if all(|kind| kind == Kind::Date) => Unit::Day,
            Form::Uuid | Form::Binary
                if sides.orders_uuids(field) && sides.is_indexed(fields.key[0]) =>
            {
                Unit::UuidPrefix
            }
            _ => break,
        };
        columns.push(KeyColumn { field, unit });
        // Keys with one prefix are not in the order of their later columns.
        if unit == Unit::UuidPrefix {
            break;
        }
    }
    columns
}

/// The least extent that covers all of these.
fn hull(extents: impl Iterator<Item = Extent>) -> Extent {
    extents.flatten().reduce(|[a, b], [c, d]| [a.min(c), b.max(d)])
}
