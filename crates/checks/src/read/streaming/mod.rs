//! The reader that fetches a part's values, and hashes or measures them here.

mod cache;
mod index;
mod key_list;
mod pass;
mod statistics;
mod text_pair;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use async_stream::try_stream;
use concord_connectors::Batches;
use concord_federation::files::{KeyFilter, RowMark};
use concord_federation::{Condition, Disclosure};
use concord_udfs::Cells;
use futures::TryStreamExt;
use parking_lot::Mutex;

use self::cache::DigestCache;
use self::index::{RowIndex, Runs};
pub use self::pass::LocalPass;
pub use self::statistics::measure;
pub use self::text_pair::TextPairReader;
use super::batches::{in_background, in_turn};
use super::hasher::RowHasher;
use super::open::Shared;
use super::placement::Place;
use super::{
    BucketId, Digests, KeyExtent, KeyRange, ListedBy, Measurement, Reach, Reader, Replies,
    RowDigest, Rows, Scheme, Selection, Statistic, Total, Wanted, about, conditions, extent,
};
use crate::bind::Fields;
use crate::side::{PinnedPart, RowRequest};

pub struct StreamingReader {
    shared: Arc<Shared>,
    table: PinnedPart,
    /// The digests from the last question for totals, so that the next for digests reads no row.
    cache: Mutex<Option<(Arc<Selection>, DigestCache)>>,
    /// Where that question found the rows of each bucket, in a part that is text files.
    index: Mutex<Option<RowIndex>>,
    /// Set in an audit: how the check itself read this part.
    audited: Option<Place>,
}

impl StreamingReader {
    pub fn new(shared: &Arc<Shared>, table: &PinnedPart) -> Self {
        Self {
            shared: Arc::clone(shared),
            table: table.clone(),
            cache: Mutex::default(),
            index: Mutex::default(),
            audited: None,
        }
    }

    /// Reads a sample again, of a part that was read in `place`.
    pub fn for_audit(shared: &Arc<Shared>, table: &PinnedPart, place: Place) -> Self {
        Self { audited: Some(place), ..Self::new(shared, table) }
    }

    fn fields(&self) -> &Arc<Fields> {
        &self.shared.comparison.fields
    }

    fn pass(&self, scheme: &Scheme, selection: &Arc<Selection>) -> LocalPass {
        LocalPass {
            role: self.table.part.role,
            fields: Arc::clone(self.fields()),
            groups: Arc::clone(&self.shared.groups),
            hasher: RowHasher::new(scheme, self.fields().readings(&self.table.part)),
            selection: Arc::clone(selection),
        }
    }

    fn statements(&self, scheme: &Scheme, selection: &Selection) -> Vec<Vec<Condition>> {
        conditions::statements(&selection.rows, scheme, self.fields(), &self.table.part, None)
    }

    /// Every field of the selected rows, and maybe of others.
    fn batches(
        &self,
        scheme: &Arc<Scheme>,
        pass: &LocalPass,
        statements: Vec<Vec<Condition>>,
        discloses: Disclosure,
    ) -> Batches<'static> {
        let columns = self.fields().columns(&self.fields().positions(), pass.role);
        let offsets = |index: &mut RowIndex| index.offsets(&self.table, scheme, &pass.selection);
        let picking = self.index.lock().as_mut().and_then(offsets);
        let picking = picking.and_then(|offsets| self.table.picking(offsets));
        let table = picking.as_ref().unwrap_or(&self.table);
        in_turn(statements.into_iter().map(|conditions| {
            table.rows(RowRequest {
                conditions,
                reach: pass.selection.reach,
                key_filter: self.key_filter(pass),
                ..RowRequest::new(columns.clone(), discloses)
            })
        }))
    }

    fn hash_rows(
        &self,
        scheme: &Arc<Scheme>,
        selection: &Arc<Selection>,
    ) -> Replies<'static, Vec<RowDigest>> {
        let pass = self.pass(scheme, selection);
        let mut batches =
            self.batches(scheme, &pass, self.statements(scheme, selection), Disclosure::Input);
        if matches!(selection.rows, Rows::Range(_)) {
            batches = self.shared.sampling(&self.table.part, batches);
        }
        about(pass.role, in_background(batches, move |batch| pass.digests(batch)))
    }

    /// The same for all the rows, which it also indexes. `None` where that cannot be done.
    fn hash_and_index_rows(
        &self,
        scheme: &Arc<Scheme>,
        selection: &Arc<Selection>,
    ) -> Option<Replies<'_, Vec<RowDigest>>> {
        let is_all = matches!(selection.rows, Rows::Range(KeyRange::ALL));
        let files = self.table.seekable_files().filter(|_| is_all)?;
        let (table, marks) = self.table.with_marks(files.clone())?;
        let mut index = Some(RowIndex::for_part(&table, scheme)?);
        let pass = self.pass(scheme, selection);
        let mut columns = self.fields().columns(&self.fields().positions(), pass.role);
        columns.push(marks);
        let work = move |mut batch: RecordBatch| {
            let marks = batch.remove_column(batch.num_columns() - 1);
            let digests = pass.digests(batch)?;
            let buckets = digests.iter().map(|digest| digest.bucket);
            let runs = Runs::new(buckets.zip(RowMark::read_all(&marks)?));
            Ok((digests, runs))
        };
        let batches = table.rows(RowRequest::new(columns, Disclosure::Input));
        let mut batches = in_background(self.shared.sampling(&self.table.part, batches), work);
        Some(Box::pin(try_stream! {
            while let Some((digests, runs)) = batches.try_next().await? {
                index.take_if(|index| !index.add(runs));
                yield (self.table.part.role, digests);
            }
            *self.index.lock() = index;
        }))
    }

    /// What each selected row adds to its bucket. The digests are kept for the drill.
    fn sum_digests(
        &self,
        scheme: &Arc<Scheme>,
        selection: &Arc<Selection>,
    ) -> Replies<'_, Vec<(BucketId, Total)>> {
        let indexing = self.hash_and_index_rows(scheme, selection);
        let mut batches = indexing.unwrap_or_else(|| self.hash_rows(scheme, selection));
        let mut cache = DigestCache::for_part(&self.table);
        let selection = Arc::clone(selection);
        Box::pin(try_stream! {
            while let Some((role, digests)) = batches.try_next().await? {
                if self.table.part.is_on_a_server() {
                    self.shared.count_values_read(digests.len() as u64);
                }
                cache.take_if(|cache| !cache.add(&digests));
                yield (role, RowDigest::totals(&digests));
            }
            *self.cache.lock() = cache.map(|cache| (selection, cache));
        })
    }

    /// A test on one column of a file, where that tells which rows are wanted. The file's reader
    /// remembers which rows passed, so the selection must be a list, whose length is bounded.
    fn key_filter(&self, pass: &LocalPass) -> Option<KeyFilter> {
        let [key] = pass.hasher.scheme.exact_key.fields[..] else { return None };
        let is_by_key = pass.selection.rows.listed_by() == Some(ListedBy::KeyId);
        if !is_by_key || self.table.part.files().is_none() || !pass.fields.groups.is_empty() {
            return None;
        }
        let hasher = pass.hasher.clone();
        let is_wanted = pass.selection.quick_test();
        let test = move |keys: &ArrayRef| {
            let cells = Cells::new(keys)?;
            let ids = hasher.key_ids(&cells, keys.len());
            let passes =
                |row: usize| is_wanted(&RowDigest { key_id: ids[row], ..RowDigest::default() });
            Ok(BooleanBuffer::collect_bool(ids.len(), passes).into())
        };
        Some(KeyFilter { column: pass.fields[key].columns[pass.role], test: Arc::new(test) })
    }
}

impl Reader for StreamingReader {
    fn key_extent(&self, field: usize) -> Replies<'_, KeyExtent> {
        extent::of_part(&self.table, &self.fields()[field])
    }

    fn totals(&self, scheme: &Arc<Scheme>, range: KeyRange) -> Replies<'_, Vec<(BucketId, Total)>> {
        self.sum_digests(scheme, &Arc::new(Selection::new(Rows::Range(range))))
    }

    fn digests(&self, scheme: &Arc<Scheme>, selection: &Arc<Selection>) -> Replies<'_, Digests> {
        let covers = |cached: &Selection| match (&selection.rows, &cached.rows) {
            _ if selection.reach != Reach::Window => false,
            (Rows::Buckets(buckets), Rows::Range(range)) => {
                buckets.iter().all(|at| range.contains(at.bucket))
            }
            (Rows::Buckets(buckets), Rows::Buckets(cached)) => buckets.is_subset(cached),
            _ => false,
        };
        let digests = match self.cache.lock().take() {
            Some((cached, cache)) if covers(&cached) => {
                about(self.table.part.role, cache.read(selection))
            }
            _ => self.hash_rows(scheme, selection),
        };
        Box::pin(digests.map_ok(|(role, digests)| (role, Digests::Rows(digests))))
    }

    fn values(
        &self,
        scheme: &Arc<Scheme>,
        selection: &Arc<Selection>,
        wanted: Wanted,
    ) -> Replies<'_, Vec<Vec<u8>>> {
        let pass = self.pass(scheme, selection);
        let mut statements = self.statements(scheme, selection);
        let scheme = Arc::clone(scheme);
        Box::pin(try_stream! {
            if self.audited.is_some() {
                statements = key_list::statements(&self.table, &pass).await?.unwrap_or(statements);
            }
            let batches = self.batches(&scheme, &pass, statements, Disclosure::Value);
            let mut batches = in_background(batches, move |batch| pass.records(batch, wanted));
            while let Some(records) = batches.try_next().await? {
                if matches!(self.audited, Some(Place::Pushdown { .. })) {
                    self.shared.count_values_read(records.len() as u64);
                }
                yield (self.table.part.role, records);
            }
        })
    }

    fn statistics<'a>(&'a self, statistics: &'a [Statistic]) -> Replies<'a, Measurement> {
        measure(&self.shared, &self.table, statistics, (0..statistics.len()).collect())
    }
}
