//! The drill: reads the digest of each selected row, and matches them as multisets, key by key.

use std::sync::Arc;

use concord_canon::{PerSide, Role, SOURCE, TARGET};
use concord_error::Result;
use futures::{StreamExt, TryStreamExt};

use super::Plan;
use super::scan::FinerScan;
use crate::read::{
    BucketId, Digests, Reader, Replies, RowDigest, Rows, Selection, Total, Totals, next_equal_rows,
};
use crate::sort::{Sorted, Sorter};

/// A key with more digests than this has its rows read by bucket.
const MAX_LISTED_DIGESTS: usize = 100_000;

/// A source is asked for this many of a finer scan's buckets at a time, so that it can list them.
const FINER_BUCKETS_AT_ONCE: usize = 10_000;

/// The rows of both sides that have one key id.
#[derive(Debug, Clone, Default)]
pub struct KeyRows {
    pub key_id: i128,
    /// Where each side has them. It is the same bucket but for keys that engines place differently.
    pub buckets: PerSide<BucketId>,
    pub totals: PerSide<Total>,
    /// How many have no equal row on the other side.
    pub unmatched: PerSide<u64>,
    /// The digest of the decisive fields of one unmatched row.
    pub decisive: PerSide<u64>,
    /// The digests of unmatched rows, with the number of rows on both sides that have each. `None`
    /// when there are too many, or when the key id is enough to find the rows.
    pub digests: Option<Vec<(u64, u64)>>,
}

pub struct Drill {
    sides: PerSide<Sorted<RowDigest>>,
    lists_digests: bool,
    /// What each side turned out to have in each bucket.
    pub totals: PerSide<Totals>,
    /// How many keys [`Self::next_differing`] has given.
    pub differing_keys: u64,
}

impl KeyRows {
    pub fn differs(&self) -> bool {
        self.unmatched != [0; 2]
    }
}

impl Drill {
    pub async fn run(plan: &Plan, reader: &dyn Reader, selection: Selection) -> Result<Self> {
        Self::from_replies(plan, reader.digests(&plan.scheme, &Arc::new(selection))).await
    }

    /// Reads only those parts of the differing buckets that a finer scan has found to differ. The
    /// totals are those of the whole buckets.
    pub async fn run_finer(plan: &Plan, reader: &dyn Reader, finer: &FinerScan) -> Result<Self> {
        let selection = |buckets: &[BucketId]| {
            Arc::new(Selection::new(Rows::Buckets(buckets.iter().copied().collect())))
        };
        let selections: Vec<_> =
            finer.differing.chunks(FINER_BUCKETS_AT_ONCE).map(selection).collect();
        let replies = futures::stream::iter(selections)
            .flat_map(|selection| reader.digests(&finer.scheme, &selection))
            .map_ok(|(role, mut reply)| {
                let widen = |bucket: &mut i32| *bucket = finer.enclosing(*bucket);
                match &mut reply {
                    Digests::Matched(all) => {
                        all.iter_mut().for_each(|(at, _)| widen(&mut at.bucket))
                    }
                    Digests::Rows(all) => all.iter_mut().for_each(|row| widen(&mut row.bucket)),
                }
                (role, reply)
            });
        let mut drill = Self::from_replies(plan, replies.boxed()).await?;
        drill.totals.iter_mut().for_each(|totals| totals.extend(finer.equal.iter()));
        Ok(drill)
    }

    async fn from_replies(plan: &Plan, mut replies: Replies<'_, Digests>) -> Result<Self> {
        let mut sorters = [(); 2].map(|()| Sorter::new(&plan.memory));
        let mut totals = PerSide::<Totals>::default();
        while let Some((role, reply)) = replies.try_next().await? {
            match reply {
                Digests::Matched(matched) => totals[role].extend(matched),
                Digests::Rows(digests) => {
                    plan.run.progress.advance(digests.len() as u64);
                    totals[role].extend(digests.iter().map(RowDigest::total));
                    digests.into_iter().try_for_each(|digest| sorters[role].push(digest))?;
                }
            }
        }
        let [source, target] = sorters.map(Sorter::finish);
        let lists_digests = !plan.scheme.identifies_keys(&plan.fields);
        Ok(Self { sides: [source?, target?], lists_digests, totals, differing_keys: 0 })
    }

    /// The next key, whether or not its rows differ.
    pub async fn next(&mut self) -> Result<Option<KeyRows>> {
        let mut rows = KeyRows { digests: self.lists_digests.then(Vec::new), ..KeyRows::default() };
        let mut key = None;
        let mut buckets = [None; 2];
        while let Some((first, copies)) = next_equal_rows(&mut self.sides, key, |role, digest| {
            buckets[role] = Some(digest.bucket_id())
        })? {
            tokio::task::consume_budget().await;
            key = Some(first.key());
            rows.key_id = first.key_id;
            for (total, copies) in rows.totals.iter_mut().zip(copies) {
                total.add(Total { rows: copies, sum: i128::from(first.row) * i128::from(copies) });
            }
            if copies[SOURCE] != copies[TARGET] {
                let has_more = if copies[SOURCE] > copies[TARGET] { SOURCE } else { TARGET };
                rows.unmatched[has_more] += copies[SOURCE].abs_diff(copies[TARGET]);
                rows.decisive[has_more] = first.decisive;
                if let Some(digests) = &mut rows.digests {
                    digests.push((first.row, copies[SOURCE] + copies[TARGET]));
                }
                rows.digests.take_if(|digests| digests.len() > MAX_LISTED_DIGESTS);
            }
        }
        rows.buckets =
            Role::BOTH.map(|role| buckets[role].or(buckets[role.other()]).unwrap_or_default());
        Ok(key.map(|_| rows))
    }

    pub async fn next_differing(&mut self) -> Result<Option<KeyRows>> {
        while let Some(key) = self.next().await? {
            if key.differs() {
                self.differing_keys += 1;
                return Ok(Some(key));
            }
        }
        Ok(None)
    }
}
