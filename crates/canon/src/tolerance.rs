//! Differences that the user has chosen to accept.

use std::fmt;

use bigdecimal::BigDecimal;
use concord_error::{Result, error};

use crate::{Form, Value, number};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tolerance {
    /// In the column's own unit; in seconds for dates and times.
    Absolute(BigDecimal),
    /// Of the larger magnitude.
    Percent(BigDecimal),
}

impl Tolerance {
    /// Reads `0.01` or `0.1%` for numbers, and `2 seconds` for dates and times.
    pub fn parse(text: &str, form: Form) -> Result<Self> {
        let split = text.find(|c: char| c == '%' || c == ' ' || (c.is_alphabetic() && c != 'e'));
        let (amount, unit) = text.split_at(split.unwrap_or(text.len()));
        let amount = number::parse(amount).filter(|amount| !amount.starts_with('-'));
        let amount = amount.and_then(|amount| number::to_big(&amount));
        let unit = unit.trim().to_lowercase();
        let (tolerance, hint) = match form {
            Form::Number | Form::Float { .. } => {
                let tolerance = match unit.as_str() {
                    "" => amount.map(Self::Absolute),
                    "%" => amount.map(Self::Percent),
                    _ => None,
                };
                (tolerance, "Give an amount such as 0.01, or a percentage such as 0.1%.")
            }
            Form::Date | Form::Time | Form::Timestamp | Form::Interval { .. } => {
                let seconds = amount.zip(seconds_in(&unit)).map(|(amount, unit)| amount * unit);
                (seconds.map(Self::Absolute), "Give a duration such as '2 seconds'.")
            }
            _ => (None, "A tolerance applies to numbers, dates, times and intervals."),
        };
        tolerance.ok_or_else(|| {
            error!(
                InvalidArgument,
                "\"{text}\" is not a tolerance for {} column",
                form.with_article()
            )
            .with_hint(hint)
        })
    }

    pub fn accepts(&self, a: &Value<'_>, b: &Value<'_>) -> bool {
        let magnitude = |value: &Value<'_>| number::to_big(&value.magnitude()?);
        let (Some(a), Some(b)) = (magnitude(a), magnitude(b)) else { return false };
        let distance = (&a - &b).abs();
        match self {
            Self::Absolute(most) => distance <= *most,
            Self::Percent(most) => distance * BigDecimal::from(100) <= most * a.abs().max(b.abs()),
        }
    }
}

fn seconds_in(unit: &str) -> Option<BigDecimal> {
    let seconds = match unit {
        "ns" | "nanosecond" | "nanoseconds" => "1e-9",
        "us" | "µs" | "microsecond" | "microseconds" => "1e-6",
        "ms" | "millisecond" | "milliseconds" => "1e-3",
        "s" | "sec" | "second" | "seconds" => "1",
        "m" | "min" | "minute" | "minutes" => "60",
        "h" | "hour" | "hours" => "3600",
        "d" | "day" | "days" => "86400",
        _ => return None,
    };
    number::to_big(seconds)
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absolute(most) => f.write_str(&number::from_big(most)),
            Self::Percent(most) => write!(f, "{}%", number::from_big(most)),
        }
    }
}
