//! The text form of dates, times and timestamps.
//!
//! It prints ISO 8601. It reads that, `1/31/2026` with the month first, and `Jan 31, 2026`.

use concord_canon::calendar::{civil_from_days, days_from_civil};
use concord_error::{Error, Result, error};

use crate::datum::{DAY, HOUR, MINUTE, SECOND};
use crate::types::Type;
use crate::zone::{Zone, signed_offset};

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const MAX_YEAR: i64 = 5_874_897;

/// A wall-clock time, by its fields. The year 0 is 1 BC.
#[derive(Debug, Clone, Copy)]
pub struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
    /// Nanoseconds since midnight.
    pub time: i128,
}

impl Civil {
    pub fn new(clock: i128) -> Self {
        let (year, month, day) = civil_from_days(clock.div_euclid(DAY) as i64);
        Self { year, month, day, time: clock.rem_euclid(DAY) }
    }

    /// Days since 1970.
    pub fn days(self) -> i64 {
        days_from_civil(self.year, self.month, self.day)
    }

    /// Nanoseconds since 1970.
    pub fn clock(self) -> i128 {
        i128::from(self.days()) * DAY + self.time
    }

    pub fn days_in_month(self) -> i64 {
        let next = days_from_civil(self.year + self.month / 12, self.month % 12 + 1, 1);
        next - days_from_civil(self.year, self.month, 1)
    }

    /// 0 for Sunday, up to 6.
    pub fn weekday(self) -> i64 {
        (self.days() + 4).rem_euclid(7)
    }

    /// 1 for Monday, up to 7.
    pub fn iso_weekday(self) -> i64 {
        (self.weekday() + 6) % 7 + 1
    }

    pub fn day_of_year(self) -> i64 {
        self.days() - days_from_civil(self.year, 1, 1) + 1
    }

    /// The ISO year and week, which are those of the week's Thursday.
    pub fn iso_week(self) -> (i64, i64) {
        let thursday = Self::new(i128::from(self.days() + 4 - self.iso_weekday()) * DAY);
        (thursday.year, (thursday.day_of_year() - 1) / 7 + 1)
    }

    /// The year as it is written, before `BC` or without it.
    pub fn year_of_era(self) -> i64 {
        if self.year > 0 { self.year } else { 1 - self.year }
    }
}

/// The midnight that starts a day, if the calendar has that day.
pub fn checked_date(year: i64, month: i64, day: i64) -> Result<i128> {
    let date = Civil { year, month, day, time: 0 };
    let exists = (-4713..=MAX_YEAR).contains(&year)
        && (1..=12).contains(&month)
        && (1..=date.days_in_month()).contains(&day);
    exists.then(|| date.clock()).ok_or_else(field_out_of_range)
}

pub fn field_out_of_range() -> Error {
    error!(InvalidData, "date/time field value out of range")
}

pub fn print(nanos: i128, ty: &Type, zone: Zone) -> String {
    if *ty == Type::Time {
        return print_clock(nanos);
    }
    let offset = (*ty == Type::Timestamptz).then(|| zone.offset_at(nanos));
    let civil = Civil::new(nanos + offset.unwrap_or(0));
    let mut text = format!("{:04}-{:02}-{:02}", civil.year_of_era(), civil.month, civil.day);
    if *ty != Type::Date {
        text = format!("{text} {}", print_clock(civil.time));
    }
    text.extend(offset.map(print_offset));
    text + if civil.year > 0 { "" } else { " BC" }
}

/// Writes `01:02:03.5` for a time that is not negative.
pub fn print_clock(nanos: i128) -> String {
    let (hours, minutes, seconds) = (nanos / HOUR, nanos / MINUTE % 60, nanos / SECOND % 60);
    let text = format!("{hours:02}:{minutes:02}:{seconds:02}.{:09}", nanos % SECOND);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

/// Writes `+01`, `+05:30` or `+00:53:28`.
pub fn print_offset(offset: i128) -> String {
    let clock = print_clock(offset.abs());
    format!("{}{}", if offset < 0 { '-' } else { '+' }, clock.trim_end_matches(":00"))
}

/// Reads a date, a time or a timestamp. Gives `None` for a spelling that is not known.
pub fn parse(text: &str, ty: &Type, session_zone: Zone) -> Result<Option<i128>> {
    if text.eq_ignore_ascii_case("epoch") && *ty != Type::Time {
        return Ok(Some(0));
    }
    let Some(fields) = Fields::read(text, ty) else { return Ok(None) };
    let time = fields.time().ok_or_else(field_out_of_range)?;
    let date = fields.date().map(|(year, month, day)| match year {
        0 => Err(field_out_of_range()),
        _ => checked_date(if fields.is_bc { 1 - year } else { year }, month, day),
    });
    Ok(match (ty, date.transpose()?) {
        (Type::Time, _) => fields.clock.map(|_| time),
        (_, None) => None,
        (Type::Date, date) => date,
        (Type::Timestamp, Some(date)) => Some(date + time),
        (_, Some(date)) => Some(fields.zone.unwrap_or(session_zone).instant(date + time)),
    })
}

/// The parts that were found in a text.
#[derive(Default)]
struct Fields<'a> {
    /// The numbers of the date, as they are written.
    numbers: Vec<&'a str>,
    named_month: Option<i64>,
    /// Hours, minutes and nanoseconds.
    clock: Option<(i128, i128, i128)>,
    is_afternoon: Option<bool>,
    zone: Option<Zone>,
    is_bc: bool,
}

impl<'a> Fields<'a> {
    fn read(text: &'a str, ty: &Type) -> Option<Self> {
        let mut fields = Self::default();
        for word in text.split([' ', ',', '\t']).filter(|word| !word.is_empty()) {
            if word.starts_with(|first: char| first.is_ascii_digit()) {
                fields.read_digits(word, ty)?;
            } else {
                fields.read_word(word)?;
            }
        }
        (fields.numbers.is_empty() || fields.date().is_some()).then_some(fields)
    }

    fn read_digits(&mut self, word: &'a str, ty: &Type) -> Option<()> {
        if let Some((date, clock)) = word.split_once(['T', 't'])
            && *ty != Type::Time
            && is_digits(&date.replace('-', ""))
        {
            self.read_digits(date, &Type::Date)?;
            return self.read_clock(clock);
        }
        let has_date = self.date().is_some() || *ty == Type::Time && !word.contains(['-', '/']);
        if word.contains(':') || has_date {
            return self.read_clock(word);
        }
        if word.len() == 8 && is_digits(word) {
            self.numbers.extend([&word[..4], &word[4..6], &word[6..]]);
            return Some(());
        }
        for part in word.split(['-', '/', '.']) {
            match is_digits(part) {
                true => self.numbers.push(part),
                false => self.named_month = Some(position_in(&MONTHS, part)? + 1),
            }
        }
        Some(())
    }

    /// Reads `1:02`, `01:02:03.5` or `010203`, and a zone that follows at once.
    fn read_clock(&mut self, word: &str) -> Option<()> {
        let is_clock = |character: char| character.is_ascii_digit() || ":.".contains(character);
        let (clock, suffix) =
            word.split_at(word.find(|next| !is_clock(next)).unwrap_or(word.len()));
        let (whole, fraction) = clock.split_once('.').unwrap_or((clock, ""));
        let parts: Vec<&str> = match whole.len() {
            6 if is_digits(whole) => vec![&whole[..2], &whole[2..4], &whole[4..]],
            _ => whole.split(':').collect(),
        };
        let number = |digits: &str| digits.parse::<u32>().ok().map(i128::from);
        let nanos = number(format!("{fraction:0<9}").get(..9)?)?;
        let clock = match parts[..] {
            [hours, minutes] if fraction.is_empty() => (number(hours)?, number(minutes)?, 0),
            [hours, minutes, seconds] => {
                (number(hours)?, number(minutes)?, number(seconds)? * SECOND + nanos)
            }
            _ => return None,
        };
        set_once(&mut self.clock, clock)?;
        if suffix.is_empty() { Some(()) } else { self.read_word(suffix) }
    }

    fn read_word(&mut self, word: &str) -> Option<()> {
        match word.to_ascii_lowercase().as_str() {
            "bc" => self.is_bc = true,
            "ad" => {}
            half @ ("am" | "pm") => set_once(&mut self.is_afternoon, half == "pm")?,
            _ if position_in(&WEEKDAYS, word).is_some() => {}
            _ => match (position_in(&MONTHS, word), signed_offset(word)) {
                (Some(index), _) => set_once(&mut self.named_month, index + 1)?,
                (_, Some(east)) => set_once(&mut self.zone, Zone::Fixed(east))?,
                _ => set_once(&mut self.zone, Zone::from_name(word).ok()?)?,
            },
        }
        Some(())
    }

    /// The year, month and day. The year is the number with more than two digits.
    fn date(&self) -> Option<(i64, i64, i64)> {
        let number = |digits: &str| digits.parse::<i64>().ok();
        let is_year = |digits: &str| digits.len() > 2;
        let (year, month, day) = match (self.named_month, &self.numbers[..]) {
            (None, [year, month, day] | [month, day, year]) if is_year(year) => {
                (year, number(month).filter(|_| !is_year(month))?, day)
            }
            (Some(month), [year, day] | [day, year]) if is_year(year) => (year, month, day),
            _ => return None,
        };
        Some((number(year)?, month, number(day)?))
    }

    /// The time since midnight, unless a field is out of its range.
    fn time(&self) -> Option<i128> {
        let (hours, minutes, nanos) = self.clock.unwrap_or_default();
        let hours = match self.is_afternoon {
            Some(_) if hours > 12 => return None,
            Some(is_afternoon) => hours % 12 + if is_afternoon { 12 } else { 0 },
            None => hours,
        };
        let time = hours * HOUR + minutes * MINUTE + nanos;
        (minutes < 60 && nanos <= MINUTE && time <= DAY).then_some(time)
    }
}

fn set_once<T>(slot: &mut Option<T>, value: T) -> Option<()> {
    slot.replace(value).is_none().then_some(())
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The place of a name, or of its first three letters, in a list.
fn position_in(names: &[&str], word: &str) -> Option<i64> {
    let is_meant =
        |name: &&str| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3]);
    names.iter().position(is_meant).map(|index| index as i64)
}
