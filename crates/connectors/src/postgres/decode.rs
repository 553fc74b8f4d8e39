//! PostgreSQL's binary forms as Arrow arrays. A column with a value that Arrow cannot hold, such
//! as `infinity`, comes as text for that batch.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, PrimitiveArray, RecordBatch, StringArray,
};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float64Type, Int64Type,
    TimestampMicrosecondType,
};
use concord_canon::{calendar, number};
use concord_error::{Result, error};
use tokio_postgres::types::Type;

use crate::batch::{BatchBuilder, unreadable};

/// Dates and times count from the year 2000.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

/// The signature, no flags, and no extension.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

/// Reads a binary `COPY`, whose messages hold whole rows.
pub struct CopyReader {
    types: Vec<Type>,
    builder: BatchBuilder,
    has_begun: bool,
    has_ended: bool,
}

impl CopyReader {
    pub fn new(types: Vec<Type>) -> Self {
        let builder = BatchBuilder::new(types.iter().map(|ty| *ty != Type::TEXT));
        Self { types, builder, has_begun: false, has_ended: false }
    }

    /// Gives a batch when one is full.
    #[inline]
    pub fn add(&mut self, message: &[u8]) -> Result<Option<RecordBatch>> {
        self.split(message)
            .ok_or_else(|| error!(Source, "the server sent a row that cannot be read"))?;
        let full = if self.has_ended { None } else { self.builder.end_row()? };
        full.map(|raw| batch(&raw, &self.types)).transpose()
    }

    /// The rows that are left, if any.
    pub fn finish(mut self) -> Result<Option<RecordBatch>> {
        if !self.has_ended {
            return Err(error!(Source, "the server's reply ended before its last row"));
        }
        self.builder.finish()?.map(|raw| batch(&raw, &self.types)).transpose()
    }

    #[inline]
    fn split(&mut self, mut rest: &[u8]) -> Option<()> {
        if !std::mem::replace(&mut self.has_begun, true) {
            rest = rest.strip_prefix(COPY_HEADER)?;
        }
        let (count, mut rest) = rest.split_first_chunk().filter(|_| !self.has_ended)?;
        let count = i16::from_be_bytes(*count);
        self.has_ended = count == -1;
        for _ in 0..count {
            let (length, after) = rest.split_first_chunk()?;
            let (cell, after) = match i32::from_be_bytes(*length) {
                -1 => (None, after),
                length => after
                    .split_at_checked(length.try_into().ok()?)
                    .map(|(own, after)| (Some(own), after))?,
            };
            self.builder.push(cell);
            rest = after;
        }
        rest.is_empty().then_some(())
    }
}

/// `raw` has text as text, and the bytes of every other type.
pub fn batch(raw: &RecordBatch, types: &[Type]) -> Result<RecordBatch> {
    let decoded = |(index, (array, ty)): (usize, (&ArrayRef, &Type))| {
        let array = array.as_binary_opt().map_or(Some(Arc::clone(array)), |raw| column(raw, ty));
        let garbled = || error!(Source, "the server sent a value of type {ty} that cannot be read");
        Ok((index.to_string(), array.ok_or_else(garbled)?, true))
    };
    let columns = raw.columns().iter().zip(types).enumerate().map(decoded);
    RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)
        .map_err(unreadable)
}

fn column(raw: &BinaryArray, ty: &Type) -> Option<ArrayRef> {
    let small = |bytes: &[u8]| Some(i16::from_be_bytes(bytes.try_into().ok()?));
    let medium = |bytes: &[u8]| Some(i32::from_be_bytes(bytes.try_into().ok()?));
    let large = |bytes: &[u8]| Some(i64::from_be_bytes(bytes.try_into().ok()?));
    match *ty {
        Type::BYTEA => Some(Arc::new(raw.clone())),
        Type::VARCHAR | Type::NAME => {
            Some(Arc::new(StringArray::try_from_binary(raw.clone()).ok()?))
        }
        Type::BOOL => {
            let flags = raw.iter().map(|bytes| bytes.map(|bytes| bytes != [0]));
            Some(Arc::new(flags.collect::<BooleanArray>()))
        }
        Type::INT2 => array::<Int64Type>(raw, |bytes| small(bytes).map(Into::into)),
        Type::INT4 => array::<Int64Type>(raw, |bytes| medium(bytes).map(Into::into)),
        Type::INT8 => array::<Int64Type>(raw, large),
        Type::FLOAT8 => {
            array::<Float64Type>(raw, |bytes| Some(f64::from_bits(large(bytes)? as u64)))
        }
        Type::NUMERIC => decimals(raw).or_else(|| texts(raw, |bytes| Numeric::of(bytes)?.text())),
        Type::DATE => {
            let days = |bytes: &[u8]| medium(bytes).filter(|days| *days != i32::MIN);
            let text = |bytes: &[u8]| match medium(bytes)? {
                i32::MIN => Some("-infinity".into()),
                i32::MAX => Some("infinity".into()),
                days => Some(calendar::format_date(i64::from(days) + i64::from(EPOCH_DAYS))),
            };
            array::<Date32Type>(raw, |bytes| days(bytes)?.checked_add(EPOCH_DAYS))
                .or_else(|| texts(raw, text))
        }
        Type::TIMESTAMP | Type::TIMESTAMPTZ => {
            let micros = |bytes: &[u8]| large(bytes).filter(|micros| *micros != i64::MIN);
            let text = |bytes: &[u8]| match large(bytes)? {
                i64::MIN => Some("-infinity".into()),
                i64::MAX => Some("infinity".into()),
                own => Some(calendar::format_timestamp(
                    (i128::from(own) + i128::from(EPOCH_MICROS)) * 1000,
                )),
            };
            array::<TimestampMicrosecondType>(raw, |bytes| micros(bytes)?.checked_add(EPOCH_MICROS))
                .or_else(|| texts(raw, text))
        }
        _ => None,
    }
}

/// `None` if `read` gives that for any value.
fn primitives<T: ArrowPrimitiveType>(
    raw: &BinaryArray,
    read: impl Fn(&[u8]) -> Option<T::Native>,
) -> Option<PrimitiveArray<T>> {
    let mut values = Vec::with_capacity(raw.len());
    for bytes in raw {
        values.push(bytes.map_or(Some(T::Native::default()), &read)?);
    }
    Some(PrimitiveArray::new(values.into(), raw.nulls().cloned()))
}

fn array<T: ArrowPrimitiveType>(
    raw: &BinaryArray,
    read: impl Fn(&[u8]) -> Option<T::Native>,
) -> Option<ArrayRef> {
    Some(Arc::new(primitives::<T>(raw, read)?))
}

fn texts(raw: &BinaryArray, spell: impl Fn(&[u8]) -> Option<String>) -> Option<ArrayRef> {
    let text = |bytes: Option<&[u8]>| bytes.map_or(Some(None), |bytes| spell(bytes).map(Some));
    Some(Arc::new(raw.iter().map(text).collect::<Option<StringArray>>()?))
}

/// At the largest scale of any value, if 38 digits hold them all.
fn decimals(raw: &BinaryArray) -> Option<ArrayRef> {
    let scales = raw.iter().flatten().filter_map(|bytes| Some(Numeric::of(bytes)?.scale));
    let scale = i8::try_from(scales.max().unwrap_or(0)).ok()?;
    let values = primitives::<Decimal128Type>(raw, |bytes| Numeric::of(bytes)?.unscaled(scale))?;
    Some(Arc::new(values.with_precision_and_scale(38, scale).ok()?))
}

struct Numeric<'a> {
    /// In base 10,000.
    digits: &'a [[u8; 2]],
    /// The power of ten of the last digit.
    exponent: i64,
    sign: u16,
    scale: u16,
}

const NEGATIVE: u16 = 0x4000;

impl<'a> Numeric<'a> {
    fn of(bytes: &'a [u8]) -> Option<Self> {
        let ([count, weight, sign, scale, digits @ ..], []) = bytes.as_chunks() else {
            return None;
        };
        let [count, sign, scale] = [*count, *sign, *scale].map(u16::from_be_bytes);
        let exponent = 4 * (i64::from(i16::from_be_bytes(*weight)) + 1 - i64::from(count));
        (digits.len() == usize::from(count)).then_some(Self { digits, exponent, sign, scale })
    }

    fn digits(&self) -> impl Iterator<Item = u16> {
        self.digits.iter().copied().map(u16::from_be_bytes)
    }

    fn unscaled(&self, scale: i8) -> Option<i128> {
        if self.sign & !NEGATIVE != 0 || self.digits.len() > 9 {
            return None;
        }
        let digits = self.digits().fold(0, |sum, digit| sum * 10_000 + u128::from(digit));
        let shift = self.exponent + i64::from(scale);
        let power = 10_u128.checked_pow(shift.unsigned_abs() as u32)?;
        let size = match shift {
            0.. => digits.checked_mul(power)?,
            _ => Some(digits / power).filter(|whole| whole * power == digits)?,
        };
        let size = (size < 10_u128.pow(38)).then_some(size as i128)?;
        Some(if self.sign == NEGATIVE { -size } else { size })
    }

    fn text(&self) -> Option<String> {
        Some(match self.sign {
            0xC000 => "NaN".into(),
            0xD000 => "Infinity".into(),
            0xF000 => "-Infinity".into(),
            0 | NEGATIVE if self.digits().all(|digit| digit < 10_000) => {
                let mut digits = String::new();
                self.digits().try_for_each(|digit| write!(digits, "{digit:04}")).ok()?;
                number::place_point(self.sign == NEGATIVE, &digits, -self.exponent)
            }
            _ => return None,
        })
    }
}
