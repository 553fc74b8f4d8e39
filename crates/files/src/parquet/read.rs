//! Reads the rows of a Parquet file: all those of some row groups, or those whose key passes a test.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use concord_connectors::split_batch;
use concord_error::{Error, Result};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, RowGroups, RowSelection,
};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};

use super::batches::{self, Text};
use super::chunks::Chunks;
use super::decoding::Decoding;
use super::pages::CountedPages;
use super::{KeyFilter, Parquet, Subset, columns, corrupt, footer};
use crate::Sink;
use crate::store::Cursor;

/// One read of a file.
struct Reading<'a> {
    file: &'a Parquet,
    metadata: ArrowReaderMetadata,
    cursor: Cursor,
    chunks: Chunks,
}

/// Some stored columns, in the file's order, as the Arrow reader is to read them.
struct Projection {
    columns: Vec<usize>,
    levels: FieldLevels,
    batch_rows: usize,
    text: Text,
}

impl Parquet {
    /// Gives `sink` the columns at these positions.
    pub fn read(
        &self,
        positions: &[usize],
        subset: &Subset,
        text: Text,
        sink: Sink<'_>,
    ) -> Result<()> {
        let is_stored = |column: &usize| *column < self.decodings.len();
        // The rows that a filter passes would lose their numbers, which give the index.
        let key_filter = subset
            .key_filter
            .as_ref()
            .filter(|key_filter| is_stored(&key_filter.column) && positions.iter().all(is_stored));
        let mut stored: Vec<_> = positions.iter().copied().filter(is_stored).collect();
        stored.sort_unstable();
        stored.dedup();

        let reading = Reading::start(self, subset.groups.clone(), key_filter.is_some())?;
        let mut row_numbers = reading.row_numbers();
        let mut rows = 0;
        let mut arrange = |mut arrays: Vec<ArrayRef>, count: usize| {
            if let Some(index) = &self.range_index {
                let values = row_numbers.by_ref().take(count).map(|row| index.at(row));
                arrays.push(Arc::new(Int64Array::from_iter_values(values)));
            }
            rows += count;
            let array = |column: &usize| &arrays[stored.partition_point(|at| at < column)];
            sink(positions.iter().map(array).cloned().collect(), count)
        };
        if let Some(key_filter) = key_filter {
            // The views of a few rows would hold on to many pages.
            let projection = reading.project(stored.clone(), Text::WrittenOut)?;
            return reading.read_passing(&projection, key_filter, &mut arrange);
        }
        let projection = reading.project(stored.clone(), text)?;
        reading.read(&projection, &reading.chunks, None, &mut arrange)?;
        match reading.chunks.num_rows() {
            declared if declared == rows => Ok(()),
            declared => {
                Err(corrupt(format!("it holds {rows} rows, and its footer says {declared}")))
            }
        }
    }
}

impl<'a> Reading<'a> {
    fn start(file: &'a Parquet, groups: Option<Range<usize>>, skips_rows: bool) -> Result<Self> {
        let metadata = columns::for_reading(&footer(&file.object)?).map_err(corrupt)?;
        let cursor = file.object.stream(metadata.parquet_schema().num_columns());
        let is_wanted = |group: &usize| groups.as_ref().is_none_or(|groups| groups.contains(group));
        let chunks = Chunks {
            metadata: Arc::clone(metadata.metadata()),
            groups: (0..metadata.metadata().num_row_groups()).filter(is_wanted).collect(),
            pages: CountedPages::new(&cursor, skips_rows),
            indexes: Arc::clone(&file.page_indexes),
            buffers: Arc::default(),
            skips_rows: false,
        };
        Ok(Self { file, metadata, cursor, chunks })
    }

    /// The number in the file of each row of its row groups.
    fn row_numbers(&self) -> impl Iterator<Item = i64> {
        let mut end = 0;
        let mut rows_by_group = Vec::new();
        for group in self.chunks.metadata.row_groups() {
            rows_by_group.push(end..end + group.num_rows());
            end += group.num_rows();
        }
        self.chunks.groups.iter().flat_map(move |group| rows_by_group[*group].clone())
    }

    fn project(&self, columns: Vec<usize>, text: Text) -> Result<Projection> {
        let failed = |cause| self.failed(cause);
        let schema = self.metadata.parquet_schema();
        let mask = ProjectionMask::roots(schema, columns.iter().copied());
        let viewed = batches::with_views(&self.metadata, |column| self.keeps_views(column, text));
        let viewed = viewed.map_err(failed)?;
        let rows = batches::rows_in_a_batch(&viewed, &mask, &self.chunks.pages).map_err(failed)?;
        let levels = parquet_to_arrow_field_levels(schema, mask, Some(viewed.schema().fields()));
        let batch_rows = rows.min(self.chunks.num_rows()).max(1);
        Ok(Projection { columns, levels: levels.map_err(failed)?, batch_rows, text })
    }

    fn keeps_views(&self, column: usize, text: Text) -> bool {
        text == Text::Views
            && matches!(self.file.decodings[column], Decoding::AsStored)
            && *self.metadata.schema().field(column).data_type() == DataType::Utf8
    }

    /// Reads the keys of each row group, and then only those of its pages that hold a wanted row.
    fn read_passing(
        &self,
        projection: &Projection,
        key_filter: &KeyFilter,
        sink: Sink<'_>,
    ) -> Result<()> {
        let key = self.project(vec![key_filter.column], Text::WrittenOut)?;
        let mut chunks = self.chunks.clone();
        for group in &self.chunks.groups {
            chunks.groups = vec![*group];
            chunks.skips_rows = false;
            let mut passed = Vec::new();
            self.read(&key, &chunks, None, &mut |keys, _| {
                passed.push((key_filter.test)(&keys[0])?);
                Ok(())
            })?;
            let selection = RowSelection::from_filters(&passed);
            if selection.selects_any() {
                chunks.skips_rows = true;
                self.read(projection, &chunks, Some(selection), sink)?;
            }
        }
        Ok(())
    }

    fn read(
        &self,
        projection: &Projection,
        chunks: &Chunks,
        selection: Option<RowSelection>,
        sink: Sink<'_>,
    ) -> Result<()> {
        let Projection { columns, levels, batch_rows, text } = projection;
        let decode = |(column, raw): (&usize, &ArrayRef)| {
            if self.keeps_views(*column, *text) {
                return Ok(Arc::clone(raw));
            }
            let raw = batches::written_out(raw, self.metadata.schema().field(*column).data_type());
            self.file.decodings[*column].apply(&raw.map_err(corrupt)?)
        };
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(
            levels,
            chunks,
            *batch_rows,
            selection,
        );
        for batch in reader.map_err(|cause| self.failed(cause))? {
            chunks.pages.end_batch();
            for piece in split_batch(batch.map_err(|cause| self.failed(cause))?) {
                let (_, raw, rows) = piece?.into_parts();
                sink(columns.iter().zip(&raw).map(decode).collect::<Result<_>>()?, rows)?;
            }
        }
        Ok(())
    }

    fn failed(&self, cause: impl fmt::Display) -> Error {
        self.cursor.failure_or(corrupt(cause))
    }
}
