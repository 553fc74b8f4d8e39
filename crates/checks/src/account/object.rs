//! What became of a key, an index or another object of a table in its copy.

use concord_canon::Role;
use concord_report::Status;

/// One object, with how the target stands to the source in it.
#[derive(Debug, Clone)]
pub struct ObjectAccount {
    /// Such as `foreign key (customer_id) to customers (id)`.
    pub subject: String,
    pub fate: Fate,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    Kept,
    /// Both have it, but its SQL is in two languages and was not compared.
    Exists,
    /// The target has it, but its engine does not enforce such a thing.
    Declared,
    /// An index, where the target's engine has none.
    Needless,
    /// It is about a column that one side lacks, and that the options leave out.
    Ignored,
    /// Only the target has it, and it refuses no write.
    Added,
    /// Only the target has it, and it may refuse a write that the source takes.
    Restricts,
    Missing,
    /// The words complete "In the target, it …".
    Differs(String),
    /// A sequence that would give a value again, or else what may yet catch up. The words are as for `Differs`.
    Behind(String),
    /// A side does not show enough of it.
    Hidden(Role),
    /// A sequence that is right only if it has no values in its cache.
    MayBeBehind,
}

impl Fate {
    pub fn status(&self) -> Status {
        match self {
            Self::Kept | Self::Exists | Self::Declared | Self::Added => Status::Pass,
            Self::Needless | Self::Ignored => Status::Skipped,
            Self::Restricts | Self::Missing | Self::Differs(_) | Self::Behind(_) => Status::Fail,
            Self::Hidden(_) | Self::MayBeBehind => Status::Error,
        }
    }
}

impl ObjectAccount {
    pub fn summary(&self) -> String {
        let subject = &self.subject;
        match &self.fate {
            Fate::Kept => format!("Both sides have the {subject}."),
            Fate::Exists => format!("Both sides have the {subject}, each in its own SQL."),
            Fate::Declared => {
                format!("The target declares the {subject}, but does not enforce it.")
            }
            Fate::Needless => format!("The target's engine has no use for the {subject}."),
            Fate::Ignored => format!("The {subject} is on a column that is left out."),
            Fate::Added => format!("Only the target has the {subject}."),
            Fate::Restricts => {
                format!("Only the target has the {subject}, which may refuse writes.")
            }
            Fate::Missing => format!("The target lacks the {subject}."),
            Fate::Differs(how) | Fate::Behind(how) => {
                format!("In the target, the {subject} {how}.")
            }
            Fate::Hidden(role) => {
                format!(
                    "The {role} does not show this login enough of the {subject} to compare it."
                )
            }
            Fate::MayBeBehind => format!(
                "In the target, the {subject} may still have values in its cache that have been used."
            ),
        }
    }
}
