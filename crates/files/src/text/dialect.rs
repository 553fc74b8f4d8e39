//! Splits delimited text into cells.
//!
//! The `csv` crate cannot serve: it takes the end of a file for a closing quote, passes over text
//! after one, and drops blank lines, each of which would misread a table in silence.

use memchr::{memchr, memchr2, memchr3};
use serde::{Deserialize, Serialize};

use super::Likeness;
use super::row::{Row, Sort};

/// How `COPY` writes NULL.
pub const COPY_NULL: &str = "\\N";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dialect {
    /// Not empty.
    pub separator: String,
    pub quoting: Quoting,
    /// A space follows each separator.
    pub is_padded: bool,
    /// The file's first line ends in CRLF. Otherwise a CR is data under [`Quoting::Copy`], since
    /// MySQL does not escape it.
    pub has_crlf: bool,
}

/// How a cell holds a separator, a quote or a line end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quoting {
    /// In quotes, with each inner quote doubled.
    Standard,
    /// In quotes, with a backslash before each inner quote and backslash, as Spark writes it.
    Backslash,
    /// It cannot, and a quote is a character like any other.
    None,
    /// After a backslash, as in PostgreSQL's `COPY` text and MySQL's `INTO OUTFILE`.
    Copy,
}

/// Why there is no row. A number is the place in the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Halt {
    NeedsMore,
    NeverClosed(usize),
    TextAfterQuote(usize),
}

impl Quoting {
    pub const ALL: [Self; 4] = [Self::Standard, Self::Backslash, Self::None, Self::Copy];

    /// Its name in the option `quoting`.
    pub fn word(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Backslash => "backslash",
            Self::None => "none",
            Self::Copy => "copy",
        }
    }

    /// What a cell that was read with the standard quoting may be under this one. `None` is NULL.
    pub fn rereadings(self, cell: &str) -> Vec<Option<String>> {
        let quoted = format!("\"{}\"", cell.replace('"', "\"\""));
        let unescaped = |raw: &str| {
            let mut text = String::new();
            unescape(raw, |piece| text.push_str(piece));
            Some(text)
        };
        match self {
            Self::Standard => Vec::new(),
            Self::Backslash => vec![Some(cell.replace("\\\\", "\\"))],
            Self::None => vec![Some(quoted)],
            Self::Copy if cell == COPY_NULL => vec![None],
            Self::Copy => vec![unescaped(cell), unescaped(&quoted)],
        }
    }
}

impl Dialect {
    /// Adds the cells of the first row of `text` to `row`, and gives its length with its line end.
    pub fn split(&self, text: &str, is_last: bool, row: &mut Row) -> Result<usize, Halt> {
        if self.quoting == Quoting::Copy {
            return self.split_escaped(text, is_last, row);
        }
        let bytes = text.as_bytes();
        // Most rows have no quote, and are taken in one piece.
        if let ([separator], false) = (self.separator.as_bytes(), self.is_padded)
            && let Some(end) = memchr3(b'\n', b'\r', b'"', bytes)
            && let [b'\n', ..] | [b'\r', b'\n', ..] = bytes[end..]
        {
            row.push_all(&text[..end], *separator);
            return Ok(end + 1 + usize::from(bytes[end] == b'\r'));
        }
        self.split_quoted(text, is_last, row)
    }

    /// How much of what is written alike in two dialects is read alike.
    pub fn likeness(&self, other: &Self) -> Likeness {
        let has_same_ends = self.quoting != Quoting::Copy || self.has_crlf == other.has_crlf;
        if self.quoting != other.quoting {
            Likeness::None
        } else if self.separator == other.separator
            && self.is_padded == other.is_padded
            && has_same_ends
        {
            Likeness::Rows
        } else {
            Likeness::Cells
        }
    }

    /// Whether a row's text is the line with which `COPY` may end its data.
    pub fn is_end_marker(&self, raw: &str) -> bool {
        self.quoting == Quoting::Copy && raw.trim_end_matches(['\r', '\n']) == "\\."
    }

    fn starts_with_separator(&self, bytes: &[u8]) -> bool {
        match self.separator.as_bytes() {
            [only] => bytes.first() == Some(only),
            separator => bytes.starts_with(separator),
        }
    }

    fn split_quoted(&self, text: &str, is_last: bool, row: &mut Row) -> Result<usize, Halt> {
        let bytes = text.as_bytes();
        let mut at = 0;
        loop {
            if bytes.get(at) == Some(&b'"') && self.quoting != Quoting::None {
                at = self.quoted(text, at, is_last, row)?;
                while bytes.get(at) == Some(&b' ') && !self.starts_with_separator(&bytes[at..]) {
                    at += 1;
                }
            } else {
                let end = self.end_of_bare_cell(bytes, at);
                row.push(&text[at..end], Sort::Text);
                at = end;
            }
            match bytes[at..] {
                [b'\n', ..] => return Ok(at + 1),
                // What follows may complete a line end or a separator.
                _ if !is_last && bytes.len() - at <= self.separator.len() => {
                    return Err(Halt::NeedsMore);
                }
                [] => return Ok(at),
                [b'\r', b'\n', ..] => return Ok(at + 2),
                [b'\r', ..] => return Ok(at + 1),
                _ if self.starts_with_separator(&bytes[at..]) => at += self.separator.len(),
                _ => return Err(Halt::TextAfterQuote(at)),
            }
            at += usize::from(self.is_padded && bytes.get(at) == Some(&b' '));
        }
    }

    fn end_of_bare_cell(&self, bytes: &[u8], mut at: usize) -> usize {
        while let Some(found) = memchr3(b'\n', b'\r', self.separator.as_bytes()[0], &bytes[at..]) {
            at += found;
            if matches!(bytes[at], b'\n' | b'\r') || self.starts_with_separator(&bytes[at..]) {
                return at;
            }
            at += 1;
        }
        bytes.len()
    }

    /// Reads the cell whose quote opens at `open`, and gives the place after it.
    fn quoted(&self, text: &str, open: usize, is_last: bool, row: &mut Row) -> Result<usize, Halt> {
        let bytes = text.as_bytes();
        let escape = if self.quoting == Quoting::Backslash { b'\\' } else { b'"' };
        let (mut start, mut at) = (open + 1, open + 1);
        row.push("", Sort::Quoted);
        loop {
            let mark = memchr2(b'"', escape, &bytes[at..]);
            at += mark.ok_or(if is_last { Halt::NeverClosed(open) } else { Halt::NeedsMore })?;
            match bytes[at..] {
                [b'"' | b'\\', b'"', ..] | [b'\\', b'\\', ..] => {
                    row.extend(&text[start..at]);
                    (start, at) = (at + 1, at + 2);
                }
                [b'\\', ..] => at += 1,
                _ => {
                    row.extend(&text[start..at]);
                    return Ok(at + 1);
                }
            }
        }
    }

    fn split_escaped(&self, text: &str, is_last: bool, row: &mut Row) -> Result<usize, Halt> {
        let bytes = text.as_bytes();
        let mut start = 0;
        loop {
            let end = self.end_of_escaped_cell(bytes, start);
            if end == bytes.len() && !is_last {
                return Err(Halt::NeedsMore);
            }
            let ends_row = matches!(bytes.get(end), None | Some(b'\n'));
            let mut raw = &text[start..end];
            if ends_row && self.has_crlf {
                raw = raw.strip_suffix('\r').unwrap_or(raw);
            }
            if raw == COPY_NULL {
                row.push(raw, Sort::Null);
            } else {
                row.push("", Sort::Verbatim);
                unescape(raw, |piece| row.extend(piece));
            }
            if ends_row {
                return Ok(bytes.len().min(end + 1));
            }
            start = end + self.separator.len();
        }
    }

    fn end_of_escaped_cell(&self, bytes: &[u8], mut at: usize) -> usize {
        let marks = |rest| memchr3(b'\n', b'\\', self.separator.as_bytes()[0], rest);
        while let Some(found) = bytes.get(at..).and_then(marks) {
            at += found;
            match bytes[at] {
                b'\\' => at += 2,
                b'\n' => return at,
                _ if self.starts_with_separator(&bytes[at..]) => return at,
                _ => at += 1,
            }
        }
        bytes.len()
    }
}

/// Gives the text of a cell of `COPY` in pieces. Neither engine writes octal or hexadecimal
/// escapes, so `\0` is MySQL's NUL whatever follows it.
pub fn unescape(mut raw: &str, mut push: impl FnMut(&str)) {
    while let Some(at) = memchr(b'\\', raw.as_bytes()) {
        let Some(escaped) = raw[at + 1..].chars().next() else { break };
        let end = at + 1 + escaped.len_utf8();
        push(&raw[..at]);
        push(match escaped {
            '0' => "\0",
            'b' => "\u{8}",
            'f' => "\u{c}",
            'n' => "\n",
            'r' => "\r",
            't' => "\t",
            'v' => "\u{b}",
            _ => &raw[at + 1..end],
        });
        raw = &raw[end..];
    }
    push(raw);
}
