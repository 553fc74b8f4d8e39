//! Turns the arrays that the Arrow reader gives into the values that the file's writer meant.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, IntervalMonthDayNanoArray, StringArray, StructArray,
    TimestampMicrosecondArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Int64Type, IntervalMonthDayNano, TimeUnit};
use concord_canon::calendar::{self, DAY, SECOND};
use concord_error::Result;
use concord_udfs::{child_fields, map_children};

use super::corrupt;
use super::pandas::Period;
use super::spark::{JULIAN_DAY_OF_1970, LegacyCalendar};

#[derive(Debug, Clone)]
pub enum Decoding {
    AsStored,
    /// One for each child of a list, a map or a struct.
    Children(Vec<Decoding>),
    /// A struct that has one more member, the same in all rows.
    WithConstant {
        stored: Box<Decoding>,
        member: FieldRef,
        value: String,
    },
    /// Twelve bytes: the nanoseconds of a day, and its Julian day number.
    Int96(Option<LegacyCalendar>),
    /// Twelve bytes: months, days and milliseconds. The format has no signs, but Arrow writes them.
    Interval {
        is_signed: bool,
    },
    /// Dates or instants.
    Legacy(LegacyCalendar),
    /// DuckDB writes infinite dates and timestamps as the largest integer and its negative.
    Infinities,
    Period(Period),
}

impl Decoding {
    /// An array with a value that its Arrow type cannot hold comes as text.
    pub fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match self {
            Self::AsStored => Ok(Arc::clone(array)),
            Self::Children(decodings) => map_children(array, |position, child| {
                let child = decodings[position].apply(&child)?;
                let field = (*child_fields(array.data_type())[position]).clone();
                Ok((Arc::new(field.with_data_type(child.data_type().clone())), child))
            }),
            Self::WithConstant { stored, member, value } => {
                let (fields, mut columns, nulls) =
                    stored.apply(array)?.as_struct().clone().into_parts();
                columns.push(Arc::new(StringArray::new_repeated(value, array.len())));
                let fields = fields.iter().chain([member]).cloned().collect();
                Ok(Arc::new(StructArray::try_new(fields, columns, nulls).map_err(corrupt)?))
            }
            Self::Int96(calendar) => from_int96(array, calendar.as_ref()),
            Self::Interval { is_signed } => from_interval(array, *is_signed),
            Self::Legacy(calendar) => from_legacy_calendar(array, calendar),
            Self::Infinities => with_infinities(array),
            Self::Period(period) => period.starts(array),
        }
    }
}

/// Each value as three little-endian words.
fn words(array: &ArrayRef) -> Result<impl Iterator<Item = Option<[u32; 3]>>> {
    let array = array.as_fixed_size_binary_opt().filter(|array| array.value_length() == 12);
    let array = array.ok_or_else(|| corrupt("a time or an interval is not of twelve bytes"))?;
    let split = |bytes: &[u8]| [0, 1, 2].map(|at| u32::from_le_bytes(bytes.as_chunks().0[at]));
    Ok(array.iter().map(move |bytes| bytes.map(split)))
}

fn from_int96(array: &ArrayRef, calendar: Option<&LegacyCalendar>) -> Result<ArrayRef> {
    let instant = |[low, high, day]: [u32; 3]| {
        let of_day = (u64::from(high) << 32 | u64::from(low)) as i64;
        // Spark counts in microseconds that wrap round, for the last years that it can hold.
        let midnight = (i64::from(day as i32) - JULIAN_DAY_OF_1970).wrapping_mul(86_400_000_000);
        let nanos =
            i128::from(midnight.wrapping_add(of_day / 1000)) * 1000 + i128::from(of_day % 1000);
        calendar.map_or(Ok(nanos), |calendar| calendar.gregorian_instant(nanos))
    };
    let instants = words(array)?.map(|words| words.map(instant).transpose());
    let instants = instants.collect::<Result<Vec<_>>>()?;
    let in_micros = |nanos: i128| i64::try_from(nanos / 1000).ok().filter(|_| nanos % 1000 == 0);
    if instants.iter().flatten().all(|nanos| in_micros(*nanos).is_some()) {
        let micros = instants.into_iter().map(|nanos| in_micros(nanos?));
        return Ok(Arc::new(micros.collect::<TimestampMicrosecondArray>()));
    }
    let texts = instants.into_iter().map(|nanos| nanos.map(calendar::format_timestamp));
    Ok(Arc::new(texts.collect::<StringArray>()))
}

fn from_interval(array: &ArrayRef, is_signed: bool) -> Result<ArrayRef> {
    let interval = |[months, days, millis]: [u32; 3]| {
        let millis = if is_signed { i64::from(millis as i32) } else { i64::from(millis) };
        IntervalMonthDayNano::new(months as i32, days as i32, millis * 1_000_000)
    };
    let intervals = words(array)?.map(|words| words.map(interval));
    Ok(Arc::new(intervals.collect::<IntervalMonthDayNanoArray>()))
}

/// The integers of an array of dates or timestamps, and the nanoseconds in their unit.
pub fn ticks(array: &ArrayRef) -> Result<(Int64Array, i128)> {
    let unit = match array.data_type() {
        DataType::Timestamp(TimeUnit::Second, _) => SECOND,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000_000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1000,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1,
        _ => DAY,
    };
    Ok((cast(array, &DataType::Int64).map_err(corrupt)?.as_primitive().clone(), unit))
}

fn from_legacy_calendar(array: &ArrayRef, calendar: &LegacyCalendar) -> Result<ArrayRef> {
    let (ticks, unit) = ticks(array)?;
    let moved: ArrayRef = Arc::new(ticks.try_unary::<_, Int64Type, _>(|ticks| match unit {
        DAY => Ok(LegacyCalendar::gregorian_day(ticks)),
        _ => {
            let moved = calendar.gregorian_instant(i128::from(ticks) * unit)? / unit;
            i64::try_from(moved).map_err(|_| corrupt("a timestamp lies beyond the calendar"))
        }
    })?);
    let moved = cast(&moved, array.data_type()).map_err(corrupt)?;
    match moved.null_count() == array.null_count() {
        true => Ok(moved),
        false => Err(corrupt("a date lies beyond the calendar")),
    }
}

fn with_infinities(array: &ArrayRef) -> Result<ArrayRef> {
    let (ticks, unit) = ticks(array)?;
    let infinity = if unit == DAY { i32::MAX.into() } else { i64::MAX };
    if !ticks.values().iter().any(|ticks| *ticks == infinity || *ticks == -infinity) {
        return Ok(Arc::clone(array));
    }
    let text = |ticks: i64| match ticks {
        _ if ticks == infinity => "infinity".into(),
        _ if ticks == -infinity => "-infinity".into(),
        _ => calendar::format_timestamp(i128::from(ticks) * unit),
    };
    Ok(Arc::new(ticks.iter().map(|ticks| ticks.map(text)).collect::<StringArray>()))
}
