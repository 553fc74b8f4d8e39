//! A side that is held on a snapshot. Every read of a side's rows starts here.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use async_stream::try_stream;
use concord_canon::{ColumnType, PerSide, SOURCE, TARGET};
use concord_connectors::{Batches, MAX_BATCH_BYTES, batch_bytes, split_batch};
use concord_error::{Result, error};
use concord_federation::files::KeyFilter;
use concord_federation::{Condition, Disclosure, Holding, Pinned, RemoteQuery, SharedLease};
use concord_udfs::Cells;
use futures::stream::select_all;
use futures::{StreamExt, TryStreamExt};

use super::Side;
use super::local::{Local, keep_by_last};
use super::part::{Data, LocalWindow, Origin, Part, WindowFilter};
use super::projection::Projection;
use crate::context::Context;

/// How many batches of one read a check has in hand, as they are read, hashed and sorted.
const BATCHES_HELD: usize = 6;

/// The parts of a side, with the connections that are held for them.
pub struct PinnedSide {
    pub side: Arc<Side>,
    pub parts: Vec<PinnedPart>,
}

#[derive(Clone)]
pub struct PinnedPart {
    pub cx: Arc<Context>,
    pub side: Arc<Side>,
    pub part: Arc<Part>,
    /// What it is read as of. `None` if it may change between passes.
    pub(super) as_of: Option<String>,
    pub connections: Pinned,
    /// Ranges that a large table is read in side by side, each with its connection. Every row
    /// meets just one of the conditions.
    pub parallel_ranges: Vec<(Condition, Pinned)>,
    /// Slices that it is read in, in place of those. Every row meets just one of the conditions.
    pub slices: Arc<[Condition]>,
    /// Further connections that take slices.
    pub spares: Vec<Pinned>,
}

/// Whether a read keeps to the check's window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Window,
    /// To look for a row that may have moved out of the window.
    WholeTable,
}

/// What to read of a part's rows.
pub struct RowRequest {
    pub columns: Vec<usize>,
    pub discloses: Disclosure,
    pub reach: Reach,
    /// These three only save work. The rows that they leave out must be of no interest, and may
    /// still come: `conditions` and `limit` are for a SQL source, and `key_filter` is for files.
    pub conditions: Vec<Condition>,
    pub limit: Option<u64>,
    pub key_filter: Option<KeyFilter>,
}

impl RowRequest {
    /// These columns of all the rows in the window.
    pub fn new(columns: Vec<usize>, discloses: Disclosure) -> Self {
        let reach = Reach::Window;
        Self { columns, discloses, reach, conditions: Vec::new(), limit: None, key_filter: None }
    }
}

impl PinnedSide {
    /// How the sides can be held by a check that does not take its work again. An idle snapshot must
    /// last where executors join it, and where the scans of one view share it.
    pub fn holding(cx: &Context, sides: &[Arc<Side>]) -> Holding {
        let is_view_of_tables = |part: &Part| {
            part.local().is_some_and(|local| local.dataset().is_none()) && part.is_on_a_server()
        };
        let has_view = sides.iter().flat_map(|side| &side.parts).any(is_view_of_tables);
        Holding {
            ends_when_idle: !has_view && cx.resolver.cluster().is_none(),
            ..Holding::default()
        }
    }

    /// The same for work that a check can do without, and that so gives way to a session that waits.
    pub fn holding_briefly(cx: &Context, sides: &[Arc<Side>]) -> Holding {
        let holding = Self::holding(cx, sides);
        Holding { gives_way: holding.ends_when_idle, ..holding }
    }

    /// Takes a snapshot of one side for such work.
    pub async fn pin_briefly(cx: &Arc<Context>, side: &Arc<Side>) -> Result<Self> {
        let holding = Self::holding_briefly(cx, std::slice::from_ref(side));
        let [connections, _] = connect(cx, [Some(side), None], holding).await?;
        Self::new(cx, side, connections).await
    }

    /// Takes a snapshot of each side.
    pub async fn pin_both(
        cx: &Arc<Context>,
        sides: &PerSide<Arc<Side>>,
        holding: Holding,
    ) -> Result<PerSide<Self>> {
        let both = sides.each_ref().map(|side| Some(&**side));
        let [source, target] = connect(cx, both, holding).await?;
        let source = Self::new(cx, &sides[SOURCE], source);
        Ok(futures::try_join!(source, Self::new(cx, &sides[TARGET], target))?.into())
    }

    /// Takes a snapshot of a side that is read alone.
    pub async fn pin(cx: &Arc<Context>, side: &Arc<Side>) -> Result<Self> {
        let [connections, _] = connect(cx, [Some(side), None], Holding::default()).await?;
        Self::new(cx, side, connections).await
    }

    async fn new(cx: &Arc<Context>, side: &Arc<Side>, connections: Pinned) -> Result<Self> {
        let mut parts = Vec::new();
        for mut part in side.parts.iter().cloned() {
            let as_of = match cx.is_dry_run() {
                true => None,
                false => hold(&mut part, &connections).await.map_err(|e| side.in_error(e))?,
            };
            parts.push(PinnedPart {
                cx: Arc::clone(cx),
                side: Arc::clone(side),
                part: Arc::new(part),
                as_of,
                connections: connections.clone(),
                parallel_ranges: Vec::new(),
                slices: Arc::default(),
                spares: Vec::new(),
            });
        }
        Ok(Self { side: Arc::clone(side), parts })
    }

    /// Whether its rows stay the same from one pass to the next.
    pub fn is_steady(&self) -> bool {
        self.parts.iter().all(PinnedPart::is_steady)
    }

    /// What it is read as of, for the history of runs.
    pub fn snapshots(&self) -> Vec<String> {
        let all = self.parts.iter().filter_map(|part| part.as_of.as_ref());
        let named = all.filter(|as_of| !as_of.is_empty());
        let mut snapshots: Vec<_> =
            named.map(|as_of| format!("{}: {as_of}", self.side.role)).collect();
        snapshots.dedup();
        snapshots
    }

    /// Every connection that it holds. One may come more than once.
    pub fn leases(&self) -> Vec<&Arc<SharedLease>> {
        self.parts.iter().flat_map(PinnedPart::leases).collect()
    }

    /// Gives its connections back.
    pub async fn release(&mut self) {
        for part in std::mem::take(&mut self.parts) {
            let PinnedPart { connections, parallel_ranges, spares, .. } = part;
            for further in parallel_ranges.into_iter().map(|(_, further)| further).chain(spares) {
                further.release().await;
            }
            connections.release().await;
        }
    }

    /// Gives both sides' connections back, and then makes sure that what was read had the columns
    /// that were looked up.
    pub async fn finish(cx: &Context, [source, target]: &mut PerSide<Self>) -> Result<()> {
        source.release().await;
        target.release().await;
        if !cx.is_dry_run() {
            futures::try_join!(source.confirm_columns(), target.confirm_columns())?;
        }
        Ok(())
    }

    async fn confirm_columns(&self) -> Result<()> {
        for query in self.side.parts.iter().filter_map(Part::remote) {
            if let Some(table) = &query.base {
                let confirmed = query.source.confirm_columns(table).await;
                confirmed.map_err(|error| self.side.in_error(error))?;
            }
        }
        Ok(())
    }
}

/// Reserves the connections of both sides at once, so that checks cannot deadlock.
async fn connect(
    cx: &Context,
    sides: PerSide<Option<&Side>>,
    holding: Holding,
) -> Result<PerSide<Pinned>> {
    if cx.is_dry_run() {
        return Ok(PerSide::default());
    }
    let sources = sides.map(|side| side.map(Side::sources).unwrap_or_default());
    let parts = sides.iter().flatten().flat_map(|side| &side.parts);
    let queries: Vec<_> = parts.filter_map(Part::remote).collect();
    Pinned::for_sides(sources, &queries, holding).await.map_err(|(role, error)| match sides[role] {
        Some(side) => side.in_error(error),
        None => error,
    })
}

/// Holds a part as it is now, if its source's snapshot does not, and says what it is read as of.
async fn hold(part: &mut Part, connections: &Pinned) -> Result<Option<String>> {
    let by_itself = match &mut part.data {
        Data::Local(local) => local.pin().await?,
        Data::Remote(RemoteQuery { source, table: Some(table), from, .. }) => {
            let clause = connections.time_travel(source, table).await?;
            from.extend(clause.as_ref().map(|clause| format!(" {clause}")));
            clause
        }
        Data::Remote(_) => None,
    };
    if part.table().is_some_and(|table| table.outside_snapshots) {
        return Ok(None);
    }
    let describe = |source: &Arc<_>| Some(connections.snapshot(source)?.description.clone());
    let by_sources = part.sources().iter().map(describe).collect::<Option<Vec<_>>>();
    Ok(by_itself.or(by_sources.map(|descriptions| descriptions.join(", "))))
}

impl PinnedPart {
    pub fn is_steady(&self) -> bool {
        self.as_of.is_some()
    }

    /// Every connection that it holds. One may come more than once.
    pub fn leases(&self) -> Vec<&Arc<SharedLease>> {
        let further = self.parallel_ranges.iter().map(|(_, further)| further);
        let all = further.chain(&self.spares).chain([&self.connections]);
        all.flat_map(Pinned::leases).collect()
    }

    /// Whether its source travels in time and holds no snapshot. Such a one declares keys, but has
    /// no index.
    pub fn is_on_a_warehouse(&self) -> bool {
        let sources = self.part.sources();
        self.is_steady() && sources.iter().all(|source| self.connections.snapshot(source).is_none())
    }

    /// The query of a remote part's rows, to be given its columns.
    pub fn query(&self, reach: Reach) -> Option<RemoteQuery> {
        let query = self.part.remote()?.selecting(Vec::new());
        Some(match &self.part.window {
            Some(WindowFilter::Remote(window)) if reach == Reach::Window => {
                query.filtered([window.clone()])
            }
            _ => query,
        })
    }

    /// The query of a remote part's columns.
    pub fn query_columns(&self, request: &RowRequest) -> Option<RemoteQuery> {
        let mut query = self.query(request.reach)?.filtered(request.conditions.clone());
        for column in &request.columns {
            let mut output = self.part.output(*column)?;
            output.discloses = request.discloses;
            query.outputs.push(output);
        }
        query.limit = request.limit;
        Some(query)
    }

    pub fn run(&self, query: &RemoteQuery) -> Batches<'static> {
        self.run_on(&self.connections, query)
    }

    /// Runs a query once in each slice or parallel range, so it must give rows or totals that add up.
    pub fn run_in_parallel(&self, query: &RemoteQuery) -> Batches<'static> {
        let in_range = |(range, connection): &(Condition, Pinned)| {
            self.run_on(connection, &query.clone().filtered([range.clone()]))
        };
        match &self.parallel_ranges[..] {
            _ if !self.slices.is_empty() => self.run_in_slices(query),
            [] => self.run(query),
            ranges => select_all(ranges.iter().map(in_range)).boxed(),
        }
    }

    pub(super) fn run_on(&self, connections: &Pinned, query: &RemoteQuery) -> Batches<'static> {
        if self.cx.skips_read(|| query.explain()) {
            return futures::stream::empty().boxed();
        }
        self.watched(connections.run(query, Arc::clone(&self.cx.run), self.cx.log.clone()))
    }

    /// The values of some columns, from a part of any kind.
    pub fn rows(&self, mut request: RowRequest) -> Batches<'static> {
        let window = match &self.part.window {
            Some(WindowFilter::Local(window)) if request.reach == Reach::Window => Some(window),
            _ => None,
        };
        if let Some(window) = window {
            request.columns.push(window.column);
            request.limit = None;
        }
        let batches = match (self.query_columns(&request), self.part.local()) {
            (Some(query), _) => self.run_in_parallel(&query),
            (None, Some(local)) => self.watched(self.local_rows(local, request, window)),
            (None, None) => futures::stream::iter([Err(mixed_columns())]).boxed(),
        };
        let Some(LocalWindow { column, contains, .. }) = window.cloned() else { return batches };
        let ty = self.part.column(column).ty.clone();
        batches.map(move |batch| keep_by_last(&batch?, &ty, &*contains)).boxed()
    }

    /// A user's aggregate over a local part, with its type, for each value of the columns `groups`.
    pub async fn local_aggregate(
        &self,
        local: &Local,
        aggregate: &str,
        groups: &[String],
    ) -> Result<Option<(Batches<'static>, ColumnType)>> {
        if self.skips_local_read() {
            return Ok(None);
        }
        let started = local.aggregate(&self.cx, &self.connections, aggregate, groups).await;
        let (batches, ty) = started.map_err(|error| self.side.in_error(error))?;
        Ok(Some((self.watched(batches), ty)))
    }

    fn skips_local_read(&self) -> bool {
        self.cx.skips_read(|| format!("{} is read here", self.part.label))
    }

    fn local_rows(
        &self,
        local: &Local,
        request: RowRequest,
        window: Option<&LocalWindow>,
    ) -> Batches<'static> {
        // An adapter's table says for itself what it would be asked.
        if local.table().is_none() && self.skips_local_read() {
            return futures::stream::empty().boxed();
        }
        let part = &self.part;
        let projection = Projection::new(part, local, &request.columns);
        let window = window.and_then(|window| Some((part.stored(window.column)?, window.clone())));
        let key_filter = request.key_filter.and_then(|key_filter| {
            Some(KeyFilter { column: part.stored(key_filter.column)?, ..key_filter })
        });
        let cx = Arc::clone(&self.cx);
        let connections = self.connections.clone();
        let local = local.clone();
        Box::pin(try_stream! {
            let stored = &projection.stored;
            let mut batches = local.scan(&cx, &connections, stored, window, key_filter).await?;
            while let Some(batch) = batches.try_next().await? {
                yield projection.apply(batch)?;
            }
        })
    }

    /// Lists a read while it is under way, names the side in its errors, and bounds its batches.
    pub(super) fn watched(&self, batches: Batches<'static>) -> Batches<'static> {
        let cx = Arc::clone(&self.cx);
        let side = Arc::clone(&self.side);
        Box::pin(try_stream! {
            let _under_way = cx.reading(side.context().to_string());
            let mut batches = batches.map_err(|error| side.in_read_error(error));
            let long_rows = cx.memory().reserve("a long row");
            while let Some(batch) = batches.try_next().await? {
                for piece in split_batch(batch) {
                    let piece = piece?;
                    // A piece of several rows is never that large.
                    let bytes = if piece.num_rows() == 1 { batch_bytes(&piece) } else { 0 };
                    if bytes > MAX_BATCH_BYTES {
                        long_rows.grow_to(BATCHES_HELD * bytes).map_err(|error| side.in_error(error))?;
                    }
                    yield piece;
                }
            }
        })
    }
}

fn mixed_columns() -> concord_error::Error {
    error!(Internal, "a part has both local and remote columns")
}

/// The columns `origins`, from a batch of the stored columns at the positions `stored`.
pub(super) fn arrange(
    batch: &RecordBatch,
    stored: &[usize],
    origins: &[Origin],
) -> Result<RecordBatch> {
    let array = |origin: &Origin| match origin {
        Origin::Stored(index) => {
            Ok(Arc::clone(batch.column(stored.partition_point(|at| at < index))))
        }
        Origin::Computed(computed) => computed.evaluate(batch, stored),
        Origin::Sql(_) => Err(mixed_columns()),
    };
    let arrays = origins.iter().map(array).collect::<Result<Vec<_>>>()?;
    let fields: Vec<_> =
        arrays.iter().map(|array| Field::new("", array.data_type().clone(), true)).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
        .map_err(|cause| error!(Internal, "{cause}"))
}

/// The columns of a batch, in a form that gives each cell as a value.
pub fn cells_of(batch: &RecordBatch) -> Result<Vec<Cells>> {
    batch.columns().iter().map(Cells::new).collect()
}
