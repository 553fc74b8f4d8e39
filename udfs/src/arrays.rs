//! Turns what a source sent into the Arrow type that plain SQL sees.
//!
//! Invariant: a value that the type cannot hold is an error, never NULL and never rounded.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, PrimitiveArray, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{self as types, ArrowPrimitiveType, DataType, Field, TimeUnit, i256};
use concord_canon::calendar::DAY;
use concord_canon::{Cell, ColumnType, Kind, Value, number};
use concord_error::{Result, error};

use crate::{Cells, child_fields, column_type, map_children};

/// `ty` is the source's type of `raw`.
pub fn convert(raw: &ArrayRef, ty: &ColumnType, field: &Field) -> Result<ArrayRef> {
    let to = field.data_type();
    let needs_tidying = matches!(ty.kind, Kind::Text { padded: true, .. } | Kind::Uuid);
    if raw.data_type() == to && !needs_tidying {
        return Ok(raw.clone());
    }
    if raw.data_type().is_signed_integer()
        && to.is_signed_integer()
        && let exactly = (CastOptions { safe: false, ..CastOptions::default() })
        && let Ok(array) = cast_with_options(raw, to, &exactly)
    {
        return Ok(array);
    }
    let children = child_fields(to);
    if !children.is_empty() && children.len() == child_fields(raw.data_type()).len() {
        return map_children(raw, |position, child| {
            let field = &children[position];
            let is_ready = child.data_type() == field.data_type();
            let child = if is_ready { child } else { convert(&child, &column_type(field), field)? };
            Ok((Arc::clone(field), child))
        });
    }
    let column = Conversion { cells: Cells::new(raw)?, rows: raw.len(), ty, field };
    let ticks = |nanos: Option<i128>, unit: i128| {
        nanos.filter(|nanos| nanos % unit == 0).and_then(|nanos| i64::try_from(nanos / unit).ok())
    };
    let time = |value: &Value<'_>| value.as_nanos().filter(|nanos| (0..DAY).contains(nanos));
    match to {
        DataType::Boolean => column.collect::<BooleanArray, _>(|value| match value {
            Value::Boolean(flag) => Some(*flag),
            _ => None,
        }),
        DataType::Int16 => column.primitive::<types::Int16Type>(|v| v.as_number()?.parse().ok()),
        DataType::Int32 => column.primitive::<types::Int32Type>(|v| v.as_number()?.parse().ok()),
        DataType::Int64 => column.primitive::<types::Int64Type>(|v| v.as_number()?.parse().ok()),
        DataType::Float32 => column.primitive::<types::Float32Type>(|v| Some(float(v)? as f32)),
        DataType::Float64 => column.primitive::<types::Float64Type>(float),
        DataType::Decimal128(precision, scale) => column
            .primitive::<types::Decimal128Type>(|v| unscaled(v, *precision, *scale)?.parse().ok()),
        DataType::Decimal256(precision, scale) => column.primitive::<types::Decimal256Type>(|v| {
            i256::from_string(&unscaled(v, *precision, *scale)?)
        }),
        DataType::Date32 => {
            column.primitive::<types::Date32Type>(|v| ticks(v.as_nanos(), DAY)?.try_into().ok())
        }
        DataType::Time64(TimeUnit::Microsecond) => {
            column.primitive::<types::Time64MicrosecondType>(|v| ticks(time(v), 1000))
        }
        DataType::Time64(_) => {
            column.primitive::<types::Time64NanosecondType>(|v| ticks(time(v), 1))
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            column.primitive::<types::TimestampMicrosecondType>(|v| ticks(v.as_nanos(), 1000))
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            column.primitive::<types::TimestampNanosecondType>(|v| ticks(v.as_nanos(), 1))
        }
        DataType::Binary => column.collect::<BinaryArray, _>(|value| match value {
            Value::Bytes(bytes) => Some(bytes.to_vec()),
            _ => None,
        }),
        DataType::Utf8 => {
            column.collect::<StringArray, _>(|value| Some(value.text()?.into_owned()))
        }
        DataType::Utf8View | DataType::LargeUtf8 => {
            let texts = convert(raw, ty, &field.clone().with_data_type(DataType::Utf8))?;
            arrow::compute::cast(&texts, to).map_err(|cause| error!(Internal, "{cause}"))
        }
        _ => Err(error!(Internal, "a source's column cannot be read as {to}")),
    }
}

struct Conversion<'a> {
    cells: Cells,
    rows: usize,
    ty: &'a ColumnType,
    field: &'a Field,
}

impl Conversion<'_> {
    fn values<T>(
        &self,
        hold: impl Fn(&Value<'_>) -> Option<T>,
    ) -> impl Iterator<Item = Result<Option<T>>> {
        (0..self.rows).map(move |row| match self.cells.cell(row) {
            Cell::Null => Ok(None),
            cell => {
                let value = self.ty.value(cell);
                hold(&value).map(Some).ok_or_else(|| {
                    let (name, to) = (self.field.name(), self.field.data_type());
                    let text = value.text().unwrap_or_default();
                    error!(OutOfRange, "column \"{name}\" holds \"{text}\", which {to} cannot hold")
                        .with_hint("Checks read it as it is. In plain SQL, cast it to text in native_query.")
                })
            }
        })
    }

    fn collect<A, T>(&self, hold: impl Fn(&Value<'_>) -> Option<T>) -> Result<ArrayRef>
    where
        A: FromIterator<Option<T>> + arrow::array::Array + 'static,
    {
        let values = self.values(hold).collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(values.into_iter().collect::<A>()))
    }

    fn primitive<T: ArrowPrimitiveType>(
        &self,
        hold: impl Fn(&Value<'_>) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let array = self.values(hold).collect::<Result<PrimitiveArray<T>>>()?;
        Ok(Arc::new(array.with_data_type(self.field.data_type().clone())))
    }
}

fn float(value: &Value<'_>) -> Option<f64> {
    match value {
        Value::Float { value, .. } => Some(*value),
        other => number::to_float(&other.as_number()?, false),
    }
}

/// The digits of a number at `scale`, if it fits.
fn unscaled(value: &Value<'_>, precision: u8, scale: i8) -> Option<String> {
    let text = value.as_number()?;
    let padding = u32::try_from(scale).ok()?.checked_sub(number::decimals_of(&text))?;
    let digits = text.replace('.', "") + &"0".repeat(padding as usize);
    (digits.trim_start_matches(['-', '0']).len() <= precision.into()).then_some(digits)
}
