//! Exact numbers of any size, held as canonical text: no exponent, no `+`, no leading or trailing
//! zeros, no `-0`. The special values are `NaN`, `Infinity` and `-Infinity`.

use std::borrow::Cow;
use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode};

/// Past this, writing a number out in full would let a short text fill memory.
const MAX_EXPONENT: i64 = 20_000;

/// The canonical text of a decimal number, which may have a sign and an exponent.
#[inline]
pub fn parse(text: &str) -> Option<Cow<'_, str>> {
    // Most numbers start with a digit other than 0, and have no more than a point among their digits.
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match unsigned.split_at(whole) {
        ([b'1'..=b'9', ..], []) => Some(text.into()),
        ([b'1'..=b'9', ..], [b'.', fraction @ ..]) if fraction.iter().all(u8::is_ascii_digit) => {
            let zeros = fraction.iter().rev().take_while(|digit| **digit == b'0').count();
            Some(text[..text.len() - zeros - usize::from(zeros == fraction.len())].into())
        }
        _ => parse_any(text),
    }
}

/// An integer of up to 18 digits that is in its canonical text.
#[inline]
pub fn plain_integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => {
            plain_decimal(text).filter(|(_, scale)| *scale == 0).map(|(integer, _)| integer)
        }
        _ => None,
    }
}

/// The digits of a number such as `-12.50`, and how many are decimals. It has up to 18 digits, some
/// on each side of any point.
#[inline]
pub fn plain_decimal(text: &[u8]) -> Option<(i64, u32)> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    if !(1..=18).contains(&unsigned.len()) {
        return None;
    }
    let mut digits = 0;
    let mut scale = 0;
    for (at, byte) in unsigned.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if scale == 0 && (1..unsigned.len() - 1).contains(&at) => {
                scale = unsigned.len() - 1 - at;
            }
            _ => return None,
        }
    }
    Some((if unsigned.len() < text.len() { -digits } else { digits }, scale as u32))
}

fn parse_any(text: &str) -> Option<Cow<'_, str>> {
    let (negative, unsigned) = match text.as_bytes().first()? {
        b'-' => (true, &text[1..]),
        b'+' => (false, &text[1..]),
        _ => (false, text),
    };
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?.into()),
        None => (unsigned, 0_i64),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    if !all_digits(whole) || !all_digits(fraction) {
        return special(negative, unsigned).map(Cow::Borrowed);
    }
    if whole.len() + fraction.len() == 0 || exponent.abs() > MAX_EXPONENT {
        return None;
    }
    let kept = fraction.trim_end_matches('0');
    let plain_whole = !whole.is_empty() && (!whole.starts_with('0') || whole == "0");
    let is_zero = whole == "0" && kept.is_empty();
    if exponent == 0 && plain_whole && !text.starts_with('+') && !(negative && is_zero) {
        let point = usize::from(!kept.is_empty());
        return Some(text[..usize::from(negative) + whole.len() + point + kept.len()].into());
    }
    let scale = fraction.len() as i64 - exponent;
    Some(place_point(negative, &format!("{whole}{fraction}"), scale).into())
}

fn special(negative: bool, word: &str) -> Option<&'static str> {
    match word.to_ascii_lowercase().as_str() {
        "nan" => Some("NaN"),
        "inf" | "infinity" => Some(if negative { "-Infinity" } else { "Infinity" }),
        _ => None,
    }
}

/// The canonical text of `digits` × 10^-`scale`.
pub fn place_point(negative: bool, digits: &str, scale: i64) -> String {
    let digits = digits.trim_start_matches('0');
    if digits.is_empty() {
        return "0".into();
    }
    let mut text = String::from(if negative { "-" } else { "" });
    let shift = scale.unsigned_abs() as usize;
    if scale <= 0 {
        text.push_str(digits);
        text.extend(std::iter::repeat_n('0', shift));
        return text;
    }
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(shift));
    text.push_str(if whole.is_empty() { "0" } else { whole });
    let kept = fraction.trim_end_matches('0');
    if !kept.is_empty() {
        text.push('.');
        text.extend(std::iter::repeat_n('0', shift - fraction.len()));
        text.push_str(kept);
    }
    text
}

pub fn from_scaled(unscaled: i128, scale: i64) -> String {
    place_point(unscaled < 0, itoa::Buffer::new().format(unscaled.unsigned_abs()), scale)
}

/// The shortest decimal that reads back as this float.
pub fn from_float(value: f64, single: bool) -> String {
    match value {
        0.0 => "0".into(),
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if single => (value as f32).to_string(),
        _ => value.to_string(),
    }
}

/// The same digits as PostgreSQL prints a float: with an exponent if it is very large or small.
pub fn with_exponent(value: f64, single: bool) -> String {
    let printed = if single { format!("{:e}", value as f32) } else { format!("{value:e}") };
    let (digits, exponent) = printed.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>() {
        Ok(exponent) if !(-4..if single { 6 } else { 15 }).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        _ => from_float(value, single),
    }
}

pub fn from_big(value: &BigDecimal) -> String {
    let (unscaled, scale) = value.as_bigint_and_scale();
    let digits = unscaled.to_string();
    place_point(digits.starts_with('-'), digits.trim_start_matches('-'), scale)
}

/// `None` for the special values.
pub fn to_big(number: &str) -> Option<BigDecimal> {
    number.parse().ok()
}

/// The float that `number` spells, provided that nothing was rounded away: it must be that float's
/// shortest spelling, or its true value to as many digits as `number` has.
pub fn to_float(number: &str, single: bool) -> Option<f64> {
    // A double keeps any 15 digits. They and the power of ten are exact, so one division rounds right.
    if let Some((digits @ -999_999_999_999_999..=999_999_999_999_999, scale)) =
        plain_decimal(number.as_bytes()).filter(|_| !single)
    {
        return Some(digits as f64 / 10_i64.pow(scale) as f64);
    }
    let value = if single { number.parse::<f32>().ok()?.into() } else { number.parse().ok()? };
    if from_float(value, single) == number {
        return Some(value);
    }
    let digits = number.replace(['-', '.'], "").trim_matches('0').len();
    let printed = format!("{value:.*e}", digits.saturating_sub(1).min(800));
    (parse(&printed)? == number).then_some(value)
}

pub fn decimals_of(number: &str) -> u32 {
    number.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u32)
}

/// Rounds half away from zero.
pub fn round(number: Cow<'_, str>, decimals: u32) -> Cow<'_, str> {
    if decimals_of(&number) <= decimals {
        return number;
    }
    match to_big(&number) {
        Some(big) => from_big(&big.with_scale_round(decimals.into(), RoundingMode::HalfUp)).into(),
        None => number,
    }
}

/// Whether `coarse` is `fine` rounded to `decimals`, a tie going either way.
pub fn is_rounding(coarse: &BigDecimal, fine: &BigDecimal, decimals: u32) -> bool {
    [RoundingMode::HalfUp, RoundingMode::HalfDown]
        .into_iter()
        .any(|mode| fine.with_scale_round(decimals.into(), mode) == *coarse)
}

/// Orders as PostgreSQL does: `NaN` equals itself and is above everything else.
pub fn compare(a: &str, b: &str) -> Ordering {
    let rank = |number: &str| match number {
        "-Infinity" => -2,
        "Infinity" => 2,
        "NaN" => 3,
        _ if number.starts_with('-') => -1,
        _ => 1,
    };
    let whole_digits = |number: &str| number.find('.').unwrap_or(number.len());
    let by_size = (whole_digits(a), a).cmp(&(whole_digits(b), b));
    rank(a).cmp(&rank(b)).then(if rank(a) < 0 { by_size.reverse() } else { by_size })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_number_agree() {
        for (text, canonical) in [
            ("1.500", "1.5"),
            ("-0.00", "0"),
            ("+007", "7"),
            (".5", "0.5"),
            ("5.", "5"),
            ("100", "100"),
            ("1.25e2", "125"),
            ("-12E-4", "-0.0012"),
            ("0e5", "0"),
            ("-inf", "-Infinity"),
        ] {
            assert_eq!(parse(text).as_deref(), Some(canonical), "{text}");
        }
        for text in ["", ".", "-", "1,5", "1e", "0x10", "1e99999", "--1", "１"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn text_becomes_a_float_only_without_rounding() {
        assert_eq!(to_float("0.1", false), Some(0.1));
        assert_eq!(to_float("0.10000000000000001", false), Some(0.1));
        assert_eq!(to_float("0.1000000000000000001", false), None);
        assert_eq!(to_float("9007199254740993", false), None);
        assert_eq!(to_float("0.1", true), Some(0.1_f32.into()));
        assert_eq!(to_float(&format!("1{}", "0".repeat(400)), false), None);
    }

    #[test]
    fn the_short_ways_give_what_the_long_ways_do() {
        let pieces = ["", "-", "0", "1", "9", "00", "10", ".", "e", "1234567", "99999999"];
        let pairs = || pieces.iter().flat_map(|a| pieces.iter().map(move |b| format!("{a}{b}")));
        for text in pairs().flat_map(|a| pairs().map(move |b| format!("{a}{b}"))) {
            let canonical = parse_any(&text);
            assert_eq!(parse(&text), canonical, "{text}");
            let integer = text.parse::<i64>().ok().filter(|integer| integer.to_string() == text);
            let is_short = text.trim_start_matches('-').len() <= 18;
            assert_eq!(plain_integer(text.as_bytes()), integer.filter(|_| is_short), "{text}");
            if let (Some((digits, scale)), number) = (plain_decimal(text.as_bytes()), canonical) {
                let number = number.unwrap();
                assert_eq!(from_scaled(digits.into(), scale.into()), number, "{text}");
                if let Some(float) = to_float(&number, false) {
                    assert_eq!(Ok(float), number.parse(), "{text}");
                }
            }
        }
    }

    #[test]
    fn order_is_numeric() {
        let sorted = ["-Infinity", "-10", "-9.5", "-9", "0", "0.05", "0.5", "9", "10", "NaN"];
        for pair in sorted.windows(2) {
            assert_eq!(compare(pair[0], pair[1]), Ordering::Less, "{pair:?}");
        }
    }
}
