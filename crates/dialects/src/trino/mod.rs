//! Trino. Its SQL is right in any time zone.

mod collections;
mod hashing;

use std::fmt::Write;

use concord_canon::{ColumnType, Kind, Shape, Value};
use sqlparser::dialect::GenericDialect;

use crate::warehouse::{is_in_usual_years, number_literal, split_type};
use crate::{Dialect, Hashing, Select, quote_with};

#[derive(Debug)]
pub struct Trino {
    pub catalog: String,
}

/// The most fraction digits of a second that Concord holds. Trino has up to 12.
const MAX_TIME_DIGITS: u32 = 9;

/// Reads a type as `information_schema` spells it, such as `timestamp(6) with time zone`.
pub fn column_type(native: &str) -> ColumnType {
    let (name, [size, scale]) = split_type(native);
    let integer = |bits| Kind::Integer { bits, signed: true };
    let digits = size.unwrap_or(3).min(MAX_TIME_DIGITS) as u8;
    let zoned = native.ends_with(" with time zone");
    let kind = match name.as_str() {
        "boolean" => Kind::Boolean,
        "tinyint" => integer(8),
        "smallint" => integer(16),
        "integer" => integer(32),
        "bigint" => integer(64),
        "decimal" => Kind::Decimal { precision: size, scale },
        "real" => Kind::Float { single: true },
        "double" => Kind::DOUBLE,
        "varchar" | "char" => Kind::Text { length: size, padded: name == "char" },
        "varbinary" => Kind::Binary { length: None },
        "date" => Kind::Date,
        "time" if !zoned => Kind::Time { digits: Some(digits) },
        "timestamp" => Kind::Timestamp { digits: Some(digits), zoned },
        "uuid" => Kind::Uuid,
        "json" | "array" | "map" | "row" => Kind::Json,
        _ => Kind::Other,
    };
    let shape = (name == "time" && zoned).then_some(Shape::ZonedTime { digits });
    ColumnType { shape, ..ColumnType::new(kind, native) }
}

/// A text constant.
pub fn quote_text(text: &str) -> String {
    quote_with('\'', text)
}

impl Dialect for Trino {
    fn grammar(&self) -> Box<dyn sqlparser::dialect::Dialect> {
        Box::new(GenericDialect)
    }

    fn quote_name(&self, name: &str) -> String {
        quote_with('"', name)
    }

    fn stored_name(&self, name: &str) -> Option<String> {
        Some(name.to_lowercase())
    }

    fn table_name(&self, schema: &str, table: &str) -> String {
        [&self.catalog, schema, table].map(|name| self.quote_name(name)).join(".")
    }

    fn literal(&self, value: &Value<'_>, ty: &ColumnType) -> Option<String> {
        let Some(text) = value.text() else { return Some("NULL".into()) };
        let quoted = quote_text(&text);
        let zone = if matches!(ty.kind, Kind::Timestamp { zoned: true, .. }) { " UTC" } else { "" };
        Some(match (value, ty.kind) {
            (Value::Bytes(_), Kind::Binary { .. }) => format!("X'{text}'"),
            (Value::Bytes(_), _) => return None,
            (_, Kind::Text { .. } | Kind::Other) => quoted,
            (Value::Unparsed(_), _) => return None,
            (Value::Boolean(_), _) => text.into(),
            (Value::Float { .. } | Value::Number(_), Kind::Float { single: true }) => {
                format!("REAL {quoted}")
            }
            (Value::Float { .. }, _) | (Value::Number(_), Kind::Float { .. }) => {
                format!("DOUBLE {quoted}")
            }
            (Value::Number(_), _) if text.parse::<i64>().is_ok() => text.into(),
            (Value::Number(_), _) => format!("DECIMAL '{}'", number_literal(&text)?),
            (Value::Date(_) | Value::Timestamp { .. }, _) if !is_in_usual_years(&text) => {
                return None;
            }
            (Value::Date(_), Kind::Timestamp { .. }) => {
                format!("TIMESTAMP '{text} 00:00:00{zone}'")
            }
            (Value::Date(_), _) => format!("DATE {quoted}"),
            (Value::Timestamp { .. }, _) => format!("TIMESTAMP '{text}{zone}'"),
            (Value::Time(0..86_400_000_000_000), _) => format!("TIME {quoted}"),
            (Value::Time(_), _) => return None,
            (Value::Uuid(_), _) => format!("UUID {quoted}"),
            (_, Kind::Json) => format!("CAST(JSON {quoted} AS {})", ty.native),
            _ => quoted,
        })
    }

    fn operand(&self, column: &str, ty: &ColumnType) -> String {
        match (ty.base_name().as_str(), ty.kind) {
            ("", _) => column.to_owned(),
            // As PostGIS prints it, but for the SRID.
            ("geometry", _) => format!("to_hex(ST_AsBinary({column}))"),
            (_, Kind::Text { padded: true, .. }) => {
                self.trim(&format!("CAST({column} AS varchar)"), false)
            }
            (_, Kind::Other) => format!("CAST({column} AS varchar)"),
            (_, Kind::Json) => collections::json_text(column, &ty.native),
            _ => column.to_owned(),
        }
    }

    fn read(&self, operand: &str, ty: &ColumnType) -> String {
        match ty.kind {
            // A result would have U+FFFD in place of any stored bytes that are not UTF-8.
            Kind::Text { .. } if !ty.native.is_empty() => format!("to_utf8({operand})"),
            Kind::Date => self.date_text(operand),
            Kind::Timestamp { .. } => self.timestamp_text(&self.timestamp(operand, ty), ty, None),
            _ => operand.to_owned(),
        }
    }

    fn exact_text(&self, operand: &str, _ty: &ColumnType) -> Option<String> {
        Some(operand.to_owned())
    }

    /// The plain functions pass over NaN.
    fn extreme(&self, function: &str, operand: &str, ty: &ColumnType) -> String {
        let extreme = format!("{function}({operand})");
        match (function, ty.kind) {
            ("MAX", Kind::Float { .. }) => {
                format!("COALESCE(MAX(IF(is_nan({operand}), {operand})), {extreme})")
            }
            _ => extreme,
        }
    }

    fn sum(&self, operand: &str, ty: &ColumnType) -> String {
        match ty.kind {
            Kind::Float { .. } => format!("SUM({})", self.double(operand)),
            Kind::Decimal { .. } => format!("SUM({operand})"),
            _ => format!("SUM(CAST({operand} AS DECIMAL(38, 0)))"),
        }
    }

    /// `OFFSET` comes before `LIMIT`.
    fn select(&self, query: &Select) -> String {
        let ordinals: Vec<_> = (1..=query.grouped_columns).map(|at| at.to_string()).collect();
        let mut sql = query.without_limit(&ordinals);
        if query.offset > 0 {
            let _ = write!(sql, " OFFSET {}", query.offset);
        }
        if let Some(limit) = query.limit {
            let _ = write!(sql, " LIMIT {limit}");
        }
        sql
    }

    /// A statement may have a million characters.
    fn list_limits(&self) -> (usize, usize) {
        (10_000, 10_000)
    }

    fn begin_transaction(&self) -> Option<&'static str> {
        None
    }

    /// The operand of a collection is text, and its literal is not.
    fn has_text(&self, operand: &str, value: &Value<'_>, _ty: &ColumnType) -> Option<String> {
        Some(format!("{operand} = {}", self.literal(value, &ColumnType::new(Kind::TEXT, ""))?))
    }

    fn is_nan(&self, float: &str) -> Option<String> {
        Some(format!("is_nan({float})"))
    }

    fn hashing(&self) -> Option<&dyn Hashing> {
        Some(self)
    }
}
