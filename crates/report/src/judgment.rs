//! What the judge says of a statement, and of each of its rows.

use std::collections::BTreeMap;

use concord_error::Error;

use crate::{Evidence, Status};

/// The cells of a row that are not NULL, as text, by column.
pub type Record = BTreeMap<String, String>;

/// Whether a statement passed, and why.
#[derive(Debug, Clone)]
pub struct Judgment {
    /// The status of the whole statement. It is no better than that of any of its rows.
    pub status: Status,
    pub reason: Reason,
    /// What the statement's checks saw, one for each check of each pair of tables.
    pub evidence: Vec<Evidence>,
    /// The views whose rows a check of many tables did not compare, since nobody asked for them.
    pub views_left_out: Vec<String>,
}

/// Why a statement has its status.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reason {
    /// It has no `status` column, reads no differences and asserts nothing.
    NotACheck,
    /// Each of its rows has a status, and the worst decides.
    Statuses,
    /// It gave no row that could have a status or be asserted of.
    NoRows,
    /// It names a function that lists differences, but ended before that had compared the tables.
    NotCompared,
    NoDifferences,
    /// It gave so many rows of differences.
    Differences(u64),
    AssertionHolds,
    /// An assertion did not hold, `max_diffs` cut short what would have passed, or the statement
    /// failed.
    Error(Error),
}

/// What one row of a statement's result counts as.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RowOutcome {
    /// A check with this status.
    Check(Status),
    /// A check whose `status` cell holds no status. It counts as this error.
    UnknownStatus(Error),
    /// A difference, if the judgment's reason turns out to be [`Reason::Differences`]. Until the
    /// statement ends, it may as well be a `count(*)` of 0.
    Difference,
}

impl Judgment {
    /// The judgment of work that an error ended before any check had run.
    pub fn from_error(error: Error) -> Self {
        let status = Status::from_error(&error);
        Self {
            status,
            reason: Reason::Error(error),
            evidence: Vec::new(),
            views_left_out: Vec::new(),
        }
    }
}
