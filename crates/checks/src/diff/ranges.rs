//! Joins the differences of a check's ranges, each of which is compared in a [`Diff`] of its own.
//!
//! Invariant: memory does not grow with the number of ranges.

use std::sync::Arc;

use concord_canon::PerSide;
use concord_error::Result;

use super::{Diff, MAX_SECOND_LOOKS, RowDifference};
use crate::note::Note;
use crate::read::{BucketId, KeyRange};
use crate::sort::records::{RowSorter, SortedRows};
use crate::text::{counted, grouped};

/// How many differing rows are named of a check that was stopped.
const EXAMPLES: usize = 5;

impl Diff {
    /// An empty one for the next range, to be given to [`Self::absorb`] if all goes well.
    pub fn for_range(&self, range: KeyRange) -> Self {
        Self {
            listed: self.listed,
            differences_per_bucket: self.differences_per_bucket,
            defers_recheck: range != KeyRange::ALL,
            ..Self::with_plan(Arc::clone(&self.plan))
        }
    }

    /// Counts a bucket that is known to have this many equal rows on each side.
    pub fn count_as_equal(&mut self, bucket: BucketId, rows: u64) {
        if rows > 0 {
            self.accounts.entry(bucket).or_default().rows = [rows; 2];
        }
    }

    /// The rows of one of a range's buckets, if their digests were the same on both sides.
    pub fn equal_rows(&self, bucket: i32) -> Option<u64> {
        let id = BucketId { group: 0, bucket };
        let [source, target] = self.accounts.get(&id).map_or([0; 2], |account| account.rows);
        (source == target && !self.unequal.contains(&id)).then_some(source)
    }

    /// Adds all that a range has found.
    pub async fn absorb(&mut self, range: Self) -> Result<()> {
        if self.accounts.is_empty() {
            self.accounts = range.accounts;
        } else {
            for (bucket, account) in range.accounts {
                *self.accounts.entry(bucket).or_default() += account;
            }
        }
        range.notes.into_iter().for_each(|note| self.add_note(note));
        for (kept, rows) in self.first_rows.iter_mut().zip(range.first_rows) {
            kept.extend(rows);
            kept.truncate(Self::FIRST_ROWS + 1);
        }
        for (count, more) in self.accepted_alone.iter_mut().zip(range.accepted_alone) {
            *count += more;
        }
        self.kept.append(range.kept);
        self.examples.extend(range.examples);
        self.late_keys.extend(range.late_keys);
        self.in_busy_rows.extend(range.in_busy_rows);
        self.audits.extend(range.audits);
        self.settled += range.settled;
        self.listed = range.listed;
        self.differences_per_bucket = range.differences_per_bucket;
        self.fetched.absorb(range.fetched);
        self.has_unlisted |= range.has_unlisted;
        self.has_looked_again |= range.has_looked_again;
        self.to_confirm.extend(range.to_confirm);
        // Each sort has a share of the memory, so those of several ranges become one.
        if self.to_confirm.len() > 1 || self.merged.is_some() {
            while let Some(rows) = self.to_confirm.pop_front() {
                self.merge(rows).await?;
            }
        }
        Ok(())
    }

    fn add_note(&mut self, note: Note) {
        for known in &mut self.notes {
            match (known, &note) {
                (Note::Audited { rows }, Note::Audited { rows: more })
                | (Note::Restless { rows }, Note::Restless { rows: more })
                | (Note::Vanished { rows }, Note::Vanished { rows: more }) => return *rows += more,
                (known, note) if *known == *note => return,
                _ => {}
            }
        }
        self.notes.push(note);
    }

    async fn merge(&mut self, rows: PerSide<SortedRows>) -> Result<()> {
        let memory = &self.plan.memory;
        let sorters = self.merged.get_or_insert_with(|| [(); 2].map(|()| RowSorter::new(memory)));
        for (sorter, sorted) in sorters.iter_mut().zip(rows) {
            sorter.take_all(sorted).await?;
        }
        Ok(())
    }

    /// Comes after the last range, and before the first call of [`Self::next`].
    pub fn finish_ranges(&mut self) -> Result<()> {
        if let Some([source, target]) = self.merged.take() {
            self.to_confirm.push_back([source.finish()?, target.finish()?]);
        }
        Ok(())
    }

    /// Whether keys wait for `recheck`, and are as many as may wait or the last.
    pub fn is_recheck_due(&self, is_at_end: bool) -> bool {
        self.late_keys.len() > if is_at_end { 0 } else { MAX_SECOND_LOOKS }
    }

    /// How many more differences to confirm ahead of time. Those of groups would be out of order.
    pub fn examples_wanted(&self) -> usize {
        let named = self.examples.len() + self.kept.differences.len();
        if self.plan.fields.groups.is_empty() { EXAMPLES.saturating_sub(named) } else { 0 }
    }

    /// Confirms a range's first differences now, so that a check that is stopped can name them.
    pub async fn confirm_examples(&mut self, wanted: usize) -> Result<()> {
        while self.examples.len() < wanted
            && let Some(difference) = self.next_confirmed().await?
        {
            self.examples.push_back(difference);
        }
        Ok(())
    }

    /// The missing rows, with those that digests have proved and that are not booked yet.
    pub fn missing_so_far(&self) -> u64 {
        self.total().missing.max(self.settled.missing)
    }

    /// Whether the digests have left no row to count or to confirm.
    pub fn has_only_equal_digests(&self) -> bool {
        self.total().possible_differences() == 0
            && self.total().tolerated == 0
            && self.to_confirm.is_empty()
            && self.examples.is_empty()
    }

    /// The differences of the ranges so far, in words.
    pub fn found_so_far(&self, has_accept_list: bool) -> String {
        // Rows that wait to be confirmed are not booked yet, but their digests have settled most.
        let booked = self.total();
        let classes = [
            (self.missing_so_far(), "missing"),
            (booked.extra.max(self.settled.extra), "extra"),
            (booked.changed.max(self.settled.changed), "changed"),
            (booked.unsettled, "unsettled"),
        ];
        let found = classes.iter().filter(|(rows, _)| *rows > 0);
        let counts: Vec<_> =
            found.map(|(rows, class)| format!("{} {class}", grouped(rows))).collect();
        let mut text = match counts.is_empty() {
            true => "no difference was found".to_owned(),
            false => counts.join(", "),
        };
        let key = |row: &RowDifference| row.outline(&self.plan.fields).row_key.shortened();
        let examples = self.examples.iter().map(|row| key(row).to_string());
        let samples = self.kept.differences.iter().filter_map(|sample| sample.row_key.clone());
        let keys: Vec<_> = examples.chain(samples).take(EXAMPLES).collect();
        if !keys.is_empty() {
            text += &format!(", such as {}", keys.join(", "));
        }
        if has_accept_list && !counts.is_empty() {
            text += ", before accept is applied";
        }
        if !self.late_keys.is_empty() {
            let keys = counted(self.late_keys.len() as u64, "key");
            text += &format!("; {keys} differed and had yet to be read again");
        }
        text + "."
    }
}
