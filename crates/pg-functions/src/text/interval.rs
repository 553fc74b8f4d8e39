//! The text form of intervals.
//!
//! It prints `1 year 2 mons 3 days 04:05:06`. It reads that, other names of the units, `1-2` for
//! years and months, and ISO 8601's `P1Y2M3DT4H`.

use super::datetime::print_clock;
use crate::datum::{DAY, HOUR, Interval, MICROSECOND, MINUTE, MONTH_DAYS, SECOND};

/// The spellings of each unit. The first is its name.
const UNITS: &[&[&str]] = &[
    &["microsecond", "microseconds", "us", "usec", "usecs", "usecond", "useconds"],
    &["millisecond", "milliseconds", "ms", "msec", "msecs", "msecond", "mseconds"],
    &["second", "seconds", "s", "sec", "secs"],
    &["minute", "minutes", "m", "min", "mins"],
    &["hour", "hours", "h", "hr", "hrs"],
    &["day", "days", "d"],
    &["week", "weeks", "w"],
    &["month", "months", "mon", "mons"],
    &["quarter", "qtr"],
    &["year", "years", "y", "yr", "yrs"],
    &["decade", "decades", "dec", "decs"],
    &["century", "centuries", "c", "cent"],
    &["millennium", "millennia", "millenniums", "mil", "mils"],
    &["nanosecond", "nanoseconds"],
];

/// The name of a unit of time, for any of its spellings.
pub fn unit_name(spelling: &str) -> Option<&'static str> {
    let is_meant = |other: &&str| other.eq_ignore_ascii_case(spelling);
    UNITS.iter().find(|spellings| spellings.iter().any(is_meant)).map(|spellings| spellings[0])
}

pub fn print(Interval { months, days, nanos }: Interval) -> String {
    let mut parts = Vec::new();
    let mut follows_negative = false;
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")] {
        if count != 0 {
            let sign = if follows_negative && count > 0 { "+" } else { "" };
            parts.push(format!("{sign}{count} {unit}{}", if count == 1 { "" } else { "s" }));
            follows_negative = count < 0;
        }
    }
    if nanos != 0 || parts.is_empty() {
        let plus = if follows_negative { "+" } else { "" };
        parts.push(format!("{}{}", if nanos < 0 { "-" } else { plus }, print_clock(nanos.abs())));
    }
    parts.join(" ")
}

pub fn parse(text: &str) -> Option<Interval> {
    let interval = match text.strip_prefix('P') {
        Some(designated) => parse_iso(designated)?,
        None => parse_words(text)?,
    };
    interval.to_arrow().ok().map(Interval::from)
}

fn parse_iso(text: &str) -> Option<Interval> {
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    let mut total = Interval::default();
    for (part, is_time) in [(date, false), (time, true)] {
        for field in part.split_inclusive(|letter: char| letter.is_ascii_alphabetic()) {
            let (count, letter) = field.split_at_checked(field.len() - 1)?;
            let unit = match (letter, is_time) {
                ("M", false) => "month",
                ("Y" | "W" | "D", false) | ("H" | "M" | "S", true) => unit_name(letter)?,
                _ => return None,
            };
            total = total.plus(quantity(count, unit)?);
        }
    }
    (!date.is_empty() || !time.is_empty()).then_some(total)
}

fn parse_words(text: &str) -> Option<Interval> {
    let tokens = tokens(text.trim_start_matches('@'));
    let (is_ago, tokens) = match tokens.split_last() {
        Some((last, rest)) if last.eq_ignore_ascii_case("ago") => (true, rest),
        _ => (false, &tokens[..]),
    };
    let mut total = Interval::default();
    let mut used = Vec::new();
    let mut tokens = tokens.iter().peekable();
    while let Some(count) = tokens.next() {
        let (part, units) = match tokens.peek() {
            _ if count.contains(':') => (parse_clock(count)?, vec!["hour", "minute", "second"]),
            _ if count.rfind('-') > Some(0) => (parse_years_and_months(count)?, vec!["month"]),
            Some(next) if next.contains(':') => (quantity(count, "day")?, vec!["day"]),
            Some(_) => {
                let unit = unit_name(tokens.next()?)?;
                (quantity(count, unit)?, vec![unit])
            }
            None => (quantity(count, "second")?, vec!["second"]),
        };
        if units.iter().any(|unit| used.contains(unit)) {
            return None;
        }
        used.extend(units);
        total = total.plus(part);
    }
    (!used.is_empty()).then(|| if is_ago { total.negated() } else { total })
}

/// Cuts a text into numbers, each with its sign, and words.
fn tokens(text: &str) -> Vec<String> {
    let mut tokens: Vec<String> = Vec::new();
    let mut previous = ' ';
    for character in text.chars() {
        let continues = !previous.is_whitespace()
            && previous.is_ascii_alphabetic() == character.is_ascii_alphabetic();
        match tokens.last_mut() {
            _ if character.is_whitespace() || character == ',' => {}
            Some(last) if continues || last == "-" || last == "+" => last.push(character),
            _ => tokens.push(character.into()),
        }
        previous = if character == ',' { ' ' } else { character };
    }
    tokens
}

/// Splits off a sign, and tells whether it is a minus.
fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

fn whole_number(digits: &str) -> Option<i128> {
    digits.parse::<u64>().ok().filter(|_| !digits.starts_with('+')).map(i128::from)
}

fn parse_years_and_months(text: &str) -> Option<Interval> {
    let (is_negative, digits) = split_sign(text);
    let (years, months) = digits.split_once('-')?;
    let months = 12 * whole_number(years)? + whole_number(months).filter(|months| *months < 12)?;
    Some(Interval { months: if is_negative { -months } else { months }, days: 0, nanos: 0 })
}

fn parse_clock(text: &str) -> Option<Interval> {
    let (is_negative, digits) = split_sign(text);
    let (hours, minutes, seconds) = match digits.split(':').collect::<Vec<_>>()[..] {
        [minutes, seconds] if seconds.contains('.') => ("0", minutes, seconds),
        [hours, minutes] => (hours, minutes, "0"),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return None,
    };
    let minutes = whole_number(minutes).filter(|minutes| *minutes < 60)?;
    let seconds = Some(quantity(seconds, "second")?.nanos);
    let seconds = seconds.filter(|nanos| (0..MINUTE + SECOND).contains(nanos))?;
    let nanos = whole_number(hours)? * HOUR + minutes * MINUTE + seconds;
    Some(Interval { months: 0, days: 0, nanos: if is_negative { -nanos } else { nanos } })
}

/// So many of a unit. A fraction spills into the smaller units, but that of a year only into months.
fn quantity(count: &str, unit: &str) -> Option<Interval> {
    let (is_negative, digits) = split_sign(count);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() && fraction.is_empty() || !fraction.bytes().all(|b| b.is_ascii_digit()) {
        return None;
    }
    let whole = if whole.is_empty() { 0 } else { whole_number(whole)? };
    let fraction: f64 = format!("0.{fraction}0").parse().ok()?;
    // PostgreSQL rounds half a microsecond down.
    let fraction_nanos = |fraction: f64, unit: i128| {
        (fraction * (unit / MICROSECOND) as f64 - 0.5).ceil() as i128 * MICROSECOND
    };
    let in_nanos = |unit: i128| Interval {
        nanos: whole * unit + fraction_nanos(fraction, unit),
        ..Interval::default()
    };
    let fraction_days = |unit: i128| {
        let days = fraction * unit as f64;
        Interval { months: 0, days: days as i128, nanos: fraction_nanos(days.fract(), DAY) }
    };
    let in_days = |unit: i128| {
        fraction_days(unit).plus(Interval { days: whole * unit, ..Interval::default() })
    };
    let in_years = |unit: i128| Interval {
        months: whole * unit * 12 + (fraction * unit as f64 * 12.0).round_ties_even() as i128,
        ..Interval::default()
    };
    let interval = match unit {
        "nanosecond" => in_nanos(1),
        "microsecond" => in_nanos(MICROSECOND),
        "millisecond" => in_nanos(1_000 * MICROSECOND),
        "second" => in_nanos(SECOND),
        "minute" => in_nanos(MINUTE),
        "hour" => in_nanos(HOUR),
        "day" => in_days(1),
        "week" => in_days(7),
        "month" => Interval { months: whole, ..fraction_days(MONTH_DAYS) },
        "year" => in_years(1),
        "decade" => in_years(10),
        "century" => in_years(100),
        "millennium" => in_years(1_000),
        _ => return None,
    };
    Some(if is_negative { interval.negated() } else { interval })
}
