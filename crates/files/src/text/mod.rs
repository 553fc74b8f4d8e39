//! Files whose columns have no type: CSV and its kin, JSON, and workbooks.
//!
//! | Module | Job |
//! |---|---|
//! | `decode` | A window on a file's text |
//! | `dialect`, `json`, `workbook` | Parse single rows. They define what a file means |
//! | `block` | Splits many usual rows at once, with vector instructions |
//! | `detect`, `header`, `layout` | Find the dialect, and where the table lies |
//! | `survey`, `pieces`, `shared_spans`, `key_log` | The first pass: what the cells hold, and where the rows are |
//! | `rows`, `marks`, `digest` | Later passes |

mod block;
mod cells;
mod decode;
mod delimited;
mod detect;
mod dialect;
mod digest;
mod header;
mod json;
mod key_log;
mod layout;
mod marks;
mod observations;
mod pieces;
mod row;
mod rows;
mod shared_spans;
mod survey;
#[cfg(test)]
mod tests;
mod workbook;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};
use std::num::NonZeroUsize;

use concord_canon::{ColumnType, Kind, Quirk};
use concord_error::{Error, Result};

pub use self::block::{Block, Span, Syntax};
pub use self::dialect::Quoting;
pub use self::digest::Digested;
pub use self::header::{HeaderOrigin, NULL_WORDS};
pub use self::key_log::KeyLog;
pub use self::marks::RowMark;
use self::pieces::Directory;
pub use self::pieces::Segment;
use self::row::Row;
pub use self::row::{Cell, Sort};
pub use self::rows::{Grammar, Marking, Projection, Stretch};
use self::survey::Survey;
use self::workbook::Sheet;
pub use self::workbook::{Book, BookKind};
use crate::spelling::Spelling;
use crate::store::Object;
use crate::{Sink, TextOptions};

const PIECE_BYTES: u64 = 2 << 20;
const SPAN_BYTES: usize = 128 << 10;
const MAX_THREADS: usize = 16;
/// What the key logs of one table keep in memory.
const LOG_BYTES: usize = 16 << 20;
/// From this many rows on, a log has runs of several rows. A check of so many has buckets that
/// are whole grains.
const ROWS_TO_JOIN: u64 = 250_000;
/// Each log may have an open file.
const MAX_LOGS: usize = 16;

/// How much of a file its first pass reads, and in what steps.
#[derive(Debug, Clone, Copy)]
pub struct Reach {
    /// The file is the whole table.
    pub is_alone: bool,
    /// Its first rows will do.
    pub describes_only: bool,
    /// The rest changes only the speed. With 0 there are no blocks, and no key log.
    block_cells: usize,
    log_bytes: usize,
    rows_to_join: u64,
    piece_bytes: u64,
    /// A power of two.
    span_bytes: usize,
    threads: usize,
}

impl Reach {
    /// For each file of a table that has this many.
    pub fn new(files: usize, describes_only: bool) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let files = files.max(1);
        Self {
            is_alone: files == 1,
            describes_only,
            block_cells: if describes_only { 0 } else { block::BLOCK_CELLS },
            log_bytes: if files <= MAX_LOGS { LOG_BYTES / files } else { 0 },
            rows_to_join: ROWS_TO_JOIN,
            piece_bytes: PIECE_BYTES,
            span_bytes: SPAN_BYTES,
            threads: cores.min(MAX_THREADS).div_ceil(files.min(4)),
        }
    }
}

/// Takes a row, and says whether to go on.
type Visit<'a> = &'a mut dyn FnMut(&Row) -> Result<bool>;
/// The same for a row or a block.
pub type VisitParsed<'a> = &'a mut dyn FnMut(Parsed<'_>) -> Result<bool>;

/// One row, or many.
#[derive(Clone, Copy)]
pub enum Parsed<'a> {
    /// With its text and its offset in the file. A row that cannot be read by itself may have neither.
    Row {
        row: &'a Row,
        raw: &'a str,
        offset: u64,
    },
    Block(&'a Block<'a>),
}

impl<'a> Parsed<'a> {
    fn of_sheet(row: &'a Row) -> Self {
        Self::Row { row, raw: "", offset: 0 }
    }
}

/// Where a file's rows are read from.
#[derive(Debug)]
enum Rows {
    Sheet(Box<Sheet>),
    Text { object: Box<Object>, grammar: Grammar, directory: Box<Directory> },
}

/// What means the same in two files if it has the same bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    None,
    Cells,
    Rows,
}

/// What only shows in the reading.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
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
    rows: Rows,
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
    fn new(names: Vec<String>, survey: Survey, rows: Rows, options: &TextOptions) -> Self {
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
            rows,
        }
    }

    /// `None` for a sheet.
    pub fn grammar(&self) -> Option<&Grammar> {
        if let Rows::Text { grammar, .. } = &self.rows { Some(grammar) } else { None }
    }

    fn directory(&self) -> Option<&Directory> {
        if let Rows::Text { directory, .. } = &self.rows { Some(directory) } else { None }
    }

    /// The runs that its rows are in, if each of those can be read by itself.
    pub fn segments(&self) -> Option<&[Segment]> {
        self.directory()?.segments.as_deref()
    }

    pub fn log(&self) -> Option<&KeyLog> {
        self.directory()?.log.as_ref()
    }

    /// Whether it is cheap to read any of its rows by their offsets.
    pub fn can_seek(&self) -> bool {
        matches!(&self.rows, Rows::Text { object, .. } if object.is_local())
            && self.segments().is_some()
    }

    /// Whether its text is this very file, and was not unpacked from it.
    pub fn is_in(&self, file: &Object) -> bool {
        matches!(&self.rows, Rows::Text { object, .. } if object.identity() == file.identity())
    }

    /// The size of the text that its offsets are in. 0 for a sheet.
    pub fn size(&self) -> u64 {
        if let Rows::Text { object, .. } = &self.rows { object.size } else { 0 }
    }

    /// The position of a column's cell in a row.
    pub fn position(&self, column: usize) -> usize {
        self.positions[column]
    }

    pub fn likeness(&self, other: &Self) -> Likeness {
        match (self.grammar(), other.grammar()) {
            _ if self.null_texts != other.null_texts => Likeness::None,
            (Some(Grammar::Delimited(a)), Some(Grammar::Delimited(b))) => {
                a.dialect.likeness(&b.dialect)
            }
            // A row of JSON names its cells, so a position must stand for the same name in both.
            (Some(Grammar::Json(_)), Some(Grammar::Json(_))) => match self.names == other.names {
                true => Likeness::Rows,
                false => Likeness::Cells,
            },
            _ => Likeness::None,
        }
    }

    /// Whether each of its columns is at one of these positions.
    pub fn is_all_columns(&self, positions: &[usize]) -> bool {
        let positions: HashSet<_> = positions.iter().collect();
        self.positions.iter().all(|position| positions.contains(position))
    }

    /// Of some columns, each with its spelling.
    pub fn projection(&self, columns: &[(usize, Spelling)]) -> Projection {
        let cells = columns.iter().map(|(column, spelling)| (self.positions[*column], *spelling));
        Projection { cells: cells.collect(), null_texts: self.null_texts.clone() }
    }

    /// Some columns of some rows, each brought from its spelling to the standard one.
    pub fn read(
        &self,
        stretch: &Stretch,
        columns: &[(usize, Spelling)],
        marking: Option<Marking<'_>>,
        sink: Sink<'_>,
    ) -> Result<()> {
        let read = |visit: VisitParsed<'_>| match &self.rows {
            Rows::Sheet(sheet) => sheet.read(visit),
            Rows::Text { object, grammar, .. } => grammar.read(object, stretch, visit),
        };
        self.projection(columns).run(marking, read, sink)
    }
}
