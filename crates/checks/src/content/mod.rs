//! The content check: which rows are missing, extra or changed.
//!
//! 1. **Scan** both sides for the count and the sum of row digests in each bucket.
//! 2. **Drill** into the buckets that differ, and match digests key by key.
//! 3. **Confirm** on values the rows that a digest cannot settle, and those that the caller wants.
//!
//! Invariants: rows with equal digests are equal, so step 1 may stop. Only `concord_canon` says
//! that two values differ, unless every side is known to render them just as it does. Memory is
//! bounded: lists have limits, and sorts spill.

mod accept;
mod audit;
mod buckets;
mod difference;
mod digest;
mod digester;
mod drill;
mod drilldown;
mod judge;
mod keys;
mod lanes;
mod ledger;
mod map;
mod pass;
mod recheck;
mod reply;
mod scan;
mod scheme;
mod selection;
mod shape;
mod spread;
mod tally;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use concord_canon::{SOURCE, TARGET};
use concord_error::{Error, Result, error};
use datafusion::common::HashSet;

use self::accept::Accepted;
use self::audit::Audit;
pub use self::buckets::{Extent, position};
pub use self::difference::{CHANGED, EXTRA, MISSING, RowDifference};
use self::digest::Cell;
use self::drill::{Drilled, KeyRows};
use self::judge::Judge;
use self::ledger::Ledger;
pub use self::map::WholeRows;
use self::pass::{Pass, Reader};
pub use self::scheme::{Scheme, allow_streaming, hashing_obstacle};
use self::selection::Selection;
pub use self::shape::Shape;
pub use self::spread::CheckWorker;
pub use self::tally::Tally;
use crate::output::counted;
use crate::plan::{Comparison, require_values};
use crate::records::{cancel_twins, next_pair};
use crate::side::{Access, ROLES};
use crate::sorter::Sorted;

/// Past this many differing keys there is no second look: the copy is not merely behind.
const MOST_SECOND_LOOKS: usize = 250_000;

/// What the caller wants beyond the counts, which are always complete.
#[derive(Debug, Clone, Copy)]
pub enum Want {
    /// The keys of at least this many differing rows.
    Keys(usize),
    /// The values of at least this many differing rows.
    Rows(usize),
}

/// A check whose reading is done. Its counts are complete once [`Content::next`] has given `None`.
pub struct Content {
    pub scheme: Arc<Scheme>,
    pub tallies: BTreeMap<Cell, Tally>,
    pub extents: [Extent; 2],
    pub values_read: u64,
    pub snapshots: Vec<String>,
    pub notes: Vec<String>,
    /// Differences that have been counted, with only their keys.
    pub samples: Vec<RowDifference>,
    /// Some differences are counted, but are neither among the samples nor given by `next`.
    pub has_unlisted: bool,
    unconfirmed: Option<[Sorted; 2]>,
    accepted: Option<Accepted>,
    /// What the scan kept for the drill.
    ledgers: [Option<(Ledger, Vec<usize>)>; 2],
    /// It is held against the counts when they are complete.
    audit: Option<Audit>,
    /// The rows of the first differences on each side, for drilldown queries that must list keys.
    first_rows: [Vec<crate::records::ValueRow>; 2],
}

impl Content {
    pub async fn run(comparison: Comparison, mut want: Want) -> Result<Self> {
        let comparison = Arc::new(comparison);
        let accepted = Accepted::load(&comparison).await?;
        let audited = comparison.options.parsed("audit_rows").filter(|rows: &u64| *rows > 0);
        audited.map_or(Ok(()), |_| require_values(&comparison.sides, "audit_rows"))?;
        let mut failed = Vec::new();
        let (mut content, accesses) = loop {
            if let Some(scanned) = Self::scan(&comparison, &mut failed).await? {
                break scanned;
            }
        };
        if accepted.is_some() {
            want = Want::Rows(usize::MAX);
        }
        content.accepted = accepted;
        if let Some(rows) = audited {
            let audit = Audit::run(&content.scheme, &accesses, &content.tallies, rows).await?;
            content.notes.push(audit.note.clone());
            content.values_read += audit.values_read;
            // A second look changes the counts.
            let looks_again = comparison.has_window || comparison.options.has("recheck");
            content.audit = Some(audit).filter(|_| !looks_again);
        }
        let differing = content.tallies.iter().filter(|(_, tally)| tally.differs());
        let differing: HashSet<_> = differing.map(|(cell, _)| *cell).collect();
        let accesses = if differing.is_empty() {
            accesses
        } else {
            content.look_into(accesses, differing, want).await?
        };
        content.ledgers = [None, None];
        Access::finish(accesses).await?;
        Ok(content)
    }

    /// `None` when a source failed to hash a row, which is then added to `failed`.
    async fn scan(
        comparison: &Arc<Comparison>,
        failed: &mut Vec<(usize, usize)>,
    ) -> Result<Option<(Self, [Access; 2])>> {
        let mut scheme = Scheme::new(comparison, failed).await?;
        let mut accesses = comparison.pin().await?;
        let (buckets, extents) =
            buckets::choose(comparison, &accesses, scheme.range_field()).await?;
        scheme.buckets = buckets;
        let [source, target] = accesses.each_mut().map(|access| lanes::open(&scheme, access));
        futures::try_join!(source, target)?;
        let scheme = Arc::new(scheme);
        // A source says nothing until its whole scan is done.
        let is_local = scheme.pushed.iter().flatten().all(|pushed| !pushed);
        let expected: Option<u64> = comparison.sides.iter().map(|side| side.estimated_rows()).sum();
        comparison
            .cx
            .run
            .progress
            .begin("hashing the rows", expected.filter(|_| is_local).unwrap_or(0));
        let (sides, note) = scan::scan(&scheme, &accesses).await?;

        let mut content = Self {
            notes: comparison.notes.iter().chain(&scheme.notes).chain(&note).cloned().collect(),
            snapshots: accesses.iter().flat_map(Access::snapshots).collect(),
            scheme,
            tallies: BTreeMap::new(),
            extents,
            values_read: 0,
            samples: Vec::new(),
            has_unlisted: false,
            unconfirmed: None,
            accepted: None,
            ledgers: [None, None],
            audit: None,
            first_rows: Default::default(),
        };
        for (side, scanned) in sides.into_iter().enumerate() {
            if let Some(part) = scanned.failed_part {
                failed.push((side, part));
                Access::release(accesses).await;
                return Ok(None);
            }
            content.values_read += scanned.values_read;
            content.ledgers[side] = scanned.ledger;
            for (cell, (rows, sum)) in scanned.totals.iter() {
                let tally = content.tallies.entry(cell).or_default();
                (tally.rows[side], tally.sums[side]) = (rows, sum);
            }
            if !accesses[side].is_pinned() {
                content.notes.push(format!("the {} has no snapshot, so rows written during the check may show as differences", ROLES[side]));
            }
        }
        Ok(Some((content, accesses)))
    }

    async fn look_into(
        &mut self,
        mut accesses: [Access; 2],
        differing: HashSet<Cell>,
        want: Want,
    ) -> Result<[Access; 2]> {
        let scheme = Arc::clone(&self.scheme);
        let comparison = &scheme.comparison;
        let rows = differing.iter().flat_map(|cell| self.tallies[cell].rows).sum();
        comparison.cx.run.progress.begin("reading the buckets that differ", rows);
        let may_read_values = comparison.sides.iter().all(|side| side.keeps_values().is_none());
        if may_read_values && matches!(want, Want::Rows(1..)) {
            keys::KeyBook::open(&scheme, rows);
        }
        let (cells, ledgers) =
            (Selection::Cells(differing.clone()), std::mem::take(&mut self.ledgers));
        let mut drilled = drill::drill(&scheme, &accesses, cells, ledgers).await?;
        self.account_for(&differing, &drilled, &accesses)?;

        let least_keys = if self.drilldown_needs_keys() { drilldown::MOST_KEYS } else { 0 };
        let listed = match want {
            Want::Keys(keys) => Want::Keys(keys.max(least_keys)),
            rows => rows,
        };
        let mut judge = Judge::new(&scheme, listed, may_read_values);
        let wait = comparison.options.duration("recheck");
        let looks_outside = comparison.has_window && comparison.has_key && scheme.has_route;
        let mut keys = Vec::new();
        while (looks_outside || wait.is_some())
            && keys.len() <= MOST_SECOND_LOOKS
            && let Some(key) = drilled.next_differing().await?
        {
            keys.push(key);
        }
        if keys.len() > MOST_SECOND_LOOKS {
            self.notes.push("too many rows differ for each to be looked up again".into());
        } else if !keys.is_empty() {
            // Reading whole buckets would bring back what has just been cleared.
            judge.may_overflow = false;
            (accesses, keys) = self.look_again(accesses, keys, looks_outside, wait).await?;
        }
        keys.iter().for_each(|key| judge.add(key));
        while let Some(key) = drilled.next_differing().await? {
            judge.add(&key);
        }
        drop(drilled);
        judge.finish();

        comparison.cx.run.progress.begin(
            "reading the rows that differ",
            judge.suspects.as_ref().map_or(rows, |list| list.rows),
        );
        let Some(suspects) = judge.suspects else {
            self.unconfirmed =
                Some(self.read_values(&accesses, Selection::Cells(differing), false, rows).await?);
            return Ok(accesses);
        };
        judge
            .counted
            .iter()
            .for_each(|(cell, tally)| self.tallies.entry(*cell).or_default().add(tally));
        self.has_unlisted = judge.has_unlisted;
        if let rows @ 1.. = suspects.rows {
            self.unconfirmed =
                Some(self.read_values(&accesses, suspects.selection(&scheme), false, rows).await?);
        }
        // A drilldown query has no use for only some of the keys.
        if let rows @ 1.. = judge.samples.rows
            && !(self.has_unlisted && matches!(want, Want::Keys(0)))
        {
            let only_key = comparison.has_key;
            let mut sorted = self
                .read_values(&accesses, judge.samples.selection(&scheme), only_key, rows)
                .await?;
            while let Some(rows) = next_pair(&mut sorted).await? {
                self.remember(&rows);
                self.samples.push(RowDifference { rows, changed: Vec::new() });
            }
        }
        Ok(accesses)
    }

    /// The rows that the drill found must be the rows that the scan summed.
    fn account_for(
        &mut self,
        differing: &HashSet<Cell>,
        drilled: &Drilled,
        accesses: &[Access; 2],
    ) -> Result<()> {
        for (side, access) in accesses.iter().enumerate() {
            for cell in differing {
                let (found, tally) =
                    (drilled.totals[side].get(*cell), self.tallies.entry(*cell).or_default());
                if found != (tally.rows[side], tally.sums[side]) && access.is_pinned() {
                    return Err(access.side.blame(unsteady()));
                }
                tally.rows[side] = found.0;
            }
        }
        Ok(())
    }

    async fn look_again(
        &mut self,
        mut accesses: [Access; 2],
        mut keys: Vec<KeyRows>,
        looks_outside: bool,
        wait: Option<std::time::Duration>,
    ) -> Result<([Access; 2], Vec<KeyRows>)> {
        if looks_outside {
            accesses.iter_mut().for_each(|access| access.windowed = false);
            keys = recheck::read_again(&self.scheme, &accesses, &keys).await?;
            keys.retain(|key| key.unmatched != [0; 2]);
        }
        let Some(wait) = wait.filter(|_| !keys.is_empty()) else { return Ok((accesses, keys)) };
        let rechecked = recheck::recheck(&self.scheme, accesses, keys, wait).await?;
        for key in &rechecked.settled {
            self.tallies.entry(key.cells[SOURCE]).or_default().in_flight +=
                key.unmatched[SOURCE].max(key.unmatched[TARGET]);
        }
        if rechecked.restless > 0 {
            let rows = counted(rechecked.restless as u64, "row");
            self.notes.push(format!("{rows} in flight changed on both sides during every wait, and could not be compared"));
        }
        if rechecked.vanished > 0 {
            let rows = counted(rechecked.vanished as u64, "row");
            self.notes.push(format!("{rows} in flight had gone from both sides or from their filters, and could not be compared"));
        }
        self.snapshots.extend(rechecked.accesses.iter().flat_map(Access::snapshots));
        Ok((rechecked.accesses, rechecked.differing))
    }

    /// The selected rows in order, without twins; those read for their key alone all stay.
    async fn read_values(
        &mut self,
        accesses: &[Access; 2],
        selection: Selection,
        only_key: bool,
        expected: u64,
    ) -> Result<[Sorted; 2]> {
        let (selection, pass) = (Arc::new(selection), Pass::Values { only_key });
        let readers =
            accesses.each_ref().map(|own| Reader::all(&self.scheme, own, &selection, pass));
        let read = values::read(&self.scheme.comparison.cx, readers).await?;
        if read.rows.iter().sum::<u64>() != expected {
            return Err(unsteady());
        }
        self.values_read += if only_key { 0 } else { read.values_read };
        let sorted = read.sorted;
        if only_key {
            Ok(sorted)
        } else {
            cancel_twins(sorted, accesses[SOURCE].cx.sort_memory_bytes()).await
        }
    }

    /// The next difference that was confirmed on values, in the order of the keys.
    pub async fn next(&mut self) -> Result<Option<RowDifference>> {
        let comparison = Arc::clone(&self.scheme.comparison);
        while let Some(sorted) = &mut self.unconfirmed
            && let Some(rows) = next_pair(sorted).await?
        {
            let Some(mut difference) = RowDifference::of(&comparison, rows) else { continue };
            let Some((_, row)) = difference.row() else { continue };
            let tally =
                self.tallies.entry(Cell { group: row.group, bucket: row.bucket }).or_default();
            if self.accepted.as_mut().is_some_and(|accepted| accepted.excuse(&mut difference)) {
                tally.accepted += 1;
                continue;
            }
            *match difference.kind() {
                MISSING => &mut tally.missing,
                EXTRA => &mut tally.extra,
                _ => &mut tally.changed,
            } += 1;
            self.remember(&difference.rows);
            return Ok(Some(difference));
        }
        if let Some(unused @ 1..) = self.accepted.take().map(|accepted| accepted.unused()) {
            self.notes.push(format!("{} of accept matched no difference", counted(unused, "row")));
        }
        self.audit.take().map_or(Ok(()), |audit| audit.verify(&self.tallies))?;
        Ok(None)
    }

    /// Completes the counts.
    pub async fn drain(&mut self) -> Result<()> {
        while self.next().await?.is_some() {}
        Ok(())
    }

    fn remember(&mut self, rows: &[Option<crate::records::ValueRow>; 2]) {
        for (kept, row) in self
            .first_rows
            .iter_mut()
            .zip(rows)
            .filter(|(kept, _)| kept.len() <= drilldown::MOST_KEYS)
        {
            kept.extend(row.clone());
        }
    }

    /// The cells of one group, by bucket.
    pub fn cells_of(&self, group: u32) -> impl Iterator<Item = (i32, &Tally)> {
        let range = Cell { group, bucket: i32::MIN }..=Cell { group, bucket: i32::MAX };
        self.tallies.range(range).map(|(cell, tally)| (cell.bucket, tally))
    }

    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.tallies.values().for_each(|tally| total.add(tally));
        total
    }
}

fn unsteady() -> Error {
    error!(DataChanged, "the rows were not the same from one pass to the next")
        .with_detail("A file or a table with no snapshot was written to, or a view or filter does not always give the same rows.")
        .with_hint("Run the check again.")
}
