//! Arrow values in PostgreSQL's text and binary forms. Decimals go by their digits, so they may
//! be of any size.

use std::fmt::Write;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Field, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::{BufMut, BytesMut};
use chrono::{Datelike, NaiveDate, Offset, TimeZone};
use concord_error::{Result, error};
use concord_sql_compat::pg_type::{self, *};

use crate::{arrow_failure, cast};

/// From 1970, where Arrow counts from, to 2000, where PostgreSQL does.
pub const EPOCH_DAYS: i32 = 10_957;
pub const DAY_MICROS: i64 = 86_400_000_000;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;

type Writer = Box<dyn Fn(usize, &mut BytesMut) -> Result<()> + Send + Sync>;

/// One column of a batch, ready to be written value by value.
pub struct Column {
    nulls: Option<NullBuffer>,
    writer: Writer,
}

#[derive(Clone, Copy)]
struct Style {
    binary: bool,
    trim_zeros: bool,
    zone: Tz,
}

impl Column {
    pub fn new(array: &ArrayRef, field: &Field, binary: bool, zone: Tz) -> Result<Self> {
        let trim_zeros = field.metadata().contains_key(TRIM_ZEROS);
        Self::of_type(array, pg_type::from_field(field), Style { binary, trim_zeros, zone })
    }

    fn of_type(array: &ArrayRef, oid: u32, style: Style) -> Result<Self> {
        Ok(Self { nulls: array.logical_nulls(), writer: writer(array, oid, style)? })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Writes a value that is not NULL.
    pub fn write(&self, row: usize, out: &mut BytesMut) -> Result<()> {
        (self.writer)(row, out)
    }

    pub fn write_with_length(&self, row: usize, out: &mut BytesMut) -> Result<()> {
        if self.is_null(row) {
            out.put_i32(-1);
            return Ok(());
        }
        with_length(out, 0, |out| self.write(row, out))
    }
}

/// Writes the length of what `write` adds, plus `extra`, before it.
pub fn with_length(
    out: &mut BytesMut,
    extra: usize,
    write: impl FnOnce(&mut BytesMut) -> Result<()>,
) -> Result<()> {
    out.put_i32(0);
    let start = out.len();
    write(out)?;
    let length = i32::try_from(out.len() - start + extra);
    let length = length.map_err(|_| error!(LimitExceeded, "a row is longer than 2 GB"))?;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

fn writer(array: &ArrayRef, oid: u32, style: Style) -> Result<Writer> {
    if let Some(item) = element(oid) {
        return list_writer(array, item, style);
    }
    let array = match oid {
        NUMERIC | TEXT => return text_writer(array, oid, style),
        // An instant keeps its number. A cast between zones is not needed, and may not.
        TIMESTAMPTZ | TIMESTAMP | TIME => microseconds(array)?,
        _ => cast(array, &arrow_type(oid))?,
    };
    Ok(match (oid, style.binary) {
        (BOOL, binary) => {
            let values = array.as_boolean().clone();
            let forms = if binary { [0, 1] } else { *b"ft" };
            infallible(move |row, out| out.put_u8(forms[usize::from(values.value(row))]))
        }
        (INT2, true) => each::<Int16Type>(&array, |value, out| out.put_i16(value)),
        (INT4, true) => each::<Int32Type>(&array, |value, out| out.put_i32(value)),
        (INT8, true) => each::<Int64Type>(&array, |value, out| out.put_i64(value)),
        (OID, true) => each::<Int64Type>(&array, |value, out| out.put_u32(value as u32)),
        (INT2, false) => each::<Int16Type>(&array, integer),
        (INT4, false) => each::<Int32Type>(&array, integer),
        (INT8 | OID, false) => each::<Int64Type>(&array, integer),
        (FLOAT4, true) => each::<Float32Type>(&array, |value, out| out.put_f32(value)),
        (FLOAT8, true) => each::<Float64Type>(&array, |value, out| out.put_f64(value)),
        (FLOAT4, false) => {
            each::<Float32Type>(&array, |value, out| out.put_slice(print_real(value).as_bytes()))
        }
        (FLOAT8, false) => {
            each::<Float64Type>(&array, |value, out| out.put_slice(print_double(value).as_bytes()))
        }
        (BYTEA, binary) => {
            let values = array.as_binary::<i32>().clone();
            infallible(move |row, out| match binary {
                true => out.put_slice(values.value(row)),
                false => put(out, format_args!("\\x{}", hex::encode(values.value(row)))),
            })
        }
        (DATE, true) => {
            each::<Date32Type>(&array, |days, out| out.put_i32(days.saturating_sub(EPOCH_DAYS)))
        }
        (DATE, false) => {
            let values = array.as_primitive::<Date32Type>().clone();
            Box::new(move |row, out| {
                date(values.value(row).into(), out).map(|era| out.put_slice(era))
            })
        }
        (TIME, true) => each::<Int64Type>(&array, |micros, out| out.put_i64(micros)),
        (TIME, false) => each::<Int64Type>(&array, clock),
        (TIMESTAMP | TIMESTAMPTZ, true) => each::<Int64Type>(&array, |micros, out| {
            out.put_i64(micros.saturating_sub(EPOCH_MICROS))
        }),
        (TIMESTAMP | TIMESTAMPTZ, false) => {
            let values = array.as_primitive::<Int64Type>().clone();
            let zone = (oid == TIMESTAMPTZ).then_some(style.zone);
            Box::new(move |row, out| timestamp(values.value(row), zone, out))
        }
        (INTERVAL, true) => each::<IntervalMonthDayNanoType>(&array, |value, out| {
            out.put_i64(value.nanoseconds / 1000);
            out.put_i32(value.days);
            out.put_i32(value.months);
        }),
        (INTERVAL, false) => each::<IntervalMonthDayNanoType>(&array, |value, out| {
            let nanoseconds = value.nanoseconds / 1000 * 1000;
            out.put_slice(print_interval(IntervalMonthDayNano { nanoseconds, ..value }).as_bytes())
        }),
        _ => return text_writer(&array, oid, style),
    })
}

/// A time or timestamp as a plain count, rounded down to PostgreSQL's precision.
fn microseconds(array: &ArrayRef) -> Result<ArrayRef> {
    let unit = match array.data_type() {
        DataType::Dictionary(_, values) => return microseconds(&cast(array, values)?),
        DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) => *unit,
        _ => TimeUnit::Microsecond,
    };
    let counts = cast(array, &DataType::Int64)?;
    let micros = counts.as_primitive::<Int64Type>().unary::<_, Int64Type>(|count| match unit {
        TimeUnit::Second => count.saturating_mul(1_000_000),
        TimeUnit::Millisecond => count.saturating_mul(1000),
        TimeUnit::Microsecond => count,
        TimeUnit::Nanosecond => count.div_euclid(1000),
    });
    Ok(std::sync::Arc::new(micros))
}

fn infallible(write: impl Fn(usize, &mut BytesMut) + Send + Sync + 'static) -> Writer {
    Box::new(move |row, out| {
        write(row, out);
        Ok(())
    })
}

fn each<T: ArrowPrimitiveType>(array: &ArrayRef, write: fn(T::Native, &mut BytesMut)) -> Writer {
    let values = array.as_primitive::<T>().values().clone();
    infallible(move |row, out| write(values[row], out))
}

fn text_writer(array: &ArrayRef, oid: u32, style: Style) -> Result<Writer> {
    let texts: StringArray = if array.data_type().is_nested() {
        let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL"));
        let formatter = formatter.map_err(arrow_failure)?;
        let texts = (0..array.len()).map(|row| formatter.value(row).try_to_string().map(Some));
        texts.collect::<Result<_, _>>().map_err(arrow_failure)?
    } else {
        cast(array, &DataType::Utf8)?.as_string().clone()
    };
    Ok(infallible(move |row, out| {
        let mut text = texts.value(row);
        if oid == NUMERIC && style.trim_zeros && text.contains('.') {
            text = text.trim_end_matches('0').trim_end_matches('.');
        }
        match oid {
            NUMERIC if style.binary => binary_numeric(text, out),
            CHAR if style.binary && text.is_empty() => out.put_u8(0),
            _ => out.put_slice(text.as_bytes()),
        }
    }))
}

fn list_writer(array: &ArrayRef, item: u32, style: Style) -> Result<Writer> {
    let item_type = match array.data_type() {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            item.data_type().clone()
        }
        _ => arrow_type(item),
    };
    let lists = cast(array, &DataType::new_list(item_type, true))?.as_list::<i32>().clone();
    let items = Column::of_type(lists.values(), item, style)?;
    Ok(Box::new(move |row, out| {
        let offsets = lists.value_offsets();
        let mut rows = offsets[row] as usize..offsets[row + 1] as usize;
        if style.binary {
            out.put_i32((!rows.is_empty()).into());
            out.put_i32(rows.clone().any(|row| items.is_null(row)).into());
            out.put_u32(item);
            if !rows.is_empty() {
                out.put_i32(rows.len() as i32);
                out.put_i32(1);
            }
            return rows.try_for_each(|row| items.write_with_length(row, out));
        }
        out.put_u8(b'{');
        for (position, row) in rows.enumerate() {
            out.extend((position > 0).then_some(b','));
            list_item(&items, row, out)?;
        }
        out.put_u8(b'}');
        Ok(())
    }))
}

fn list_item(items: &Column, row: usize, out: &mut BytesMut) -> Result<()> {
    if items.is_null(row) {
        out.put_slice(b"NULL");
        return Ok(());
    }
    let mut text = BytesMut::new();
    items.write(row, &mut text)?;
    let needs_quotes = needs_quotes(&text);
    out.extend(needs_quotes.then_some(b'"'));
    for byte in text {
        out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        out.put_u8(byte);
    }
    out.extend(needs_quotes.then_some(b'"'));
    Ok(())
}

fn put(out: &mut BytesMut, text: std::fmt::Arguments) {
    // Writing to memory does not fail.
    let _ = out.write_fmt(text);
}

fn integer(value: impl itoa::Integer, out: &mut BytesMut) {
    out.put_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Groups of four digits, counted from the decimal point.
fn binary_numeric(text: &str, out: &mut BytesMut) {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let whole_groups = whole.len().div_ceil(4);
    let mut groups = vec![0_i16; whole_groups + fraction.len().div_ceil(4)];
    for (digit, place) in
        whole.bytes().chain(fraction.bytes()).zip(whole_groups * 4 - whole.len()..)
    {
        groups[place / 4] += i16::from(digit - b'0') * [1000, 100, 10, 1][place % 4];
    }
    let end = groups.iter().rposition(|group| *group != 0).map_or(0, |last| last + 1);
    let start = groups[..end].iter().position(|group| *group != 0).unwrap_or(0);
    out.put_i16((end - start) as i16);
    out.put_i16(if end == 0 { 0 } else { whole_groups as i16 - 1 - start as i16 });
    out.put_u16(if text.starts_with('-') { 0x4000 } else { 0 });
    out.put_i16(fraction.len() as i16);
    groups[start..end].iter().for_each(|group| out.put_i16(*group));
}

fn two_digits(separator: u8, value: i64, out: &mut BytesMut) {
    out.put_slice(&[separator, b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]);
}

/// Writes a date, and gives the era that must end the value.
fn date(days: i64, out: &mut BytesMut) -> Result<&'static [u8]> {
    let date = i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days);
    let date =
        date.ok_or_else(|| error!(OutOfRange, "a date is too far from the present to print"))?;
    let (is_common_era, year) = date.year_ce();
    match year {
        1000.. => integer(year, out),
        _ => put(out, format_args!("{year:04}")),
    }
    two_digits(b'-', date.month().into(), out);
    two_digits(b'-', date.day().into(), out);
    Ok(if is_common_era { b"" } else { b" BC" })
}

fn clock(micros: i64, out: &mut BytesMut) {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    out.extend((seconds < 36_000).then_some(b'0'));
    integer(seconds / 3600, out);
    two_digits(b':', seconds / 60 % 60, out);
    two_digits(b':', seconds % 60, out);
    if fraction > 0 {
        out.put_u8(b'.');
        let mut digits = itoa::Buffer::new();
        out.put_slice(digits.format(1_000_000 + fraction)[1..].trim_end_matches('0').as_bytes());
    }
}

fn timestamp(micros: i64, zone: Option<Tz>, out: &mut BytesMut) -> Result<()> {
    let offset = zone.map(|zone| {
        let instant = listed_time(i128::from(micros) * 1000);
        i64::from(zone.offset_from_utc_datetime(&instant).fix().local_minus_utc())
    });
    let local = micros.saturating_add(offset.unwrap_or(0) * 1_000_000);
    let era = date(local.div_euclid(DAY_MICROS), out)?;
    out.put_u8(b' ');
    clock(local.rem_euclid(DAY_MICROS), out);
    if let Some(offset) = offset {
        let seconds = offset.abs();
        two_digits(if offset < 0 { b'-' } else { b'+' }, seconds / 3600, out);
        if seconds % 3600 != 0 {
            two_digits(b':', seconds / 60 % 60, out);
        }
        if seconds % 60 != 0 {
            two_digits(b':', seconds % 60, out);
        }
    }
    out.put_slice(era);
    Ok(())
}
