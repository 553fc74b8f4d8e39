//! What would make an application's writes to a table fail or go unchecked, whatever its structure.
//! It is read from settings: no write is tried.

/// A state of the server, the database or a role that has to end before the application writes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WriteBarrier {
    /// Completes "the target …".
    pub fault: &'static str,
    /// An order to the user, such as "promote the standby".
    pub remedy: String,
    /// A replica is meant to have it for as long as it follows its source.
    pub ends_with_promotion: bool,
}

impl WriteBarrier {
    pub(crate) fn read_only(remedy: impl Into<String>) -> Self {
        Self { fault: "is read-only", remedy: remedy.into(), ends_with_promotion: false }
    }

    /// A loader's setting that has been left behind.
    pub(crate) fn unchecked(remedy: impl Into<String>) -> Self {
        Self { fault: "does not enforce its foreign keys", ..Self::read_only(remedy) }
    }

    pub(crate) fn until_promotion(self) -> Self {
        Self { ends_with_promotion: true, ..self }
    }
}
