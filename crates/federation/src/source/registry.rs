//! The engines that a process knows, and the sources that have been made from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use concord_error::{Result, error};
use concord_memory::MemoryBudget;
use futures::future::join_all;
use parking_lot::RwLock;

use super::Source;
use crate::adapter::{self, DeltaReader};
use crate::{files, names};

/// The kinds of source that a URL can name. The default has the SQL engines and plain files.
#[derive(Debug, Clone)]
pub struct Engines {
    pub databases: Vec<&'static concord_connectors::Driver>,
    /// Those that speak no SQL.
    pub adapters: Vec<&'static adapter::Driver>,
    /// Opens a folder that turns out to be a Delta table.
    pub delta: Option<DeltaReader>,
    /// What checks and the readers of files count their memory against.
    pub memory: MemoryBudget,
    /// Set where statements share the text files that they open.
    pub recent_tables: Option<Arc<files::RecentTables>>,
}

impl Default for Engines {
    fn default() -> Self {
        let databases = concord_connectors::DRIVERS.iter().collect();
        Self {
            databases,
            adapters: vec![&files::DRIVER],
            delta: None,
            memory: MemoryBudget::default(),
            recent_tables: None,
        }
    }
}

impl Engines {
    pub(crate) fn adapter_for(&self, url: &str) -> Option<&'static adapter::Driver> {
        let filled =
            if url.starts_with("${") { concord_urls::expand(url).ok()? } else { url.into() };
        let scheme = concord_urls::scheme(&filled).unwrap_or_default();
        self.adapters.iter().copied().find(|driver| driver.schemes.contains(&scheme.as_str()))
    }

    /// The error lists the adapters' schemes too.
    pub(crate) fn database_for(&self, url: &str) -> Result<&'static concord_connectors::Driver> {
        let schemes = self.adapters.iter().flat_map(|driver| driver.schemes);
        let others: Vec<_> = schemes.copied().filter(|name| !name.is_empty()).collect();
        concord_connectors::driver_among(url, &self.databases, &others)
    }
}

/// All the sources, by name.
#[derive(Debug)]
pub struct Sources {
    pub engines: Arc<Engines>,
    by_name: RwLock<BTreeMap<String, Arc<Source>>>,
}

impl Sources {
    pub fn new(engines: Engines) -> Self {
        Self { engines: Arc::new(engines), by_name: RwLock::default() }
    }

    pub fn insert(&self, source: Arc<Source>) -> Option<Arc<Source>> {
        self.by_name.write().insert(source.name().to_owned(), source)
    }

    pub fn remove(&self, name: &str) -> Option<Arc<Source>> {
        self.by_name.write().remove(name)
    }

    pub fn get(&self, name: &str) -> Option<Arc<Source>> {
        self.by_name.read().get(name).cloned()
    }

    /// The source that a name in a check's argument means.
    pub fn find(&self, name: &str) -> Result<Arc<Source>> {
        let all = self.all();
        let known = all.iter().map(|source| source.name());
        match names::find(name, known.clone(), "source")? {
            Some(index) => Ok(Arc::clone(&all[index])),
            None => Err(error!(UndefinedObject, "source \"{name}\" does not exist")
                .with_hint("Make one with CREATE SOURCE.")
                .suggesting(name, known)),
        }
    }

    pub fn all(&self) -> Vec<Arc<Source>> {
        self.by_name.read().values().cloned().collect()
    }

    pub async fn close(&self) {
        join_all(self.all().iter().map(|source| source.close())).await;
    }
}
