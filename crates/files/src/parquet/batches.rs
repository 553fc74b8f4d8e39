//! Keeps the batches of a Parquet file small in bytes.
//!
//! The footer gives the size of a column as it is encoded, which for a dictionary says nothing of
//! its size when each row has its value. So such columns are read as views of the dictionary. The
//! batch is then split by the lengths of the views, and only each piece is written out.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use arrow::error::ArrowError;
use concord_connectors::{TARGET_BATCH_BYTES, batch_bytes};
use concord_udfs::{child_fields, with_child_fields};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{Encoding, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use serde::{Deserialize, Serialize};

use super::pages::CountedPages;

const MAX_BATCH_ROWS: usize = 8192;
/// How many rows are read to learn their size, where the footer does not tell it.
const SAMPLE_ROWS: usize = 8;
/// The size of a view, and at least that of any number.
const VALUE_BYTES: usize = 16;

/// How a read gives its columns of text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Text {
    /// In the types of the file's schema.
    WrittenOut,
    /// As views of their pages, which saves a copy.
    Views,
}

/// How many rows of the `columns` make a batch, judged by the widest row group.
pub fn rows_in_a_batch(
    metadata: &ArrowReaderMetadata,
    columns: &ProjectionMask,
    pages: &CountedPages,
) -> Result<usize, ParquetError> {
    let mut widest = 0;
    let mut group_to_sample = None;
    for (number, group) in metadata.metadata().row_groups().iter().enumerate() {
        let chunks = group.columns().iter().enumerate();
        let chunks =
            chunks.filter(|(leaf, _)| columns.leaf_included(*leaf)).map(|(_, chunk)| chunk);
        let bytes = chunks.clone().map(decoded_bytes).fold(0, usize::saturating_add);
        widest = widest.max(bytes / size(group.num_rows()).max(1));
        // Values that share their starts are smaller in the file than in memory, views or not.
        let mut encodings = chunks.flat_map(|chunk| chunk.encodings());
        if encodings.any(|encoding| encoding == Encoding::DELTA_BYTE_ARRAY) {
            group_to_sample.get_or_insert(number);
        }
    }
    if let Some(group) = group_to_sample {
        let mut reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(pages.clone(), metadata.clone())
                .with_projection(columns.clone())
                .with_row_groups(vec![group])
                .with_batch_size(SAMPLE_ROWS)
                .build()?;
        if let Some(sample) = reader.next().transpose()? {
            widest = widest.max(batch_bytes(&sample) / sample.num_rows().max(1));
        }
        pages.end_batch();
    }
    Ok((TARGET_BATCH_BYTES / widest.max(1)).clamp(1, MAX_BATCH_ROWS))
}

/// About how large a column chunk is once it is read, with the entries of a dictionary as views.
fn decoded_bytes(chunk: &ColumnChunkMetaData) -> usize {
    let value_bytes = match chunk.column_type() {
        Physical::FIXED_LEN_BYTE_ARRAY => size(chunk.column_descr().type_length().into()),
        _ => VALUE_BYTES,
    };
    size(chunk.uncompressed_size()).max(size(chunk.num_values()).saturating_mul(value_bytes))
}

/// A count from the footer, which in a corrupt file may be negative.
fn size(count: i64) -> usize {
    count.try_into().unwrap_or(0)
}

/// Metadata under which the Arrow reader gives views for the text and bytes that have a dictionary,
/// and for each column of text that `keeps_views`.
pub fn with_views(
    metadata: &ArrowReaderMetadata,
    keeps_views: impl Fn(usize) -> bool,
) -> Result<ArrowReaderMetadata, ParquetError> {
    let has_dictionary = |leaf: usize| {
        let groups = metadata.metadata().row_groups().iter();
        let chunks = groups.filter_map(|group| group.columns().get(leaf));
        let mut encodings = chunks.flat_map(|chunk| chunk.encodings());
        encodings.any(|used| matches!(used, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY))
    };
    let schema = metadata.parquet_schema();
    let is_viewed = |leaf| has_dictionary(leaf) || keeps_views(schema.get_column_root_idx(leaf));
    let mut leaves = (0..schema.num_columns()).map(is_viewed);
    let stored = metadata.schema().fields();
    let viewed: Vec<_> = stored.iter().map(|field| as_views(field, &mut leaves)).collect();
    if viewed[..] == stored[..] {
        return Ok(metadata.clone());
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(viewed)));
    ArrowReaderMetadata::try_new(Arc::clone(metadata.metadata()), options)
}

/// `leaves` says for each leaf in turn whether it is to be read as views.
fn as_views(field: &FieldRef, leaves: &mut impl Iterator<Item = bool>) -> FieldRef {
    let stored = field.data_type();
    let children = child_fields(stored);
    let is_viewed = children.is_empty() && leaves.next() == Some(true);
    let viewed = match stored {
        DataType::Utf8 | DataType::LargeUtf8 if is_viewed => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary if is_viewed => DataType::BinaryView,
        _ => with_child_fields(
            stored,
            children.iter().map(|child| as_views(child, leaves)).collect(),
        ),
    };
    Arc::new(Field::clone(field).with_data_type(viewed))
}

/// An array that may hold views, in the type that its column has without [`with_views`].
pub fn written_out(array: &ArrayRef, stored: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, stored, &CastOptions { safe: false, ..CastOptions::default() })
}
