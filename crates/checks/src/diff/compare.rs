//! The reading of one range: the scan, the drill and the second look, up to the triage.

use std::sync::Arc;

use concord_canon::{Role, SOURCE, TARGET};
use concord_error::{Result, error};
use concord_report::RowAccount;
use datafusion::common::HashSet;

use super::audit::Audit;
use super::doubts::Doubts;
use super::drill::{Drill, KeyRows};
use super::scan::Scan;
use super::triage::Triage;
use super::{Diff, MAX_SECOND_LOOKS, Want, recheck, second_look, unsteady, values};
use crate::note::{Fetch, Note};
use crate::read::{BucketId, KeyCoverage, KeyRange, Reach, Rows, Selection, Snapshot, Wanted};

/// The most rows of a drill for which a reader is told that their values follow.
const MAX_ROWS_TO_PREPARE: u64 = 100_000;

impl Diff {
    /// Does all the reading for one range. Where equal keys may fall in different buckets, which is
    /// [`KeyCoverage::None`], the range must be all the keys.
    pub async fn compare_range(&mut self, sides: &mut dyn Snapshot, range: KeyRange) -> Result<()> {
        let plan = Arc::clone(&self.plan);
        if plan.scheme.key_coverage == KeyCoverage::None && range != KeyRange::ALL {
            return Err(error!(Internal, "these keys cannot be compared in ranges"));
        }
        let scan =
            Scan::expecting(self.differences_per_bucket, &plan, sides.reader(), range).await?;
        let account =
            |bucket| (bucket, RowAccount { rows: scan.rows(bucket), ..RowAccount::default() });
        self.accounts.append(&mut scan.buckets().map(account).collect());
        for role in Role::BOTH {
            if !sides.is_steady(role) && !self.notes.contains(&Note::NoSnapshot(role)) {
                self.notes.push(Note::NoSnapshot(role));
            }
        }
        if let Some(rows) = plan.audit_rows {
            let buckets = &plan.scheme.buckets;
            let share = range.buckets(buckets).count() as f64 / (buckets.count() + 1) as f64;
            let rows = (rows as f64 * share).ceil() as u64;
            let audit = Audit::run(&plan, &*sides.raw_reader(), &scan, rows).await?;
            self.notes.push(Note::Audited { rows: audit.rows });
            self.fetched.add(Fetch::Audit, [audit.rows; 2]);
            self.audits.push(audit);
        }
        self.differences_per_bucket = 0.0;
        self.unequal = scan.differing_buckets();
        let differing = self.unequal.clone();
        let rows = differing.iter().flat_map(|bucket| self.accounts[bucket].rows).sum();
        self.drill(sides, differing, rows, Some(&scan)).await
    }

    /// Does all the reading for a few buckets, with no scan. They have about this many `rows`.
    pub async fn compare_buckets(
        &mut self,
        sides: &mut dyn Snapshot,
        buckets: HashSet<BucketId>,
        rows: u64,
    ) -> Result<()> {
        self.drill(sides, buckets, rows, None).await
    }

    /// Matches the rows of some buckets by their digests, and reads the values that are needed.
    async fn drill(
        &mut self,
        sides: &mut dyn Snapshot,
        buckets: HashSet<BucketId>,
        rows: u64,
        scan: Option<&Scan>,
    ) -> Result<()> {
        if buckets.is_empty() {
            return Ok(());
        }
        let plan = Arc::clone(&self.plan);
        let finer = scan.and_then(|scan| scan.finer.as_ref());
        let drilled_rows = finer.map_or(rows, |finer| finer.differing_rows);
        plan.run.progress.begin("reading the buckets that differ", drilled_rows);
        let values_follow = plan.may_read_values
            && matches!(plan.want, Want::Rows(1..))
            && rows <= MAX_ROWS_TO_PREPARE;
        let mut selection =
            Selection { values_follow, ..Selection::new(Rows::Buckets(buckets.clone())) };
        sides.realign().await;
        let mut drill = match finer {
            Some(finer) => Drill::run_finer(&plan, sides.reader(), finer).await?,
            None => Drill::run(&plan, sides.reader(), selection.clone()).await?,
        };
        let rows = self.verify_drill_and_recount(sides, &buckets, scan, &drill)?;

        let mut triage = Triage::new(&plan, self.listed);
        let seen_again = self.look_again(sides, &mut drill, &mut selection, &mut triage).await?;
        let mut doubts = Doubts::new(&plan, triage.max_suspects);
        for key in seen_again {
            doubts.sort(&key, &mut triage)?;
        }
        while let Some(key) = drill.next_differing().await? {
            doubts.sort(&key, &mut triage)?;
        }
        if let Some(scan) = scan {
            self.differences_per_bucket =
                drill.differing_keys as f64 / scan.buckets().count() as f64;
        }
        drop(drill);
        self.settle(sides, doubts, &mut triage, &selection, rows).await?;
        self.confirm(sides, triage, selection, rows).await
    }

    /// The rows that the drill found must be the rows that the scan summed. On a side with no
    /// snapshot, or a newer one, they may not be, and the later count stands. Gives their number.
    fn verify_drill_and_recount(
        &mut self,
        sides: &dyn Snapshot,
        buckets: &HashSet<BucketId>,
        scan: Option<&Scan>,
        drill: &Drill,
    ) -> Result<u64> {
        let scan = scan.filter(|_| !sides.has_moved());
        let mut rows = 0;
        for bucket in buckets {
            let found = drill.totals.each_ref().map(|totals| totals.get(*bucket));
            for role in Role::BOTH {
                let is_other =
                    scan.is_some_and(|scan| found[role] != scan.totals[role].get(*bucket));
                if is_other && sides.is_steady(role) {
                    return Err(sides.in_error(role, unsteady()));
                }
                rows += found[role].rows;
            }
            if found[SOURCE] != found[TARGET] {
                self.unequal.insert(*bucket);
            }
            if found.iter().any(|total| total.rows > 0) || self.accounts.contains_key(bucket) {
                self.accounts.entry(*bucket).or_default().rows = found.map(|total| total.rows);
            }
        }
        Ok(rows)
    }

    /// Takes the differing keys out of the drill, if they are to be read again: outside the window,
    /// or after a wait. Gives those that still differ. Later reads must go as far as these did, so
    /// it widens `selection` to match.
    async fn look_again(
        &mut self,
        sides: &mut dyn Snapshot,
        drill: &mut Drill,
        selection: &mut Selection,
        triage: &mut Triage<'_>,
    ) -> Result<Vec<KeyRows>> {
        let plan = Arc::clone(&self.plan);
        let looks_outside =
            plan.has_window && plan.fields.has_key && plan.scheme.key_coverage != KeyCoverage::None;
        let mut keys = Vec::new();
        while (looks_outside || plan.recheck.is_some())
            && let Some(key) = drill.next_differing().await?
        {
            keys.push(key);
            if keys.len() > MAX_SECOND_LOOKS {
                self.notes.push(Note::TooManyToLookUpAgain);
                return Ok(keys);
            }
        }
        if keys.is_empty() {
            return Ok(keys);
        }
        self.has_looked_again = true;
        // One id may stand for many keys, of which only those in the window are to be compared.
        if looks_outside && plan.scheme.key_coverage == KeyCoverage::Partial && plan.may_read_values
        {
            let in_window = second_look::select(&keys, selection);
            let (sorted, _) = values::read(&plan, sides.reader(), in_window, Wanted::Key).await?;
            self.keys_in_window = Some(sorted);
            triage.suspect_all();
        }
        selection.reach = Reach::WholeTable;
        // Reading whole buckets would bring back what is about to be cleared.
        triage.list_without_limit();
        if looks_outside {
            keys = second_look::read_again(&plan, sides.reader(), &keys, selection).await?;
            keys.retain(KeyRows::differs);
        }
        if plan.recheck.is_some() && self.defers_recheck && self.keys_in_window.is_none() {
            self.late_keys.append(&mut keys);
        }
        self.recheck(sides, keys, selection).await
    }

    /// The keys that wait for `recheck`, to be given to [`Self::compare_late_keys`].
    pub fn take_late_keys(&mut self) -> Vec<KeyRows> {
        std::mem::take(&mut self.late_keys)
    }

    /// Does the rest of the reading for keys that their ranges have left to `recheck`.
    pub async fn compare_late_keys(
        &mut self,
        sides: &mut dyn Snapshot,
        keys: Vec<KeyRows>,
    ) -> Result<()> {
        let plan = Arc::clone(&self.plan);
        let selection =
            Selection { reach: Reach::WholeTable, ..Selection::new(Rows::Range(KeyRange::ALL)) };
        let keys = self.recheck(sides, keys, &selection).await?;
        let mut triage = Triage::new(&plan, self.listed);
        triage.list_without_limit();
        keys.iter().for_each(|key| triage.add(key));
        let rows = keys.iter().flat_map(|key| key.totals).map(|total| total.rows).sum();
        self.confirm(sides, triage, second_look::select(&keys, &selection), rows).await
    }

    /// Waits for differing keys to catch up, if the plan says to. Gives those that still differ.
    async fn recheck(
        &mut self,
        sides: &mut dyn Snapshot,
        keys: Vec<KeyRows>,
        selection: &Selection,
    ) -> Result<Vec<KeyRows>> {
        let plan = Arc::clone(&self.plan);
        let Some(wait) = plan.recheck.filter(|_| !keys.is_empty()) else { return Ok(keys) };
        let rechecked = recheck::run(&plan, sides, keys, selection, wait).await?;
        for (bucket, account) in rechecked.counted {
            *self.accounts.entry(bucket).or_default() += account;
        }
        self.in_busy_rows.extend(rechecked.in_busy_rows);
        self.notes.extend(rechecked.notes);
        Ok(rechecked.differing)
    }
}
