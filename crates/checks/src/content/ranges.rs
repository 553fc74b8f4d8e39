//! Compares the sides one range at a time: each is pinned, compared, let go of and recorded.
//!
//! Invariant: a range counts only once all of it has been read. One that fails leaves no trace in
//! the accounts, and so can be taken again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use concord_canon::{Role, SOURCE, TARGET};
use concord_error::{Error, ErrorKind, Result};
use datafusion::common::HashSet;

use super::checkpoints::{Checkpoints, Equal, this_minute};
use super::pace::{Pace, Workload};
use super::reuse::{Reused, Unchanged, find_unchanged};
use crate::diff::Diff;
use crate::note::Note;
use crate::options::{ACCEPT, RANGE_ROWS};
use crate::read::{BucketId, KeyRange, NO_RANGE, OpenSides, Signal, Snapshot};
use crate::retry::Retry;

/// How long a range should take.
const RANGE_TIME: Duration = Duration::from_secs(4);
/// The same where no connection is free to look for waiters, and under `max_load`.
const SHORT_RANGE_TIME: Duration = Duration::from_secs(1);
/// To hash a range takes about this many times as long as to see that it has not changed.
const HASHING_COST: u32 = 4;
/// A slice costs more than its share of a scan, so only a table of twice as many rows is cut at once.
const SLICE_ROWS: u64 = 4_000_000;
/// How many slices a table gets that was in the way, or is under `max_load`.
const SMALL_SLICES: u64 = 16;
const SMALL_SLICE_ROWS: std::ops::RangeInclusive<u64> = 20_000..=1_000_000;
/// A slice that outlasts its snapshot is cut into this many.
const SLICE_STEP: u64 = 4;
/// Every pass has a query for each slice, so they are never smaller or more than this.
const MIN_SLICE_ROWS: u64 = 100;
const MAX_SLICES: u64 = 16_384;

/// The work of one check, from its first range to its last.
pub struct RangeLoop<'a> {
    sides: &'a mut OpenSides,
    diff: &'a mut Diff,
    checkpoints: Option<Checkpoints>,
    work: Workload,
    pace: Pace,
    /// Each side can find a range's rows by an index.
    can_seek: bool,
    /// Where they cannot, or too slowly: the rows of each slice that a side is read in, if it is.
    slice_rows: Option<u64>,
    retry: Retry,
    reused: Reused,
}

/// How a range that outlasts its snapshot is read the next time.
#[derive(Clone, Copy)]
enum Finer {
    Ranges,
    /// Of this many rows each.
    Slices(u64),
}

/// A range that has been read.
struct Compared {
    diff: Diff,
    signals: Vec<Signal>,
    unchanged: Unchanged,
    /// When the reading began, in minutes since 1970.
    minute: i64,
    took: Duration,
    /// How long it should have taken.
    target: Duration,
}

impl<'a> RangeLoop<'a> {
    /// `sides` are pinned, and the larger has about this many `rows`.
    pub fn new(
        sides: &'a mut OpenSides,
        diff: &'a mut Diff,
        checkpoints: Option<Checkpoints>,
        rows: u64,
    ) -> Self {
        let comparison = Arc::clone(&sides.shared.comparison);
        let scheme = &diff.plan.scheme;
        let work = Workload {
            buckets: scheme.buckets.count(),
            rows,
            range_rows: comparison.options.get(RANGE_ROWS),
            is_throttled: sides.is_throttled(),
            has_cluster: comparison.cx.resolver.cluster().is_some(),
            is_streamed: sides.is_all_streamed(),
            has_odd_keys: sides.has_odd_keys(scheme),
        };
        // A key such as (tenant, id) may have too few values in its first column.
        let is_coarse = rows / work.buckets > work.range_rows.unwrap_or(SLICE_ROWS);
        let can_seek = sides.can_seek(scheme) && !(is_coarse && sides.can_slice());
        let slice_rows = match work.range_rows {
            _ if can_seek => None,
            Some(rows) => Some(rows),
            None if work.is_throttled => Some(small_slice(rows)),
            None => (rows > 2 * SLICE_ROWS).then_some(SLICE_ROWS),
        };
        Self {
            pace: if can_seek { Pace::new(work) } else { Pace::whole() },
            slice_rows: slice_rows.filter(|each| rows == 0 || *each < rows),
            retry: Retry::start(),
            reused: Reused::default(),
            sides,
            diff,
            checkpoints,
            work,
            can_seek,
        }
    }

    /// Does all the reading, and gives the connections back.
    pub async fn run(mut self) -> Result<()> {
        let mut next = Some(NO_RANGE);
        while let Some(first) = next {
            let range = self.range_from(first);
            let compared = match self.compare(range).await {
                Ok(compared) => compared,
                Err(error) => {
                    let has_overrun = error.kind == ErrorKind::Conflict && self.sides.has_overrun();
                    match self.finer(range).filter(|_| has_overrun) {
                        Some(finer) => self.cut_finer(range, finer).await,
                        None => self.recover(error).await?,
                    }
                    continue;
                }
            };
            self.succeeded().await;
            // Slices that were cut to find the odd keys are of no use to the other ranges.
            if self.can_seek {
                self.slice_rows = None;
                self.sides.forget_slices();
            }
            self.record(range, compared).await?;
            next = range.last.checked_add(1);
            if self.diff.is_recheck_due(next.is_none()) {
                self.recheck().await?;
            }
        }
        while let Err(error) = self.sides.finish().await {
            self.retry.after(error).await?;
        }
        self.note_long_snapshots();
        if let Some(checkpoints) = &mut self.checkpoints {
            checkpoints.finish().await;
            let is_on_disk = self.sides.shared.comparison.cx.resolver.store().is_on_disk();
            let rows = self.diff.total().rows[SOURCE];
            self.diff.notes.extend(self.reused.note(checkpoints, rows, is_on_disk));
        }
        self.diff.finish_ranges()
    }

    /// A range ends where an earlier run did, so that all before that point can be passed over.
    fn range_from(&self, first: i32) -> KeyRange {
        let range = self.diff.plan.scheme.buckets.aligned(self.pace.range_from(first));
        let last_bucket = self.work.buckets as i32 - 1;
        match self.checkpoints.as_ref().and_then(Checkpoints::last_known) {
            Some(last) if range != KeyRange::ALL && range.contains(last) && last < last_bucket => {
                KeyRange { first, last }
            }
            _ => range,
        }
    }

    async fn compare(&mut self, range: KeyRange) -> Result<Compared> {
        let plan = Arc::clone(&self.diff.plan);
        let scheme = &plan.scheme;
        let (done, expected) = plan.progress.begin_range();
        self.sides.pin_unless_held().await?;
        let started = Instant::now();
        let minute = this_minute();
        if let Some(rows) = self.slice_rows {
            self.sides.cut_slices(rows).await?;
        }
        self.sides.open_parallel_ranges(scheme, range).await?;
        match self.finer(range) {
            Some(Finer::Ranges) => self.sides.limit_age(plan.run.max_snapshot_age),
            Some(Finer::Slices(_)) => self.sides.limit_age_of_slices(plan.run.max_snapshot_age),
            None => {}
        }
        let is_short = self.work.is_throttled || !self.sides.can_look_for_waiters();

        // A source says nothing until its whole scan is done, so only pieces of one can be counted.
        let is_counted =
            range != KeyRange::ALL || self.slice_rows.is_some() || self.sides.is_all_streamed();
        plan.run.progress.begin("hashing the rows", if is_counted { 2 * expected } else { 0 });
        plan.run.progress.advance(2 * done);

        let mut signals = Vec::new();
        let mut unchanged = Unchanged::default();
        if let Some(checkpoints) = &self.checkpoints {
            signals = self.sides.signals(scheme).await?;
            unchanged = find_unchanged(self.sides, scheme, checkpoints, range, &signals).await?;
        }
        let mut diff = self.diff.for_range(range);
        if unchanged.buckets.is_empty() {
            diff.compare_range(self.sides, range).await?;
        } else {
            let mut others = HashSet::new();
            for bucket in range.buckets(&scheme.buckets) {
                let id = BucketId { group: 0, bucket };
                match unchanged.buckets.get(&bucket) {
                    Some(equal) => diff.count_as_equal(id, equal.rows),
                    None => drop(others.insert(id)),
                }
            }
            diff.compare_buckets(self.sides, others, unchanged.other_rows).await?;
        }
        let target = if is_short { SHORT_RANGE_TIME } else { RANGE_TIME };
        Ok(Compared { diff, signals, unchanged, minute, took: started.elapsed(), target })
    }

    /// How a range of the pinned sides could be read in smaller pieces. One that cannot be has no
    /// limit on its snapshots, so that the check finishes.
    fn finer(&self, range: KeyRange) -> Option<Finer> {
        if self.work.has_cluster || self.work.range_rows.is_some() {
            return None;
        }
        let buckets = &self.diff.plan.scheme.buckets;
        let length = range.buckets(buckets).count();
        let least = buckets.aligned(KeyRange { last: range.first.max(0), ..range });
        if self.can_seek && length > least.buckets(buckets).count() {
            return Some(Finer::Ranges);
        }
        // No index finds the odd keys, so their range passes over every row.
        let range_rows = (self.can_seek && range.last != NO_RANGE)
            .then(|| (self.work.rows / self.work.buckets).max(1) * length as u64);
        let rows = finer_slice(self.slice_rows.or(range_rows), self.work.rows)?;
        self.sides.can_slice().then_some(Finer::Slices(rows))
    }

    /// Each call leaves smaller pieces, so it needs no limit on retries.
    async fn cut_finer(&mut self, range: KeyRange, finer: Finer) {
        self.sides.release().await;
        match finer {
            Finer::Ranges => self.pace.shrink_past_least(),
            Finer::Slices(rows) => {
                // Each range would ask about every slice, so the rest of the table is one range.
                if range.last != NO_RANGE {
                    self.can_seek = false;
                    self.pace = Pace::whole();
                }
                self.slice_rows = Some(rows);
                self.sides.forget_slices();
            }
        }
    }

    /// Whoever gives `range_rows` has lifted the limit.
    fn note_long_snapshots(&mut self) {
        for role in Role::BOTH {
            let age = self.sides.longest_ages[role];
            if age > self.diff.plan.run.max_snapshot_age && self.work.range_rows.is_none() {
                self.diff.notes.push(Note::LongSnapshot(role, age));
            }
        }
    }

    /// Lets go of the sides, and waits until the work that failed can be taken again.
    async fn recover(&mut self, error: Error) -> Result<()> {
        let had_moved = self.sides.has_moved();
        self.sides.release().await;
        // The rows that were to be read by value have changed since a snapshot was given up.
        if error.kind == ErrorKind::DataChanged && had_moved && self.sides.keep_snapshots(true) {
            self.slice_rows = None;
            return Ok(());
        }
        // The source's limit on a statement may be less than a range takes.
        if error.kind == ErrorKind::Timeout && !self.pace.is_whole() && self.pace.can_shrink() {
            self.pace.shrink_for_good();
            return Ok(());
        }
        if error.kind == ErrorKind::Conflict {
            self.pace.shrink();
            if !self.can_seek
                && let Some(rows) = smaller_slice(self.slice_rows, &self.work)
            {
                self.slice_rows = Some(rows);
                self.sides.forget_slices();
            }
        }
        self.retry.after(error).await
    }

    async fn succeeded(&mut self) {
        self.sides.release().await;
        self.sides.keep_snapshots(false);
        self.retry.succeeded();
    }

    async fn record(&mut self, range: KeyRange, compared: Compared) -> Result<()> {
        let Compared { mut diff, signals, unchanged, minute, took, target } = compared;
        let comparison = Arc::clone(&self.sides.shared.comparison);
        if range.last != NO_RANGE {
            // The next range may have to be hashed whole.
            let cost = if unchanged.buckets.is_empty() { 1 } else { HASHING_COST };
            self.pace.record(took * cost, target);
        }
        if let Some(checkpoints) = &mut self.checkpoints {
            self.reused.add(&unchanged, &comparison, &signals);
            let equal = |bucket| {
                let hashed = || Some(Equal { rows: diff.equal_rows(bucket)?, hashed_at: minute });
                unchanged.buckets.get(&bucket).copied().or_else(hashed)
            };
            checkpoints.save(range, signals, equal).await;
        }
        let has_more = range.last != i32::MAX;
        let has_accept_list = comparison.options.has(ACCEPT);
        if has_more && !has_accept_list {
            diff.confirm_examples(self.diff.examples_wanted()).await?;
        }
        self.diff.absorb(diff).await?;
        if has_more || self.diff.is_recheck_due(true) {
            let rows = self.diff.total().rows;
            let found = self.diff.found_so_far(has_accept_list);
            self.diff.plan.progress.finish_range(rows[SOURCE].max(rows[TARGET]), found);
        }
        Ok(())
    }

    /// Waits for the keys that the ranges so far have found to differ, all at once.
    async fn recheck(&mut self) -> Result<()> {
        let late = self.diff.take_late_keys();
        loop {
            let mut diff = self.diff.for_range(KeyRange::ALL);
            let rechecked = async {
                self.sides.pin_unless_held().await?;
                diff.compare_late_keys(self.sides, late.clone()).await
            };
            match rechecked.await {
                Ok(()) => {
                    self.succeeded().await;
                    return self.diff.absorb(diff).await;
                }
                Err(error) => self.recover(error).await?,
            }
        }
    }
}

fn small_slice(rows: u64) -> u64 {
    (rows / SMALL_SLICES).clamp(*SMALL_SLICE_ROWS.start(), *SMALL_SLICE_ROWS.end())
}

/// The rows of each slice of a table that was in the way, if that is fewer than it has `now`.
fn smaller_slice(now: Option<u64>, work: &Workload) -> Option<u64> {
    let small = small_slice(work.rows);
    now.is_none_or(|now| now > small && work.range_rows.is_none()).then_some(small)
}

/// The rows of each slice after a read of this many has outlasted its snapshot, if they can be
/// fewer. `None` stands for a read of the whole table, whose `rows` are 0 if they are not known.
fn finer_slice(overrun: Option<u64>, rows: u64) -> Option<u64> {
    let least = MIN_SLICE_ROWS.max(rows / MAX_SLICES);
    let finer = |read: u64| (read / SLICE_STEP).min(small_slice(rows)).max(least);
    match overrun {
        Some(read) => (read > least).then(|| finer(read)),
        None if rows == 0 => Some(small_slice(rows)),
        None => Some(finer(rows)),
    }
}

#[cfg(test)]
mod tests {
    use super::{SLICE_ROWS, Workload, finer_slice, smaller_slice};

    #[test]
    fn slices_that_outlast_their_snapshots_get_finer_a_few_times() {
        let steps = |rows| {
            let next = |read: &u64| finer_slice(Some(*read), rows);
            Vec::from_iter(std::iter::successors(finer_slice(None, rows), next))
        };
        assert_eq!(steps(2000), [500, 125, 100]);
        assert_eq!(steps(0), [20_000, 5000, 1250, 312, 100]);
        assert_eq!(steps(1_000_000_000), [1_000_000, 250_000, 62_500, 61_035]);
    }

    #[test]
    fn large_slices_are_made_smaller_once_unless_their_size_was_given() {
        let work = Workload { rows: 9_600_000, ..Workload::default() };
        assert_eq!(smaller_slice(None, &work), Some(600_000));
        assert_eq!(smaller_slice(Some(SLICE_ROWS), &work), Some(600_000));
        assert_eq!(smaller_slice(Some(600_000), &work), None);
        let fixed = Workload { range_rows: Some(SLICE_ROWS), ..work };
        assert_eq!(smaller_slice(Some(SLICE_ROWS), &fixed), None);
    }
}
