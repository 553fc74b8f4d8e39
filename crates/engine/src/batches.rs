//! Builds the small record batches that system tables and commands give.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use concord_error::Result;
use concord_federation::from_datafusion;
use concord_store::history::Time;
use datafusion::catalog::{MemTable, TableProvider};

/// A batch of named columns, all nullable.
pub fn batch<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Result<RecordBatch> {
    let columns = columns.into_iter().map(|(name, array)| (name, array, true));
    RecordBatch::try_from_iter_with_nullable(columns).map_err(|cause| from_datafusion(cause.into()))
}

/// A table that holds one batch.
pub fn in_memory(batch: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]]).map_err(from_datafusion)?))
}

/// A column of text without NULLs.
pub fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Some).collect::<StringArray>())
}

/// A column of text.
pub fn optional_texts(values: impl IntoIterator<Item = Option<impl AsRef<str>>>) -> ArrayRef {
    Arc::new(StringArray::from_iter(values))
}

/// A column of 64-bit integers.
pub fn integers(values: impl IntoIterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(Int64Array::from_iter(values))
}

/// A column of booleans without NULLs.
pub fn flags(values: impl IntoIterator<Item = bool>) -> ArrayRef {
    Arc::new(BooleanArray::from_iter(values.into_iter().map(Some)))
}

/// A column of timestamps in UTC.
pub fn times(values: impl IntoIterator<Item = Option<Time>>) -> ArrayRef {
    microseconds(values.into_iter().map(|time| Some(time?.timestamp_micros())))
}

/// A column of timestamps in UTC, from microseconds since 1970.
pub fn microseconds(values: impl Iterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_iter(values).with_timezone("UTC"))
}
