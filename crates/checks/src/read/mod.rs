//! Reads the two sides for the algorithms, which see only the [`Reader`] trait.
//!
//! | Reader | Where rows are hashed |
//! |---|---|
//! | `pushdown` | On the part's source, by SQL |
//! | `streaming` | Here, from the part's values; between text files, first from their bytes |
//! | `cluster` | On executors, which do either for a share of the rows |
//!
//! [`Placement`] chooses one for each part, and [`OpenSides`] makes them on a snapshot.
//!
//! Invariant: under one [`Scheme`], a row has the same bucket and the same key id in every reader.

mod batches;
mod buckets;
mod changes;
mod cluster;
mod conditions;
mod cuts;
mod digest;
mod extent;
mod groups;
mod hasher;
mod intervals;
mod open;
mod packing;
mod parallel;
mod placement;
mod proof;
mod pushdown;
mod sample;
mod scheme;
mod seeks;
mod selection;
mod statistic;
mod streaming;
mod survey;
mod unique;

use std::sync::Arc;
use std::time::Duration;

use concord_canon::Role;
use concord_error::{Error, Result};
use futures::future::BoxFuture;
use futures::stream::{BoxStream, select_all};
use futures::{Stream, StreamExt, TryStreamExt};

pub use self::buckets::{Buckets, KeyColumn, KeyRange, NO_RANGE, Ranges, Unit, position};
pub use self::changes::Signal;
pub use self::cluster::CheckWorker;
pub use self::conditions::{in_buckets, in_local_buckets};
pub use self::digest::{BucketId, RowDigest, Total, Totals, next_equal_rows};
pub use self::extent::{Extent, KeyExtent};
pub use self::groups::{Groups, group_outputs};
pub use self::intervals::Intervals;
pub use self::open::OpenSides;
pub use self::placement::Placement;
pub use self::pushdown::HashColumns;
pub use self::sample::{Sample, ScanSample};
pub use self::scheme::{FieldSet, HashMethod, KeyCoverage, Scheme};
pub use self::selection::{ListedBy, Rows, Selection};
pub use self::statistic::{Figures, Measurement, Statistic};
pub use self::survey::KeySurveyor;
pub use self::unique::are_unique;
#[cfg(test)]
pub use self::{
    batches::{keep_selected, records},
    extent::KeySurvey,
    hasher::RowHasher,
    streaming::LocalPass,
    survey::Crowding,
};
use crate::bind::Fields;
use crate::replica::Replication;
pub use crate::side::Reach;

/// The replies to one question, in any order. Each says which side it is about.
pub type Replies<'a, T> = BoxStream<'a, Result<(Role, T)>>;

/// The rows of one or more parts, of either side, as they are on one snapshot.
pub trait Reader: Send + Sync {
    /// How many rows each part has, and where its keys lie. `field` is that of a [`KeyColumn`].
    fn key_extent(&self, field: usize) -> Replies<'_, KeyExtent>;

    /// The count of rows and the sum of their digests, for each bucket of a range. A bucket may
    /// come in several pieces, and buckets outside the range may come too.
    fn totals(&self, scheme: &Arc<Scheme>, range: KeyRange) -> Replies<'_, Vec<(BucketId, Total)>>;

    /// The key id and the digests of each selected row.
    fn digests(&self, scheme: &Arc<Scheme>, selection: &Arc<Selection>) -> Replies<'_, Digests>;

    /// The values of each selected row, as the records of [`crate::sort::records`].
    fn values(
        &self,
        scheme: &Arc<Scheme>,
        selection: &Arc<Selection>,
        wanted: Wanted,
    ) -> Replies<'_, Vec<Vec<u8>>>;

    /// Figures over all the rows, for each group.
    fn statistics<'a>(&'a self, statistics: &'a [Statistic]) -> Replies<'a, Measurement>;
}

/// Both sides as of one moment.
pub trait Snapshot: Send + Sync {
    /// Reads every part of both sides.
    fn reader(&self) -> &dyn Reader;

    /// Reads them with none of the sources' hashing SQL, for an audit.
    fn raw_reader(&self) -> Box<dyn Reader + '_>;

    /// Whether a side's rows stay the same from one question to the next.
    fn is_steady(&self, role: Role) -> bool;

    /// Whether a side has given up a snapshot that was read, so as not to be in the way. Its later
    /// answers are then of a later moment.
    fn has_moved(&self) -> bool {
        false
    }

    /// If so, has the next question find both sides as they are then.
    fn realign(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Lets go of the sides, waits, and takes them again as they are then.
    fn renew(&mut self, wait: Duration) -> BoxFuture<'_, Result<()>>;

    /// Lets go of the sides until the next [`Self::renew`], so that their sources can be asked
    /// something else.
    fn let_go(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Lets go of the sides likewise, and finds out how the target follows the source.
    fn replication(&mut self) -> BoxFuture<'_, Result<Replication>> {
        Box::pin(async { Ok(Replication::None) })
    }

    /// Names a side in an error.
    fn in_error(&self, role: Role, error: Error) -> Error;
}

/// A reply to [`Reader::digests`].
pub enum Digests {
    Rows(Vec<RowDigest>),
    /// The totals of rows whose key the reader has found to be the same on both sides.
    Matched(Vec<(BucketId, Total)>),
}

/// Which values of a row to read. The others are NULL in its record.
#[derive(Debug, Clone, Copy)]
pub enum Wanted {
    Key,
    /// The key, and the fields of [`Scheme::undecided`].
    Undecided,
    WholeRow,
}

impl Wanted {
    pub fn fields(self, fields: &Fields, scheme: &Scheme) -> Vec<usize> {
        match self {
            Self::Key => fields.key.clone(),
            Self::Undecided => [fields.key.clone(), scheme.undecided()].concat(),
            Self::WholeRow => fields.positions(),
        }
    }
}

/// Several readers as one. They work side by side.
#[derive(Default)]
struct Readers(Vec<Box<dyn Reader>>);

impl Reader for Readers {
    fn key_extent(&self, field: usize) -> Replies<'_, KeyExtent> {
        select_all(self.0.iter().map(|reader| reader.key_extent(field))).boxed()
    }

    fn totals(&self, scheme: &Arc<Scheme>, range: KeyRange) -> Replies<'_, Vec<(BucketId, Total)>> {
        select_all(self.0.iter().map(|reader| reader.totals(scheme, range))).boxed()
    }

    fn digests(&self, scheme: &Arc<Scheme>, selection: &Arc<Selection>) -> Replies<'_, Digests> {
        select_all(self.0.iter().map(|reader| reader.digests(scheme, selection))).boxed()
    }

    fn values(
        &self,
        scheme: &Arc<Scheme>,
        selection: &Arc<Selection>,
        wanted: Wanted,
    ) -> Replies<'_, Vec<Vec<u8>>> {
        select_all(self.0.iter().map(|reader| reader.values(scheme, selection, wanted))).boxed()
    }

    fn statistics<'a>(&'a self, statistics: &'a [Statistic]) -> Replies<'a, Measurement> {
        select_all(self.0.iter().map(|reader| reader.statistics(statistics))).boxed()
    }
}

/// Replies that are all about one side.
fn about<'a, T>(role: Role, items: impl Stream<Item = Result<T>> + Send + 'a) -> Replies<'a, T> {
    items.map_ok(move |item| (role, item)).boxed()
}
