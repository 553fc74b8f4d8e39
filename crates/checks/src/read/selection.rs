//! Which rows a reader is asked for.

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;
use datafusion::common::HashSet;

use super::{BucketId, KeyRange, Reach, RowDigest};

#[derive(Debug, Clone)]
pub struct Selection {
    pub rows: Rows,
    pub reach: Reach,
    /// The values of some of these rows will be asked for next, so a reader may prepare for that.
    pub values_follow: bool,
}

#[derive(Debug, Clone)]
pub enum Rows {
    Range(KeyRange),
    Buckets(HashSet<BucketId>),
    Listed {
        by: ListedBy,
        /// Each id with its group.
        wanted: HashSet<(u32, i128)>,
        /// Each id after its bucket.
        in_order: Vec<(i32, i128)>,
    },
}

/// What the ids of a list are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListedBy {
    KeyId,
    RowDigest,
}

impl Rows {
    pub fn listed(by: ListedBy, ids: impl Iterator<Item = (BucketId, i128)>) -> Self {
        let (wanted, mut in_order): (_, Vec<_>) =
            ids.map(|(at, id)| ((at.group, id), (at.bucket, id))).unzip();
        in_order.sort_unstable();
        in_order.dedup();
        Self::Listed { by, wanted, in_order }
    }

    /// What its ids are, if it is a list.
    pub fn listed_by(&self) -> Option<ListedBy> {
        if let Self::Listed { by, .. } = self { Some(*by) } else { None }
    }
}

impl Selection {
    /// These rows, of those that are in the window.
    pub fn new(rows: Rows) -> Self {
        Self { rows, reach: Reach::Window, values_follow: false }
    }

    #[inline]
    pub fn includes(&self, digest: &RowDigest) -> bool {
        match &self.rows {
            Rows::Range(range) => range.contains(digest.bucket),
            Rows::Buckets(buckets) => buckets.contains(&digest.bucket_id()),
            Rows::Listed { by: ListedBy::KeyId, wanted, .. } => wanted.contains(&digest.key()),
            Rows::Listed { by: ListedBy::RowDigest, wanted, .. } => {
                wanted.contains(&(digest.group, digest.row.into()))
            }
        }
    }

    /// Which of these rows it includes. `None` when that is all of them.
    pub fn wanted_among(&self, digests: &[RowDigest]) -> Option<BooleanArray> {
        if matches!(self.rows, Rows::Range(KeyRange::ALL)) {
            return None;
        }
        let wanted = BooleanBuffer::collect_bool(digests.len(), |row| self.includes(&digests[row]));
        (wanted.count_set_bits() < digests.len()).then(|| wanted.into())
    }

    /// A quicker [`Self::includes`], for very many rows of which few are wanted. It looks in a
    /// small table of flags first.
    pub fn quick_test(&self) -> impl Fn(&RowDigest) -> bool + use<> {
        const SLOTS: usize = 1 << 16;
        let slot = |id: i128| ((id as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as usize;
        let mut may_include = vec![false; SLOTS];
        match &self.rows {
            Rows::Buckets(buckets) => {
                buckets.iter().for_each(|at| may_include[slot(at.bucket.into())] = true);
            }
            Rows::Listed { by: ListedBy::KeyId, wanted, .. } => {
                wanted.iter().for_each(|(_, id)| may_include[slot(*id)] = true);
            }
            _ => may_include.fill(true),
        }
        let is_by_key = self.rows.listed_by() == Some(ListedBy::KeyId);
        let selection = self.clone();
        move |digest| {
            may_include[slot(if is_by_key { digest.key_id } else { digest.bucket.into() })]
                && selection.includes(digest)
        }
    }
}
