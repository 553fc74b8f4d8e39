//! What stands for a row, and for the rows of a bucket.

use std::io::{self, Read, Write};

use concord_canon::{PerSide, Role};
use concord_error::Result;
use datafusion::common::HashMap;
use serde::{Deserialize, Serialize};

use crate::sort::{Sorted, Spill};

/// The id of an integer key that is NULL.
pub const NULL_KEY: i128 = i128::MIN;

/// A bucket of one group. Without `group_by`, all rows are in group 0.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct BucketId {
    pub group: u32,
    pub bucket: i32,
}

/// One row, without its values. The fields are in the order to sort by.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowDigest {
    pub group: u32,
    /// Stands for the fields of [`super::Scheme::exact_key`]: an integer key itself, or else a hash.
    pub key_id: i128,
    /// The digest of all the fields.
    pub row: u64,
    /// The digest of the fields of [`super::Scheme::decisive`], or 0.
    pub decisive: u64,
    pub bucket: i32,
}

/// A count of rows with the sum of their digests. A sum, unlike XOR, does not cancel duplicates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Total {
    pub rows: u64,
    pub sum: i128,
}

/// The totals of one side, by bucket.
#[derive(Debug, Default)]
pub struct Totals {
    /// Of group 0, from bucket -1 on.
    first_group: Vec<Total>,
    others: HashMap<BucketId, Total>,
}

/// The most that `buckets` can be set to.
const MAX_DENSE_BUCKETS: usize = 1 << 20;

impl Total {
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.rows = self.rows.saturating_add(other.rows);
        self.sum = self.sum.saturating_add(other.sum);
    }
}

impl RowDigest {
    pub fn bucket_id(&self) -> BucketId {
        BucketId { group: self.group, bucket: self.bucket }
    }

    /// Its group and its key id. Only rows that share these are ever paired.
    pub fn key(&self) -> (u32, i128) {
        (self.group, self.key_id)
    }

    /// What it adds to its bucket.
    pub fn total(&self) -> (BucketId, Total) {
        (self.bucket_id(), Total { rows: 1, sum: self.row.into() })
    }

    /// What some rows add to their buckets. Neighbours in one bucket are added up.
    pub fn totals(digests: &[Self]) -> Vec<(BucketId, Total)> {
        let total = |run: &[Self]| {
            let sum = run.iter().map(|digest| i128::from(digest.row)).sum();
            (run[0].bucket_id(), Total { rows: run.len() as u64, sum })
        };
        let mut totals = Vec::with_capacity(digests.len());
        totals.extend(digests.chunk_by(|a, b| a.bucket_id() == b.bucket_id()).map(total));
        totals
    }

    #[inline]
    pub(super) fn to_bytes(self) -> [u8; DIGEST_BYTES] {
        let mut bytes = [0; DIGEST_BYTES];
        bytes[..4].copy_from_slice(&self.bucket.to_le_bytes());
        bytes[4..12].copy_from_slice(&self.row.to_le_bytes());
        bytes[12..28].copy_from_slice(&self.key_id.to_le_bytes());
        bytes[28..36].copy_from_slice(&self.decisive.to_le_bytes());
        bytes[36..].copy_from_slice(&self.group.to_le_bytes());
        bytes
    }

    #[inline]
    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
            bytes.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
        }
        Self {
            bucket: i32::from_le_bytes(field(bytes, 0)),
            row: u64::from_le_bytes(field(bytes, 4)),
            key_id: i128::from_le_bytes(field(bytes, 12)),
            decisive: u64::from_le_bytes(field(bytes, 28)),
            group: u32::from_le_bytes(field(bytes, 36)),
        }
    }
}

/// The length of a whole digest in bytes.
pub(super) const DIGEST_BYTES: usize = 40;

impl Spill for RowDigest {
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.to_bytes())
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        let mut bytes = [0; DIGEST_BYTES];
        input.read_exact(&mut bytes)?;
        Ok(Self::from_bytes(&bytes))
    }
}

impl Totals {
    /// Where a bucket is in `first_group`, if it belongs there.
    fn dense_index(at: BucketId) -> Option<usize> {
        let index = usize::try_from(i64::from(at.bucket) + 1).ok()?;
        (at.group == 0 && index <= MAX_DENSE_BUCKETS).then_some(index)
    }

    pub fn get(&self, at: BucketId) -> Total {
        let total = match Self::dense_index(at) {
            Some(index) => self.first_group.get(index),
            None => self.others.get(&at),
        };
        total.copied().unwrap_or_default()
    }

    /// The buckets that have rows.
    pub fn iter(&self) -> impl Iterator<Item = (BucketId, Total)> {
        let first = (-1..).map(|bucket| BucketId { group: 0, bucket }).zip(&self.first_group);
        let all = first.chain(self.others.iter().map(|(at, total)| (*at, total)));
        all.filter(|(_, total)| total.rows > 0).map(|(at, total)| (at, *total))
    }
}

impl Extend<(BucketId, Total)> for Totals {
    fn extend<T: IntoIterator<Item = (BucketId, Total)>>(&mut self, totals: T) {
        for (at, total) in totals {
            match Self::dense_index(at) {
                Some(index) => {
                    if index >= self.first_group.len() {
                        self.first_group.resize(index + 1, Total::default());
                    }
                    self.first_group[index].add(total);
                }
                None => self.others.entry(at).or_default().add(total),
            }
        }
    }
}

/// Takes from both sides all the rows that are equal to the first that is left on either. Gives
/// that first one, and how many each side had. With `key`, it takes only rows of that key.
pub fn next_equal_rows(
    sides: &mut PerSide<Sorted<RowDigest>>,
    key: Option<(u32, i128)>,
    mut visit: impl FnMut(Role, &RowDigest),
) -> Result<Option<(RowDigest, PerSide<u64>)>> {
    let first = sides.iter().filter_map(Sorted::peek).min().copied();
    let Some(first) = first.filter(|first| key.is_none_or(|key| key == first.key())) else {
        return Ok(None);
    };
    let is_equal = |other: &RowDigest| other.key() == first.key() && other.row == first.row;
    let mut copies = [0; 2];
    for role in Role::BOTH {
        while sides[role].peek().is_some_and(is_equal)
            && let Some(digest) = sides[role].pop()?
        {
            copies[role] += 1;
            visit(role, &digest);
        }
    }
    Ok(Some((first, copies)))
}
