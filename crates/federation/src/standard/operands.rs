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

/// How operands come together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meeting {
    Comparison,
    /// `IN (…)`, where a `real` is not widened.
    List,
    /// One of them is the result, as in `CASE`. Text stays text too.
    Choice,
}

pub fn type_of(expr: &Expr, schema: &DFSchema) -> DataType {
    expr.get_type(schema).unwrap_or(DataType::Null)
}

/// The digits of an exact number before its point, and after it.
pub fn digits(ty: &DataType) -> Option<(i16, i8)> {
    match *ty {
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Some((i16::from(precision) - i16::from(scale), scale))
        }
        _ => ty.is_integer().then_some((20, 0)),
    }
}

pub fn unify(operands: Vec<&mut Expr>, meeting: Meeting, schema: &DFSchema) {
    let types: Vec<_> = operands.iter().map(|operand| type_of(operand, schema)).collect();
    unify_typed(operands, &types, meeting);
}

pub fn unify_typed(operands: Vec<&mut Expr>, types: &[DataType], meeting: Meeting) {
    let has = |test: fn(&DataType) -> bool| types.iter().any(test);
    let (is_pair, has_double) =
        (meeting == Meeting::Comparison, types.contains(&DataType::Float64));
    let float = (has(DataType::is_floating) && has(DataType::is_decimal)
        || is_pair && types.contains(&DataType::Float32) && has(DataType::is_integer))
    .then_some(if is_pair || has_double { DataType::Float64 } else { DataType::Float32 });
    let decimals = types.iter().filter(|ty| ty.is_decimal()).filter_map(digits);
    let whole_digits = decimals.map(|(whole, _)| whole).max();
    let whole_digits = whole_digits.filter(|_| float.is_none() && meeting != Meeting::Choice);
    let stamp = types.iter().find_map(|ty| match ty {
        DataType::Timestamp(unit, zone) if *unit != TimeUnit::Nanosecond => {
            Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => None,
    });
    let retyped = |operand: &Expr, ty: &DataType| match (operand, ty) {
        (Expr::Literal(ScalarValue::Boolean(flag), _), _) if types.contains(&DataType::Int16) => {
            Some(Expr::Literal(ScalarValue::Int16(flag.map(Into::into)), None))
        }
        // Arrow divides by a power of ten, which can miss the nearest float. Reading a text cannot.
        _ if ty.is_decimal() => Some(cast(cast(operand.clone(), DataType::Utf8), float.clone()?)),
        _ if ty.is_numeric() => Some(cast(operand.clone(), float.clone().filter(|to| to != ty)?)),
        (Expr::Literal(ScalarValue::Utf8(Some(text)), _), _) => {
            constant(text, stamp.as_ref(), whole_digits)
        }
        (_, DataType::Date32) => Some(cast(operand.clone(), stamp.clone()?)),
        _ if ty.is_string() => Some(cast(operand.clone(), widest(whole_digits?))),
        _ => None,
    };
    for (operand, ty) in operands.into_iter().zip(types) {
        if let Some(new) = retyped(operand, ty) {
            *operand = new;
        }
    }
}

/// What a text is read as beside a decimal with so many digits before its point.
fn widest(whole_digits: i16) -> DataType {
    DataType::Decimal256(76, (76 - whole_digits).clamp(0, 36) as i8)
}

/// A text in the type beside it. What does not fit is left to DataFusion.
fn constant(text: &str, stamp: Option<&DataType>, whole_digits: Option<i16>) -> Option<Expr> {
    let fraction = text.split_once('.').map_or("", |(_, rest)| rest);
    let decimals = fraction.bytes().take_while(u8::is_ascii_digit).count();
    let is_short = |whole: i16| text.len().max(whole.max(0) as usize + decimals) <= 38;
    let ty = match stamp {
        Some(stamp) => (decimals <= 6).then(|| stamp.clone())?,
        None if !is_short(whole_digits?) || text.contains(['e', 'E']) => widest(whole_digits?),
        None => DataType::Decimal128(text.len().max(1) as u8, decimals as i8),
    };
    Some(Expr::Literal(ScalarValue::from(text).cast_to(&ty).ok()?, None))
}
