//! Intervals: read as databases and data frames print them, and spelled as PostgreSQL does.

use std::fmt;

use crate::calendar::{self, DAY, SECOND};

/// A span of time. Months and days have no fixed length, so each is counted apart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i64,
    pub days: i64,
    pub nanos: i128,
}

#[derive(Debug, Clone, Copy)]
enum Unit {
    Months(i128),
    Days(i128),
    Nanos(i128),
}

const YEARS: Unit = Unit::Months(12);
const MONTHS: Unit = Unit::Months(1);
const WEEKS: Unit = Unit::Days(7);
const DAYS: Unit = Unit::Days(1);
const HOURS: Unit = Unit::Nanos(3600 * SECOND);
const MINUTES: Unit = Unit::Nanos(60 * SECOND);
const SECONDS: Unit = Unit::Nanos(SECOND);

/// No type holds more months or days than this, and sums of a few cannot overflow.
const MAX_COUNT: i64 = 1 << 48;

impl Interval {
    /// Reads `1 year 2 mons -3 days 04:05:06.7`, `P1Y2M-3DT4H5M6.7S`, `+01-02`, `+03 04:05:06.7`
    /// or `INTERVAL '3 04' DAY TO HOUR`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_matches(' ').to_ascii_lowercase();
        let (sign, unsigned) = split_sign(&text);
        if let Some(designators) = unsigned.strip_prefix('p') {
            return from_iso(designators).map(|interval| interval.times(sign));
        }
        if let Some(literal) = text.strip_prefix("interval '") {
            let (fields, qualifier) = literal.split_once("' ")?;
            let (first, last) = qualifier.split_once(" to ").unwrap_or((qualifier, qualifier));
            return from_fields(fields, first, last);
        }
        from_words(&text)
            .or_else(|| from_fields(&text, "year", "month"))
            .or_else(|| from_fields(&text, "day", "second"))
    }

    /// Its length with 30 days to a month, which is how PostgreSQL orders intervals.
    pub fn length_nanos(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * DAY + self.nanos
    }

    /// The same with 24 hours for a day: less than a day is left, and it has the sign of the days.
    pub(crate) fn in_whole_days(self) -> Self {
        let total = i128::from(self.days) * DAY + self.nanos;
        Self { days: (total / DAY) as i64, nanos: total % DAY, ..self }
    }

    fn times(self, sign: i64) -> Self {
        let nanos = self.nanos * i128::from(sign);
        Self { months: self.months * sign, days: self.days * sign, nanos }
    }

    /// Adds a signed decimal number of a unit. Months and days must be whole.
    fn plus(mut self, amount: &str, unit: Unit) -> Option<Self> {
        let (sign, amount) = split_sign(amount);
        let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
        let digits = format!("{whole}{fraction}");
        if whole.is_empty() || digits.len() > 28 || !digits.bytes().all(|b| b.is_ascii_digit()) {
            return None;
        }
        let (Unit::Months(factor) | Unit::Days(factor) | Unit::Nanos(factor)) = unit;
        let scaled = digits.parse::<i128>().ok()?.checked_mul(factor * i128::from(sign))?;
        let divisor = 10_i128.pow(fraction.len() as u32);
        let count = (scaled % divisor == 0).then_some(scaled / divisor)?;
        match unit {
            Unit::Months(_) => self.months = self.months.checked_add(count.try_into().ok()?)?,
            Unit::Days(_) => self.days = self.days.checked_add(count.try_into().ok()?)?,
            Unit::Nanos(_) => self.nanos = self.nanos.checked_add(count)?,
        }
        let counts = [self.months.into(), self.days.into(), self.nanos / DAY];
        counts.iter().all(|count| count.abs() < MAX_COUNT.into()).then_some(self)
    }
}

fn split_sign(text: &str) -> (i64, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn unit_named(word: &str) -> Option<Unit> {
    Some(match word.strip_suffix('s').unwrap_or(word) {
        "year" => YEARS,
        "mon" | "month" => MONTHS,
        "week" => WEEKS,
        "day" => DAYS,
        "hour" => HOURS,
        "min" | "minute" => MINUTES,
        "sec" | "second" => SECONDS,
        "millisecond" => Unit::Nanos(1_000_000),
        "microsecond" => Unit::Nanos(1000),
        _ => return None,
    })
}

/// Reads what follows the `P` of an ISO 8601 duration.
fn from_iso(text: &str) -> Option<Interval> {
    let (date, time) = text.split_once('t').unwrap_or((text, ""));
    let of_date: &[_] = &[('y', YEARS), ('m', MONTHS), ('w', WEEKS), ('d', DAYS)];
    let of_time: &[_] = &[('h', HOURS), ('m', MINUTES), ('s', SECONDS)];
    let mut interval = None;
    for (mut rest, units) in [(date, of_date), (time, of_time)] {
        for (letter, unit) in units {
            if let Some((amount, after)) = rest.split_once(*letter) {
                interval = Some(Interval::plus(interval.unwrap_or_default(), amount, *unit)?);
                rest = after;
            }
        }
        rest.is_empty().then_some(())?;
    }
    interval
}

/// Reads amounts with their units, and perhaps a clock. Each has its own sign.
fn from_words(text: &str) -> Option<Interval> {
    let text = text.strip_prefix("@ ").unwrap_or(text);
    let (text, sign) = text.strip_suffix(" ago").map_or((text, 1), |rest| (rest, -1));
    let mut words = text.split([' ', ',']).filter(|word| !word.is_empty()).peekable();
    words.peek()?;
    let mut interval = Interval::default();
    while let Some(word) = words.next() {
        interval = match word.matches(':').count() {
            0 => interval.plus(word, unit_named(words.next()?)?)?,
            _ if words.peek().is_some() => return None,
            colons => {
                let clock =
                    from_fields(word, "hour", if colons == 1 { "minute" } else { "second" });
                Interval { nanos: interval.nanos + clock?.nanos, ..interval }
            }
        };
    }
    Some(interval.times(sign))
}

/// Reads the SQL standard's fields from `first` to `last`. One sign holds for them all.
fn from_fields(text: &str, first: &str, last: &str) -> Option<Interval> {
    // Each field, the mark before it, and the number that it stays below unless it comes first.
    const FIELDS: [(&str, char, f64); 6] = [
        ("year", ' ', 0.0),
        ("month", '-', 12.0),
        ("day", ' ', 0.0),
        ("hour", ' ', 24.0),
        ("minute", ':', 60.0),
        ("second", ':', 60.0),
    ];
    let position = |wanted: &str| FIELDS.iter().position(|(name, ..)| *name == wanted);
    let (start, end) = (position(first)?, position(last)?);
    let (sign, mut rest) = split_sign(text);
    let mut interval = Interval::default();
    for (at, (name, _, limit)) in FIELDS.iter().enumerate().take(end + 1).skip(start) {
        let amount;
        (amount, rest) = if at < end { rest.split_once(FIELDS[at + 1].1)? } else { (rest, "") };
        let is_plain = amount.bytes().all(|b| b.is_ascii_digit() || b == b'.' && *name == "second");
        if !is_plain || (at > start && amount.parse::<f64>().ok()? >= *limit) {
            return None;
        }
        interval = interval.plus(amount, unit_named(name)?)?;
    }
    (start <= end).then(|| interval.times(sign))
}

/// As PostgreSQL prints it under `IntervalStyle = postgres`.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")];
        let mut parts = Vec::new();
        let mut plus = "";
        for (count, unit) in counts.into_iter().filter(|(count, _)| *count != 0) {
            let sign = if count > 0 { plus } else { "" };
            parts.push(format!("{sign}{count} {unit}{}", if count == 1 { "" } else { "s" }));
            plus = if count < 0 { "+" } else { "" };
        }
        if self.nanos != 0 || parts.is_empty() {
            let sign = if self.nanos < 0 { "-" } else { plus };
            let hours = self.nanos.abs() / (3600 * SECOND);
            let clock = calendar::format_time((self.nanos.abs() % (3600 * SECOND)) as i64);
            parts.push(format!("{sign}{hours:02}{}", &clock[2..]));
        }
        f.write_str(&parts.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_writers_spelling_is_read() {
        for (text, canonical) in [
            ("1 year 2 months 3 days 04:05:06.789", "1 year 2 mons 3 days 04:05:06.789"),
            ("-1 years -2 mons +3 days -100:00:00", "-1 years -2 mons +3 days -100:00:00"),
            ("@ 1 day 2 hours ago", "-1 days -02:00:00"),
            ("14 mons 2 hours 30 mins 0.500000000 secs", "1 year 2 mons 02:30:00.5"),
            ("-1 day, 23:00:00", "-1 days +23:00:00"),
            ("P1Y2M-3DT4H5M6.7S", "1 year 2 mons -3 days +04:05:06.7"),
            ("-PT95400.000001S", "-26:30:00.000001"),
            ("P0D", "00:00:00"),
            ("-01-02", "-1 years -2 mons"),
            ("-03 04:05:06.700000", "-3 days -04:05:06.7"),
            ("INTERVAL '-3 04' DAY TO HOUR", "-3 days -04:00:00"),
            ("INTERVAL '14' MONTH", "1 year 2 mons"),
        ] {
            assert_eq!(Interval::parse(text).unwrap().to_string(), canonical);
            assert_eq!(Interval::parse(canonical), Interval::parse(text));
        }
        let huge = format!("{} years", "9".repeat(28));
        for text in ["", "P", "PT", "5", "1.5 days", "1 fortnight", "1:60", "1-12", "P1S", &huge] {
            assert_eq!(Interval::parse(text), None, "{text}");
        }
    }
}
