//! What the first pass over delimited text finds out besides the rows.

use memchr::memchr;

use super::Parsed;
use super::dialect::{COPY_NULL, Dialect, Quoting};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Observations {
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
    pub fn add(&mut self, parsed: Parsed<'_>) {
        match parsed {
            Parsed::Row { row, raw, .. } => {
                self.has_quoted_cells = self.has_quoted_cells || row.quoted() > 0;
                if memchr(b'\\', raw.as_bytes()).is_some() {
                    row.texts().for_each(|cell| self.add_backslashes(cell));
                }
            }
            Parsed::Block(block) => {
                self.has_quoted_cells |= block.has_quoted_cells;
                let mut scratch = String::new();
                for (row, cells) in block.cells().enumerate().take_while(|_| block.has_backslashes)
                {
                    if memchr(b'\\', block.row_bytes(row)).is_some() {
                        for span in cells {
                            self.add_backslashes(block.cell(*span, &mut scratch).text);
                        }
                    }
                }
            }
        }
    }

    /// Takes in what was seen in another piece of the file.
    pub fn merge(&mut self, other: Self) {
        self.has_copy_nulls |= other.has_copy_nulls;
        self.has_quoted_cells |= other.has_quoted_cells;
        self.has_escapes |= other.has_escapes;
        self.has_plain_backslashes |= other.has_plain_backslashes;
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
