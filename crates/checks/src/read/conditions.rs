//! Buckets, ranges and selections as SQL, so that a source reads and sends fewer rows.
//!
//! Invariant: the conditions of a selection hold in every selected row. They may hold in others
//! too, which the reader then drops.

use concord_canon::{ColumnType, Kind, Value};
use concord_dialects::{Dialect, Hashing, quote_with};
use concord_federation::{Condition, Output};
use datafusion::common::HashSet;

use super::buckets::only_null_is_odd;
use super::digest::NULL_KEY;
use super::intervals::IntervalSql;
use super::{Buckets, HashColumns, KeyRange, ListedBy, NO_RANGE, Ranges, Rows, Scheme, Unit};
use crate::bind::{Fields, Mask};
use crate::side::Part;

/// With an index each range is a seek. Without one each is a test on every row.
pub const MAX_RANGES_WITH_INDEX: usize = 200;
const MAX_RANGES_WITHOUT_INDEX: usize = 8;
/// A person has to read these.
const MAX_RANGES_SHOWN: usize = 100;

/// The key column that buckets are ranges of, in some SQL dialect.
struct RangeColumn<'a> {
    ranges: &'a Ranges,
    operand: String,
    ty: &'a ColumnType,
    /// `None` for Concord's own.
    dialect: Option<&'a dyn Dialect>,
}

/// The conditions of each statement that a remote part gets for some rows. No row meets those of
/// two statements. `hashed` is given where the part's source hashes it.
pub fn statements(
    rows: &Rows,
    scheme: &Scheme,
    fields: &Fields,
    part: &Part,
    hashed: Option<&HashColumns>,
) -> Vec<Vec<Condition>> {
    let of_buckets = |buckets: Vec<i32>| in_buckets(buckets, scheme, fields, part, hashed);
    let (by, in_order) = match rows {
        Rows::Range(KeyRange::ALL) => return vec![Vec::new()],
        Rows::Range(range) => return vec![of_buckets(range.buckets(&scheme.buckets).collect())],
        Rows::Buckets(all) => return vec![of_buckets(all.iter().map(|at| at.bucket).collect())],
        Rows::Listed { by, in_order, .. } => (*by, in_order),
    };
    let Some(dialect) = part.remote().map(|query| &*query.dialect) else { return vec![Vec::new()] };
    let mut seen = HashSet::new();
    let ids: Vec<_> = in_order.iter().map(|(_, id)| *id).filter(|id| seen.insert(*id)).collect();
    // Half of a statement's items are left for its buckets.
    let lists = ids.chunks((dialect.list_limits().1 / 2).max(1));

    let key = &fields[scheme.exact_key.fields[0]];
    if let Some(column) = key.output(part).filter(|column| !column.column.ty.loose)
        && scheme.has_integer_key
        && by == ListedBy::KeyId
    {
        let operand = column.operand(dialect);
        return lists
            .map(|ids| vec![key.mask.condition(in_integers(dialect, &operand, ids))])
            .collect();
    }
    let Some((hashed, hashing)) = hashed.zip(dialect.hashing()) else {
        return vec![of_buckets(in_order.iter().map(|(bucket, _)| *bucket).collect())];
    };
    let statement = |ids: &[i128]| {
        let mut conditions = Vec::new();
        // Finding a hashed bucket costs as much as finding the key's id.
        if by == ListedBy::RowDigest || !matches!(scheme.buckets, Buckets::Hashed(_)) {
            let ids: HashSet<_> = ids.iter().collect();
            let listed = in_order.iter().filter(|(_, id)| ids.contains(id));
            conditions = of_buckets(listed.map(|(bucket, _)| *bucket).collect());
        }
        let (set, column, constants): (_, _, Vec<_>) = match by {
            ListedBy::RowDigest => {
                (&scheme.row, &hashed.row, ids.iter().map(i128::to_string).collect())
            }
            ListedBy::KeyId => {
                let hex = |id| hashing.constant(&format!("{id:032x}"));
                (&scheme.exact_key, &hashed.key_id, ids.iter().map(hex).collect())
            }
        };
        let sql = in_list(dialect, &column.sql, &constants);
        conditions.push(fields.mask_over(&set.fields).condition(sql));
        conditions
    };
    ids.chunks(dialect.max_hashes_sought().max(1)).map(statement).collect()
}

/// Conditions for a remote part that hold in these buckets, and where that can be said cheaply
/// only in them.
pub fn in_buckets(
    mut buckets: Vec<i32>,
    scheme: &Scheme,
    fields: &Fields,
    part: &Part,
    hashed: Option<&HashColumns>,
) -> Vec<Condition> {
    let Some(dialect) = part.remote().map(|query| &*query.dialect) else { return Vec::new() };
    buckets.sort_unstable();
    buckets.dedup();
    let mut bucket = hashed.map(|hashed| hashed.bucket.clone());
    let can_list = buckets.len() <= dialect.list_limits().1 / 2;
    let by_key = match &scheme.buckets {
        Buckets::Ranges(ranges) => {
            in_ranges(&buckets, ranges, fields, part, bucket.is_some() && can_list)
        }
        Buckets::Intervals(intervals) => {
            IntervalSql::new(intervals, fields, part).and_then(|sql| {
                bucket = bucket.take().or_else(|| sql.unhashed_bucket());
                sql.condition(&buckets)
            })
        }
        Buckets::Hashed(_) => None,
    };
    let is_exact = by_key.as_ref().is_some_and(|(_, is_exact)| *is_exact);
    let mut conditions = Vec::from_iter(by_key.map(|(condition, _)| condition));
    if let Some(bucket) = bucket.filter(|_| can_list && !is_exact) {
        let numbers: Vec<_> = buckets.iter().map(i32::to_string).collect();
        conditions.push(Mask::NO_VALUES.condition(in_list(dialect, &bucket.sql, &numbers)));
    }
    conditions
}

/// A condition on the key that holds in these sorted buckets, and whether it holds in them only.
/// With `is_listed`, a list of the buckets will leave out the other rows.
fn in_ranges(
    buckets: &[i32],
    ranges: &Ranges,
    fields: &Fields,
    part: &Part,
    is_listed: bool,
) -> Option<(Condition, bool)> {
    let field = &fields[ranges.field];
    let key = field.output(part).filter(|key| !matches!(key.column.ty.kind, Kind::Text { .. }))?;
    let mut most = max_ranges(field.is_indexed(part));
    // Where the seeks would pass over little, a planner scans, and tests each row against them all.
    let gaps = widest_gaps(buckets);
    let passed_over: i32 = gaps.iter().take(most - 1).map(|gap| gap - 1).sum();
    if is_listed && gaps.len() >= most && passed_over < (buckets.last()? - buckets.first()?) / 2 {
        most = 1;
    }
    let (sql, is_exact) =
        RangeColumn::new(ranges, &key, &*part.remote()?.dialect).condition(buckets, most)?;
    Some((field.mask.condition(sql), is_exact))
}

/// The most ranges of a key to put in one condition.
pub fn max_ranges(is_indexed: bool) -> usize {
    if is_indexed { MAX_RANGES_WITH_INDEX } else { MAX_RANGES_WITHOUT_INDEX }
}

/// The distances between sorted buckets that are not neighbours, from the widest down.
fn widest_gaps(buckets: &[i32]) -> Vec<i32> {
    let mut gaps: Vec<_> =
        buckets.windows(2).map(|pair| pair[1] - pair[0]).filter(|gap| *gap > 1).collect();
    gaps.sort_unstable_by(|a, b| b.cmp(a));
    gaps
}

/// The least key at a position, as a constant to compare with a column of type `ty`.
pub fn key_constant(
    dialect: &dyn Dialect,
    unit: Unit,
    position: i128,
    ty: &ColumnType,
) -> Option<String> {
    let key = unit.key_at(position, ty);
    match unit {
        Unit::Number => dialect.literal(&key, &ColumnType::new(Kind::BIGINT, "")),
        Unit::Day | Unit::UuidPrefix => dialect.literal(&key, ty),
    }
}

/// The same in Concord's own SQL, for a local part. `buckets` are sorted.
pub fn in_local_buckets(
    buckets: &[i32],
    ranges: &Ranges,
    fields: &Fields,
    part: &Part,
) -> Option<Condition> {
    let field = &fields[ranges.field];
    let key = field.column(part);
    let operand = quote_with('"', &key.name);
    let column = RangeColumn { ranges, operand, ty: &key.ty, dialect: None };
    Some(field.mask.condition(column.condition(buckets, MAX_RANGES_SHOWN)?.0))
}

/// Cuts a range of a remote part into at most `pieces`, and gives a condition for each. Every row
/// meets just one of them. There are none unless an index can serve them.
pub fn split_range(
    range: KeyRange,
    pieces: usize,
    scheme: &Scheme,
    fields: &Fields,
    part: &Part,
) -> Vec<Condition> {
    let conditions = || {
        let ranges = match &scheme.buckets {
            Buckets::Ranges(ranges) => ranges,
            Buckets::Intervals(intervals) => {
                let sql = IntervalSql::new(intervals, fields, part).filter(|sql| sql.is_indexed)?;
                return Some(sql.split(range, pieces));
            }
            Buckets::Hashed(_) => return None,
        };
        let field = &fields[ranges.field];
        let key =
            field.output(part).filter(|key| !key.column.ty.loose && field.is_indexed(part))?;
        let column = RangeColumn::new(ranges, &key, &*part.remote()?.dialect);
        let pieces = range.split(&scheme.buckets, pieces as u64);
        let cuts = pieces[1..].iter().map(|piece| column.first_key(piece.first as u64));
        Some(between(&column.operand, &cuts.collect::<Option<Vec<_>>>()?, field.mask))
    };
    conditions().unwrap_or_default()
}

/// Whether an index of a remote part finds the rows of any [aligned](Buckets::aligned) range of
/// buckets, but for [`NO_RANGE`].
pub fn can_seek(buckets: &Buckets, fields: &Fields, part: &Part) -> bool {
    let ranges = match buckets {
        Buckets::Ranges(ranges) => ranges,
        Buckets::Intervals(intervals) => {
            return IntervalSql::new(intervals, fields, part).is_some_and(|sql| sql.is_indexed);
        }
        Buckets::Hashed(_) => return false,
    };
    let field = &fields[ranges.field];
    let (Some(query), Some(key)) = (part.pushable(), field.output(part)) else { return false };
    let ty = &key.column.ty;
    let column = RangeColumn::new(ranges, &key, &*query.dialect);
    field.is_indexed(part)
        && (ty.kind.is_whole() || ty.kind == Kind::Date || ranges.unit == Unit::UuidPrefix)
        && !ty.loose
        && column.operand == key.sql
        && [0, ranges.count - 1].iter().all(|bucket| column.first_key(*bucket).is_some())
}

/// A condition for each stretch of a key between rising constants. NULL is in the first.
pub fn between(key: &str, cuts: &[String], mask: Mask) -> Vec<Condition> {
    let first = cuts.first().map(|cut| format!("({key} < {cut} OR {key} IS NULL)"));
    let inner =
        cuts.windows(2).map(|ends| format!("({key} >= {} AND {key} < {})", ends[0], ends[1]));
    let last = cuts.last().map(|cut| format!("{key} >= {cut}"));
    first.into_iter().chain(inner).chain(last).map(|sql| mask.condition(sql)).collect()
}

/// An expression for the number of a key's bucket.
pub fn bucket_number(
    ranges: &Ranges,
    key: &Output,
    dialect: &dyn Dialect,
    hashing: &dyn Hashing,
) -> Option<String> {
    let column = RangeColumn::new(ranges, key, dialect);
    let operand = &column.operand;
    let index = |position: &str| hashing.range_index(position, ranges.low, ranges.width);
    let inner = match ranges.unit {
        Unit::Number => index(operand),
        // MySQL has dates that are no day.
        Unit::Day => format!("COALESCE({}, {NO_RANGE})", index(&hashing.day_number(operand))),
        Unit::UuidPrefix => index(&hashing.uuid_prefix(operand, column.ty)?),
    };
    let last = ranges.count - 1;
    let first_key = column.first_key(0)?;
    let start_of_last = column.first_key(last)?;
    Some(format!(
        "CASE WHEN {operand} >= {start_of_last} THEN {last} WHEN {operand} >= {first_key} THEN {inner} \
         WHEN {operand} < {first_key} THEN 0 ELSE {NO_RANGE} END"
    ))
}

impl<'a> RangeColumn<'a> {
    fn new(ranges: &'a Ranges, key: &'a Output, dialect: &'a dyn Dialect) -> Self {
        Self { ranges, operand: key.operand(dialect), ty: &key.column.ty, dialect: Some(dialect) }
    }

    /// The first key of a bucket, as a constant.
    fn first_key(&self, bucket: u64) -> Option<String> {
        let Self { ranges, ty, .. } = self;
        match (self.dialect, ranges.first_key(bucket)) {
            (Some(dialect), _) => key_constant(dialect, ranges.unit, ranges.start(bucket), ty),
            (None, key @ Value::Date(_)) => Some(format!("DATE '{}'", key.text()?)),
            (None, key) => Some(key.text()?.into_owned()),
        }
    }

    /// A condition of at most `most_ranges` ranges that holds in all of `buckets`, which are sorted,
    /// and whether it holds in them only. `None` when there is no such condition.
    fn condition(&self, buckets: &[i32], most_ranges: usize) -> Option<(String, bool)> {
        let Self { ranges, operand, ty, .. } = self;
        let (odd, buckets) =
            buckets.split_at(buckets.partition_point(|bucket| *bucket == NO_RANGE));
        if (!odd.is_empty() && !only_null_is_odd(ty)) || (ranges.unit == Unit::Day && ty.loose) {
            return None;
        }
        // All but the widest gaps between buckets are bridged.
        let bridged = widest_gaps(buckets).get(most_ranges - 1).copied().unwrap_or(1);
        let mut conditions: Vec<_> = odd.iter().map(|_| format!("{operand} IS NULL")).collect();
        for run in buckets.chunk_by(|a, b| b - a <= bridged) {
            let first = run[0] as u64;
            let after = run[run.len() - 1] as u64 + 1;
            let bound =
                |sign, bucket| Some(format!("{operand} {sign} {}", self.first_key(bucket)?));
            conditions.push(match (first > 0, after < ranges.count) {
                (true, true) => format!("({} AND {})", bound(">=", first)?, bound("<", after)?),
                (true, false) => bound(">=", first)?,
                (false, true) => bound("<", after)?,
                (false, false) => format!("{operand} IS NOT NULL"),
            });
        }
        (!conditions.is_empty()).then(|| (format!("({})", conditions.join(" OR ")), bridged == 1))
    }
}

/// The rows of an integer key that have these ids.
fn in_integers(dialect: &dyn Dialect, operand: &str, ids: &[i128]) -> String {
    let integers = ids.iter().filter(|id| id.unsigned_abs() <= u64::MAX.into());
    let listed = in_list(dialect, operand, &integers.map(i128::to_string).collect::<Vec<_>>());
    if ids.contains(&NULL_KEY) { format!("({listed} OR {operand} IS NULL)") } else { listed }
}

pub fn in_list(dialect: &dyn Dialect, expression: &str, constants: &[String]) -> String {
    if constants.is_empty() { "1 = 0".into() } else { dialect.is_one_of(expression, constants) }
}
