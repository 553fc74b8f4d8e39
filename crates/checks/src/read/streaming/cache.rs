//! Keeps the digests of the rows that a scan hashed here, so that the drill need not read and hash
//! those rows again. It only saves time, so it is given up when it grows large or cannot be written.

use std::io::{self, Seek};
use std::sync::Arc;

use async_stream::try_stream;
use concord_error::{Result, error};
use futures::stream::BoxStream;
use tempfile::SpooledTempFile;
use tokio::task::spawn_blocking;

use crate::read::{RowDigest, Selection};
use crate::side::PinnedPart;
use crate::sort::{Spill, spill_failure};

/// These limits are for a side, and its parts share them.
const MEMORY_BYTES: usize = 1 << 20;
const MAX_BYTES: usize = 4 << 30;
/// As many as [`MAX_BYTES`] can hold, whatever integers their keys are.
const MAX_ROWS: u64 = 200_000_000;
/// Each part's cache is an open file.
const MAX_PARTS: usize = 64;
/// One step of reading ends after this many blocks, or once it has found this many digests.
const BLOCKS_AT_ONCE: usize = 64;
const DIGESTS_AT_ONCE: usize = 4096;

pub struct DigestCache {
    file: SpooledTempFile,
    blocks: usize,
    bytes_left: usize,
}

impl DigestCache {
    /// `None` for a part that is too large, or that may change before it is read again.
    pub fn for_part(table: &PinnedPart) -> Option<Self> {
        let parts = table.side.parts.len();
        let fits = table.side.estimated_rows().is_none_or(|rows| rows <= MAX_ROWS);
        (table.is_steady() && fits && parts <= MAX_PARTS).then(|| Self {
            file: SpooledTempFile::new(MEMORY_BYTES / parts),
            blocks: 0,
            bytes_left: MAX_BYTES / parts,
        })
    }

    /// `false` when the cache must be given up.
    pub fn add(&mut self, digests: &[RowDigest]) -> bool {
        let block = RowDigest::pack(digests);
        let Some(bytes_left) = self.bytes_left.checked_sub(block.len()) else { return false };
        self.bytes_left = bytes_left;
        self.blocks += 1;
        block.write(&mut self.file).is_ok()
    }

    /// The digests of the selected rows. It is read on another thread, and so both sides' at once.
    pub fn read(mut self, selection: &Selection) -> BoxStream<'static, Result<Vec<RowDigest>>> {
        let is_wanted = Arc::new(selection.quick_test());
        Box::pin(try_stream! {
            self.file.rewind().map_err(spill_failure)?;
            while self.blocks > 0 {
                let is_wanted = Arc::clone(&is_wanted);
                let reading = spawn_blocking(move || self.read_some(&*is_wanted).map(|some| (self, some)));
                let read = reading.await.map_err(|cause| error!(Internal, "a cache failed: {cause}"))?;
                let (rest, some) = read.map_err(spill_failure)?;
                self = rest;
                yield some;
            }
        })
    }

    /// The wanted digests of the next few blocks.
    fn read_some(&mut self, is_wanted: &impl Fn(&RowDigest) -> bool) -> io::Result<Vec<RowDigest>> {
        let mut wanted = Vec::new();
        for _ in 0..self.blocks.min(BLOCKS_AT_ONCE) {
            let block = Vec::read(&mut self.file)?;
            self.blocks -= 1;
            let all = RowDigest::unpack(&block).ok_or(io::ErrorKind::InvalidData)?;
            wanted.extend(all.filter(is_wanted));
            if wanted.len() >= DIGESTS_AT_ONCE {
                break;
            }
        }
        Ok(wanted)
    }
}
