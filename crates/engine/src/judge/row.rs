//! A row of a statement's result, with what it counts as.

use arrow::array::{Array, RecordBatch};
use arrow::util::display::array_value_to_string;
use concord_error::{Result, error};
use concord_federation::from_datafusion;
use concord_report::{Record, RowOutcome, Status};

/// A row that is a check or a difference. Its cells are read only on demand.
pub struct JudgedRow<'a> {
    pub outcome: RowOutcome,
    pub(super) batch: &'a RecordBatch,
    pub(super) index: usize,
}

impl JudgedRow<'_> {
    /// The row's cells as text.
    pub fn record(&self) -> Result<Record> {
        record(self.batch, self.index)
    }

    /// The row as a batch of one, with its types.
    pub fn to_batch(&self) -> RecordBatch {
        self.batch.slice(self.index, 1)
    }
}

/// Reads one cell of a `status` column.
pub(super) fn read_status(column: &dyn Array, row: usize) -> Result<RowOutcome> {
    let cell = text(column, row)?;
    if let Some(status) = cell.as_deref().and_then(Status::parse) {
        return Ok(RowOutcome::Check(status));
    }
    let cell = cell.map_or("NULL".into(), |cell| format!("\"{cell}\""));
    let error = error!(InvalidData, "unknown status {cell}")
        .with_hint("A status is 'pass', 'fail', 'error' or 'skipped'.");
    Ok(RowOutcome::UnknownStatus(error))
}

/// The cells of one row of a batch, as text.
pub fn record(batch: &RecordBatch, row: usize) -> Result<Record> {
    let mut record = Record::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        if let Some(text) = text(column, row)? {
            record.insert(field.name().clone(), text);
        }
    }
    Ok(record)
}

/// One cell as text, or `None` for NULL.
fn text(column: &dyn Array, row: usize) -> Result<Option<String>> {
    if column.slice(row, 1).logical_null_count() > 0 {
        return Ok(None);
    }
    array_value_to_string(column, row).map(Some).map_err(|cause| from_datafusion(cause.into()))
}
