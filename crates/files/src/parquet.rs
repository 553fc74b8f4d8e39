//! Parquet files.

use std::fmt;
use std::io::BufReader;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::datatypes::{
    DataType, Field, Schema, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow::error::ArrowError;
use bytes::Bytes;
use concord_canon::{ColumnType, Kind, calendar};
use concord_connectors::Column;
use concord_error::{Error, Result, error};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowPredicateFn, ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder, RowFilter,
};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::Sink;
use crate::store::{Cursor, Object};

const BATCH_ROWS: u64 = 8192;
const BATCH_BYTES: u64 = 8 << 20;

/// One Parquet file. Its footer is not kept, since a table may have thousands of files.
#[derive(Debug)]
pub struct Parquet {
    object: Object,
    /// As checks see them, and as plain SQL does.
    pub columns: Vec<(Column, Field)>,
    /// The columns that hold Spark's old timestamp, which reaches further than 64 bits of nanoseconds.
    int96_columns: Vec<usize>,
    pub rows: u64,
}

/// Some of the rows of Parquet files.
#[derive(Debug, Clone, Default)]
pub struct Subset {
    /// `(n, of)`: only the row groups whose number leaves `n` when it is divided by `of`.
    pub share: Option<(usize, usize)>,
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
        let metadata = footer(&object)?;
        let mut columns = Vec::new();
        let mut int96_columns = Vec::new();
        let stored = metadata.parquet_schema().root_schema().get_fields();
        for (field, stored) in metadata.schema().fields().iter().zip(stored) {
            let special = match stored.get_basic_info().logical_type_ref() {
                Some(LogicalType::Uuid) => Some(ColumnType::new(Kind::Uuid, "uuid")),
                Some(LogicalType::Json) => Some(ColumnType::new(Kind::Json, "json")),
                _ if stored.is_primitive() && stored.get_physical_type() == Physical::INT96 => {
                    int96_columns.push(columns.len());
                    Some(ColumnType::new(Kind::Timestamp { digits: None, zoned: false }, "int96"))
                }
                _ => None,
            };
            // What a writer put in the metadata is not to be taken for ours.
            let plain = Field::new(field.name(), field.data_type().clone(), true);
            let ty = special.clone().unwrap_or_else(|| concord_udfs::column_type(&plain));
            let shown = special.map_or(plain, |ty| concord_udfs::field(field.name(), &ty, true));
            columns.push((Column { name: field.name().clone(), ty, nullable: true }, shown));
        }
        let groups = metadata.metadata().row_groups().iter();
        let rows = groups.map(|group| u64::try_from(group.num_rows()).ok()).sum::<Option<u64>>();
        let declared = u64::try_from(metadata.metadata().file_metadata().num_rows()).ok();
        // Some writers leave the file's own count at 0.
        match rows.filter(|rows| declared == Some(*rows) || declared == Some(0)) {
            Some(rows) => Ok(Self { object, columns, int96_columns, rows }),
            None => Err(corrupt("its footer gives two different numbers of rows")),
        }
    }

    pub fn read(&self, projection: &[usize], subset: &Subset, sink: Sink<'_>) -> Result<()> {
        let metadata = footer(&self.object)?;
        let all = metadata.metadata().row_groups();
        let (own, shares) = subset.share.unwrap_or((0, 1));
        let groups: Vec<_> = (own..all.len()).step_by(shares).collect();
        let declared: i64 = groups.iter().map(|group| all[*group].num_rows()).sum();
        let key_filter =
            subset.key_filter.as_ref().filter(|key_filter| !self.is_int96(key_filter.column));
        let mut stored = projection.to_vec();
        stored.sort_unstable();
        stored.dedup();
        let position = |index: &usize| stored.partition_point(|at| at < index);
        let wide: Vec<_> = stored.iter().copied().filter(|index| self.is_int96(*index)).collect();
        let cursor = self.object.stream(metadata.parquet_schema().num_columns());
        let failed = |cause: &dyn fmt::Display| cursor.failure_or(corrupt(cause));
        let reader = |columns: &[usize], unit| {
            let builder = self.builder(&metadata, &cursor, columns, unit);
            let reader = builder
                .and_then(|all| build_filtered(all.with_row_groups(groups.clone()), key_filter));
            reader.map_err(|cause| failed(&cause))
        };
        let mut fine =
            (!wide.is_empty()).then(|| reader(&wide, TimeUnit::Nanosecond)).transpose()?;
        let mut rows = 0;
        for batch in reader(&stored, TimeUnit::Microsecond)? {
            let (_, mut arrays, count) = batch.map_err(|cause| failed(&cause))?.into_parts();
            if let Some(nanos) = fine.as_mut().and_then(Iterator::next) {
                for (index, nanos) in wide.iter().zip(nanos.map_err(|e| failed(&e))?.columns()) {
                    let array = &mut arrays[position(index)];
                    *array = whole_timestamps(array, nanos);
                }
            }
            rows += count as i64;
            sink(projection.iter().map(|at| Arc::clone(&arrays[position(at)])).collect(), count)?;
        }
        if rows != declared && key_filter.is_none() {
            return Err(corrupt(format!("it holds {rows} rows, and its footer says {declared}")));
        }
        Ok(())
    }

    /// `columns` must be in the file's order. Any `INT96` among them is read in `unit`.
    fn builder(
        &self,
        metadata: &ArrowReaderMetadata,
        cursor: &Cursor,
        columns: &[usize],
        unit: TimeUnit,
    ) -> Result<ParquetRecordBatchReaderBuilder<Cursor>, ParquetError> {
        let mut metadata = metadata.clone();
        if columns.iter().any(|index| self.is_int96(*index)) {
            let field = |(index, field): (usize, &Arc<Field>)| match self.is_int96(index) {
                true => Arc::new((**field).clone().with_data_type(DataType::Timestamp(unit, None))),
                false => Arc::clone(field),
            };
            let fields: Vec<_> = metadata.schema().fields().iter().enumerate().map(field).collect();
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            metadata = ArrowReaderMetadata::try_new(Arc::clone(metadata.metadata()), options)?;
        }
        let groups = metadata.metadata().row_groups().iter();
        let widths = groups.map(|group| group.total_byte_size() / group.num_rows().max(1));
        let row_bytes = widths.max().unwrap_or(1).max(1) as u64;
        let mask = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied());
        Ok(ParquetRecordBatchReaderBuilder::new_with_metadata(cursor.clone(), metadata)
            .with_projection(mask)
            .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS) as usize))
    }

    fn is_int96(&self, index: usize) -> bool {
        self.int96_columns.contains(&index)
    }
}

fn build_filtered(
    builder: ParquetRecordBatchReaderBuilder<Cursor>,
    key_filter: Option<&KeyFilter>,
) -> Result<ParquetRecordBatchReader, ParquetError> {
    let Some(KeyFilter { column, test }) = key_filter.cloned() else { return builder.build() };
    let mask = ProjectionMask::roots(builder.parquet_schema(), [column]);
    let passes = move |batch: RecordBatch| {
        test(batch.column(0)).map_err(|error| ArrowError::ExternalError(error.into()))
    };
    let filter = RowFilter::new(vec![Box::new(ArrowPredicateFn::new(mask, passes))]);
    builder.with_row_filter(filter).build()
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

/// Microseconds give the range, and nanoseconds that have wrapped round give the last three digits.
fn whole_timestamps(micros: &ArrayRef, nanos: &ArrayRef) -> ArrayRef {
    let micros = micros.as_primitive::<TimestampMicrosecondType>();
    let nanos = nanos.as_primitive::<TimestampNanosecondType>().values();
    let text = |(micros, nanos): (Option<i64>, &i64)| {
        let rest = nanos.wrapping_sub(micros?.wrapping_mul(1000));
        Some(calendar::format_timestamp(i128::from(micros?) * 1000 + i128::from(rest)))
    };
    Arc::new(micros.iter().zip(nanos).map(text).collect::<StringArray>())
}

fn corrupt(cause: impl fmt::Display) -> Error {
    error!(InvalidData, "it cannot be read as Parquet: {cause}")
}
