//! Saves a draft of the objects, and does for each change what its statement does alone.

use concord_error::Result;
use concord_store::{Change, Store};

use crate::{Alert, Channel, Monitor, Monitors};

impl Monitors {
    /// Saves all the objects of a draft in one transaction.
    ///
    /// What a changed object must not inherit is forgotten first. So a crash in between costs a
    /// watermark or repeats an alert, and never hides a difference.
    pub fn commit(&self, draft: &Store) -> Result<()> {
        for Change { name, old, new } in self.store.changes_in::<Monitor>(draft)? {
            match old.zip(new) {
                Some((old, new)) if old.created_at == new.created_at => {
                    self.drop_stale_watermarks(&name, &new.checks)?;
                }
                _ => self.forget_monitor(&name)?,
            }
        }
        for Change { name, old, new } in self.store.changes_in::<Alert>(draft)? {
            if old.zip(new).is_none_or(|(old, new)| !new.watches_same_as(&old)) {
                self.store.forget_alert(&name)?;
            }
        }
        for Change { name, .. } in self.store.changes_in::<Channel>(draft)? {
            self.store.retry_now(&name)?;
        }
        self.store.commit(draft)?;
        self.wake.notify_one();
        Ok(())
    }
}
