//! What the coordinator sends to the executors.

use concord_canon::Role;
use concord_federation::Statement;
use concord_federation::files::Share;
use serde::{Deserialize, Serialize};

use crate::read::hasher::RowHasher;
use crate::read::pushdown::reply::RowReply;
use crate::read::{NO_RANGE, RowDigest};
use crate::side::SentProjection;

/// Two builds need not hash alike.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A share of one pass over one part. It is safe to repeat.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Task {
    pub version: String,
    pub number: usize,
    pub role: Role,
    pub input: Input,
    pub hasher: RowHasher,
    /// Set where the source hashes.
    pub reply: Option<RowReply>,
    pub output: Output,
    /// Its digests are dealt out under this many numbers. All that have one number meet in one join.
    pub joins: u32,
}

/// What a task sends.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Output {
    Totals,
    /// Of the rows in these buckets, or in all.
    Digests(Option<BucketSet>),
}

impl Task {
    pub fn sends_digests(&self) -> bool {
        matches!(self.output, Output::Digests(_))
    }

    /// The number under which a digest is sent. The rows of one key id always have the same.
    #[inline]
    pub fn join_for(&self, digest: &RowDigest) -> u32 {
        // A scan keeps buckets whole, so that a join can pass over those that are equal. Its rows
        // are all hashed by Concord, whereas two engines may put one key in different buckets.
        let id = match self.output {
            Output::Digests(None) => digest.bucket as u64,
            _ => digest.key_id as u64,
        };
        // Both often step by a constant, so they are mixed first.
        let mixed = id.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        ((mixed * u64::from(self.joins)) >> 32) as u32
    }
}

/// Some buckets, as a bit for each from [`NO_RANGE`] on. Every task of a drill carries them, so a
/// list of their numbers would make a large job hundreds of megabytes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BucketSet(Vec<u64>);

impl BucketSet {
    pub fn contains(&self, bucket: i32) -> bool {
        let (word, bit) = Self::place(bucket);
        self.0.get(word).is_some_and(|bits| bits & bit != 0)
    }

    /// The position of a bucket's word, and its bit there.
    fn place(bucket: i32) -> (usize, u64) {
        let at = bucket.abs_diff(NO_RANGE);
        ((at / u64::BITS) as usize, 1 << (at % u64::BITS))
    }
}

impl FromIterator<i32> for BucketSet {
    fn from_iter<I: IntoIterator<Item = i32>>(buckets: I) -> Self {
        let mut words = Vec::new();
        for (word, bit) in buckets.into_iter().map(Self::place) {
            words.resize(words.len().max(word + 1), 0);
            words[word] |= bit;
        }
        Self(words)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Input {
    Query { source: String, snapshot: TaskSnapshot, statement: Statement },
    Files { files: Files, share: Share, projection: SentProjection },
}

/// The snapshot on which a task runs its query.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum TaskSnapshot {
    /// The one that the coordinator holds, by its token.
    Shared(String),
    /// One for this task alone, on the server, database and login that have this digest.
    New { server: String },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Files {
    Path(String),
    Table { source: String, schema: String, name: String },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_of_buckets_holds_just_its_members_and_stays_small() {
        let members = [NO_RANGE, 0, 62, 63, 64, 1000];
        let some = BucketSet::from_iter(members);
        assert_eq!(Vec::from_iter((NO_RANGE..2000).filter(|at| some.contains(*at))), members);
        let all = BucketSet::from_iter(NO_RANGE..262_144);
        assert!(serde_json::to_vec(&all).unwrap().len() < 100_000);
    }
}
