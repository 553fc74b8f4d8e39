//! Reads the type names in casts and typed constants as PostgreSQL does.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use concord_pg_functions::{COMPUTED_NUMERIC, CastTarget, Digits, Type};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{
    self, ArrayElemTypeDef, CharacterLength, ExactNumberInfo, TimezoneInfo,
};

use super::operands::Operand;
use crate::names::name_parts;

/// A field's metadata: the `n` of `varchar(n)` or `timestamp(n)`.
const MODIFIER_KEY: &str = "concord.modifier";
/// The longest `character(n)`.
const MAX_LENGTH: u64 = 10_485_760;

/// Plans type names. Those that it does not know are left to DataFusion.
#[derive(Debug)]
pub struct TypeNamePlanner;

impl TypePlanner for TypeNamePlanner {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        let Some(CastTarget { ty, data_type, modifier, .. }) = named_type(sql_type)? else {
            return Ok(None);
        };
        let mut field = ty.field(data_type);
        field
            .metadata_mut()
            .extend(modifier.map(|number| (MODIFIER_KEY.into(), number.to_string())));
        Ok(Some(Arc::new(field)))
    }
}

/// What a cast to a planned type gives for an operand. A bare `numeric` keeps the operand's digits.
pub fn cast_target(field: &Field, operand: &Operand) -> CastTarget {
    let ty = Type::from_field(field);
    let is_bare_numeric =
        *ty.element().unwrap_or(&ty) == Type::Numeric && *field.data_type() == ty.data_type();
    let data_type = if is_bare_numeric { operand.held_as(&ty) } else { field.data_type().clone() };
    let modifier = field.metadata().get(MODIFIER_KEY).and_then(|number| number.parse().ok());
    CastTarget { modifier, ..CastTarget::new(ty, data_type) }
}

fn named_type(sql_type: &ast::DataType) -> Result<Option<CastTarget>> {
    use ast::DataType as Sql;
    let plain = |ty: Type| CastTarget::new(ty.clone(), ty.data_type());
    Ok(Some(match sql_type {
        Sql::Boolean | Sql::Bool => plain(Type::Bool),
        Sql::SmallInt(_) | Sql::Int2(_) => plain(Type::Int2),
        Sql::Int(_) | Sql::Integer(_) | Sql::Int4(_) => plain(Type::Int4),
        Sql::BigInt(_) | Sql::Int8(_) => plain(Type::Int8),
        Sql::Real | Sql::Float4 | Sql::Float(ExactNumberInfo::Precision(..=24)) => {
            plain(Type::Float4)
        }
        Sql::Float(_) | Sql::Float8 | Sql::DoublePrecision => plain(Type::Float8),
        Sql::Numeric(digits) | Sql::Decimal(digits) | Sql::Dec(digits) => {
            CastTarget::new(Type::Numeric, decimal_type(digits)?)
        }
        Sql::Text => plain(Type::Text),
        Sql::Varchar(size)
        | Sql::CharacterVarying(size)
        | Sql::CharVarying(size)
        | Sql::Nvarchar(size) => CastTarget { modifier: length(size)?, ..plain(Type::Text) },
        Sql::Char(size) | Sql::Character(size) => {
            let length = length(size)?.unwrap_or(1);
            CastTarget { modifier: Some(length), ..plain(Type::Char(length)) }
        }
        Sql::Bytea => plain(Type::Bytea),
        Sql::Date => plain(Type::Date),
        Sql::Time(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            with_digits(Type::Time, *digits)
        }
        Sql::Timestamp(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            with_digits(Type::Timestamp, *digits)
        }
        Sql::Timestamp(digits, _) => with_digits(Type::Timestamptz, *digits),
        Sql::Interval { fields: None, precision: None } => plain(Type::Interval),
        Sql::Uuid => plain(Type::Uuid),
        Sql::JSON => plain(Type::Json),
        Sql::JSONB => plain(Type::Jsonb),
        Sql::Array(ArrayElemTypeDef::SquareBracket(element, None)) => match named_type(element)? {
            Some(element) if element.ty.element().is_none() => CastTarget {
                ty: element.ty.array(),
                data_type: DataType::new_list(element.data_type, true),
                ..element
            },
            _ => return Ok(None),
        },
        Sql::Custom(name, modifiers) if modifiers.is_empty() => {
            plain(match name_parts(name).pop().unwrap_or_default().as_str() {
                "text" | "name" | "varchar" | "char" | "unknown" => Type::Text,
                "bpchar" => Type::Char(0),
                "oid" | "int8" => Type::Int8,
                "int4" => Type::Int4,
                "int2" => Type::Int2,
                "bool" => Type::Bool,
                _ => return Ok(None),
            })
        }
        _ => return Ok(None),
    }))
}

fn length(size: &Option<CharacterLength>) -> Result<Option<u32>> {
    match size {
        Some(CharacterLength::IntegerLength { length: length @ 1..=MAX_LENGTH, .. }) => {
            Ok(Some(*length as u32))
        }
        Some(CharacterLength::IntegerLength { .. }) => {
            plan_err!("a length must be between 1 and {MAX_LENGTH}")
        }
        _ => Ok(None),
    }
}

fn decimal_type(digits: &ExactNumberInfo) -> Result<DataType> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => return Ok(COMPUTED_NUMERIC),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    if !(1..=76).contains(&precision) || !(0..=precision as i64).contains(&scale) {
        return plan_err!("numeric takes a precision from 1 to 76, and a scale from 0 to that");
    }
    Ok(Digits { whole: precision as i16 - scale as i16, scale: scale as i16 }.data_type())
}

/// A time or timestamp with so many digits of a second. More than six give nanoseconds.
fn with_digits(ty: Type, digits: Option<u64>) -> CastTarget {
    let data_type = match (ty.data_type(), digits) {
        (DataType::Timestamp(_, zone), Some(7..)) => {
            DataType::Timestamp(TimeUnit::Nanosecond, zone)
        }
        (_, Some(7..)) => DataType::Time64(TimeUnit::Nanosecond),
        (micros, _) => micros,
    };
    let modifier = digits.filter(|digits| *digits < 9 && *digits != 6).map(|digits| digits as u32);
    CastTarget { modifier, ..CastTarget::new(ty, data_type) }
}
