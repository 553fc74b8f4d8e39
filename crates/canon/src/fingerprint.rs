//! A fast hash of rows, for checks in which no source hashes. It goes a column at a time: each
//! value is hashed with the state of its row as the seed.
//!
//! Invariant: two values move a state alike just when their canonical texts are equal, but for a
//! collision of 64 bits.

use rapidhash::v3::{DEFAULT_RAPID_SECRETS, RapidSecrets, rapidhash_v3_inline};

use crate::number::plain_decimal;
use crate::{Cell, Form, Kind, Reading, Value, Zone, calendar};

/// Adds the values of one column to the states of their rows.
#[derive(Debug, Clone, Copy)]
pub struct Fingerprint<'a> {
    reading: &'a Reading,
    plain: Plain,
    /// Its texts are parsed in the common form, and in no other way first.
    parses_texts: bool,
}

/// The cells that a reading leaves as they are, and that so need not become a [`Value`].
#[derive(Debug, Clone, Copy)]
enum Plain {
    Numbers { most_decimals: u32 },
    Floats,
    Texts,
    Moments,
    None,
}

#[derive(Clone, Copy)]
enum Tag {
    Null,
    Number,
    Float,
    Moment,
    Canonical,
}

impl<'a> Fingerprint<'a> {
    pub fn new(reading: &'a Reading) -> Self {
        let is_tidied = reading.trim || reading.fold_case || reading.unpad_at.is_some();
        let plain = match (reading.form, reading.ty.kind) {
            (Form::Number | Form::Boolean, _) => {
                Plain::Numbers { most_decimals: reading.round_to.unwrap_or(u32::MAX) }
            }
            (Form::Float { .. }, _) if !reading.to_single => Plain::Floats,
            (Form::Text, Kind::Text { padded: false, .. } | Kind::Other) if !is_tidied => {
                Plain::Texts
            }
            (Form::Date | Form::Timestamp, _) if reading.zone == Zone::UTC => Plain::Moments,
            _ => Plain::None,
        };
        Self { reading, plain, parses_texts: reading.parses_texts() }
    }

    #[inline(always)]
    pub fn add(&self, state: u64, cell: Cell<'_>) -> u64 {
        let quick = match (&cell, self.plain) {
            (Cell::Null, _) => Some(word(state, Tag::Null, 0, 0)),
            (Cell::Scaled(unscaled, scale @ 0..), Plain::Numbers { most_decimals })
                if *scale as u32 <= most_decimals =>
            {
                i64::try_from(*unscaled).ok().map(|digits| number(state, digits, *scale as u32))
            }
            (Cell::Float(value), Plain::Floats) => Some(float(state, *value)),
            (Cell::Text(text), Plain::Texts) if !text.is_empty() => {
                Some(seeded(text.as_bytes(), state))
            }
            (Cell::Text(text), Plain::Numbers { most_decimals }) if self.parses_texts => {
                let plain = plain_decimal(text.as_bytes());
                let plain = plain.filter(|(_, scale)| *scale <= most_decimals);
                plain.map(|(digits, scale)| number(state, digits, scale))
            }
            (Cell::Text(text), Plain::Moments) if self.parses_texts => {
                let stamp = calendar::parse_timestamp(text);
                stamp.and_then(|stamp| moment(state, self.reading.cut(stamp.nanos)))
            }
            (Cell::Timestamp(nanos), Plain::Moments) => moment(state, self.reading.cut(*nanos)),
            _ => None,
        };
        match quick {
            Some(state) => state,
            None => self.add_value(state, cell),
        }
    }

    fn add_value(&self, state: u64, cell: Cell<'_>) -> u64 {
        let reading = self.reading;
        let value = reading.reduce(reading.read(reading.ty.value(cell)));
        let short = match &value {
            Value::Null => Some(word(state, Tag::Null, 0, 0)),
            Value::Boolean(flag) => Some(number(state, (*flag).into(), 0)),
            Value::Number(text) => scaled(text).map(|(digits, scale)| number(state, digits, scale)),
            Value::Float { value, .. } => Some(float(state, *value)),
            Value::Text(text) => Some(seeded(text.as_bytes(), state)),
            Value::Date(_) | Value::Timestamp { .. } => {
                value.as_nanos().and_then(|nanos| moment(state, nanos))
            }
            _ => None,
        };
        short.unwrap_or_else(|| {
            let mut text = String::new();
            reading.write_reduced(value, &mut text);
            seeded(text.as_bytes(), word(state, Tag::Canonical, 0, 0))
        })
    }
}

/// It is the protected form of rapidhash, in which no input can wipe out the seed.
#[inline(always)]
fn seeded(bytes: &[u8], seed: u64) -> u64 {
    rapidhash_v3_inline::<true, false, true>(bytes, &RapidSecrets { seed, ..DEFAULT_RAPID_SECRETS })
}

/// The byte 0xFF is in no UTF-8, so these sixteen bytes are no text's.
#[inline(always)]
fn word(state: u64, tag: Tag, bits: u64, more: u32) -> u64 {
    let head = 0xFF | (tag as u64) << 8 | u64::from(more) << 32;
    seeded(&(u128::from(bits) << 64 | u128::from(head)).to_le_bytes(), state)
}

#[inline(always)]
fn number(state: u64, mut digits: i64, mut scale: u32) -> u64 {
    while scale > 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    word(state, Tag::Number, digits as u64, scale)
}

#[inline(always)]
fn float(state: u64, value: f64) -> u64 {
    let bits = if value.is_nan() { f64::NAN.abs() } else { value + 0.0 }.to_bits();
    word(state, Tag::Float, bits, 0)
}

#[inline(always)]
fn moment(state: u64, nanos: i128) -> Option<u64> {
    let high = i32::try_from(nanos >> 64).ok()?;
    Some(word(state, Tag::Moment, nanos as u64, high as u32))
}

/// The digits of a number's canonical text and how many are decimals, if 64 bits hold them.
fn scaled(number: &str) -> Option<(i64, u32)> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let sign = if whole.starts_with('-') { -1 } else { 1 };
    let push = |digits: i64, digit: u8| {
        digits.checked_mul(10)?.checked_add(sign * i64::from(char::from(digit).to_digit(10)?))
    };
    let digits = whole.trim_start_matches('-').bytes().chain(fraction.bytes()).try_fold(0, push)?;
    Some((digits, fraction.len() as u32))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::ColumnType;
    use crate::calendar::{DAY, SECOND};

    fn cells() -> Vec<Cell<'static>> {
        let texts = "| |a|A|a |0|-0|1|1.0|1.5|1.55|-0.5|10|true|NaN|inf|1e30|9223372036854775807|\
            -9223372036854775808|9223372036854775808|922337203685477580.70|1970-01-01|1970-01-02|\
            1970-01-02 00:00:00|1970-01-01 00:00:01.5|1969-12-31 23:59:59.5|00:00:01|0000-00-00|\
            infinity|61|{\"a\":1}|{\"a\": 1}|00000000000000000000000000000061";
        let whole = [0, 1, 10, 15, 150, 155, -5, i64::MAX.into(), i64::MIN.into(), 1 << 63];
        let numbers = whole.into_iter().chain([i128::from(i64::MAX) * 10]);
        let numbers = numbers.flat_map(|digits| [-1, 0, 1, 2].map(|at| Cell::Scaled(digits, at)));
        let floats = [0.0, -0.0, 1.0, 1.5, 0.1, 0.1_f32.into(), 1e30, f64::NAN, -f64::NAN];
        let moments = [0, 1, DAY, SECOND * 3 / 2, -SECOND / 2, 1 << 64, 1 << 70];
        (texts.split('|').map(|text| Cell::Text(text.into())).chain(numbers))
            .chain(floats.map(Cell::Float))
            .chain(moments.map(Cell::Timestamp))
            .chain([Cell::Null, Cell::Time(SECOND as i64), Cell::Bytes(b"a"), Cell::Bytes(b"\xff")])
            .collect()
    }

    fn variants(plain: Reading) -> [Reading; 7] {
        let is_time = matches!(plain.form, Form::Time | Form::Timestamp);
        let zone = Zone::Fixed(if plain.form == Form::Timestamp { 86_400 } else { 0 });
        [
            Reading { trim: true, fold_case: plain.form == Form::Text, ..plain.clone() },
            Reading { empty_is_null: true, ..plain.clone() },
            Reading { unpad_at: Some(2), ..plain.clone() },
            Reading { round_to: Some(1), cut_to: is_time.then_some(0), ..plain.clone() },
            Reading { to_single: true, ..plain.clone() },
            Reading { zone, ..plain.clone() },
            plain,
        ]
    }

    #[test]
    fn fingerprints_are_equal_just_when_canonical_texts_are() {
        let kinds = [
            Kind::Boolean,
            Kind::NUMERIC,
            Kind::DOUBLE,
            Kind::TEXT,
            Kind::Text { length: Some(2), padded: true },
            Kind::Binary { length: None },
            Kind::Date,
            Kind::Time { digits: None },
            Kind::Timestamp { digits: None, zoned: false },
            Kind::Uuid,
            Kind::Json,
        ];
        for form in kinds.map(Form::of) {
            let (mut texts, mut prints) = (HashMap::new(), HashMap::new());
            let plain = kinds.map(|kind| Reading::plain(ColumnType::new(kind, "t"), form));
            for reading in plain.into_iter().flat_map(variants) {
                for cell in cells() {
                    let text = reading.canonical(reading.ty.value(cell.clone()));
                    let print = Fingerprint::new(&reading).add(7, cell.clone());
                    let case = format!("{cell:?} under {reading:?}");
                    assert_eq!(*texts.entry(print).or_insert(text.clone()), text, "{case}");
                    assert_eq!(*prints.entry(text).or_insert(print), print, "{case}");
                }
            }
        }
    }
}
