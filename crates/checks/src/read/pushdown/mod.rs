//! The reader that has a part's source hash or measure it, so that its values stay there.

mod columns;
mod key_literals;
pub mod reply;
mod statistics;

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use concord_canon::{Reading, Role};
use concord_error::{Error, Result, error};
use concord_federation::{Condition, Output, RemoteQuery};
use concord_udfs::Cells;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

pub use self::columns::{HashColumns, row_text};
use self::key_literals::KeyLiterals;
use self::reply::RowReply;
pub use self::statistics::StatisticSql;
use super::batches::{in_background, in_turn, keep_selected, records};
use super::open::Shared;
use super::{
    BucketId, Digests, KeyExtent, KeyRange, ListedBy, Measurement, Reader, Replies, RowDigest,
    Rows, Scheme, Selection, Statistic, Total, Wanted, about, conditions, extent, seeks, streaming,
};
use crate::side::{PinnedPart, cells_of};

pub struct PushdownReader {
    shared: Arc<Shared>,
    table: PinnedPart,
    /// Its source has passed the self-test. Without that, it is asked only for some statistics.
    may_hash: bool,
    key_literals: Arc<KeyLiterals>,
}

/// One question to a part's source: the query, and the conditions of each statement made of it.
pub struct Question {
    pub query: RemoteQuery,
    pub statements: Vec<Vec<Condition>>,
    /// How many columns of the groups come before the bucket.
    group_columns: usize,
}

impl Question {
    /// For the groups, the bucket, the count of rows and the sum of their digests.
    pub fn totals(
        shared: &Shared,
        table: &PinnedPart,
        scheme: &Scheme,
        range: KeyRange,
    ) -> Result<Self> {
        let hashed = hash_columns(shared, table, scheme)?;
        let selection = Selection::new(Rows::Range(range));
        Self::new(shared, table, scheme, &selection, &hashed, |rows| hashed.totals(rows))
    }

    /// For the groups, the bucket, the key's id, the digests that `reply` has, and then `values`.
    pub fn rows(
        shared: &Shared,
        table: &PinnedPart,
        scheme: &Scheme,
        selection: &Selection,
        reply: RowReply,
        values: Vec<Output>,
    ) -> Result<Self> {
        let hashed = hash_columns(shared, table, scheme)?;
        let outputs = [hashed.of_each_row(reply), values].concat();
        let fields = &shared.comparison.fields;
        if let Some(query) = seeks::scattered_rows(table, fields, scheme, selection, &outputs) {
            return Ok(Self { query, statements: vec![Vec::new()], group_columns: 0 });
        }
        Self::new(shared, table, scheme, selection, &hashed, |rows| Some(rows.selecting(outputs)))
    }

    fn new(
        shared: &Shared,
        table: &PinnedPart,
        scheme: &Scheme,
        selection: &Selection,
        hashed: &HashColumns,
        select: impl FnOnce(&RemoteQuery) -> Option<RemoteQuery>,
    ) -> Result<Self> {
        let query = table.query(selection.reach).and_then(|rows| select(&rows));
        let fields = &shared.comparison.fields;
        Ok(Self {
            query: query.ok_or_else(no_hashing_sql)?,
            statements: conditions::statements(
                &selection.rows,
                scheme,
                fields,
                &table.part,
                Some(hashed),
            ),
            group_columns: hashed.groups.len(),
        })
    }
}

fn hash_columns(shared: &Shared, table: &PinnedPart, scheme: &Scheme) -> Result<HashColumns> {
    HashColumns::new(&shared.comparison, scheme, &table.part).ok_or_else(no_hashing_sql)
}

fn no_hashing_sql() -> Error {
    error!(Internal, "a part that is pushed down has no hashing SQL")
}

/// Reads the reply to a [`Question`].
struct Decoder {
    shared: Arc<Shared>,
    role: Role,
    readings: Vec<Reading>,
    group_columns: usize,
}

impl Decoder {
    fn group(&self, columns: &[Cells], row: usize) -> Result<u32> {
        let groups = &self.shared.comparison.fields.groups;
        self.shared
            .groups
            .number(self.role, |at| columns[at].value(row, &self.readings[groups[at]].ty))
    }

    /// `None` when the source failed to hash a row.
    fn totals(&self, batch: &RecordBatch) -> Result<Option<Vec<(BucketId, Total)>>> {
        let columns = cells_of(batch)?;
        let mut totals = reply::totals(&columns[self.group_columns..], batch.num_rows())?;
        for (row, (at, _)) in totals.iter_mut().flatten().enumerate() {
            at.group = self.group(&columns, row)?;
        }
        self.shared.groups.add_buckets(totals.iter().flatten().map(|(at, _)| *at))?;
        Ok(totals)
    }

    /// The columns and the digests of the rows that are selected.
    fn rows(
        &self,
        batch: RecordBatch,
        reply: RowReply,
        selection: &Selection,
    ) -> Result<(Vec<Cells>, Vec<RowDigest>)> {
        let columns = cells_of(&batch)?;
        let mut digests = reply.digests(&columns[self.group_columns..], batch.num_rows())?;
        for (row, digest) in digests.iter_mut().enumerate() {
            digest.group = self.group(&columns, row)?;
        }
        Ok((cells_of(&keep_selected(selection, batch, &mut digests)?)?, digests))
    }
}

impl PushdownReader {
    pub fn new(shared: &Arc<Shared>, table: &PinnedPart, may_hash: bool) -> Self {
        let key_literals = Arc::new(KeyLiterals::new(&shared.comparison.fields, &table.part));
        Self { shared: Arc::clone(shared), table: table.clone(), may_hash, key_literals }
    }

    /// Sends a question's statements in turn, and decodes each batch of the reply.
    fn ask<T: Send + 'static>(
        &self,
        question: Result<Question>,
        decode: impl Fn(&Decoder, RecordBatch) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let Question { query, statements, group_columns } = match question {
            Ok(question) => question,
            Err(error) => return futures::stream::iter([Err(error)]).boxed(),
        };
        let decoder = Decoder {
            shared: Arc::clone(&self.shared),
            role: self.table.part.role,
            readings: self.shared.comparison.fields.readings(&self.table.part),
            group_columns,
        };
        let run = |conditions| self.table.run_in_parallel(&query.clone().filtered(conditions));
        in_background(in_turn(statements.into_iter().map(run)), move |batch| {
            decode(&decoder, batch)
        })
    }
}

impl Reader for PushdownReader {
    fn key_extent(&self, field: usize) -> Replies<'_, KeyExtent> {
        extent::of_part(&self.table, &self.shared.comparison.fields[field])
    }

    fn totals(&self, scheme: &Arc<Scheme>, range: KeyRange) -> Replies<'_, Vec<(BucketId, Total)>> {
        let PinnedPart { part, side, .. } = &self.table;
        let question = Question::totals(&self.shared, &self.table, scheme, range);
        let mut batches = self.ask(question, |decoder, batch| decoder.totals(&batch));
        Box::pin(try_stream! {
            while let Some(totals) = batches.try_next().await? {
                let totals = totals.ok_or_else(|| {
                    self.shared.failed_parts.lock().push((part.role, part.label.clone()));
                    side.in_error(reply::failed_to_hash())
                })?;
                yield (part.role, totals);
            }
        })
    }

    fn digests(&self, scheme: &Arc<Scheme>, selection: &Arc<Selection>) -> Replies<'_, Digests> {
        let reply = RowReply::with_digests(scheme);
        let key = self.key_literals.start(scheme, &self.shared.comparison.fields, selection);
        let reads_keys = key.is_some();
        let question = Question::rows(
            &self.shared,
            &self.table,
            scheme,
            selection,
            reply,
            Vec::from_iter(key),
        );
        let key_literals = Arc::clone(&self.key_literals);
        let selection = Arc::clone(selection);
        let digests = self.ask(question, move |decoder, batch| {
            let (columns, digests) = decoder.rows(batch, reply, &selection)?;
            if let Some(keys) = columns.last().filter(|_| reads_keys) {
                key_literals.add(&digests, keys);
            }
            Ok(Digests::Rows(digests))
        });
        about(self.table.part.role, digests)
    }

    fn values(
        &self,
        scheme: &Arc<Scheme>,
        selection: &Arc<Selection>,
        wanted: Wanted,
    ) -> Replies<'_, Vec<Vec<u8>>> {
        let fields = Arc::clone(&self.shared.comparison.fields);
        let read_fields = wanted.fields(&fields, scheme);
        let values = read_fields.iter().filter_map(|at| fields[*at].output(&self.table.part));
        let has_row = selection.rows.listed_by() == Some(ListedBy::RowDigest);
        let reply = RowReply { has_row, has_decisive: false, ..RowReply::with_digests(scheme) };
        let mut question =
            Question::rows(&self.shared, &self.table, scheme, selection, reply, values.collect());
        if let (Ok(question), Some(by_key)) =
            (&mut question, self.key_literals.condition(&selection.rows))
        {
            question.statements.iter_mut().for_each(|conditions| conditions.push(by_key.clone()));
        }
        let selection = Arc::clone(selection);
        let rows = self.ask(question, move |decoder, batch| {
            let (columns, digests) = decoder.rows(batch, reply, &selection)?;
            let mut by_field = vec![None; fields.len()];
            for (field, cells) in read_fields.iter().rev().zip(columns.iter().rev()) {
                by_field[*field] = Some(cells);
            }
            if !matches!(wanted, Wanted::Key) {
                decoder.shared.count_values_read(digests.len() as u64);
            }
            Ok(records(decoder.role, &fields, &decoder.readings, &by_field, &digests))
        });
        about(self.table.part.role, rows)
    }

    fn statistics<'a>(&'a self, statistics: &'a [Statistic]) -> Replies<'a, Measurement> {
        Box::pin(try_stream! {
            let mut local: Vec<_> = (0..statistics.len()).collect();
            if let Some(sql) = StatisticSql::new(&self.shared.comparison, &self.table.part, self.may_hash) {
                let (figures, answered) = sql.ask(&self.table, &self.shared.groups, statistics).await?;
                local.retain(|at| !answered[*at]);
                yield (self.table.part.role, Measurement::Figures(figures));
            }
            if !local.is_empty() {
                let mut replies = streaming::measure(&self.shared, &self.table, statistics, local);
                while let Some(reply) = replies.try_next().await? {
                    yield reply;
                }
            }
        })
    }
}
