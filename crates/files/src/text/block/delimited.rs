//! Splits delimited text into blocks.

use super::{Block, Blocks, Limit, Span, Split, Syntax};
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

struct Splitter<'a> {
    bytes: &'a [u8],
    /// Of separators, line ends, and whatever takes the meaning from those.
    marks: Positions<'a>,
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
        Cells { width, has_empty_last }: Cells,
        limit: Limit,
    ) -> Option<Block<'a>> {
        let (&[separator], false) = (dialect.separator.as_bytes(), dialect.is_padded) else {
            return None;
        };
        let quoting = dialect.quoting;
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
        let mut splitter = Splitter {
            bytes,
            marks: Positions::new(bytes, [separator, b'\n', b'\r', escape]),
            separator,
            quoting,
            allows_crlf: quoting != Quoting::Copy || dialect.has_crlf,
        };
        self.fill(
            text,
            Syntax::Delimited(quoting),
            width,
            limit,
            #[inline(always)]
            |start, cells| {
                let row = splitter.row(start, cells)?;
                let is_empty = |cell: &Span| matches!(&bytes[cell.range()], b"" | b"\"\"");
                let is_blank = row.end - start < 3 * width && cells.iter().all(is_empty);
                let is_too_long = has_empty_last && !cells[width - 1].range().is_empty();
                (!is_blank && !is_too_long).then_some(row)
            },
        )
    }
}

impl Splitter<'_> {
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
