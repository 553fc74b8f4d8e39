//! Rounding, powers, logarithms, trigonometry, and the other functions of numbers.

use arrow::datatypes::DataType;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};
use concord_error::{Result, error};
use datafusion::common::ScalarValue;

use super::arithmetic::{bigint, finite, in_range, widest_type};
use crate::datum::{Datum, out_of_range};
use crate::decimal;
use crate::overload::{Argument, Body, Call, Catalog};
use crate::types::Digits;
use crate::types::Type::{Float8, Int4, Int8, Numeric};

const RADIANS_PER_DEGREE: f64 = std::f64::consts::PI / 180.0;
/// The largest number whose factorial has no more than 76 digits.
const MAX_FACTORIAL: i64 = 56;

pub fn add(catalog: &mut Catalog) {
    add_rounding(catalog);
    add_powers(catalog);
    add_trigonometry(catalog);
    catalog.add("sign", &[Float8], Float8, |call| {
        let number = call[0].float()?;
        Ok((f64::from(number > 0.0) - f64::from(number < 0.0)).into())
    });
    let sign: Body = |call| Ok(BigDecimal::from(call[0].numeric()?.cmp(&0.into()) as i8).into());
    catalog.add("sign", &[Numeric], Numeric, sign).scale(|_| whole(1));
    let div: Body = |call| {
        decimal::truncated_quotient(call[0].numeric()?, call[1].numeric()?, 0).map(Into::into)
    };
    catalog.add("div", &[Numeric, Numeric], Numeric, div).scale(|_| whole(76));
    catalog.add("factorial", &[Int8], Numeric, factorial).scale(|_| whole(76));
    for ty in [Int4, Int8, Numeric] {
        let pair = [ty.clone(), ty.clone()];
        catalog
            .add("gcd", &pair, ty.clone(), |call| divisor_or_multiple(call, gcd))
            .scale(widest_type);
        catalog.add("lcm", &pair, ty, |call| divisor_or_multiple(call, lcm));
    }
    catalog.add("width_bucket", &[Float8, Float8, Float8, Int4], Int4, float_bucket);
    catalog.add("width_bucket", &[Numeric, Numeric, Numeric, Int4], Int4, numeric_bucket);
}

fn add_rounding(catalog: &mut Catalog) {
    let roundings: [(&str, Body); 5] = [
        ("round", |call| round(call, RoundingMode::HalfUp, f64::round_ties_even)),
        ("trunc", |call| round(call, RoundingMode::Down, f64::trunc)),
        ("floor", |call| round(call, RoundingMode::Floor, f64::floor)),
        ("ceil", |call| round(call, RoundingMode::Ceiling, f64::ceil)),
        ("ceiling", |call| round(call, RoundingMode::Ceiling, f64::ceil)),
    ];
    for (name, body) in roundings {
        catalog.add(name, &[Float8], Float8, body);
        catalog.add(name, &[Numeric], Numeric, body).scale(rounded_type);
    }
    for (name, body) in &roundings[..2] {
        catalog.add(name, &[Numeric, Int4], Numeric, *body).scale(rounded_type);
    }
}

fn add_powers(catalog: &mut Catalog) {
    catalog.add("sqrt", &[Float8], Float8, |call| match call[0].float()? {
        ..0.0 => Err(decimal::negative_root()),
        number => Ok(number.sqrt().into()),
    });
    catalog.add("sqrt", &[Numeric], Numeric, |call| Ok(decimal::sqrt(call[0].numeric()?)?.into()));
    catalog.add("cbrt", &[Float8], Float8, |call| Ok(call[0].float()?.cbrt().into()));
    catalog.add("exp", &[Float8], Float8, |call| scaled(call, f64::exp));
    catalog.add("exp", &[Numeric], Numeric, |call| Ok(decimal::exp(call[0].numeric()?)?.into()));
    catalog.add("ln", &[Float8], Float8, |call| logarithm(call, f64::ln));
    catalog.add("ln", &[Numeric], Numeric, |call| Ok(decimal::ln(call[0].numeric()?)?.into()));
    for name in ["log", "log10"] {
        catalog.add(name, &[Float8], Float8, |call| logarithm(call, f64::log10));
        catalog.add(name, &[Numeric], Numeric, |call| {
            Ok(decimal::log(&10.into(), call[0].numeric()?)?.into())
        });
    }
    catalog.add("log", &[Numeric, Numeric], Numeric, |call| {
        Ok(decimal::log(call[0].numeric()?, call[1].numeric()?)?.into())
    });
    for name in ["power", "pow"] {
        catalog.add(name, &[Float8, Float8], Float8, float_power);
        catalog.add(name, &[Numeric, Numeric], Numeric, |call| {
            Ok(decimal::power(call[0].numeric()?, call[1].numeric()?)?.into())
        });
    }
}

fn add_trigonometry(catalog: &mut Catalog) {
    let functions: [(&str, Body); 15] = [
        ("sin", |call| within_domain(call, f64::sin)),
        ("cos", |call| within_domain(call, f64::cos)),
        ("tan", |call| within_domain(call, f64::tan)),
        ("cot", |call| within_domain(call, |angle| 1.0 / angle.tan())),
        ("asin", |call| within_domain(call, f64::asin)),
        ("acos", |call| within_domain(call, f64::acos)),
        ("atan", |call| within_domain(call, f64::atan)),
        ("sinh", |call| within_domain(call, f64::sinh)),
        ("cosh", |call| within_domain(call, f64::cosh)),
        ("tanh", |call| within_domain(call, f64::tanh)),
        ("asinh", |call| within_domain(call, |number| far_out(number, f64::asinh))),
        ("acosh", |call| within_domain(call, |number| far_out(number, f64::acosh))),
        ("atanh", |call| within_domain(call, f64::atanh)),
        ("degrees", |call| scaled(call, |angle| angle / RADIANS_PER_DEGREE)),
        ("radians", |call| scaled(call, |angle| angle * RADIANS_PER_DEGREE)),
    ];
    for (name, body) in functions {
        catalog.add(name, &[Float8], Float8, body);
    }
    catalog.add("atan2", &[Float8, Float8], Float8, |call| {
        Ok(call[0].float()?.atan2(call[1].float()?).into())
    });
}

/// An inverse hyperbolic function. Rust's overflow near the largest floats, where doubling the
/// argument only adds the logarithm of two.
fn far_out(number: f64, function: fn(f64) -> f64) -> f64 {
    match number.abs() {
        1e300.. => function(number / 4.0) + 4_f64.ln().copysign(number),
        _ => function(number),
    }
}

fn whole(digits: i16) -> Option<DataType> {
    Some(Digits { whole: digits, scale: 0 }.data_type())
}

/// The type of a number that is rounded to a constant count of decimals.
fn rounded_type(arguments: &[Argument]) -> Option<DataType> {
    let scale = match arguments.get(1).map(|decimals| &decimals.constant) {
        None => 0,
        Some(Some(ScalarValue::Int32(Some(decimals @ ..=40)))) => *decimals.max(&0) as i16,
        Some(_) => return None,
    };
    Some(Digits { whole: arguments.first()?.digits()?.whole.max(0) + 1, scale }.data_type())
}

fn round(call: &Call, mode: RoundingMode, float: fn(f64) -> f64) -> Result<Datum> {
    Ok(match &call[0] {
        Datum::Numeric(number) => decimal::rescale(number, call[1].int().unwrap_or(0), mode).into(),
        other => float(other.float()?).into(),
    })
}

fn scaled(call: &Call, function: fn(f64) -> f64) -> Result<Datum> {
    let number = call[0].float()?;
    in_range(function(number), &[number])
}

fn within_domain(call: &Call, function: fn(f64) -> f64) -> Result<Datum> {
    let number = call[0].float()?;
    match function(number) {
        result if result.is_nan() && !number.is_nan() => Err(out_of_range("input is")),
        result => Ok(result.into()),
    }
}

fn logarithm(call: &Call, function: fn(f64) -> f64) -> Result<Datum> {
    match call[0].float()? {
        number @ ..=0.0 => Err(decimal::undefined_logarithm(number == 0.0)),
        number => Ok(function(number).into()),
    }
}

fn float_power(call: &Call) -> Result<Datum> {
    match [call[0].float()?, call[1].float()?] {
        [0.0, ..0.0] => Err(decimal::zero_to_negative_power()),
        [..0.0, exponent] if exponent.is_finite() && exponent.fract() != 0.0 => {
            Err(decimal::complex_power())
        }
        operands => in_range(operands[0].powf(operands[1]), &operands),
    }
}

fn factorial(call: &Call) -> Result<Datum> {
    match call[0].int()? {
        ..0 => Err(error!(OutOfRange, "factorial of a negative number is undefined")),
        count @ ..=MAX_FACTORIAL => Ok(BigDecimal::from((1..=count).product::<BigInt>()).into()),
        _ => Err(out_of_range(Numeric)),
    }
}

type OfTwoNumbers = fn(&BigDecimal, &BigDecimal) -> Result<BigDecimal>;

fn divisor_or_multiple(call: &Call, function: OfTwoNumbers) -> Result<Datum> {
    match &call[0] {
        Datum::Int(left) => bigint(function(&left.into(), &call[1].int()?.into())?.to_i64()),
        left => function(left.numeric()?, call[1].numeric()?).map(Into::into),
    }
}

fn gcd(left: &BigDecimal, right: &BigDecimal) -> Result<BigDecimal> {
    let mut pair = (left.abs(), right.abs());
    while !pair.1.is_zero() {
        pair = (pair.1.clone(), decimal::remainder(&pair.0, &pair.1)?);
    }
    Ok(pair.0)
}

fn lcm(left: &BigDecimal, right: &BigDecimal) -> Result<BigDecimal> {
    if left.is_zero() {
        return Ok(left.clone());
    }
    Ok(decimal::multiply(&decimal::truncated_quotient(left, &gcd(left, right)?, 0)?, right).abs())
}

/// The bucket of `value` among equal ones from `first` to `last`. `within` gives how many whole
/// buckets lie before a value that is between them.
fn bucket<T: PartialOrd>(
    [value, first, last]: [T; 3],
    count: i64,
    within: impl FnOnce() -> Result<i64>,
) -> Result<Datum> {
    if count <= 0 || first == last {
        return Err(error!(
            InvalidArgument,
            "width_bucket needs two different bounds and a count above zero"
        ));
    }
    let (is_before, is_after) =
        if first < last { (value < first, value >= last) } else { (value > first, value <= last) };
    Ok(Datum::Int(match (is_before, is_after) {
        (true, _) => 0,
        (_, true) => count + 1,
        _ => within()? + 1,
    }))
}

fn float_bucket(call: &Call) -> Result<Datum> {
    let [value, first, last] = [call[0].float()?, call[1].float()?, call[2].float()?];
    let count = call[3].int()?;
    if value.is_nan() || !first.is_finite() || !last.is_finite() {
        return Err(error!(InvalidArgument, "width_bucket takes no NaN, and no infinite bound"));
    }
    bucket([value, first, last], count, || {
        let distance = finite(count as f64 * (value - first), &[])?.float()?;
        Ok((distance / finite(last - first, &[])?.float()?) as i64)
    })
}

fn numeric_bucket(call: &Call) -> Result<Datum> {
    let [value, first, last] = [call[0].numeric()?, call[1].numeric()?, call[2].numeric()?];
    let count = call[3].int()?;
    bucket([value, first, last], count, || {
        let distance = (value - first) * BigDecimal::from(count);
        let before = decimal::truncated_quotient(&distance, &(last - first), 0)?;
        before.to_i64().ok_or_else(|| out_of_range(Int4))
    })
}
