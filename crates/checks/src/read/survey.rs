//! Finds how a part's keys are spread, so that buckets can hold about as many rows each.
//!
//! Invariant: the answers only steer the choice of buckets. Any buckets give the same differences.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use concord_canon::Kind;
use concord_error::Result;
use concord_federation::{Abilities, Disclosure, Output, RemoteQuery};
use concord_udfs::Cells;
use futures::TryStreamExt;
use futures::future::BoxFuture;

use super::buckets::position_of;
use super::conditions::{bucket_number, key_constant};
use super::cuts::{Cut, CutKey, Start};
use super::extent::{first_row, read_column};
use super::intervals::indexed_columns;
use super::placement::Place;
use super::{Intervals, KeyColumn, OpenSides, Ranges, Reach, Reader, Snapshot, Unit};
use crate::retry::Retry;
use crate::side::{PinnedPart, cells_of};

/// Where an index orders the keys, only this many of the first are counted.
const MAX_COUNTED_KEYS: u64 = 1_000_000;
/// Of files, only this many are read for it.
const MAX_READ_KEYS: usize = 50_000;

/// What the sides can tell of their keys before any row is hashed.
pub trait KeySurveyor: Send + Sync {
    fn key_reader(&self) -> &dyn Reader;

    /// Whether every part holds a field as UUIDs, which its source orders by their bytes.
    fn orders_uuids(&self, field: usize) -> bool;

    /// Whether an index of every part starts with a field.
    fn is_indexed(&self, field: usize) -> bool;

    /// How full these buckets would be on the largest part that its source hashes, or else on the
    /// largest that is files. `None` if there is neither.
    fn crowding<'a>(&'a self, ranges: &'a Ranges) -> BoxFuture<'a, Result<Option<Crowding>>>;

    /// The positions of a key after each so many `rows`, in as many of `columns` as an index has.
    /// There are none without an index, or if more rows than that share one position.
    fn cuts<'a>(
        &'a self,
        columns: &'a [KeyColumn],
        rows: u64,
    ) -> BoxFuture<'a, Result<Vec<Vec<i128>>>>;
}

/// How many rows buckets hold.
#[derive(Debug, Clone, Copy)]
pub struct Crowding {
    /// The bucket of the average row, which is what one difference costs a drill.
    pub usual: u64,
    pub fullest: u64,
}

impl KeySurveyor for OpenSides {
    fn key_reader(&self) -> &dyn Reader {
        self.reader()
    }

    fn orders_uuids(&self, field: usize) -> bool {
        let field = &self.shared.comparison.fields[field];
        self.placed_parts().all(|(table, _)| {
            let hashing = table.part.pushable().and_then(|query| query.dialect.hashing());
            let key = field.output(&table.part).filter(|key| !key.column.ty.loose);
            hashing
                .zip(key)
                .is_some_and(|(sql, key)| sql.uuid_prefix(&key.sql, &key.column.ty).is_some())
        })
    }

    fn is_indexed(&self, field: usize) -> bool {
        let field = &self.shared.comparison.fields[field];
        self.placed_parts().all(|(table, _)| field.is_indexed(&table.part))
    }

    fn crowding<'a>(&'a self, ranges: &'a Ranges) -> BoxFuture<'a, Result<Option<Crowding>>> {
        let pushed = self.placed_parts().filter(|(_, place)| *place != Place::Streaming);
        let pushed = largest(pushed.map(|(table, _)| table));
        let question = pushed.and_then(|table| Some((table, self.crowding_query(table, ranges)?)));
        let tables = self.placed_parts().map(|(table, _)| table);
        let files = largest(tables.filter(|table| table.part.files().is_some()));
        Box::pin(async move {
            let (table, query) = match (question, files) {
                (Some(question), _) => question,
                (None, Some(files)) => return self.crowding_of_first_keys(files, ranges).await,
                (None, None) => return Ok(None),
            };
            let [Some(rows @ 1..), Some(squares), Some(fullest)] =
                first_row(table, &query).await?[..]
            else {
                return Ok(None);
            };
            Ok(Some(Crowding { usual: (squares / rows) as u64, fullest: fullest as u64 }))
        })
    }

    fn cuts<'a>(
        &'a self,
        columns: &'a [KeyColumn],
        rows: u64,
    ) -> BoxFuture<'a, Result<Vec<Vec<i128>>>> {
        let fields = &self.shared.comparison.fields;
        let depth = |table: &PinnedPart| indexed_columns(columns, fields, &table.part);
        // A filter could make each step a scan.
        let is_whole = |table: &PinnedPart| {
            table.query(Reach::Window).is_some_and(|query| query.filters.is_empty())
        };
        let tables = self.placed_parts().map(|(table, _)| table);
        let largest = largest(
            tables
                .filter(|table| depth(table) > 0 && is_whole(table) && !table.is_on_a_warehouse()),
        );
        let indexed = largest.map(|table| (table, &columns[..depth(table)]));
        Box::pin(async move {
            match indexed {
                Some((table, columns)) => self.walk_index(table, columns, rows).await,
                None => Ok(Vec::new()),
            }
        })
    }
}

impl OpenSides {
    /// A query for the sum of the buckets' rows, the sum of their squares, and the most in one.
    fn crowding_query(&self, table: &PinnedPart, ranges: &Ranges) -> Option<RemoteQuery> {
        let part = &table.part;
        let field = &self.shared.comparison.fields[ranges.field];
        let mut keys = table.query(Reach::Window)?.selecting(vec![field.output(part)?]);
        let is_large = part.estimated_rows().is_some_and(|rows| rows > MAX_COUNTED_KEYS);
        if is_large && keys.filters.is_empty() && field.is_indexed(part) {
            keys.order_by = Some(format!("{} ASC", keys.outputs[0].sql));
            keys.limit = Some(MAX_COUNTED_KEYS);
            keys = keys.derived("first_keys");
        }
        let can = Abilities::new(&*keys.dialect, true);
        let summary = |sql: String| Output::computed(sql, Kind::BIGINT, Disclosure::Summary);
        let bucket = summary(bucket_number(ranges, &keys.outputs[0], can.dialect, can.hashing?)?);
        let counted = keys.aggregating(vec![bucket], vec![can.count_rows()]).derived("counted");
        let rows = &counted.outputs[1].sql;
        let figures = vec![
            can.sum_of_counts(rows),
            can.sum_of_counts(&format!("{rows} * {rows}")),
            summary(format!("MAX({rows})")),
        ];
        Some(counted.aggregating(Vec::new(), figures))
    }

    /// How the first keys of some files fill the buckets. All the keys can only fill them more.
    async fn crowding_of_first_keys(
        &self,
        table: &PinnedPart,
        ranges: &Ranges,
    ) -> Result<Option<Crowding>> {
        let field = &self.shared.comparison.fields[ranges.field];
        let reading = field.reading(&table.part);
        let mut batches = read_column(table, field.columns[table.part.role]);
        let mut counts = BTreeMap::<i32, u64>::new();
        let mut rows = 0;
        while rows < MAX_READ_KEYS
            && let Some(batch) = batches.try_next().await?
        {
            let keys = Cells::new(batch.column(0))?;
            for row in 0..batch.num_rows().min(MAX_READ_KEYS - rows) {
                let bucket = ranges.bucket_at(position_of(keys.cell(row), &reading));
                *counts.entry(bucket).or_default() += 1;
                rows += 1;
            }
        }
        let squares: u64 = counts.values().map(|count| count * count).sum();
        let fullest = counts.into_values().max();
        Ok(fullest.map(|fullest| Crowding { usual: squares / rows as u64, fullest }))
    }

    async fn walk_index(
        &self,
        table: &PinnedPart,
        columns: &[KeyColumn],
        rows: u64,
    ) -> Result<Vec<Vec<i128>>> {
        let fields = &self.shared.comparison.fields;
        let part = &table.part;
        let Some(query) = part.remote() else { return Ok(Vec::new()) };
        let positions: Vec<_> = columns.iter().map(|column| column.field).collect();
        let mut outputs: Vec<_> =
            positions.iter().filter_map(|at| fields[*at].output(part)).collect();
        outputs.iter_mut().for_each(|output| output.discloses = Disclosure::Key);
        let key = CutKey::new(query, outputs, fields.mask_over(&positions));
        let readings: Vec<_> = positions.iter().map(|at| fields[*at].reading(part)).collect();
        let units: Vec<Unit> = columns.iter().map(|column| column.unit).collect();
        let first_usable = |batch: &RecordBatch| {
            let cells = cells_of(batch)?;
            let cut_at = |row: usize| {
                let position = |at: usize| {
                    let position = position_of(cells[at].cell(row), &readings[at]);
                    let position = Intervals::usable(units[at], position)?;
                    Some((
                        position,
                        key_constant(&*query.dialect, units[at], position, &readings[at].ty)?,
                    ))
                };
                (0..units.len()).map(position).collect::<Option<(Vec<i128>, Cut)>>()
            };
            Result::<_>::Ok((0..batch.num_rows()).find_map(cut_at))
        };
        let may_renew = self.may_renew_snapshot(table);
        let mut retry = Retry::start();
        let mut cuts = Vec::<Vec<i128>>::new();
        let mut last = None;
        'walk: loop {
            for step in key.queries(last.as_ref(), Start::AtCut, rows) {
                let batches: Vec<_> = match may_renew {
                    true => table.fetch_with_retries(&table.connections, &step, &mut retry).await?,
                    false => table.run(&step).try_collect().await?,
                };
                for batch in &batches {
                    let Some((cut, constants)) = first_usable(batch)? else { continue };
                    if cuts.last().is_some_and(|before| cut <= *before) {
                        return Ok(Vec::new());
                    }
                    cuts.push(cut);
                    last = Some(constants);
                    continue 'walk;
                }
            }
            return Ok(cuts);
        }
    }
}

/// The first of the parts that are thought to have the most rows.
fn largest<'a>(tables: impl Iterator<Item = &'a PinnedPart>) -> Option<&'a PinnedPart> {
    tables.min_by_key(|table| std::cmp::Reverse(table.part.estimated_rows()))
}
