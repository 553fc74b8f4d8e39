//! Buckets for keys that equal ranges of their first column would crowd together, such as
//! `(tenant_id, id)` with few tenants, or numbers that lie in clusters.
//!
//! The keys are cut, on as many columns as it takes, into intervals that hold about as many rows
//! each, and that an index can seek. A remainder of the key deals each interval's rows into buckets.
//!
//! Invariant: [`Intervals::bucket`] and its twin in `sql` give a key the same bucket.

mod sql;

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

pub use self::sql::{IntervalSql, indexed_columns};
use super::{KeyColumn, NO_RANGE, Unit};

/// Two primes that mix the positions of a key into one number. No step passes 31 bits.
const MODULUS: u64 = 1_048_573;
const MULTIPLIER: u64 = 1021;
/// The whole numbers that have a position: those of every integer type.
const NUMBERS: RangeInclusive<i128> = -(1 << 64)..=1 << 64;
/// Saved intervals are given up when one of them has grown to this many new ones.
const MAX_GROWTH: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intervals {
    /// The leading columns of the key. Only the last may be a UUID.
    pub columns: Vec<KeyColumn>,
    /// Where each interval but the first starts, in rising order. All have the positions of as many
    /// of the first columns.
    pub cuts: Vec<Vec<i128>>,
    pub buckets_each: u64,
    /// The remainder is that of the key's digest, since the positions are not all of the key.
    pub by_digest: bool,
}

impl Intervals {
    /// With about `count` buckets in all.
    pub fn new(columns: Vec<KeyColumn>, cuts: Vec<Vec<i128>>, count: u64, by_digest: bool) -> Self {
        // Keys that rise in even steps reach every remainder of a prime.
        let is_prime = |n: &u64| (2..=n.isqrt()).all(|factor| !n.is_multiple_of(factor));
        let wanted = count / (cuts.len() as u64 + 1);
        let buckets_each =
            (2..=wanted).rev().filter(|n| *n != MULTIPLIER).find(is_prime).unwrap_or(1);
        Self { columns, cuts, buckets_each, by_digest }
    }

    pub fn count(&self) -> u64 {
        (self.cuts.len() as u64 + 1) * self.buckets_each
    }

    /// How many columns the cuts have.
    pub fn depth(&self) -> usize {
        self.cuts.first().map_or(0, Vec::len)
    }

    /// A column's position, unless it lies where some engine cannot compute with it.
    pub fn usable(unit: Unit, position: Option<i128>) -> Option<i128> {
        let limits = if unit == Unit::Day { Unit::DAYS } else { NUMBERS };
        position.filter(|position| limits.contains(position))
    }

    /// The bucket of a key that has this digest and these usable positions, or fewer if it is odd.
    pub fn bucket(&self, positions: &[i128], digest: u64) -> i32 {
        if positions.len() < self.columns.len() {
            return NO_RANGE;
        }
        let interval = self.cuts.partition_point(|cut| cut[..] <= positions[..cut.len()]) as u64;
        let reduced = |position: &i128| (position.unsigned_abs() % u128::from(MODULUS)) as u64;
        let mixed =
            || positions.iter().fold(0, |mix, next| mix % MODULUS * MULTIPLIER + reduced(next));
        let remainder = if self.by_digest { digest } else { mixed() } % self.buckets_each;
        (interval * self.buckets_each + remainder) as i32
    }

    /// Whether these intervals, which an earlier run saved, still spread the rows about as evenly as
    /// those that would be chosen now.
    pub fn can_stand_for(&self, chosen: &Self) -> bool {
        let is_alike = (&self.columns, self.by_digest, self.depth())
            == (&chosen.columns, chosen.by_digest, chosen.depth());
        let is_sound =
            self.cuts.iter().all(|cut| cut.len() == self.depth()) && self.cuts.is_sorted();
        let interval = |cut: &Vec<i128>| self.cuts.partition_point(|saved| saved <= cut);
        let mut together = chosen.cuts.chunk_by(|a, b| interval(a) == interval(b));
        is_alike
            && is_sound
            && (chosen.count().div_ceil(4)..=4 * chosen.count()).contains(&self.count())
            && together.all(|cuts| cuts.len() <= MAX_GROWTH)
    }
}
