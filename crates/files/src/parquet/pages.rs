//! Counts the pages that the Arrow reader loads against the memory limit.
//!
//! A page is unpacked whole, and a small file can have a page of gigabytes. The reader has no hook
//! for that, but it asks for each header through [`ChunkReader::get_read`], and a header starts
//! with the size of its page.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use concord_memory::Reservation;
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::snappy::varint;
use crate::store::Cursor;

/// The pages of an ordinary file fit in this, and are not counted.
const UNCOUNTED_BYTES: usize = 16 << 20;
/// In Thrift's compact protocol: the next field, which is an `i32`.
const NEXT_I32_FIELD: u8 = 0x15;

/// A Parquet file whose pages are counted as they are read. Its clones share the count.
#[derive(Clone)]
pub struct CountedPages {
    cursor: Cursor,
    count: Arc<Count>,
    last_page: Arc<Mutex<LastPage>>,
}

/// What has been seen of the page that was read last.
#[derive(Clone, Copy, Default)]
pub struct LastPage {
    /// Where its bytes start in the file, after its header.
    pub start: u64,
    /// As its header declares them.
    pub unpacked_bytes: Option<usize>,
}

struct Count {
    reservation: Reservation,
    /// Of the pages that have been loaded for the batch in hand.
    batch_bytes: AtomicUsize,
    /// The reader passes over pages, so those of one batch are not all held together.
    skips_pages: bool,
}

/// The file from the start of a page's header.
pub struct Header {
    input: BufReader<Cursor>,
    /// Taken at the first read. The Arrow reader also opens one of these for a header that it has
    /// read already, and then does not use it.
    pages: Option<CountedPages>,
}

impl CountedPages {
    pub fn new(cursor: &Cursor, skips_pages: bool) -> Self {
        let reservation = cursor.memory().reserve("the pages of a Parquet file");
        let count = Count { reservation, batch_bytes: AtomicUsize::new(0), skips_pages };
        Self { cursor: cursor.clone(), count: Arc::new(count), last_page: Arc::default() }
    }

    /// A clone whose [`Self::last_page`] is its reader's alone.
    pub fn for_one_chunk(&self) -> Self {
        Self { last_page: Arc::default(), ..self.clone() }
    }

    pub fn last_page(&self) -> LastPage {
        *self.last_page.lock()
    }

    /// Starts the count of the next batch.
    pub fn end_batch(&self) {
        self.count.batch_bytes.store(0, Ordering::Relaxed);
    }

    fn add(&self, page_bytes: usize) -> io::Result<()> {
        let Count { reservation, batch_bytes, skips_pages } = &*self.count;
        let earlier = batch_bytes.fetch_add(page_bytes, Ordering::Relaxed);
        let held = if *skips_pages { page_bytes } else { earlier + page_bytes };
        reservation.grow_to(held.saturating_sub(UNCOUNTED_BYTES)).map_err(|error| {
            let hint = "Raise --memory-limit, or write the file with smaller pages or row groups.";
            self.cursor.fail(error.with_hint(hint))
        })
    }
}

impl Length for CountedPages {
    fn len(&self) -> u64 {
        self.cursor.size()
    }
}

impl ChunkReader for CountedPages {
    type T = Header;

    fn get_read(&self, start: u64) -> Result<Header, ParquetError> {
        Ok(Header { input: self.cursor.get_read(start)?, pages: Some(self.clone()) })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.last_page.lock().start = start;
        self.cursor.get_bytes(start, length)
    }
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(pages) = self.pages.take() {
            let declared = unpacked_bytes(self.input.fill_buf()?);
            pages.last_page.lock().unpacked_bytes = declared;
            // A header that cannot be understood is the Arrow reader's to refuse.
            pages.add(declared.unwrap_or(0))?;
        }
        self.input.read(buffer)
    }
}

/// The second field of a page header, which follows the page's type.
fn unpacked_bytes(header: &[u8]) -> Option<usize> {
    let [NEXT_I32_FIELD, _, NEXT_I32_FIELD, number @ ..] = header else { return None };
    // The lowest bit is the sign.
    let (zigzag, _) = varint(number)?;
    (zigzag & 1 == 0).then_some(zigzag >> 1)
}
