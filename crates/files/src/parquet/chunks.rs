//! Gives the Arrow reader the pages of its column chunks.
//!
//! Snappy pages are decompressed here, into buffers that are used again, and the large ones are
//! indexed. A read that skips rows gets an indexed page as its slices, most of which it passes over.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::page_index::{PageId, PageIndex, PageIndexes};
use super::pages::CountedPages;
use super::snappy;

/// The most that one read keeps in buffers for later pages, with those that are still in use.
const MAX_KEPT_BYTES: usize = 24 << 20;
/// The allocator has a smaller buffer at hand.
const MIN_KEPT_BYTES: usize = 128 << 10;

/// The column chunks of some row groups.
#[derive(Clone)]
pub struct Chunks {
    pub metadata: Arc<ParquetMetaData>,
    pub groups: Vec<usize>,
    pub pages: CountedPages,
    pub indexes: Arc<PageIndexes>,
    pub buffers: Arc<Buffers>,
    /// Only some of the rows are wanted.
    pub skips_rows: bool,
}

/// Buffers for decompressed pages. A new one must be zeroed and faulted in, which takes a third of
/// the time that it takes to fill it.
#[derive(Default)]
pub struct Buffers(Mutex<Vec<Bytes>>);

/// The pages of one Snappy chunk.
struct SnappyPages {
    /// Gives them as they are stored.
    stored: SerializedPageReader<CountedPages>,
    file: CountedPages,
    column: ColumnDescPtr,
    /// The page that `stored` gives next.
    next: PageId,
    /// The page that is being given in slices, and its next slice.
    sliced: Option<(Arc<PageIndex>, usize)>,
    indexes: Arc<PageIndexes>,
    buffers: Arc<Buffers>,
    skips_rows: bool,
}

/// An iterator, as the trait that the Arrow reader asks for.
struct ChunksOfColumn<I>(I);

impl RowGroups for Chunks {
    fn num_rows(&self) -> usize {
        self.row_groups().map(|group| usize::try_from(group.num_rows()).unwrap_or(0)).sum()
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let chunks = self.clone();
        let open = move |group| chunks.open(PageId { group, leaf, number: 0 });
        Ok(Box::new(ChunksOfColumn(self.groups.clone().into_iter().map(open))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.groups.iter().map(|group| self.metadata.row_group(*group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}

impl Chunks {
    fn open(&self, first: PageId) -> Result<Box<dyn PageReader>> {
        let group = self.metadata.row_group(first.group);
        let chunk = group.column(first.leaf);
        let file = self.pages.for_one_chunk();
        let read = |chunk| {
            SerializedPageReader::new(
                Arc::new(file.clone()),
                chunk,
                group.num_rows() as usize,
                None,
            )
        };
        if chunk.compression() != Compression::SNAPPY {
            return Ok(Box::new(read(chunk)?));
        }
        let as_stored =
            chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
        Ok(Box::new(SnappyPages {
            stored: read(&as_stored)?,
            file: file.clone(),
            column: chunk.column_descr_ptr(),
            next: first,
            sliced: None,
            indexes: Arc::clone(&self.indexes),
            buffers: Arc::clone(&self.buffers),
            skips_rows: self.skips_rows,
        }))
    }
}

impl SnappyPages {
    /// The index and the number of the next slice, unless a whole page comes next.
    fn next_slice(&mut self) -> Result<Option<&mut (Arc<PageIndex>, usize)>> {
        self.sliced.take_if(|(index, slice)| *slice == index.slices());
        if self.skips_rows
            && self.sliced.is_none()
            && let Some(index) = self.indexes.get(self.next)
        {
            self.skip_stored_page()?;
            self.sliced = Some((index, 0));
        }
        Ok(self.sliced.as_mut())
    }

    fn skip_stored_page(&mut self) -> Result<()> {
        self.next.number += 1;
        // That passes over pages of other kinds, as reading does.
        self.stored.peek_next_page()?;
        self.stored.skip_next_page()
    }

    /// Decompresses the page that has just been read, and indexes it.
    fn decompress(&self, page: &mut Page) -> Option<()> {
        let (bytes, levels) = match page {
            Page::DataPageV2 { is_compressed: false, .. } => return Some(()),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        let last = self.file.last_page();
        let (levels, stream) = bytes.split_at_checked(levels)?;
        // A page with no values may have no stream at all.
        if last.unpacked_bytes.map_or(stream.is_empty(), |declared| declared == levels.len()) {
            *bytes = bytes.slice(..levels.len());
            return Some(());
        }
        let (length, elements) = snappy::split_length(stream)?;
        let length = levels.len() + length;
        if last.unpacked_bytes.is_some_and(|declared| declared != length) {
            return None;
        }
        let start = last.start + (bytes.len() - elements.len()) as u64;
        let mut buffer = self.buffers.take(length);
        buffer[..levels.len()].copy_from_slice(levels);
        let blocks = snappy::decompress(elements, &mut buffer[levels.len()..length])?;
        *bytes = self.buffers.lend(buffer).slice(..length);
        if self.indexes.get(self.next).is_none()
            && let Some(index) = PageIndex::new(page, &self.column, start, blocks)
        {
            self.indexes.add(self.next, index);
        }
        Some(())
    }
}

impl PageReader for SnappyPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let file = self.file.clone();
        if let Some((index, slice)) = self.next_slice()? {
            *slice += 1;
            return index.read(*slice - 1, &file).map(Some);
        }
        let Some(mut page) = self.stored.get_next_page()? else { return Ok(None) };
        self.decompress(&mut page)
            .ok_or_else(|| ParquetError::General("a Snappy page is corrupt".into()))?;
        self.next.number += 1;
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        let Some((index, slice)) = self.next_slice()? else { return self.stored.peek_next_page() };
        let rows = Some(index.rows_in(*slice) as usize);
        Ok(Some(PageMetadata { num_rows: rows, num_levels: rows, is_dict: false }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        let Some((_, slice)) = self.next_slice()? else { return self.skip_stored_page() };
        *slice += 1;
        Ok(())
    }
}

impl Buffers {
    /// At least this many bytes, of any content.
    fn take(&self, length: usize) -> BytesMut {
        if !(MIN_KEPT_BYTES..MAX_KEPT_BYTES).contains(&length) {
            return BytesMut::zeroed(length);
        }
        let mut kept = self.0.lock();
        let fits = |buffer: &Bytes| (length..2 * length).contains(&buffer.len());
        let free = kept.iter().position(|buffer| fits(buffer) && buffer.is_unique());
        let free = free.and_then(|at| kept.swap_remove(at).try_into_mut().ok());
        // The next page of the column may be a little larger.
        free.unwrap_or_else(|| BytesMut::zeroed(length + length / 16))
    }

    /// Shares a buffer, which can be taken again once all its other holders have dropped it.
    fn lend(&self, buffer: BytesMut) -> Bytes {
        let buffer = buffer.freeze();
        let mut kept = self.0.lock();
        let kept_bytes = kept.iter().map(Bytes::len).sum::<usize>();
        if buffer.len() >= MIN_KEPT_BYTES && kept_bytes + buffer.len() <= MAX_KEPT_BYTES {
            kept.push(buffer.clone());
        }
        buffer
    }
}

impl Iterator for SnappyPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl<I: Iterator> Iterator for ChunksOfColumn<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl<I: Iterator<Item = Result<Box<dyn PageReader>>> + Send> PageIterator for ChunksOfColumn<I> {}
