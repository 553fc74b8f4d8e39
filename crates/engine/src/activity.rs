//! The list of the queries that are under way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use concord_federation::RunContext;
use parking_lot::Mutex;

const MAX_QUERY_CHARS: usize = 2_000;

/// The queries under way.
#[derive(Clone, Default)]
pub struct Activity(Arc<Mutex<BTreeMap<u64, Query>>>);

/// One query, with the context that tells its progress.
#[derive(Clone)]
pub struct Query {
    pub owner: Owner,
    pub text: String,
    pub run: Arc<RunContext>,
}

/// Who started a query: a user, or the run of this number.
#[derive(Clone, PartialEq)]
pub enum Owner {
    User(String),
    Run(i64),
}

/// Keeps a query in the list until it is dropped.
pub struct Listed {
    activity: Activity,
    id: u64,
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.activity.0.lock().remove(&self.id);
    }
}

impl Activity {
    /// Lists a user's query. Those of runs are listed with their runs.
    pub fn enter(&self, user: &str, query: &str, run: &Arc<RunContext>) -> Option<Listed> {
        let is_listed = self.0.lock().values().any(|query| Arc::ptr_eq(&query.run, run));
        (run.watermarks.is_none() && !is_listed)
            .then(|| self.insert(Owner::User(user.into()), query, run))
    }

    /// Lists the query that a run is at.
    pub fn enter_check(&self, run_id: i64, query: &str, run: &Arc<RunContext>) -> Listed {
        self.insert(Owner::Run(run_id), query, run)
    }

    /// The context of a run's current query.
    pub fn context_of(&self, run_id: i64) -> Option<Arc<RunContext>> {
        let queries = self.0.lock();
        queries
            .values()
            .find(|query| query.owner == Owner::Run(run_id))
            .map(|query| query.run.clone())
    }

    /// The queries, oldest first.
    pub fn queries(&self) -> Vec<Query> {
        self.0.lock().values().cloned().collect()
    }

    fn insert(&self, owner: Owner, text: &str, run: &Arc<RunContext>) -> Listed {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let text = text.chars().take(MAX_QUERY_CHARS).collect();
        self.0.lock().insert(id, Query { owner, text, run: run.clone() });
        Listed { activity: self.clone(), id }
    }
}
