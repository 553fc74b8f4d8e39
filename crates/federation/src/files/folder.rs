//! A folder as a source.
//!
//! Invariant: a table's name is only ever looked up in the folder's listing, so no name that a
//! reader writes leads out of the folder.

use std::collections::BTreeMap;
use std::sync::Arc;

use concord_connectors::{Batches, TableEntry};
use concord_error::{Result, error};
use concord_files::{Location, SCHEMES, SOURCE_OPTIONS};
use datafusion::logical_expr::Expr;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::Share;
use crate::Engines;
use crate::adapter::{Adapter, Dataset, Driver, Opening, Setup};

pub static DRIVER: Driver =
    Driver { name: "files", schemes: SCHEMES, options: SOURCE_OPTIONS, connect };

const SCHEMA: &str = "public";

struct Folder {
    engines: Arc<Engines>,
    location: Location,
    /// As it was last listed.
    tables: Mutex<BTreeMap<String, Location>>,
}

fn connect(setup: Setup) -> BoxFuture<'static, Result<Arc<dyn Adapter>>> {
    Box::pin(async move {
        let location = Location::parse(&setup.url, &setup.options)?;
        let folder = Folder { engines: setup.engines, location, tables: Mutex::default() };
        folder.list_tables().await?;
        Ok(Arc::new(folder) as Arc<dyn Adapter>)
    })
}

impl Folder {
    fn find(&self, table: &TableEntry) -> Result<Location> {
        let location = self.tables.lock().get(&table.name).cloned();
        location.ok_or_else(|| error!(UndefinedTable, "table \"{}\" is gone", table.name))
    }
}

impl Adapter for Folder {
    fn default_schema(&self) -> Option<String> {
        Some(SCHEMA.into())
    }

    /// Wherever files are, there is no server that could have hashed them.
    fn is_embedded(&self) -> bool {
        true
    }

    fn list_tables(&self) -> BoxFuture<'_, Result<Vec<TableEntry>>> {
        Box::pin(async move {
            let tables = BTreeMap::from_iter(self.location.tables().await?);
            let entry = |name: &String| TableEntry {
                schema: SCHEMA.into(),
                name: name.clone(),
                is_view: false,
            };
            let entries: Vec<_> = tables.keys().map(entry).collect();
            *self.tables.lock() = tables;
            Ok(entries)
        })
    }

    fn open<'a>(
        &'a self,
        table: &'a TableEntry,
        opening: &'a Opening,
    ) -> BoxFuture<'a, Result<Arc<dyn Dataset>>> {
        Box::pin(async move {
            let location = self.find(table)?;
            let options = location.options.overlaid(&opening.text);
            super::open_at(&self.engines, &location, table.clone(), options, opening.describes_only)
                .await
        })
    }

    fn scan_share<'a>(
        &'a self,
        table: &'a TableEntry,
        share: Share,
        filters: Vec<Expr>,
    ) -> BoxFuture<'a, Result<Batches<'static>>> {
        Box::pin(async move {
            // The table may be newer than this process's listing.
            if self.find(table).is_err() {
                self.list_tables().await?;
            }
            share.scan_at(&self.engines, &self.find(table)?, filters).await
        })
    }
}
