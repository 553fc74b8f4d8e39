//! Maps column types to Arrow fields and back. A field keeps its source's type in its metadata.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use concord_canon::{ColumnType, Kind, Members, Shape};

use crate::child_fields;

const SOURCE_TYPE: &str = "concord.type";

/// Marks a decimal field whose scale is ours and not the source's: print it without trailing zeros.
pub const TRIM_ZEROS: &str = "concord.trim_zeros";

/// What plain SQL gives a decimal that declares no scale. A value with more decimals is an error.
const UNDECLARED_SCALE: u32 = 24;

pub fn field(name: &str, ty: &ColumnType, nullable: bool) -> Field {
    let described = serde_json::to_string(ty).unwrap_or_default();
    let mut metadata = HashMap::from([(SOURCE_TYPE.to_owned(), described)]);
    if matches!(ty.kind, Kind::Decimal { scale: None, .. }) {
        metadata.insert(TRIM_ZEROS.into(), "true".into());
    }
    Field::new(name, data_type(ty.kind), nullable).with_metadata(metadata)
}

fn data_type(kind: Kind) -> DataType {
    let unit = |digits| if digits > Some(6) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    match kind {
        Kind::Boolean => DataType::Boolean,
        Kind::Flag => DataType::Int16,
        Kind::Integer { bits, signed } => match bits + u8::from(!signed) {
            ..=16 => DataType::Int16,
            17..=32 => DataType::Int32,
            33..=64 => DataType::Int64,
            _ => DataType::Decimal128(20, 0),
        },
        Kind::Decimal { precision: Some(precision), scale: Some(scale) } if scale <= 76 => {
            match precision.max(scale).max(1) {
                precision @ ..=38 => DataType::Decimal128(precision as u8, scale as i8),
                precision => DataType::Decimal256(precision.min(76) as u8, scale as i8),
            }
        }
        Kind::Decimal { scale, .. } => {
            DataType::Decimal256(76, scale.unwrap_or(UNDECLARED_SCALE).min(UNDECLARED_SCALE) as i8)
        }
        Kind::Float { single: true } => DataType::Float32,
        Kind::Float { single: false } => DataType::Float64,
        Kind::Binary { .. } => DataType::Binary,
        Kind::Date => DataType::Date32,
        Kind::Time { digits } => DataType::Time64(unit(digits)),
        Kind::Timestamp { digits, zoned } => {
            DataType::Timestamp(unit(digits), zoned.then(|| "+00:00".into()))
        }
        Kind::Text { .. } | Kind::Uuid | Kind::Json | Kind::Other => DataType::Utf8,
    }
}

/// The source's own type if the field still has it, and else the meaning of its Arrow type.
pub fn column_type(field: &Field) -> ColumnType {
    let described = field.metadata().get(SOURCE_TYPE);
    let described = described.and_then(|text| serde_json::from_str::<ColumnType>(text).ok());
    // A cast keeps the metadata of what it was cast from.
    if let Some(ty) = described.filter(|ty| data_type(ty.kind) == *field.data_type()) {
        return ty;
    }
    match field.extension_type_name() {
        Some("arrow.uuid") => ColumnType::new(Kind::Uuid, "uuid"),
        Some("arrow.json") => ColumnType::new(Kind::Json, "json"),
        _ => type_of(field.data_type()),
    }
}

fn type_of(data_type: &DataType) -> ColumnType {
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    let (kind, native) = match data_type {
        DataType::Dictionary(_, values) => return type_of(values),
        DataType::Boolean => (Kind::Boolean, "boolean".into()),
        integer if integer.is_integer() => {
            let bits = integer.primitive_width().unwrap_or(8) as u8 * 8;
            let kind = Kind::Integer { bits, signed: integer.is_signed_integer() };
            (kind, integer.to_string().to_lowercase())
        }
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => {
            let digits = u32::from(*precision) + u32::from(scale.min(&0).unsigned_abs());
            let kind =
                Kind::Decimal { precision: Some(digits), scale: Some(*scale.max(&0) as u32) };
            (kind, format!("decimal({precision},{scale})"))
        }
        DataType::Float16 | DataType::Float32 => (Kind::Float { single: true }, "float".into()),
        DataType::Float64 => (Kind::DOUBLE, "double".into()),
        DataType::Null | DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            (Kind::TEXT, "text".into())
        }
        DataType::FixedSizeBinary(length) => {
            (Kind::Binary { length: Some(length.unsigned_abs()) }, format!("binary({length})"))
        }
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            (Kind::Binary { length: None }, "binary".into())
        }
        DataType::Date32 | DataType::Date64 => (Kind::Date, "date".into()),
        DataType::Time32(unit) | DataType::Time64(unit) => {
            (Kind::Time { digits: Some(digits(unit)) }, format!("time({})", digits(unit)))
        }
        DataType::Timestamp(unit, zone) => {
            let kind = Kind::Timestamp { digits: Some(digits(unit)), zoned: zone.is_some() };
            (kind, format!("timestamp{}({})", if zone.is_some() { "tz" } else { "" }, digits(unit)))
        }
        DataType::Struct(_) => (Kind::Json, "struct".into()),
        DataType::Map(..) => (Kind::Json, "map".into()),
        nested if nested.is_nested() => (Kind::Json, "list".into()),
        DataType::Interval(_) => (Kind::Other, "interval".into()),
        other => (Kind::Other, other.to_string().to_lowercase()),
    };
    let shape = match (data_type, child_fields(data_type)) {
        (DataType::Duration(unit), _) => {
            Some(Shape::Interval { digits: digits(unit), keeps_days: false })
        }
        (DataType::Interval(unit), _) => {
            let digits = if *unit == IntervalUnit::DayTime { 3 } else { 9 };
            Some(Shape::Interval { digits, keeps_days: true })
        }
        (DataType::Struct(_), fields) => {
            let members = fields.iter().map(|field| (field.name().clone(), column_type(field)));
            Some(Shape::Collection(Members::Struct(members.collect())))
        }
        (DataType::Map(..), [entries]) => {
            child_fields(entries.data_type()).get(1).map(|value| Shape::map(column_type(value)))
        }
        (_, [element]) => Some(Shape::list(column_type(element))),
        _ => None,
    };
    ColumnType { shape, ..ColumnType::new(kind, native) }
}
