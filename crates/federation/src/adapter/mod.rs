//! Sources that speak no SQL. An [`Adapter`] lists and opens their tables, and a [`Dataset`] is one
//! open table. Whatever a dataset cannot do for itself is done here, on the rows that it sends.
//!
//! Invariant: a scan gives every row that was asked for, or ends in an error. Dropping its stream
//! cancels it.

mod source;
mod table;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Schema, SchemaRef};
use concord_connectors::{Batches, TableEntry, TableInfo};
use concord_error::{Result, error};
use datafusion::logical_expr::Expr;
use futures::future::BoxFuture;
use object_store::ObjectStore;

pub use self::table::OpenTable;
pub(crate) use self::table::{estimated_rows, provider_of, sample};
use crate::files::{FileTable, KeyFilter, Share, TextOptions};
use crate::{Engines, arrow_field};

/// A kind of source that URLs can name.
#[derive(Debug)]
pub struct Driver {
    pub name: &'static str,
    /// The empty scheme stands for a path.
    pub schemes: &'static [&'static str],
    /// Its own options of `CREATE SOURCE`.
    pub options: &'static [&'static str],
    /// Fails unless the source answers.
    pub connect: fn(Setup) -> Connecting,
}

pub type Connecting = BoxFuture<'static, Result<Arc<dyn Adapter>>>;

/// A table that every scan will see alike, with words for the history of runs.
pub type Held = (Arc<dyn Dataset>, String);

/// What `CREATE SOURCE` said. Placeholders are as they were written.
pub struct Setup {
    pub url: String,
    pub options: BTreeMap<String, String>,
    pub max_connections: usize,
    pub timeout: Duration,
    pub engines: Arc<Engines>,
}

pub trait Adapter: Send + Sync {
    /// Where a table with no schema in its name is looked for.
    fn default_schema(&self) -> Option<String>;

    /// The data is on this machine, so reading it moves nothing out of a server.
    fn is_embedded(&self) -> bool {
        false
    }

    fn list_tables(&self) -> BoxFuture<'_, Result<Vec<TableEntry>>>;

    /// `table` is one that [`Self::list_tables`] gave.
    fn open<'a>(
        &'a self,
        table: &'a TableEntry,
        opening: &'a Opening,
    ) -> BoxFuture<'a, Result<Arc<dyn Dataset>>>;

    /// Starts to read what [`Dataset::shares`] gave in another process. Rows that fail `filters`
    /// may be left out.
    fn scan_share<'a>(
        &'a self,
        table: &'a TableEntry,
        _share: Share,
        _filters: Vec<Expr>,
    ) -> BoxFuture<'a, Result<Batches<'static>>> {
        Box::pin(async move { Err(error!(Unsupported, "table \"{}\" is not files", table.name)) })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Opening {
    /// The table is to be described and not scanned, so a sample of it will do.
    pub describes_only: bool,
    /// What a check says about text files.
    pub text: TextOptions,
}

pub trait Dataset: Debug + Send + Sync + 'static {
    /// Its columns as checks see them, its default key as a primary index, and its notes as
    /// warnings.
    fn info(&self) -> &TableInfo;

    /// About how many rows it has, by what is known now.
    fn estimated_rows(&self) -> Option<u64> {
        self.info().estimated_rows
    }

    /// Its columns as plain SQL sees them.
    fn sql_schema(self: Arc<Self>) -> BoxFuture<'static, Result<SchemaRef>> {
        Box::pin(async move {
            let fields: Vec<_> = self.info().columns.iter().map(arrow_field).collect();
            Ok(Arc::new(Schema::new(fields)))
        })
    }

    /// Added to a column's position in a [`Scan`], it gives the values that plain SQL sees, where
    /// those are spelled otherwise than a check's.
    fn sql_offset(&self) -> usize {
        0
    }

    /// Its files, if it is nothing but files.
    fn files(&self) -> Option<&FileTable> {
        None
    }

    /// Changes whenever its rows do. `None` if there is no such sign.
    fn version(&self) -> Option<String> {
        self.files()?.version()
    }

    /// The column that holds this one, if it is a nested field with its path for a name. A parent
    /// comes before its members, which between them hold all that it does.
    fn parent(&self, _column: usize) -> Option<usize> {
        None
    }

    /// The table as it is now. `None` if it may change between scans.
    fn pin(self: Arc<Self>) -> BoxFuture<'static, Result<Option<Held>>>;

    /// Only the rows that pass a user's filter, if that is in the source's own language.
    fn with_own_filter<'a>(
        &'a self,
        _text: &'a str,
    ) -> BoxFuture<'a, Result<Option<Arc<dyn Dataset>>>> {
        Box::pin(async move { Ok(None) })
    }

    /// Whether a scan with this filter gives no row that fails it.
    fn applies(&self, _filter: &Expr) -> bool {
        false
    }

    /// What the source will be asked, for `EXPLAIN`.
    fn explain(&self, _scan: &Scan) -> String {
        self.info().entry.name.clone()
    }

    /// About `count` shares, which together have the rows of a scan. `None` if other processes
    /// cannot read it in pieces.
    fn shares(&self, _scan: &Scan, _count: usize) -> Option<Vec<Share>> {
        None
    }

    /// The rows that a Delta table has in some of its data files.
    fn with_only_files(&self, _paths: Vec<String>) -> Option<Arc<dyn Dataset>> {
        None
    }

    /// A scan of no columns gives batches that hold only their number of rows.
    fn scan(self: Arc<Self>, scan: Scan) -> Batches<'static>;
}

#[derive(Debug, Clone, Default)]
pub struct Scan {
    pub columns: Vec<usize>,
    /// Rows that fail any of these are not needed. They name the columns of the SQL schema.
    pub filters: Vec<Expr>,
    /// How many of the last filters hold values of a masked column, and so are not shown.
    pub masked_filters: usize,
    /// No more rows than this are needed.
    pub limit: Option<usize>,
    pub key_filter: Option<KeyFilter>,
}

/// Opens the Delta table at a URL, at a version or else its latest. The store starts at the bucket
/// or the root folder that the URL is in.
pub type DeltaReader = fn(
    Arc<dyn ObjectStore>,
    &str,
    Option<u64>,
    TableEntry,
) -> BoxFuture<'static, Result<Arc<dyn Dataset>>>;
