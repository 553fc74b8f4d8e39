//! Reads a file's rows again, as columns: all of them, or those at some offsets.

use std::ops::Range;

use arrow::array::RecordBatch;
use concord_connectors::BatchBuilder;
use concord_error::Result;
use serde::{Deserialize, Serialize};

use super::decode::Decoded;
use super::delimited::Delimited;
use super::digest::Digested;
use super::json::Json;
use super::marks::MarkBuilder;
use super::pieces::Segment;
use super::row::Cell;
use super::{Parsed, VisitParsed};
use crate::Sink;
use crate::spelling::Spelling;
use crate::store::Object;

/// How a file's text is split into rows and cells, as its first pass found.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Grammar {
    Delimited(Box<Delimited>),
    Json(Box<Json>),
}

/// Some of a file's rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Stretch {
    WholeFile,
    Segment(Segment),
    /// The rows at these offsets, in order. They are read as one text, so they have no marks.
    Picked(Vec<Range<u64>>),
}

/// The columns that are made of a file's rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Projection {
    /// The position of each one's cell in a row, and how it is spelled there.
    pub cells: Vec<(usize, Spelling)>,
    pub null_texts: Vec<String>,
}

/// Asks for a last column of marks.
#[derive(Debug, Clone, Copy)]
pub struct Marking<'a> {
    /// As for [`MarkBuilder`].
    pub base: u64,
    pub digested: Option<&'a Digested>,
}

impl Grammar {
    pub fn read(&self, object: &Object, stretch: &Stretch, visit: VisitParsed<'_>) -> Result<()> {
        let text = match stretch {
            Stretch::WholeFile => None,
            Stretch::Segment(Segment { offsets, line }) => {
                Some(Decoded::resume(object, offsets.clone(), *line))
            }
            Stretch::Picked(offsets) => Some(Decoded::gather(object, offsets.clone())),
        };
        match self {
            Self::Delimited(delimited) => delimited.read(object, text, visit),
            Self::Json(json) => json.read(object, text, visit),
        }
    }
}

impl Projection {
    /// Gives `sink` the columns of the rows that `read` visits, each in the standard spelling.
    pub fn run(
        &self,
        marking: Option<Marking<'_>>,
        read: impl FnOnce(VisitParsed<'_>) -> Result<()>,
        sink: Sink<'_>,
    ) -> Result<()> {
        let mut output = Output {
            projection: self,
            // A batch needs a column to count its rows by.
            builder: BatchBuilder::new((0..self.cells.len().max(1)).map(|_| false)),
            marks: marking.map(|marking| MarkBuilder::new(marking.base, 0)),
            respelled: String::new(),
            sink,
        };
        let digested = marking.and_then(|marking| marking.digested);
        let mut unescaped = String::new();
        read(&mut |parsed| {
            match parsed {
                Parsed::Row { row, raw, offset } => {
                    for (position, spelling) in &self.cells {
                        output.push(row.cell(*position), *spelling);
                    }
                    let digest = digested.map_or(0, |what| what.of_single_row(row, raw));
                    output.end_row(offset..offset + raw.len() as u64, digest)?;
                }
                Parsed::Block(block) => {
                    for (row, cells) in block.cells().enumerate() {
                        for (position, spelling) in &self.cells {
                            let cell = cells.get(*position);
                            let cell = cell.map(|span| block.cell(*span, &mut unescaped));
                            output.push(cell.unwrap_or(Cell::NULL), *spelling);
                        }
                        let digest =
                            digested.map_or(0, |what| what.of_block_row(block, row, cells));
                        output.end_row(block.offsets(row), digest)?;
                    }
                }
            }
            Ok(true)
        })?;
        let rest = output.builder.finish()?;
        rest.map_or(Ok(()), |batch| output.send(&batch))
    }
}

/// The batch that is being filled.
struct Output<'a, 's> {
    projection: &'a Projection,
    builder: BatchBuilder,
    marks: Option<MarkBuilder>,
    respelled: String,
    sink: Sink<'s>,
}

impl Output<'_, '_> {
    #[inline(always)]
    fn push(&mut self, cell: Cell<'_>, spelling: Spelling) {
        let text = match cell.unless_null(&self.projection.null_texts) {
            Some(cell) if matches!(spelling, Spelling::AsItIs) => Some(cell.text),
            Some(cell) => Some(spelling.read(cell, &mut self.respelled)),
            None => None,
        };
        self.builder.push(text.map(str::as_bytes));
    }

    #[inline(always)]
    fn end_row(&mut self, offsets: Range<u64>, digest: u64) -> Result<()> {
        if self.projection.cells.is_empty() {
            self.builder.push(None);
        }
        if let Some(marks) = &mut self.marks {
            marks.push(offsets, digest);
        }
        match self.builder.end_row()? {
            Some(batch) => self.send(&batch),
            None => Ok(()),
        }
    }

    fn send(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut columns = batch.columns()[..self.projection.cells.len()].to_vec();
        columns.extend(self.marks.as_mut().map(MarkBuilder::finish));
        (self.sink)(columns, batch.num_rows())
    }
}
