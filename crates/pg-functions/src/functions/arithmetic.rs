//! The operators on numbers. Overflow and division by zero are errors.

use arrow::array::{Array, ArrayRef, AsArray, Datum as ArrowDatum, Scalar};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use arrow::error::ArrowError;
use concord_error::Result;
use datafusion::logical_expr::ColumnarValue;

use crate::columns::{float_overflow, float_underflow};
use crate::datum::{Datum, division_by_zero, out_of_range};
use crate::decimal;
use crate::overload::{Argument, Body, Call, Catalog, Kernel, ScaleRule};
use crate::types::Type::{self, Float4, Float8, Int2, Int4, Int8, Numeric};
use crate::types::{COMPUTED_NUMERIC, Digits, has_undeclared_scale};

pub const INTEGERS: [Type; 3] = [Int2, Int4, Int8];

pub fn add(catalog: &mut Catalog) {
    let operators: [(&str, Body, Kernel, ScaleRule); 4] = [
        ("+", sum, |operands, to| at_once(operands, to, numeric::add), sum_type),
        ("-", difference, |operands, to| at_once(operands, to, numeric::sub), sum_type),
        ("*", product, |operands, to| at_once(operands, to, numeric::mul), product_type),
        ("/", quotient, |operands, to| at_once(operands, to, numeric::div), |_| None),
    ];
    for (name, body, kernel, scale) in operators {
        for ty in [Int2, Int4, Int8, Numeric, Float4, Float8] {
            catalog.add(name, &[ty.clone(), ty.clone()], ty, body).kernel(kernel).scale(scale);
        }
        catalog.add(name, &[Float4, Float8], Float8, body);
        catalog.add(name, &[Float8, Float4], Float8, body);
    }
    for ty in [Int2, Int4, Int8, Numeric] {
        for name in ["%", "mod"] {
            catalog.add(name, &[ty.clone(), ty.clone()], ty.clone(), remainder).scale(widest_type);
        }
    }
    for ty in [Int2, Int4, Int8, Numeric, Float4, Float8] {
        let operand = [ty.clone()];
        catalog.add("-", &operand, ty.clone(), |call| negate(&call[0])).scale(widest_type);
        catalog.add("abs", &operand, ty, absolute).scale(widest_type);
    }
    for ty in INTEGERS {
        let pair = [ty.clone(), ty.clone()];
        catalog.add("&", &pair, ty.clone(), |call| Ok((call[0].int()? & call[1].int()?).into()));
        catalog.add("|", &pair, ty.clone(), |call| Ok((call[0].int()? | call[1].int()?).into()));
        catalog.add("#", &pair, ty.clone(), |call| Ok((call[0].int()? ^ call[1].int()?).into()));
        catalog.add("~", &pair[..1], ty.clone(), |call| Ok((!call[0].int()?).into()));
        catalog.add("<<", &[ty.clone(), Int4], ty.clone(), |call| shift(call, i64::wrapping_shl));
        catalog.add(">>", &[ty.clone(), Int4], ty, |call| shift(call, i64::wrapping_shr));
    }
}

fn sum(call: &Call) -> Result<Datum> {
    add_values(&call[0], &call[1])
}

fn difference(call: &Call) -> Result<Datum> {
    match (&call[0], &call[1]) {
        (Datum::Int(left), Datum::Int(right)) => bigint(left.checked_sub(*right)),
        (left, right) => add_values(left, &negate(right)?),
    }
}

fn add_values(left: &Datum, right: &Datum) -> Result<Datum> {
    match left {
        Datum::Int(left) => bigint(left.checked_add(right.int()?)),
        Datum::Numeric(left) => Ok(decimal::add(left, right.numeric()?).into()),
        _ => {
            let operands = [left.float()?, right.float()?];
            finite(operands[0] + operands[1], &operands)
        }
    }
}

fn product(call: &Call) -> Result<Datum> {
    match &call[0] {
        Datum::Int(left) => bigint(left.checked_mul(call[1].int()?)),
        Datum::Numeric(left) => Ok(decimal::multiply(left, call[1].numeric()?).into()),
        _ => {
            let operands = [call[0].float()?, call[1].float()?];
            in_range(operands[0] * operands[1], &operands)
        }
    }
}

fn quotient(call: &Call) -> Result<Datum> {
    match (&call[0], &call[1]) {
        (_, Datum::Int(0)) => Err(division_by_zero()),
        (Datum::Int(left), right) => bigint(left.checked_div(right.int()?)),
        (Datum::Numeric(left), right) => decimal::divide(left, right.numeric()?).map(Into::into),
        (left, right) => match [left.float()?, right.float()?] {
            [left, 0.0] if !left.is_nan() => Err(division_by_zero()),
            operands => in_range(operands[0] / operands[1], &operands),
        },
    }
}

fn remainder(call: &Call) -> Result<Datum> {
    match (&call[0], &call[1]) {
        (_, Datum::Int(0)) => Err(division_by_zero()),
        (Datum::Int(left), right) => Ok(left.wrapping_rem(right.int()?).into()),
        (left, right) => decimal::remainder(left.numeric()?, right.numeric()?).map(Into::into),
    }
}

fn negate(value: &Datum) -> Result<Datum> {
    match value {
        Datum::Int(number) => bigint(number.checked_neg()),
        Datum::Numeric(number) => Ok((-number).into()),
        _ => Ok((-value.float()?).into()),
    }
}

fn absolute(call: &Call) -> Result<Datum> {
    match &call[0] {
        Datum::Int(number) => bigint(number.checked_abs()),
        Datum::Numeric(number) => Ok(number.abs().into()),
        value => Ok(value.float()?.abs().into()),
    }
}

/// Shifts as the processor does: the count is taken modulo the width, and bits fall off the end.
fn shift(call: &Call, shift: fn(i64, u32) -> i64) -> Result<Datum> {
    let (value, count) = (call[0].int()?, call[1].int()? as u32);
    Ok(Datum::Int(match call.types[0] {
        Int2 => (shift(value, count % 32) as i16).into(),
        Int4 => (shift(value, count % 32) as i32).into(),
        _ => shift(value, count),
    }))
}

pub fn bigint(result: Option<i64>) -> Result<Datum> {
    result.map(Datum::Int).ok_or_else(|| out_of_range(Int8))
}

/// A float result, unless finite operands made it infinite.
pub fn finite(result: f64, operands: &[f64]) -> Result<Datum> {
    let overflowed = result.is_infinite() && operands.iter().all(|operand| operand.is_finite());
    if overflowed { Err(float_overflow()) } else { Ok(result.into()) }
}

/// As [`finite`], for a result that can be zero only if an operand is zero or infinite.
pub fn in_range(result: f64, operands: &[f64]) -> Result<Datum> {
    if result == 0.0 && operands.iter().all(|operand| operand.is_finite() && *operand != 0.0) {
        return Err(float_underflow());
    }
    finite(result, operands)
}

/// The type that holds each of the arguments.
pub fn widest_type(arguments: &[Argument]) -> Option<DataType> {
    Some(Digits::widest(arguments.iter().map(|argument| &argument.data_type), 0))
}

fn sum_type(operands: &[Argument]) -> Option<DataType> {
    Some(Digits::widest(operands.iter().map(|operand| &operand.data_type), 1))
}

fn product_type(operands: &[Argument]) -> Option<DataType> {
    let [left, right] = operands else { return None };
    let is_undeclared = [left, right].iter().any(|side| has_undeclared_scale(&side.data_type));
    let (left, right) = (left.digits()?, right.digits()?);
    let digits = Digits { whole: left.whole + right.whole, scale: left.scale + right.scale };
    let is_exact = match is_undeclared {
        true => left.scale == 0 || right.scale == 0,
        false => digits.scale <= Digits::from_arrow(&COMPUTED_NUMERIC)?.scale,
    };
    is_exact.then(|| digits.data_type())
}

type ArrowKernel = fn(&dyn ArrowDatum, &dyn ArrowDatum) -> Result<ArrayRef, ArrowError>;

/// Runs Arrow's checked kernel, and keeps its result if that is sure to be PostgreSQL's.
fn at_once(operands: &[ColumnarValue], to: &DataType, kernel: ArrowKernel) -> Option<ArrayRef> {
    let operand = |value: &ColumnarValue| -> Option<Box<dyn ArrowDatum>> {
        Some(match value {
            ColumnarValue::Array(array) => Box::new(array.clone()),
            ColumnarValue::Scalar(constant) => Box::new(Scalar::new(constant.to_array().ok()?)),
        })
    };
    let [left, right] = operands else { return None };
    let is_alike = |value: &ColumnarValue| match (value.data_type(), to) {
        (DataType::Decimal128(_, 0..), DataType::Decimal128(..)) => true,
        (from, _) => from == *to && (to.is_integer() || *to == DataType::Float64),
    };
    if !is_alike(left) || !is_alike(right) {
        return None;
    }
    let result = kernel(&*operand(left)?, &*operand(right)?).ok()?;
    match (result.data_type(), to) {
        (DataType::Decimal128(_, found), DataType::Decimal128(_, scale)) if found == scale => {
            let decimals = result.as_primitive::<Decimal128Type>().clone();
            Some(std::sync::Arc::new(decimals.with_data_type(to.clone())))
        }
        (DataType::Float64, _) => {
            let mut floats = result.as_primitive::<Float64Type>().iter().flatten();
            floats.all(f64::is_normal).then(|| result.clone())
        }
        (found, _) => (found == to).then(|| result.clone()),
    }
}
