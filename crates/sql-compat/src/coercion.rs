//! Brings unlike operands to one type, where DataFusion would choose one that loses values.
//!
//! | Operands | DataFusion's choice | Ours |
//! |---|---|---|
//! | A float, and a decimal or an integer | 15 decimals at most, or the float's width | As PostgreSQL |
//! | A decimal and text | The decimal's scale | All the text's digits |
//! | A timestamp, and text or a date | Nanoseconds, which end in the year 2262 | Microseconds |
//! | `true` and MySQL's `BOOLEAN`, which is an integer | None | The integer |

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};

/// What the operands are used for, which decides their common type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Comparison,
    /// `IN (…)`, where a `real` is not widened.
    InList,
    /// One of them is the result, as in `CASE`. Text stays text too.
    Choice,
}

/// An expression's type, or `Null` if it has none yet.
pub fn type_of(expr: &Expr, schema: &DFSchema) -> DataType {
    expr.get_type(schema).unwrap_or(DataType::Null)
}

/// The digits of an exact number before its point, and after it.
pub fn digits(data_type: &DataType) -> Option<(i16, i8)> {
    match *data_type {
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Some((i16::from(precision) - i16::from(scale), scale))
        }
        _ => data_type.is_integer().then_some((20, 0)),
    }
}

/// Casts the operands in place, as the module's table says. Others are left to DataFusion.
pub fn unify(operands: Vec<&mut Expr>, usage: Usage, schema: &DFSchema) {
    let types: Vec<_> = operands.iter().map(|operand| type_of(operand, schema)).collect();
    unify_typed(operands, &types, usage);
}

/// As [`unify`], for operands whose types are given, since they belong to different schemas.
pub fn unify_typed(operands: Vec<&mut Expr>, types: &[DataType], usage: Usage) {
    let has = |test: fn(&DataType) -> bool| types.iter().any(test);
    let is_comparison = usage == Usage::Comparison;
    let needs_float = has(DataType::is_floating) && has(DataType::is_decimal)
        || is_comparison && types.contains(&DataType::Float32) && has(DataType::is_integer);
    let needs_double = is_comparison || types.contains(&DataType::Float64);
    let float =
        needs_float.then_some(if needs_double { DataType::Float64 } else { DataType::Float32 });
    let decimals = types.iter().filter(|data_type| data_type.is_decimal()).filter_map(digits);
    let whole_digits = if needs_float || usage == Usage::Choice {
        None
    } else {
        decimals.map(|(whole, _)| whole).max()
    };
    let timestamp = types.iter().find_map(|data_type| match data_type {
        DataType::Timestamp(unit, zone) if *unit != TimeUnit::Nanosecond => {
            Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => None,
    });
    let retyped = |operand: &Expr, data_type: &DataType| match (operand, data_type) {
        (Expr::Literal(ScalarValue::Boolean(flag), _), _) if types.contains(&DataType::Int16) => {
            Some(Expr::Literal(ScalarValue::Int16(flag.map(Into::into)), None))
        }
        // Arrow divides by a power of ten, which can miss the nearest float. Reading a text cannot.
        _ if data_type.is_decimal() => {
            Some(cast(cast(operand.clone(), DataType::Utf8), float.clone()?))
        }
        _ if data_type.is_numeric() => {
            Some(cast(operand.clone(), float.clone().filter(|to| to != data_type)?))
        }
        (Expr::Literal(ScalarValue::Utf8(Some(text)), _), _) => {
            typed_constant(text, timestamp.as_ref(), whole_digits)
        }
        (_, DataType::Date32) => Some(cast(operand.clone(), timestamp.clone()?)),
        _ if data_type.is_string() => Some(cast(operand.clone(), widest_decimal(whole_digits?))),
        _ => None,
    };
    for (operand, data_type) in operands.into_iter().zip(types) {
        if let Some(new) = retyped(operand, data_type) {
            *operand = new;
        }
    }
}

/// The type in which text is read beside a decimal with so many digits before its point.
fn widest_decimal(whole_digits: i16) -> DataType {
    DataType::Decimal256(76, (76 - whole_digits).clamp(0, 36) as i8)
}

/// Reads a string constant as the timestamp or decimal beside it. What does not fit is left to
/// DataFusion.
fn typed_constant(
    text: &str,
    timestamp: Option<&DataType>,
    whole_digits: Option<i16>,
) -> Option<Expr> {
    let fraction = text.split_once('.').map_or("", |(_, rest)| rest);
    let decimals = fraction.bytes().take_while(u8::is_ascii_digit).count();
    let is_short = |whole: i16| text.len().max(whole.max(0) as usize + decimals) <= 38;
    let data_type = match timestamp {
        Some(timestamp) => (decimals <= 6).then(|| timestamp.clone())?,
        None if !is_short(whole_digits?) || text.contains(['e', 'E']) => {
            widest_decimal(whole_digits?)
        }
        None => DataType::Decimal128(text.len().max(1) as u8, decimals as i8),
    };
    Some(Expr::Literal(ScalarValue::from(text).cast_to(&data_type).ok()?, None))
}
