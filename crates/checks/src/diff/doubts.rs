//! Settles the keys whose rows differ only in columns that digests cannot decide, such as JSON that
//! two engines spell differently, or a number with a tolerance. Only the key and those columns are
//! read for it.

use std::io::{self, Read, Write};
use std::sync::Arc;

use concord_canon::{Agreement, SOURCE, TARGET};
use concord_error::Result;

use super::drill::KeyRows;
use super::triage::Triage;
use super::{Diff, Plan, RowDifference};
use crate::read::{
    BucketId, HashMethod, ListedBy, Reach, Rows, Selection, Snapshot, Total, Wanted,
};
use crate::sort::records::{drop_equal_rows, next_pair};
use crate::sort::{Sorted, Sorter, Spill};

/// Up to this many are read whole at once if their rows are wanted anyway, to save a query.
const MAX_READ_WHOLE: usize = 20;
/// Up to this many are asked for by their keys, whatever share of their buckets they are.
const MAX_ALWAYS_LISTED: usize = 1000;

/// The keys in doubt, of one drill.
pub struct Doubts {
    /// Whether to set any aside: some column must be spared by it, on a source that hashes.
    is_gainful: bool,
    keys: Sorter<Doubt>,
    count: usize,
    /// The same keys, as long as they are at most `max_listed`.
    listed: Vec<(BucketId, i128)>,
    max_listed: usize,
}

/// A key that has one row on each side. The fields are in the order to sort by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Doubt {
    group: u32,
    key_id: i128,
    bucket: i32,
    /// `None` until its columns have been read, and if it no longer has just those two rows then.
    agreement: Option<Agreement>,
}

impl Doubts {
    pub fn new(plan: &Plan, max_listed: usize) -> Self {
        let Plan { fields, scheme, .. } = plan;
        let undecided = scheme.undecided().len();
        let is_gainful = plan.may_read_values
            && scheme.identifies_keys(fields)
            && !matches!(scheme.method, HashMethod::Local { .. })
            && undecided > 0
            && undecided + fields.key.len() < fields.len();
        Self {
            is_gainful,
            keys: Sorter::new(&plan.memory),
            count: 0,
            listed: Vec::new(),
            max_listed,
        }
    }

    /// Sets a differing key aside if it is in doubt, and else gives it to the triage.
    pub fn sort(&mut self, key: &KeyRows, triage: &mut Triage<'_>) -> Result<()> {
        let is_in_doubt = key.totals.iter().all(|total| total.rows == 1)
            && key.decisive[SOURCE] == key.decisive[TARGET]
            && key.buckets[SOURCE] == key.buckets[TARGET];
        if !(self.is_gainful && is_in_doubt) {
            triage.add(key);
            return Ok(());
        }
        let BucketId { group, bucket } = key.buckets[SOURCE];
        self.count += 1;
        if self.count <= self.max_listed {
            self.listed.push((key.buckets[SOURCE], key.key_id));
        }
        self.keys.push(Doubt { group, key_id: key.key_id, bucket, agreement: None })
    }
}

impl Diff {
    /// Reads the columns in doubt, and gives the triage the keys that are not equal after all.
    /// `drilled` is what the drill was of, and has this many `rows`.
    pub(super) async fn settle(
        &mut self,
        sides: &dyn Snapshot,
        doubts: Doubts,
        triage: &mut Triage<'_>,
        drilled: &Selection,
        rows: u64,
    ) -> Result<()> {
        let Doubts { keys, count, listed, .. } = doubts;
        let mut keys = keys.finish()?;
        if count == 0 || (count <= MAX_READ_WHOLE && triage.wants_rows()) {
            while let Some(doubt) = keys.pop()? {
                triage.add(&doubt.as_key_rows());
            }
            return Ok(());
        }
        let rows_in_doubt = 2 * count as u64;
        let are_most = count > MAX_ALWAYS_LISTED && rows_in_doubt > rows / 2;
        let (selection, rows) =
            if count > listed.len() || (are_most && drilled.reach == Reach::Window) {
                (drilled.clone(), rows)
            } else {
                let listed = Rows::listed(ListedBy::KeyId, listed.into_iter());
                (Selection { reach: drilled.reach, ..Selection::new(listed) }, rows_in_doubt)
            };
        let mut unequal = self.read_unequal(sides, selection, rows).await?;
        while let Some(doubt) = keys.pop()? {
            tokio::task::consume_budget().await;
            while unequal.peek().is_some_and(|next| next.key() < doubt.key()) {
                unequal.pop()?;
            }
            let Some(read) = unequal.peek().filter(|next| next.key() == doubt.key()) else {
                continue;
            };
            match read.agreement {
                Some(Agreement::Equal) => {}
                Some(Agreement::Tolerated) => triage.tolerate(doubt.bucket_id()),
                agreement => triage.add(&Doubt { agreement, ..doubt }.as_key_rows()),
            }
        }
        Ok(())
    }

    /// The selected keys whose columns in doubt are not the same on both sides.
    async fn read_unequal(
        &mut self,
        sides: &dyn Snapshot,
        selection: Selection,
        rows: u64,
    ) -> Result<Sorted<Doubt>> {
        let plan = Arc::clone(&self.plan);
        plan.run.progress.begin("reading the columns that hashes cannot settle", rows);
        let sorted = self.read_values(sides, selection, Wanted::Undecided, rows).await?;
        let mut sorted = drop_equal_rows(sorted, &plan.memory).await?;
        let mut unequal = Sorter::new(&plan.memory);
        while let Some(pair) = next_pair(&mut sorted).await? {
            let is_one_pair =
                pair.iter().all(|row| row.as_ref().is_some_and(|row| !row.key_repeats));
            let (agreement, difference) = RowDifference::compare(&plan.fields, pair);
            if let Some((_, row)) = difference.row() {
                let agreement = is_one_pair.then_some(agreement);
                unequal.push(Doubt {
                    group: row.group,
                    key_id: row.key_id,
                    bucket: row.bucket,
                    agreement,
                })?;
            }
        }
        unequal.finish()
    }
}

impl Doubt {
    const AGREEMENTS: [Option<Agreement>; 4] =
        [None, Some(Agreement::Equal), Some(Agreement::Tolerated), Some(Agreement::Different)];

    fn key(&self) -> (u32, i128) {
        (self.group, self.key_id)
    }

    fn bucket_id(&self) -> BucketId {
        BucketId { group: self.group, bucket: self.bucket }
    }

    /// Columns that were read and differ are as decisive as digests that do.
    fn as_key_rows(&self) -> KeyRows {
        KeyRows {
            key_id: self.key_id,
            buckets: [self.bucket_id(); 2],
            totals: [Total { rows: 1, sum: 0 }; 2],
            unmatched: [1; 2],
            decisive: [0, u64::from(self.agreement == Some(Agreement::Different))],
            digests: None,
        }
    }
}

impl Spill for Doubt {
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let code = Self::AGREEMENTS.iter().position(|each| *each == self.agreement).unwrap_or(0);
        out.write_all(&self.group.to_le_bytes())?;
        out.write_all(&self.key_id.to_le_bytes())?;
        out.write_all(&self.bucket.to_le_bytes())?;
        out.write_all(&[code as u8])
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        fn next<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
            let mut bytes = [0; N];
            input.read_exact(&mut bytes).map(|()| bytes)
        }
        Ok(Self {
            group: u32::from_le_bytes(next(input)?),
            key_id: i128::from_le_bytes(next(input)?),
            bucket: i32::from_le_bytes(next(input)?),
            agreement: *Self::AGREEMENTS
                .get(usize::from(u8::from_le_bytes(next(input)?)))
                .ok_or(io::ErrorKind::InvalidData)?,
        })
    }
}
