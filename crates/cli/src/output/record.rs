//! Rows as records, for the reports to read.

use arrow::array::RecordBatch;
use concord_engine::JudgedRow;
use concord_error::{Result, error};
use serde_json::{Map, Value};

use super::json::json_lines;

/// One row, by column name.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Record(pub Map<String, Value>);

impl Record {
    pub fn from_row(row: &JudgedRow<'_>) -> Result<Self> {
        Ok(Self::from_batch(&row.to_batch())?.pop().unwrap_or_default())
    }

    pub fn from_batch(batch: &RecordBatch) -> Result<Vec<Self>> {
        let read = |line| serde_json::from_str(line).map_err(|e| error!(InvalidData, "{e}"));
        json_lines(batch)?.lines().map(read).collect()
    }

    /// `None` for NULL, and for a column that the row does not have.
    pub fn text(&self, column: &str) -> Option<String> {
        match self.0.get(column)? {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }

    pub fn count(&self, column: &str) -> Option<u64> {
        self.0.get(column)?.as_u64()
    }

    /// The `notes` of a verdict, one by one.
    pub fn notes(&self) -> Vec<String> {
        let notes = self.text("notes").unwrap_or_default();
        notes.lines().filter(|note| !note.is_empty()).map(Into::into).collect()
    }
}
