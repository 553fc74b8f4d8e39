//! Finds out how a statement tells whether it passed.

use arrow::datatypes::Schema;
use concord_error::{Result, error};

use crate::plan::Calls;

/// The way in which a statement tells whether it passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Each row is a check, and has its status in the column at this position.
    StatusColumn(usize),
    /// Any row is a difference.
    Differences,
    /// It raises an error if `recon_assert` finds a fault.
    Assertion,
    NotACheck,
}

impl Form {
    /// The form of a statement with these result columns and calls.
    ///
    /// `evaluates_assertions` is false when the plan has dropped a view's assertion. That then
    /// proves nothing, and no longer stands between the differences and the result.
    pub fn new(columns: &Schema, calls: &Calls, evaluates_assertions: bool) -> Result<Self> {
        let positions = 0..columns.fields().len();
        let is_status = |at: &usize| columns.field(*at).name().eq_ignore_ascii_case("status");
        let asserts = calls.asserts() && evaluates_assertions;
        match positions.filter(is_status).collect::<Vec<_>>()[..] {
            [position] => Ok(Self::StatusColumn(position)),
            [] if asserts && !calls.reads_unasserted_differences => Ok(Self::Assertion),
            [] if calls.reads_differences => Ok(Self::Differences),
            [] => Ok(Self::NotACheck),
            _ => Err(error!(Ambiguous, "the query has more than one \"status\" column")),
        }
    }
}
