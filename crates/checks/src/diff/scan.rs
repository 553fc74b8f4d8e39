//! The scan: the count of rows and the sum of their digests in each bucket of a range.
//!
//! A drill hashes each bucket that differs once more. Where the last range has shown that most will,
//! the scan splits each into parts, so that the drill can leave out the parts that are equal.

use std::sync::Arc;

use concord_canon::{PerSide, SOURCE, TARGET};
use concord_error::Result;
use datafusion::common::HashSet;
use futures::TryStreamExt;

use super::Plan;
use crate::read::{BucketId, Buckets, HashMethod, KeyRange, NO_RANGE, Reader, Scheme, Totals};

/// With fewer differences than this in the average bucket, a finer scan costs more than it saves.
const MIN_DIFFERENCES_IN_A_BUCKET: f64 = 0.15;
/// With more than this in the average part, most parts would differ too.
const MAX_DIFFERENCES_IN_A_PART: f64 = 1.0;

pub struct Scan {
    pub range: KeyRange,
    pub totals: PerSide<Totals>,
    pub finer: Option<FinerScan>,
}

/// What a scan has found in the parts of the buckets that differ.
pub struct FinerScan {
    /// Its buckets are the parts.
    pub scheme: Arc<Scheme>,
    buckets: Buckets,
    /// The parts that differ, in order.
    pub differing: Vec<BucketId>,
    /// Their rows, on both sides together.
    pub differing_rows: u64,
    /// By bucket: the total of its other parts, which is the same on both sides.
    pub equal: Totals,
}

impl FinerScan {
    /// The bucket that a part belongs to.
    pub fn enclosing(&self, part: i32) -> i32 {
        self.buckets.enclosing(part)
    }
}

impl Scan {
    pub async fn run(plan: &Plan, reader: &dyn Reader, range: KeyRange) -> Result<Self> {
        Self::under(&plan.scheme, plan, reader, range).await
    }

    /// The same where about this many keys are likely to differ in each bucket.
    pub async fn expecting(
        differences: f64,
        plan: &Plan,
        reader: &dyn Reader,
        range: KeyRange,
    ) -> Result<Self> {
        let buckets = &plan.scheme.buckets;
        let parts_each = buckets.parts_each();
        // What is hashed here keeps its digests for the drill.
        let is_pushed = !matches!(plan.scheme.method, HashMethod::Local { .. });
        let gainful = MIN_DIFFERENCES_IN_A_BUCKET..=MAX_DIFFERENCES_IN_A_PART * parts_each as f64;
        if parts_each == 1
            || !is_pushed
            || !plan.fields.groups.is_empty()
            || !gainful.contains(&differences)
            || range.last == NO_RANGE
        {
            return Self::run(plan, reader, range).await;
        }
        let scheme =
            Arc::new(Scheme { buckets: buckets.in_parts(), ..Scheme::clone(&plan.scheme) });
        let parts = Self::under(&scheme, plan, reader, buckets.range_in_parts(range)).await?;
        let mut finer = FinerScan {
            scheme,
            buckets: buckets.clone(),
            differing: Vec::new(),
            differing_rows: 0,
            equal: Totals::default(),
        };
        let enclosing =
            |part: BucketId| BucketId { bucket: buckets.enclosing(part.bucket), ..part };
        let mut scan = Self { range, totals: PerSide::default(), finer: None };
        for (totals, of_parts) in scan.totals.iter_mut().zip(&parts.totals) {
            let widened = of_parts.iter().map(|(part, total)| (enclosing(part), total));
            totals.extend(widened.filter(|(at, _)| range.contains(at.bucket)));
        }
        for part in parts.buckets().filter(|part| scan.differs(enclosing(*part))) {
            if parts.differs(part) {
                finer.differing.push(part);
                finer.differing_rows += parts.rows(part).iter().sum::<u64>();
            } else {
                let total = parts.totals[SOURCE].get(part);
                finer.equal.extend([(enclosing(part), total)]);
            }
        }
        finer.differing.sort_unstable();
        Ok(Self { finer: Some(finer), ..scan })
    }

    async fn under(
        scheme: &Arc<Scheme>,
        plan: &Plan,
        reader: &dyn Reader,
        range: KeyRange,
    ) -> Result<Self> {
        let mut totals = PerSide::<Totals>::default();
        let mut replies = reader.totals(scheme, range);
        while let Some((role, mut some)) = replies.try_next().await? {
            some.retain(|(at, _)| range.contains(at.bucket));
            let rows = some.iter().fold(0, |rows, (_, total)| total.rows.saturating_add(rows));
            plan.run.progress.advance(rows);
            plan.progress.add_hashed(role as usize, rows);
            totals[role].extend(some);
        }
        Ok(Self { range, totals, finer: None })
    }

    /// The buckets that have rows on either side.
    pub fn buckets(&self) -> impl Iterator<Item = BucketId> {
        let only_in_target =
            self.totals[TARGET].iter().filter(|(at, _)| self.rows(*at)[SOURCE] == 0);
        self.totals[SOURCE].iter().chain(only_in_target).map(|(at, _)| at)
    }

    pub fn rows(&self, bucket: BucketId) -> PerSide<u64> {
        self.totals.each_ref().map(|totals| totals.get(bucket).rows)
    }

    pub fn differs(&self, bucket: BucketId) -> bool {
        self.totals[SOURCE].get(bucket) != self.totals[TARGET].get(bucket)
    }

    pub fn differing_buckets(&self) -> HashSet<BucketId> {
        self.buckets().filter(|bucket| self.differs(*bucket)).collect()
    }
}
