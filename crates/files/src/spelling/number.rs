//! Numbers as people write them: `1.234,5`, `1 234,5`, `$1,234.50`, `(12)`, `12-`.

use concord_canon::CURRENCY_SIGNS;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mark {
    Point,
    Comma,
}

pub const MARKS: [Mark; 2] = [Mark::Point, Mark::Comma];

const MINUS: [char; 2] = ['-', '\u{2212}'];
const BETWEEN_THOUSANDS: [char; 8] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The currency signs that a column has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Currencies(u8);

impl Currencies {
    pub(super) fn add(&mut self, sign: char) {
        self.0 |= CURRENCY_SIGNS.iter().position(|known| *known == sign).map_or(0, |at| 1 << at);
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }
}

/// A text that may be a number, with one decimal mark or the other.
#[derive(Debug, Clone, Copy)]
pub struct Written<'a> {
    is_negative: bool,
    /// Digits and marks.
    pub body: &'a str,
    pub exponent: Option<i16>,
    pub currency: Option<char>,
    /// It has more around it than a leading `-`.
    pub is_dressed: bool,
}

impl<'a> Written<'a> {
    pub fn split(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        if unsigned.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' || byte == b',') {
            let is_negative = unsigned.len() < text.len();
            return Some(Self {
                is_negative,
                body: unsigned,
                exponent: None,
                currency: None,
                is_dressed: false,
            });
        }
        let (mut rest, mut signs, mut is_negative) = (text.trim(), 0, false);
        let bare = rest.strip_prefix(['-', '+']).unwrap_or(rest);
        let mut currency = None;
        // A sign may stand inside the currency or outside it.
        for _ in 0..2 {
            let bracketed = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
            let negated = bracketed.or(rest.strip_prefix(MINUS)).or(rest.strip_suffix(MINUS));
            if let Some(inner) = negated.or(rest.strip_prefix('+')) {
                (rest, signs, is_negative) = (inner, signs + 1, negated.is_some());
            }
            let priced = rest.strip_prefix(CURRENCY_SIGNS).or(rest.strip_suffix(CURRENCY_SIGNS));
            if let (Some(amount), None) = (priced, currency) {
                currency = rest.chars().find(|character| CURRENCY_SIGNS.contains(character));
                rest = amount.trim();
            }
        }
        let end = rest.find(|c: char| !c.is_ascii_digit() && !BETWEEN_THOUSANDS.contains(&c));
        let (body, tail) = rest.split_at(end.unwrap_or(rest.len()));
        let exponent = match tail {
            "" => None,
            _ => Some(tail.strip_prefix(['e', 'E'])?.parse().ok()?),
        };
        (signs <= 1).then_some(Self {
            is_negative,
            body,
            exponent,
            currency,
            is_dressed: rest != bare,
        })
    }

    /// What stands before the mark and after it, if it is a number with that mark.
    pub fn parts(&self, mark: Mark) -> Option<(&'a str, &'a str)> {
        let mark = if mark == Mark::Point { b'.' } else { b',' };
        let at = self.body.bytes().position(|byte| byte == mark);
        let (whole, fraction) =
            at.map_or((self.body, ""), |at| (&self.body[..at], &self.body[at + 1..]));
        let is_number = whole.len() + fraction.len() > 0
            && is_digits(fraction)
            && (is_digits(whole) || is_grouped(whole));
        is_number.then_some((whole, fraction))
    }

    /// Appends the standard spelling, if it is a number with this mark.
    pub fn write(&self, mark: Mark, out: &mut String) -> Option<()> {
        let (whole, fraction) = self.parts(mark)?;
        out.extend(self.is_negative.then_some('-'));
        out.extend(whole.chars().filter(char::is_ascii_digit));
        out.extend((!fraction.is_empty()).then_some('.'));
        out.push_str(fraction);
        out.extend(self.exponent.map(|exponent| format!("e{exponent}")));
        Some(())
    }
}

pub fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// In thousands, or as in India: `12,34,567`.
fn is_grouped(whole: &str) -> bool {
    let Some(between) = whole.chars().find(|c| !c.is_ascii_digit()) else { return false };
    let Some((before, last)) = whole.rsplit_once(between) else { return false };
    let has_groups_of = |size: usize| {
        let mut groups = before.split(between);
        groups.next().is_some_and(|first| (1..=size).contains(&first.len()))
            && groups.all(|group| group.len() == size)
    };
    last.len() == 3
        && !whole.starts_with('0')
        && whole.split(between).all(is_digits)
        && (has_groups_of(3) || (between == ',' && has_groups_of(2)))
}

pub fn is_number(text: &str) -> bool {
    Written::split(text).is_some_and(|own| MARKS.iter().any(|mark| own.parts(*mark).is_some()))
}

/// `0.3` for `0.30000000000000004`, which is what a spreadsheet makes of `0.1 + 0.2` and shows as
/// `0.3`. A number that needs its digits keeps them.
pub fn without_noise(float: &str) -> Option<String> {
    if float.len() < 16 || !float.contains('.') {
        return None;
    }
    let shown = format!("{:.14e}", float.parse::<f64>().ok()?);
    shown.contains("000e").then(|| shown.parse::<f64>().ok().map(|value| value.to_string()))?
}
