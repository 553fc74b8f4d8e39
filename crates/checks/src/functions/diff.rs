//! `reconcile_diff`: each missing row, extra row and changed cell, with its cause.

use std::sync::Arc;

use arrow::datatypes::Field;
use async_stream::try_stream;
use concord_error::Result;
use concord_report::Difference;
use futures::stream::BoxStream;

use super::listing::{Listing, MISSING_COLUMN, hint_to_ignore};
use super::row::{Cells, Column, ResultRow, column};
use crate::content::Content;
use crate::options::FunctionName;

/// A column's name, and how to take its cell out of a difference.
type DiffColumn = (&'static str, fn(&mut Difference) -> &mut Option<String>);

const COLUMNS: [DiffColumn; 7] = [
    ("kind", |row| &mut row.kind),
    ("row_key", |row| &mut row.row_key),
    ("column_name", |row| &mut row.column_name),
    ("source_value", |row| &mut row.source_value),
    ("target_value", |row| &mut row.target_value),
    ("cause", |row| &mut row.cause),
    ("hint", |row| &mut row.hint),
];

impl ResultRow for Difference {
    fn columns() -> Vec<Field> {
        COLUMNS.map(|(name, _)| column::<String>(name)).into()
    }

    fn into_cells(mut self) -> Cells {
        COLUMNS.map(|(_, cell)| cell(&mut self).take().into_cell()).into()
    }
}

impl Listing for Difference {
    const FUNCTION: FunctionName = FunctionName::Diff;
    const SHOWS_DIFFERENCES: bool = true;

    fn lost_column(name: &str, _: u64) -> Option<Self> {
        Some(Self {
            kind: Some(MISSING_COLUMN.into()),
            row_key: Some("{}".into()),
            column_name: Some(name.into()),
            hint: Some(hint_to_ignore(name).to_string()),
            ..Self::default()
        })
    }

    fn list(content: &mut Content) -> BoxStream<'_, Result<Self>> {
        let fields = Arc::clone(&content.comparison.fields);
        Box::pin(try_stream! {
            while let Some(difference) = content.diff.next().await? {
                for entry in difference.describe(&fields).entries(&fields) {
                    yield entry;
                }
            }
        })
    }
}
