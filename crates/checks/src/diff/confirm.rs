//! Reads the values of the keys that the triage has listed, and queues them to be compared.

use std::sync::Arc;

use concord_canon::PerSide;
use concord_error::Result;

use super::triage::{KeyList, Triage, Triaged};
use super::{Diff, Plan, RowDifference, Want, unsteady, values};
use crate::note::{Fetch, Note};
use crate::read::{ListedBy, Selection, Snapshot, Wanted};
use crate::sort::records::{SortedRows, drop_equal_rows, keep_keys, next_pair};

impl Diff {
    /// Books what the triage has counted, and reads the values of what it has listed. `drilled` is
    /// what the drill was of, and has this many `rows`.
    pub(super) async fn confirm(
        &mut self,
        sides: &dyn Snapshot,
        triage: Triage<'_>,
        drilled: Selection,
        rows: u64,
    ) -> Result<()> {
        let plan = Arc::clone(&self.plan);
        self.listed = triage.listed;
        self.settled += triage.settled;
        let Some(triaged) = triage.finish() else {
            // There are too many to list, so the differing buckets are compared whole.
            plan.run.progress.begin("reading the rows that differ", rows);
            let sorted = self.read_values(sides, drilled, Wanted::WholeRow, rows).await?;
            return self.queue_to_confirm(sorted).await;
        };
        plan.run.progress.begin("reading the rows that differ", triaged.suspects.rows);
        let is_in_doubt = triaged.counted.values().any(|account| account.unsettled > 0);
        if is_in_doubt && !self.notes.contains(&Note::RowsInDoubt) {
            self.notes.push(Note::RowsInDoubt);
        }
        for (bucket, account) in triaged.counted {
            *self.accounts.entry(bucket).or_default() += account;
        }
        self.has_unlisted |= triaged.has_unlisted;
        let reach = drilled.reach;
        let select = |list: KeyList| Selection { reach, ..Selection::new(list.into_rows()) };
        let Triaged { suspects, samples, .. } = triaged;
        if let rows @ 1.. = suspects.rows {
            let sorted = self.read_values(sides, select(suspects), Wanted::WholeRow, rows).await?;
            self.queue_to_confirm(sorted).await?;
        }
        // Keys that are read only for `first_rows` are of no use unless they are all of them.
        if let rows @ 1.. = samples.rows
            && !(self.has_unlisted && plan.want == Want::Keys(0))
        {
            let wanted = if plan.fields.has_key { Wanted::Key } else { Wanted::WholeRow };
            let mut sorted = self.read_values(sides, select(samples), wanted, rows).await?;
            if !plan.fields.has_key {
                sorted = drop_equal_rows(sorted, &plan.memory).await?;
            }
            while let Some(rows) = next_pair(&mut sorted).await? {
                self.remember(&rows);
                let sample = RowDifference { rows, changed: Vec::new() };
                self.kept.add(|| sample.outline(&plan.fields).entries(&plan.fields));
            }
        }
        Ok(())
    }

    /// Reads rows of which a drill has found `expected`, on both sides together. On a newer snapshot,
    /// whole keys are taken as they are then. A row that is picked by its digest would just be gone.
    pub(super) async fn read_values(
        &mut self,
        sides: &dyn Snapshot,
        selection: Selection,
        wanted: Wanted,
        expected: u64,
    ) -> Result<PerSide<SortedRows>> {
        let purpose = match wanted {
            Wanted::Key => None,
            Wanted::Undecided => {
                let Plan { fields, scheme, .. } = &*self.plan;
                Some(Fetch::Undecided(fields.names(&scheme.undecided())))
            }
            Wanted::WholeRow if selection.rows.listed_by().is_some() => Some(Fetch::DifferingRows),
            Wanted::WholeRow => Some(Fetch::DifferingBuckets),
        };
        let is_of_whole_keys = selection.rows.listed_by() != Some(ListedBy::RowDigest);
        sides.realign().await;
        let (sorted, rows) = values::read(&self.plan, sides.reader(), selection, wanted).await?;
        if let Some(purpose) = purpose {
            self.fetched.add(purpose, rows);
        }
        if is_of_whole_keys && sides.has_moved() {
            self.has_looked_again = true;
        } else if rows.iter().sum::<u64>() != expected {
            return Err(unsteady());
        }
        Ok(sorted)
    }

    async fn queue_to_confirm(&mut self, mut rows: PerSide<SortedRows>) -> Result<()> {
        let memory = &self.plan.memory;
        if let Some(keys) = self.keys_in_window.take() {
            rows = keep_keys(rows, keys, memory).await?;
        }
        self.to_confirm.push_back(drop_equal_rows(rows, memory).await?);
        Ok(())
    }
}
