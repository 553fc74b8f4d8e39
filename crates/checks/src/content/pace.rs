//! Sizes the ranges of a check so that each takes a few seconds.
//!
//! Invariant: ranges that follow one another cover every bucket once, whatever their sizes.

use std::time::Duration;

use crate::read::{KeyRange, NO_RANGE};

/// The first range has about this many rows, and a table of up to twice as many is one range.
const FIRST_ROWS: u64 = 100_000;
/// A job of the cluster takes too long to start for less.
const FIRST_ROWS_ON_A_CLUSTER: u64 = 4_000_000;
/// A smaller range would mostly be the cost of starting it, unless it outlasts its snapshot.
const MIN_ROWS: u64 = 20_000;
/// However few its rows, a slow table may be cut into this many ranges.
const MAX_RANGES_OF_A_SMALL_TABLE: u64 = 32;
/// For a larger share of a table, a planner would rather read it all.
const MIN_RANGES: u64 = 4;
/// The rest after the last range is not waited out, so that range must be a small share.
const MIN_RANGES_UNDER_MAX_LOAD: u64 = 16;
/// The most by which one range's time changes the size of the next.
const MAX_STEP: f64 = 4.0;

/// What is known of a check that can be read in ranges.
#[derive(Debug, Clone, Copy, Default)]
pub struct Workload {
    pub buckets: u64,
    /// On the larger side.
    pub rows: u64,
    /// The option `range_rows`.
    pub range_rows: Option<u64>,
    pub is_throttled: bool,
    pub has_cluster: bool,
    /// No source hashes.
    pub is_streamed: bool,
    /// No index finds the keys of [`NO_RANGE`], so that bucket is a range by itself.
    pub has_odd_keys: bool,
}

/// All sizes are in buckets.
#[derive(Debug)]
pub struct Pace {
    buckets: u64,
    size: u64,
    min_size: u64,
    max_size: u64,
    has_odd_keys: bool,
    /// The rest may be one range, if the whole table would take no longer than a range should. A
    /// source then passes over the rows before it again, which costs little beside sending rows.
    may_finish_at_once: bool,
}

impl Pace {
    /// For a check that is one range.
    pub fn whole() -> Self {
        Self {
            buckets: 1,
            size: 1,
            min_size: 1,
            max_size: 1,
            has_odd_keys: false,
            may_finish_at_once: false,
        }
    }

    pub fn new(work: Workload) -> Self {
        let Workload { buckets, rows, has_odd_keys, .. } = work;
        let holding = |wanted: u64| {
            let size = u128::from(wanted) * u128::from(buckets) / u128::from(rows.max(1));
            size.clamp(1, buckets.into()) as u64
        };
        if let Some(size) = work.range_rows.map(holding) {
            return Self {
                buckets,
                size,
                min_size: size,
                max_size: size,
                has_odd_keys,
                may_finish_at_once: false,
            };
        }
        let first_rows = if work.has_cluster { FIRST_ROWS_ON_A_CLUSTER } else { FIRST_ROWS };
        let is_throttled = work.is_throttled && rows >= MIN_ROWS;
        let min_ranges = if is_throttled { MIN_RANGES_UNDER_MAX_LOAD } else { MIN_RANGES };
        let max_size = buckets.div_ceil(min_ranges);
        let min_size = holding(MIN_ROWS).min(buckets.div_ceil(MAX_RANGES_OF_A_SMALL_TABLE));
        let is_small = rows <= 2 * first_rows && !is_throttled;
        let size = if is_small { buckets } else { holding(first_rows).clamp(min_size, max_size) };
        let may_finish_at_once = work.is_streamed && !work.is_throttled;
        Self { buckets, size, min_size, max_size, has_odd_keys, may_finish_at_once }
    }

    /// The range that starts at this bucket.
    pub fn range_from(&self, first: i32) -> KeyRange {
        if first == NO_RANGE && self.has_odd_keys && !self.is_whole() {
            return KeyRange { first, last: first };
        }
        let end = first.max(0) as u64 + self.size;
        let is_last = self.buckets.saturating_sub(end) <= self.size / 8;
        KeyRange { first, last: if is_last { i32::MAX } else { end as i32 - 1 } }
    }

    pub fn is_whole(&self) -> bool {
        self.size >= self.buckets
    }

    /// Takes in how long a range took, so that the next takes about `target`.
    pub fn record(&mut self, took: Duration, target: Duration) {
        let step = target.div_duration_f64(took.max(Duration::from_millis(1)));
        if self.may_finish_at_once && self.size as f64 * step >= self.buckets as f64 {
            self.size = self.size.max(self.buckets - 1);
        } else {
            self.resize(step.clamp(1.0 / MAX_STEP, MAX_STEP));
        }
    }

    pub fn can_shrink(&self) -> bool {
        self.size > self.min_size
    }

    /// For a range that was in somebody's way.
    pub fn shrink(&mut self) {
        self.may_finish_at_once = false;
        self.resize(1.0 / MAX_STEP);
    }

    /// For a range that has met a time limit: no later one is as large.
    pub fn shrink_for_good(&mut self) {
        self.shrink();
        self.max_size = self.size;
    }

    /// For a range that has outlasted its snapshot. It lowers the least size, down to one bucket.
    pub fn shrink_past_least(&mut self) {
        self.min_size = self.min_size.min((self.size / MAX_STEP as u64).max(1));
        self.shrink();
    }

    fn resize(&mut self, factor: f64) {
        self.size =
            ((self.size as f64 * factor).round() as u64).clamp(self.min_size, self.max_size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds that each range takes, on a source that hashes this many rows in one.
    fn seconds(work: Workload, rows_a_second: u64) -> Vec<f64> {
        let mut pace = Pace::new(work);
        let mut all = Vec::new();
        let mut covered = Vec::new();
        let mut next = Some(NO_RANGE);
        while let Some(first) = next {
            let range = pace.range_from(first);
            let buckets = first..=range.last.min(work.buckets as i32 - 1);
            let rows = buckets.clone().count() as u64 * work.rows / work.buckets;
            let took = Duration::from_secs_f64(rows as f64 / rows_a_second as f64);
            pace.record(took, Duration::from_secs(4));
            all.push(took.as_secs_f64());
            covered.extend(buckets);
            next = range.last.checked_add(1);
        }
        assert_eq!(covered, Vec::from_iter(NO_RANGE..work.buckets as i32), "{work:?}");
        all
    }

    fn table(rows: u64) -> Workload {
        Workload { buckets: 4096, rows, ..Workload::default() }
    }

    #[test]
    fn a_small_table_is_one_range_unless_it_is_in_the_way() {
        let mut pace = Pace::new(Workload { has_odd_keys: true, ..table(200_000) });
        assert_eq!(pace.range_from(NO_RANGE), KeyRange::ALL);
        pace.shrink();
        assert_eq!(pace.range_from(NO_RANGE), KeyRange { first: NO_RANGE, last: NO_RANGE });
        assert_eq!(pace.range_from(0), KeyRange { first: 0, last: 1023 });
        assert_eq!(Pace::whole().range_from(NO_RANGE), KeyRange::ALL);
        assert!(!Pace::whole().can_shrink());
    }

    #[test]
    fn a_range_that_outlasts_its_snapshot_shrinks_down_to_one_bucket() {
        let mut pace = Pace::new(table(1_000_000));
        (0..9).for_each(|_| pace.shrink());
        assert_eq!(pace.range_from(7), KeyRange { first: 7, last: 87 });
        for last in [26, 11, 7, 7] {
            pace.shrink_past_least();
            assert_eq!(pace.range_from(7), KeyRange { first: 7, last });
        }
    }

    #[test]
    fn ranges_settle_at_a_few_seconds_on_a_fast_and_on_a_slow_source() {
        for rows_a_second in [10_000, 1_000_000] {
            let all = seconds(table(50_000_000), rows_a_second);
            assert!(all[4..all.len() - 1].iter().all(|took| (3.0..5.0).contains(took)), "{all:?}");
        }
    }

    #[test]
    fn the_rest_of_a_streamed_table_is_one_range_if_that_is_quick() {
        let streamed = Workload { is_streamed: true, ..table(1_000_000) };
        assert_eq!(seconds(streamed, 500_000).len(), 2);
        assert_eq!(seconds(streamed, 200_000), seconds(table(1_000_000), 200_000));
        assert!(seconds(Workload { is_throttled: true, ..streamed }, 500_000).len() >= 16);
    }

    #[test]
    fn every_bucket_is_covered_once() {
        for buckets in [1, 2, 7, 1000] {
            for (range_rows, is_throttled) in [(None, false), (None, true), (Some(1), false)] {
                let work = Workload { buckets, range_rows, is_throttled, ..table(1_000_000) };
                seconds(work, 500_000);
                seconds(Workload { has_odd_keys: true, ..work }, 500_000);
            }
        }
    }
}
