//! What a [`Source`] does when an adapter stands behind it.

use std::sync::Arc;

use concord_connectors::{Batches, TableEntry, TableInfo};
use concord_error::{Error, ErrorKind, Result, error};
use datafusion::logical_expr::Expr;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Adapter, OpenTable, Opening, Setup};
use crate::files::Share;
use crate::source::timed_out;
use crate::{Source, SourceDefinition};

impl Source {
    pub fn speaks_sql(&self) -> bool {
        self.adapter.lock().is_none() && self.engines.adapter_for(&self.definition().url).is_none()
    }

    /// Connects when it is first asked. `None` for a source that speaks SQL.
    pub(crate) async fn adapter(&self) -> Result<Option<Arc<dyn Adapter>>> {
        let known = self.adapter.lock().clone();
        if known.is_some() {
            return Ok(known);
        }
        let SourceDefinition { url, options, .. } = self.definition().clone();
        let Some(driver) = self.engines.adapter_for(&url) else { return Ok(None) };
        self.remember_identity();
        let setup = Setup {
            url,
            options,
            max_connections: self.max_connections,
            timeout: self.timeout,
            engines: Arc::clone(&self.engines),
        };
        let adapter = self.call((driver.connect)(setup)).await?;
        Ok(Some(Arc::clone(self.adapter.lock().get_or_insert(adapter))))
    }

    /// Makes one call to the adapter, within the source's time limit.
    pub(crate) async fn call<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = tokio::time::timeout(self.timeout, call).await;
        answer.unwrap_or_else(|_| Err(timed_out(self.timeout))).map_err(|error| self.failed(error))
    }

    pub(super) fn failed(&self, error: Error) -> Error {
        // The URL is then read again, since a secret may have been changed.
        if matches!(error.kind, ErrorKind::Authentication | ErrorKind::Connection) {
            *self.adapter.lock() = None;
        }
        self.add_context(error)
    }

    /// `None` for a source that speaks SQL.
    pub async fn open(
        self: &Arc<Self>,
        table: &TableEntry,
        opening: &Opening,
    ) -> Result<Option<OpenTable>> {
        let Some(adapter) = self.adapter().await? else { return Ok(None) };
        let dataset = self.call(adapter.open(table, opening)).await?;
        Ok(Some(OpenTable { source: Arc::clone(self), dataset }))
    }

    /// Starts to read a share of one of its tables, as [`Adapter::scan_share`] does.
    pub async fn scan_share(
        self: &Arc<Self>,
        table: &TableEntry,
        share: Share,
        filters: Vec<Expr>,
    ) -> Result<Batches<'static>> {
        let not_files = || error!(Unsupported, "source \"{}\" is not files", self.name());
        let adapter = self.adapter().await?.ok_or_else(not_files)?;
        let batches = self.call(adapter.scan_share(table, share, filters)).await?;
        let source = Arc::clone(self);
        Ok(batches.map_err(move |error| source.failed(error)).boxed())
    }

    /// A table that is asked for by name is about to be opened, so it comes with no columns.
    pub(crate) async fn describe_dataset(
        &self,
        adapter: &dyn Adapter,
        schema: &str,
        table: Option<&str>,
    ) -> Result<Vec<TableInfo>> {
        let mut entries = self.call(adapter.list_tables()).await?;
        entries
            .retain(|entry| entry.schema == schema && table.is_none_or(|name| entry.name == name));
        if table.is_some() {
            return Ok(entries.into_iter().map(TableInfo::new).collect());
        }
        let opening = &Opening { describes_only: true, ..Opening::default() };
        let mut descriptions = Vec::new();
        for entry in entries {
            descriptions.push(async move {
                match self.call(adapter.open(&entry, opening)).await {
                    Ok(dataset) => Ok(dataset.info().clone()),
                    Err(error) if error.kind == ErrorKind::Connection => Err(error),
                    // It must not hide the others. Whoever opens it gets the error.
                    Err(error) => {
                        Ok(TableInfo { warnings: vec![error.message], ..TableInfo::new(entry) })
                    }
                }
            });
        }
        stream::iter(descriptions).buffered(self.max_connections).try_collect().await
    }
}
