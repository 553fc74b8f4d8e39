//! Keeps the latest snapshot, and makes another when the contents have changed.

use std::sync::Arc;

use concord_error::Result;
use parking_lot::Mutex;

use crate::blocking::blocking;
use crate::contents::Contents;
use crate::snapshot::{Oids, Snapshot};

/// The catalog of one server, which all its sessions share.
#[derive(Default)]
pub struct Catalog {
    /// The latest snapshot, with the version that it was made for.
    latest: tokio::sync::Mutex<Option<(u64, Arc<Snapshot>)>>,
    /// An object keeps its OID from one snapshot to the next, since clients pass it between queries.
    oids: Arc<Mutex<Oids>>,
}

impl Catalog {
    /// A snapshot that is no older than `version`, a number that must grow whenever the contents
    /// change. `contents` is called only if a new snapshot is needed.
    pub async fn snapshot(
        &self,
        version: u64,
        contents: impl FnOnce() -> Result<Contents>,
    ) -> Result<Arc<Snapshot>> {
        let mut latest = self.latest.lock().await;
        if let Some((made_for, snapshot)) = &*latest
            && *made_for >= version
        {
            return Ok(snapshot.clone());
        }
        let contents = contents()?;
        let oids = self.oids.clone();
        let snapshot =
            Arc::new(blocking(move || Snapshot::new(&contents, &mut oids.lock())).await?);
        *latest = Some((version, snapshot.clone()));
        Ok(snapshot)
    }
}
