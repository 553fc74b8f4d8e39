//! Reads a side, on the connections and the snapshot that the check holds.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use async_stream::try_stream;
use concord_connectors::Batches;
use concord_dialects::Select;
use concord_error::{Result, error};
use concord_federation::files::Sieve;
use concord_federation::{Egress, Output, Pinned, RemoteQuery};
use concord_udfs::Cells;
use futures::stream::select_all;
use futures::{StreamExt, TryStreamExt};

use super::local::{Local, keep_by_last};
use super::part::{Data, Origin, Part, Restriction};
use super::{ROLES, Side};
use crate::context::Context;

/// From this size, the rows of a table are worth a driver's way of fetching many.
const LARGE_ROWS: u64 = 1000;

#[derive(Clone)]
pub struct Access {
    pub cx: Arc<Context>,
    pub side: Arc<Side>,
    pub pinned: Pinned,
    /// For each part, what follows its table's name to pin it, or what an adapter holds it as of.
    time_travel: Vec<Option<String>>,
    /// Cleared to look a row up outside the window.
    pub windowed: bool,
    /// For each part, the ranges that it is read in, as conditions with the connection of each.
    pub lanes: Vec<Vec<(String, Pinned)>>,
}

impl Access {
    /// Takes a snapshot of each side.
    pub async fn pin(cx: &Arc<Context>, sides: &[Arc<Side>; 2]) -> Result<[Self; 2]> {
        let sources = sides
            .each_ref()
            .map(|side| if cx.rehearsal.is_some() { Vec::new() } else { side.sources() });
        let queries: Vec<_> =
            sides.iter().flat_map(|side| &side.parts).filter_map(Part::remote).collect();
        let pinned = Pinned::for_sides(sources, &queries)
            .await
            .map_err(|(role, error)| sides[role].blame(error))?;
        let [source, target] = pinned;
        let (source, target) =
            futures::try_join!(Self::new(cx, &sides[0], source), Self::new(cx, &sides[1], target))?;
        Ok([source, target])
    }

    /// For a side that is read alone.
    pub async fn pin_one(cx: &Arc<Context>, side: &Arc<Side>) -> Result<Self> {
        let sources = if cx.rehearsal.is_some() { Vec::new() } else { side.sources() };
        let queries: Vec<_> = side.parts.iter().filter_map(Part::remote).collect();
        let [pinned, _] = Pinned::for_sides([sources, Vec::new()], &queries)
            .await
            .map_err(|(_, error)| side.blame(error))?;
        Self::new(cx, side, pinned).await
    }

    async fn new(cx: &Arc<Context>, side: &Arc<Side>, pinned: Pinned) -> Result<Self> {
        let (mut time_travel, mut held) = (Vec::new(), Side::clone(side));
        for part in &mut held.parts {
            let lease = part.remote().and_then(|query| pinned.get(&query.source));
            time_travel.push(
                match lease.filter(|lease| lease.snapshot.is_none()).zip(part.table()) {
                    Some((lease, table)) => {
                        let pin = lease.turn().await.call(|c| c.time_travel(table)).await;
                        pin.map_err(|error| side.blame(error))?.map(|pin| pin.clause)
                    }
                    None if cx.rehearsal.is_some() => None,
                    None => part.pin().await.map_err(|error| side.blame(error))?,
                },
            );
        }
        let (cx, lanes) = (Arc::clone(cx), vec![Vec::new(); held.parts.len()]);
        Ok(Self { cx, side: Arc::new(held), pinned, time_travel, windowed: true, lanes })
    }

    pub async fn release(accesses: [Self; 2]) {
        for Self { pinned, lanes, .. } in accesses {
            for (_, lane) in lanes.into_iter().flatten() {
                lane.release().await;
            }
            pinned.release().await;
        }
    }

    /// Releases them, and makes sure that what was read had the columns that were looked up.
    pub async fn finish(accesses: [Self; 2]) -> Result<()> {
        let [source, target] = accesses.each_ref().map(|access| Arc::clone(&access.side));
        let is_rehearsal = accesses[0].cx.rehearsal.is_some();
        Self::release(accesses).await;
        if !is_rehearsal {
            futures::try_join!(source.confirm(), target.confirm())?;
        }
        Ok(())
    }

    /// What each part is read as of; `None` for one that may change between passes.
    fn pins(&self) -> impl Iterator<Item = Option<String>> {
        self.side.parts.iter().zip(&self.time_travel).map(|(part, clause)| {
            let of_source = |source: &Arc<_>| {
                Some(self.pinned.get(source)?.snapshot.as_ref()?.description.clone())
            };
            let of_sources = || part.sources().iter().map(of_source).collect::<Option<Vec<_>>>();
            let is_covered = !part.table().is_some_and(|table| table.outside_snapshots);
            clause.clone().or_else(|| Some(of_sources()?.join(", "))).filter(|_| is_covered)
        })
    }

    pub fn is_pinned(&self) -> bool {
        self.pins().all(|pin| pin.is_some())
    }

    /// For the history of runs.
    pub fn snapshots(&self) -> Vec<String> {
        let pins = self.pins().flatten().filter(|pin| !pin.is_empty());
        let mut pins: Vec<_> =
            pins.map(|pin| format!("{}: {pin}", ROLES[self.side.role])).collect();
        pins.dedup();
        pins
    }

    /// A `SELECT` of a remote part's rows, with no columns yet.
    pub fn select(&self, part: usize, query: &RemoteQuery) -> Select {
        let mut filters = query.filters.clone();
        if let Some(Restriction::Sql(window)) =
            self.side.parts[part].window.as_ref().filter(|_| self.windowed)
        {
            filters.push(window.clone());
        }
        let clause =
            self.time_travel[part].as_ref().map(|clause| format!(" {clause}")).unwrap_or_default();
        Select { from: format!("{}{clause}", query.from), filters, ..Select::default() }
    }

    /// The same, of some of its columns.
    pub fn select_columns(&self, index: usize, query: &RemoteQuery, columns: &[usize]) -> Select {
        let part = &self.side.parts[index];
        let mut outputs: Vec<_> =
            columns.iter().filter_map(|column| part.output(*column)).collect();
        if outputs.is_empty() {
            outputs.push(Output::computed("1".into(), concord_canon::Kind::BIGINT, true));
        }
        let columns = outputs.iter().map(|output| output.read(&*query.dialect)).collect();
        Select { columns, ..self.select(index, query) }
    }

    pub fn query(&self, query: &RemoteQuery, select: &Select) -> Batches<'static> {
        self.query_on(&self.pinned, query, select)
    }

    /// Asks each of a part's lanes for its rows, or its own totals.
    pub fn query_in_lanes(
        &self,
        index: usize,
        query: &RemoteQuery,
        select: &Select,
    ) -> Batches<'static> {
        let in_lane = |(condition, pinned): &(String, Pinned)| {
            let mut select = select.clone();
            select.filters.push(condition.clone());
            self.query_on(pinned, query, &select)
        };
        match &self.lanes[index][..] {
            [] => self.query(query, select),
            lanes => select_all(lanes.iter().map(in_lane)).boxed(),
        }
    }

    fn query_on(&self, pinned: &Pinned, query: &RemoteQuery, select: &Select) -> Batches<'static> {
        let (cx, source, sql) =
            (Arc::clone(&self.cx), Arc::clone(&query.source), query.dialect.select(select));
        if cx.rehearses(|| format!("{}: {sql}", source.name())) {
            return futures::stream::empty().boxed();
        }
        let (lease, width) = (pinned.get(&source), select.columns.len());
        let rows = query.table.as_ref().and_then(|table| table.estimated_rows);
        let is_large =
            rows >= Some(LARGE_ROWS) && select.grouped_columns == 0 && select.limit.is_none();
        self.blaming(Box::pin(try_stream! {
            let lease = lease.ok_or_else(|| error!(Internal, "the source was not pinned"))?;
            let mut turn = lease.turn().await;
            let mut batches = cx.log.watch(&cx.run, source.name(), &sql, turn.query_sized(&sql, is_large));
            while let Some(batch) = batches.try_next().await? {
                if batch.num_columns() != width {
                    Err(error!(Source, "the source sent {} columns for {width}", batch.num_columns()))?;
                }
                yield batch;
            }
        }))
    }

    /// The values of some columns of a part. `narrow` may add to a remote part's query, to save
    /// traffic: what it leaves out must be of no interest, but may still come.
    pub fn rows(
        &self,
        index: usize,
        columns: &[usize],
        narrow: impl FnOnce(&mut Select),
    ) -> Batches<'static> {
        self.sifted_rows(index, columns, narrow, None)
    }

    /// `sieve`, which is on one of the part's columns, does for files what `narrow` does for a source.
    pub fn sifted_rows(
        &self,
        index: usize,
        columns: &[usize],
        narrow: impl FnOnce(&mut Select),
        sieve: Option<Sieve>,
    ) -> Batches<'static> {
        let part = &self.side.parts[index];
        let (mut columns, mut test) = (columns.to_vec(), None);
        if let Some(Restriction::Local(column, passes, _)) =
            part.window.as_ref().filter(|_| self.windowed)
        {
            columns.push(*column);
            test = Some((part.column(*column).ty.clone(), Arc::clone(passes)));
        }
        let batches = match &part.data {
            Data::Remote(query)
                if query.source.egress == Egress::Hashes && part.is_on_a_server() =>
            {
                let refusal = self.side.blame(query.source.refuse_values("reading its rows"));
                futures::stream::iter([Err(refusal)]).boxed()
            }
            Data::Remote(query) => {
                let mut select = self.select_columns(index, query, &columns);
                narrow(&mut select);
                select.limit = select.limit.filter(|_| test.is_none());
                self.query_in_lanes(index, query, &select)
            }
            Data::Local(local) => {
                let stored = |own: Sieve| Some(Sieve { column: part.stored(own.column)?, ..own });
                self.blaming(self.local_rows(part, local, &columns, sieve.and_then(stored)))
            }
        };
        match test {
            Some((ty, passes)) => {
                batches.map(move |batch| keep_by_last(&batch?, &ty, &*passes)).boxed()
            }
            None => batches,
        }
    }

    fn local_rows(
        &self,
        part: &Part,
        local: &Local,
        columns: &[usize],
        sieve: Option<Sieve>,
    ) -> Batches<'static> {
        if local.table().is_none() && self.cx.rehearses(|| format!("{} is read here", part.label)) {
            return futures::stream::empty().boxed();
        }
        let origins: Vec<_> =
            columns.iter().map(|column| part.columns[*column].1.clone()).collect();
        let window = match part.window.as_ref().filter(|_| self.windowed) {
            Some(Restriction::Local(column, _, bounds)) => match part.columns[*column].1 {
                Origin::Stored(index) if bounds.iter().any(Option::is_some) => {
                    Some((index, bounds.clone()))
                }
                _ => None,
            },
            _ => None,
        };
        let filters = local.unapplied_filters();
        let mut stored: Vec<_> = filters.iter().flat_map(|filter| filter.inputs.clone()).collect();
        for origin in &origins {
            match origin {
                Origin::Stored(index) => stored.push(*index),
                Origin::Computed(computed) => stored.extend(&computed.inputs),
                Origin::Sql(_) => {}
            }
        }
        stored.sort_unstable();
        stored.dedup();
        let (cx, pinned, local) = (Arc::clone(&self.cx), self.pinned.clone(), local.clone());
        Box::pin(try_stream! {
            let mut batches = local.scan(&cx, &pinned, &stored, window, sieve).await?;
            while let Some(batch) = batches.try_next().await? {
                let batch = filters.iter().try_fold(batch, |batch, filter| filter.keep(&batch, &stored))?;
                yield arrange(&batch, &stored, &origins)?;
            }
        })
    }

    fn blaming(&self, mut batches: Batches<'static>) -> Batches<'static> {
        let (cx, side) = (Arc::clone(&self.cx), Arc::clone(&self.side));
        Box::pin(try_stream! {
            let _under_way = cx.reading(side.title());
            while let Some(batch) = batches.try_next().await.map_err(|error| side.blame(side.censor(error)))? {
                yield batch;
            }
        })
    }
}

fn arrange(batch: &RecordBatch, stored: &[usize], origins: &[Origin]) -> Result<RecordBatch> {
    let array = |origin: &Origin| match origin {
        Origin::Stored(index) => {
            Ok(Arc::clone(batch.column(stored.partition_point(|at| at < index))))
        }
        Origin::Computed(computed) => computed.evaluate(batch, stored),
        Origin::Sql(_) => Err(error!(Internal, "a local part has a remote column")),
    };
    let arrays = origins.iter().map(array).collect::<Result<Vec<_>>>()?;
    let fields: Vec<_> =
        arrays.iter().map(|array| Field::new("", array.data_type().clone(), true)).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
        .map_err(|cause| error!(Internal, "{cause}"))
}

pub fn cells_of(batch: &RecordBatch) -> Result<Vec<Cells>> {
    batch.columns().iter().map(Cells::new).collect()
}
