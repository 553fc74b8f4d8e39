//! Dates and times as people write them: `31/01/2026`, `Jan 31, 2026 2:30 PM`, `31-JAN-26`.

use std::str::FromStr;

use concord_canon::calendar::{self, DAY, SECOND, Stamp};
use concord_error::{Error, Result, error};
use serde::{Deserialize, Serialize};

use super::number::is_digits;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Day,
    Month,
    Year,
}

/// What `date_format` says. Of a pattern, only the order of its fields matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateFormat {
    First(Order),
    /// A spreadsheet's count of days.
    Serial,
    Epoch(EpochUnit),
}

/// The unit of a count since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum EpochUnit {
    Seconds,
    Milliseconds,
    Microseconds,
}

impl EpochUnit {
    pub const ALL: [Self; 3] = [Self::Seconds, Self::Milliseconds, Self::Microseconds];

    /// Its name in the option `date_format`.
    pub fn word(self) -> &'static str {
        match self {
            Self::Seconds => "epoch_seconds",
            Self::Milliseconds => "epoch_milliseconds",
            Self::Microseconds => "epoch_microseconds",
        }
    }

    pub fn micros(self) -> u32 {
        match self {
            Self::Seconds => 1_000_000,
            Self::Milliseconds => 1000,
            Self::Microseconds => 1,
        }
    }

    /// The unit in which a time of recent decades has this many digits.
    pub(super) fn with_digits(digits: u32) -> Option<Self> {
        match digits {
            9..=10 => Some(Self::Seconds),
            12..=13 => Some(Self::Milliseconds),
            15..=16 => Some(Self::Microseconds),
            _ => None,
        }
    }

    /// The standard spelling of a count in this unit.
    pub fn read(self, text: &str) -> Option<String> {
        DateFormat::Epoch(self).read(text, true)
    }
}

/// English, German, French, Spanish, Italian, Portuguese and Dutch. Any start of three letters or
/// more stands for a name.
pub(super) const MONTHS: [&str; 12] = [
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
];
pub(super) const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const SPACES: [char; 3] = [' ', '\u{a0}', '\u{202f}'];
const LONGEST_BYTES: usize = 64;
/// A year of two digits is within a century from here.
pub const FIRST_SHORT_YEAR: i64 = 1950;
/// 1970-01-01 in a spreadsheet.
const EPOCH_SERIAL: i128 = 25_569;

impl FromStr for DateFormat {
    type Err = Error;

    fn from_str(pattern: &str) -> Result<Self> {
        let lower = pattern.to_lowercase();
        let mut fields = String::new();
        for letter in lower.replace("%e", "d").replace("%b", "m").replace("rr", "y").chars() {
            fields
                .extend(Some(letter).filter(|own| "dmy".contains(*own) && !fields.contains(*own)));
        }
        Ok(match (lower.as_str(), fields.as_str()) {
            ("excel", _) => Self::Serial,
            (word, _) if let Some(unit) = EpochUnit::ALL.into_iter().find(|u| u.word() == word) => {
                Self::Epoch(unit)
            }
            (_, "dmy") => Self::First(Order::Day),
            (_, "mdy") => Self::First(Order::Month),
            (_, "ymd") => Self::First(Order::Year),
            _ => {
                return Err(error!(InvalidArgument, "date_format \"{pattern}\" is not known").with_hint(
                    "Give a pattern such as 'dd/MM/yyyy', 'MM/dd/yyyy' or 'yy-MM-dd', or one of \
                     'excel', 'epoch_seconds', 'epoch_milliseconds' and 'epoch_microseconds'.",
                ));
            }
        })
    }
}

/// A text that may be a date, in one order or another.
#[derive(Debug, Clone, Copy)]
pub struct Written<'a> {
    parts: [&'a str; 3],
    /// Its nanoseconds, and its offset in seconds.
    clock: Option<(i64, Option<i32>)>,
    /// `31.01.2026`, which no country writes with the month first.
    pub is_dotted: bool,
}

impl<'a> Written<'a> {
    pub fn split(text: &'a str) -> Option<Self> {
        let mut rest = Some(text.trim()).filter(|text| text.len() <= LONGEST_BYTES)?;
        let (word, after) = leading(rest, |c| c.is_ascii_alphabetic());
        let names_it =
            |day: &&str| day.get(..word.len()).is_some_and(|d| d.eq_ignore_ascii_case(word));
        if word.len() >= 3 && WEEKDAYS.iter().any(names_it) {
            rest = after.trim_start_matches([',', '.', ' ']);
        }
        let (mut parts, mut gaps) = ([""; 3], [""; 2]);
        for (index, part) in parts.iter_mut().enumerate() {
            (*part, rest) = leading(rest, |c| c.is_ascii_digit());
            if part.is_empty() {
                (*part, rest) =
                    Some(leading(rest, char::is_alphabetic)).filter(|(word, _)| word.len() >= 3)?;
            } else {
                rest = ["st", "nd", "rd", "th"]
                    .iter()
                    .find_map(|end| rest.strip_prefix(end))
                    .unwrap_or(rest);
            }
            if let Some(gap) = gaps.get_mut(index) {
                (*gap, rest) = leading(rest, |c| "/.-,年月".contains(c) || SPACES.contains(&c));
                rest = rest.strip_prefix("de ").unwrap_or(rest);
            }
        }
        let is_plain =
            matches!(gaps, ["/", "/"] | ["-", "-"] | [".", "."] | [". ", ". "] | ["年", "月"]);
        let words = parts.iter().filter(|part| !is_digits(part)).count();
        if words > 1 || (words == 0 && !is_plain) {
            return None;
        }
        let rest = rest.trim_start_matches(['日', '.', ',', 'T', '_', ':', '-']).trim_start();
        let clock = match rest.strip_prefix("at ").unwrap_or(rest) {
            "" => None,
            time => Some(clock(time)?),
        };
        Some(Self { parts, clock, is_dotted: gaps[0].starts_with('.') })
    }

    /// `20260131` or `20260131T143000`, in that order or another.
    fn compact(text: &'a str, order: Order) -> Option<Self> {
        let (digits, _) = leading(text, |c| c.is_ascii_digit());
        let length = if digits.len() == 6 { 6 } else { 8 };
        let (date, time) = text.split_at_checked(length).filter(|_| digits.len() >= length)?;
        let cuts = if order == Order::Year { [length - 4, length - 2] } else { [2, 4] };
        let (time, zone) =
            leading(time.trim_start_matches(['T', ' ', '_']), |c| c.is_ascii_digit());
        let clock = match time.len() {
            0 if zone.is_empty() => None,
            4 => Some(clock(&format!("{}:{}{zone}", &time[..2], &time[2..]))?),
            6 => Some(clock(&format!("{}:{}:{}{zone}", &time[..2], &time[2..4], &time[4..]))?),
            _ => Some(clock(&format!("{time}{zone}"))?),
        };
        let parts = [&date[..cuts[0]], &date[cuts[0]..cuts[1]], &date[cuts[1]..]];
        Some(Self { parts, clock, is_dotted: false })
    }

    pub fn has_clock(&self) -> bool {
        self.clock.is_some()
    }

    pub fn has_short_year(&self) -> bool {
        !self.parts.iter().any(|part| part.len() == 4 && is_digits(part))
    }

    /// `order` decides only what the text leaves open.
    pub fn stamp(&self, order: Order) -> Option<Stamp> {
        let [a, b, c] = self.parts;
        let [year, month, day] = match order {
            _ if !is_digits(a) => [c, a, b],
            _ if a.len() == 4 => [a, b, c],
            Order::Year if c.len() != 4 => [a, b, c],
            Order::Month if is_digits(b) => [c, a, b],
            Order::Year if is_digits(b) => return None,
            _ => [c, b, a],
        };
        let small = |text: &str| text.parse::<i64>().ok().filter(|_| text.len() <= 2);
        let year = match (year.len(), year.parse::<i64>().ok()?) {
            (2, short) => FIRST_SHORT_YEAR + (short - FIRST_SHORT_YEAR).rem_euclid(100),
            (4, year @ 1..) => year,
            _ => return None,
        };
        let date = (year, small(month).or_else(|| month_named(month))?, small(day)?);
        let days = calendar::days_from_civil(date.0, date.1, date.2);
        let (time, offset) = self.clock.unwrap_or_default();
        let nanos =
            i128::from(days) * DAY + i128::from(time) - i128::from(offset.unwrap_or(0)) * SECOND;
        (calendar::civil_from_days(days) == date)
            .then_some(Stamp { nanos, has_offset: offset.is_some() })
    }
}

fn leading(text: &str, is_part: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !is_part(c)).unwrap_or(text.len()))
}

fn month_named(word: &str) -> Option<i64> {
    let word = Some(word.to_lowercase()).filter(|word| word.chars().count() >= 3)?;
    let has_it = |names: &str| names.split(' ').any(|name| name.starts_with(&word));
    let mut months = (1..).zip(MONTHS).filter(|(_, names)| has_it(names));
    months.next().filter(|_| months.next().is_none()).map(|(number, _)| number)
}

/// `14:30`, `2:30:05.5 PM` or Oracle's `02.30.05.000000 PM`, and then any zone.
pub fn clock(text: &str) -> Option<(i64, Option<i32>)> {
    let (digits, rest) = leading(text.trim(), |c| c.is_ascii_digit() || ":.,".contains(c));
    let mut fields = digits.splitn(4, [':', '.', ',']);
    let (hours, minutes) = (fields.next()?.parse::<i64>().ok()?, fields.next()?);
    let (seconds, fraction) = (fields.next().unwrap_or("00"), fields.next().unwrap_or("0"));
    let rest = rest.to_uppercase().replace('.', "");
    let (hours, zone) = match rest.trim_start().split_at_checked(2) {
        Some(("AM", zone)) if hours <= 12 => (hours % 12, zone),
        Some(("PM", zone)) if hours <= 12 => (hours % 12 + 12, zone),
        _ => (hours, rest.as_str()),
    };
    let offset = match zone.trim() {
        "" => None,
        "GMT" | "UTC" => Some(0),
        zone => {
            Some(calendar::parse_offset(zone.trim_start_matches("GMT").trim_start_matches("UTC"))?)
        }
    };
    let nanos = calendar::parse_time(&format!("{hours}:{minutes}:{seconds}.{fraction}"))?;
    (hours < 24).then_some((nanos, offset))
}

impl DateFormat {
    pub fn epoch_unit(self) -> Option<EpochUnit> {
        match self {
            Self::Epoch(unit) => Some(unit),
            _ => None,
        }
    }

    /// The standard spelling of a text that is not in it. With `is_given` the format is the user's.
    pub fn read(self, text: &str, is_given: bool) -> Option<String> {
        let order = if let Self::First(order) = self { order } else { Order::Year };
        let compact = || match is_given {
            true => Written::compact(text, order),
            false => Written::compact(text, Order::Year).filter(|own| !own.has_short_year()),
        };
        let (stamp, has_clock) = match self {
            Self::First(_) => {
                let written = Written::split(text).or_else(compact)?;
                (written.stamp(order)?, written.has_clock())
            }
            Self::Serial => {
                let days = text.trim().replace(',', ".").parse::<f64>().ok();
                let days = days.filter(|days| (61.0..3e6).contains(days))?;
                let nanos = (days * 86_400_000.0).round() as i128 * 1_000_000 - EPOCH_SERIAL * DAY;
                (Stamp { nanos, has_offset: false }, nanos % DAY != 0)
            }
            Self::Epoch(unit) => {
                let unit = i128::from(unit.micros()) * 1000;
                let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
                let scale =
                    10_i128.checked_pow(fraction.len() as u32).filter(|own| unit % own == 0)?;
                let ticks = format!("{whole}{fraction}").parse::<i64>().ok()?;
                (Stamp { nanos: i128::from(ticks) * (unit / scale), has_offset: true }, true)
            }
        };
        Some(match has_clock {
            true => {
                calendar::format_timestamp(stamp.nanos) + if stamp.has_offset { "Z" } else { "" }
            }
            false => calendar::format_date(stamp.nanos.div_euclid(DAY) as i64),
        })
    }
}

pub fn is_date(text: &str) -> bool {
    let is_one = |own: Written<'_>| own.stamp(Order::Day).or(own.stamp(Order::Month)).is_some();
    Written::split(text).is_some_and(is_one)
}
