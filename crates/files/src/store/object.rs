//! One file, read in blocks. Its methods block.
//!
//! Invariant: every byte comes from the file as it was when it was listed.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use concord_error::{Error, Result, error};
use concord_memory::MemoryBudget;
use concord_urls::Secrets;
use object_store::ObjectMeta;
use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempPath};

use super::bucket::Bucket;
use crate::Stop;

/// A larger one pays only where each is a request.
const SMALL_BLOCK_BYTES: u64 = 256 << 10;
const LARGE_BLOCK_BYTES: u64 = 8 << 20;
const CACHE_BYTES: u64 = 32 << 20;

#[derive(Debug, Clone)]
pub struct Object {
    /// For messages.
    pub name: String,
    pub size: u64,
    /// What its readers count their large buffers against.
    pub memory: MemoryBudget,
    path: String,
    place: Place,
    /// What its name has from placeholders, which errors must not show.
    pub(super) secrets: Arc<Secrets>,
}

#[derive(Debug, Clone)]
enum Place {
    Disk { modified: Option<SystemTime> },
    Bucket { bucket: Arc<Bucket>, tag: Option<String> },
    Scratch(Arc<TempPath>),
}

pub fn changed() -> Error {
    error!(DataChanged, "it changed while it was being read")
}

impl Object {
    pub(super) fn on_disk(path: &str, metadata: &Metadata) -> Self {
        let place = Place::Disk { modified: metadata.modified().ok() };
        let memory = MemoryBudget::default();
        Self {
            name: path.into(),
            size: metadata.len(),
            memory,
            path: path.into(),
            place,
            secrets: Arc::default(),
        }
    }

    pub(super) fn in_bucket(bucket: &Arc<Bucket>, meta: ObjectMeta) -> Self {
        let path = meta.location.to_string();
        let place = Place::Bucket { bucket: Arc::clone(bucket), tag: meta.e_tag };
        let memory = MemoryBudget::default();
        Self {
            name: format!("{}/{path}", bucket.root),
            size: meta.size,
            memory,
            path,
            place,
            secrets: Arc::default(),
        }
    }

    /// What was packed inside this file, in a scratch file that lasts as long as the result.
    pub fn unpacked(&self, content: &mut dyn Read, stop: &Stop) -> Result<Self> {
        let (mut scratch, mut size) = (NamedTempFile::new()?, 0);
        loop {
            stop.check()?;
            let copied = io::copy(&mut (&mut *content).take(LARGE_BLOCK_BYTES), &mut scratch);
            match copied.map_err(|cause| error!(InvalidData, "it cannot be unpacked: {cause}"))? {
                0 => break,
                bytes => size += bytes,
            }
        }
        scratch.flush()?;
        let place = Place::Scratch(Arc::new(scratch.into_temp_path()));
        Ok(Self { size, path: String::new(), place, ..self.clone() })
    }

    /// Is the same on every machine that sees this version of this file.
    pub fn identity(&self) -> String {
        let version = match &self.place {
            Place::Disk { modified } => format!("{modified:?}"),
            Place::Bucket { tag, .. } => format!("{tag:?}"),
            Place::Scratch(path) => path.display().to_string(),
        };
        format!("{} {} {version}", self.name.rsplit('/').next().unwrap_or_default(), self.size)
    }

    /// Changes whenever the file does. `None` if that is not certain. A tool can put back the time
    /// of a file's last change, but not that of its inode's.
    pub fn version(&self) -> Option<String> {
        let stamp = match &self.place {
            Place::Disk { modified } => {
                let now = std::fs::metadata(&self.path).ok()?;
                let is_as_listed = now.is_file() && now.modified().ok() == *modified;
                let inode = (now.dev(), now.ino(), now.ctime(), now.ctime_nsec());
                is_as_listed.then(|| format!("{modified:?} {inode:?}"))?
            }
            Place::Bucket { tag, .. } => tag.clone()?,
            Place::Scratch(_) => return None,
        };
        Some(format!("{:?} {} {stamp}", self.name, self.size))
    }

    /// Whether reading a small part of it is cheap.
    pub fn is_local(&self) -> bool {
        !matches!(self.place, Place::Bucket { .. })
    }

    pub fn add_context(&self, error: Error) -> Error {
        self.secrets.conceal(error.in_context(concord_error::Context::File(self.name.clone())))
    }

    /// For a look at a small part of it.
    pub fn peek(&self) -> Cursor {
        self.cursor(SMALL_BLOCK_BYTES, 2)
    }

    /// For reading on from this many places at once.
    pub fn stream(&self, places: usize) -> Cursor {
        let share = CACHE_BYTES / (places as u64 + 1);
        let block_bytes = match self.place {
            Place::Bucket { .. } => share.clamp(SMALL_BLOCK_BYTES, LARGE_BLOCK_BYTES),
            _ => share.clamp(SMALL_BLOCK_BYTES / 8, SMALL_BLOCK_BYTES),
        };
        self.cursor(block_bytes, places + 1)
    }

    fn cursor(&self, block_bytes: u64, capacity: usize) -> Cursor {
        let (object, cache, failure) = (self.clone(), Mutex::default(), Mutex::default());
        Cursor { blocks: Arc::new(Blocks { object, block_bytes, capacity, cache, failure }), at: 0 }
    }

    /// The bytes between two offsets.
    pub fn range(&self, start: u64, end: u64) -> Result<Bytes> {
        let from_disk = |file: &mut File| {
            let mut bytes = Vec::with_capacity((end - start) as usize);
            file.seek(SeekFrom::Start(start))?;
            file.take(end - start).read_to_end(&mut bytes).map(|_| Bytes::from(bytes))
        };
        let bytes = match &self.place {
            Place::Bucket { bucket, tag } => {
                bucket.range(&self.path, tag.as_deref(), start..end)?
            }
            Place::Scratch(path) => from_disk(&mut File::open(&**path)?)?,
            Place::Disk { .. } => {
                let mut file = File::open(&self.path)?;
                let bytes = from_disk(&mut file)?;
                self.confirm_unchanged(&file)?;
                bytes
            }
        };
        if bytes.len() as u64 == end - start { Ok(bytes) } else { Err(changed()) }
    }

    /// Called after each read from disk.
    fn confirm_unchanged(&self, file: &File) -> Result<()> {
        let Place::Disk { modified } = &self.place else { return Ok(()) };
        let now = file.metadata()?;
        let is_as_listed = now.len() == self.size && now.modified().ok() == *modified;
        if is_as_listed { Ok(()) } else { Err(changed()) }
    }
}

/// Some ranges of a file, one after the other. From disk they are read with no copy in between.
pub struct Ranges {
    cursor: Cursor,
    left: VecDeque<Range<u64>>,
}

impl Ranges {
    pub fn new(cursor: Cursor, ranges: Vec<Range<u64>>) -> Self {
        Self { cursor, left: ranges.into() }
    }

    fn read_ranges(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let object = &self.cursor.blocks.object;
        let file = match &object.place {
            _ if self.left.is_empty() => return Ok(0),
            Place::Disk { .. } => Some(File::open(&object.path)?),
            Place::Scratch(path) => Some(File::open(&**path)?),
            _ => None,
        };
        let mut filled = 0;
        while filled < buffer.len()
            && let Some(range) = self.left.front_mut()
        {
            let length = (range.end - range.start).min((buffer.len() - filled) as u64);
            let room = &mut buffer[filled..filled + length as usize];
            let read = match &file {
                Some(file) => file.read_exact_at(room, range.start),
                None => self.cursor.at(range.start).read_exact(room),
            };
            read.map_err(|cause| match cause.kind() {
                io::ErrorKind::UnexpectedEof => changed(),
                _ => self.cursor.failure_or(cause.into()),
            })?;
            filled += length as usize;
            range.start += length;
            self.left.pop_front_if(|range| range.is_empty());
        }
        file.map_or(Ok(()), |file| object.confirm_unchanged(&file))?;
        Ok(filled)
    }
}

impl Read for Ranges {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_ranges(buffer).map_err(|error| self.cursor.fail(error))
    }
}

/// A place in a file. Its clones share their blocks.
#[derive(Clone)]
pub struct Cursor {
    blocks: Arc<Blocks>,
    at: u64,
}

struct Blocks {
    object: Object,
    block_bytes: u64,
    capacity: usize,
    /// By their start, with the one last used in front.
    cache: Mutex<VecDeque<(u64, Bytes)>>,
    failure: Mutex<Option<Error>>,
}

impl Cursor {
    pub fn size(&self) -> u64 {
        self.blocks.object.size
    }

    pub fn memory(&self) -> &MemoryBudget {
        &self.blocks.object.memory
    }

    pub fn at(&self, at: u64) -> Self {
        Self { blocks: Arc::clone(&self.blocks), at }
    }

    /// The next `length` bytes, which must lie within the file. A long run of them on disk is read
    /// in one piece.
    pub fn take_bytes(mut self, length: usize) -> io::Result<Bytes> {
        let Blocks { object, block_bytes, .. } = &*self.blocks;
        if length as u64 >= *block_bytes / 4 && !matches!(object.place, Place::Bucket { .. }) {
            let bytes = object.range(self.at, self.at + length as u64);
            return bytes.map_err(|error| self.blocks.fail(error));
        }
        let mut bytes = vec![0; length];
        self.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }

    /// Passes an error through a decoder, after which [`Self::failure_or`] gives it back.
    pub fn fail(&self, error: Error) -> io::Error {
        self.blocks.fail(error)
    }

    /// A decoder blames the file's content even when its bytes could not be had.
    pub fn failure_or(&self, corrupt: Error) -> Error {
        self.blocks.failure.lock().clone().unwrap_or(corrupt)
    }
}

impl Blocks {
    fn fail(&self, error: Error) -> io::Error {
        io::Error::other(self.failure.lock().insert(error).clone())
    }

    fn rest_of_block(&self, at: u64) -> Result<Bytes> {
        let (start, mut cache) = (at - at % self.block_bytes, self.cache.lock());
        let known = cache.iter().position(|(own, _)| *own == start);
        let block = match known.and_then(|index| cache.remove(index)) {
            Some((_, block)) => block,
            None => {
                cache.truncate(self.capacity - 1);
                self.object.range(start, (start + self.block_bytes).min(self.object.size))?
            }
        };
        cache.push_front((start, block.clone()));
        Ok(block.slice((at - start) as usize..))
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.at >= self.size() {
            return Ok(0);
        }
        let bytes = self.blocks.rest_of_block(self.at).map_err(|error| self.blocks.fail(error))?;
        let count = bytes.len().min(buffer.len());
        buffer[..count].copy_from_slice(&bytes[..count]);
        self.at += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(offset) => self.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.at.checked_add_signed(offset),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
