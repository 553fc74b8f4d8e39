//! Moves dates and instants out of Spark's legacy calendar after another reader has decoded them,
//! as that of Delta tables does.

use std::sync::Arc;

use arrow::array::{ArrayRef, make_array};
use arrow::datatypes::DataType;
use concord_error::Result;
use concord_udfs::child_fields;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::basic::Type as Physical;
use parquet::file::metadata::ParquetMetaDataReader;

use super::corrupt;
use super::decoding::{Decoding, ticks};
use super::spark::LegacyCalendar;

/// The length of the footer, and `PAR1`.
const TAIL_BYTES: u64 = 8;

/// The calendars of one file. `None` is the Gregorian one.
#[derive(Debug)]
pub struct Calendars {
    dates: Option<LegacyCalendar>,
    instants: Option<LegacyCalendar>,
}

impl Calendars {
    /// Reads a Parquet file's footer.
    pub async fn read(store: &dyn ObjectStore, path: &Path) -> Result<Self> {
        let size = store.head(path).await.map_err(corrupt)?.size;
        let too_short = || corrupt("it is shorter than its footer");
        let end = size.checked_sub(TAIL_BYTES).ok_or_else(too_short)?;
        let tail = store.get_range(path, end..size).await.map_err(corrupt)?;
        let length = u32::from_le_bytes(*tail.first_chunk().ok_or_else(too_short)?);
        let start = end.checked_sub(length.into()).ok_or_else(too_short)?;
        let bytes = store.get_range(path, start..end).await.map_err(corrupt)?;
        let metadata = ParquetMetaDataReader::decode_metadata(&bytes).map_err(corrupt)?;
        let footer = metadata.file_metadata();
        // Spark writes all the instants of a file in one way.
        let mut leaves = footer.schema_descr().columns().iter();
        let instants = match leaves.any(|leaf| leaf.physical_type() == Physical::INT96) {
            true => LegacyCalendar::for_int96(footer),
            false => LegacyCalendar::for_datetimes(footer),
        };
        Ok(Self { dates: LegacyCalendar::for_datetimes(footer), instants })
    }

    /// Whether a type has dates or instants, at any depth.
    pub fn concern(data_type: &DataType) -> bool {
        matches!(data_type, DataType::Date32 | DataType::Timestamp(_, Some(_)))
            || child_fields(data_type).iter().any(|child| Self::concern(child.data_type()))
    }

    /// Whether an array has a value so early that the calendars may differ on it.
    pub fn may_move(array: &ArrayRef) -> Result<bool> {
        if !Self::concern(array.data_type()) {
            return Ok(false);
        }
        let data = array.to_data();
        if data.child_data().is_empty() {
            let (ticks, unit) = ticks(array)?;
            let earliest = arrow::compute::min(&ticks).unwrap_or(0);
            return Ok(LegacyCalendar::may_move(i128::from(earliest) * unit));
        }
        let mut children = data.child_data().iter().cloned().map(make_array);
        children.try_fold(false, |found, child| Ok(found || Self::may_move(&child)?))
    }

    /// The array with its values in the Gregorian calendar.
    pub fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match self.dates.is_some() || self.instants.is_some() {
            true => self.decoding(array.data_type()).apply(array),
            false => Ok(Arc::clone(array)),
        }
    }

    fn decoding(&self, data_type: &DataType) -> Decoding {
        let calendar = match data_type {
            DataType::Date32 => &self.dates,
            DataType::Timestamp(_, Some(_)) => &self.instants,
            nested if Self::concern(nested) => {
                let children = child_fields(nested).iter();
                let decodings = children.map(|child| self.decoding(child.data_type()));
                return Decoding::Children(decodings.collect());
            }
            _ => &None,
        };
        calendar.clone().map_or(Decoding::AsStored, Decoding::Legacy)
    }
}
