//! Files whose columns have no type: CSV and its kin, JSON, and workbooks.

mod decode;
mod delimited;
mod dialect;
mod header;
mod json;
mod row;
mod workbook;

use std::fmt::Debug;
use std::sync::OnceLock;

use concord_canon::{ColumnType, Kind};
use concord_connectors::BatchBuilder;
use concord_error::Result;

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
    /// Gives the rows of data, each with a cell for every column.
    fn read(&self, visit: Visit<'_>) -> Result<Remarks>;
}

/// What only shows in the reading.
#[derive(Debug, Clone, Default)]
pub struct Remarks {
    pub blank_rows: u64,
    /// Unless it is UTF-8.
    pub encoding: Option<&'static str>,
}

#[derive(Debug)]
pub struct TextFile {
    pub names: Vec<String>,
    pub ty: ColumnType,
    /// What was detected, beyond the usual.
    pub notes: Vec<String>,
    /// Semicolons go with decimal commas.
    pub has_semicolons: bool,
    options: TextOptions,
    rows: Box<dyn Rows>,
    survey: OnceLock<Survey>,
}

/// What a pass over a file saw.
#[derive(Debug, Default)]
pub struct Survey {
    pub tallies: Vec<Tally>,
    pub habits: Habits,
    pub rows: u64,
    pub remarks: Remarks,
}

struct Surveyor<'a> {
    survey: Survey,
    given: Vec<Given>,
    options: &'a TextOptions,
    describes_only: bool,
    stop: &'a Stop,
}

impl<'a> Surveyor<'a> {
    fn new(options: &'a TextOptions, describes_only: bool, stop: &'a Stop) -> Self {
        Self { survey: Survey::default(), given: Vec::new(), options, describes_only, stop }
    }

    /// `names` may have grown since the last row.
    fn add(&mut self, row: &Row, names: &[String]) -> Result<bool> {
        self.stop.check()?;
        for name in &names[self.given.len()..] {
            self.given.push(self.options.given(name)?);
            self.survey.tallies.push(Tally::default());
        }
        let null_texts = self.options.null_texts();
        for (index, (tally, given)) in self.survey.tallies.iter_mut().zip(&self.given).enumerate() {
            if let Some(cell) = row.value(index, null_texts) {
                tally.add(cell, row.line, *given);
            }
        }
        self.survey.rows += 1;
        Ok(!self.describes_only || self.survey.rows < ROWS_TO_DESCRIBE)
    }

    fn finish(mut self, columns: usize, remarks: Remarks) -> Survey {
        self.survey.tallies.resize_with(columns, Tally::default);
        Survey { habits: Habits::of(&self.survey.tallies), remarks, ..self.survey }
    }
}

/// The type of a column in which an empty cell is NULL.
pub fn untyped() -> ColumnType {
    ColumnType { empty_is_null: true, loose: true, ..ColumnType::new(Kind::TEXT, "text") }
}

impl TextFile {
    fn new(names: Vec<String>, rows: impl Rows + 'static, options: &TextOptions) -> Self {
        Self {
            names,
            ty: untyped(),
            notes: Vec::new(),
            has_semicolons: false,
            options: options.clone(),
            rows: Box::new(rows),
            survey: OnceLock::new(),
        }
    }

    pub fn surveyed(&self) -> Option<&Survey> {
        self.survey.get()
    }

    pub fn survey(&self, describes_only: bool, stop: &Stop) -> Result<()> {
        if self.survey.get().is_none() {
            let mut surveyor = Surveyor::new(&self.options, describes_only, stop);
            let remarks = self.rows.read(&mut |row| surveyor.add(row, &self.names))?;
            self.survey.get_or_init(|| surveyor.finish(self.names.len(), remarks));
        }
        Ok(())
    }

    /// The columns at these positions, each brought from its spelling to the standard one.
    pub fn read(&self, columns: &[(usize, Spelling)], sink: Sink<'_>) -> Result<()> {
        // A batch needs a column to count its rows by.
        let mut builder = BatchBuilder::new((0..columns.len().max(1)).map(|_| false));
        let mut send = |batch: Option<arrow::array::RecordBatch>| match batch {
            Some(batch) => sink(batch.columns()[..columns.len()].to_vec(), batch.num_rows()),
            None => Ok(()),
        };
        let (null_texts, mut scratch) = (self.options.null_texts(), String::new());
        self.rows.read(&mut |row| {
            for (index, spelling) in columns {
                match row.value(*index, null_texts) {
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
