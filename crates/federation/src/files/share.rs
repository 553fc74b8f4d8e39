//! Shares of a table of files, which the executors of a cluster read for themselves.
//!
//! Invariant: a share is read from the very files that it was made of, or not at all.

use concord_connectors::{Batches, TableEntry};
use concord_error::{Error, Result, error};
use concord_files::{Found, Location, ParquetShare, TextShare};
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

use crate::Engines;
use crate::adapter::Scan;

/// Some of the rows of a scan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Share {
    Parquet(ParquetShare),
    Text(Box<TextShare>),
    Delta(DeltaShare),
}

/// Some data files of a Delta table.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DeltaShare {
    pub version: u64,
    /// What [`crate::adapter::Dataset::version`] must give for the table at that version.
    pub identity: String,
    pub paths: Vec<String>,
    pub columns: Vec<usize>,
}

impl Share {
    /// Starts to read it from the files that a path names. Rows that fail `filters` may be left
    /// out. It is an error if the files are not there as they were.
    pub async fn scan_path(
        self,
        engines: &Engines,
        path: &str,
        filters: Vec<Expr>,
    ) -> Result<Batches<'static>> {
        let conceal = |error| concord_urls::Secrets::read([path]).conceal(error);
        let location = Location::parse(path, &Default::default()).map_err(conceal)?;
        self.scan_at(engines, &location, filters).await.map_err(conceal)
    }

    pub(super) async fn scan_at(
        self,
        engines: &Engines,
        location: &Location,
        filters: Vec<Expr>,
    ) -> Result<Batches<'static>> {
        let mut found = location.find().await?;
        if let Found::Files(members) = &mut found {
            members.iter_mut().for_each(|member| member.count_against(&engines.memory));
        }
        match (self, found) {
            (Self::Parquet(share), Found::Files(members)) => share.scan(&members),
            (Self::Text(share), Found::Files(members)) => share.scan(&members),
            (Self::Delta(DeltaShare { version, identity, paths, columns }), Found::Delta) => {
                let entry =
                    TableEntry { schema: String::new(), name: location.name(), is_view: false };
                let table = super::open_delta(engines, location, Some(version), entry).await?;
                let same = Some(table).filter(|table| table.version() == Some(identity));
                let part = same.and_then(|table| table.with_only_files(paths));
                let scan = Scan { columns, filters, ..Scan::default() };
                Ok(part.ok_or_else(other_files)?.scan(scan))
            }
            _ => Err(other_files()),
        }
    }
}

fn other_files() -> Error {
    error!(DataChanged, "the files are not those that the coordinator sees")
}
