//! Notes where the values of a large Snappy page lie, so that a later read of a few rows
//! decompresses only the blocks that hold them.
//!
//! Some writers, DuckDB among them, make one page of a whole column of a row group. An index cuts
//! such a page into slices of whole values, about one for each block. Only a page of plain values,
//! with no NULL and outside any list, gets one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::errors::ParquetError;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::ColumnDescriptor;

use super::snappy::{self, BLOCK_BYTES, Position, varint};

/// A smaller page is as quickly read whole.
const MIN_BLOCKS: usize = 4;
/// The most that all the indexes of this process take. It is enough for some 70 GB of pages.
const MAX_BYTES: usize = 16 << 20;
static BYTES_TAKEN: AtomicUsize = AtomicUsize::new(0);

/// A page, by its number in its column chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PageId {
    pub group: usize,
    pub leaf: usize,
    pub number: usize,
}

/// The indexes of one file's pages.
#[derive(Debug, Default)]
pub struct PageIndexes(Mutex<HashMap<PageId, Arc<PageIndex>>>);

#[derive(Debug)]
pub struct PageIndex {
    /// Where the page's compressed elements start in the file.
    start: u64,
    /// From there, the offset of each block and of the end.
    blocks: Vec<u32>,
    /// The start of each slice, and the end of the last.
    cuts: Vec<Cut>,
    /// The definition level of a value that is not NULL.
    max_level: u8,
}

/// A place between two values of a page.
#[derive(Debug, Clone, Copy)]
struct Cut {
    values_before: u32,
    /// Among the decompressed bytes.
    offset: u32,
}

impl PageIndexes {
    pub fn get(&self, page: PageId) -> Option<Arc<PageIndex>> {
        self.0.lock().get(&page).cloned()
    }

    /// Keeps an index, if there is room.
    pub fn add(&self, page: PageId, index: PageIndex) {
        let mut indexes = self.0.lock();
        if BYTES_TAKEN.load(Ordering::Relaxed) < MAX_BYTES {
            indexes.entry(page).or_insert_with(|| {
                BYTES_TAKEN.fetch_add(index.bytes(), Ordering::Relaxed);
                Arc::new(index)
            });
        }
    }
}

impl Drop for PageIndexes {
    fn drop(&mut self) {
        let bytes = self.0.get_mut().values().map(|index| index.bytes()).sum();
        BYTES_TAKEN.fetch_sub(bytes, Ordering::Relaxed);
    }
}

impl PageIndex {
    /// `page` is decompressed, and `blocks` is what [`snappy::decompress`] gave for it.
    pub fn new(
        page: &Page,
        column: &ColumnDescriptor,
        start: u64,
        blocks: Vec<u32>,
    ) -> Option<Self> {
        let max_level = u8::try_from(column.max_def_level()).ok()?;
        let is_plain = page.encoding() == Encoding::PLAIN && column.max_rep_level() == 0;
        if blocks.len() <= MIN_BLOCKS || !is_plain {
            return None;
        }
        // The first version of a page compresses its levels with its values, and the second does not.
        let (levels, stream, first_value) = match page {
            Page::DataPage { buf, .. } if max_level == 0 => (&[][..], &buf[..], 0),
            Page::DataPage { buf, def_level_encoding: Encoding::RLE, .. } => {
                let end = 4 + u32::from_le_bytes(*buf.first_chunk()?) as usize;
                (buf.get(4..end)?, &buf[..], end)
            }
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len: 0, .. } => {
                let (levels, stream) = buf.split_at_checked(*def_levels_byte_len as usize)?;
                (levels, stream, 0)
            }
            _ => return None,
        };
        if max_level > 0 && leading_run(levels, max_level) < page.num_values() as usize {
            return None;
        }
        let cuts = cut(stream, first_value, page.num_values(), column)?;
        Some(Self { start, blocks, cuts, max_level })
    }

    fn bytes(&self) -> usize {
        let entry = size_of::<Self>() + size_of::<(PageId, Arc<Self>)>();
        entry + size_of_val(&self.blocks[..]) + size_of_val(&self.cuts[..])
    }

    pub fn slices(&self) -> usize {
        self.cuts.len() - 1
    }

    pub fn rows_in(&self, slice: usize) -> u32 {
        self.cuts[slice + 1].values_before - self.cuts[slice].values_before
    }

    /// One slice as a page of its own.
    pub fn read(&self, slice: usize, file: &impl ChunkReader) -> Result<Page, ParquetError> {
        let [from, to] = [slice, slice + 1].map(|cut| self.cuts[cut].offset as usize);
        let blocks = from / BLOCK_BYTES..to.div_ceil(BLOCK_BYTES);
        let [first, end] = [blocks.start, blocks.end].map(|block| self.blocks[block]);
        let input = file.get_bytes(self.start + u64::from(first), (end - first) as usize)?;
        let wanted = from - blocks.start * BLOCK_BYTES..to - blocks.start * BLOCK_BYTES;
        let mut output = vec![0; blocks.len() * BLOCK_BYTES];
        snappy::advance(&input, &mut output, Position::default(), wanted.end)
            .ok_or_else(|| ParquetError::General("a page is not as it was read before".into()))?;
        let rows = self.rows_in(slice);
        let levels = if self.max_level > 0 { run(rows, self.max_level) } else { Vec::new() };
        Ok(Page::DataPageV2 {
            buf: [&levels, &output[wanted]].concat().into(),
            num_values: rows,
            encoding: Encoding::PLAIN,
            num_nulls: 0,
            num_rows: rows,
            def_levels_byte_len: levels.len() as u32,
            rep_levels_byte_len: 0,
            is_compressed: false,
            statistics: None,
        })
    }
}

/// Cuts plain values before the first that starts in each block. `None` if they do not fit `stream`.
fn cut(stream: &[u8], first: usize, values: u32, column: &ColumnDescriptor) -> Option<Vec<Cut>> {
    let width = match column.physical_type() {
        Physical::BOOLEAN => return None,
        Physical::BYTE_ARRAY => None,
        Physical::INT32 | Physical::FLOAT => Some(4),
        Physical::INT64 | Physical::DOUBLE => Some(8),
        Physical::INT96 => Some(12),
        Physical::FIXED_LEN_BYTE_ARRAY => {
            Some(usize::try_from(column.type_length()).ok().filter(|width| *width > 0)?)
        }
    };
    let mut cuts = Vec::new();
    let mut offset = first;
    let mut values_before = 0;
    while offset <= stream.len() {
        cuts.push(Cut { values_before, offset: offset.try_into().ok()? });
        if values_before == values {
            return Some(cuts).filter(|_| values > 0);
        }
        let next_block = (offset + 1).next_multiple_of(BLOCK_BYTES);
        if let Some(width) = width {
            let count = ((next_block - offset).div_ceil(width) as u32).min(values - values_before);
            offset += count as usize * width;
            values_before += count;
            continue;
        }
        while offset < next_block && values_before < values {
            offset += 4 + u32::from_le_bytes(*stream.get(offset..)?.first_chunk()?) as usize;
            values_before += 1;
        }
    }
    None
}

/// How many levels at the start are `level`, as far as they are written as runs. A run is twice its
/// length as a varint, and then its level. An odd number would start packed bits.
fn leading_run(mut levels: &[u8], level: u8) -> usize {
    let mut count = 0;
    while let Some((header, [repeated, rest @ ..])) = varint(levels)
        && header % 2 == 0
        && *repeated == level
    {
        count += header / 2;
        levels = rest;
    }
    count
}

/// `count` times one level, as a run.
fn run(count: u32, level: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut header = u64::from(count) * 2;
    while header >= 0x80 {
        bytes.push(header as u8 | 0x80);
        header >>= 7;
    }
    bytes.extend([header as u8, level]);
    bytes
}
