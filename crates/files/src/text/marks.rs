//! A column that says where each row lies in its file, and has a digest of its bytes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray};
use arrow::buffer::Buffer;
use concord_error::{Result, error};

const WORDS: usize = 3;
const MARK_BYTES: usize = WORDS * size_of::<u64>();

/// One value of that column.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RowMark {
    /// Counted through all the table's files, one after the other. It may take in blank lines.
    pub offsets: Range<u64>,
    /// 0 unless one was asked for.
    pub digest: u64,
}

impl RowMark {
    pub fn read_all(array: &ArrayRef) -> Result<impl Iterator<Item = Self> + '_> {
        let marks = array.as_fixed_size_binary_opt();
        let marks = marks.ok_or_else(|| error!(Internal, "a column holds no marks of rows"))?;
        let words = marks.value_data().as_chunks::<{ size_of::<u64>() }>().0;
        Ok(words.as_chunks::<WORDS>().0.iter().map(|words| {
            let [start, end, digest] = words.map(u64::from_ne_bytes);
            Self { offsets: start..end, digest }
        }))
    }
}

/// Gathers the marks of one file's rows.
pub struct MarkBuilder {
    /// The size of the table's files before this one.
    base: u64,
    words: Vec<u64>,
}

impl MarkBuilder {
    pub fn new(base: u64, rows: usize) -> Self {
        Self { base, words: Vec::with_capacity(rows * WORDS) }
    }

    /// `offsets` are within the file.
    #[inline(always)]
    pub fn push(&mut self, offsets: Range<u64>, digest: u64) {
        self.words.extend([self.base + offsets.start, self.base + offsets.end, digest]);
    }

    pub fn finish(&mut self) -> ArrayRef {
        let words = Buffer::from_vec(std::mem::take(&mut self.words));
        Arc::new(FixedSizeBinaryArray::new(MARK_BYTES as i32, words, None))
    }
}
