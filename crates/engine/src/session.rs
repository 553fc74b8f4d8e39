//! The state of one client's session: who it is, its settings, cursors and temporary views.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use arrow::datatypes::SchemaRef;
use concord_budget::{Pool, Reservation};
use concord_checks::Pair;
use concord_error::{Result, error};
use concord_federation::{RunContext, Source};
use concord_sql_compat::rewrites::session_functions::SessionInfo;
use parking_lot::{Mutex, MutexGuard};

use crate::engine::Engine;
use crate::limits::SESSION_MEMORY_BYTES;
use crate::outcome::Rows;
use crate::saved::{Role, User, View};
use crate::settings::Settings;

/// One client's session. A clone is the same session.
#[derive(Clone)]
pub struct Session {
    pub(crate) engine: Arc<Engine>,
    id: u32,
    user: Arc<str>,
    identity: Identity,
    state: Arc<Mutex<State>>,
    /// For its statements, when the memory that all sessions share is taken.
    private_memory: Arc<Pool>,
}

/// Where a session's rights come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Identity {
    /// The account that runs the process, which is also a client while no user is defined.
    Owner,
    InitScript,
    User,
}

/// What statements can change in a session.
#[derive(Default)]
pub(crate) struct State {
    pub settings: Settings,
    pub in_transaction: bool,
    /// The open transaction changed a saved object, which `ROLLBACK` does not undo.
    pub saved_in_transaction: bool,
    pub cursors: HashMap<String, Cursor>,
    pub temporary_views: BTreeMap<String, View>,
    pub temporary_pairs: Vec<Pair>,
}

/// Which views the names in a query can mean.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ViewScope {
    /// The session's temporary views, and the saved ones that those do not hide.
    Session,
    /// Inside a saved view, which has an admin's rights and means the same to every session.
    Saved,
}

impl ViewScope {
    /// The scope of the names in a view's text.
    pub fn inside(view: &View) -> Self {
        if view.temporary.is_some() { Self::Session } else { Self::Saved }
    }
}

/// A query whose rows are fetched piece by piece.
pub(crate) struct Cursor {
    pub with_hold: bool,
    pub schema: SchemaRef,
    pub run: Arc<RunContext>,
    /// `None` once a fetch has failed or been cut short, which may have lost rows.
    pub rows: Arc<tokio::sync::Mutex<Option<Rows>>>,
}

impl Session {
    pub(crate) fn new(engine: Arc<Engine>, user: &str, identity: Identity) -> Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let private_memory = Pool::new("the statement", "--memory-limit", SESSION_MEMORY_BYTES);
        Self { engine, id, user: user.into(), identity, state: Arc::default(), private_memory }
    }

    /// A new session of the same user, on a draft of the engine.
    pub(crate) fn in_draft(&self, draft: Arc<Engine>) -> Self {
        Self::new(draft, &self.user, self.identity)
    }

    /// Counts what is kept for the client, such as a prepared statement, against the memory limit.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let shared = self.engine.statement_memory.reserve(bytes);
        shared.or_else(|full| self.private_memory.reserve(bytes).map_err(|_| full))
    }

    /// How many bytes [`Self::reserve`] gives out to all sessions together.
    pub fn statement_memory_bytes(&self) -> usize {
        self.engine.statement_memory.limit_bytes()
    }

    /// The context for one statement. Its `cancel` stops that statement.
    pub fn new_run(&self) -> RunContext {
        let mut run = RunContext::new(self.role() == Ok(Role::Admin));
        run.job = self.engine.job.clone();
        run
    }

    /// The source that a name means.
    pub fn source(&self, name: &str) -> Result<Arc<Source>> {
        self.engine.sources.find(name)
    }

    /// Gives this session's checks some pairs besides the saved ones.
    pub fn set_temporary_pairs(&self, pairs: Vec<Pair>) {
        self.state().temporary_pairs = pairs;
    }

    /// The role as it is now, so that a change to a user reaches their open sessions.
    pub fn role(&self) -> Result<Role> {
        if self.identity != Identity::User {
            return Ok(Role::Admin);
        }
        let user = self.engine.store.get::<User>(&self.user)?;
        let dropped = || error!(PermissionDenied, "user \"{}\" has been dropped", self.user);
        user.map(|user| user.role).ok_or_else(dropped)
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn in_transaction(&self) -> bool {
        self.state().in_transaction
    }

    pub fn setting(&self, name: &str) -> Result<String> {
        self.state().settings.get(name)
    }

    /// Applies a setting that the client gave when it connected.
    pub fn start_with(&self, name: &str, value: &str) -> Result<()> {
        let settings = &mut self.state().settings;
        settings.set(name, Some(value), false)?;
        settings.keep_as_initial();
        Ok(())
    }

    /// Whether any cursor is open.
    pub fn has_cursors(&self) -> bool {
        !self.state().cursors.is_empty()
    }

    /// The columns of an open cursor.
    pub fn cursor_schema(&self, name: &str) -> Option<SchemaRef> {
        self.state().cursors.get(name).map(|cursor| cursor.schema.clone())
    }

    /// The view of just this name.
    pub(crate) fn view(&self, name: &str, scope: ViewScope) -> Result<Option<View>> {
        let temporary = self.state().temporary_views.get(name).cloned();
        match temporary {
            Some(view) if scope == ViewScope::Session => Ok(Some(view)),
            _ => self.engine.store.get(name),
        }
    }

    /// The names of the views in a scope, in order.
    pub(crate) fn view_names(&self, scope: ViewScope) -> Vec<String> {
        let mut names = self.engine.store.names::<View>();
        if scope == ViewScope::Session {
            names.extend(self.state().temporary_views.keys().cloned());
        }
        names.sort();
        names.dedup();
        names
    }

    pub(crate) fn is_init_script(&self) -> bool {
        self.identity == Identity::InitScript
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl SessionInfo for Session {
    fn id(&self) -> u32 {
        self.id
    }

    fn user(&self) -> &str {
        &self.user
    }

    fn setting(&self, name: &str) -> Result<String> {
        self.state().settings.get(name)
    }

    fn search_path(&self) -> Vec<String> {
        self.state().settings.search_path()
    }
}
