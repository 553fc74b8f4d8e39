//! The SQL type of a column or an expression, and the Arrow type that holds it.
//!
//! Arrow's type does not always tell: UUIDs, JSON and enums are all text to it, and a source sends
//! its intervals and arrays as text. A field's metadata tells these apart.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use concord_canon::{ColumnType, Kind, Quirk};
use serde::{Deserialize, Serialize};

/// A field's metadata: the [`Type`] of a computed value, where its Arrow type does not tell it.
const TYPE_KEY: &str = "concord.sql_type";
const MAX_DIGITS: i16 = 76;

/// Holds a `numeric` whose scale depends on its value, such as a quotient.
pub const COMPUTED_NUMERIC: DataType = DataType::Decimal256(76, 40);
/// Holds a source's `numeric` that declares no scale.
const SOURCE_NUMERIC: DataType = DataType::Decimal256(76, 24);

/// Whether a decimal type's scale is only room for its values, so that they print without its zeros.
pub fn has_undeclared_scale(data_type: &DataType) -> bool {
    [COMPUTED_NUMERIC, SOURCE_NUMERIC].contains(data_type)
}

/// A printed value without the zeros that only fill an undeclared scale.
pub fn without_padding<'a>(printed: &'a str, data_type: &DataType) -> &'a str {
    match has_undeclared_scale(data_type) && printed.contains('.') {
        true => printed.trim_end_matches('0').trim_end_matches('.'),
        false => printed,
    }
}

/// One of PostgreSQL's types.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// A quoted constant, a NULL or a parameter. It takes the type that its place asks for.
    Unknown,
    Bool,
    Int2,
    Int4,
    Int8,
    Numeric,
    Float4,
    Float8,
    Text,
    /// `character(n)`, which is held without its padding.
    Char(u32),
    Bytea,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
    Uuid,
    Json,
    Jsonb,
    /// An enum with these labels, in their order.
    Enum(Arc<[String]>),
    /// An array of one dimension.
    Array(Arc<Type>),
    /// A source's type of this name, of which only the text is known.
    Opaque(Arc<str>),
    /// An Arrow type that PostgreSQL lacks, such as a struct. It is left to DataFusion.
    Other,
    /// In a signature: any type at all.
    Any,
    /// In a signature: the one type that all such parameters, and the elements of arrays, share.
    Element,
}

impl Type {
    /// The type of a column.
    pub fn from_field(field: &Field) -> Self {
        let plain = Self::from_arrow(field.data_type());
        let tag = field.metadata().get(TYPE_KEY);
        let tag = tag.and_then(|tag| serde_json::from_str::<Self>(tag).ok());
        // DataFusion's casts keep the metadata of what they were cast from.
        match tag.filter(|tag| Self::from_arrow(&tag.data_type()) == plain) {
            Some(tag) => tag,
            None if plain == Self::Text => Self::from_source(&concord_udfs::column_type(field)),
            None => plain,
        }
    }

    /// The type that an Arrow type has when nothing else is known.
    pub fn from_arrow(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null => Self::Unknown,
            DataType::Boolean => Self::Bool,
            DataType::Int8 | DataType::UInt8 | DataType::Int16 => Self::Int2,
            DataType::UInt16 | DataType::Int32 => Self::Int4,
            DataType::UInt32 | DataType::Int64 => Self::Int8,
            DataType::UInt64 => Self::Numeric,
            decimal if decimal.is_decimal() => Self::Numeric,
            DataType::Float16 | DataType::Float32 => Self::Float4,
            DataType::Float64 => Self::Float8,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Text,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Self::Bytea,
            DataType::FixedSizeBinary(_) => Self::Bytea,
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Timestamp(_, None) => Self::Timestamp,
            DataType::Timestamp(_, Some(_)) => Self::Timestamptz,
            DataType::Interval(_) | DataType::Duration(_) => Self::Interval,
            DataType::Dictionary(_, values) => Self::from_arrow(values),
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                Self::from_arrow(item.data_type()).array()
            }
            _ => Self::Other,
        }
    }

    /// The type of a source's column that arrives as text.
    fn from_source(source: &ColumnType) -> Self {
        match source.kind {
            _ if source.loose => Self::Text,
            _ if matches!(source.quirk, Some(Quirk::Array(_))) => {
                Self::from_name(source.native.trim_end_matches("[]"), source).array()
            }
            _ if !source.labels.is_empty() => Self::Enum(source.labels.as_slice().into()),
            Kind::Uuid => Self::Uuid,
            Kind::Json if source.native == "jsonb" => Self::Jsonb,
            Kind::Json => Self::Json,
            // Other engines drop the padding, as this does.
            Kind::Text { length: Some(length), padded: true }
                if source.base_name() == "character" =>
            {
                Self::Char(length)
            }
            Kind::Text { .. } => Self::Text,
            _ if source.native.starts_with("interval") => Self::Interval,
            _ => Self::Opaque(source.native.as_str().into()),
        }
    }

    /// The type of an array's elements, from PostgreSQL's name for it.
    fn from_name(name: &str, array: &ColumnType) -> Self {
        let is_zoned = name.ends_with("with time zone");
        match name.split(['(', ' ']).next().unwrap_or_default() {
            _ if !array.labels.is_empty() => Self::Enum(array.labels.as_slice().into()),
            "boolean" => Self::Bool,
            "smallint" => Self::Int2,
            "integer" => Self::Int4,
            "bigint" => Self::Int8,
            "numeric" => Self::Numeric,
            "real" => Self::Float4,
            "double" => Self::Float8,
            "text" | "name" => Self::Text,
            "character" if name.starts_with("character varying") => Self::Text,
            "bytea" => Self::Bytea,
            "date" => Self::Date,
            "time" if !is_zoned => Self::Time,
            "timestamp" if is_zoned => Self::Timestamptz,
            "timestamp" => Self::Timestamp,
            "interval" => Self::Interval,
            "uuid" => Self::Uuid,
            "json" => Self::Json,
            "jsonb" => Self::Jsonb,
            "box" => Self::Other,
            _ => Self::Opaque(name.into()),
        }
    }

    /// The type of an array of these.
    pub fn array(self) -> Self {
        match self {
            Self::Array(_) | Self::Other => Self::Other,
            element => Self::Array(Arc::new(element)),
        }
    }

    /// The type of the elements, if this is an array.
    pub fn element(&self) -> Option<&Self> {
        match self {
            Self::Array(element) => Some(element),
            _ => None,
        }
    }

    /// The Arrow type in which values are computed.
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Unknown | Self::Other | Self::Any | Self::Element => DataType::Null,
            Self::Bool => DataType::Boolean,
            Self::Int2 => DataType::Int16,
            Self::Int4 => DataType::Int32,
            Self::Int8 => DataType::Int64,
            Self::Numeric => COMPUTED_NUMERIC,
            Self::Float4 => DataType::Float32,
            Self::Float8 => DataType::Float64,
            Self::Bytea => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Array(element) => DataType::new_list(element.data_type(), true),
            Self::Text | Self::Char(_) | Self::Uuid | Self::Json | Self::Jsonb => DataType::Utf8,
            Self::Enum(_) | Self::Opaque(_) => DataType::Utf8,
        }
    }

    /// A field for values of this type that are held as `data_type`.
    pub fn field(&self, data_type: DataType) -> Field {
        let is_plain = Self::from_arrow(&data_type) == *self;
        let field = Field::new("", data_type, true);
        match serde_json::to_string(self) {
            Ok(tag) if !is_plain => field.with_metadata(HashMap::from([(TYPE_KEY.into(), tag)])),
            _ => field,
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int2 | Self::Int4 | Self::Int8)
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float4 | Self::Float8)
    }

    pub fn is_number(&self) -> bool {
        self.is_integer() || self.is_float() || *self == Self::Numeric
    }

    /// Whether its values are held as their text.
    pub fn is_textual(&self) -> bool {
        self.data_type() == DataType::Utf8
    }

    /// Whether PostgreSQL converts it to `wanted` without being told to.
    pub fn coerces_to(&self, wanted: &Self) -> bool {
        use Type::*;
        let chains: [&[Self]; 3] = [
            &[Int2, Int4, Int8, Numeric, Float4, Float8],
            &[Date, Timestamp, Timestamptz],
            &[Time, Interval],
        ];
        let follows = |chain: &&[Self]| {
            chain.iter().skip_while(|step| *step != self).any(|step| step == wanted)
        };
        match (self, wanted) {
            (Unknown, _) | (Char(_), Text | Char(_)) => true,
            (Array(from), Array(to)) => from.coerces_to(to),
            _ => self == wanted || chains.iter().any(follows),
        }
    }

    /// The one of `types` that all the others are converted to, as among the results of a `CASE`.
    pub fn common<'a>(types: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let wider = |common: Self, next: &Self| match next.coerces_to(&common) {
            true => Some(common),
            false => common.coerces_to(next).then(|| next.clone()),
        };
        types.into_iter().try_fold(Self::Unknown, wider)
    }

    /// Whether two equal values may differ to Arrow, as `1 day` and `24 hours` do.
    pub fn needs_key_for_equality(&self) -> bool {
        match self {
            Self::Interval | Self::Json | Self::Jsonb => true,
            Self::Array(element) => {
                element.needs_key_for_equality() || element.is_float() || **element == Self::Numeric
            }
            _ => false,
        }
    }

    /// Whether Arrow's order of the values is not PostgreSQL's.
    pub fn needs_key_for_order(&self) -> bool {
        self.needs_key_for_equality()
            || matches!(self, Self::Enum(_) | Self::Array(_) | Self::Opaque(_))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unknown => "unknown",
            Self::Bool => "boolean",
            Self::Int2 => "smallint",
            Self::Int4 => "integer",
            Self::Int8 => "bigint",
            Self::Numeric => "numeric",
            Self::Float4 => "real",
            Self::Float8 => "double precision",
            Self::Text => "text",
            Self::Char(_) => "character",
            Self::Bytea => "bytea",
            Self::Date => "date",
            Self::Time => "time without time zone",
            Self::Timestamp => "timestamp without time zone",
            Self::Timestamptz => "timestamp with time zone",
            Self::Interval => "interval",
            Self::Uuid => "uuid",
            Self::Json => "json",
            Self::Jsonb => "jsonb",
            Self::Enum(_) => "enum",
            Self::Array(element) => return write!(f, "{element}[]"),
            Self::Opaque(name) => name,
            Self::Other => "record",
            Self::Any => "any",
            Self::Element => "anyelement",
        })
    }
}

/// How many digits an exact number's type has before its point, and after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Digits {
    pub whole: i16,
    pub scale: i16,
}

impl Digits {
    /// The digits of an integer or decimal type.
    pub fn from_arrow(data_type: &DataType) -> Option<Self> {
        let whole = match *data_type {
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale)
            | DataType::Decimal256(precision, scale) => {
                let whole = i16::from(precision) - i16::from(scale);
                return Some(Self { whole, scale: scale.max(0).into() });
            }
            DataType::Dictionary(_, ref values) => return Self::from_arrow(values),
            DataType::Int8 | DataType::UInt8 | DataType::Int16 | DataType::UInt16 => 5,
            DataType::Int32 | DataType::UInt32 => 10,
            DataType::Int64 => 19,
            DataType::UInt64 => 20,
            _ => return None,
        };
        Some(Self { whole, scale: 0 })
    }

    /// The decimal type with these digits, or with as many whole digits as there is room for.
    pub fn data_type(self) -> DataType {
        let scale = self.scale.min(MAX_DIGITS);
        match (self.whole.max(0) + scale).clamp(1, MAX_DIGITS) as u8 {
            precision @ ..=38 => DataType::Decimal128(precision, scale as i8),
            precision => DataType::Decimal256(precision, scale as i8),
        }
    }

    /// The decimal type that holds the values of all of `types`, with `carry` more whole digits.
    pub fn widest<'a>(types: impl IntoIterator<Item = &'a DataType>, carry: i16) -> DataType {
        let mut widest = Self { whole: 0, scale: 0 };
        for digits in types.into_iter().filter_map(Self::from_arrow) {
            widest.whole = widest.whole.max(digits.whole + carry);
            widest.scale = widest.scale.max(digits.scale);
        }
        widest.data_type()
    }
}
