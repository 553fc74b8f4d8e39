//! What all sessions share: the store, the sources and DataFusion's runtime.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use concord_budget::Pool;
use concord_error::{ErrorKind, Result};
use concord_federation::cluster::{Cluster, Worker};
use concord_federation::{Job, Source, SourceDefinition, Sources, SpoolSpace, from_datafusion};
use concord_memory::MemoryBudget;
use concord_monitors::{Monitors, system_clock};
use concord_pg_catalog::Catalog;
use concord_sql_compat::names::{DATABASE, VIEW_SCHEMA};
use concord_store::Store;
use datafusion::execution::memory_pool::{GreedyMemoryPool, TrackConsumersPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;

use crate::activity::Activity;
use crate::guard;
use crate::limits::{DEFAULT_SPOOL_BYTES, MIN_SIDE_MEMORY_BYTES, STACK_BYTES};
use crate::listings::Listings;
use crate::saved::{SavedPair, SavedSource};
use crate::threads::Threads;

/// How long a shutdown waits for stopped statements to reach a checkpoint.
const STOP_GRACE: Duration = Duration::from_secs(1);

/// How to open an [`Engine`].
#[derive(Debug, Clone, Default)]
pub struct EngineConfig {
    /// The store's file. Without one, saved objects last as long as the process.
    pub state: Option<PathBuf>,
    pub store_access: StoreAccess,
    pub memory_limit_bytes: Option<usize>,
    /// The room on disk for rows that a source has sent and that wait for their reader.
    pub spool_limit_bytes: Option<usize>,
    /// Takes the heavy passes of content checks.
    pub cluster: Option<Arc<dyn Cluster>>,
    /// Set where all statements are one command, which a later process may resume.
    pub job: Option<Arc<Job>>,
    /// Its statements are about the same few files, so the first pass over one serves them all.
    pub reuses_files: bool,
}

/// Whether an engine holds its store, which only one process can do at a time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum StoreAccess {
    #[default]
    Hold,
    /// It only reads a store that another process holds.
    HoldOrRead,
    Read,
}

/// The state that all sessions of one process share.
pub struct Engine {
    pub(crate) store: Arc<Store>,
    pub(crate) sources: Arc<Sources>,
    pub(crate) cluster: Option<Arc<dyn Cluster>>,
    pub(crate) job: Option<Arc<Job>>,
    pub(crate) listings: Listings,
    pub(crate) catalog: Catalog,
    pub(crate) monitors: Arc<Monitors>,
    pub(crate) activity: Activity,
    pub(crate) threads: Threads,
    /// For the large values that functions build, and for parsing and planning.
    pub(crate) value_memory: Arc<Pool>,
    /// For the statements that clients have prepared or are running.
    pub(crate) statement_memory: Arc<Pool>,
    /// Each statement plans on a copy of this.
    pub(crate) base_state: SessionState,
    /// Held from the check that a name is free until its object is saved.
    pub(crate) definitions: tokio::sync::Mutex<()>,
}

impl Engine {
    /// Opens the store and loads the saved objects.
    pub async fn open(config: EngineConfig) -> Result<Arc<Self>> {
        // This fails only when a provider is installed already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let store = match &config.state {
            Some(path) => open_store(path, config.store_access)?,
            None => Store::in_memory()?,
        };
        // A damaged pair must stop the start, and not be passed over by a check.
        store.list::<SavedPair>()?;
        let store = Arc::new(store);
        let base_state = base_state(&config)?;
        let job = if store.is_read_only() { None } else { config.job };
        let memory = MemoryBudget::new(base_state.runtime_env().memory_pool.clone());
        let half = |bytes: usize| MIN_SIDE_MEMORY_BYTES.max(bytes / 2);
        let side_bytes = config.memory_limit_bytes.map_or(usize::MAX, half);
        Ok(Arc::new(Self {
            sources: Arc::new(load_sources(&store, memory, config.reuses_files)?),
            listings: Listings::default(),
            catalog: Catalog::default(),
            monitors: Monitors::open(store.clone(), system_clock())?,
            activity: Activity::default(),
            threads: Threads::start()?,
            value_memory: Pool::new("the statement's values", "--memory-limit", side_bytes),
            statement_memory: Pool::new("another statement", "--memory-limit", side_bytes),
            store,
            base_state,
            cluster: config.cluster,
            job,
            definitions: tokio::sync::Mutex::default(),
        }))
    }

    /// An engine with copies of this one's objects and no history, to try changes on.
    pub(crate) fn draft(&self) -> Result<Arc<Self>> {
        let store = Arc::new(self.store.draft()?);
        let sources = Sources::new((*self.sources.engines).clone());
        for source in self.sources.all() {
            sources.insert(source);
        }
        Ok(Arc::new(Self {
            sources: Arc::new(sources),
            listings: Listings::default(),
            catalog: Catalog::default(),
            monitors: Monitors::open(store.clone(), system_clock())?,
            activity: self.activity.clone(),
            threads: self.threads.clone(),
            value_memory: self.value_memory.clone(),
            statement_memory: self.statement_memory.clone(),
            store,
            base_state: self.base_state.clone(),
            cluster: None,
            job: None,
            definitions: tokio::sync::Mutex::default(),
        }))
    }

    /// What an executor runs, over this engine's sources.
    pub fn worker(&self) -> Arc<dyn Worker> {
        let state = Arc::new(self.base_state.clone());
        Arc::new(concord_checks::CheckWorker { sources: self.sources.clone(), state })
    }

    /// For a command that has come to its end: it leaves nothing to resume, unless a check of it
    /// was not finished.
    pub fn finish_job(&self) -> Result<()> {
        let Some(job) = &self.job else { return Ok(()) };
        match job.finished_scopes().filter(|scopes| !scopes.is_empty()) {
            Some(scopes) => self.store.drop_checkpoints(&job.name, Some(&scopes)),
            None => Ok(()),
        }
    }

    /// Ends the monitors' runs, and closes the connections to the sources.
    pub async fn shutdown(&self) {
        self.monitors.shutdown().await;
        let _ = tokio::time::timeout(STOP_GRACE, self.threads.settle()).await;
        self.sources.close().await;
        if let Some(cluster) = &self.cluster {
            cluster.settle().await;
        }
    }
}

/// Closes a source's connections once the statements that use it have ended.
pub fn retire(source: Option<Arc<Source>>) {
    if let Some(source) = source {
        tokio::spawn(async move { source.close().await });
    }
}

/// A runtime whose threads have the stack that it takes to copy or drop the deepest statement. It
/// is for the callers of a session, whose statements run on other threads.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    Ok(builder.enable_all().thread_stack_size(STACK_BYTES).build()?)
}

fn open_store(path: &Path, access: StoreAccess) -> Result<Store> {
    match access {
        StoreAccess::Hold => Store::open(path),
        StoreAccess::HoldOrRead => Store::open(path).or_else(|error| match error.kind {
            ErrorKind::ObjectInUse => Store::open_read_only(path),
            _ => Err(error),
        }),
        StoreAccess::Read => Store::open_read_only(path),
    }
}

/// The saved sources. None is connected to, so the start does not depend on them.
fn load_sources(store: &Store, memory: MemoryBudget, reuses_files: bool) -> Result<Sources> {
    let recent_tables = reuses_files.then(Arc::default);
    let engines =
        concord_federation::Engines { memory, recent_tables, ..concord_adapters::engines() };
    let sources = Sources::new(engines);
    for (name, SavedSource { url, options }) in store.list()? {
        sources.insert(Source::new(SourceDefinition { name, url, options }, &sources.engines)?);
    }
    Ok(sources)
}

/// DataFusion's options, functions and rules, as every statement starts with them.
fn base_state(config: &EngineConfig) -> Result<SessionState> {
    let mut runtime = RuntimeEnvBuilder::new();
    let spool_bytes = config.spool_limit_bytes.unwrap_or(DEFAULT_SPOOL_BYTES);
    let spools = Pool::new("the rows that wait to be read", "--spool-limit", spool_bytes);
    let mut options = SessionConfig::new()
        .with_extension(Arc::new(SpoolSpace(spools)))
        .with_default_catalog_and_schema(DATABASE, VIEW_SCHEMA)
        // Fields carry their source's type, which the two plans do not pass on alike.
        .set_bool("datafusion.execution.skip_physical_aggregate_schema_check", true)
        .set_bool("datafusion.sql_parser.parse_float_as_decimal", true)
        .set_bool("datafusion.sql_parser.map_string_types_to_utf8view", false);
    if let Some(bytes) = config.memory_limit_bytes {
        let pool = TrackConsumersPool::new(GreedyMemoryPool::new(bytes), NonZeroUsize::MIN);
        runtime = runtime.with_memory_pool(Arc::new(pool));
        let reserve = options.options().execution.sort_spill_reservation_bytes.min(bytes / 16);
        options = options.with_sort_spill_reservation_bytes(reserve);
    }
    let builder = SessionStateBuilder::new()
        .with_config(options)
        .with_runtime_env(runtime.build_arc().map_err(from_datafusion)?);
    let mut state = concord_sql_compat::build_state(guard::install(builder));
    concord_udfs::register(&mut state);
    Ok(state)
}
