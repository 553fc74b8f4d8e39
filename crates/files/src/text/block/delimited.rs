//! Splits delimited text into blocks.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use super::plain::Plain;
use super::{Block, Blocks, Filled, Limit, Span, Split, Syntax};
use crate::text::decode::{Decoded, line_ends};
use crate::text::dialect::{Dialect, Quoting};
use crate::vector::Positions;

/// What the rows of a block must be like.
#[derive(Debug, Clone, Copy)]
pub struct Cells {
    pub width: usize,
    /// Each row ends in a separator that the header does not have.
    pub has_empty_last: bool,
}

struct Splitter<'a, S: Simd> {
    bytes: &'a [u8],
    /// Of separators, line ends, and whatever takes the meaning from those.
    marks: Positions<'a, S>,
    separator: u8,
    quoting: Quoting,
    /// A CR before the LF belongs to the line end, and is no data.
    allows_crlf: bool,
}

impl Blocks {
    /// The usual rows that `text` starts with, if it starts with any.
    pub fn delimited<'a>(
        &'a mut self,
        text: &'a Decoded,
        dialect: &Dialect,
        cells: Cells,
        limit: Limit,
    ) -> Option<Block<'a>> {
        dispatch!(Level::new(), simd => self.split_delimited(simd, text, dialect, cells, limit))
    }

    #[inline(always)]
    fn split_delimited<'a>(
        &'a mut self,
        simd: impl Simd,
        text: &'a Decoded,
        dialect: &Dialect,
        usual: Cells,
        limit: Limit,
    ) -> Option<Block<'a>> {
        let (&[separator], false) = (dialect.separator.as_bytes(), dialect.is_padded) else {
            return None;
        };
        let (quoting, width) = (dialect.quoting, usual.width);
        let escape = match quoting {
            Quoting::Standard | Quoting::Backslash => b'"',
            Quoting::None => separator,
            // A row of one cell may be the marker of the data's end.
            Quoting::Copy if width == 1 => return None,
            Quoting::Copy => b'\\',
        };
        if matches!(separator, b'\0' | b'\\') {
            return None;
        }
        let bytes = text.text().as_bytes();
        let limit = self.start(text, width, limit)?;
        let allows_crlf = quoting != Quoting::Copy || dialect.has_crlf;
        let plain = Plain {
            width,
            separator,
            escape: Some(escape).filter(|_| quoting != Quoting::None),
            allows_crlf,
        };
        let mut filled = Filled::default();
        loop {
            let before = self.rows.len();
            let room = &mut self.cells[before * width..];
            let rows = plain.split(simd, bytes, filled.length, room, &mut self.ends);
            let mut left = rows;
            filled = self.fill(
                filled,
                width,
                limit,
                #[inline(always)]
                |start, cells| {
                    left = left.checked_sub(1)?;
                    let end = cells[width - 1].range().end;
                    let next = end + 1 + usize::from(bytes[end] == b'\r');
                    let row = Split { end, next, line_ends: 1, has_quoted_cells: false };
                    usual.admit(bytes, start..end, cells).then_some(row)
                },
            );
            if rows == 0 || self.rows.len() < before + rows {
                break;
            }
        }
        let marks = Positions::new(simd, bytes, filled.length, [separator, b'\n', b'\r', escape]);
        let mut splitter = Splitter { bytes, marks, separator, quoting, allows_crlf };
        let filled = self.fill(
            filled,
            width,
            limit,
            #[inline(always)]
            |start, cells| {
                splitter.row(start, cells).filter(|row| usual.admit(bytes, start..row.end, cells))
            },
        );
        self.finish(text, Syntax::Delimited(quoting), width, filled)
    }
}

impl Cells {
    /// Whether a row with the right number of cells is neither blank nor too long.
    #[inline(always)]
    fn admit(self, bytes: &[u8], row: Range<usize>, cells: &[Span]) -> bool {
        let is_empty = |cell: &Span| matches!(&bytes[cell.range()], b"" | b"\"\"");
        let is_blank = row.end - row.start < 3 * self.width && cells.iter().all(is_empty);
        let is_too_long = self.has_empty_last && !cells[self.width - 1].range().is_empty();
        !is_blank && !is_too_long
    }
}

impl<S: Simd> Splitter<'_, S> {
    #[inline(always)]
    fn row(&mut self, mut start: usize, cells: &mut [Span]) -> Option<Split> {
        let mut row = Split { end: 0, next: 0, line_ends: 1, has_quoted_cells: false };
        let (last, others) = cells.split_last_mut()?;
        for cell in others {
            let mut end = self.marks.next()?;
            if self.bytes[end] != self.separator {
                end = self.pass_escapes(start, end, &mut row)?;
                if self.bytes[end] != self.separator {
                    return None;
                }
            }
            *cell = Span::new(start, end);
            start = end + 1;
        }
        row.end = self.marks.next()?;
        if self.bytes[row.end] != b'\n' {
            row.end = self.pass_escapes(start, row.end, &mut row)?;
        }
        *last = Span::new(start, row.end);
        row.next = match self.bytes[row.end..] {
            [b'\n', ..] => row.end + 1,
            [b'\r', b'\n', ..] if self.allows_crlf => self.marks.next()? + 1,
            _ => return None,
        };
        Some(row)
    }

    /// From the first `mark` in the cell at `start`, goes on to the separator or line end after it.
    #[inline(always)]
    fn pass_escapes(&mut self, start: usize, mut mark: usize, row: &mut Split) -> Option<usize> {
        if mark == start && self.bytes[mark] == b'"' {
            return self.pass_quoted(start, row);
        }
        loop {
            match self.bytes[mark] {
                b'"' => {}
                b'\\' => match *self.bytes.get(mark + 1)? {
                    b'\n' | b'\r' => return None,
                    escaped if escaped == b'\\' || escaped == self.separator => {
                        self.marks.next()?;
                    }
                    _ => {}
                },
                _ => return Some(mark),
            }
            mark = self.marks.next()?;
        }
    }

    #[inline(always)]
    fn pass_quoted(&mut self, open: usize, row: &mut Split) -> Option<usize> {
        let mut has_line_ends = false;
        let end = loop {
            let mark = self.marks.next()?;
            if self.bytes[mark] != b'"' {
                has_line_ends |= self.bytes[mark] != self.separator;
                continue;
            }
            let next = self.marks.next().filter(|next| *next == mark + 1)?;
            if self.bytes[next] != b'"' {
                break next;
            }
        };
        let cell = &self.bytes[open..end];
        if has_line_ends {
            row.line_ends += line_ends(cell, false) as u32;
        }
        row.has_quoted_cells = true;
        (self.quoting != Quoting::Backslash || !cell.contains(&b'\\')).then_some(end)
    }
}
