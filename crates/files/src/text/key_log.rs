//! What the first pass over a file keeps of its rows, so that a check need not read the file again:
//! their keys, where they end, and the digests of their bytes.
//!
//! The key is not settled by then, so the log is of the likeliest column. It only saves time, and is
//! given up at the first key that is not a plain integer, or if it cannot be written.
//!
//! In a large file, neighbouring rows are logged as one run while their keys rise within one
//! [grain](KeyLog::GRAIN). So a file in the order of its key has a log of a few bytes a row.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, UInt32Array};
use arrow::buffer::{Buffer, MutableBuffer, ScalarBuffer};
use concord_canon::number::plain_integer;
use concord_error::Result;
use concord_memory::{MemoryBudget, Reservation};

use super::Parsed;
use super::digest::Digested;
use super::marks::MarkBuilder;
use crate::vector::short_integer;

/// A chunk has at least this many runs, unless it is the last or its rows are very long.
const CHUNK_RUNS: usize = 8192;

/// Some neighbouring rows, as they are being read.
#[derive(Debug, Default)]
pub struct LoggedRows {
    /// Where the first starts.
    start: Option<u64>,
    runs: Vec<Run>,
}

/// Neighbouring rows whose keys rise, and are in one grain.
#[derive(Debug, Clone, Copy)]
struct Run {
    /// The first key that the grain could have.
    grain: i64,
    /// A bit for each of the grain's keys that a row has.
    keys: u32,
    /// Counted from the start of its chunk. Each run is taken to start where the one before it ends.
    end: u32,
    /// The sum of the rows' digests, wrapped around.
    digest: u64,
}

#[derive(Debug)]
pub struct KeyLog {
    /// The position of the key's cell in a row.
    pub position: usize,
    /// The least key and the greatest.
    pub extent: [i64; 2],
    /// Each key is greater than the one before it.
    pub is_rising: bool,
    /// Some run has more than one row.
    pub has_joined_rows: bool,
    chunks: Vec<Chunk>,
    /// The rows after the last chunk.
    pending: LoggedRows,
    reservation: Reservation,
    max_memory_bytes: usize,
    /// Has the chunks that do not fit in memory, and is of this length.
    spill: Option<(File, u64)>,
}

#[derive(Debug)]
struct Chunk {
    start: u64,
    runs: Stored,
}

#[derive(Debug)]
enum Stored {
    InMemory(Buffer),
    Spilled(Range<u64>),
}

impl Run {
    fn first_key(self) -> i64 {
        self.grain + i64::from(self.keys.trailing_zeros())
    }

    fn last_key(self) -> i64 {
        self.grain + i64::from(self.keys.ilog2())
    }

    fn all_keys(self) -> impl Iterator<Item = i64> {
        let without_first = |keys: &u32| Some(keys & (keys - 1)).filter(|rest| *rest != 0);
        let rests = std::iter::successors(Some(self.keys), without_first);
        rests.map(move |keys| Self { keys, ..self }.first_key())
    }

    fn to_words(self) -> [u64; 3] {
        [self.grain as u64, u64::from(self.keys) << 32 | u64::from(self.end), self.digest]
    }

    fn from_words([grain, keys_and_end, digest]: [u64; 3]) -> Self {
        let (keys, end) = ((keys_and_end >> 32) as u32, keys_and_end as u32);
        Self { grain: grain as i64, keys, end, digest }
    }
}

impl LoggedRows {
    /// `None` if the log must be given up. Without `joins_rows`, each row is a run.
    pub fn add(
        &mut self,
        parsed: Parsed<'_>,
        key: usize,
        null_texts: &[String],
        joins_rows: bool,
    ) -> Option<()> {
        let integer = |text: &str| {
            plain_integer(text.as_bytes()).filter(|_| !null_texts.iter().any(|null| null == text))
        };
        match parsed {
            Parsed::Row { raw: "", .. } => return None,
            Parsed::Row { row, raw, offset } => {
                let digest = Digested::WholeRow.of_single_row(row, raw);
                let start = *self.start.get_or_insert(offset);
                let end = u32::try_from(offset + raw.len() as u64 - start).ok()?;
                self.push(integer(row.text(key))?, digest, end, joins_rows);
            }
            Parsed::Block(block) => {
                let start = *self.start.get_or_insert(block.offsets(0).start);
                u32::try_from(block.offsets(block.rows() - 1).end - start).ok()?;
                let mut scratch = String::new();
                // A copy is known not to change as runs are written, and so stays in registers.
                let block = &{ *block };
                for (row, cells) in block.cells().enumerate() {
                    let span = *cells.get(key)?;
                    let bytes = span.range();
                    let key = match short_integer(block.text.as_bytes(), bytes.start, bytes.len()) {
                        Some(key) if null_texts.is_empty() => key,
                        _ => integer(block.cell(span, &mut scratch).text)?,
                    };
                    let digest = Digested::WholeRow.of_block_row(block, row, cells);
                    self.push(key, digest, (block.offsets(row).end - start) as u32, joins_rows);
                }
            }
        }
        Some(())
    }

    /// The same rows, with offsets that are counted from `origin` on.
    pub fn counted_from(mut self, origin: u64) -> Self {
        self.start = self.start.map(|start| start - origin);
        self
    }

    /// Adds later rows, whose offsets are counted from `origin` on. `None` if they are too far away.
    pub fn append(&mut self, later: &Self, origin: u64) -> Option<()> {
        let Some((start, last)) = later.start.zip(later.runs.last()) else { return Some(()) };
        let shift =
            u32::try_from(origin + start - *self.start.get_or_insert(origin + start)).ok()?;
        shift.checked_add(last.end)?;
        self.runs.extend(later.runs.iter().map(|run| Run { end: shift + run.end, ..*run }));
        Some(())
    }

    pub fn bytes(&self) -> usize {
        self.runs.capacity() * size_of::<Run>()
    }

    #[inline(always)]
    fn push(&mut self, key: i64, digest: u64, end: u32, joins_rows: bool) {
        let place = key.rem_euclid(KeyLog::GRAIN.into());
        let (grain, bit) = (key - place, 1 << place);
        match self.runs.last_mut() {
            Some(run) if joins_rows && run.grain == grain && bit > run.keys => {
                run.keys |= bit;
                run.end = end;
                run.digest = run.digest.wrapping_add(digest);
            }
            _ => self.runs.push(Run { grain, keys: bit, end, digest }),
        }
    }
}

impl KeyLog {
    /// A grain is this many keys, from a multiple of it on.
    pub const GRAIN: u32 = u32::BITS;

    pub fn new(position: usize, memory: &MemoryBudget, max_memory_bytes: usize) -> Self {
        Self {
            position,
            extent: [i64::MAX, i64::MIN],
            is_rising: true,
            has_joined_rows: false,
            chunks: Vec::new(),
            pending: LoggedRows::default(),
            reservation: memory.reserve("the keys of a file"),
            max_memory_bytes,
            spill: None,
        }
    }

    pub fn add(&mut self, rows: LoggedRows) -> io::Result<()> {
        if self.pending.runs.len() >= CHUNK_RUNS || self.pending.append(&rows, 0).is_none() {
            self.end_chunk()?;
            self.pending = rows;
        }
        Ok(())
    }

    /// Comes after the last rows, too.
    pub fn end_chunk(&mut self) -> io::Result<()> {
        let LoggedRows { start: Some(start), runs } = std::mem::take(&mut self.pending) else {
            return Ok(());
        };
        let mut words = Vec::with_capacity(runs.len());
        for run in runs {
            let [first, last] = [run.first_key(), run.last_key()];
            self.is_rising &= first > self.extent[1];
            self.has_joined_rows |= first != last;
            self.extent = [self.extent[0].min(first), self.extent[1].max(last)];
            words.push(run.to_words());
        }
        let runs = self.store(Buffer::from_vec(words.into_flattened()))?;
        self.chunks.push(Chunk { start, runs });
        Ok(())
    }

    fn store(&mut self, words: Buffer) -> io::Result<Stored> {
        let fits = self.reservation.bytes() + words.capacity() <= self.max_memory_bytes;
        if fits && self.reservation.grow_if_spare(words.capacity()) {
            return Ok(Stored::InMemory(words));
        }
        let (file, length) = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert((tempfile::tempfile()?, 0)),
        };
        file.write_all(&words)?;
        let start = std::mem::replace(length, *length + words.len() as u64);
        Ok(Stored::Spilled(start..*length))
    }

    pub fn chunks(&self) -> usize {
        self.chunks.len()
    }

    /// The key of each of a chunk's rows.
    pub fn keys(&self, chunk: usize) -> Result<ArrayRef> {
        let keys = self.runs_of(chunk)?.into_iter().flat_map(Run::all_keys);
        Ok(Arc::new(Int64Array::from(Vec::from_iter(keys))))
    }

    /// For each of a chunk's runs: its first key, its mark, and its number of rows. The digest in a
    /// mark is the sum of those of the rows, wrapped around. `base` is as for [`MarkBuilder`].
    pub fn runs(&self, chunk: usize, base: u64) -> Result<[ArrayRef; 3]> {
        let runs = self.runs_of(chunk)?;
        let mut marks = MarkBuilder::new(base + self.chunks[chunk].start, runs.len());
        let mut start = 0;
        for run in &runs {
            marks.push(start..run.end.into(), run.digest);
            start = run.end.into();
        }
        let keys = Int64Array::from_iter_values(runs.iter().map(|run| run.first_key()));
        let rows = UInt32Array::from_iter_values(runs.iter().map(|run| run.keys.count_ones()));
        Ok([Arc::new(keys), marks.finish(), Arc::new(rows)])
    }

    fn runs_of(&self, chunk: usize) -> io::Result<Vec<Run>> {
        let words = ScalarBuffer::<u64>::from(self.load(&self.chunks[chunk].runs)?);
        Ok(words.as_chunks().0.iter().copied().map(Run::from_words).collect())
    }

    fn load(&self, words: &Stored) -> io::Result<Buffer> {
        let bytes = match words {
            Stored::InMemory(words) => return Ok(words.clone()),
            Stored::Spilled(bytes) => bytes,
        };
        let (file, _) = self.spill.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let mut words = MutableBuffer::from_len_zeroed((bytes.end - bytes.start) as usize);
        file.read_exact_at(&mut words, bytes.start)?;
        Ok(words.into())
    }
}
