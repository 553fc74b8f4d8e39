//! Saves several statements all or nothing.
//!
//! They run on a draft of the engine, whose objects then replace the real ones in one transaction.
//! Invariant: no session sees some of their changes without the others, nor does a crash leave that.

use std::sync::Arc;

use concord_error::{Result, error};

use crate::engine::{Engine, retire};
use crate::session::Session;
use crate::statement::{Kind, Statement};

/// What becomes of statements that all succeed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Saving {
    Commit,
    /// They are only tried: a source is connected to and a check is planned, but nothing is saved.
    DryRun,
}

impl Session {
    /// Runs statements that make, change or drop saved objects, and gives their notices.
    pub async fn save_all(&self, statements: &[Statement], saving: Saving) -> Result<Vec<String>> {
        self.begin_admin_command()?;
        for statement in statements {
            if !matches!(&statement.kind, Kind::Command(command) if command.fits_draft()) {
                let error = error!(Unsupported, "only definitions can be saved together");
                return Err(
                    error.with_detail(format!("This is none: {:.80}", statement.printable_text()))
                );
            }
        }
        let _definitions = match saving {
            Saving::Commit => Some(self.engine.definitions.lock().await),
            Saving::DryRun => None,
        };
        let draft = self.engine.draft()?;
        let session = self.in_draft(draft.clone());
        let mut notices = Vec::new();
        for statement in statements {
            let run = Arc::new(session.new_run());
            session.execute(statement, run.clone()).await?;
            notices.extend(run.take_notices());
        }
        if saving == Saving::Commit {
            self.engine.commit(&draft)?;
        }
        Ok(notices)
    }
}

impl Engine {
    fn commit(&self, draft: &Self) -> Result<()> {
        self.monitors.commit(&draft.store)?;
        for source in draft.sources.all() {
            let replaced = self.sources.insert(source.clone());
            retire(replaced.filter(|old| !Arc::ptr_eq(old, &source)));
        }
        for source in self.sources.all() {
            if draft.sources.get(source.name()).is_none() {
                retire(self.sources.remove(source.name()));
            }
        }
        Ok(())
    }
}
