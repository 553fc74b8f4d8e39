//! Gathers the rows of a driver into Arrow batches of text and bytes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use concord_error::{Error, ErrorKind, Result, error};
use futures::TryStreamExt;

use crate::{Batches, TARGET_BATCH_BYTES};

const MAX_ROWS: usize = 8192;

#[derive(Debug)]
pub struct BatchBuilder {
    /// Each column, and whether it is binary rather than text.
    columns: Vec<(BinaryBuilder, bool)>,
    /// A column of text that is not UTF-8 is given as bytes, and is no error.
    allows_any_bytes: bool,
    next_column: usize,
    rows: usize,
    bytes: usize,
}

impl BatchBuilder {
    pub fn new(is_binary: impl IntoIterator<Item = bool>) -> Self {
        let column = |is_binary| (BinaryBuilder::with_capacity(0, 0), is_binary);
        Self {
            columns: is_binary.into_iter().map(column).collect(),
            allows_any_bytes: false,
            next_column: 0,
            rows: 0,
            bytes: 0,
        }
    }

    /// For an engine whose text may hold any bytes.
    pub(crate) fn for_unchecked_text(width: usize) -> Self {
        Self { allows_any_bytes: true, ..Self::new(vec![false; width]) }
    }

    /// Adds the next cell of the current row.
    #[inline(always)]
    pub fn push(&mut self, cell: Option<&[u8]>) {
        if let Some((column, _)) = self.columns.get_mut(self.next_column) {
            column.append_option(cell);
        }
        self.bytes += cell.map_or(0, <[u8]>::len) + 4;
        self.next_column += 1;
    }

    /// Ends a row, and gives a batch when one is full.
    pub fn end_row(&mut self) -> Result<Option<RecordBatch>> {
        if std::mem::take(&mut self.next_column) != self.columns.len() {
            return Err(error!(Source, "the server sent a row with the wrong number of columns"));
        }
        self.rows += 1;
        if self.rows < MAX_ROWS && self.bytes < TARGET_BATCH_BYTES {
            Ok(None)
        } else {
            self.finish()
        }
    }

    /// The rows that are left, if any.
    pub fn finish(&mut self) -> Result<Option<RecordBatch>> {
        self.bytes = 0;
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(None);
        }
        let mut arrays = Vec::new();
        for (index, (column, is_binary)) in self.columns.iter_mut().enumerate() {
            let bytes = column.finish();
            // The next batch is likely to be of the same size.
            let expected_bytes = bytes.value_data().len().min(TARGET_BATCH_BYTES);
            *column = BinaryBuilder::with_capacity(bytes.len(), expected_bytes * 9 / 8);
            let array: ArrayRef = match (bytes, *is_binary) {
                (bytes, true) => Arc::new(bytes),
                (bytes, false) => match StringArray::try_from_binary(bytes.clone()) {
                    Ok(texts) => Arc::new(texts),
                    Err(_) if self.allows_any_bytes => Arc::new(bytes),
                    Err(_) => {
                        return Err(error!(
                            InvalidData,
                            "the source holds text that is not valid UTF-8"
                        ));
                    }
                },
            };
            arrays.push((index.to_string(), array, true));
        }
        RecordBatch::try_from_iter_with_nullable(arrays).map(Some).map_err(unreadable)
    }
}

/// All the rows of a small result, such as a catalog query's, as text.
pub async fn texts(mut batches: Batches<'_>) -> Result<Vec<Vec<Option<String>>>> {
    let mut rows = Vec::new();
    while let Some(batch) = batches.try_next().await? {
        let cast = |column| arrow::compute::cast(column, &DataType::Utf8).map_err(unreadable);
        let columns =
            batch.columns().iter().map(|c| cast(c.as_ref())).collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let cell = |column: &ArrayRef| {
                column.is_valid(row).then(|| column.as_string::<i32>().value(row).to_owned())
            };
            rows.push(columns.iter().map(cell).collect());
        }
    }
    Ok(rows)
}

/// As [`texts`], for rows of a known width, with NULL as the empty text.
pub(crate) async fn records<const N: usize>(batches: Batches<'_>) -> Result<Vec<[String; N]>> {
    let record = |row: Vec<Option<String>>| {
        let cells: Vec<_> = row.into_iter().map(Option::unwrap_or_default).collect();
        cells.try_into().map_err(|_| error!(Source, "the catalog did not answer with {N} columns"))
    };
    texts(batches).await?.into_iter().map(record).collect()
}

/// `None` if the server refused a statement, which leaves the connection as good as it was.
pub(crate) fn unless_refused<T>(answer: Result<T>) -> Result<Option<T>> {
    use ErrorKind::{Canceled, Connection, ObjectInUse, Timeout};
    match answer {
        Ok(answer) => Ok(Some(answer)),
        Err(error) if matches!(error.kind, Canceled | Connection | ObjectInUse | Timeout) => {
            Err(error)
        }
        Err(_) => Ok(None),
    }
}

pub(crate) fn unreadable(cause: arrow::error::ArrowError) -> Error {
    error!(Source, "the server's reply cannot be read: {cause}")
}
