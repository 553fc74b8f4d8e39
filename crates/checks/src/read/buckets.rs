//! Splits the rows of both sides into buckets by their key, and the buckets into ranges.
//!
//! Invariant: each key falls in exactly one bucket, and in the same one here as on a source.

use std::ops::RangeInclusive;

use concord_canon::calendar::DAY;
use concord_canon::{Cell, ColumnType, Form, Kind, Reading, Value, number};
use serde::{Deserialize, Serialize};

use super::Intervals;

/// The bucket of the keys that are NULL, or are not numbers or dates at all.
pub const NO_RANGE: i32 = -1;
/// The bits of a UUID after its prefix. The other 60 fit in any engine's integers.
const UUID_SUFFIX_BITS: u32 = 68;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Buckets {
    Ranges(Ranges),
    Intervals(Intervals),
    /// This many, by the digest of the key.
    Hashed(u64),
}

/// Equal ranges of the key's first column. The first and the last take in all beyond them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranges {
    pub field: usize,
    pub unit: Unit,
    /// The position of the first key of bucket 0.
    pub low: i64,
    pub width: u64,
    pub count: u64,
}

/// A column of the key whose values have positions: whole numbers, in an order that all sides share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyColumn {
    pub field: usize,
    pub unit: Unit,
}

/// What a key's position is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    Number,
    /// Days since 1970.
    Day,
    /// The first 60 bits.
    UuidPrefix,
}

/// The unit of work: the keys of a run of neighbouring buckets, both ends included. Where buckets
/// are hashed, it is a range of the key's hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyRange {
    pub first: i32,
    pub last: i32,
}

impl Buckets {
    /// The most parts that a finer scan splits a bucket into.
    pub const MAX_PARTS: u64 = 8;

    pub fn count(&self) -> u64 {
        match self {
            Self::Ranges(ranges) => ranges.count,
            Self::Intervals(intervals) => intervals.count(),
            Self::Hashed(count) => *count,
        }
    }

    pub fn ranges(&self) -> Option<&Ranges> {
        if let Self::Ranges(ranges) = self { Some(ranges) } else { None }
    }

    /// The columns whose positions tell a key's bucket, or narrow it down.
    pub fn columns(&self) -> Vec<KeyColumn> {
        match self {
            Self::Ranges(ranges) => vec![ranges.column()],
            Self::Intervals(intervals) => intervals.columns.clone(),
            Self::Hashed(_) => Vec::new(),
        }
    }

    /// Whether a key's bucket depends on its digest.
    pub fn use_key_digest(&self) -> bool {
        match self {
            Self::Ranges(_) => false,
            Self::Intervals(intervals) => intervals.by_digest,
            Self::Hashed(_) => true,
        }
    }

    /// Extends a range to where an index can end it.
    pub fn aligned(&self, range: KeyRange) -> KeyRange {
        let Self::Intervals(intervals) = self else { return range };
        let Ok(last) = u64::try_from(range.last) else { return range };
        let end = (last + 1).next_multiple_of(intervals.buckets_each);
        KeyRange { last: if end < self.count() { end as i32 - 1 } else { i32::MAX }, ..range }
    }

    /// How many equal parts each bucket can be split into.
    pub fn parts_each(&self) -> u64 {
        match self {
            Self::Ranges(ranges) => Self::MAX_PARTS.min(1 << ranges.width.trailing_zeros()),
            Self::Intervals(_) => Self::MAX_PARTS,
            Self::Hashed(_) => 1,
        }
    }

    /// Those parts, as buckets.
    pub fn in_parts(&self) -> Self {
        let parts = self.parts_each();
        let mut finer = self.clone();
        match &mut finer {
            Self::Ranges(ranges) => {
                ranges.width /= parts;
                ranges.count *= parts;
            }
            Self::Intervals(intervals) => intervals.buckets_each *= parts,
            Self::Hashed(_) => {}
        }
        finer
    }

    /// The least range of parts that covers a range of buckets.
    pub fn range_in_parts(&self, range: KeyRange) -> KeyRange {
        let parts = self.parts_each() as i32;
        let first = match self {
            _ if range.first == NO_RANGE => NO_RANGE,
            Self::Intervals(all) => (range.first - range.first % all.buckets_each as i32) * parts,
            _ => range.first * parts,
        };
        let last = match self.aligned(range).last {
            i32::MAX => i32::MAX,
            last => (last + 1) * parts - 1,
        };
        KeyRange { first, last }
    }

    /// The bucket that a part belongs to.
    pub fn enclosing(&self, part: i32) -> i32 {
        let parts = self.parts_each() as i32;
        match self {
            _ if part == NO_RANGE => NO_RANGE,
            Self::Intervals(intervals) => {
                let each = intervals.buckets_each as i32;
                part / (each * parts) * each + part % each
            }
            _ => part / parts,
        }
    }
}

impl Unit {
    /// The days from the year 1 to 9999, which every engine can spell.
    pub const DAYS: RangeInclusive<i128> = -719_162..=2_932_896;

    /// The least key at a position, as a column of type `ty` holds it.
    pub fn key_at(self, position: i128, ty: &ColumnType) -> Value<'static> {
        match (self.value_at(position), ty.kind) {
            (Value::Uuid(bits), Kind::Binary { .. }) => {
                Value::Bytes(bits.to_be_bytes().to_vec().into())
            }
            (value, _) => value,
        }
    }

    fn value_at(self, position: i128) -> Value<'static> {
        match self {
            Self::Number => Value::Number(position.to_string().into()),
            Self::Day => Value::Date(position as i64),
            Self::UuidPrefix => Value::Uuid((position as u128) << UUID_SUFFIX_BITS),
        }
    }
}

impl KeyRange {
    pub const ALL: Self = Self { first: NO_RANGE, last: i32::MAX };

    pub fn contains(self, bucket: i32) -> bool {
        (self.first..=self.last).contains(&bucket)
    }

    /// Its buckets, in order.
    pub fn buckets(self, all: &Buckets) -> impl Iterator<Item = i32> + use<> {
        self.first..=self.last.min(all.count() as i32 - 1)
    }

    /// Cuts it into at most this many ranges, with about as many buckets in each.
    pub fn split(self, all: &Buckets, pieces: u64) -> Vec<Self> {
        let start = self.first.max(0) as u64;
        let length = ((i64::from(self.last) + 1) as u64).min(all.count()).saturating_sub(start);
        let pieces = pieces.min(length);
        let cuts = (1..pieces).map(|piece| (start + piece * length / pieces) as i32);
        let firsts = [self.first].into_iter().chain(cuts.clone());
        let lasts = cuts.map(|cut| cut - 1).chain([self.last]);
        firsts.zip(lasts).map(|(first, last)| Self { first, last }).collect()
    }
}

impl Ranges {
    /// The bucket of the key at a [`position`].
    #[inline]
    pub fn bucket_at(&self, position: Option<i128>) -> i32 {
        let offset =
            |key: i128| key.saturating_sub(self.low.into()).clamp(0, u64::MAX.into()) as u64;
        position.map_or(NO_RANGE, |key| (offset(key) / self.width).min(self.count - 1) as i32)
    }

    pub fn column(&self) -> KeyColumn {
        KeyColumn { field: self.field, unit: self.unit }
    }

    /// Whether each bucket starts at a multiple of this.
    pub fn start_at_multiples_of(&self, grain: u64) -> bool {
        self.low.unsigned_abs().is_multiple_of(grain) && self.width.is_multiple_of(grain)
    }

    /// The position at which a bucket starts.
    pub fn start(&self, bucket: u64) -> i128 {
        i128::from(self.low) + i128::from(bucket) * i128::from(self.width)
    }

    /// The first key of a bucket.
    pub fn first_key(&self, bucket: u64) -> Value<'static> {
        self.unit.value_at(self.start(bucket))
    }

    /// The last key before a bucket.
    pub fn key_before(&self, bucket: u64) -> Value<'static> {
        match self.unit.value_at(self.start(bucket) - 1) {
            Value::Uuid(bits) => Value::Uuid(bits | ((1 << UUID_SUFFIX_BITS) - 1)),
            key => key,
        }
    }
}

/// A key that has been read in the common form, as a number or as days.
pub fn position(value: &Value<'_>) -> Option<i128> {
    match value {
        Value::Number(number) => match number.parse() {
            Ok(integer) => Some(integer),
            Err(_) if number.contains(['.', 'N']) => None,
            Err(_) => Some(if number.starts_with('-') { i128::MIN / 2 } else { i128::MAX / 2 }),
        },
        Value::Date(days) => Some((*days).into()),
        Value::Timestamp { nanos, .. } if nanos % DAY == 0 => Some(nanos / DAY),
        Value::Unparsed(text) if text == "infinity" => Some(i64::MAX.into()),
        Value::Unparsed(text) if text == "-infinity" => Some(i64::MIN.into()),
        _ => None,
    }
}

/// The prefix of a UUID, also of one that is held as 16 bytes.
pub fn uuid_prefix(value: &Value<'_>) -> Option<i128> {
    let bits = match value {
        Value::Uuid(bits) => *bits,
        Value::Bytes(bytes) => u128::from_be_bytes(bytes[..].try_into().ok()?),
        _ => return None,
    };
    Some((bits >> UUID_SUFFIX_BITS) as i128)
}

/// The position of a key as its side holds it, under the reading of a [`KeyColumn`].
#[inline(always)]
pub fn position_of(key: Cell<'_>, reading: &Reading) -> Option<i128> {
    match (key, reading.form) {
        (Cell::Scaled(integer, 0), Form::Number) => Some(integer),
        (Cell::Text(text), Form::Number)
            if reading.parses_texts()
                && let Some(integer) = number::plain_integer(text.as_bytes()) =>
        {
            Some(integer.into())
        }
        (key, Form::Uuid | Form::Binary) => uuid_prefix(&reading.read(reading.ty.value(key))),
        (key, _) => position(&reading.read(reading.ty.value(key))),
    }
}

/// Whether every value but NULL has a position, in a [`KeyColumn`] of this type.
pub fn only_null_is_odd(ty: &ColumnType) -> bool {
    matches!(ty.kind, Kind::Integer { .. } | Kind::Uuid | Kind::Binary { .. }) && !ty.loose
}
