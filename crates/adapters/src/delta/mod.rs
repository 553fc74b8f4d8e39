//! Delta tables, each read at one version of its log.

mod batches;
mod calendar;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_stream::try_stream;
use concord_connectors::{Batches, Column, TableEntry, TableInfo};
use concord_error::{Error, Result, error};
use concord_federation::adapter::{Dataset, Held, Scan};
use concord_federation::files::{DeltaShare, Share};
use concord_files::Calendars;
use datafusion::catalog::TableProvider;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::prelude::{SessionConfig, SessionContext, ident};
use deltalake::DeltaTable;
use deltalake::delta_datafusion::{DeltaScanNext, DeltaSessionConfig};
use deltalake::kernel::{Add, Snapshot};
use deltalake::logstore::{LogStoreRef, StorageConfig, default_logstore};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::ObjectStore;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use url::Url;

use self::calendar::Rebaser;

/// The column in which delta-rs gives the URL of each row's file.
const FILE_COLUMN: &str = "__concord_file__";

/// A reader feature that asks nothing of readers: it only keeps old clients from running `VACUUM`.
/// delta-rs refuses it all the same.
const VACUUM_CHECK: &str = "vacuumProtocolCheck";

#[derive(Clone)]
struct Delta {
    log: LogStoreRef,
    provider: Arc<DeltaScanNext>,
    /// Its data files by their paths, each with its live rows if the log has their number.
    files: BTreeMap<String, Option<u64>>,
    info: TableInfo,
    schema: SchemaRef,
    partition_columns: Vec<String>,
    version: u64,
    batch_rows: usize,
    /// A table that is made anew in the same place has another.
    table_id: String,
    /// The user named the version.
    is_fixed: bool,
}

/// `store` starts at the bucket or the root folder that `url` is in. With no version, the latest.
pub fn open(
    store: Arc<dyn ObjectStore>,
    url: &str,
    version: Option<u64>,
    entry: TableEntry,
) -> BoxFuture<'static, Result<Arc<dyn Dataset>>> {
    let url = Url::parse(&format!("{}/", url.trim_end_matches('/')));
    Box::pin(async move {
        let url = url.map_err(unreadable)?;
        let folder = Path::from_url_path(url.path()).map_err(unreadable)?;
        let inside = Arc::new(PrefixStore::new(Arc::clone(&store), folder));
        let log = default_logstore(inside, store, &url, &StorageConfig::default());
        Ok(Arc::new(unless_it_panics(Delta::load(log, version, entry)).await?) as Arc<dyn Dataset>)
    })
}

/// A session of its own for each use, since each registers its table's store in it.
fn session(batch_rows: usize) -> SessionContext {
    let mut config = SessionConfig::from(DeltaSessionConfig::default()).with_target_partitions(1);
    config.options_mut().execution.parquet.schema_force_view_types = true;
    SessionContext::new_with_config(config.with_batch_size(batch_rows))
}

/// A table's snapshot with [`VACUUM_CHECK`] left out of its protocol. delta-rs lets a protocol be
/// changed only in a snapshot's serialized form.
async fn without_vacuum_check(log: &LogStoreRef, version: u64) -> Result<Snapshot> {
    let snapshot = Snapshot::try_new(&**log, Some(version)).await.map_err(unreadable)?;
    let mut parts = serde_json::to_value(snapshot).map_err(unreadable)?;
    for part in parts.as_array_mut().into_iter().flatten() {
        for list in ["readerFeatures", "writerFeatures"] {
            if let Some(serde_json::Value::Array(features)) = part.get_mut(list) {
                features.retain(|feature| feature != VACUUM_CHECK);
            }
        }
    }
    serde_json::from_value(parts).map_err(unreadable)
}

impl Delta {
    async fn load(log: LogStoreRef, version: Option<u64>, entry: TableEntry) -> Result<Self> {
        let mut table = DeltaTable::new(Arc::clone(&log));
        table.update_incremental(version).await.map_err(unreadable)?;
        let state = table.snapshot().map_err(unreadable)?;
        if let Some(wanted) = version.filter(|wanted| *wanted != state.version()) {
            return Err(error!(UndefinedObject, "the Delta table has no version {wanted}"));
        }
        // The reader finds columns by name, and would give NULL for those that only an id finds.
        let mapping = state.metadata().configuration().get("delta.columnMapping.mode");
        if mapping.is_some_and(|mode| mode.eq_ignore_ascii_case("id")) {
            return Err(error!(Unsupported, "Delta column mapping by id is not supported"));
        }
        let live_rows = |file: deltalake::kernel::LogicalFileView| {
            let deleted = file.deletion_vector_descriptor().map_or(0, |vector| vector.cardinality);
            (file.num_records()? as u64).checked_sub(deleted.try_into().ok()?)
        };
        let log_data = state.log_data();
        let files: BTreeMap<_, _> =
            log_data.iter().map(|file| (file.path().into_owned(), live_rows(file))).collect();
        let estimated_rows = files.values().copied().sum();
        let batch_rows = batches::rows_in_a_batch(state.log_data().iter());
        let mut builder = table
            .table_provider()
            .with_file_column(FILE_COLUMN)
            .with_session(Arc::new(session(batch_rows).state()));
        let features = state.protocol().reader_features().unwrap_or_default();
        if features.iter().any(|feature| feature.to_string() == VACUUM_CHECK) {
            builder = builder.with_snapshot(without_vacuum_check(&log, state.version()).await?);
        }
        let provider = Arc::new(builder.build().await.map_err(unreadable)?);
        // What a writer put in the metadata is not to be taken for ours.
        let plain = |field: &Arc<Field>| match field.data_type() {
            DataType::Dictionary(_, values) => Field::new(field.name(), (**values).clone(), true),
            other => Field::new(field.name(), batches::without_views(other), true),
        };
        let mut fields: Vec<_> = provider.schema().fields().iter().map(plain).collect();
        fields.retain(|field| field.name() != FILE_COLUMN);
        let column = |field: &Field| Column {
            name: field.name().clone(),
            ty: concord_udfs::column_type(field),
            nullable: true,
            masked: false,
        };
        let mut info = TableInfo { estimated_rows, ..TableInfo::new(entry) };
        info.columns = fields.iter().map(column).collect();
        for field in state.schema().fields() {
            if matches!(field.data_type(), deltalake::kernel::DataType::Variant(_)) {
                let name = field.name();
                info.warnings.push(format!("variant column \"{name}\" is compared by its bytes"));
            }
        }
        let (schema, is_fixed) = (Arc::new(Schema::new(fields)), version.is_some());
        let partition_columns = state.metadata().partition_columns().to_vec();
        Ok(Self {
            log,
            provider,
            files,
            info,
            schema,
            partition_columns,
            version: state.version(),
            batch_rows,
            table_id: state.metadata().id().to_owned(),
            is_fixed,
        })
    }

    /// The filters that may skip files. The log's least and greatest values leave out NaN, and some
    /// writers round those of decimals.
    fn skipping(&self, scan: &Scan) -> Vec<Expr> {
        let is_safe = |name: &str| {
            self.schema.field_with_name(name).map(Field::data_type).is_ok_and(|ty| {
                ty.is_integer()
                    || ty.is_temporal()
                    || matches!(ty, DataType::Utf8 | DataType::Boolean)
            })
        };
        let terms = scan.filters.iter().flat_map(split_conjunction);
        let terms = terms.filter(|term| term.column_refs().iter().all(|own| is_safe(&own.name)));
        let has_calendar = |term: &Expr| {
            let mut fields =
                term.column_refs().into_iter().flat_map(|c| self.schema.index_of(&c.name));
            fields.any(|column| self.has_calendar(column))
        };
        let terms = terms.filter(|term| !has_calendar(term) || calendar::is_same_in_both(term));
        terms.filter(|term| !term.is_volatile()).cloned().map(unnormalize_col).collect()
    }

    /// Whether the data files hold dates or instants in a column.
    fn has_calendar(&self, column: usize) -> bool {
        let field = self.schema.field(column);
        Calendars::concern(field.data_type()) && !self.partition_columns.contains(field.name())
    }

    /// What moves the values of a scan out of Spark's legacy calendar, if it may have such values.
    fn rebaser(&self, scan: &Scan) -> Option<Rebaser> {
        let is_stored: Vec<_> = scan.columns.iter().map(|at| self.has_calendar(*at)).collect();
        is_stored.contains(&true).then(|| Rebaser::new(self.log.root_object_store(None), is_stored))
    }

    /// The columns of a scan, and after them [`FILE_COLUMN`] if it has a [`Self::rebaser`].
    async fn read(&self, scan: &Scan) -> datafusion::error::Result<SendableRecordBatchStream> {
        let mut rows = session(self.batch_rows).read_table(self.provider.clone())?;
        for filter in self.skipping(scan) {
            rows = rows.filter(filter)?;
        }
        let columns = scan.columns.iter().map(|column| ident(self.schema.field(*column).name()));
        let file = self.rebaser(scan).map(|_| ident(FILE_COLUMN));
        rows.select(columns.chain(file).collect::<Vec<_>>())?.execute_stream().await
    }
}

impl Dataset for Delta {
    fn info(&self) -> &TableInfo {
        &self.info
    }

    fn version(&self) -> Option<String> {
        Some(format!("{} {}", self.table_id, self.version))
    }

    fn sql_schema(self: Arc<Self>) -> BoxFuture<'static, Result<SchemaRef>> {
        Box::pin(async move { Ok(Arc::clone(&self.schema)) })
    }

    fn pin(self: Arc<Self>) -> BoxFuture<'static, Result<Option<Held>>> {
        Box::pin(async move {
            let mut table = self;
            let (log, known) = (Arc::clone(&table.log), table.version);
            if !table.is_fixed && log.get_latest_version(known).await.map_err(unreadable)? > known {
                let latest =
                    unless_it_panics(Self::load(log, None, table.info.entry.clone())).await?;
                // The check has paired its columns by now.
                if latest.schema == table.schema {
                    table = Arc::new(latest);
                }
            }
            let description = format!("Delta version {}", table.version);
            Ok(Some((table as Arc<dyn Dataset>, description)))
        })
    }

    fn explain(&self, scan: &Scan) -> String {
        let filters = self.skipping(scan).into_iter().reduce(Expr::and);
        let filters = filters.map(|filters| format!(" where {filters}")).unwrap_or_default();
        format!("{} at Delta version {}{filters}", self.info.entry.name, self.version)
    }

    fn shares(&self, scan: &Scan, count: usize) -> Option<Vec<Share>> {
        let mut shares = vec![(0, Vec::new()); count.min(self.files.len())];
        for (path, rows) in &self.files {
            let (rows_so_far, paths) = shares.iter_mut().min_by_key(|(rows, _)| *rows)?;
            *rows_so_far += rows.unwrap_or(0).max(1);
            paths.push(path.clone());
        }
        let identity = Dataset::version(self)?;
        let share = |(_, paths)| {
            let (identity, columns) = (identity.clone(), scan.columns.clone());
            Share::Delta(DeltaShare { version: self.version, identity, paths, columns })
        };
        Some(shares.into_iter().map(share).collect())
    }

    fn with_only_files(&self, paths: Vec<String>) -> Option<Arc<dyn Dataset>> {
        let files = paths.iter().map(|path| Some((path.clone(), *self.files.get(path)?)));
        let files: BTreeMap<_, _> = files.collect::<Option<_>>()?;
        let adds = paths.into_iter().map(|path| Add { path, ..Add::default() });
        Some(Arc::new(Self {
            provider: Arc::new(DeltaScanNext::clone(&self.provider).with_adds(adds)),
            info: TableInfo { estimated_rows: files.values().copied().sum(), ..self.info.clone() },
            files,
            ..self.clone()
        }))
    }

    fn scan(self: Arc<Self>, scan: Scan) -> Batches<'static> {
        let batches: Batches<'static> = Box::pin(try_stream! {
            let (mut batches, mut count) = (self.read(&scan).await.map_err(unreadable)?, 0);
            let mut rebaser = self.rebaser(&scan);
            while let Some(batch) = batches.try_next().await.map_err(unreadable)? {
                count += batch.num_rows() as u64;
                for piece in batches::pieces(batch) {
                    let Some(rebaser) = &mut rebaser else {
                        yield piece?;
                        continue;
                    };
                    for batch in rebaser.rebase(piece?).await? {
                        yield batch;
                    }
                }
            }
            let logged = self.info.estimated_rows.filter(|_| self.skipping(&scan).is_empty());
            if let Some(logged) = logged.filter(|logged| *logged != count) {
                Err::<(), _>(unreadable(format!("its files hold {count} rows, and its log says {logged}")))?;
            }
        });
        let guarded = AssertUnwindSafe(batches).catch_unwind();
        guarded.map(|batch| batch.unwrap_or_else(|_| Err(unreadable(CORRUPT)))).boxed()
    }
}

impl std::fmt::Debug for Delta {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at version {}", self.info.entry.name, self.version)
    }
}

const CORRUPT: &str = "one of its files is corrupt";

/// The Parquet decoders panic on some corrupt files.
async fn unless_it_panics<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(unreadable(CORRUPT)))
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    error!(InvalidData, "the Delta table cannot be read: {cause}")
}
