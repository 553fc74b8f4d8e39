//! What may leave a source.
//!
//! Invariant: every query passes [`Source::allow`] in [`crate::Lease::run`]. Callers ask it sooner
//! only to say what needed the values, or to choose another way.

use concord_error::{Result, error};
use serde::{Deserialize, Serialize};

use super::Source;

/// The source option `egress`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Egress {
    Values,
    /// Only counts, sums and digests are ever fetched.
    Hashes,
}

/// How much a column of a query tells of the data, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Disclosure {
    /// A count, a sum or a digest.
    Summary,
    /// A value that Concord hashes or adds up, and then drops.
    Input,
    /// A value of a key.
    Key,
    /// Any other value.
    Value,
}

impl Source {
    /// Refuses `what`, such as "this query", if it would disclose more than `egress` lets out.
    pub fn allow(&self, discloses: Disclosure, what: &str) -> Result<()> {
        let is_allowed = match (self.egress, discloses) {
            (Egress::Values, _) | (_, Disclosure::Summary) => true,
            // An embedded engine runs in this process, so its rows go nowhere.
            (Egress::Hashes, Disclosure::Input) => self.is_embedded(),
            (Egress::Hashes, Disclosure::Key | Disclosure::Value) => false,
        };
        if is_allowed {
            return Ok(());
        }
        let name = self.name();
        Err(error!(
            PermissionDenied,
            "{what} needs values, but source \"{name}\" has egress = 'hashes'"
        )
        .with_detail("Only counts, sums and digests may be fetched from it."))
    }
}
