//! The one table of what a source can work out for us, and of what each answer discloses.
//!
//! An answer is *exact* if it is the very one that Concord would give from the rows. Plain SQL takes
//! only those, since they go straight to the user. A check also takes the others, because it reads
//! each answer again under its own rules.

use concord_canon::{ColumnType, Kind, Layout, Reading};
use concord_dialects::render::{Input, Rendered, row_text};
use concord_dialects::{Dialect, Hashing};

use super::Output;
use crate::Disclosure::{self, Summary, Value};

/// A whole number that is wide enough for a sum of digests.
const WIDE_INTEGER: Kind = Kind::Decimal { precision: Some(38), scale: Some(0) };

/// What one source can work out.
#[derive(Clone, Copy)]
pub struct Abilities<'a> {
    pub dialect: &'a dyn Dialect,
    /// `None` unless the engine can hash, and this server has passed the self-test.
    pub hashing: Option<&'a dyn Hashing>,
}

/// Something that a source can work out.
pub struct Pushed {
    pub output: Output,
    pub is_exact: bool,
}

/// What a source must group by so that no two different values of a column share a group.
pub struct Grouping {
    pub key: Output,
    /// Keeps apart long texts, of which the engine compares only the start.
    pub digest: Option<Output>,
    /// Equal values also always share a group.
    pub is_exact: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extreme {
    Min,
    Max,
}

impl Pushed {
    pub fn exact(self) -> Option<Output> {
        self.is_exact.then_some(self.output)
    }
}

impl Extreme {
    fn function(self) -> &'static str {
        match self {
            Self::Min => "MIN",
            Self::Max => "MAX",
        }
    }
}

impl<'a> Abilities<'a> {
    /// `may_hash` says that the server has passed the self-test.
    pub fn new(dialect: &'a dyn Dialect, may_hash: bool) -> Self {
        Self { dialect, hashing: dialect.hashing().filter(|_| may_hash) }
    }

    pub fn count_rows(self) -> Output {
        self.count("*")
    }

    pub fn count_where(self, condition: &str) -> Output {
        self.count(&format!("CASE WHEN {condition} THEN 1 END"))
    }

    /// `expression` must have one spelling for each value: a whole number, a date, a digest, or the
    /// key of an exact [`Grouping`].
    pub fn count_distinct(self, expression: &str) -> Output {
        self.count(&format!("DISTINCT {expression}"))
    }

    fn count(self, argument: &str) -> Output {
        Output::computed(self.dialect.count(argument), Kind::BIGINT, Summary)
    }

    /// A sum of floats is not exact: it depends on the order of the rows.
    pub fn sum(self, column: &Output) -> Option<Pushed> {
        let ty = enforced(column)?;
        let is_exact = ty.kind.is_exact_number();
        let kind = if is_exact { Kind::NUMERIC } else { Kind::DOUBLE };
        let sql = self.dialect.sum(&column.operand(self.dialect), ty);
        let output = Output::computed(sql, kind, Summary);
        ty.kind.is_number().then_some(Pushed { output, is_exact })
    }

    /// The sum of an expression that gives small whole numbers, such as lengths.
    pub fn sum_of_counts(self, expression: &str) -> Output {
        let sql = self.dialect.sum(expression, &ColumnType::new(Kind::BIGINT, ""));
        Output::computed(sql, WIDE_INTEGER, Summary)
    }

    /// The least or greatest of a number or a time. Engines differ on where NaN and 24:00 belong,
    /// so for floats and times of day it is not exact.
    pub fn extreme(self, which: Extreme, column: &Output) -> Option<Pushed> {
        let ty = enforced(column)?;
        let sql = self.dialect.extreme(which.function(), &column.operand(self.dialect), ty);
        let mut output = Output::computed(sql, ty.kind, Value);
        match ty.kind {
            Kind::Date | Kind::Time { .. } | Kind::Timestamp { .. } => {
                output.column.ty = ty.clone();
            }
            kind if kind.is_number() => {}
            _ => return None,
        }
        let is_exact = !matches!(ty.kind, Kind::Float { .. } | Kind::Time { .. });
        Some(Pushed { output, is_exact })
    }

    /// The least or greatest text by code point. `ty` is that of the column under the expression.
    pub fn text_extreme(self, which: Extreme, text: &str, ty: &ColumnType) -> Option<Output> {
        let sql = self.dialect.text_extreme(which.function(), text, ty)?;
        Some(Output::computed(sql, Kind::TEXT, Value))
    }

    /// The least or greatest key in the source's own order, of any type. It serves to plan work.
    pub fn key_extreme(self, which: Extreme, key: &Output) -> Output {
        let sql =
            self.dialect.extreme(which.function(), &key.operand(self.dialect), &key.column.ty);
        Output { sql, is_operand: true, discloses: Disclosure::Key, ..key.clone() }
    }

    pub fn group(self, column: &Output) -> Option<Grouping> {
        let ty = &column.column.ty;
        let operand = column.operand(self.dialect);
        let is_cut = !self.dialect.groups_text_exactly(ty);
        let mut grouping = Grouping { key: column.clone(), digest: None, is_exact: false };
        match ty.kind {
            Kind::Text { .. } | Kind::Json | Kind::Other => {
                let text = self.dialect.exact_text(&operand, ty)?;
                grouping.key = Output::computed(text, Kind::TEXT, Value);
                if is_cut {
                    let hashing = self.hashing?;
                    let digest = hashing.long_md5_text(&hashing.text(&operand, ty)?, ty)?;
                    grouping.digest = Some(Output::computed(digest, Kind::TEXT, Summary));
                }
            }
            Kind::Binary { length } if is_cut && length.is_none_or(|length| length > 255) => {
                return None;
            }
            _ => {}
        }
        // Engines group what is selected, which may be text: it must have one spelling a value.
        grouping.is_exact = !ty.loose
            && match ty.kind {
                Kind::Text { padded, .. } => !padded && !is_cut,
                Kind::Decimal { scale: None, .. } => false,
                Kind::Boolean | Kind::Date | Kind::Timestamp { zoned: false, .. } => true,
                kind => kind.is_exact_number(),
            };
        Some(grouping)
    }

    /// The canonical text of a row. `Err` is the position of a column that cannot be rendered.
    pub fn row_text(
        self,
        layout: &Layout,
        columns: &[(Output, Reading)],
    ) -> Result<Rendered, usize> {
        row_text(self.hashing.ok_or(0_usize)?, layout, &self.inputs(columns))
    }

    /// Columns as the renderers of `concord_dialects` take them.
    pub fn inputs(self, columns: &[(Output, Reading)]) -> Vec<Input<'_>> {
        let mut inputs = Vec::new();
        for (output, reading) in columns {
            let operand = output.operand(self.dialect);
            inputs.push(Input { operand, nullable: output.column.nullable, reading });
        }
        inputs
    }

    /// The digest of a row's canonical text.
    pub fn digest(self, text: &Rendered) -> Option<Pushed> {
        let output = Output::computed(self.hashing?.digest(&text.sql), Kind::BIGINT, Summary);
        Some(Pushed { output, is_exact: text.exact })
    }

    /// Which of `count` buckets a digest is in.
    pub fn bucket(self, digest: &Output, count: u64) -> Option<Output> {
        Some(Output::computed(self.hashing?.modulo(&digest.sql, count), Kind::BIGINT, Summary))
    }

    /// The exact sum of digests. It is NULL when there are no rows.
    pub fn checksum(self, digest: &Output) -> Option<Output> {
        let sum = self.hashing?.sum_digests(&digest.sql);
        Some(Output { is_checksum: true, ..Output::computed(sum, WIDE_INTEGER, Summary) })
    }
}

/// Whether a source's sum of the digests of one or more rows can be one. A dialect makes it negative
/// when a row fails to hash, and a source that masks a column gives 0 for any expression over it. By
/// chance, the sum is 0 once in 2^60.
pub fn is_sum_of_digests(sum: i128) -> bool {
    sum > 0
}

/// A column's type, if its source enforces it.
fn enforced(column: &Output) -> Option<&ColumnType> {
    Some(&column.column.ty).filter(|ty| !ty.loose)
}
