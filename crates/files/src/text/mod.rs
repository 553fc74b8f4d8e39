//! Files whose columns have no type: CSV and its kin, JSON, and workbooks.

mod cells;
mod decode;
mod delimited;
mod detect;
mod dialect;
mod header;
mod json;
mod layout;
mod observations;
mod row;
mod workbook;

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hasher};

use concord_canon::{ColumnType, Kind, Quirk};
use concord_connectors::BatchBuilder;
use concord_error::{Error, Result};

pub use self::dialect::Quoting;
pub use self::header::{HeaderOrigin, NULL_WORDS};
use self::row::Row;
pub use self::row::{Cell, Sort};
pub use self::workbook::{Book, BookKind};
use crate::spelling::{Given, Habits, Spelling, Tally};
use crate::{Sink, Stop, TextOptions};

/// How many rows tell the types of a table that is only to be described.
const ROWS_TO_DESCRIBE: u64 = 1000;

#[derive(Debug, Clone, Copy)]
pub struct Reach {
    /// The file is the whole table.
    pub is_alone: bool,
    /// Its first rows will do.
    pub describes_only: bool,
}

/// Takes a row, and says whether to go on.
type Visit<'a> = &'a mut dyn FnMut(&Row) -> Result<bool>;

trait Rows: Debug + Send + Sync {
    /// Into how many runs its rows are divided, each of which can be read by itself.
    fn segments(&self) -> usize {
        1
    }

    /// Gives the rows of data in one segment.
    fn read(&self, segment: usize, visit: Visit<'_>) -> Result<()>;
}

/// What only shows in the reading.
#[derive(Debug, Clone, Default)]
pub struct Remarks {
    pub blank_rows: u64,
    /// Some of those could be rows of NULLs.
    pub has_null_rows: bool,
    /// Unless it is UTF-8.
    pub encoding: Option<&'static str>,
}

/// A part of a file that is neither its table nor a plain title, and that no option leaves out:
/// remarks above the header, other sheets, or members beside the rows.
#[derive(Debug, Clone)]
pub struct Leftover {
    /// Is the same for the same content, within one process.
    pub digest: u64,
    /// Says what it is, and which option leaves it out.
    pub refusal: Error,
}

impl Leftover {
    fn new(content: &DefaultHasher, refusal: Error) -> Self {
        Self { digest: content.finish(), refusal }
    }
}

/// A file that has been read once, to its end.
#[derive(Debug)]
pub struct TextFile {
    pub names: Vec<String>,
    pub ty: ColumnType,
    pub survey: Survey,
    /// What was detected, beyond the usual.
    pub notes: Vec<String>,
    pub leftovers: Vec<Leftover>,
    pub header: HeaderOrigin,
    /// The cells of the header as they are written, if nothing shows that they are not data.
    pub unproven_header: Option<Vec<String>>,
    /// Semicolons go with decimal commas.
    pub has_semicolons: bool,
    /// It is delimited text.
    pub has_quoting: bool,
    /// Where no quoting was given, another that its writer may have meant.
    pub other_quoting: Option<Quoting>,
    /// For each column, the position of its cell in a row.
    positions: Vec<usize>,
    null_texts: Vec<String>,
    rows: Box<dyn Rows>,
}

/// What a pass over a file saw.
#[derive(Debug, Default)]
pub struct Survey {
    pub tallies: Vec<Tally>,
    pub habits: Habits,
    pub rows: u64,
    /// Those that are not NULL.
    cells_in_last_row: usize,
    pub remarks: Remarks,
}

struct Surveyor<'a> {
    survey: Survey,
    given: Vec<Given>,
    options: &'a TextOptions,
    reach: Reach,
    stop: &'a Stop,
}

impl<'a> Surveyor<'a> {
    fn new(options: &'a TextOptions, reach: Reach, stop: &'a Stop) -> Self {
        Self { survey: Survey::default(), given: Vec::new(), options, reach, stop }
    }

    /// Says whether to go on. `name` gives the name of the column at a position.
    fn add(&mut self, row: &Row, name: impl Fn(usize) -> String) -> Result<bool> {
        self.stop.check()?;
        for position in self.given.len()..row.width() {
            self.given.push(self.options.given(&name(position))?);
            self.survey.tallies.push(Tally::default());
        }
        let null_texts = self.options.null_texts();
        self.survey.cells_in_last_row = 0;
        for (index, (tally, given)) in self.survey.tallies.iter_mut().zip(&self.given).enumerate() {
            if let Some(cell) = row.value(index, null_texts) {
                tally.add(cell, row.line, *given);
                self.survey.cells_in_last_row += 1;
            }
        }
        self.survey.rows += 1;
        Ok(!self.reach.describes_only || self.survey.rows < ROWS_TO_DESCRIBE)
    }

    /// The survey has a tally for at least `columns` positions.
    fn finish(mut self, columns: usize, remarks: Remarks) -> Survey {
        self.survey.tallies.resize_with(columns.max(self.given.len()), Tally::default);
        Survey { habits: Habits::of(&self.survey.tallies), remarks, ..self.survey }
    }
}

/// The type of a column in which an empty cell is NULL.
pub fn untyped() -> ColumnType {
    ColumnType { empty_is_null: true, loose: true, ..ColumnType::new(Kind::TEXT, "text") }
}

/// The type of a column that has a mark for NULL, and so tells it from `''`.
fn untyped_with_null(name: &str) -> ColumnType {
    ColumnType { loose: true, quirk: Some(Quirk::JsonValue), ..ColumnType::new(Kind::TEXT, name) }
}

impl TextFile {
    fn new(
        names: Vec<String>,
        survey: Survey,
        rows: impl Rows + 'static,
        options: &TextOptions,
    ) -> Self {
        Self {
            positions: (0..names.len()).collect(),
            names,
            ty: untyped(),
            survey,
            notes: Vec::new(),
            leftovers: Vec::new(),
            header: HeaderOrigin::Given,
            unproven_header: None,
            has_semicolons: false,
            has_quoting: false,
            other_quoting: None,
            null_texts: options.null_texts().to_vec(),
            rows: Box::new(rows),
        }
    }

    /// Into how many runs its rows are divided, each of which can be read by itself.
    pub fn segments(&self) -> usize {
        self.rows.segments()
    }

    /// Some columns of one segment, each brought from its spelling to the standard one.
    pub fn read(
        &self,
        segment: usize,
        columns: &[(usize, Spelling)],
        sink: Sink<'_>,
    ) -> Result<()> {
        // A batch needs a column to count its rows by.
        let mut builder = BatchBuilder::new((0..columns.len().max(1)).map(|_| false));
        let mut send = |batch: Option<arrow::array::RecordBatch>| match batch {
            Some(batch) => sink(batch.columns()[..columns.len()].to_vec(), batch.num_rows()),
            None => Ok(()),
        };
        let mut scratch = String::new();
        self.rows.read(segment, &mut |row| {
            for (index, spelling) in columns {
                match row.value(self.positions[*index], &self.null_texts) {
                    Some(cell) => builder.push(Some(spelling.read(cell, &mut scratch).as_bytes())),
                    None => builder.push(None),
                }
            }
            if columns.is_empty() {
                builder.push(None);
            }
            send(builder.end_row()?).map(|()| true)
        })?;
        send(builder.finish()?)
    }
}
