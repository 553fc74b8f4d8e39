//! The unit of a repair: what is done about one row, or why nothing can be.

use std::fmt;

use arrow::datatypes::Field;

use super::references::Link;
use crate::functions::row::{Cells, ResultRow, result_row};
use crate::text::quoted_list;

result_row! {
    #[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
    pub struct RepairRow {
        kind: String,
        row_key: String,
        statement: Option<String>,
        /// Why there is no statement.
        reason: Option<String>,
        target_table: String,
        /// The statement that starts a transaction in the target's engine, if that has them.
        begin_statement: Option<String>,
    }
}

/// Statements run in this order unless a constraint needs another, so that a unique value is
/// freed before it is taken again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// These have no statement, and come first so that they are seen.
    Refusals,
    Deletes,
    Updates,
    Inserts,
    Sequences,
}

/// A row of the result, with what decides its place.
pub struct Step {
    pub row: RepairRow,
    pub phase: Phase,
    /// A statement that must run just before the row's.
    pub preamble: Option<&'static str>,
    pub links: Vec<Link>,
}

/// Why a row gets no statement.
#[derive(Debug, Clone)]
pub enum Refusal {
    CannotHold { column: String },
    CannotSearch { column: String },
    CannotSet { column: String },
    Required { columns: Vec<String> },
    Indistinct,
    MayBeOnlyCopy,
    TooManyToPair,
    Referenced { constraint: String, child: String },
    NoParent { constraint: String, parent: String },
    Taken { index: String },
    OutsideFilter,
    Late { subscription: String, state: &'static str },
    NoColumn { column: String },
    NoTable(String),
    RepairedTwice,
}

impl Step {
    pub fn new(kind: &str, row_key: String, phase: Phase, statement: String) -> Self {
        let statement = Some(statement + ";");
        let row = RepairRow { kind: kind.into(), row_key, statement, ..RepairRow::default() };
        Self { row, phase, preamble: None, links: Vec::new() }
    }

    pub fn refused(kind: &str, row_key: String, refusal: &Refusal) -> Self {
        let mut step = Self::new(kind, row_key, Phase::Refusals, String::new());
        step.refuse(refusal);
        step
    }

    /// Takes its statement away.
    pub fn refuse(&mut self, refusal: &Refusal) {
        self.row.statement = None;
        self.row.reason = Some(refusal.to_string());
        self.phase = Phase::Refusals;
        self.preamble = None;
        self.links.clear();
    }
}

impl ResultRow for Step {
    fn columns() -> Vec<Field> {
        RepairRow::columns()
    }

    fn into_cells(self) -> Cells {
        self.row.into_cells()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CannotHold { column } => {
                write!(f, "column \"{column}\" cannot hold the source's value")
            }
            Self::CannotSearch { column } => {
                write!(f, "no condition can find the row by its value in column \"{column}\"")
            }
            Self::CannotSet { column } => {
                write!(f, "the database generates column \"{column}\", or lets no statement set it")
            }
            Self::Required { columns } => {
                write!(f, "no value is compared for {}, which must have one", quoted_list(columns))
            }
            Self::Indistinct => f.write_str("no statement can tell the row from its duplicates"),
            Self::MayBeOnlyCopy => {
                f.write_str("it may be the copy of a missing row that cannot be inserted")
            }
            Self::TooManyToPair => f.write_str(
                "too many rows differ to tell a changed row from an extra one without a key",
            ),
            Self::Referenced { constraint, child } => {
                write!(f, "rows of {child} refer to it, by constraint \"{constraint}\"")
            }
            Self::NoParent { constraint, parent } => {
                write!(
                    f,
                    "{parent} lacks the row that it refers to, by constraint \"{constraint}\""
                )
            }
            Self::Taken { index } => {
                write!(
                    f,
                    "another row of the target holds its value in the unique index \"{index}\""
                )
            }
            Self::OutsideFilter => f.write_str("the source has its key, outside the filter"),
            Self::Late { subscription, state } => {
                write!(f, "it may only be late: subscription \"{subscription}\" is {state}")
            }
            Self::NoColumn { column } => write!(f, "the target has no column for \"{column}\""),
            Self::NoTable(why) => f.write_str(why),
            Self::RepairedTwice => f.write_str("another pair has the same target table"),
        }
    }
}
