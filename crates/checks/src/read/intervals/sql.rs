//! [`Intervals`] in the SQL of one remote part.

use concord_canon::{ColumnType, Kind};
use concord_dialects::{Dialect, Hashing};
use concord_federation::{Condition, Disclosure, Output};

use super::{Intervals, MODULUS, MULTIPLIER, NUMBERS};
use crate::bind::{Fields, Mask};
use crate::read::buckets::only_null_is_odd;
use crate::read::conditions::{key_constant, max_ranges};
use crate::read::cuts::{below, between, from};
use crate::read::{KeyColumn, KeyRange, NO_RANGE, Unit};
use crate::side::Part;

pub struct IntervalSql<'a> {
    intervals: &'a Intervals,
    dialect: &'a dyn Dialect,
    keys: Vec<Output>,
    operands: Vec<String>,
    /// Each cut, as constants.
    cuts: Vec<Vec<String>>,
    mask: Mask,
    /// An index starts with the columns of the cuts.
    pub is_indexed: bool,
}

/// How many of these columns an index of a remote part starts with, and can seek on.
pub fn indexed_columns(columns: &[KeyColumn], fields: &Fields, part: &Part) -> usize {
    let (Some(query), Some(table)) = (part.pushable(), part.table()) else { return 0 };
    let is_at = |(name, column): &(&String, &KeyColumn)| {
        fields[column.field].output(part).is_some_and(|key| {
            key.sql == query.dialect.quote_name(name)
                && key.operand(&*query.dialect) == key.sql
                && !key.column.ty.loose
        })
    };
    let depths = table
        .indexes
        .iter()
        .map(|index| index.columns.iter().zip(columns).take_while(is_at).count());
    depths.max().unwrap_or(0)
}

impl<'a> IntervalSql<'a> {
    /// `None` for a local part, and for one whose source does not enforce the columns' types.
    pub fn new(intervals: &'a Intervals, fields: &Fields, part: &'a Part) -> Option<Self> {
        let dialect = &*part.remote()?.dialect;
        let columns = &intervals.columns;
        let key = |column: &KeyColumn| {
            fields[column.field].output(part).filter(|key| !key.column.ty.loose)
        };
        let keys = columns.iter().map(key).collect::<Option<Vec<_>>>()?;
        let constants = |cut: &Vec<i128>| {
            let each = cut.iter().zip(columns).zip(&keys);
            each.map(|((at, column), key)| key_constant(dialect, column.unit, *at, &key.column.ty))
                .collect::<Option<Vec<_>>>()
        };
        Some(Self {
            intervals,
            dialect,
            operands: keys.iter().map(|key| key.operand(dialect)).collect(),
            cuts: intervals.cuts.iter().map(constants).collect::<Option<_>>()?,
            keys,
            mask: columns.iter().map(|column| fields[column.field].mask).collect(),
            is_indexed: (1..=indexed_columns(columns, fields, part)).contains(&intervals.depth()),
        })
    }

    /// The number of a row's bucket. `digest` is that of its key.
    pub fn bucket(&self, hashing: &dyn Hashing, digest: &str) -> Option<Output> {
        let positions = (0..self.keys.len()).map(|at| self.position(at, hashing));
        let positions = positions.collect::<Option<Vec<_>>>()?;
        let reduced = |position: &String| format!("ABS({})", hashing.modulo(position, MODULUS));
        let mix = |mix: String, next| {
            format!("{} * {MULTIPLIER} + {next}", hashing.modulo(&mix, MODULUS))
        };
        let spread = match self.intervals.by_digest {
            true => digest.to_owned(),
            false => positions.iter().map(reduced).reduce(mix)?,
        };
        let remainder = hashing.modulo(&spread, self.intervals.buckets_each);
        let first_bucket = self.first_bucket(0, self.cuts.len());
        let sql = format!(
            "CASE WHEN {} THEN {NO_RANGE} ELSE {first_bucket} + {remainder} END",
            any_is_null(&positions)
        );
        Some(Output::computed(sql, Kind::BIGINT, Disclosure::Key))
    }

    /// The same where it takes no hash, and a source is sure to agree with Concord on odd keys.
    pub fn unhashed_bucket(&self) -> Option<Output> {
        let is_plain = !self.intervals.by_digest && self.has_only_null_as_odd();
        self.bucket(self.dialect.hashing().filter(|_| is_plain)?, "")
    }

    fn has_only_null_as_odd(&self) -> bool {
        self.keys.iter().all(|key| only_null_is_odd(&key.column.ty))
    }

    /// A column's position, which is NULL where [`Intervals::usable`] gives none. A UUID is never
    /// computed with, so it stands for its own.
    fn position(&self, at: usize, hashing: &dyn Hashing) -> Option<String> {
        let operand = &self.operands[at];
        let ty = &self.keys[at].column.ty;
        if only_null_is_odd(ty) {
            return Some(operand.clone());
        }
        let unit = self.intervals.columns[at].unit;
        let (limits, position) = match unit {
            Unit::Day => (Unit::DAYS, hashing.day_number(operand)),
            _ => (NUMBERS, operand.clone()),
        };
        let constant = |position: i128| match unit {
            Unit::Day => key_constant(self.dialect, unit, position, ty),
            _ => self
                .dialect
                .literal(&unit.key_at(position, ty), &ColumnType::new(Kind::NUMERIC, "")),
        };
        let least = constant(*limits.start())?;
        let most = constant(*limits.end())?;
        Some(format!(
            "(CASE WHEN {operand} >= {least} AND {operand} <= {most} THEN {position} END)"
        ))
    }

    /// The first bucket of a row's interval, by a binary search from interval `first` to `last`.
    fn first_bucket(&self, first: usize, last: usize) -> String {
        if first == last {
            return (first as u64 * self.intervals.buckets_each).to_string();
        }
        let middle = (first + last) / 2;
        format!(
            "CASE WHEN {} THEN {} ELSE {} END",
            below(&self.cut_columns(), &self.cuts[middle]),
            self.first_bucket(first, middle),
            self.first_bucket(middle + 1, last)
        )
    }

    fn cut_columns(&self) -> Vec<&str> {
        self.operands.iter().take(self.intervals.depth()).map(String::as_str).collect()
    }

    /// The rows of the intervals from `first` to `last`. `None` if that is all of them.
    fn within(&self, first: usize, last: usize) -> Option<String> {
        let names = self.cut_columns();
        match (first.checked_sub(1).and_then(|at| self.cuts.get(at)), self.cuts.get(last)) {
            (Some(start), Some(end)) => Some(between(&names, start, end)),
            (Some(start), None) => Some(from(&names, start)),
            (None, Some(end)) => Some(below(&names, end)),
            (None, None) => None,
        }
    }

    /// A condition that holds in all of `buckets`, which are sorted, and whether they are all the
    /// buckets of their intervals. `None` when there is no such condition.
    pub fn condition(&self, buckets: &[i32]) -> Option<(Condition, bool)> {
        let (odd, buckets) =
            buckets.split_at(buckets.partition_point(|bucket| *bucket == NO_RANGE));
        if !odd.is_empty() && !self.has_only_null_as_odd() {
            return None;
        }
        let each = self.intervals.buckets_each as usize;
        let mut touched: Vec<_> = buckets.iter().map(|bucket| *bucket as usize / each).collect();
        touched.dedup();
        let runs = touched.chunk_by(|a, b| b - a == 1);
        let runs = runs.map(|run| self.within(run[0], run[run.len() - 1]));
        let mut conditions = runs.collect::<Option<Vec<_>>>()?;
        conditions.extend(odd.first().map(|_| any_is_null(&self.operands)));
        if !(1..=max_ranges(self.is_indexed)).contains(&conditions.len()) {
            return None;
        }
        let condition = self.mask.condition(format!("({})", conditions.join(" OR ")));
        Some((condition, buckets.len() == touched.len() * each))
    }

    /// Cuts a range into at most `pieces`, and gives a condition for each. Every row meets just one.
    pub fn split(&self, range: KeyRange, pieces: usize) -> Vec<Condition> {
        let interval = |bucket: i32| {
            (bucket.max(0) as usize / self.intervals.buckets_each as usize).min(self.cuts.len())
        };
        let first = interval(range.first);
        let length = interval(range.last) + 1 - first;
        let pieces = pieces.min(length);
        let start = |piece: usize| match piece {
            0 => 0,
            _ if piece == pieces => self.cuts.len() + 1,
            _ => first + piece * length / pieces,
        };
        let cut_keys = &self.keys[..self.intervals.depth()];
        let doubts_not_null = self.dialect.hashing().is_some_and(|sql| sql.skips_nulls());
        let is_nullable = doubts_not_null || cut_keys.iter().any(|key| key.column.nullable);
        let is_null = any_is_null(&self.operands[..cut_keys.len()]);
        let condition = |piece: usize| {
            let within = self.within(start(piece), start(piece + 1) - 1)?;
            Some(self.mask.condition(match piece {
                _ if !is_nullable => within,
                0 => format!("({within} OR {is_null})"),
                _ => format!("({within} AND NOT ({is_null}))"),
            }))
        };
        (0..pieces).map(condition).collect::<Option<_>>().unwrap_or_default()
    }
}

fn any_is_null(expressions: &[String]) -> String {
    let tests: Vec<_> = expressions.iter().map(|sql| format!("{sql} IS NULL")).collect();
    tests.join(" OR ")
}
