//! Parquet files, read as their writers meant them.

mod batches;
mod calendars;
mod chunks;
mod columns;
mod decoding;
mod extents;
mod page_index;
mod pages;
mod pandas;
mod read;
mod snappy;
mod spark;

use std::fmt;
use std::io::BufReader;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::{DataType, Field};
use bytes::Bytes;
use concord_connectors::Column;
use concord_error::{Error, Result, error};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::errors::ParquetError;
use parquet::file::metadata::FileMetaData;
use parquet::file::reader::{ChunkReader, Length};

pub use self::batches::Text;
pub use self::calendars::Calendars;
use self::decoding::Decoding;
pub use self::extents::hull;
use self::page_index::PageIndexes;
use self::pandas::RangeIndex;
use crate::store::{Cursor, Object};

/// One Parquet file. Its footer is not kept, since a table may have thousands of files.
#[derive(Debug)]
pub struct Parquet {
    object: Object,
    /// As checks see them, and as plain SQL does.
    pub columns: Vec<(Column, Field)>,
    /// One for each stored column.
    decodings: Vec<Decoding>,
    /// A column that only the footer holds. It follows the stored ones.
    range_index: Option<RangeIndex>,
    pub rows: u64,
    /// The number of its row groups, which are the least that can be read alone.
    pub groups: usize,
    extents: Vec<Option<[i64; 2]>>,
    page_indexes: Arc<PageIndexes>,
}

/// Some of the rows of Parquet files.
#[derive(Debug, Clone, Default)]
pub struct Subset {
    /// Only these row groups.
    pub groups: Option<Range<usize>>,
    pub key_filter: Option<KeyFilter>,
}

/// A test of one column. The rows that fail it are not needed, so their other columns need not be
/// decoded.
#[derive(Clone)]
pub struct KeyFilter {
    pub column: usize,
    pub test: Arc<KeyTest>,
}

type KeyTest = dyn Fn(&ArrayRef) -> Result<BooleanArray> + Send + Sync;

impl fmt::Debug for KeyFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a key_filter on column {}", self.column)
    }
}

impl Parquet {
    pub fn open(object: Object) -> Result<Self> {
        let stored = footer(&object)?;
        let mut columns = Vec::new();
        let mut decodings = Vec::new();
        let read = columns::for_reading(&stored).map_err(corrupt)?;
        for (column, field, decoding) in columns::describe(&stored, &read) {
            columns.push((column, field));
            decodings.push(decoding);
        }
        let footer = stored.metadata().file_metadata();
        let groups = stored.metadata().row_groups().iter();
        let rows = groups.map(|group| u64::try_from(group.num_rows()).ok()).sum::<Option<u64>>();
        let declared = u64::try_from(footer.num_rows()).ok();
        // Some writers leave the file's own count at 0.
        let rows = rows.filter(|rows| declared == Some(*rows) || declared == Some(0));
        let rows = rows.ok_or_else(|| corrupt("its footer gives two different numbers of rows"))?;
        let range_index = RangeIndex::find(footer, rows);
        if let Some(RangeIndex { name, .. }) = &range_index {
            // That is what pandas calls an index that it stores beside a column of its name.
            let is_taken = columns.iter().any(|(column, _)| column.name == *name);
            let name = if is_taken { "__index_level_0__" } else { name };
            let field = Field::new(name, DataType::Int64, true);
            let ty = concord_udfs::column_type(&field);
            columns.push((Column { name: name.into(), ty, nullable: true, masked: false }, field));
        }
        Ok(Self {
            object,
            columns,
            decodings,
            range_index,
            rows,
            groups: stored.metadata().num_row_groups(),
            extents: extents::from_footer(&stored),
            page_indexes: Arc::default(),
        })
    }

    /// Whether it is this very file, and was not unpacked from it.
    pub fn is_in(&self, object: &Object) -> bool {
        self.object.identity() == object.identity()
    }

    /// The least and the greatest value of a column of integers, if the footer gives them.
    pub fn extent(&self, column: usize) -> Option<[i64; 2]> {
        *self.extents.get(column)?
    }
}

/// What a writer has put in the footer under a key. A key with no value has the empty one.
fn footer_value<'a>(footer: &'a FileMetaData, key: &str) -> Option<&'a str> {
    let entry = footer.key_value_metadata()?.iter().find(|entry| entry.key == key)?;
    Some(entry.value.as_deref().unwrap_or_default())
}

fn footer(object: &Object) -> Result<ArrowReaderMetadata> {
    let cursor = object.peek();
    let metadata = ArrowReaderMetadata::load(&cursor, ArrowReaderOptions::new());
    metadata.map_err(|cause| cursor.failure_or(corrupt(cause)))
}

impl Length for Cursor {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for Cursor {
    type T = BufReader<Self>;

    /// For the header of a page, which is read a byte at a time.
    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(256, self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.size() {
            return Err(ParquetError::EOF("a part of it lies beyond its end".into()));
        }
        Ok(self.at(start).take_bytes(length)?)
    }
}

fn corrupt(cause: impl fmt::Display) -> Error {
    error!(InvalidData, "it cannot be read as Parquet: {cause}")
}
