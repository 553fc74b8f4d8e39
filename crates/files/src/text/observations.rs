//! What the first pass over delimited text finds out besides the rows.

use memchr::memchr;

use super::Remarks;
use super::decode::Position;
use super::dialect::{COPY_NULL, Dialect, Quoting};
use super::row::Row;

const SEGMENT_BYTES: u64 = 2 << 20;

#[derive(Default)]
pub struct Observations {
    pub remarks: Remarks,
    /// Where each segment but the first starts.
    pub segments: Vec<Position>,
    /// The pass ended at text that follows a closing quote.
    pub has_stray_quote: bool,
    /// Some cell is `\N`.
    pub has_copy_nulls: bool,
    has_quoted_cells: bool,
    /// Of the backslashes in other cells: some start an escape that `COPY` writes, and some do not.
    has_escapes: bool,
    has_plain_backslashes: bool,
}

impl Observations {
    /// Takes in a row, whose text in the file is `raw`.
    pub fn add(&mut self, row: &Row, raw: &str) {
        self.has_quoted_cells = self.has_quoted_cells || row.quoted() > 0;
        if memchr(b'\\', raw.as_bytes()).is_some() {
            row.texts().for_each(|cell| self.add_backslashes(cell));
        }
    }

    fn add_backslashes(&mut self, cell: &str) {
        if cell == COPY_NULL {
            self.has_copy_nulls = true;
            return;
        }
        let mut bytes = cell.bytes();
        while bytes.any(|byte| byte == b'\\') {
            match bytes.next() {
                Some(b'\\' | b'0' | b'b' | b'f' | b'n' | b'r' | b't' | b'v') => {
                    self.has_escapes = true;
                }
                _ => self.has_plain_backslashes = true,
            }
        }
    }

    /// Starts a segment at a row, if the last segment is long enough.
    pub fn offer_segment(&mut self, position: Position) {
        if position.offset >= self.segments.last().map_or(0, |last| last.offset) + SEGMENT_BYTES {
            self.segments.push(position);
        }
    }

    /// The quoting that would give the file's backslashes or quotes another meaning, and that
    /// nothing in the file speaks against.
    pub fn other_quoting(&self, dialect: &Dialect) -> Option<Quoting> {
        let has_tabs = dialect.separator == "\t";
        let is_like_copy = match self.has_escapes {
            true => has_tabs || !self.has_quoted_cells,
            false => self.has_copy_nulls && has_tabs && !self.has_quoted_cells,
        };
        if is_like_copy && !self.has_plain_backslashes {
            Some(Quoting::Copy)
        } else if has_tabs {
            self.has_quoted_cells.then_some(Quoting::None)
        } else {
            (self.has_quoted_cells && self.has_escapes).then_some(Quoting::Backslash)
        }
    }
}
