//! Values of every type, read without loss from what a side hands over.

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::calendar::{self, DAY, SECOND};
use crate::{ColumnType, Interval, Kind, json, number};

/// A value as a side hands it over. Any type may come as [`Cell::Text`] in its standard spelling:
/// decimal digits, ISO 8601 (a zoned timestamp in UTC unless it has an offset), `1` or `0` for a
/// boolean, hexadecimal for binary.
#[derive(Debug, Clone, PartialEq)]
pub enum Cell<'a> {
    Null,
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
    /// An integer with the number of its digits that are decimals.
    Scaled(i128, i8),
    Float(f64),
    Time(i64),
    Timestamp(i128),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    /// In the canonical text of [`number`].
    Number(Cow<'a, str>),
    Float {
        value: f64,
        single: bool,
    },
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Date(i64),
    Time(i64),
    /// In UTC when `zoned`, else a wall-clock time.
    Timestamp {
        nanos: i128,
        zoned: bool,
    },
    Interval(Interval),
    Uuid(u128),
    /// A document, a collection or a point, in canonical spelling.
    Json(String),
    /// What its type cannot read or Arrow cannot hold: a zero date, `infinity`, `abc` as a number.
    /// It equals only itself.
    Unparsed(Cow<'a, str>),
}

impl ColumnType {
    pub fn value<'a>(&self, cell: Cell<'a>) -> Value<'a> {
        match (cell, self.kind) {
            (Cell::Null, _) => Value::Null,
            (Cell::Text(text), Kind::Binary { .. }) if !self.loose => {
                hex::decode(&*text).map_or(Value::Unparsed(text), |raw| Value::Bytes(raw.into()))
            }
            // It is parsed only when it is compared, so that it can be shown as it is stored.
            (Cell::Text(text), Kind::Json) => Value::Text(text),
            (Cell::Text(text), kind) => Value::parse(text, kind),
            (Cell::Bytes(bytes), Kind::Text { .. } | Kind::Json | Kind::Other) => {
                let text = std::str::from_utf8(bytes);
                text.map_or(Value::Bytes(bytes.into()), |text| self.value(Cell::Text(text.into())))
            }
            (Cell::Bytes(bytes), kind) => match <[u8; 16]>::try_from(bytes) {
                Ok(uuid) if kind == Kind::Uuid => Value::Uuid(u128::from_be_bytes(uuid)),
                _ => Value::Bytes(bytes.into()),
            },
            (Cell::Scaled(flag @ (0 | 1), 0), Kind::Boolean) => Value::Boolean(flag == 1),
            (Cell::Scaled(unscaled, scale), _) => {
                Value::Number(number::from_scaled(unscaled, scale.into()).into())
            }
            (Cell::Float(value), kind) => {
                Value::Float { value, single: kind == Kind::Float { single: true } }
            }
            (Cell::Time(nanos), _) => Value::Time(nanos),
            (Cell::Timestamp(nanos), kind) => Value::at(nanos, false, kind),
        }
    }
}

impl<'a> Value<'a> {
    /// Reads text as a value of `kind`, with no rounding.
    pub fn parse(text: Cow<'a, str>, kind: Kind) -> Self {
        let bare = text.trim_matches(' ');
        let parsed = match kind {
            Kind::Text { padded: true, .. } => {
                return Self::Text(narrow(text, |text| text.trim_end_matches(' ')));
            }
            Kind::Text { .. } | Kind::Other => return Self::Text(text),
            Kind::Binary { .. } => Some(Self::Bytes(text.as_bytes().to_vec().into())),
            Kind::Boolean => parse_boolean(bare),
            Kind::Flag | Kind::Integer { .. } | Kind::Decimal { .. } => match &text {
                Cow::Borrowed(text) => number::parse(text.trim_matches(' ')).map(Self::Number),
                Cow::Owned(_) => number::parse(bare).map(|n| Self::Number(n.into_owned().into())),
            },
            Kind::Float { single } => {
                let value = number::parse(bare).and_then(|n| number::to_float(&n, single));
                value.map(|value| Self::Float { value, single })
            }
            Kind::Date | Kind::Timestamp { .. } => calendar::parse_timestamp(bare)
                .map(|stamp| Self::at(stamp.nanos, stamp.has_offset, kind)),
            Kind::Time { .. } => calendar::parse_time(bare).map(Self::Time),
            Kind::Uuid => parse_uuid(&text).map(Self::Uuid),
            Kind::Json => json::canonical(&text).map(Self::Json),
        };
        parsed.unwrap_or(Self::Unparsed(text))
    }

    fn at(nanos: i128, has_offset: bool, kind: Kind) -> Self {
        if kind == Kind::Date && nanos % DAY == 0 {
            return Self::Date((nanos / DAY) as i64);
        }
        let zoned = has_offset || matches!(kind, Kind::Timestamp { zoned: true, .. });
        Self::Timestamp { nanos, zoned }
    }

    /// The value in its standard spelling, which [`ColumnType::value`] reads back. `None` for NULL.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        Some(match self {
            Self::Null => return None,
            Self::Boolean(flag) => if *flag { "true" } else { "false" }.into(),
            Self::Number(text) | Self::Text(text) | Self::Unparsed(text) => Cow::Borrowed(text),
            Self::Json(text) => text.into(),
            Self::Float { value, single } => float_text(*value, *single).into(),
            Self::Bytes(bytes) => hex::encode(bytes).into(),
            Self::Date(days) => calendar::format_date(*days).into(),
            Self::Time(nanos) => calendar::format_time(*nanos).into(),
            Self::Timestamp { nanos, .. } => calendar::format_timestamp(*nanos).into(),
            Self::Interval(interval) => interval.to_string().into(),
            Self::Uuid(bits) => {
                let hex = format!("{bits:032x}");
                [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-").into()
            }
        })
    }

    /// The value as a report shows it: with its column's decimals, and a zone if it has one.
    pub fn display(&self, ty: &ColumnType) -> Option<String> {
        let text = self.text()?.into_owned();
        Some(match (self, ty.kind) {
            (Self::Number(_), Kind::Decimal { scale: Some(scale), .. }) => pad(text, scale),
            (Self::Bytes(_), _) => format!("\\x{text}"),
            (Self::Timestamp { zoned: true, .. }, _) => match text.strip_suffix(" BC") {
                Some(stamp) => format!("{stamp}+00 BC"),
                None => text + "+00",
            },
            _ => text,
        })
    }

    /// The value as `recon_normalize` shows it.
    pub fn normalized(&self, decimals: Option<u32>) -> Option<String> {
        let text = self.text()?.into_owned();
        Some(match self {
            Self::Boolean(flag) => if *flag { "Y" } else { "N" }.into(),
            Self::Number(_) => pad(text, decimals.unwrap_or(0)),
            Self::Timestamp { .. } if !text.ends_with(" BC") => text.replacen(' ', "T", 1) + "Z",
            _ => text,
        })
    }

    /// The value as JSON: numbers and booleans bare, the rest as strings.
    pub fn to_json(&self, ty: &ColumnType) -> String {
        match (self, self.display(ty)) {
            (_, None) => "null".into(),
            (Self::Boolean(_), Some(text)) => text,
            (Self::Number(_) | Self::Float { .. }, Some(text)) if is_finite(&text) => text,
            (_, Some(text)) => serde_json::Value::String(text).to_string(),
        }
    }

    /// The exact number that it stands for, in canonical text.
    pub fn as_number(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Boolean(flag) => Some(if *flag { "1" } else { "0" }.into()),
            Self::Number(number) => Some(Cow::Borrowed(number)),
            Self::Float { value, single } => Some(number::from_float(*value, *single).into()),
            _ => None,
        }
    }

    /// A date, time or timestamp, or the length of an interval, in nanoseconds.
    pub fn as_nanos(&self) -> Option<i128> {
        match *self {
            Self::Date(days) => Some(i128::from(days) * DAY),
            Self::Time(nanos) => Some(nanos.into()),
            Self::Timestamp { nanos, .. } => Some(nanos),
            Self::Interval(interval) => Some(interval.length_nanos()),
            _ => None,
        }
    }

    /// Where it stands on a scale: numbers as they are, dates and times in seconds.
    pub fn magnitude(&self) -> Option<Cow<'_, str>> {
        let seconds = |nanos| number::from_scaled(nanos, SECOND.ilog10().into()).into();
        self.as_number().or_else(|| self.as_nanos().map(seconds))
    }

    /// Orders two values of one form; text goes by code point. `None` where there is no order.
    pub fn compare(&self, other: &Value<'_>) -> Option<Ordering> {
        let endless = |value: &Value<'_>| match value {
            Value::Unparsed(text) if text == "infinity" => Some(1),
            Value::Unparsed(text) if text == "-infinity" => Some(-1),
            _ => value.as_nanos().map(|_| 0),
        };
        match (self, other) {
            (Self::Null, _) | (_, Value::Null) => None,
            (Self::Float { value: a, .. }, Value::Float { value: b, .. }) => {
                a.partial_cmp(b).or(Some(a.is_nan().cmp(&b.is_nan())))
            }
            (Self::Text(a), Value::Text(b)) => Some(a.cmp(b)),
            (Self::Bytes(a), Value::Bytes(b)) => Some(a.cmp(b)),
            (Self::Uuid(a), Value::Uuid(b)) => Some(a.cmp(b)),
            (Self::Json(a), Value::Json(b)) => Some(a.cmp(b)),
            // A month and 30 days are as long, and still need an order.
            (Self::Interval(a), Value::Interval(b)) => Some(
                (a.length_nanos(), a.months, a.days).cmp(&(b.length_nanos(), b.months, b.days)),
            ),
            _ => match (endless(self), endless(other)) {
                (Some(a), Some(b)) => Some((a, self.as_nanos()).cmp(&(b, other.as_nanos()))),
                _ => Some(number::compare(&self.as_number()?, &other.as_number()?)),
            },
        }
    }

    /// Whether it is MySQL's date `0000-00-00`, or the midnight of that date.
    pub fn is_zero_date(&self) -> bool {
        matches!(self, Self::Unparsed(text) if text.starts_with("0000-00-00")
            && text.bytes().all(|byte| b"0-:. T".contains(&byte)))
    }

    /// Whether it stands for text that has no Unicode: a dialect then gives it with `?` for what
    /// cannot be read, followed by U+FFFD and the stored bytes in hexadecimal.
    pub fn is_undecodable(&self) -> bool {
        let Self::Text(text) = self else { return false };
        text.rsplit_once(char::REPLACEMENT_CHARACTER).is_some_and(|(legible, digits)| {
            legible.contains('?') && !digits.is_empty() && hex::decode(digits).is_ok()
        })
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(flag) => Value::Boolean(flag),
            Self::Number(text) => Value::Number(text.into_owned().into()),
            Self::Float { value, single } => Value::Float { value, single },
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Date(days) => Value::Date(days),
            Self::Time(nanos) => Value::Time(nanos),
            Self::Timestamp { nanos, zoned } => Value::Timestamp { nanos, zoned },
            Self::Interval(interval) => Value::Interval(interval),
            Self::Uuid(bits) => Value::Uuid(bits),
            Self::Json(text) => Value::Json(text),
            Self::Unparsed(text) => Value::Unparsed(text.into_owned().into()),
        }
    }
}

/// Keeps the part of a text that `part` picks, without copying borrowed text.
pub(crate) fn narrow<'a>(text: Cow<'a, str>, part: impl Fn(&str) -> &str) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(text) => part(text).into(),
        Cow::Owned(text) => part(&text).to_owned().into(),
    }
}

pub(crate) fn is_finite(number: &str) -> bool {
    number.ends_with(|last: char| last.is_ascii_digit())
}

fn pad(mut number: String, decimals: u32) -> String {
    let present = number::decimals_of(&number);
    if present < decimals && is_finite(&number) {
        number.push_str(if present == 0 { "." } else { "" });
        number.extend(std::iter::repeat_n('0', (decimals - present) as usize));
    }
    number
}

fn float_text(value: f64, single: bool) -> String {
    if value == 0.0 || !value.is_finite() || (1e-7..1e21).contains(&value.abs()) {
        number::from_float(value, single)
    } else if single {
        format!("{:e}", value as f32)
    } else {
        format!("{value:e}")
    }
}

fn parse_boolean(text: &str) -> Option<Value<'static>> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match text {
        _ if is_among(["1", "t", "true", "y", "yes"]) => Some(Value::Boolean(true)),
        _ if is_among(["0", "f", "false", "n", "no"]) => Some(Value::Boolean(false)),
        _ => number::parse(text).map(|number| Value::Number(number.into_owned().into())),
    }
}

/// 32 hexadecimal digits in either case, with or without the usual hyphens and braces.
fn parse_uuid(text: &str) -> Option<u128> {
    let text = text.strip_prefix('{').map_or(Some(text), |rest| rest.strip_suffix('}'))?;
    let groups = text.split('-').map(str::len);
    let usual = groups.clone().eq([8, 4, 4, 4, 12]) || groups.eq([32]);
    let hex = text.replace('-', "");
    (usual && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| u128::from_str_radix(&hex, 16).ok())?
}
