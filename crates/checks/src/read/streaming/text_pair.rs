//! The reader of two sides that are both text files. It parses only the buckets in which they are
//! not written alike.
//!
//! Rows with the same bytes, under the same reading, are equal. So the scan first sums digests of
//! the bytes. A bucket in which those agree is given with its count of rows and a sum of 0 on both
//! sides. The rows of any other are fetched by their offsets, and hashed by their values as ever.
//!
//! Invariant: a bucket's totals differ between the sides just when they would if all rows were
//! hashed by value, and are then the very same totals.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::UInt32Type;
use async_stream::try_stream;
use concord_canon::{PerSide, Role, SOURCE, TARGET};
use concord_error::{Result, error};
use concord_federation::Disclosure;
use concord_federation::files::{FileTable, RowMark};
use datafusion::common::HashSet;
use futures::stream::select_all;
use futures::{StreamExt, TryStreamExt};

use super::StreamingReader;
use super::index::{RowIndex, Runs};
use crate::read::batches::in_background;
use crate::read::hasher::RowHasher;
use crate::read::open::Shared;
use crate::read::{
    BucketId, Digests, HashMethod, KeyExtent, KeyRange, Measurement, Reader, Replies, Rows, Scheme,
    Selection, Statistic, Total, Totals, Wanted,
};
use crate::side::{PinnedPart, RowRequest, cells_of};

pub struct TextPairReader {
    /// One for each part of both sides.
    readers: Vec<StreamingReader>,
}

/// The pass over one part that digests the bytes of its rows.
struct BytePass {
    /// It gives marks with digests, at the position `marks`.
    table: PinnedPart,
    marks: usize,
    hasher: RowHasher,
    /// The fields whose values are read, in order.
    fields: Vec<usize>,
    /// Those of them that are not in the marks' digests, and so are hashed by value.
    unlike_fields: Vec<usize>,
}

impl TextPairReader {
    /// `None` unless the rows of every part can be read by their offsets.
    pub fn new(shared: &Arc<Shared>, tables: &[&PinnedPart]) -> Option<Self> {
        let reader = |table: &&PinnedPart| {
            table.seekable_files().map(|_| StreamingReader::new(shared, table))
        };
        tables.iter().map(reader).collect::<Option<_>>().map(|readers| Self { readers })
    }

    /// A pass for each part. `None` where that would spare no parsing.
    fn byte_passes(&self, scheme: &Scheme) -> Option<Vec<BytePass>> {
        let fields = self.readers.first()?.fields();
        let bucket_fields = scheme.bucket_fields();
        let is_local = matches!(scheme.method, HashMethod::Local { .. });
        if !is_local || !fields.groups.is_empty() {
            return None;
        }
        let readings: Vec<_> =
            self.readers.iter().map(|reader| fields.readings(&reader.table.part)).collect();
        let is_read_alike =
            |field: usize| readings.iter().all(|of| of[field] == readings[0][field]);
        let mut tables = Vec::new();
        for StreamingReader { table, .. } in &self.readers {
            let stored = |field: usize| {
                let column = fields[field].columns[table.part.role];
                table.part.stored(column).filter(|_| is_read_alike(field))
            };
            tables.push((table.seekable_files()?, (0..fields.len()).map(stored).collect()));
        }
        let digested = FileTable::digest_alike(&tables)?;
        let mut unlike_fields = fields.positions();
        unlike_fields.retain(|field| !digested.is_digested[*field]);
        let mut read_fields = fields.positions();
        read_fields.retain(|field| bucket_fields.contains(field) || unlike_fields.contains(field));
        if read_fields.len() == fields.len() {
            return None;
        }
        let pass = |((reader, files), readings): ((&StreamingReader, _), _)| {
            let (table, marks) = reader.table.with_marks(files)?;
            let hasher = RowHasher::new(scheme, readings);
            let unlike_fields = unlike_fields.clone();
            Some(BytePass { table, marks, hasher, fields: read_fields.clone(), unlike_fields })
        };
        self.readers.iter().zip(digested.tables).zip(readings).map(pass).collect()
    }

    fn ask_each<'a, T: 'a>(
        &'a self,
        ask: impl FnMut(&'a StreamingReader) -> Replies<'a, T>,
    ) -> Replies<'a, T> {
        select_all(self.readers.iter().map(ask)).boxed()
    }
}

impl BytePass {
    /// The totals of the bytes' digests. It leaves `reader` with an index of the rows.
    fn run<'a>(
        self,
        reader: &'a StreamingReader,
        scheme: &Arc<Scheme>,
    ) -> Replies<'a, Vec<(BucketId, Total)>> {
        let role = self.table.part.role;
        let mut columns = reader.fields().columns(&self.fields, role);
        let ranges = scheme.buckets.ranges();
        let has_whole_grains =
            ranges.is_some_and(|ranges| ranges.start_at_multiples_of(FileTable::KEY_GRAIN));
        let logged = match columns[..] {
            [key] => self.table.logged_runs(key, has_whole_grains),
            _ => None,
        };
        columns.push(self.marks);
        let batches =
            logged.unwrap_or_else(|| self.table.rows(RowRequest::new(columns, Disclosure::Input)));
        let mut index = RowIndex::for_part(&self.table, scheme);
        let mut batches = in_background(batches, move |batch| self.totals(batch));
        Box::pin(try_stream! {
            while let Some((totals, runs)) = batches.try_next().await? {
                index.take_if(|index| !index.add(runs));
                yield (role, totals);
            }
            *reader.index.lock() = index;
        })
    }

    /// A batch from the log has runs of rows, and a last column with the length of each.
    #[expect(clippy::type_complexity, reason = "the totals are as the trait has them")]
    fn totals(&self, mut batch: RecordBatch) -> Result<(Vec<(BucketId, Total)>, Option<Runs>)> {
        let marks = batch.remove_column(self.fields.len());
        let is_logged = batch.num_columns() > self.fields.len();
        let lengths = is_logged.then(|| batch.remove_column(self.fields.len()));
        let lengths = lengths.as_ref().map(|lengths| lengths.as_primitive::<UInt32Type>().values());
        let cells = cells_of(&batch)?;
        let column = |field: usize| &cells[self.fields.partition_point(|at| *at < field)];
        let buckets = self.hasher.buckets(&column, marks.len());
        let mut digests: Vec<_> = RowMark::read_all(&marks)?.map(|mark| mark.digest).collect();
        self.hasher.add_fingerprints(&self.unlike_fields, &column, &mut digests);

        let mut totals = Vec::new();
        let mut start = 0;
        for same in buckets.chunk_by(PartialEq::eq) {
            let places = start..start + same.len();
            start = places.end;
            let sum = digests[places.clone()].iter().copied().map(i128::from).sum();
            let count =
                |lengths: &ScalarBuffer<u32>| lengths[places].iter().copied().map(u64::from).sum();
            let rows = lengths.map_or(same.len() as u64, count);
            totals.push((BucketId { group: 0, bucket: same[0] }, Total { rows, sum }));
        }
        Ok((totals, Runs::new(buckets.into_iter().zip(RowMark::read_all(&marks)?))))
    }
}

impl Reader for TextPairReader {
    fn key_extent(&self, field: usize) -> Replies<'_, KeyExtent> {
        self.ask_each(|reader| reader.key_extent(field))
    }

    fn totals(&self, scheme: &Arc<Scheme>, range: KeyRange) -> Replies<'_, Vec<(BucketId, Total)>> {
        let Some(passes) = self.byte_passes(scheme).filter(|_| range == KeyRange::ALL) else {
            return self.ask_each(|reader| reader.totals(scheme, range));
        };
        let scheme = Arc::clone(scheme);
        Box::pin(try_stream! {
            let passes = passes.into_iter().zip(&self.readers);
            let mut replies = select_all(passes.map(|(pass, reader)| pass.run(reader, &scheme)));
            let mut of_bytes = PerSide::<Totals>::default();
            while let Some((role, mut totals)) = replies.try_next().await? {
                of_bytes[role].extend(totals.iter().copied());
                totals.iter_mut().for_each(|(_, total)| total.sum = 0);
                yield (role, totals);
            }

            let (unlike, expected) = unlike_buckets(&of_bytes);
            if unlike.is_empty() {
                return;
            }
            let selection = Arc::new(Selection::new(Rows::Buckets(unlike)));
            let mut replies = self.ask_each(|reader| reader.sum_digests(&scheme, &selection));
            let mut found = [0; 2];
            while let Some((role, mut totals)) = replies.try_next().await? {
                // These rows have been counted.
                for (_, total) in &mut totals {
                    found[role] += std::mem::take(&mut total.rows);
                }
                yield (role, totals);
            }
            if let Some(role) = Role::BOTH.into_iter().find(|role| found[*role] != expected[*role]) {
                let error = error!(DataChanged, "the rows were not the same from one pass to the next")
                    .with_detail("A file was written to, or a filter does not always give the same rows.");
                Err(self.readers[0].shared.comparison.sides[role].in_error(error))?;
            }
        })
    }

    fn digests(&self, scheme: &Arc<Scheme>, selection: &Arc<Selection>) -> Replies<'_, Digests> {
        self.ask_each(|reader| reader.digests(scheme, selection))
    }

    fn values(
        &self,
        scheme: &Arc<Scheme>,
        selection: &Arc<Selection>,
        wanted: Wanted,
    ) -> Replies<'_, Vec<Vec<u8>>> {
        self.ask_each(|reader| reader.values(scheme, selection, wanted))
    }

    fn statistics<'a>(&'a self, statistics: &'a [Statistic]) -> Replies<'a, Measurement> {
        self.ask_each(|reader| reader.statistics(statistics))
    }
}

/// The buckets whose totals differ, and how many rows each side has in them.
fn unlike_buckets(totals: &PerSide<Totals>) -> (HashSet<BucketId>, PerSide<u64>) {
    // The sum of a logged run wraps around, and the sides need not have the same runs.
    let wrapped = |total: Total| (total.rows, total.sum as u64);
    let all = totals.iter().flat_map(Totals::iter).map(|(at, _)| at);
    let unlike: HashSet<_> = all
        .filter(|at| wrapped(totals[SOURCE].get(*at)) != wrapped(totals[TARGET].get(*at)))
        .collect();
    let rows = totals.each_ref().map(|totals| unlike.iter().map(|at| totals.get(*at).rows).sum());
    (unlike, rows)
}
