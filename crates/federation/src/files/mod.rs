//! Files as datasets: those that a path names, and those of a folder that is a source.

mod folder;
mod share;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, SchemaRef};
use async_stream::try_stream;
use concord_connectors::{Batches, TableEntry, TableInfo};
use concord_error::{Result, error};
pub use concord_files::{
    BinaryFormat, Currencies, DigestedTables, EpochUnit, FileTable, Guess, KeyFilter, Leftover,
    NULL_WORDS, Partner, Quoting, ReadAs, RecentTables, RowMark, Subset, TextOptions, is_in_bucket,
    is_path, redact,
};
use concord_files::{Found, Location};
use datafusion::catalog::TableProvider;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use futures::future::BoxFuture;

pub use self::folder::DRIVER;
pub use self::share::{DeltaShare, Share};
use crate::adapter::{Dataset, Held, Opening, Scan};
use crate::{Engines, LocalProvider, Provider};

/// The file, glob or folder that a side names. What its URL says comes before `opening`.
pub async fn open(
    engines: &Engines,
    name: &str,
    opening: &Opening,
    may_read_files: bool,
) -> Result<Arc<dyn Dataset>> {
    if !may_read_files {
        return Err(error!(PermissionDenied, "permission denied to read the server's files")
            .with_hint("An admin can make a view over the file, or a source of its folder."));
    }
    let conceal = |error| concord_urls::Secrets::read([name]).conceal(error);
    let location = Location::parse(name, &BTreeMap::new()).map_err(conceal)?;
    let entry = TableEntry { schema: String::new(), name: location.name(), is_view: false };
    let options = opening.text.overlaid(&location.options);
    open_at(engines, &location, entry, options, opening.describes_only).await.map_err(conceal)
}

/// For `SELECT * FROM 'orders.parquet'`.
pub async fn table(
    engines: &Engines,
    name: &str,
    may_read_files: bool,
) -> Result<Arc<dyn TableProvider>> {
    if may_read_files {
        refuse_secrets(name)?;
    }
    let dataset = open(engines, name, &Opening::default(), may_read_files).await?;
    Provider::Local(LocalProvider::Files(dataset)).into_table().await
}

/// For a name that will be shown as it is written, in plans or in saved objects.
pub fn refuse_secrets(name: &str) -> Result<()> {
    // The id of a key is hidden where it can be, but it is no secret.
    let shown = redact(name).replace("key_id=***", "");
    if shown.matches("***").count() <= name.matches("***").count() {
        return Ok(());
    }
    Err(error!(InvalidArgument, "\"{}\" has a secret in it, which would be shown", redact(name))
        .with_hint("Write ${env:NAME} in its place, or make a source with CREATE SOURCE."))
}

async fn open_at(
    engines: &Engines,
    location: &Location,
    entry: TableEntry,
    options: TextOptions,
    describes_only: bool,
) -> Result<Arc<dyn Dataset>> {
    let Found::Files(mut members) = location.find().await? else {
        return open_delta(engines, location, location.version, entry).await;
    };
    for member in &mut members {
        member.count_against(&engines.memory);
    }
    let table = match &engines.recent_tables {
        Some(recent) if !describes_only => recent.open(members, options).await?,
        _ => FileTable::open(members, options, describes_only).await?,
    };
    let mut files = Files::new(table, entry);
    // The catalog shows the types that a query will most likely get.
    if describes_only {
        let schema = files.table.sql_schema();
        for (column, field) in files.info.columns.iter_mut().zip(schema.fields()) {
            let seen = concord_udfs::column_type(field);
            column.ty.kind = seen.kind;
            column.ty.native = seen.native;
            column.ty.quirk = seen.quirk;
        }
    }
    Ok(Arc::new(files))
}

/// With no version, the latest.
async fn open_delta(
    engines: &Engines,
    location: &Location,
    version: Option<u64>,
    entry: TableEntry,
) -> Result<Arc<dyn Dataset>> {
    let read = engines.delta.ok_or_else(|| {
        error!(Unsupported, "\"{}\" is a Delta table, which cannot be read", location.name())
    })?;
    let url = location.url()?;
    read(location.object_store(), url.as_str(), version, entry).await
}

/// The same dataset, with its files read in another way.
pub fn reread(dataset: &dyn Dataset, table: FileTable) -> Arc<dyn Dataset> {
    Arc::new(Files::new(table, dataset.info().entry.clone()))
}

#[derive(Debug)]
struct Files {
    table: FileTable,
    info: TableInfo,
}

impl Files {
    fn new(table: FileTable, entry: TableEntry) -> Self {
        let (columns, estimated_rows, warnings) =
            (table.columns().to_vec(), table.rows(), table.notes());
        Self {
            table,
            info: TableInfo { columns, estimated_rows, warnings, ..TableInfo::new(entry) },
        }
    }

    /// The columns of a filter that each file passes or fails as a whole.
    fn partitions_in(&self, filter: &Expr) -> Option<Vec<usize>> {
        let position = |name: &str| self.info.columns.iter().position(|column| column.name == name);
        let columns = filter.column_refs().into_iter().map(|column| position(&column.name));
        let columns = columns.collect::<Option<Vec<_>>>()?;
        let is_whole = columns.iter().all(|column| self.table.is_partition(*column));
        (is_whole && !columns.is_empty() && !filter.is_volatile()).then_some(columns)
    }

    /// A test of a file, by its number: whether its partitions may have rows that pass the filters.
    fn files_passing(&self, filters: &[Expr]) -> impl Fn(usize) -> bool + use<> {
        let on_partitions = filters.iter().filter(|filter| self.partitions_in(filter).is_some());
        let passing = |filter| self.passing(filter, &self.table.sql_schema());
        let tests: Vec<_> = on_partitions.filter_map(passing).collect();
        move |file| tests.iter().all(|test| test[file])
    }

    /// Whether each file passes a filter. `None` leaves the filter, and its errors, to the rows.
    fn passing(&self, filter: &Expr, schema: &SchemaRef) -> Option<Vec<bool>> {
        let columns = self.partitions_in(filter)?;
        let schema = Arc::new(schema.project(&columns).ok()?);
        let positions: Vec<_> = columns.iter().map(|column| column + self.sql_offset()).collect();
        let values = typed(&self.table.partitions(&positions).ok()?, &schema).ok()?;
        let known = DFSchema::try_from(schema).ok()?;
        let test = SessionContext::new().create_physical_expr(filter.clone(), &known).ok()?;
        let passes = test.evaluate(&values).ok()?.into_array(values.num_rows()).ok()?;
        let passes = passes.as_boolean_opt()?;
        Some((0..passes.len()).map(|file| passes.is_valid(file) && passes.value(file)).collect())
    }
}

impl Dataset for Files {
    fn estimated_rows(&self) -> Option<u64> {
        self.table.rows()
    }

    fn info(&self) -> &TableInfo {
        &self.info
    }

    fn files(&self) -> Option<&FileTable> {
        Some(&self.table)
    }

    fn sql_schema(self: Arc<Self>) -> BoxFuture<'static, Result<SchemaRef>> {
        Box::pin(std::future::ready(Ok(self.table.sql_schema())))
    }

    fn sql_offset(&self) -> usize {
        self.info.columns.len()
    }

    /// A file that has changed since it was listed cannot be read.
    fn pin(self: Arc<Self>) -> BoxFuture<'static, Result<Option<Held>>> {
        Box::pin(std::future::ready(Ok(Some((self as Arc<dyn Dataset>, String::new())))))
    }

    fn explain(&self, scan: &Scan) -> String {
        let filters = scan.filters.iter().filter(|filter| self.partitions_in(filter).is_some());
        let chosen = filters.map(|filter| format!(", only the partitions where {filter}"));
        format!("{}{}", self.info.entry.name, chosen.collect::<String>())
    }

    fn shares(&self, scan: &Scan, count: usize) -> Option<Vec<Share>> {
        if let Some(shares) = self.table.text_shares(&scan.columns, count) {
            return Some(shares.into_iter().map(|share| Share::Text(share.into())).collect());
        }
        let is_wanted = self.files_passing(&scan.filters);
        let shares = self.table.parquet_shares(&scan.columns, count, is_wanted)?;
        Some(shares.into_iter().map(Share::Parquet).collect())
    }

    fn scan(self: Arc<Self>, scan: Scan) -> Batches<'static> {
        Box::pin(try_stream! {
            let is_wanted = self.files_passing(&scan.filters);
            let subset = Subset { key_filter: scan.key_filter, groups: None };
            let mut batches = self.table.scan(scan.columns, subset, is_wanted);
            while let Some(batch) = batches.try_next().await? {
                yield batch;
            }
        })
    }
}

/// Gives a batch of a dataset's columns the types that plain SQL sees.
pub fn typed(raw: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let convert = |(array, field): (_, &Arc<Field>)| {
        concord_udfs::convert(array, &concord_udfs::column_type(field), field)
    };
    let arrays = raw.columns().iter().zip(schema.fields()).map(convert).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(raw.num_rows()));
    RecordBatch::try_new_with_options(Arc::clone(schema), arrays, &options)
        .map_err(|cause| error!(InvalidData, "a table changed while it was read: {cause}"))
}
