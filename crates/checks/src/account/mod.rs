//! What a check found, and the verdict that follows from it.
//!
//! A function only gives an [`Account`]. Its status is decided here and its summary is worded here,
//! the same way for every function. Where unsettled rows could decide the status, it is `error`.

mod buckets;
mod object;
mod summary;
mod threshold;
mod verdict;

use concord_canon::{PerSide, Role, SOURCE};
use concord_error::{Error, ErrorKind};
use concord_report::{RowAccount, Status};

pub use self::buckets::BucketCounts;
pub use self::object::{Fate, ObjectAccount};
pub use self::threshold::Threshold;
pub use self::verdict::Verdict;
use crate::note::LinkProblem;
use crate::options::{FailOrSkip, INVALID_PAIRS, Options, UNMATCHED_TABLES};
use crate::stats::FigurePair;

/// What became of the rows, the column or the table that one verdict is about.
#[derive(Debug, Clone)]
pub enum Account {
    /// Rows that were compared one by one.
    Rows(RowAccount, BucketCounts, Terms),
    /// Each side's rows, and by how many they are apart once excused rows are set aside.
    RowCount {
        rows: PerSide<u64>,
        apart: u64,
        /// How much further apart they may be, for rows that are unsettled.
        doubt: u64,
    },
    /// A rule of `reconcile_rules`, with the rows that it was tried on and those that failed it.
    Rule {
        text: String,
        checked: u64,
        failed: u64,
        source_rows: u64,
    },
    /// `subject` is such as "sum of amount".
    Figure {
        subject: String,
        figures: Box<FigurePair>,
    },
    /// A figure that `egress = 'hashes'` keeps from being read.
    WithheldFigure,
    ColumnValues {
        name: String,
        class: ColumnClass,
    },
    ColumnTypes {
        name: String,
        types: PerSide<String>,
        are_alike: bool,
    },
    /// A column that one side lacks.
    LoneColumn {
        name: String,
        lacking: Role,
    },
    /// A table that one side lacks.
    LoneTable {
        name: String,
        lacking: Role,
    },
    /// A key, an index or another part of a table's structure.
    Object(ObjectAccount),
    /// Two tables that have nothing but their columns.
    NoObjects,
    /// A link that has applied the source's changes up to a position.
    Replicated {
        link: String,
        position: String,
    },
    BrokenLink(LinkProblem),
    NotReplicated,
    /// A table that `ignore_tables` leaves out.
    IgnoredTable,
    DisabledPair(String),
    /// Two tables that could not be set up for a check.
    InvalidPair(Error),
    /// A check that ended in an error.
    Failed(Error),
    /// Many verdicts as one. Each is about one `noun`, such as a column.
    Parts {
        noun: &'static str,
        parts: Vec<Verdict>,
    },
}

/// The terms on which rows were compared.
#[derive(Debug, Clone, Default)]
pub struct Terms {
    /// Some rows, columns or differences were left out of the comparison, and are in no count.
    pub leaves_out: bool,
    /// Both sides are the same table, which cannot differ from itself.
    pub is_one_table: bool,
    /// Each column that has a tolerance, such as "amount within 0.01".
    pub tolerances: Vec<String>,
}

/// How the values of one column compare.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnClass {
    Equal,
    /// Equal under a rule that overlooks some differences.
    Tolerated,
    Different,
    /// The sides have different numbers of rows.
    DifferentRowCounts,
    /// Its hashes differ, and its rule could not be applied.
    Unsettled,
}

impl Terms {
    /// Whether the account of a comparison on these terms shows that both sides hold the same rows.
    pub fn prove_identical(&self, rows: &RowAccount) -> bool {
        let [source_rows, _] = rows.rows;
        !self.leaves_out
            && !self.is_one_table
            && *rows == RowAccount { rows: [source_rows; 2], ..RowAccount::default() }
    }
}

impl ColumnClass {
    fn matches(self) -> bool {
        matches!(self, Self::Equal | Self::Tolerated)
    }
}

impl Account {
    fn status(&self, options: &Options) -> Status {
        let threshold = Threshold::new(options);
        let decided = |passes| if passes { Status::Pass } else { Status::Fail };
        let unless_skipped = |choice, status| {
            if choice == Some(FailOrSkip::Skip) { Status::Skipped } else { status }
        };
        // Each unsettled row may be a difference or not. The verdict must hold either way.
        let either_way = |certain: u64, unsettled: u64, source_rows| {
            let passes = |count| threshold.passes_count(count, source_rows);
            match (certain..=certain + unsettled).all(|count| passes(count) == passes(certain)) {
                true => decided(passes(certain)),
                false => Status::Error,
            }
        };
        match self {
            Self::Rows(rows, ..) => {
                either_way(rows.differences(), rows.unsettled, rows.rows[SOURCE])
            }
            Self::RowCount { rows, apart, doubt } => either_way(*apart, *doubt, rows[SOURCE]),
            Self::Rule { failed, source_rows, .. } => {
                decided(threshold.passes_count(*failed, *source_rows))
            }
            Self::Figure { figures, .. } => {
                let distance = figures.distance.as_ref();
                decided(distance.is_some_and(|distance| threshold.passes(distance, &figures.base)))
            }
            Self::ColumnValues { class: ColumnClass::Unsettled, .. } | Self::Failed(_) => {
                Status::Error
            }
            Self::ColumnValues { class, .. } => decided(class.matches()),
            Self::ColumnTypes { are_alike, .. } => decided(*are_alike),
            // As in a content check, a column that only the target has loses nothing.
            Self::LoneColumn { lacking, .. } => decided(*lacking == Role::Source),
            Self::LoneTable { .. } => unless_skipped(options.get(UNMATCHED_TABLES), Status::Fail),
            Self::InvalidPair(error) => match error.kind {
                // A source that is down says nothing against the pair.
                ErrorKind::Connection | ErrorKind::Timeout | ErrorKind::Authentication => {
                    Status::Error
                }
                _ => unless_skipped(options.get(INVALID_PAIRS), Status::Error),
            },
            Self::Object(object) => object.fate.status(),
            Self::NoObjects | Self::Replicated { .. } => Status::Pass,
            Self::BrokenLink(LinkProblem::OtherSource { .. } | LinkProblem::OneTable) => {
                Status::Error
            }
            Self::BrokenLink(_) => Status::Fail,
            Self::NotReplicated => Status::Skipped,
            Self::WithheldFigure | Self::IgnoredTable | Self::DisabledPair(_) => Status::Skipped,
            Self::Parts { parts, .. } => {
                parts.iter().map(Verdict::status).max().unwrap_or(Status::Error)
            }
        }
    }

    /// The column `differences`. `None` where nothing was compared.
    pub fn differences(&self) -> Option<u64> {
        match self {
            Self::Rows(rows, ..) => Some(rows.differences()),
            Self::RowCount { apart: count, .. } | Self::Rule { failed: count, .. } => Some(*count),
            Self::Figure { figures, .. } => Some(figures.differences()),
            Self::ColumnValues { class, .. } => Some((!class.matches()).into()),
            Self::ColumnTypes { are_alike, .. } => Some((!are_alike).into()),
            Self::LoneColumn { lacking, .. } => Some((*lacking == Role::Target).into()),
            Self::Parts { parts, .. } => {
                Some(parts.iter().filter(|part| part.is_bad()).count() as u64)
            }
            Self::Object(object) => match object.fate.status() {
                Status::Pass => Some(0),
                Status::Fail => Some(1),
                Status::Skipped | Status::Error => None,
            },
            Self::NoObjects => Some(0),
            Self::WithheldFigure
            | Self::Replicated { .. }
            | Self::BrokenLink(_)
            | Self::NotReplicated
            | Self::LoneTable { .. }
            | Self::IgnoredTable
            | Self::DisabledPair(_)
            | Self::InvalidPair(_)
            | Self::Failed(_) => None,
        }
    }
}
