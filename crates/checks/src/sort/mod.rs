//! Sorts records in bounded memory, spilling sorted runs to temporary files.

pub mod records;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use concord_error::{Error, Result, error};

/// What one sort holds before it spills, unless the memory limit is low.
pub const SORT_MEMORY_BYTES: usize = 16 << 20;
/// More runs than this are merged into one, so that open files stay few.
const MAX_RUNS: usize = 64;
const BUFFER_BYTES: usize = 32 << 10;

/// A record that can be written to a file and read back.
pub trait Spill: Ord + Sized {
    /// The memory that it takes up.
    fn bytes(&self) -> usize;

    fn write(&self, out: &mut impl Write) -> io::Result<()>;

    fn read(input: &mut impl Read) -> io::Result<Self>;
}

/// Takes records in any order.
pub struct Sorter<R = Vec<u8>> {
    memory_bytes: usize,
    used_bytes: usize,
    records: Vec<R>,
    /// Each with the number of merges that it has been through.
    runs: Vec<(u32, File)>,
}

/// The records in order, with a look at the first that is left.
pub struct Sorted<R = Vec<u8>> {
    runs: Vec<Run<R>>,
    heads: BinaryHeap<Reverse<(R, usize)>>,
}

enum Run<R> {
    Memory(std::vec::IntoIter<R>),
    File(BufReader<File>),
}

impl<R: Spill> Sorter<R> {
    pub fn new(memory_bytes: usize) -> Self {
        Self { memory_bytes, used_bytes: 0, records: Vec::new(), runs: Vec::new() }
    }

    pub fn push(&mut self, record: R) -> Result<()> {
        self.used_bytes += record.bytes();
        self.records.push(record);
        if self.used_bytes >= self.memory_bytes {
            self.spill().map_err(spill_failure)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted<R>> {
        self.records.sort_unstable();
        let files = self.runs.into_iter().map(|(_, file)| Run::from_file(file));
        Sorted::new(files.chain([Run::Memory(self.records.into_iter())]).collect())
            .map_err(spill_failure)
    }

    fn spill(&mut self) -> io::Result<()> {
        self.records.sort_unstable();
        self.runs.push((0, write_run(self.records.drain(..).map(Ok))?));
        self.used_bytes = 0;
        while let Some(first) = self.runs.len().checked_sub(MAX_RUNS)
            && self.runs[first].0 == self.runs[self.runs.len() - 1].0
        {
            let merges = self.runs[first].0 + 1;
            let files = self.runs.drain(first..).map(|(_, file)| Run::from_file(file));
            let mut merged = Sorted::<R>::new(files.collect())?;
            self.runs.push((merges, write_run(std::iter::from_fn(|| merged.take().transpose()))?));
        }
        Ok(())
    }
}

impl<R: Spill> Sorted<R> {
    fn new(mut runs: Vec<Run<R>>) -> io::Result<Self> {
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next()?.map(|record| Reverse((record, index))));
        }
        Ok(Self { runs, heads })
    }

    pub fn peek(&self) -> Option<&R> {
        self.heads.peek().map(|Reverse((record, _))| record)
    }

    pub fn pop(&mut self) -> Result<Option<R>> {
        self.take().map_err(spill_failure)
    }

    fn take(&mut self) -> io::Result<Option<R>> {
        let Some(mut first) = self.heads.peek_mut() else { return Ok(None) };
        Ok(Some(match self.runs[first.0.1].next()? {
            Some(next) => std::mem::replace(&mut first.0.0, next),
            None => PeekMut::pop(first).0.0,
        }))
    }
}

impl<R: Spill> Run<R> {
    fn from_file(file: File) -> Self {
        Self::File(BufReader::with_capacity(BUFFER_BYTES, file))
    }

    fn next(&mut self) -> io::Result<Option<R>> {
        match self {
            Self::Memory(records) => Ok(records.next()),
            Self::File(file) => {
                let is_over = file.fill_buf()?.is_empty();
                if is_over { Ok(None) } else { R::read(file).map(Some) }
            }
        }
    }
}

fn write_run<R: Spill>(records: impl Iterator<Item = io::Result<R>>) -> io::Result<File> {
    let mut writer = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile()?);
    for record in records {
        record?.write(&mut writer)?;
    }
    let mut file = writer.into_inner()?;
    file.rewind()?;
    Ok(file)
}

impl Spill for Vec<u8> {
    fn bytes(&self) -> usize {
        // The allocator keeps two words of its own.
        size_of::<Self>() + self.capacity() + 16
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.len().to_le_bytes())?;
        out.write_all(self)
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        let mut length = [0; size_of::<usize>()];
        input.read_exact(&mut length)?;
        let mut record = vec![0; usize::from_le_bytes(length)];
        input.read_exact(&mut record)?;
        Ok(record)
    }
}

pub fn spill_failure(cause: io::Error) -> Error {
    error!(Io, "cannot spill rows to a temporary file: {cause}")
        .with_hint("TMPDIR names the folder that is used.")
}
