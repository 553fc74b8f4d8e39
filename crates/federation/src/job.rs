//! Work that a later process may resume: a command, or a run of a monitor.

use std::collections::HashMap;

use parking_lot::Mutex;

/// Its checks record the ranges that they finish under its name, each with its scope.
#[derive(Debug)]
pub struct Job {
    pub name: String,
    /// It goes on from what an earlier job of this name has left.
    resumes: bool,
    /// The user vouches that no row was updated since that job, where a side cannot show it.
    pub assumes_no_updates: bool,
    /// The scopes of the checks that have begun, and whether each has ended.
    scopes: Mutex<HashMap<String, bool>>,
}

impl Job {
    pub fn new(name: impl Into<String>, resumes: bool) -> Self {
        Self { name: name.into(), resumes, assumes_no_updates: false, scopes: Mutex::default() }
    }

    /// Notes that a check begins, and says whether it is to use the ranges that are recorded. A
    /// check that a script makes twice is made twice.
    pub fn begin(&self, scope: &str) -> bool {
        self.scopes.lock().insert(scope.into(), false) != Some(true) && self.resumes
    }

    pub fn end(&self, scope: &str) {
        self.scopes.lock().insert(scope.into(), true);
    }

    /// The scopes of its checks, if all of them have ended.
    pub fn finished_scopes(&self) -> Option<Vec<String>> {
        let scopes = self.scopes.lock();
        scopes.values().all(|has_ended| *has_ended).then(|| scopes.keys().cloned().collect())
    }
}
