//! Lets the first passes over two files survey the text that they have in common just once.
//!
//! A copy is mostly written as its original is. So each pass cuts its text into spans, at rows that
//! their own bytes single out, and the cuts fall alike in both files whatever was added or left out
//! before them. Whichever pass comes to a span first surveys it, and the other takes the result.
//!
//! Invariant: a result is taken only for the same text, under the same manner of reading.

use std::any::Any;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock, Weak};

use memchr::memchr_iter;
use parking_lot::Mutex;

use super::decode::{Decoded, Position};
use super::digest::of_long_text;
use super::pieces::{Pass, Piece};
use crate::vector::padded;

/// What the results that wait to be taken may hold. It is enough for a lead of about 250 MB of text.
const MAX_BYTES: usize = 8 << 20;
/// After this many spans in a row that no other pass had, the files are taken to be unlike. One
/// pass may also be that far ahead of the other, so it is about as many as there is room for.
const MAX_MISSES: u32 = 2048;
/// No span is longer than this many of the usual.
const MAX_LENGTHS: usize = 4;

/// The spans of all the first passes that are under way in this process.
#[derive(Default)]
pub struct SharedSpans(Mutex<State>);

#[derive(Default)]
struct State {
    results: HashMap<SpanId, Arc<Outcome>>,
    /// The latest spans with the size of their results, the oldest first.
    latest: VecDeque<(SpanId, usize)>,
    bytes: usize,
    has_company: bool,
    misses: u32,
}

/// Tells spans apart. Only those that start alike and are as long rest on their digests.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct SpanId {
    manner: u64,
    head: [u8; 16],
    length: usize,
    digest: u64,
}

/// A [`Piece`], or `None` for a span that is not whole rows.
type Outcome = OnceLock<Option<Box<dyn Any + Send + Sync>>>;

impl SharedSpans {
    /// They last for as long as any pass holds them.
    pub fn join() -> Arc<Self> {
        static CURRENT: Mutex<Weak<SharedSpans>> = Mutex::new(Weak::new());
        let mut current = CURRENT.lock();
        let Some(spans) = current.upgrade() else {
            let spans = Arc::default();
            *current = Arc::downgrade(&spans);
            return spans;
        };
        let mut state = spans.0.lock();
        state.has_company = true;
        state.misses = 0;
        drop(state);
        spans
    }

    pub fn are_worth_sharing(&self) -> bool {
        let state = self.0.lock();
        state.has_company && state.misses < MAX_MISSES
    }

    /// How many results have yet to be taken.
    #[cfg(test)]
    pub fn waiting(&self) -> usize {
        self.0.lock().results.len()
    }

    /// What a fork of `pass` would find in all of `text`, in spans of about `span_bytes`. `None` if
    /// one of those cannot be read by itself.
    pub fn read<'a, P: Pass<'a>>(
        &self,
        pass: &P,
        manner: &str,
        mut text: Decoded,
        span_bytes: usize,
    ) -> Option<Piece<P::Noted>> {
        let manner = of_long_text(manner);
        let origin = text.position()?.offset;
        // A span that another pass is still at is put off, so that neither waits.
        let mut spans = Vec::new();
        loop {
            // The first is short, so that the cuts soon fall in step with the other file's.
            let least = if spans.is_empty() { 0 } else { span_bytes / 2 };
            let length = span_length(&mut text, least, span_bytes)?;
            if length == 0 {
                break;
            }
            let span = &text.text()[..length];
            let head = padded(span.as_bytes(), 0);
            let id = SpanId { manner, head, length, digest: of_long_text(span) };
            let offset = text.position()?.offset;
            let (outcome, is_new) = self.claim(id);
            if is_new {
                let survey = || {
                    let piece = survey_span(pass, &mut text, length)?;
                    self.keep(id, piece.seen.bytes());
                    Some(Box::new(piece) as Box<_>)
                };
                outcome.get_or_init(survey).as_ref()?;
            } else {
                text.consume_lines(length, 0);
            }
            spans.push((offset, outcome));
        }
        let mut whole = pass.fork();
        let mut line = 1;
        for (offset, outcome) in spans {
            let piece = outcome.get_or_init(|| None).as_ref()?.downcast_ref::<Piece<P::Noted>>()?;
            whole.join(piece, Position { offset, line }).then_some(())?;
            line += piece.line_ends;
        }
        Some(whole.into_piece(origin, line - 1))
    }

    /// The place for a span's result, and whether it is the caller's to fill.
    fn claim(&self, id: SpanId) -> (Arc<Outcome>, bool) {
        let mut state = self.0.lock();
        let (outcome, is_new) = match state.results.entry(id) {
            Entry::Occupied(known) => (known.remove(), false),
            Entry::Vacant(place) => (Arc::clone(place.insert(Arc::default())), true),
        };
        state.misses = if is_new { state.misses.saturating_add(1) } else { 0 };
        (outcome, is_new)
    }

    /// Counts a result of this size, and forgets the oldest that there is no room for.
    fn keep(&self, id: SpanId, bytes: usize) {
        let mut state = self.0.lock();
        state.latest.push_back((id, bytes));
        state.bytes += bytes;
        while state.bytes > MAX_BYTES
            && let Some((oldest, bytes)) = state.latest.pop_front()
        {
            state.results.remove(&oldest);
            state.bytes -= bytes;
        }
    }
}

/// `None` unless the first `length` bytes of `text` are whole rows.
fn survey_span<'a, P: Pass<'a>>(
    pass: &P,
    text: &mut Decoded,
    length: usize,
) -> Option<Piece<P::Noted>> {
    let offset = text.position()?.offset;
    let end = offset + length as u64;
    let mut fork = pass.fork();
    text.line = 1;
    fork.read(text, end).ok()?;
    (text.position()?.offset == end).then(|| fork.into_piece(offset, text.line - 1))
}

/// Brings the next span into the window, and gives its length. It has at least `least` bytes,
/// unless the text ends before.
fn span_length(text: &mut Decoded, least: usize, span_bytes: usize) -> Option<usize> {
    let mut last_line_feed = None;
    loop {
        let bytes = text.text().as_bytes();
        let from = last_line_feed.map_or(least, |at| at + 1).min(bytes.len());
        for end in memchr_iter(b'\n', &bytes[from..]).map(|at| from + at) {
            let Some(before) = last_line_feed.replace(end) else { continue };
            let line = &bytes[before + 1..end];
            let is_cut =
                lot(line) & (span_bytes / 2 - 1) <= line.len() || end > MAX_LENGTHS * span_bytes;
            // MySQL escapes a line feed with a backslash.
            if is_cut && !line.ends_with(b"\\") {
                return Some(end + 1);
            }
        }
        if text.is_last {
            return Some(bytes.len());
        }
        text.fill().ok()?;
    }
}

/// A number that is as good as random, and the same for the same line.
#[inline(always)]
fn lot(line: &[u8]) -> usize {
    let mix = |state: u64, at: usize| {
        (state.rotate_left(32) ^ u64::from_le_bytes(padded(line, at)))
            .wrapping_mul(0x9E37_79B9_7F4A_7C15)
    };
    ([0, line.len() / 2, line.len().saturating_sub(8)].into_iter().fold(0, mix) >> 40) as usize
}
