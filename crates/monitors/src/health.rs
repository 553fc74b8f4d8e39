//! Tells whether the monitors can do their work, from what is in memory.

use chrono::TimeDelta;
use concord_error::Error;

use crate::Monitors;

/// A monitor is overdue when its run has not been started this long after its time.
pub const MAX_DELAY: TimeDelta = TimeDelta::seconds(5);

/// What keeps the monitors from doing their work.
pub struct Health {
    /// Why the store cannot be written.
    pub store_failure: Option<Error>,
    /// The monitors whose scheduled runs have not been started, by name.
    pub overdue_monitors: Vec<String>,
}

impl Monitors {
    /// It asks nothing of the scheduler or the store's file, so it answers when those are stuck.
    pub fn health(&self) -> Health {
        let late = self.now() - MAX_DELAY;
        let due_times = self.due_times.lock();
        let overdue = due_times.iter().filter(|(_, due_at)| **due_at < late);
        Health {
            store_failure: self.store.write_failure(),
            overdue_monitors: overdue.map(|(name, _)| name.clone()).collect(),
        }
    }
}
