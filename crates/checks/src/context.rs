//! What a running check can reach.

use std::sync::{Arc, Weak};
use std::time::Duration;

use concord_error::{Error, error};
use concord_federation::{QueryLog, RunContext};
use concord_report::Evidence;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;
use parking_lot::Mutex;

use crate::Resolver;
use crate::options::Options;

pub const SORT_MEMORY_BYTES: usize = 16 << 20;
const LEAST_SORT_MEMORY_BYTES: usize = 64 << 10;

pub struct Context {
    pub resolver: Arc<dyn Resolver>,
    pub run: Arc<RunContext>,
    pub state: Arc<SessionState>,
    pub log: QueryLog,
    pub may_read_files: bool,
    /// Set under `EXPLAIN`: every read is written down here and comes back empty.
    pub rehearsal: Option<Mutex<Vec<String>>>,
    /// The sides of the reads that are under way.
    pub reads: Mutex<Vec<Weak<str>>>,
}

/// One call of a function, with a saved pair's sides and options filled in.
pub struct Call {
    pub cx: Arc<Context>,
    /// Several names are shards.
    pub sides: Vec<Vec<String>>,
    pub options: Options,
}

impl Context {
    /// Writes down a read instead of making it, if this is a rehearsal.
    pub fn rehearses(&self, read: impl FnOnce() -> String) -> bool {
        self.rehearsal.as_ref().map(|reads| reads.lock().push(read())).is_some()
    }

    /// Lists a read of a side for as long as the result is held.
    pub fn reading(&self, side: String) -> Arc<str> {
        let (read, mut reads) = (Arc::from(side), self.reads.lock());
        reads.retain(|earlier| earlier.strong_count() > 0);
        reads.push(Arc::downgrade(&read));
        read
    }

    /// Names the sides that the check was waiting for.
    pub fn timed_out(&self, limit: Duration) -> Error {
        let mut sides: Vec<_> = self.reads.lock().iter().filter_map(Weak::upgrade).collect();
        sides.sort();
        sides.dedup();
        let limit = humantime::format_duration(limit);
        let error = error!(Timeout, "the check's timeout of {limit} was reached")
            .with_detail(format!("It was {}.", self.run.progress.read().0));
        if sides.is_empty() { error } else { error.within(sides.join(" and ")) }
    }

    pub fn record(&self, evidence: Evidence) {
        if self.rehearsal.is_none() {
            self.run.record(evidence);
        }
    }

    pub fn notice(&self, text: impl Into<String>) {
        if self.rehearsal.is_none() {
            self.run.notice(text);
        }
    }

    /// What one sort may hold before it spills. A check has a few at a time, and a few checks run
    /// side by side.
    pub fn sort_memory_bytes(&self) -> usize {
        match self.state.runtime_env().memory_pool.memory_limit() {
            MemoryLimit::Finite(bytes) => {
                (bytes / 32).clamp(LEAST_SORT_MEMORY_BYTES, SORT_MEMORY_BYTES)
            }
            _ => SORT_MEMORY_BYTES,
        }
    }
}
