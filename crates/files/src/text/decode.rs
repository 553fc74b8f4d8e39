//! A window on a file's text, decompressed and in UTF-8, that knows its line and its offset.

use std::io::{self, Read};
use std::ops::Range;

use concord_connectors::MAX_BATCH_BYTES;
use concord_error::{Error, Result, error};
use concord_memory::Reservation;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use memchr::{memchr2, memchr2_iter};

use crate::format::{head, is_compressed, plain_bytes};
use crate::store::{Cursor, Object, Ranges};

const CHUNK_BYTES: usize = 128 << 10;
/// What a quote that is never closed can cost.
const MAX_ROW_BYTES: usize = 64 << 20;
/// A long row is in the window, in the bytes that were decoded into that, and in its cells.
const COPIES_OF_A_ROW: usize = 3;
const ENCODING_HINT: &str = "Give encoding, such as 'windows-1252', 'windows-1251' or 'utf-16le'. \
                             For this file alone, write ?encoding=windows-1252 after its path.";

/// The start of a line in a file that is plain UTF-8, from which reading can go on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Position {
    pub offset: u64,
    pub line: u64,
}

pub struct Decoded {
    /// The line on which [`Self::text`] starts.
    pub line: u64,
    /// Nothing follows [`Self::text`].
    pub is_last: bool,
    /// Without this, `line` only counts the lines of rows that were picked from all over the file.
    knows_lines: bool,
    /// Where [`Self::text`] starts in the file, if the file's bytes are that very text.
    offset: Option<u64>,
    cursor: Cursor,
    input: Box<dyn Read>,
    undecoded: Vec<u8>,
    decoder: Decoder,
    window: String,
    /// For a window that a long row has made large.
    reservation: Reservation,
    start: usize,
    is_after_return: bool,
    /// What is wrong at the end of the window. It is raised when the reader gets there.
    fault: Option<Error>,
}

impl Decoded {
    /// Reads a file from its start: in the encoding of its byte-order mark, else in `encoding`,
    /// else as UTF-8.
    pub fn new(cursor: Cursor, encoding: Option<&'static Encoding>) -> Result<Self> {
        let magic = head(&mut cursor.clone()).map_err(|error| cursor.failure_or(error))?;
        let assumed = encoding.unwrap_or(UTF_8);
        let (actual, mark_bytes) = Encoding::for_bom(&magic).unwrap_or((assumed, 0));
        let offset = (actual == UTF_8 && !is_compressed(&magic)).then_some(mark_bytes as u64);
        let input = plain_bytes(cursor.clone())?;
        let mut text = Self { offset, ..Self::over(cursor, input, assumed.new_decoder()) };
        text.fill()?;
        // UTF-16 that has no mark is valid UTF-8 too.
        if encoding.is_none() && text.text().chars().take(2).any(|character| character == '\0') {
            return Err(error!(InvalidData, "it is not UTF-8 text, since it starts with a NUL")
                .with_hint(ENCODING_HINT));
        }
        Ok(text)
    }

    /// Reads a part of a file that is plain UTF-8. It starts a line, which is counted as `line`.
    pub fn resume(object: &Object, offsets: Range<u64>, line: u64) -> Self {
        let offset = Some(offsets.start);
        Self { line, knows_lines: true, offset, ..Self::gather(object, vec![offsets]) }
    }

    /// Reads several parts of such a file as one text.
    pub fn gather(object: &Object, offsets: Vec<Range<u64>>) -> Self {
        let cursor = object.stream(1);
        let input = Box::new(Ranges::new(cursor.clone(), offsets));
        let decoder = UTF_8.new_decoder_without_bom_handling();
        Self { knows_lines: false, ..Self::over(cursor, input, decoder) }
    }

    fn over(cursor: Cursor, input: Box<dyn Read>, decoder: Decoder) -> Self {
        Self {
            line: 1,
            is_last: false,
            knows_lines: true,
            offset: None,
            reservation: cursor.memory().reserve("a long row"),
            cursor,
            input,
            undecoded: Vec::new(),
            decoder,
            window: String::new(),
            start: 0,
            is_after_return: false,
            fault: None,
        }
    }

    pub fn text(&self) -> &str {
        &self.window[self.start..]
    }

    pub fn is_at_end(&self) -> bool {
        self.is_last && self.start == self.window.len()
    }

    /// Where [`Self::text`] starts. `None` in a file that is compressed or is not in UTF-8.
    pub fn position(&self) -> Option<Position> {
        self.offset.map(|offset| Position { offset, line: self.line })
    }

    /// The name of the encoding, unless it is UTF-8.
    pub fn encoding(&self) -> Option<&'static str> {
        Some(self.decoder.encoding()).filter(|encoding| *encoding != UTF_8).map(Encoding::name)
    }

    /// Whether [`Self::text`] is known to start at or after an offset.
    pub fn has_reached(&self, offset: u64) -> bool {
        self.offset.is_some_and(|reached| reached >= offset)
    }

    pub fn consume(&mut self, bytes: usize) {
        let passed = &self.text().as_bytes()[..bytes];
        self.consume_lines(bytes, line_ends(passed, self.is_after_return));
    }

    /// The same, for bytes whose line ends have been counted.
    pub fn consume_lines(&mut self, bytes: usize, line_ends: u64) {
        let passed = &self.window.as_bytes()[self.start..self.start + bytes];
        self.line += line_ends;
        self.is_after_return = passed.last().map_or(self.is_after_return, |last| *last == b'\r');
        self.start += bytes;
        self.offset = self.offset.map(|offset| offset + bytes as u64);
    }

    /// Moves on to the start of a line, or to the end of the file.
    pub fn skip_to_line(&mut self, line: u64) -> Result<()> {
        while self.line < line && !self.is_at_end() {
            let length = self.line_length()?;
            self.consume(length);
        }
        Ok(())
    }

    /// Brings the next line into the window, and gives its length with its line end.
    pub fn line_length(&mut self) -> Result<usize> {
        loop {
            let length = first_line_length(self.text());
            if self.is_last || length < self.text().len() {
                return Ok(length);
            }
            self.fill()?;
        }
    }

    /// An error at this many bytes into [`Self::text`].
    pub fn at(&self, bytes: usize, error: Error) -> Error {
        let line = self.line + line_ends(&self.text().as_bytes()[..bytes], self.is_after_return);
        if self.knows_lines { error.within(format_args!("line {line}")) } else { error }
    }

    /// Makes [`Self::text`] longer, or sets [`Self::is_last`].
    pub fn fill(&mut self) -> Result<()> {
        if let Some(fault) = self.fault.clone() {
            return Err(self.cursor.failure_or(self.at(self.text().len(), fault)));
        }
        self.window.drain(..std::mem::take(&mut self.start));
        if self.window.len() > MAX_ROW_BYTES {
            let long = error!(LimitExceeded, "a row is longer than {} MiB", MAX_ROW_BYTES >> 20);
            return Err(
                self.at(0, long.with_hint("Look for a quote or a bracket that is never closed."))
            );
        }
        // A long row is parsed again after each fill, so the window doubles.
        let is_long = self.window.len() > 4 * CHUNK_BYTES;
        let wanted = if is_long { self.window.len() } else { CHUNK_BYTES };
        if self.window.len() > MAX_BATCH_BYTES {
            let reserved = self.reservation.grow_to(COPIES_OF_A_ROW * (self.window.len() + wanted));
            reserved.map_err(|error| self.at(0, error))?;
        }
        if self.undecoded.len() != wanted {
            self.undecoded = vec![0; wanted];
        }
        let (length, read) = read_fully(&mut self.input, &mut self.undecoded);
        let is_end = read.is_ok() && length < wanted;
        let room = self.decoder.max_utf8_buffer_length_without_replacement(length);
        self.window.reserve(room.unwrap_or_default());
        let (decoded, _) = self.decoder.decode_to_string_without_replacement(
            &self.undecoded[..length],
            &mut self.window,
            is_end,
        );
        self.fault = match read {
            _ if decoded != DecoderResult::InputEmpty => {
                let name = self.decoder.encoding().name();
                Some(error!(InvalidData, "it is not valid {name}").with_hint(ENCODING_HINT))
            }
            Err(cause) => Some(error!(InvalidData, "the file is cut off or corrupt: {cause}")),
            Ok(()) => None,
        };
        self.is_last = is_end && self.fault.is_none();
        Ok(())
    }
}

/// Fills a buffer as far as the input goes. Gives how far that is, also if an error came next.
fn read_fully(input: &mut dyn Read, buffer: &mut [u8]) -> (usize, io::Result<()>) {
    let mut length = 0;
    while length < buffer.len() {
        match input.read(&mut buffer[length..]) {
            Ok(0) => break,
            Ok(more) => length += more,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return (length, Err(cause)),
        }
    }
    (length, Ok(()))
}

/// The length of a text's first line, with its line end.
pub fn first_line_length(text: &str) -> usize {
    match memchr2(b'\r', b'\n', text.as_bytes()) {
        Some(end) => end + 1 + usize::from(text[end..].starts_with("\r\n")),
        None => text.len(),
    }
}

/// Counts line ends. Each of `\r\n`, `\n` and `\r` is one.
pub fn line_ends(bytes: &[u8], is_after_return: bool) -> u64 {
    let follows_return = |at: usize| if at == 0 { is_after_return } else { bytes[at - 1] == b'\r' };
    let ends = memchr2_iter(b'\r', b'\n', bytes);
    ends.filter(|at| bytes[*at] == b'\r' || !follows_return(*at)).count() as u64
}
