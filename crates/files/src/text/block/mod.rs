//! Many rows at once, as the places of their cells in the file's text. Nothing is copied.
//!
//! A block ends before the first row that is in any way unusual: blank, ragged, badly quoted or
//! cut off. The parser of single rows takes that one, and so it alone raises errors.
//!
//! Invariant: a block has just the rows and the cells that the parser of single rows would give.

mod delimited;
mod json;
mod plain;

use std::ops::Range;

use memchr::memchr;

pub use self::delimited::Cells;
pub use self::json::Opening;
use super::decode::Decoded;
use super::dialect::{COPY_NULL, Quoting, unescape};
use super::row::{Cell, Sort};

/// A row of the most usual size fits a few thousand times, and all of it stays in the CPU's cache.
pub const BLOCK_CELLS: usize = 16_384;

/// Where something is in a block's text. That of a cell includes its quotes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Span {
    start: u32,
    end: u32,
}

/// How the text of a cell is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Delimited(Quoting),
    Json,
}

#[derive(Clone, Copy)]
pub struct Block<'a> {
    /// It starts with the first row, and may go on after the last.
    pub text: &'a str,
    pub syntax: Syntax,
    /// The number of cells in each row.
    pub width: usize,
    /// The length of all the rows, with their line ends.
    pub length: usize,
    pub line_ends: u64,
    pub has_backslashes: bool,
    pub has_quoted_cells: bool,
    /// Where `text` starts in the file, and on which line.
    offset: u64,
    line: u64,
    cells: &'a [Span],
    rows: &'a [RowSpan],
}

#[derive(Debug, Clone, Copy)]
struct RowSpan {
    /// Without its line end.
    span: Span,
    /// How many lines after the block's first it starts.
    line: u32,
}

/// The room for one block after another.
pub struct Blocks {
    max_cells: usize,
    cells: Vec<Span>,
    rows: Vec<RowSpan>,
    /// For [`plain::Plain::split`].
    ends: Vec<u32>,
}

/// How far the rows of a block that is being filled go.
#[derive(Clone, Copy, Default)]
struct Filled {
    length: usize,
    line_ends: u32,
    has_quoted_cells: bool,
}

/// No row of a block starts at or after either of these places in the file.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    pub offset: u64,
    pub line: u64,
}

/// What a format's splitter says of one row.
struct Split {
    /// Where the row ends, and where the next starts.
    end: usize,
    next: usize,
    line_ends: u32,
    has_quoted_cells: bool,
}

impl Span {
    #[inline(always)]
    fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Blocks {
    /// With 0 for `max_cells` there are no blocks.
    pub fn new(max_cells: usize) -> Self {
        Self { max_cells, cells: Vec::new(), rows: Vec::new(), ends: Vec::new() }
    }

    /// Makes room for a block. Gives its limit as counted from the start of `text`.
    fn start(&mut self, text: &Decoded, width: usize, limit: Limit) -> Option<Limit> {
        if self.max_cells == 0 || width == 0 {
            return None;
        }
        self.cells.resize(self.max_cells.max(width), Span::default());
        self.rows.clear();
        let offset = text.position().map_or(0, |position| position.offset);
        Some(Limit {
            offset: limit.offset.saturating_sub(offset),
            line: limit.line.saturating_sub(text.line),
        })
    }

    /// Has `split` fill in the cells of the row at a position, until it refuses one.
    #[inline(always)]
    fn fill(
        &mut self,
        mut filled: Filled,
        width: usize,
        limit: Limit,
        mut split: impl FnMut(usize, &mut [Span]) -> Option<Split>,
    ) -> Filled {
        for cells in self.cells[self.rows.len() * width..].chunks_exact_mut(width) {
            let Filled { length, line_ends, .. } = filled;
            if length as u64 >= limit.offset || u64::from(line_ends) >= limit.line {
                break;
            }
            let Some(row) = split(length, cells) else { break };
            self.rows.push(RowSpan { span: Span::new(length, row.end), line: line_ends });
            filled.length = row.next;
            filled.line_ends += row.line_ends;
            filled.has_quoted_cells |= row.has_quoted_cells;
        }
        filled
    }

    fn finish<'a>(
        &'a self,
        text: &'a Decoded,
        syntax: Syntax,
        width: usize,
        Filled { length, line_ends, has_quoted_cells }: Filled,
    ) -> Option<Block<'a>> {
        (length > 0).then(|| Block {
            text: text.text(),
            syntax,
            width,
            length,
            line_ends: line_ends.into(),
            has_backslashes: memchr(b'\\', &text.text().as_bytes()[..length]).is_some(),
            has_quoted_cells,
            offset: text.position().map_or(0, |position| position.offset),
            line: text.line,
            cells: &self.cells[..self.rows.len() * width],
            rows: &self.rows,
        })
    }
}

impl Syntax {
    /// Whether a cell that starts with a quote is in quotes.
    pub fn has_quotes(self) -> bool {
        !matches!(self, Self::Delimited(Quoting::None | Quoting::Copy))
    }
}

impl<'a> Block<'a> {
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// The cells of each row.
    #[inline(always)]
    pub fn cells(&self) -> std::slice::ChunksExact<'a, Span> {
        self.cells.chunks_exact(self.width)
    }

    /// The cells of all the rows, one row after the other.
    #[inline(always)]
    pub fn spans(&self) -> &'a [Span] {
        self.cells
    }

    /// The cell at one position of each row.
    #[inline(always)]
    pub fn column(&self, position: usize) -> impl Iterator<Item = Span> + use<'a> {
        self.cells[position..].iter().step_by(self.width).copied()
    }

    pub fn span(&self, row: usize, position: usize) -> Span {
        self.cells[row * self.width + position]
    }

    /// The line on which a row starts.
    pub fn line(&self, row: usize) -> u64 {
        self.line + u64::from(self.rows[row].line)
    }

    /// A row as it is written, without its line end.
    #[inline(always)]
    pub fn row_bytes(&self, row: usize) -> &'a [u8] {
        &self.text.as_bytes()[self.rows[row].span.range()]
    }

    /// Where a row is in the file, with its line end.
    #[inline(always)]
    pub fn offsets(&self, row: usize) -> Range<u64> {
        let end = self.rows.get(row + 1).map_or(self.length as u32, |next| next.span.start);
        self.offset + u64::from(self.rows[row].span.start)..self.offset + u64::from(end)
    }

    /// The cell at a span. `scratch` holds its text if that has escapes.
    #[inline(always)]
    pub fn cell<'s>(&self, span: Span, scratch: &'s mut String) -> Cell<'s>
    where
        'a: 's,
    {
        let text = &self.text[span.range()];
        if self.syntax.has_quotes() && text.starts_with('"') {
            return self.quoted_cell(text, scratch);
        }
        let sort = match self.syntax {
            Syntax::Json if matches!(text, "" | "null") => Sort::Null,
            Syntax::Json => Sort::Exact,
            Syntax::Delimited(Quoting::Copy) if text == COPY_NULL => Sort::Null,
            Syntax::Delimited(Quoting::Copy) if self.has_backslashes => {
                scratch.clear();
                unescape(text, |piece| scratch.push_str(piece));
                return Cell { text: scratch, sort: Sort::Verbatim };
            }
            Syntax::Delimited(Quoting::Copy) => Sort::Verbatim,
            Syntax::Delimited(_) => Sort::Text,
        };
        Cell { text, sort }
    }

    fn quoted_cell<'s>(&self, quoted: &'s str, scratch: &'s mut String) -> Cell<'s> {
        let mut text = &quoted[1..quoted.len() - 1];
        if self.syntax == Syntax::Json {
            if self.has_backslashes && text.contains('\\') {
                // The splitter has seen that it parses.
                *scratch = serde_json::from_str(quoted).unwrap_or_default();
                text = scratch;
            }
            return Cell { text, sort: Sort::String };
        }
        if text.contains('"') {
            *scratch = text.replace("\"\"", "\"");
            text = scratch;
        }
        Cell { text, sort: Sort::Quoted }
    }
}
