//! The digest that PostgreSQL makes of a row with its own 64-bit hashes, for the other side's rows.
//!
//! Those hashes are Bob Jenkins's lookup3 with a seed, as a little-endian server works it out. Each
//! field is hashed under a seed of its own. The hashes are joined by XOR, and that is hashed once
//! more, so that values which change places between rows do not cancel in a sum.
//!
//! Invariant: two rows have the same digest just when they have the same canonical text, but for a
//! collision of 63 bits.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::calendar::DAY;
use crate::{Form, Kind, Reading, Value, Zone};

/// PostgreSQL counts from 2000-01-01, which is this many days after 1970.
const EPOCH_DAYS: i64 = 10_957;
/// The days of the years 1 to 9999. Any other is hashed as its text.
const USUAL_DAYS: Range<i64> = -719_162..2_932_897;

/// What a field is hashed as by an engine's own hash. It may be NULL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// It fits in a signed 64-bit integer.
    Integer,
    Boolean,
    Double,
    /// It has a declared precision, and so is never infinite.
    Decimal,
    Date,
    /// In microseconds.
    Timestamp,
    Uuid,
    Text,
    /// The joined canonical texts of all the other fields, which is never NULL.
    Printed,
}

impl Step {
    /// The step that serves all the readings of a field. With `None`, its canonical text is hashed.
    pub fn serving(readings: &[Reading]) -> Option<Self> {
        let step = |reading: &Reading| match (reading.ty.kind, reading.form) {
            _ if reading.ty.loose => None,
            (Kind::Integer { bits, signed }, Form::Number) if signed || bits < 64 => {
                Some(Self::Integer)
            }
            (Kind::Boolean, Form::Boolean) => Some(Self::Boolean),
            (Kind::Float { .. }, Form::Float { .. }) if !reading.to_single => Some(Self::Double),
            (Kind::Decimal { precision: Some(_), scale: Some(scale) }, Form::Number) => {
                reading.round_to.is_none_or(|kept| kept >= scale).then_some(Self::Decimal)
            }
            (Kind::Date, Form::Date) => Some(Self::Date),
            (Kind::Timestamp { digits: Some(digits), .. }, Form::Timestamp) => {
                let is_whole = reading.cut_to.is_none_or(|kept| kept >= digits);
                (is_whole && reading.zone == Zone::UTC).then_some(Self::Timestamp)
            }
            (Kind::Uuid, Form::Uuid) => Some(Self::Uuid),
            (Kind::Text { .. } | Kind::Other, Form::Text) if !reading.fold_case => Some(Self::Text),
            _ => None,
        };
        let first = step(readings.first()?)?;
        readings.iter().all(|reading| step(reading) == Some(first)).then_some(first)
    }
}

/// Hashes the values of one field.
#[derive(Debug, Clone, Copy)]
pub struct PostgresHash {
    /// What is hashed for a whole number, which is itself the seed: only that takes 64 bits.
    pub number: i32,
    /// For all other values.
    pub seed: u64,
    /// Stands for NULL.
    pub null: u64,
}

impl PostgresHash {
    /// Marks the hash of a value that is taken as its text, such as `infinity`, or `1.5` among
    /// integers. It is no sign of a decimal, and no field's number.
    pub const AS_TEXT: i32 = 2;

    /// For the field at this place among those that are hashed.
    pub fn nth(place: usize) -> Self {
        let number = Self::AS_TEXT + 1 + place as i32;
        let constant = |name: &[u8]| bytes(name, number as u64) >> 1;
        Self { number, seed: constant(b"seed"), null: constant(b"null") }
    }

    /// The hash of a value as its side holds it.
    #[inline]
    pub fn of_value(self, step: Step, reading: &Reading, value: Value<'_>) -> u64 {
        let value = reading.reduce(reading.read(value));
        let whole = |whole: i64| integer(self.number, whole as u64);
        let hashed = match (step, &value) {
            (_, Value::Null) => Some(self.null),
            (Step::Integer | Step::Boolean, Value::Boolean(flag)) => Some(whole((*flag).into())),
            (Step::Integer | Step::Boolean, Value::Number(number)) => {
                number.parse().ok().map(whole)
            }
            (Step::Double, Value::Float { value, .. }) => Some(double(*value, self.seed)),
            (Step::Decimal, Value::Number(number)) => decimal(number, self.seed),
            (Step::Decimal, Value::Boolean(flag)) => {
                decimal(if *flag { "1" } else { "0" }, self.seed)
            }
            (Step::Date, Value::Date(days)) if USUAL_DAYS.contains(days) => {
                Some(whole(days - EPOCH_DAYS))
            }
            (Step::Timestamp, Value::Timestamp { nanos, .. }) => timestamp(*nanos, self.seed),
            (Step::Uuid, Value::Uuid(bits)) => Some(bytes(&bits.to_be_bytes(), self.seed)),
            (Step::Text, Value::Text(text)) => Some(self.of_text(text)),
            _ => None,
        };
        hashed.unwrap_or_else(|| {
            let mut text = String::new();
            reading.write_reduced(value, &mut text);
            integer(Self::AS_TEXT, self.of_text(&text))
        })
    }

    /// The hash of a text, such as that of [`Step::Printed`].
    pub fn of_text(self, text: &str) -> u64 {
        bytes(text.as_bytes(), self.seed)
    }

    /// The digest of a row, from the XOR of its fields' hashes. It is positive as a `bigint`.
    pub fn of_row(fields: u64) -> u64 {
        integer(0, fields) & i64::MAX as u64
    }
}

/// `hashint4extended`.
#[inline]
fn integer(value: i32, seed: u64) -> u64 {
    State::new(size_of::<i32>(), seed).add([value as u32, 0, 0]).finish()
}

/// `hash_numeric_extended` of a number's canonical text, and then the sign that it leaves out. It
/// takes the digits in groups of four from the point on, without groups of 0 at either end.
fn decimal(number: &str, seed: u64) -> Option<u64> {
    if number == "NaN" {
        return Some(integer(1, seed));
    }
    let (sign, digits) = number.strip_prefix('-').map_or((1, number), |digits| (-1, digits));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let group = |digits: &[u8]| {
        let add = |high: u16, digit: &u8| {
            digit.is_ascii_digit().then(|| high * 10 + u16::from(digit - b'0'))
        };
        digits.iter().try_fold(0, add)
    };
    let mut groups = Vec::with_capacity(digits.len() / 4 + 2);
    for digits in whole.as_bytes().rchunks(4).rev() {
        groups.push(group(digits)?.to_le_bytes());
    }
    let whole_groups = groups.len() as i64;
    for digits in fraction.as_bytes().chunks(4) {
        groups.push((group(digits)? * 10_u16.pow(4 - digits.len() as u32)).to_le_bytes());
    }
    let counts = |group: &[u8; 2]| *group != [0; 2];
    let Some((first, last)) = groups.iter().position(counts).zip(groups.iter().rposition(counts))
    else {
        return Some(integer(0, seed.wrapping_sub(1)));
    };
    let weight = whole_groups - 1 - first as i64;
    Some(integer(sign, bytes(groups[first..=last].as_flattened(), seed) ^ weight as u64))
}

/// `hash_array_extended` of an array of just the bytes that `timestamp_send` gives.
#[inline]
fn timestamp(nanos: i128, seed: u64) -> Option<u64> {
    let usual = i128::from(USUAL_DAYS.start) * DAY..i128::from(USUAL_DAYS.end) * DAY;
    let since_epoch =
        Some(nanos).filter(|nanos| usual.contains(nanos))? - i128::from(EPOCH_DAYS) * DAY;
    let micros = since_epoch / 1000;
    (micros * 1000 == since_epoch)
        .then(|| bytes(&(micros as i64).to_be_bytes(), seed).wrapping_add(31))
}

/// `hashfloat8extended`. Both zeros leave the seed as it is, and all NaNs are one.
#[inline]
fn double(value: f64, seed: u64) -> u64 {
    const NAN_BITS: u64 = 0x7FF8 << 48;
    match value {
        0.0 => seed,
        _ => bytes(&if value.is_nan() { NAN_BITS } else { value.to_bits() }.to_le_bytes(), seed),
    }
}

/// `hashtextextended`, under the collation "C".
#[inline]
fn bytes(bytes: &[u8], seed: u64) -> u64 {
    let words = |block: &[u8; 12]| -> [u32; 3] {
        std::array::from_fn(|at| u32::from_le_bytes(block.as_chunks().0[at]))
    };
    let (blocks, rest) = bytes.as_chunks();
    let start = State::new(bytes.len(), seed);
    let state = blocks.iter().fold(start, |state, block| state.add(words(block)).mix());
    let mut last = [0; 12];
    last[..rest.len()].copy_from_slice(rest);
    // The lowest byte of the third word is left free.
    let [a, b, c] = words(&last);
    state.add([a, b, c << 8]).finish()
}

#[derive(Clone, Copy)]
struct State([u32; 3]);

impl State {
    #[inline(always)]
    fn new(length: usize, seed: u64) -> Self {
        let state = Self([(0x9E37_79B9_u32 + 3_923_095).wrapping_add(length as u32); 3]);
        if seed == 0 { state } else { state.add([(seed >> 32) as u32, seed as u32, 0]).mix() }
    }

    #[inline(always)]
    fn add(self, words: [u32; 3]) -> Self {
        Self(std::array::from_fn(|at| self.0[at].wrapping_add(words[at])))
    }

    /// Each round stirs one word with the word before it, and moves on to the next.
    #[inline(always)]
    fn mix(self) -> Self {
        let round = |[this, next, before]: [u32; 3], bits| {
            [next, before.wrapping_add(next), this.wrapping_sub(before) ^ before.rotate_left(bits)]
        };
        Self([4, 6, 8, 16, 19, 4].into_iter().fold(self.0, round))
    }

    #[inline(always)]
    fn finish(self) -> u64 {
        let round = |[this, next, before]: [u32; 3], bits| {
            [next, before, (this ^ before).wrapping_sub(before.rotate_left(bits))]
        };
        let [a, b, c] = self.0;
        let [_, b, c] = [14, 11, 25, 16, 4, 14, 24].into_iter().fold([c, a, b], round);
        u64::from(b) << 32 | u64::from(c)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hashes_are_those_that_a_server_gave() {
        let text = "a\"|\\b è雪😀 0123456789";
        assert_eq!(integer(1, -7_i64 as u64) as i64, -7_474_253_914_743_946_148);
        assert_eq!(bytes(text.as_bytes(), 7) as i64, -1_882_097_708_567_145_722);
        assert_eq!(double(0.1, 7), 5_633_642_110_734_346_436);
        assert_eq!(double(-0.0, 7), 7);
        assert_eq!(double(-f64::NAN, 7), 4_630_774_196_508_139_456);
    }
}
