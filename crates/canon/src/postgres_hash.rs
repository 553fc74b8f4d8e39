//! The digest that PostgreSQL makes of a row with its own 64-bit hashes, for the other side's rows.
//!
//! Those hashes are Bob Jenkins's lookup3 with a seed, as a little-endian server works it out. Each
//! value is hashed with the digest so far as the seed, and then so is whether it is NULL.
//!
//! Invariant: two rows have the same digest just when they have the same canonical text, but for a
//! collision of 63 bits.

use serde::{Deserialize, Serialize};

use crate::{Form, Kind, Reading, Value};

/// What a field is hashed as by an engine's own hash. It may be NULL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// It fits in a signed 64-bit integer.
    Integer,
    Boolean,
    Double,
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
            (Kind::Text { .. } | Kind::Other, Form::Text) if !reading.fold_case => Some(Self::Text),
            _ => None,
        };
        let first = step(readings.first()?)?;
        readings.iter().all(|reading| step(reading) == Some(first)).then_some(first)
    }
}

/// The digest of the values so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PostgresHash(u64);

/// What is hashed after each value.
#[derive(Clone, Copy)]
enum Tag {
    Value = 0,
    Null = 1,
    /// A value that the server's column could not hold, such as `1.5` among integers.
    Foreign = 2,
}

impl PostgresHash {
    pub const SEED: u64 = 7_046_029_254_386_353_131;
    pub const START: Self = Self(Self::SEED);

    /// Adds a value as its side holds it.
    #[inline]
    pub fn add_value(self, step: Step, reading: &Reading, value: Value<'_>) -> Self {
        let value = reading.reduce(reading.read(value));
        let seed = self.0;
        let hashed = match (step, &value) {
            (Step::Text, Value::Null) => return Self::tagged(bytes(b"", seed), Tag::Null),
            (_, Value::Null) => return Self::tagged(seed, Tag::Null),
            (Step::Integer | Step::Boolean, Value::Boolean(flag)) => Some(seed ^ u64::from(*flag)),
            (Step::Integer | Step::Boolean, Value::Number(number)) => {
                number.parse::<i64>().ok().map(|integer| seed ^ integer as u64)
            }
            (Step::Double, Value::Float { value, .. }) => Some(double(*value, seed)),
            (Step::Text, Value::Text(text)) => Some(bytes(text.as_bytes(), seed)),
            _ => None,
        };
        if let Some(hashed) = hashed {
            return Self::tagged(hashed, Tag::Value);
        }
        let mut text = String::new();
        reading.write_reduced(value, &mut text);
        Self::tagged(bytes(text.as_bytes(), seed), Tag::Foreign)
    }

    /// Adds the text of [`Step::Printed`].
    pub fn add_printed(self, text: &str) -> Self {
        Self(bytes(text.as_bytes(), self.0))
    }

    /// It is positive as a `bigint`.
    pub fn finish(self) -> u64 {
        self.0 & i64::MAX as u64
    }

    /// `hashint4extended`.
    #[inline]
    fn tagged(seed: u64, tag: Tag) -> Self {
        Self(State::new(size_of::<u32>(), seed).add([tag as u32, 0, 0]).finish())
    }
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
        assert_eq!(
            PostgresHash::tagged(-7_i64 as u64, Tag::Null).0 as i64,
            -7_474_253_914_743_946_148
        );
        assert_eq!(bytes(text.as_bytes(), 7) as i64, -1_882_097_708_567_145_722);
        assert_eq!(double(0.1, 7), 5_633_642_110_734_346_436);
        assert_eq!(double(-0.0, 7), 7);
        assert_eq!(double(-f64::NAN, 7), 4_630_774_196_508_139_456);
    }
}
