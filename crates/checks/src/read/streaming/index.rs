//! Remembers where the rows of each bucket lie in a part's text files, so that a later pass reads
//! only the buckets that it is about. It only saves time, so it is given up if it cannot be written.

use std::io::Seek;
use std::ops::Range;
use std::sync::Arc;

use concord_federation::files::RowMark;
use tempfile::SpooledTempFile;

use crate::read::{NO_RANGE, Reach, Rows, Scheme, Selection};
use crate::side::PinnedPart;
use crate::sort::Spill;

/// These limits are for a side, and its parts share them.
const MEMORY_BYTES: usize = 4 << 20;
const MAX_BYTES: usize = 4 << 30;
/// Each part's index is an open file.
const MAX_PARTS: usize = 64;
/// Past this many runs, to read the files whole is no slower.
const MAX_PICKED_RUNS: usize = 500_000;

/// Neighbouring rows of one bucket: that bucket, their start after the batch's, and their length.
type Run = [[u8; 4]; 3];

/// The runs of one batch of rows.
#[derive(Default)]
pub struct Runs {
    /// Where the first starts.
    start: u64,
    runs: Vec<Run>,
}

pub struct RowIndex {
    /// Whose buckets these are.
    scheme: Arc<Scheme>,
    file: SpooledTempFile,
    /// Where each batch starts in the part's files.
    batches: Vec<u64>,
    bytes_left: usize,
}

impl Runs {
    /// Takes the bucket and the mark of each row. `None` if the rows lie too far apart.
    pub fn new(mut rows: impl Iterator<Item = (i32, RowMark)>) -> Option<Self> {
        let Some((mut bucket, RowMark { offsets: mut run, .. })) = rows.next() else {
            return Some(Self::default());
        };
        let start = run.start;
        let mut runs = Vec::new();
        let mut push = |bucket: i32, run: &Range<u64>| {
            let [from, to] = [run.start, run.end].map(|at| u32::try_from(at - start).ok());
            runs.push([bucket.to_le_bytes(), from?.to_le_bytes(), (to? - from?).to_le_bytes()]);
            Some(())
        };
        for (next_bucket, RowMark { offsets, .. }) in rows {
            if next_bucket == bucket && offsets.start == run.end {
                run.end = offsets.end;
            } else {
                push(bucket, &run)?;
                bucket = next_bucket;
                run = offsets;
            }
        }
        push(bucket, &run)?;
        Some(Self { start, runs })
    }
}

impl RowIndex {
    /// `None` for a part of a side that has too many.
    pub fn for_part(table: &PinnedPart, scheme: &Arc<Scheme>) -> Option<Self> {
        let parts = table.side.parts.len();
        (parts <= MAX_PARTS).then(|| Self {
            scheme: Arc::clone(scheme),
            file: SpooledTempFile::new(MEMORY_BYTES / parts),
            batches: Vec::new(),
            bytes_left: MAX_BYTES / parts,
        })
    }

    /// Takes the batches in order. `false` when the index must be given up.
    pub fn add(&mut self, runs: Option<Runs>) -> bool {
        let Some(Runs { start, runs }) = runs else { return false };
        let block = runs.into_flattened().into_flattened();
        let Some(bytes_left) = self.bytes_left.checked_sub(block.len()) else { return false };
        self.bytes_left = bytes_left;
        self.batches.push(start);
        block.write(&mut self.file).is_ok()
    }

    /// The offsets of the buckets that the selected rows are in. `None` if all must be read.
    pub fn offsets(
        &mut self,
        table: &PinnedPart,
        scheme: &Arc<Scheme>,
        selection: &Selection,
    ) -> Option<Vec<Range<u64>>> {
        let reaches_further = selection.reach != Reach::Window && table.part.window.is_some();
        if reaches_further || !Arc::ptr_eq(scheme, &self.scheme) {
            return None;
        }
        let buckets: Vec<_> = match &selection.rows {
            Rows::Buckets(buckets) => buckets.iter().map(|at| at.bucket).collect(),
            Rows::Listed { in_order, .. } => in_order.iter().map(|(bucket, _)| *bucket).collect(),
            Rows::Range(_) => return None,
        };
        let slot = |bucket: i32| bucket.abs_diff(NO_RANGE) as usize;
        let mut is_wanted = vec![false; slot(buckets.iter().copied().max().unwrap_or(0)) + 1];
        buckets.into_iter().for_each(|bucket| is_wanted[slot(bucket)] = true);

        let mut offsets = Vec::new();
        self.file.rewind().ok()?;
        for batch in &self.batches {
            let block = Vec::<u8>::read(&mut self.file).ok()?;
            for [bucket, from, length] in block.as_chunks::<4>().0.as_chunks::<3>().0 {
                if is_wanted.get(slot(i32::from_le_bytes(*bucket))) == Some(&true) {
                    let start = batch + u64::from(u32::from_le_bytes(*from));
                    offsets.push(start..start + u64::from(u32::from_le_bytes(*length)));
                }
            }
            if offsets.len() > MAX_PICKED_RUNS {
                return None;
            }
        }
        Some(offsets)
    }
}
