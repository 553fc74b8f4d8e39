//! What the first pass over a file keeps of each row, so that a check need not read the file again:
//! its key, where it ends, and the digest of its bytes.
//!
//! The key is not settled by then, so the log is of the likeliest column. It only saves time, and is
//! given up at the first key that is not a plain integer, or if it cannot be written.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::buffer::{Buffer, MutableBuffer, ScalarBuffer};
use concord_canon::number::plain_integer;
use concord_error::Result;
use concord_memory::{MemoryBudget, Reservation};

use super::Parsed;
use super::digest::Digested;
use super::marks::MarkBuilder;
use crate::vector::short_integer;

/// The rows of one segment, as they are being read.
#[derive(Debug, Default)]
pub struct LoggedRows {
    /// Where the first starts.
    start: Option<u64>,
    keys: Vec<i64>,
    digests: Vec<u64>,
    /// Counted from `start`. Each row is taken to start where the one before it ends.
    ends: Vec<u32>,
}

#[derive(Debug)]
pub struct KeyLog {
    /// The position of the key's cell in a row.
    pub position: usize,
    /// The least key and the greatest.
    pub extent: [i64; 2],
    /// Each key is greater than the one before it.
    pub is_rising: bool,
    chunks: Vec<Chunk>,
    reservation: Reservation,
    max_memory_bytes: usize,
    /// Has the chunks that do not fit in memory, and is of this length.
    spill: Option<(File, u64)>,
}

#[derive(Debug)]
struct Chunk {
    start: u64,
    /// The keys, the digests and the ends.
    columns: [Stored; 3],
}

#[derive(Debug)]
enum Stored {
    InMemory(Buffer),
    Spilled(Range<u64>),
}

impl LoggedRows {
    pub fn with_capacity(rows: usize) -> Self {
        Self {
            start: None,
            keys: Vec::with_capacity(rows),
            digests: Vec::with_capacity(rows),
            ends: Vec::with_capacity(rows),
        }
    }

    /// `None` if the log must be given up.
    pub fn add(&mut self, parsed: Parsed<'_>, key: usize, null_texts: &[String]) -> Option<()> {
        let integer = |text: &str| {
            plain_integer(text.as_bytes()).filter(|_| !null_texts.iter().any(|null| null == text))
        };
        match parsed {
            Parsed::Row { raw: "", .. } => return None,
            Parsed::Row { row, raw, offset } => {
                let digest = Digested::WholeRow.of_single_row(row, raw);
                self.keys.push(integer(row.text(key))?);
                self.digests.push(digest);
                let start = *self.start.get_or_insert(offset);
                self.ends.push(u32::try_from(offset + raw.len() as u64 - start).ok()?);
            }
            Parsed::Block(block) => {
                let mut scratch = String::new();
                for span in
                    Some(key).filter(|key| *key < block.width).map(|key| block.column(key))?
                {
                    let bytes = span.range();
                    let short = short_integer(block.text.as_bytes(), bytes.start, bytes.len());
                    self.keys.push(match short {
                        Some(key) if null_texts.is_empty() => key,
                        _ => integer(block.cell(span, &mut scratch).text)?,
                    });
                }
                let digest = |(row, cells)| Digested::WholeRow.of_block_row(block, row, cells);
                self.digests.extend(block.cells().enumerate().map(digest));
                let start = *self.start.get_or_insert(block.offsets(0).start);
                u32::try_from(block.offsets(block.rows() - 1).end - start).ok()?;
                self.ends.extend(block.ends().map(|end| (end - start) as u32));
            }
        }
        Some(())
    }
}

impl KeyLog {
    pub fn new(position: usize, memory: &MemoryBudget, max_memory_bytes: usize) -> Self {
        Self {
            position,
            extent: [i64::MAX, i64::MIN],
            is_rising: true,
            chunks: Vec::new(),
            reservation: memory.reserve("the keys of a file"),
            max_memory_bytes,
            spill: None,
        }
    }

    pub fn add(&mut self, rows: LoggedRows) -> io::Result<()> {
        let LoggedRows { start: Some(start), keys, digests, ends } = rows else { return Ok(()) };
        for key in &keys {
            self.is_rising &= *key > self.extent[1];
            self.extent = [self.extent[0].min(*key), self.extent[1].max(*key)];
        }
        let keys = self.store(Buffer::from_vec(keys))?;
        let digests = self.store(Buffer::from_vec(digests))?;
        let ends = self.store(Buffer::from_vec(ends))?;
        self.chunks.push(Chunk { start, columns: [keys, digests, ends] });
        Ok(())
    }

    fn store(&mut self, column: Buffer) -> io::Result<Stored> {
        let fits = self.reservation.bytes() + column.capacity() <= self.max_memory_bytes;
        if fits && self.reservation.grow_if_spare(column.capacity()) {
            return Ok(Stored::InMemory(column));
        }
        let (file, length) = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert((tempfile::tempfile()?, 0)),
        };
        file.write_all(&column)?;
        let start = std::mem::replace(length, *length + column.len() as u64);
        Ok(Stored::Spilled(start..*length))
    }

    pub fn chunks(&self) -> usize {
        self.chunks.len()
    }

    /// The keys and the marks of a chunk's rows. `base` is as for [`MarkBuilder`].
    pub fn read(&self, chunk: usize, base: u64) -> Result<[ArrayRef; 2]> {
        let Chunk { start, columns: [keys, digests, ends] } = &self.chunks[chunk];
        let keys = ScalarBuffer::<i64>::from(self.load(keys)?);
        let digests = ScalarBuffer::<u64>::from(self.load(digests)?);
        let ends = ScalarBuffer::<u32>::from(self.load(ends)?);
        let mut marks = MarkBuilder::new(base + start, keys.len());
        let mut row_start = 0;
        for (digest, end) in digests.iter().zip(&ends) {
            marks.push(row_start..u64::from(*end), *digest);
            row_start = u64::from(*end);
        }
        Ok([Arc::new(Int64Array::new(keys, None)), marks.finish()])
    }

    fn load(&self, column: &Stored) -> io::Result<Buffer> {
        let bytes = match column {
            Stored::InMemory(column) => return Ok(column.clone()),
            Stored::Spilled(bytes) => bytes,
        };
        let (file, _) = self.spill.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let mut column = MutableBuffer::from_len_zeroed((bytes.end - bytes.start) as usize);
        file.read_exact_at(&mut column, bytes.start)?;
        Ok(column.into())
    }
}
