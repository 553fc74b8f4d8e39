//! Keeps the digests of the rows that a scan hashed here, so that the drill need not read and hash
//! those rows again. It only saves time, so it is given up when it grows large or cannot be written.

use std::io::{self, Seek};

use async_stream::try_stream;
use concord_error::Result;
use futures::stream::BoxStream;
use tempfile::SpooledTempFile;

use crate::read::{RowDigest, Selection};
use crate::side::PinnedPart;
use crate::sort::{Spill, spill_failure};

/// These limits are for a side, and its parts share them.
const MEMORY_BYTES: usize = 1 << 20;
const MAX_BYTES: usize = 4 << 30;
/// As many as [`MAX_BYTES`] can hold.
const MAX_ROWS: u64 = 200_000_000;
/// Each part's cache is an open file.
const MAX_PARTS: usize = 64;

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

    /// The digests of the selected rows.
    pub fn read(mut self, selection: &Selection) -> BoxStream<'static, Result<Vec<RowDigest>>> {
        let is_wanted = selection.quick_test();
        Box::pin(try_stream! {
            self.file.rewind().map_err(spill_failure)?;
            for _ in 0..self.blocks {
                tokio::task::consume_budget().await;
                let block = Vec::read(&mut self.file).map_err(spill_failure)?;
                let all = RowDigest::unpack(&block).ok_or(io::ErrorKind::InvalidData.into());
                let wanted = all.map_err(spill_failure)?.filter(&is_wanted);
                yield wanted.collect();
            }
        })
    }
}
