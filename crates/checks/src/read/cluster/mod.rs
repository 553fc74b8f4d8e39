//! The reader that gives the scan and the drill of large parts to a cluster. All else goes to the
//! parts' own readers.
//!
//! Executors read a streamed part only once. Its scan brings back the digests that a drill may ask
//! for: those of the keys that differ if the executors have read both sides, and else all of them.
//!
//! Invariants: an executor reads a part only if it finds the very files, snapshot or server that
//! the coordinator has; each connection of an executor stands on a permit of the coordinator; and
//! every row that a task found is accounted for once.

mod answer;
mod inputs;
mod job;
mod join;
mod message;
mod task;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_stream::try_stream;
use concord_error::Result;
use futures::stream::select_all;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use self::answer::Answer;
use self::job::{Job, Outcome, Pass};
pub use self::worker::CheckWorker;
use super::open::Shared;
use super::placement::Place;
use super::{
    BucketId, Digests, KeyExtent, KeyRange, Measurement, NO_RANGE, Reach, Reader, Readers, Replies,
    Rows, Scheme, Selection, Statistic, Total, Wanted,
};
use crate::note::{Note, StaysHere};
use crate::side::PinnedPart;

pub struct ClusterReader {
    shared: Arc<Shared>,
    parts: Vec<(PinnedPart, Place)>,
    /// One for each of `parts`.
    local: Readers,
    /// Executors may take snapshots for themselves, where they cannot join the coordinator's.
    may_take_snapshots: bool,
    /// The last scan, with its range.
    scanned: Mutex<Option<(KeyRange, Answer)>>,
}

/// What a check has learned of its cluster.
#[derive(Default)]
pub struct ClusterUse {
    /// The parts that an executor could not open, by their number, each with the reason.
    unreadable: Mutex<BTreeMap<usize, String>>,
    /// Since the sides were last pinned, executors have read one on snapshots of their own.
    has_taken_snapshots: AtomicBool,
}

/// Parts that the coordinator reads, by their number. Those that are just small have no reason.
type Kept = Vec<(usize, Option<StaysHere>)>;

impl ClusterUse {
    pub fn has_taken_snapshots(&self) -> bool {
        self.has_taken_snapshots.load(Ordering::Relaxed)
    }

    pub fn forget_snapshots(&self) {
        self.has_taken_snapshots.store(false, Ordering::Relaxed);
    }

    pub fn has_unreadable_parts(&self) -> bool {
        !self.unreadable.lock().is_empty()
    }
}

impl ClusterReader {
    pub(super) fn new(
        shared: &Arc<Shared>,
        parts: Vec<(PinnedPart, Place)>,
        local: Readers,
        may_take_snapshots: bool,
    ) -> Self {
        let shared = Arc::clone(shared);
        Self { shared, parts, local, may_take_snapshots, scanned: Mutex::default() }
    }

    /// Makes a job of those of the `parts` that executors can read, and gives the others.
    fn divide(&self, scheme: &Scheme, pass: Pass<'_>, parts: Vec<usize>) -> (Job<'_>, Kept) {
        let mut job = Job::new(self);
        let keep = |part| job.take(part, scheme, pass).err().map(|why| (part, why));
        let kept = parts.into_iter().filter_map(keep).collect();
        (job, kept)
    }

    /// Runs a job, and again without the parts that an executor could not open. It gives those too.
    async fn finish<'a>(
        &'a self,
        mut job: Job<'a>,
        scheme: &Scheme,
        pass: Pass<'_>,
    ) -> Result<(Answer, Kept)> {
        let mut returned = Vec::new();
        loop {
            let parts = job.parts();
            match job.run().await? {
                Outcome::Done(answer) => return Ok((*answer, returned)),
                Outcome::Unreadable(reasons) => {
                    self.shared.cluster.unreadable.lock().extend(reasons)
                }
            }
            let (smaller, kept) = self.divide(scheme, pass, parts);
            job = smaller;
            returned.extend(kept);
        }
    }

    /// Says where the work was done, unless all parts were too small to ask.
    fn note(&self, tasks: usize, kept: Kept) -> Option<Note> {
        let name = |(number, why): (usize, Option<StaysHere>)| {
            let part = &self.parts[number].0.part;
            Some((part.role, part.label.clone(), why?))
        };
        let kept: Vec<_> = kept.into_iter().filter_map(name).collect();
        (tasks > 0 || !kept.is_empty()).then_some(Note::Cluster { tasks, kept })
    }

    /// Asks the readers of the parts that were kept.
    fn ask_kept<'a, T: 'a>(
        &'a self,
        kept: &Kept,
        ask: impl Fn(&'a dyn Reader) -> Replies<'a, T>,
    ) -> Replies<'a, T> {
        select_all(kept.iter().map(|(part, _)| ask(&*self.local.0[*part]))).boxed()
    }
}

impl Reader for ClusterReader {
    fn key_extent(&self, field: usize) -> Replies<'_, KeyExtent> {
        self.local.key_extent(field)
    }

    fn totals(&self, scheme: &Arc<Scheme>, range: KeyRange) -> Replies<'_, Vec<(BucketId, Total)>> {
        let pass = Pass::Scan(range);
        let (job, kept) = self.divide(scheme, pass, (0..self.parts.len()).collect());
        let here = self.ask_kept(&kept, |reader| reader.totals(scheme, range));
        let scheme = Arc::clone(scheme);
        let sent: Replies<'_, _> = Box::pin(try_stream! {
            let (answer, returned) = self.finish(job, &scheme, pass).await?;
            let mut late = self.ask_kept(&returned, |reader| reader.totals(&scheme, range));
            // The first range speaks for all.
            if range.first == NO_RANGE {
                let note = self.note(answer.tasks, [kept, returned].concat());
                self.shared.notes.lock().extend(note);
            }
            for totals in answer.totals() {
                yield totals;
            }
            *self.scanned.lock() = Some((range, answer));
            while let Some(totals) = late.try_next().await? {
                yield totals;
            }
        });
        select_all([here, sent]).boxed()
    }

    fn digests(&self, scheme: &Arc<Scheme>, selection: &Arc<Selection>) -> Replies<'_, Digests> {
        let Rows::Buckets(buckets) = &selection.rows else {
            return self.local.digests(scheme, selection);
        };
        let scanned = self.scanned.lock().take().filter(|(range, _)| {
            selection.reach == Reach::Window && buckets.iter().all(|at| range.contains(at.bucket))
        });
        let scanned = scanned.map(|(_, answer)| answer).unwrap_or_default();
        let others = (0..self.parts.len()).filter(|part| !scanned.digested_parts.contains(part));
        let (job, kept) = self.divide(scheme, Pass::Drill(selection), others.collect());
        let here = self.ask_kept(&kept, |reader| reader.digests(scheme, selection));
        let known = scanned.digests(selection);
        let scheme = Arc::clone(scheme);
        let selection = Arc::clone(selection);
        let sent: Replies<'_, _> = Box::pin(try_stream! {
            let (answer, returned) = self.finish(job, &scheme, Pass::Drill(&selection)).await?;
            let late = self.ask_kept(&returned, |reader| reader.digests(&scheme, &selection));
            let mut replies = answer.digests(&selection).chain(late);
            while let Some(reply) = replies.try_next().await? {
                yield reply;
            }
        });
        select_all([known, here, sent]).boxed()
    }

    fn values(
        &self,
        scheme: &Arc<Scheme>,
        selection: &Arc<Selection>,
        wanted: Wanted,
    ) -> Replies<'_, Vec<Vec<u8>>> {
        self.local.values(scheme, selection, wanted)
    }

    fn statistics<'a>(&'a self, statistics: &'a [Statistic]) -> Replies<'a, Measurement> {
        self.local.statistics(statistics)
    }
}
