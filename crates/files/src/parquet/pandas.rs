//! What pandas keeps in a footer alone: an index of evenly spaced numbers, and the meaning of
//! periods and intervals.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{
    DataType, Date32Type, Field, Int64Type, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use concord_canon::calendar::days_from_civil;
use concord_error::{Result, error};
use parquet::file::metadata::FileMetaData;
use serde_json::Value;

use super::footer_value;

const MONTHS: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/// A `RangeIndex` that has a name. With none it only numbers the rows.
#[derive(Debug, Clone)]
pub struct RangeIndex {
    pub name: String,
    start: i64,
    step: i64,
}

impl RangeIndex {
    /// Like pandas, it passes over a range that has not one value for each row: that is left from
    /// a frame of which the file holds a part.
    pub fn find(footer: &FileMetaData, rows: u64) -> Option<Self> {
        let described: Value = serde_json::from_str(footer_value(footer, "pandas")?).ok()?;
        let indexes = described["index_columns"].as_array()?;
        let range = indexes.iter().find(|index| index["kind"] == "range")?;
        let name = match &range["name"] {
            Value::Null => return None,
            Value::String(name) => name.clone(),
            other => other.to_string(),
        };
        let [start, stop, step] = ["start", "stop", "step"].map(|key| range[key].as_i64());
        let (start, step) = (start?, step.filter(|step| *step != 0)?);
        let span = (i128::from(stop?) - i128::from(start)) * i128::from(step.signum());
        let length = span.max(0).unsigned_abs().div_ceil(step.unsigned_abs().into());
        (length == u128::from(rows)).then_some(Self { name, start, step })
    }

    /// Its value in the row with this number, from 0.
    pub fn at(&self, row: i64) -> i64 {
        self.start.wrapping_add(row.wrapping_mul(self.step))
    }
}

/// A parameter of a field of one of pandas' extension types, if it is of that type.
pub fn parameter(field: &Field, extension: &str, name: &str) -> Option<String> {
    field.extension_type_name().filter(|found| *found == extension)?;
    let parameters: Value = serde_json::from_str(field.extension_type_metadata()?).ok()?;
    parameters[name].as_str().map(Into::into)
}

/// How the ordinal of a period gives its start: it is multiplied by the first number, and the
/// second is added.
#[derive(Debug, Clone)]
pub enum Period {
    Months(i64, i64),
    Days(i64, i64),
    Microseconds(i64),
    Nanoseconds,
    /// A frequency that is not known. Its periods equal only those of the same one.
    Other(String),
}

impl Period {
    /// `frequency` is such as `M`, `Q-MAR` or `15min`. A multiple does not change the ordinals.
    pub fn new(frequency: &str) -> Self {
        let base = frequency.trim_start_matches(|c: char| c.is_ascii_digit());
        let (unit, end) = base.split_once('-').unwrap_or((base, ""));
        let place = |names: &[&str]| names.iter().position(|name| *name == end).map(|at| at as i64);
        match (unit, place(&MONTHS), place(&WEEKDAYS)) {
            ("Y" | "A", Some(month), _) => Self::Months(12, month - 11),
            ("Q", Some(month), _) => Self::Months(3, month - 11),
            ("M", ..) => Self::Months(1, 0),
            ("W", _, Some(weekday)) => Self::Days(7, weekday - 10),
            ("D", ..) => Self::Days(1, 0),
            ("h" | "H", ..) => Self::Microseconds(3_600_000_000),
            ("min" | "T", ..) => Self::Microseconds(60_000_000),
            ("s" | "S", ..) => Self::Microseconds(1_000_000),
            ("ms" | "L", ..) => Self::Microseconds(1000),
            ("us" | "U", ..) => Self::Microseconds(1),
            ("ns" | "N", ..) => Self::Nanoseconds,
            _ => Self::Other(frequency.into()),
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Months(..) | Self::Days(..) => DataType::Date32,
            Self::Microseconds(_) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Nanoseconds => DataType::Timestamp(TimeUnit::Nanosecond, None),
            Self::Other(_) => DataType::Utf8,
        }
    }

    /// The start of each period. `ordinals` has 64-bit integers.
    pub fn starts(&self, ordinals: &ArrayRef) -> Result<ArrayRef> {
        let ordinals = ordinals.as_primitive::<Int64Type>();
        let too_far = || error!(InvalidData, "a period lies beyond the calendar");
        let scaled = |ordinal: i64, factor: i64, shift: i64| -> Result<i64> {
            Ok(i64::from(i32::try_from(ordinal).map_err(|_| too_far())?) * factor + shift)
        };
        let date = |days: i64| i32::try_from(days).map_err(|_| too_far());
        Ok(match self {
            Self::Months(factor, shift) => {
                Arc::new(ordinals.try_unary::<_, Date32Type, _>(|ordinal| {
                    let months = scaled(ordinal, *factor, *shift)?;
                    date(days_from_civil(
                        1970 + months.div_euclid(12),
                        months.rem_euclid(12) + 1,
                        1,
                    ))
                })?)
            }
            Self::Days(factor, shift) => Arc::new(
                ordinals.try_unary::<_, Date32Type, _>(|at| date(scaled(at, *factor, *shift)?))?,
            ),
            Self::Microseconds(factor) => {
                Arc::new(ordinals.try_unary::<_, TimestampMicrosecondType, _>(|ordinal| {
                    ordinal.checked_mul(*factor).ok_or_else(too_far)
                })?)
            }
            Self::Nanoseconds => Arc::new(ordinals.reinterpret_cast::<TimestampNanosecondType>()),
            Self::Other(frequency) => {
                let text = |ordinal: Option<i64>| Some(format!("{} {frequency}", ordinal?));
                Arc::new(ordinals.iter().map(text).collect::<StringArray>())
            }
        })
    }
}
