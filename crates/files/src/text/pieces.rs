//! Shares the first pass over a file among threads.
//!
//! The file is cut after line feeds, and each piece is read as if a row started there. That is a
//! guess, since a quoted cell may hold a line feed. So a piece counts only if the rows before it
//! ended just at its start, and it was read to its end with no fault. Any other is read again, from
//! where those rows did end and with all that was known there.
//!
//! Invariant: the outcome is that of one pass from start to end, errors included.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use concord_error::Result;
use memchr::memchr_iter;
use serde::{Deserialize, Serialize};

use super::decode::{Decoded, Position};
use super::key_log::KeyLog;
use super::shared_spans::SharedSpans;
use super::survey::{Seen, Surveyor};
use crate::store::Object;

/// What the pieces have seen is held until all those of a round are done.
const PIECES_FOR_EACH_THREAD: u64 = 16;
/// How far a line feed is looked for: first a little way, since most rows are short.
const SEARCH_BYTES: [u64; 2] = [2 << 10, 256 << 10];

/// The first pass over a file, or over a piece of it.
pub trait Pass<'a>: Sized + Send + Sync {
    /// What its parser finds out.
    type Noted: Send + Sync + 'static;

    fn surveyor(&mut self) -> &mut Surveyor<'a>;

    /// Reads the rows that start before an offset. Says whether more may follow.
    fn read(&mut self, text: &mut Decoded, until: u64) -> Result<bool>;

    /// Whether each row that it has read means the same without the rows around it.
    fn has_independent_rows(&self) -> bool;

    /// A pass for a later piece.
    fn fork(&self) -> Self;

    /// All that decides what a fork makes of its text.
    fn manner(&self) -> String;

    /// Ends the pass of a fork, over a piece that starts at this offset and has so many line ends.
    fn into_piece(self, offset: u64, line_ends: u64) -> Piece<Self::Noted>;

    /// Takes in the piece that follows, which turns out to be at `start`. With `false` it has not,
    /// since the piece would have been read in another way if more had been known.
    fn join(&mut self, piece: &Piece<Self::Noted>, start: Position) -> bool;
}

/// What a pass has found in a piece of a file.
pub struct Piece<Noted> {
    pub seen: Seen,
    pub noted: Noted,
    pub line_ends: u64,
}

/// A run of whole rows, which can be read by itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    pub offsets: Range<u64>,
    pub line: u64,
}

/// How a file's rows can be found again.
#[derive(Debug, Default)]
pub struct Directory {
    /// All its rows are in these. `None` for a file that can only be read from its start.
    pub segments: Option<Vec<Segment>>,
    pub log: Option<KeyLog>,
}

/// Where a piece ends.
#[derive(Clone, Copy)]
struct Cut {
    offset: u64,
    /// It is after a line feed, or at the end of the file.
    may_end_row: bool,
}

/// Makes the first pass over a file, from where `text` is.
pub fn survey<'a>(
    pass: &mut impl Pass<'a>,
    object: &Object,
    mut text: Decoded,
) -> Result<Directory> {
    let reach = pass.surveyor().reach;
    if text.position().is_none() || reach.describes_only {
        return pass.read(&mut text, u64::MAX).map(|_| Directory::default());
    }
    let shared_spans = SharedSpans::join();
    if object.is_local() {
        pass.surveyor().start_log();
    }
    let mut has_more = true;
    while has_more && pass.surveyor().first_row.is_none() {
        let next_byte = text.position().unwrap_or_default().offset + 1;
        has_more = pass.read(&mut text, next_byte)?;
    }
    let Some(first_row) = pass.surveyor().first_row else {
        return Ok(Directory { segments: Some(Vec::new()), log: None });
    };
    if !pass.has_independent_rows() {
        pass.surveyor().log = None;
        return pass.read(&mut text, u64::MAX).map(|_| Directory::default());
    }
    let key = pass.surveyor().log.as_ref().map(|(key, _)| *key);
    let mut progress = Progress {
        object,
        shared_spans,
        has_unfit_spans: AtomicBool::new(false),
        start: first_row,
        position: text.position().unwrap_or_default(),
        text: Some(text),
        has_more,
        segments: Vec::new(),
        log: key.map(|key| KeyLog::new(key, &object.memory, reach.log_bytes)),
    };
    // A short first piece shows how long the rows are.
    progress.read_in_turn(pass, first_row.offset + reach.piece_bytes / 16)?;
    let rows = pass.surveyor().rows().saturating_mul(object.size) / progress.position.offset.max(1);
    pass.surveyor().joins_rows = rows >= reach.rows_to_join;
    while progress.has_more {
        progress.read_round(pass)?;
    }
    let Progress { segments, mut log, .. } = progress;
    log.take_if(|log| log.end_chunk().is_err());
    Ok(match pass.has_independent_rows() {
        true => Directory { segments: Some(segments), log },
        false => Directory::default(),
    })
}

/// How far the pass has come.
struct Progress<'a> {
    object: &'a Object,
    shared_spans: Arc<SharedSpans>,
    /// A piece could be read whole, and not span by span.
    has_unfit_spans: AtomicBool,
    /// Where the next segment starts, and where the rows that have been read end.
    start: Position,
    position: Position,
    /// It is at `position`.
    text: Option<Decoded>,
    has_more: bool,
    segments: Vec<Segment>,
    log: Option<KeyLog>,
}

impl Progress<'_> {
    fn read_round<'a, P: Pass<'a>>(&mut self, pass: &mut P) -> Result<()> {
        let reach = pass.surveyor().reach;
        let start = self.position.offset;
        // On S3 each piece would be a request for a larger block.
        if !self.object.is_local() || start + reach.piece_bytes >= self.object.size {
            return self.read_in_turn(pass, start + reach.piece_bytes);
        }
        let mut cuts = vec![Cut { offset: start, may_end_row: true }];
        for _ in 0..reach.threads as u64 * PIECES_FOR_EACH_THREAD {
            let last = cuts[cuts.len() - 1].offset;
            if last < self.object.size {
                cuts.push(cut_after(self.object, last + reach.piece_bytes)?);
            }
        }
        let (object, so_far, manner) = (self.object, &*pass, pass.manner());
        let (spans, has_unfit_spans) = (&self.shared_spans, &self.has_unfit_spans);
        let guess = |index: usize| {
            let [start, end] = [cuts[index], cuts[index + 1]];
            if !start.may_end_row || !end.may_end_row {
                return None;
            }
            let text = || Decoded::resume(object, start.offset..end.offset, 1);
            let shares = spans.are_worth_sharing() && !has_unfit_spans.load(Ordering::Relaxed);
            if shares && let Some(piece) = spans.read(so_far, &manner, text(), reach.span_bytes) {
                return Some(piece);
            }
            let (mut fork, mut text) = (so_far.fork(), text());
            fork.read(&mut text, u64::MAX).ok()?;
            has_unfit_spans.fetch_or(shares, Ordering::Relaxed);
            Some(fork.into_piece(start.offset, text.line - 1))
        };
        let pieces = side_by_side(cuts.len() - 1, reach.threads, guess);
        for (ends, piece) in cuts.windows(2).zip(pieces) {
            let Position { offset, line } = self.position;
            if !self.has_more || offset >= ends[1].offset {
                continue;
            }
            if let Some(piece) = piece.filter(|_| offset == ends[0].offset)
                && pass.join(&piece, self.position)
            {
                self.text = None;
                self.has_more = ends[1].offset < self.object.size;
                self.end_segment(
                    pass,
                    Position { offset: ends[1].offset, line: line + piece.line_ends },
                );
            } else {
                self.read_in_turn(pass, ends[1].offset)?;
            }
        }
        Ok(())
    }

    fn read_in_turn<'a>(&mut self, pass: &mut impl Pass<'a>, until: u64) -> Result<()> {
        let Position { offset, line } = self.position;
        let rest = || Decoded::resume(self.object, offset..self.object.size, line);
        let text = self.text.get_or_insert_with(rest);
        self.has_more = pass.read(text, until)?;
        let end = text.position().unwrap_or_default();
        self.end_segment(pass, end);
        Ok(())
    }

    fn end_segment<'a>(&mut self, pass: &mut impl Pass<'a>, end: Position) {
        let start = std::mem::replace(&mut self.start, end);
        self.position = end;
        if end.offset > start.offset {
            self.segments.push(Segment { offsets: start.offset..end.offset, line: start.line });
        }
        let logged = &mut pass.surveyor().log;
        let is_kept = match (&mut self.log, &mut *logged) {
            (Some(log), Some((_, rows))) => log.add(std::mem::take(rows)).is_ok(),
            _ => false,
        };
        if !is_kept {
            self.log = None;
            *logged = None;
        }
    }
}

/// The first place after `offset` where a row is likely to start.
fn cut_after(object: &Object, offset: u64) -> Result<Cut> {
    if offset >= object.size {
        return Ok(Cut { offset: object.size, may_end_row: true });
    }
    for length in SEARCH_BYTES {
        let bytes = object.range(offset, object.size.min(offset + length))?;
        // MySQL escapes a line feed with a backslash, and a piece that ended there would not show it.
        let is_bare = |at: &usize| *at > 0 && bytes[at - 1] != b'\\';
        if let Some(at) = memchr_iter(b'\n', &bytes).find(is_bare) {
            return Ok(Cut { offset: offset + at as u64 + 1, may_end_row: true });
        }
    }
    Ok(Cut { offset, may_end_row: false })
}

/// The results of `count` jobs, in order. This thread is one of those that do them.
fn side_by_side<T: Send>(
    count: usize,
    threads: usize,
    job: impl Fn(usize) -> Option<T> + Sync,
) -> Vec<Option<T>> {
    let results = parking_lot::Mutex::new(Vec::from_iter((0..count).map(|_| None)));
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some(index) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|at| *at < count)
        {
            let result = job(index);
            results.lock()[index] = result;
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(count) {
            // Where no thread is to be had, the others do its share.
            let _ = std::thread::Builder::new().name("survey".into()).spawn_scoped(scope, work);
        }
        work();
    });
    results.into_inner()
}
