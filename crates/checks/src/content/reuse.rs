//! Decides whether a check saves its ranges, and which buckets of a range it need not hash again.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::DateTime;
use concord_canon::Role;
use concord_error::Result;

use super::checkpoints::{Checkpoints, Equal, Purpose};
use super::scope;
use crate::bind::Comparison;
use crate::note::{NotIncremental, Note};
use crate::options::{INCREMENTAL, RANGE_ROWS};
use crate::read::{BucketId, KeyRange, OpenSides, Scheme, Signal, Total};

/// A smaller table is checked again sooner than its checkpoints could be written and verified.
const MIN_ROWS_TO_RESUME: u64 = 20_000;
/// To drill into a row costs a few times what it does to scan it. So buckets are passed over only
/// if they have this many times the rows of the others.
const MIN_GAIN: u64 = 4;

/// The buckets of a range that are as equal as they were.
#[derive(Default)]
pub struct Unchanged {
    pub buckets: HashMap<i32, Equal>,
    /// The rows of the range's other buckets, on both sides together, as far as they were counted.
    pub other_rows: u64,
}

/// The rows that a check has passed over, for its note.
#[derive(Default)]
pub struct Reused {
    rows: u64,
    /// When the oldest were hashed, in minutes since 1970.
    since: Option<i64>,
    /// The sides on which only their counts can be verified.
    counted_only: [bool; 2],
}

/// The checkpoints of a check that is to have them. `rows` are those of its larger side.
pub async fn open_checkpoints(
    sides: &OpenSides,
    scheme: &Scheme,
    rows: u64,
) -> Result<Option<Checkpoints>> {
    let comparison = &sides.shared.comparison;
    let Comparison { cx, options, .. } = &**comparison;
    let is_incremental = options.get(INCREMENTAL);
    let is_long = rows >= MIN_ROWS_TO_RESUME || options.has(RANGE_ROWS);
    let job = cx.run.job.clone().filter(|_| is_long);
    if cx.is_dry_run() || (!is_incremental && job.is_none()) {
        return Ok(None);
    }
    let refuse = |why| {
        if is_incremental {
            sides.shared.notes.lock().push(Note::NotIncremental(why));
        }
    };
    // Groups are told apart by their values, and an audit draws from all the rows.
    if !comparison.fields.groups.is_empty() || super::audit_rows(comparison).is_some() {
        refuse(NotIncremental::GroupsOrAudit);
        return Ok(None);
    }
    let signals = sides.signals(scheme).await?;
    let mut parts = comparison.parts().zip(&signals);
    let unsound = parts.find(|(_, signal)| !matches!(signal, Signal::Sound(_)));
    let obstacle = match unsound {
        Some((part, _)) => Some(NotIncremental::NoSignal(part.role, part.label.clone())),
        None => comparison.has_window.then_some(NotIncremental::Window),
    };
    let purpose = match obstacle {
        None if is_incremental => Some(Purpose::Incremental),
        obstacle => {
            obstacle.into_iter().for_each(refuse);
            let is_too_weak = |signal: &Signal| match signal {
                Signal::Sound(_) => false,
                Signal::Counts => cx.run.must_be_current,
                Signal::None => true,
            };
            job.filter(|_| !signals.iter().any(is_too_weak)).map(Purpose::Resume)
        }
    };
    let Some(purpose) = purpose else { return Ok(None) };
    let store = cx.resolver.store();
    let scope = scope::digest(comparison, scheme);
    Checkpoints::load(store, Arc::clone(&cx.run), purpose, scope, scheme.buckets.clone())
        .await
        .map(Some)
}

/// Asks the sides which of a range's equal buckets have stayed as they were. It gives none where
/// the whole range is sooner hashed.
pub async fn find_unchanged(
    sides: &OpenSides,
    scheme: &Scheme,
    checkpoints: &Checkpoints,
    range: KeyRange,
    signals: &[Signal],
) -> Result<Unchanged> {
    let candidates = checkpoints.candidates(range, signals);
    if candidates.buckets.iter().all(|(_, equal)| equal.rows == 0) {
        return Ok(Unchanged::default());
    }
    let writes = sides.writes_since(scheme, range, &candidates.horizons).await?;
    let totals =
        |bucket| writes.iter().flatten().map(move |side| side.get(BucketId { group: 0, bucket }));
    let is_unchanged = |(bucket, equal): &(i32, Equal)| {
        totals(*bucket).all(|total| total == Total { rows: equal.rows, sum: 0 })
    };
    let buckets: HashMap<_, _> = candidates.buckets.into_iter().filter(is_unchanged).collect();
    let others = range.buckets(&scheme.buckets).filter(|bucket| !buckets.contains_key(bucket));
    let other_rows: u64 = others.flat_map(totals).map(|total| total.rows).sum();
    let counted_sides = writes.iter().flatten().count() as u64;
    let unchanged_rows: u64 = buckets.values().map(|equal| equal.rows * counted_sides).sum();
    if unchanged_rows < MIN_GAIN * other_rows {
        return Ok(Unchanged::default());
    }
    Ok(Unchanged { buckets, other_rows })
}

impl Reused {
    pub fn add(&mut self, unchanged: &Unchanged, comparison: &Comparison, signals: &[Signal]) {
        for equal in unchanged.buckets.values().filter(|equal| equal.rows > 0) {
            self.rows += equal.rows;
            self.since = Some(self.since.map_or(equal.hashed_at, |at| at.min(equal.hashed_at)));
        }
        for (part, signal) in comparison.parts().zip(signals) {
            self.counted_only[part.role] |= *signal == Signal::Counts;
        }
    }

    /// `all_rows` are those of the source.
    pub fn note(&self, checkpoints: &Checkpoints, all_rows: u64, is_on_disk: bool) -> Option<Note> {
        let since = self.since.and_then(|minute| DateTime::from_timestamp(minute * 60, 0));
        let rows = self.rows;
        let counted_only: Vec<_> =
            Role::BOTH.into_iter().filter(|role| self.counted_only[*role]).collect();
        match (&checkpoints.purpose, since) {
            (Purpose::Incremental, Some(since)) => {
                Some(Note::Incremental { rows, all_rows, since })
            }
            (Purpose::Incremental, None) => {
                Some(Note::NotIncremental(NotIncremental::NothingKnown { is_on_disk }))
            }
            (Purpose::Resume(_), Some(since)) => Some(Note::Resumed { rows, since, counted_only }),
            (Purpose::Resume(job), None) => {
                let is_distrusted = !job.assumes_no_updates && !counted_only.is_empty();
                (is_distrusted && checkpoints.last_known().is_some())
                    .then_some(Note::StartedAnew(counted_only))
            }
        }
    }
}
