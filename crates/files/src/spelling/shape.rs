//! The shapes of cells, such as "five digits, a point and two digits". Cells of one shape need to be
//! parsed only once for a tally.
//!
//! Each function takes the first bytes of a text that has no backslash, and its length.
//! The bytes may go on past the text's end. `None` leaves the text to the parser.
//!
//! Invariant: texts have the same shape only if [`super::Tally::add`] counts them alike.

use std::hint::select_unpredictable;
use std::sync::LazyLock;

use super::date::{MONTHS, WEEKDAYS};
use crate::vector::{Vector, padded};

/// Enough for a UUID, in whole vectors.
pub type Head = [u8; 3 * Vector::BYTES];

/// It is never 0, and less than [`LIMIT`]. That of a number is made of its lengths.
pub type Shape = u32;

pub const LIMIT: Shape = 1 << 24;
pub const EMPTY: Shape = 1 << 20;
/// No number, date, boolean or bytes.
const WORDS: Shape = EMPTY + 1;
const BOOLEAN: Shape = EMPTY + 2;
/// JSON has this word for NULL.
const NULL_WORD: Shape = EMPTY + 3;
const DATE: Shape = EMPTY + 4;
const TIMESTAMP: Shape = EMPTY + 5;
const ZONED_TIMESTAMP: Shape = EMPTY + 6;

const MAX_NUMBER_BYTES: usize = 2 * Vector::BYTES;

/// The first three letters of all that may be more than words, among a few others.
pub struct Prefixes(Box<[bool; 1 << Self::BITS]>);

pub static PREFIXES: LazyLock<Prefixes> = LazyLock::new(|| {
    let mut table = Box::new([false; 1 << Prefixes::BITS]);
    let names = MONTHS.iter().chain(&WEEKDAYS).flat_map(|names| names.split(' '));
    for word in names.chain(["true", "false", "null"]) {
        table[Prefixes::index(padded(word.as_bytes(), 0))] = true;
    }
    // Python's bytes.
    for third in 0..=u8::MAX {
        table[Prefixes::index([b'b', b'\'', third, 0])] = true;
        table[Prefixes::index([b'b', b'"', third, 0])] = true;
    }
    Prefixes(table)
});

impl Prefixes {
    const BITS: u32 = 15;

    /// Is the same for three letters in either case.
    #[inline(always)]
    fn index(bytes: [u8; 4]) -> usize {
        ((u32::from_le_bytes(bytes) & 0x1F_1F1F).wrapping_mul(0x9E37_79B1) >> (32 - Self::BITS))
            as usize
    }

    /// Of a text that starts with a letter, and so is no number.
    #[inline(always)]
    pub fn words(&self, head: &Head) -> Option<Shape> {
        let start = padded(head, 0);
        let is_ascii = u32::from_le_bytes(start) & 0x80_8080 == 0;
        let is_words = start[0].is_ascii_alphabetic() & is_ascii & !self.0[Self::index(start)];
        select_unpredictable(is_words, Some(WORDS), None)
    }

    /// Of any text that has a shape.
    #[inline(always)]
    pub fn any(&self, head: &Head, length: usize) -> Option<Shape> {
        if head[0].is_ascii_alphabetic() {
            return self.words(head).or_else(|| literal(head, length));
        }
        number(head, length)
            .or_else(|| date(head, length))
            .or_else(|| timestamp(head, length))
            .or_else(|| hexadecimal_id(head.get(..length)?))
    }
}

/// Of `true`, `false` and `null`. The first two may be in any case.
#[inline(always)]
pub fn literal(head: &Head, length: usize) -> Option<Shape> {
    let word = u32::from_le_bytes(padded(head, 0));
    // This bit makes a letter lower case.
    let is = |wanted: &[u8; 4]| word | 0x2020_2020 == u32::from_le_bytes(*wanted);
    let is_true = (length == 4) & is(b"true");
    let is_false = (length == 5) & is(b"fals") & (head[4] | 0x20 == b'e');
    let is_null = (length == 4) & (word == u32::from_le_bytes(*b"null"));
    let shape = select_unpredictable(is_null, Some(NULL_WORD), None);
    select_unpredictable(is_true | is_false, Some(BOOLEAN), shape)
}

/// Of the most usual numbers: short, with no sign, no 0 in front, and no other mark than a point.
#[inline(always)]
pub fn short_number(head: &Head, length: usize) -> Option<Shape> {
    // No text has the byte 0xFF, so no number goes on at the last place or starts with a point.
    let bytes = Vector::load(head, 0);
    let others = !bytes.within(*b"100000000000000\xFF", *b"999999999999999\xFF");
    let points = bytes.equal_to_each(*b"\xFF..............\xFF");
    let first_other = others & others.wrapping_neg();
    let end = (others ^ (first_other & points)).trailing_zeros();
    (end as usize == length).then_some(end | others.trailing_zeros() << 6)
}

/// Of digits with a minus or none, and one point or comma or none.
#[inline(always)]
pub fn number(head: &Head, length: usize) -> Option<Shape> {
    if length > MAX_NUMBER_BYTES {
        return None;
    }
    let [front, back] = [0, Vector::BYTES].map(|at| Vector::load(head, at));
    let within = (1_u64 << length) - 1;
    let others = !u64::from(front.digits() | back.digits() << Vector::BYTES) & within;
    let zeros = u64::from(front.equal_to(b'0') | back.equal_to(b'0') << Vector::BYTES);
    let minus = u64::from(head[0] == b'-');
    let marks = others & !minus;
    let mark_at = (marks | 1 << length).trailing_zeros();
    let mark = if marks == 0 { b'.' } else { head[mark_at as usize] };
    let leading_zeros = ((zeros | others) & within).trailing_ones();
    let flags = (minus as u32) << 1 | u32::from(mark == b',');
    (marks & marks.wrapping_sub(1) == 0 && matches!(mark, b'.' | b','))
        .then_some(length as u32 | mark_at << 6 | leading_zeros << 12 | flags << 18)
}

/// Of a valid date in the standard spelling.
#[inline(always)]
pub fn date(head: &Head, length: usize) -> Option<Shape> {
    ((length == 10) & (up_to_minutes(head) & 0x3FF == 0x3FF) & is_in_calendar(head)).then_some(DATE)
}

/// Of a valid timestamp in the standard spelling, with no more than microseconds.
#[inline(always)]
pub fn timestamp(head: &Head, length: usize) -> Option<Shape> {
    let is_hour =
        |tens: u8, ones: u8| u16::from_be_bytes([tens, ones]) < u16::from_be_bytes(*b"24");
    let seconds =
        Vector::load(head, Vector::BYTES).within(*b":00.000000~~~~~~", *b":59.999999~~~~~~");
    let end = length.min(Vector::BYTES + (seconds & 0x3FF).trailing_ones() as usize);
    let is_timestamp = (up_to_minutes(head) == 0xFFFF)
        & is_in_calendar(head)
        & matches!(head[10], b' ' | b'T')
        & is_hour(head[11], head[12])
        & matches!(end, 19 | 21..);
    let shape = match *head.get(end..length)? {
        [] => TIMESTAMP,
        [b'Z'] => ZONED_TIMESTAMP,
        [b'+' | b'-', tens @ b'0'..=b'2', ones @ b'0'..=b'9', ref minutes @ ..]
            if is_hour(tens, ones) && matches!(minutes, [] | [b':', b'0'..=b'5', b'0'..=b'9']) =>
        {
            ZONED_TIMESTAMP
        }
        _ => return None,
    };
    is_timestamp.then_some(shape)
}

/// A bit for each of the first 16 bytes that a timestamp could have there.
#[inline(always)]
fn up_to_minutes(head: &Head) -> u32 {
    Vector::load(head, 0).within(*b"0000-00-00 00:00", *b"9999-19-39T29:59")
}

/// Whether the digits of a date are those of a day. The 29th of February is left to the parser.
#[inline(always)]
fn is_in_calendar(head: &Head) -> bool {
    const LAST_DAYS: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let two_digits = |at: usize| (head[at] & 15) * 10 + (head[at + 1] & 15);
    let last_day = LAST_DAYS.get(usize::from(two_digits(5))).copied().unwrap_or(0);
    (padded(head, 0) != *b"0000") & (two_digits(8).wrapping_sub(1) < last_day)
}

/// Of a UUID or an MD5 that starts with a digit, and yet is no number.
fn hexadecimal_id(text: &[u8]) -> Option<Shape> {
    let is_in_uuid = |(at, byte): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    let is_id = match text.len() {
        // With one letter it could have an exponent.
        32 => {
            text.iter().all(u8::is_ascii_hexdigit)
                && text.iter().filter(|byte| !byte.is_ascii_digit()).count() > 1
        }
        36 => text.iter().enumerate().all(is_in_uuid),
        _ => false,
    };
    is_id.then_some(WORDS)
}
