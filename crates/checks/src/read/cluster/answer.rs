//! What one whole job has found, kept by the coordinator for its scan and its drill.

use async_stream::try_stream;
use concord_canon::{PerSide, Role};
use concord_error::Result;

use super::message::Spool;
use crate::read::{BucketId, Digests, Replies, RowDigest, Selection, Total, Totals};

#[derive(Default)]
pub struct Answer {
    pub tasks: usize,
    /// The parts of which each row is among `matched` or `digests`, by their number.
    pub digested_parts: Vec<usize>,
    /// Of all the rows.
    totals: PerSide<Totals>,
    /// Of the rows whose key a join has found to be the same on both sides.
    matched: PerSide<Totals>,
    digests: Spool,
}

impl Answer {
    /// Takes in the totals of rows whose digests were not sent.
    pub fn add_totals(&mut self, role: Role, totals: Vec<(BucketId, Total)>, are_matched: bool) {
        if are_matched {
            self.matched[role].extend(totals.iter().copied());
        }
        self.totals[role].extend(totals);
    }

    /// Takes in some digests, with the message that they came in.
    pub fn add_digests(&mut self, role: Role, digests: &[RowDigest], message: &[u8]) -> Result<()> {
        self.totals[role].extend(digests.iter().map(RowDigest::total));
        self.digests.add(message)
    }

    pub fn rows(&self) -> PerSide<u64> {
        self.totals.each_ref().map(|totals| totals.iter().map(|(_, total)| total.rows).sum())
    }

    pub fn totals(&self) -> PerSide<(Role, Vec<(BucketId, Total)>)> {
        Role::BOTH.map(|role| (role, self.totals[role].iter().collect()))
    }

    /// What it has of some buckets.
    pub fn digests(self, selection: &Selection) -> Replies<'static, Digests> {
        let Self { matched, digests, .. } = self;
        let is_wanted = selection.quick_test();
        Box::pin(try_stream! {
            for (role, matched) in Role::BOTH.into_iter().zip(matched) {
                let in_bucket = |at: BucketId| RowDigest { bucket: at.bucket, ..RowDigest::default() };
                let wanted = matched.iter().filter(|(at, _)| is_wanted(&in_bucket(*at))).collect();
                yield (role, Digests::Matched(wanted));
            }
            for message in digests.read()? {
                tokio::task::consume_budget().await;
                let (role, mut digests) = message?;
                digests.retain(&is_wanted);
                yield (role, Digests::Rows(digests));
            }
        })
    }
}
