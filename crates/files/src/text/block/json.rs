//! Splits JSON Lines into blocks. A row of one is an object on a line of its own, whose keys have
//! all been seen before.

use memchr::memchr2;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Block, Blocks, Filled, Limit, Span, Split, Syntax};
use crate::text::decode::Decoded;
use crate::text::json::{Keys, extent};
use crate::vector::{Vector, padded};

/// A key as most writers have it: in quotes, and with its colon.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Opening {
    text: String,
    head: [u8; Vector::BYTES],
    /// A bit for each byte of `head` that is past the end of `text`.
    unused: u32,
}

impl Opening {
    pub fn new(key: &str) -> Self {
        let text = format!("{}:", serde_json::Value::from(key));
        let unused = u32::MAX << text.len().min(Vector::BYTES);
        Self { head: padded(text.as_bytes(), 0), unused, text }
    }

    #[inline(always)]
    fn is_at(&self, bytes: &[u8], at: usize) -> bool {
        Vector::load(bytes, at).equal_to_each(self.head) | self.unused == u32::MAX
            && (self.text.len() <= Vector::BYTES || bytes[at..].starts_with(self.text.as_bytes()))
    }
}

impl Blocks {
    /// The usual rows that `text` starts with, if it starts with any. A key that a row lacks has
    /// an empty span.
    pub fn json<'a>(
        &'a mut self,
        text: &'a Decoded,
        keys: &Keys,
        limit: Limit,
    ) -> Option<Block<'a>> {
        let line = Line { text: text.text(), bytes: text.text().as_bytes(), keys };
        let width = keys.names.len();
        let limit = self.start(text, width, limit)?;
        let filled = self.fill(Filled::default(), width, limit, |start, cells| {
            let end = line.object(start, cells)?;
            let next = match line.bytes[end..] {
                [b'\n', ..] => end + 1,
                [b'\r', b'\n', ..] => end + 2,
                _ => return None,
            };
            Some(Split { end, next, line_ends: 1, has_quoted_cells: false })
        });
        self.finish(text, Syntax::Json, width, filled)
    }
}

/// Each method takes the start of something, and gives its end if it is valid and on one line.
struct Line<'a> {
    text: &'a str,
    bytes: &'a [u8],
    keys: &'a Keys,
}

impl Line<'_> {
    #[inline(always)]
    fn object(&self, start: usize, cells: &mut [Span]) -> Option<usize> {
        cells.fill(Span::default());
        let mut at = self.literal(start, b"{")?;
        let mut position = 0;
        loop {
            at = self.spaces(at);
            match self.keys.openings.get(position) {
                Some(opening) if opening.is_at(self.bytes, at) => at += opening.text.len(),
                _ => (position, at) = self.other_key(at)?,
            }
            at = self.spaces(at);
            let end = self.value(at)?;
            if std::mem::replace(&mut cells[position], Span::new(at, end)) != Span::default() {
                return None;
            }
            position += 1;
            at = self.spaces(end);
            match self.bytes.get(at)? {
                b',' => at += 1,
                b'}' => return Some(at + 1),
                _ => return None,
            }
        }
    }

    /// The position of a key that is not the next of the file's, and the end of its colon.
    fn other_key(&self, start: usize) -> Option<(usize, usize)> {
        let inner = self.literal(start, b"\"")?;
        let quote = self.plain_characters(inner);
        let colon = self.spaces(self.literal(quote, b"\"")?);
        Some((self.keys.find(&self.text[inner..quote])?, self.literal(colon, b":")?))
    }

    #[inline(always)]
    fn value(&self, start: usize) -> Option<usize> {
        match self.bytes.get(start)? {
            b'"' => match self.plain_characters(start + 1) {
                quote if self.bytes.get(quote) == Some(&b'"') => Some(quote + 1),
                _ => self.parsed::<String>(start),
            },
            b'-' => self.number(start + 1),
            b'0'..=b'9' => self.number(start),
            b'n' => self.literal(start, b"null"),
            b't' => self.literal(start, b"true"),
            b'f' => self.literal(start, b"false"),
            b'{' | b'[' => self.parsed::<IgnoredAny>(start),
            _ => None,
        }
    }

    fn parsed<T: serde::de::DeserializeOwned>(&self, start: usize) -> Option<usize> {
        let value = self.text.get(start..start + extent(&self.bytes[start..])?)?;
        let is_on_one_line = memchr2(b'\n', b'\r', value.as_bytes()).is_none();
        (is_on_one_line && serde_json::from_str::<T>(value).is_ok()).then_some(start + value.len())
    }

    #[inline(always)]
    fn number(&self, start: usize) -> Option<usize> {
        let mut at = self.digits(start)?;
        if self.bytes[start] == b'0' && at > start + 1 {
            return None;
        }
        if self.bytes.get(at) == Some(&b'.') {
            at = self.digits(at + 1)?;
        }
        match self.bytes[at..] {
            [b'e' | b'E', b'+' | b'-', ..] => self.digits(at + 2),
            [b'e' | b'E', ..] => self.digits(at + 1),
            _ => Some(at),
        }
    }

    #[inline(always)]
    fn digits(&self, start: usize) -> Option<usize> {
        Some(self.first(start, |bytes| !bytes.digits())).filter(|end| *end > start)
    }

    /// Those that a string holds without an escape.
    #[inline(always)]
    fn plain_characters(&self, start: usize) -> usize {
        self.first(start, |bytes| {
            bytes.equal_to(b'"') | bytes.equal_to(b'\\') | bytes.between(0, 31)
        })
    }

    /// The first byte from `at` on that `find` picks. It must pick NUL, which ends the text.
    #[inline(always)]
    fn first(&self, mut at: usize, find: impl Fn(Vector) -> u32) -> usize {
        loop {
            match find(Vector::load(self.bytes, at)) as u16 {
                0 => at += Vector::BYTES,
                found => return at + found.trailing_zeros() as usize,
            }
        }
    }

    #[inline(always)]
    fn literal<const N: usize>(&self, start: usize, literal: &[u8; N]) -> Option<usize> {
        (self.bytes[start..].first_chunk() == Some(literal)).then_some(start + N)
    }

    #[inline(always)]
    fn spaces(&self, mut at: usize) -> usize {
        while self.bytes.get(at) == Some(&b' ') {
            at += 1;
        }
        at
    }
}
