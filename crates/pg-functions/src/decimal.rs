//! Arithmetic on `numeric`, with the number of decimals that PostgreSQL gives each result.
//!
//! A result that is not exact has at least 16 significant digits, and at least the decimals of its
//! operands. PostgreSQL estimates that from digits in base 10,000, and so does this.

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, One, RoundingMode, Signed, ToPrimitive, Zero};
use concord_error::{Error, Result, error};

use crate::datum::division_by_zero;

const SIGNIFICANT_DIGITS: i64 = 16;
/// No result has more decimals, or more digits before its point. Far fewer fit in an Arrow type.
pub const MAX_SCALE: i64 = 1_000;
/// The decimals that series are summed with, beyond those of their result.
const GUARD_DIGITS: i64 = 30;

/// The decimals that a number prints with.
pub fn scale(number: &BigDecimal) -> i64 {
    number.fractional_digit_count()
}

/// The number with a scale that is not negative.
pub fn displayed(number: BigDecimal) -> BigDecimal {
    if scale(&number) < 0 { number.with_scale(0) } else { number }
}

/// Rounds to so many decimals, with halves away from zero.
pub fn round(number: &BigDecimal, decimals: i64) -> BigDecimal {
    rescale(number, decimals, RoundingMode::HalfUp)
}

pub fn rescale(number: &BigDecimal, decimals: i64, mode: RoundingMode) -> BigDecimal {
    displayed(number.with_scale_round(decimals.clamp(-MAX_SCALE, MAX_SCALE), mode))
}

pub fn add(left: &BigDecimal, right: &BigDecimal) -> BigDecimal {
    (left + right).with_scale(scale(left).max(scale(right)))
}

pub fn multiply(left: &BigDecimal, right: &BigDecimal) -> BigDecimal {
    (left * right).with_scale(scale(left) + scale(right))
}

pub fn divide(dividend: &BigDecimal, divisor: &BigDecimal) -> Result<BigDecimal> {
    let ((top_place, top_digit), (place, digit)) =
        (leading_group(dividend), leading_group(divisor));
    let quotient_place = top_place - place - i64::from(top_digit <= digit);
    let decimals = result_scale(4 * quotient_place, &[dividend, divisor]);
    Ok(round(&truncated_quotient(dividend, divisor, decimals + 1)?, decimals))
}

/// The quotient, cut off after so many decimals.
pub fn truncated_quotient(
    dividend: &BigDecimal,
    divisor: &BigDecimal,
    decimals: i64,
) -> Result<BigDecimal> {
    if divisor.is_zero() {
        return Err(division_by_zero());
    }
    let common = scale(dividend).max(scale(divisor));
    Ok(BigDecimal::new(fixed(dividend, common + decimals) / fixed(divisor, common), decimals))
}

pub fn remainder(dividend: &BigDecimal, divisor: &BigDecimal) -> Result<BigDecimal> {
    let whole = truncated_quotient(dividend, divisor, 0)?;
    Ok(add(dividend, &-multiply(&whole, divisor)))
}

pub fn sqrt(number: &BigDecimal) -> Result<BigDecimal> {
    sqrt_with_scale(number, result_scale(2 * leading_group(number).0 + 1, &[number]))
}

pub fn sqrt_with_scale(number: &BigDecimal, decimals: i64) -> Result<BigDecimal> {
    if number.is_negative() {
        return Err(negative_root());
    }
    let root = fixed(number, 2 * (decimals + 1)).sqrt();
    Ok(round(&BigDecimal::new(root, decimals + 1), decimals))
}

pub fn exp(power: &BigDecimal) -> Result<BigDecimal> {
    let magnitude = to_float(power) * std::f64::consts::LOG10_E;
    exp_with_scale(power, result_scale(magnitude as i64, &[power]))
}

pub fn ln(number: &BigDecimal) -> Result<BigDecimal> {
    let decimals = result_scale(ln_magnitude(number), &[number]);
    Ok(round(&precise_ln(number, decimals)?, decimals))
}

pub fn log(base: &BigDecimal, number: &BigDecimal) -> Result<BigDecimal> {
    let decimals = result_scale(ln_magnitude(number) - ln_magnitude(base), &[base, number]);
    let working = decimals + 2 * scale(base);
    let (dividend, divisor) = (precise_ln(number, working)?, precise_ln(base, working)?);
    Ok(round(&truncated_quotient(&dividend, &divisor, decimals + GUARD_DIGITS)?, decimals))
}

pub fn power(base: &BigDecimal, exponent: &BigDecimal) -> Result<BigDecimal> {
    if base.is_zero() && exponent.is_negative() {
        return Err(zero_to_negative_power());
    }
    if base.is_negative() && !exponent.is_integer() {
        return Err(complex_power());
    }
    let whole = exponent.to_i32().filter(|_| exponent.is_integer());
    let magnitude = to_float(&base.abs()).log10() * to_float(exponent);
    let decimals = match whole {
        Some(_) => result_scale(0, &[base]),
        None if base.is_zero() => SIGNIFICANT_DIGITS,
        None => result_scale(magnitude as i64, &[base, exponent]),
    };
    if let Some(small @ -64..=64) = whole {
        let count = small.unsigned_abs();
        let digits = fixed(base, scale(base)).pow(count);
        let mut product = BigDecimal::new(digits, scale(base) * i64::from(count));
        if small < 0 {
            product = truncated_quotient(&BigDecimal::one(), &product, decimals + 1)?;
        }
        return Ok(round(&product, decimals));
    }
    if base.is_zero() {
        return Ok(round(base, decimals));
    }
    let working = decimals + (magnitude as i64).clamp(0, MAX_SCALE) + exponent.digits() as i64;
    let result = exp_with_scale(&(precise_ln(&base.abs(), working)? * exponent), decimals)?;
    let is_odd = !remainder(exponent, &2.into())?.is_zero();
    Ok(if base.is_negative() && is_odd { -result } else { result })
}

/// The nearest float.
pub fn to_float(number: &BigDecimal) -> f64 {
    let (digits, scale) = number.as_bigint_and_exponent();
    format!("{digits}e{}", -scale).parse().unwrap_or(f64::NAN)
}

/// The decimals of a result whose first digit is about `magnitude` places before the point.
fn result_scale(magnitude: i64, operands: &[&BigDecimal]) -> i64 {
    let scales = operands.iter().map(|operand| scale(operand));
    scales.fold(SIGNIFICANT_DIGITS.saturating_sub(magnitude), i64::max).clamp(0, MAX_SCALE)
}

/// The place of a number's first decimal digit: 0 for 1 to 9, and -1 for 0.1 to 0.9.
pub fn magnitude(number: &BigDecimal) -> i64 {
    if number.is_zero() { 0 } else { number.digits() as i64 - 1 - scale(number) }
}

/// The place and the value of a number's first digit in base 10,000.
fn leading_group(number: &BigDecimal) -> (i64, BigInt) {
    let place = magnitude(number).div_euclid(4);
    (place, fixed(number, -4 * place).abs())
}

/// An estimate of the magnitude of a number's logarithm.
fn ln_magnitude(number: &BigDecimal) -> i64 {
    let distance = number - BigDecimal::one();
    match to_float(number) {
        ..=0.0 => 0,
        0.9..=1.1 => magnitude(&distance),
        float => float.ln().abs().log10() as i64,
    }
}

/// The number times ten to the power of `decimals`, cut to an integer.
fn fixed(number: &BigDecimal, decimals: i64) -> BigInt {
    number.with_scale_round(decimals, RoundingMode::Down).into_bigint_and_exponent().0
}

/// Sums Taylor's series for a small fraction of the power, and squares the result back.
fn exp_with_scale(power: &BigDecimal, decimals: i64) -> Result<BigDecimal> {
    const HALVINGS: usize = 20;
    let magnitude = (to_float(power) * std::f64::consts::LOG10_E) as i64;
    if magnitude.saturating_abs() >= MAX_SCALE {
        return Err(error!(OutOfRange, "value overflows numeric format"));
    }
    let working = decimals + magnitude.max(0) + GUARD_DIGITS;
    let one = fixed(&BigDecimal::one(), working);
    let small = fixed(power, working) / (BigInt::one() << HALVINGS);
    let mut sum = one.clone();
    let mut term = one.clone();
    for index in 1_u32.. {
        term = term * &small / &one / index;
        if term.is_zero() {
            break;
        }
        sum += &term;
    }
    for _ in 0..HALVINGS {
        sum = &sum * &sum / &one;
    }
    Ok(round(&BigDecimal::new(sum, working), decimals))
}

/// The logarithm with more than `decimals` right decimals. It takes square roots until the number
/// is near 1, where the series of the inverse hyperbolic tangent ends soon.
fn precise_ln(number: &BigDecimal, decimals: i64) -> Result<BigDecimal> {
    const ROOTS: usize = 16;
    if !number.is_positive() {
        return Err(undefined_logarithm(number.is_zero()));
    }
    let working = decimals + scale(number) + GUARD_DIGITS;
    let one = fixed(&BigDecimal::one(), working);
    let root = (0..ROOTS).fold(fixed(number, working), |root, _| (root * &one).sqrt());
    let mut term = (&root - &one) * &one / (&root + &one);
    let square = &term * &term / &one;
    let mut sum = BigInt::zero();
    let mut divisor = 1_u32;
    while !term.is_zero() {
        sum += &term / divisor;
        term = term * &square / &one;
        divisor += 2;
    }
    Ok(BigDecimal::new(sum << (ROOTS + 1), working))
}

pub fn negative_root() -> Error {
    error!(InvalidArgument, "cannot take square root of a negative number")
}

pub fn undefined_logarithm(is_zero: bool) -> Error {
    let what = if is_zero { "zero" } else { "a negative number" };
    error!(InvalidArgument, "cannot take logarithm of {what}")
}

pub fn zero_to_negative_power() -> Error {
    error!(InvalidArgument, "zero raised to a negative power is undefined")
}

pub fn complex_power() -> Error {
    error!(
        InvalidArgument,
        "a negative number raised to a non-integer power yields a complex result"
    )
}
