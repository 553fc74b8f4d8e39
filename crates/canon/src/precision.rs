//! Two types that keep unlike numbers of digits: what is only their spelling, and what is lost.

use bigdecimal::{BigDecimal, Zero};

use crate::calendar::{SECOND, tick};
use crate::{ColumnType, Form, Kind, PerSide, Quirk, Role, Value, number};

/// The decimal digits that survive a trip through a double.
const DIGITS_OF_A_DOUBLE: i64 = 15;
const TICKS_IN_A_SECOND: i128 = 300;

/// How much of a value a type keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    Decimals(u32),
    TimeDigits(u8),
    Single,
}

/// The side whose type keeps fewer digits, and how many.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Narrower {
    pub side: Role,
    pub keeps: Precision,
}

/// Why two types may spell one value differently, with nothing lost.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Respelling {
    /// A double against a decimal, which agree to the 15 digits that a double holds.
    FifteenDigits,
    /// A single-precision float against a double, which have the same shortest decimal.
    ShortestDecimal,
    /// This side counts in ticks of 1/300 s, and the other keeps this many fraction digits.
    Ticks(Role, u8),
}

impl Narrower {
    pub fn find(kinds: PerSide<Kind>, form: Form) -> Option<Self> {
        Role::BOTH.into_iter().find_map(|side| {
            let keeps = match (kinds[side], kinds[side.other()], form) {
                (Kind::Decimal { scale: Some(scale @ 1..), .. }, other, Form::Number) => {
                    match other {
                        Kind::Decimal { scale: Some(finer), .. } if finer <= scale => return None,
                        Kind::Decimal { .. } | Kind::Float { .. } => Precision::Decimals(scale),
                        _ => return None,
                    }
                }
                (Kind::Float { single: true }, Kind::DOUBLE, Form::Float { .. }) => {
                    Precision::Single
                }
                (narrow, other @ (Kind::Time { .. } | Kind::Timestamp { .. }), _)
                    if form.has_fraction_digits() =>
                {
                    let finer = other.time_digits().unwrap_or(9);
                    Precision::TimeDigits(narrow.time_digits().filter(|digits| *digits < finer)?)
                }
                _ => return None,
            };
            Some(Self { side, keeps })
        })
    }

    /// Whether its side's value is the other's, rounded to what it keeps.
    pub fn has_rounded(self, values: PerSide<&Value<'_>>) -> bool {
        match (self.keeps, values[self.side], values[self.side.other()]) {
            (Precision::Decimals(decimals), Value::Number(coarse), Value::Number(fine)) => {
                let both = number::to_big(coarse).zip(number::to_big(fine));
                both.is_some_and(|(coarse, fine)| number::is_rounding(&coarse, &fine, decimals))
            }
            (
                Precision::Single,
                Value::Float { value: coarse, .. },
                Value::Float { value: fine, .. },
            ) => {
                let nearest = f64::from(*fine as f32);
                let overflowed = coarse.is_infinite() || (*coarse == 0.0 && *fine != 0.0);
                !overflowed
                    && nearest.is_finite()
                    && (coarse - fine).abs() == (nearest - fine).abs()
            }
            (Precision::TimeDigits(digits), coarse, fine) => both_in_nanos(coarse, fine)
                .is_some_and(|(coarse, fine)| {
                    coarse % tick(digits) == 0 && (coarse - fine).abs() * 2 <= tick(digits)
                }),
            _ => false,
        }
    }

    /// Whether its side's time is the other's, cut to what it keeps.
    pub fn has_cut(self, values: PerSide<&Value<'_>>) -> bool {
        let Precision::TimeDigits(digits) = self.keeps else { return false };
        let both = both_in_nanos(values[self.side], values[self.side.other()]);
        both.is_some_and(|(coarse, fine)| fine - fine.rem_euclid(tick(digits)) == coarse)
    }
}

impl Respelling {
    pub fn find(types: PerSide<&ColumnType>, form: Form) -> Option<Self> {
        Role::BOTH.into_iter().find_map(|side| {
            let other = types[side.other()].kind;
            match (types[side].kind, other, form) {
                (Kind::DOUBLE, Kind::Decimal { .. } | Kind::Float { .. }, Form::Number) => {
                    Some(Self::FifteenDigits)
                }
                (Kind::Float { single: true }, Kind::DOUBLE, Form::Float { .. }) => {
                    Some(Self::ShortestDecimal)
                }
                (_, Kind::Timestamp { digits, .. }, Form::Timestamp)
                    if types[side].quirk == Some(Quirk::Ticks) =>
                {
                    Some(Self::Ticks(side, Some(digits.unwrap_or(9)).filter(|kept| *kept > 3)?))
                }
                _ => None,
            }
        })
    }

    /// Whether two values in their common form are one.
    pub fn explains(self, values: PerSide<&Value<'_>>) -> bool {
        match self {
            Self::FifteenDigits => match values.map(|value| number::to_big(&value.as_number()?)) {
                [Some(a), Some(b)] => agree_to_fifteen_digits(&a, &b),
                _ => false,
            },
            Self::ShortestDecimal => {
                let [a, b] = values.map(Value::as_number);
                a.is_some() && a == b
            }
            Self::Ticks(side, digits) => {
                let both = values[side].as_nanos().zip(values[side.other()].as_nanos());
                both.is_some_and(|(printed, other)| is_same_tick(printed, other, digits))
            }
        }
    }
}

/// Two times on one scale. Intervals are on one only if their months and days agree.
pub(crate) fn both_in_nanos(a: &Value<'_>, b: &Value<'_>) -> Option<(i128, i128)> {
    match (a, b) {
        (Value::Interval(a), Value::Interval(b)) => {
            ((a.months, a.days) == (b.months, b.days)).then_some((a.nanos, b.nanos))
        }
        _ => a.as_nanos().zip(b.as_nanos()),
    }
}

/// Two whole numbers that differ never do: they may be ids.
fn agree_to_fifteen_digits(a: &BigDecimal, b: &BigDecimal) -> bool {
    let larger = a.abs().max(b.abs());
    if larger.is_zero() || (a.is_integer() && b.is_integer()) {
        return a == b;
    }
    let whole_digits = larger.digits() as i64 - larger.fractional_digit_count();
    let half_of_last_digit = BigDecimal::new(5.into(), DIGITS_OF_A_DOUBLE - whole_digits + 1);
    (a - b).abs() <= half_of_last_digit
}

/// Whether `other` is, to its `digits`, the exact time of the tick that is `printed` in milliseconds.
fn is_same_tick(printed: i128, other: i128, digits: u8) -> bool {
    let ticks = (printed * TICKS_IN_A_SECOND + SECOND / 2).div_euclid(SECOND);
    // SQL Server itself converts a tick to seven digits.
    (other * TICKS_IN_A_SECOND - ticks * SECOND).abs() < tick(digits.min(7)) * TICKS_IN_A_SECOND
}
