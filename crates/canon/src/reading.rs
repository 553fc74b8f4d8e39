//! Brings one side's values to the form that a pair of columns is compared in, and writes their
//! canonical text.
//!
//! Invariant: two values have the same canonical text only if they are equal. NULL is the empty
//! text, and a text with `|` in it is always inside double quotes, so that joined texts can be
//! told apart again.

use std::borrow::Cow;
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::calendar::{self, DAY, SECOND};
use crate::point::Point;
use crate::value::narrow;
use crate::{Collection, ColumnType, Form, Interval, Kind, Quirk, Value, Zone, number};

/// How one side's column becomes canonical text.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reading {
    pub ty: ColumnType,
    pub form: Form,
    /// The zone in which wall-clock times are read.
    pub zone: Zone,
    /// The partner is `CHAR` of this length, so text of just this length loses its padding.
    pub unpad_at: Option<u32>,
    /// The partner is `BIT` of this width, so text of just so many 0s and 1s is its bits.
    pub bits: Option<u8>,
    pub trim: bool,
    pub fold_case: bool,
    pub empty_is_null: bool,
    /// MySQL's `0000-00-00` is taken for NULL.
    pub zero_date_is_null: bool,
    /// Numbers are rounded to this many decimals, half away from zero.
    pub round_to: Option<u32>,
    /// Times are cut to this many fraction digits.
    pub cut_to: Option<u8>,
    /// Doubles are rounded to the 24 bits of a single-precision float.
    pub to_single: bool,
    /// How the members are read, in the form of a list or a map.
    pub collection: Option<Box<Collection>>,
}

/// A float is written as the integers `e` and `x * 2^(53 - e)`, where `e` is
/// `floor(log2(abs(x)) + BIAS)`. Engines agree on this arithmetic where they do not on printing.
/// The bias keeps `e` from hanging on the last bit of a logarithm at powers of two.
pub const FLOAT_EXPONENT_BIAS: f64 = 0.3;

impl Reading {
    /// A reading that ignores representation and nothing else.
    pub fn plain(ty: ColumnType, form: Form) -> Self {
        Self {
            ty,
            form,
            zone: Zone::UTC,
            unpad_at: None,
            bits: None,
            trim: false,
            fold_case: false,
            empty_is_null: false,
            zero_date_is_null: false,
            round_to: None,
            cut_to: None,
            to_single: false,
            collection: None,
        }
    }

    /// The plain reading of a type in its own form.
    pub fn own(ty: ColumnType) -> Self {
        let form = Form::of(ty.kind);
        Self::plain(ty, form)
    }

    /// The same reading, but that text keeps its case and spaces, nothing becomes NULL, and the
    /// members of a collection keep all their digits.
    pub fn without_leniency(&self) -> Self {
        let member = |member: &Self| Self {
            round_to: None,
            cut_to: None,
            to_single: false,
            ..member.without_leniency()
        };
        let mut plain = self.clone();
        plain.trim = false;
        plain.fold_case = false;
        plain.empty_is_null = false;
        plain.zero_date_is_null = false;
        if let Some(collection) = &mut plain.collection {
            collection.members = collection.members.map(member);
        }
        plain
    }

    /// Whether it reads a collection that one side spells as the empty text when it is empty.
    pub fn has_empty_text(&self) -> bool {
        self.collection.as_ref().is_some_and(|collection| collection.has_empty_text)
    }

    /// Whether a cell of text that spells a value of the common form is read as just that value.
    #[inline]
    pub fn parses_texts(&self) -> bool {
        matches!(self.ty.kind, Kind::Text { .. }) && self.bits.is_none()
    }

    /// The value in the common form, at full precision.
    pub fn read<'a>(&self, value: Value<'a>) -> Value<'a> {
        let value = self.convert(value);
        let Some(nanos) = self.wall_clock(&value) else { return value };
        match self.zone.offset_of(nanos.div_euclid(SECOND) as i64) {
            Some(offset) => {
                Value::Timestamp { nanos: nanos - i128::from(offset) * SECOND, zoned: true }
            }
            // A skipped hour has no instant of its own, and must not take another's.
            None => {
                let local = calendar::format_timestamp(self.cut(nanos));
                Value::Unparsed(format!("{local} {}", self.zone).into())
            }
        }
    }

    /// As [`Self::read`], with both readings of an hour in which the clocks changed.
    pub(crate) fn read_every_way<'a>(&self, value: Value<'a>) -> Vec<Value<'a>> {
        let value = self.convert(value);
        let Some(nanos) = self.wall_clock(&value) else { return vec![value] };
        let offsets = self.zone.readings_of(nanos.div_euclid(SECOND) as i64).into_iter();
        let instants = offsets.map(|offset| nanos - i128::from(offset) * SECOND);
        instants.map(|nanos| Value::Timestamp { nanos, zoned: true }).collect()
    }

    fn wall_clock(&self, value: &Value<'_>) -> Option<i128> {
        match *value {
            Value::Timestamp { nanos, zoned: false } if self.zone != Zone::UTC => Some(nanos),
            _ => None,
        }
    }

    fn convert<'a>(&self, value: Value<'a>) -> Value<'a> {
        match (value, self.form) {
            (Value::Null, _) => Value::Null,
            (Value::Text(text), _) => self.convert_text(text),
            (Value::Bytes(bytes), _) if bytes.is_empty() && self.empty_is_null => Value::Null,
            (Value::Bytes(bytes), Form::Uuid) if bytes.len() == 16 => {
                Value::Uuid(bytes.iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte)))
            }
            (Value::Bytes(bytes), Form::Point) if let Some(point) = Point::from_bytes(&bytes) => {
                Value::Json(point.to_string())
            }
            (Value::Time(nanos), Form::Interval { .. }) => self
                .convert(Value::Interval(Interval { nanos: nanos.into(), ..Interval::default() })),
            (Value::Interval(interval), Form::Interval { keeps_days }) => {
                Value::Interval(if keeps_days { interval } else { interval.in_whole_days() })
            }
            // What its own type could not read may yet be a time.
            (Value::Unparsed(text), Form::Date | Form::Time | Form::Timestamp) => {
                self.convert_parsed(Value::parse(text, self.form.kind()))
            }
            (Value::Date(days), Form::Timestamp) => {
                Value::Timestamp { nanos: i128::from(days) * DAY, zoned: false }
            }
            (Value::Timestamp { nanos, .. }, Form::Date) if nanos % DAY == 0 => {
                Value::Date((nanos / DAY) as i64)
            }
            (value @ Value::Float { .. }, Form::Number | Form::Boolean) => {
                Value::Number(value.as_number().unwrap_or_default().into_owned().into())
            }
            (Value::Bytes(bytes), Form::Text) => match String::from_utf8(bytes.into_owned()) {
                Ok(text) => self.convert_text(text.into()),
                Err(invalid) => Value::Bytes(invalid.into_bytes().into()),
            },
            (value @ (Value::Boolean(_) | Value::Number(_)), Form::Number | Form::Boolean)
            | (value @ Value::Float { .. }, Form::Float { .. })
            | (value @ (Value::Date(_) | Value::Timestamp { .. }), Form::Date | Form::Timestamp)
            | (value @ Value::Time(_), Form::Time)
            | (value @ Value::Uuid(_), Form::Uuid)
            | (value @ Value::Json(_), Form::Json | Form::Point | Form::List | Form::Map)
            | (value @ Value::Bytes(_), _) => value,
            (value, _) => self.convert_text(value.text().unwrap_or_default().into_owned().into()),
        }
    }

    fn convert_text<'a>(&self, mut text: Cow<'a, str>) -> Value<'a> {
        if self.unpad_at.is_some_and(|length| text.chars().count() == length as usize) {
            text = narrow(text, |text| text.trim_end_matches(' '));
        }
        if self.trim {
            text = narrow(text, |text| text.trim_matches(' '));
        }
        if self.empty_is_null && text.is_empty() {
            return Value::Null;
        }
        match self.form {
            Form::Text if self.fold_case => Value::Text(fold_case(&text).into()),
            Form::Text => Value::Text(text),
            Form::Binary if self.ty.is_untyped() => match exported_bytes(&text) {
                Some(bytes) => self.convert(Value::Bytes(bytes.into())),
                None => Value::parse(text, self.form.kind()),
            },
            _ if let Some(collection) = &self.collection => collection.read(self, text),
            Form::Interval { .. } => match Interval::parse(&text) {
                Some(interval) => self.convert(Value::Interval(interval)),
                None => Value::Unparsed(text),
            },
            Form::Point => match Point::parse(&text) {
                Some(point) => Value::Json(point.to_string()),
                None => Value::Unparsed(text),
            },
            Form::Time if let Some(nanos) = calendar::parse_zoned_time(&text) => Value::Time(nanos),
            Form::Number if let Some(width) = self.bits => self.convert_bits(text, width),
            form => self.convert_parsed(Value::parse(text, form.kind())),
        }
    }

    fn convert_bits<'a>(&self, text: Cow<'a, str>, width: u8) -> Value<'a> {
        let fits =
            text.len() == usize::from(width) && text.bytes().all(|digit| b"01".contains(&digit));
        match u64::from_str_radix(&text, 2) {
            Ok(number) if fits => Value::Number(number.to_string().into()),
            // It is a string of bits too, and no number.
            _ if self.ty.quirk == Some(Quirk::BitString) => {
                Value::Unparsed(format!("B'{text}'").into())
            }
            _ => Value::parse(text, Kind::NUMERIC),
        }
    }

    fn convert_parsed<'a>(&self, value: Value<'a>) -> Value<'a> {
        match (value, self.form) {
            (value, Form::Date | Form::Timestamp)
                if self.zero_date_is_null && value.is_zero_date() =>
            {
                Value::Null
            }
            (Value::Unparsed(text), Form::Date | Form::Time | Form::Timestamp) => {
                Value::Unparsed(self.tidy_invalid_time(text))
            }
            (value, _) => value,
        }
    }

    /// Spells MySQL's invalid dates, such as `0000-00-00`, as a valid one would be.
    fn tidy_invalid_time<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        let Some((date, rest)) = text.split_at_checked(10) else { return text };
        let shape = date.bytes().map(|byte| if byte.is_ascii_digit() { b'9' } else { byte });
        let clock = match rest.strip_prefix(' ') {
            Some(clock) => calendar::parse_time(clock),
            None => rest.is_empty().then_some(0),
        };
        match clock {
            Some(nanos) if shape.eq(*b"9999-99-99") && (nanos > 0 || self.form != Form::Date) => {
                format!("{date} {}", calendar::format_time(self.cut(nanos.into()) as i64)).into()
            }
            _ => text,
        }
    }

    /// Drops the precision that the rule ignores from a value in the common form.
    pub fn reduce<'a>(&self, value: Value<'a>) -> Value<'a> {
        match (value, self.round_to) {
            (Value::Number(text), Some(decimals)) => Value::Number(number::round(text, decimals)),
            (Value::Float { value, .. }, _) if self.to_single => {
                Value::Float { value: round_to_single(value), single: false }
            }
            (Value::Time(nanos), _) => {
                Value::Time(nanos.signum() * self.cut(nanos.abs().into()) as i64)
            }
            (Value::Interval(interval), _) => {
                let nanos = interval.nanos.signum() * self.cut(interval.nanos.abs());
                Value::Interval(Interval { nanos, ..interval })
            }
            (Value::Timestamp { nanos, zoned }, _) => {
                Value::Timestamp { nanos: self.cut(nanos), zoned }
            }
            (value, _) => value,
        }
    }

    #[inline]
    pub(crate) fn cut(&self, nanos: i128) -> i128 {
        self.cut_to.map_or(nanos, |digits| nanos - nanos.rem_euclid(calendar::tick(digits)))
    }

    /// Appends the canonical text of one of this side's values.
    pub fn write(&self, value: Value<'_>, out: &mut String) {
        self.write_read(self.read(value), out);
    }

    pub fn canonical(&self, value: Value<'_>) -> String {
        let mut text = String::new();
        self.write(value, &mut text);
        text
    }

    /// As [`Self::write`], for a value that [`Self::read`] returned.
    pub(crate) fn write_read(&self, value: Value<'_>, out: &mut String) {
        self.write_reduced(self.reduce(value), out);
    }

    pub(crate) fn write_reduced(&self, value: Value<'_>, out: &mut String) {
        match value {
            Value::Null => {}
            Value::Boolean(flag) => out.push(if flag { '1' } else { '0' }),
            Value::Number(text) => out.push_str(&text),
            Value::Float { value, .. } => write_float(value, out),
            Value::Text(text) => write_quoted(&text, out),
            Value::Json(text) => write_quoted(&text, out),
            Value::Bytes(bytes) if self.form == Form::Binary => {
                write_quoted(&hex::encode(bytes), out);
            }
            // Bytes in another form keep a spelling that no text has.
            Value::Bytes(bytes) => {
                let _ = write!(out, "\"{}\"x", hex::encode(bytes));
            }
            Value::Uuid(bits) => {
                let _ = write!(out, "{bits:032x}");
            }
            Value::Unparsed(text) => {
                // Bare text is safe where canonical text parses: this text does not.
                let bare = !matches!(self.form, Form::Float { .. })
                    && !self.form.is_quoted()
                    && !text.is_empty()
                    && !text.contains(['"', '|']);
                if bare { out.push_str(&text) } else { write_quoted(&text, out) }
            }
            value => out.push_str(&value.text().unwrap_or_default()),
        }
    }
}

pub(crate) fn fold_case(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_uppercase() } else { text.to_lowercase().to_uppercase() }
}

/// Bytes as databases export them to text files: `\x0a1b` or `0x0A1B`.
fn exported_bytes(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.strip_prefix("\\x").or_else(|| text.strip_prefix("0x"))?).ok()
}

/// Veltkamp's splitting, which any engine can repeat with three operations on doubles.
fn round_to_single(value: f64) -> f64 {
    if !(1e-37..1e38).contains(&value.abs()) {
        return value;
    }
    let scaled = value * 536_870_913.0;
    scaled - (scaled - value)
}

fn write_quoted(text: &str, out: &mut String) {
    out.push('"');
    for (index, part) in text.split('"').enumerate() {
        out.push_str(if index > 0 { "\"\"" } else { "" });
        out.push_str(part);
    }
    out.push('"');
}

fn write_float(value: f64, out: &mut String) {
    if value == 0.0 || !value.is_finite() {
        return out.push_str(&number::from_float(value, false));
    }
    // The factor that makes an integer of the tiniest values is too large for a double.
    let tiny = value.abs() < 1e-280;
    let value = if tiny { value * 2_f64.powi(200) } else { value };
    let exponent = (value.abs().ln() * std::f64::consts::LOG2_E + FLOAT_EXPONENT_BIAS).floor();
    let factor = f64::from_bits(((1023.0 + 53.0 - exponent) as u64) << 52);
    out.push_str(itoa::Buffer::new().format(exponent as i64));
    out.push(if tiny { 't' } else { 'p' });
    out.push_str(itoa::Buffer::new().format((value * factor) as i64));
}
