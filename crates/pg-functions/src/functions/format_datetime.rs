//! `to_char`, `to_date` and `to_timestamp` with patterns such as `YYYY-MM-DD`.
//!
//! A pattern of PostgreSQL's that is not known here is an error, and never copied as text.

use std::fmt::Write;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime};
use concord_error::{Error, Result, error};

use super::datetime::zone_for;
use super::extract::{JULIAN_1970, date_field};
use crate::datum::{DAY, Datum, HOUR, MICROSECOND, MINUTE, SECOND};
use crate::overload::{Call, Catalog};
use crate::text::{Civil, MONTHS, WEEKDAYS, checked_date, field_out_of_range, print_offset};
use crate::types::Type::{Date, Interval, Text, Timestamp, Timestamptz};
use crate::zone::Zone;

/// PostgreSQL's patterns. Of two that start alike, the longer comes first.
const PATTERNS: &[&str] = &[
    "A.D.", "A.M.", "AD", "AM", "B.C.", "BC", "CC", "DAY", "DDD", "DD", "DY", "D", "FF1", "FF2",
    "FF3", "FF4", "FF5", "FF6", "FX", "HH24", "HH12", "HH", "IDDD", "ID", "IW", "IYYY", "IYY",
    "IY", "I", "J", "MI", "MM", "MONTH", "MON", "MS", "OF", "P.M.", "PM", "Q", "RM", "SSSSS",
    "SSSS", "SS", "TZH", "TZM", "TZ", "US", "WW", "W", "Y,YYY", "YYYY", "YYY", "YY", "Y",
];
/// The patterns that may also be written with only their first letter in capitals.
const NAME_PATTERNS: [&str; 4] = ["Day", "Dy", "Month", "Mon"];

pub fn add(catalog: &mut Catalog) {
    for ty in [Timestamp, Timestamptz, Interval] {
        catalog.add("to_char", &[ty, Text], Text, to_char);
    }
    catalog.add("to_date", &[Text, Text], Date, |call| Ok(Datum::Moment(read(call)?.date)));
    catalog.add("to_timestamp", &[Text, Text], Timestamptz, |call| {
        let Reading { date, time, zone } = read(call)?;
        Ok(zone.unwrap_or(call.zone).instant(date + time).into())
    });
}

/// Whether a template is in the notation of DataFusion and `strftime`, such as `%Y-%m`.
pub fn is_strftime(template: &str) -> bool {
    let starts_a_field =
        |rest: &str| rest.starts_with(|next: char| next.is_ascii_graphic() && next != '"');
    template.split('%').skip(1).any(starts_a_field)
}

/// A piece of a template.
enum Piece<'a> {
    Text(char),
    Field(Field<'a>),
}

struct Field<'a> {
    pattern: &'static str,
    /// The pattern as it is written, which decides the case of a name.
    written: &'a str,
    /// `FM` came before it: no padding.
    is_bare: bool,
    /// The `TH` or `th` that follows it.
    ordinal: Option<&'a str>,
}

fn pieces(template: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut rest = template;
    let mut in_quotes = false;
    while let Some(character) = rest.chars().next() {
        if !in_quotes && let Some((field, after)) = take_field(rest) {
            pieces.push(Piece::Field(field));
            rest = after;
            continue;
        }
        rest = &rest[character.len_utf8()..];
        match (character, rest.chars().next()) {
            ('\\', Some(escaped)) if in_quotes || escaped == '"' => {
                pieces.push(Piece::Text(escaped));
                rest = &rest[escaped.len_utf8()..];
            }
            ('"', _) => in_quotes = !in_quotes,
            _ => pieces.push(Piece::Text(character)),
        }
    }
    pieces
}

fn take_field(text: &str) -> Option<(Field<'_>, &str)> {
    // `TM` asks for the server's language, which is English, and drops the padding as `FM` does.
    let prefix = ["FM", "fm", "TM", "tm"].into_iter().find(|prefix| text.starts_with(prefix));
    let text = &text[prefix.map_or(0, str::len)..];
    let (pattern, written) = PATTERNS.iter().find_map(|pattern| {
        let written =
            text.get(..pattern.len()).filter(|head| head.eq_ignore_ascii_case(pattern))?;
        let is_lower = !written.contains(|letter: char| letter.is_ascii_uppercase());
        (written == *pattern || is_lower || NAME_PATTERNS.contains(&written))
            .then_some((*pattern, written))
    })?;
    let is_name = NAME_PATTERNS.iter().any(|name| name.eq_ignore_ascii_case(pattern));
    let is_bare = prefix.is_some_and(|prefix| is_name || prefix.eq_ignore_ascii_case("FM"));
    let rest = &text[pattern.len()..];
    let ordinal = rest.get(..2).filter(|suffix| ["TH", "th"].contains(suffix));
    Some((Field { pattern, written, is_bare, ordinal }, &rest[ordinal.map_or(0, str::len)..]))
}

fn unsupported(field: &Field) -> Error {
    error!(Unsupported, "the pattern \"{}\" is not supported here", field.written)
        .with_hint("Put text that is no pattern in double quotes.")
}

fn to_char(call: &Call) -> Result<Datum> {
    let template = call[1].text()?;
    if template.is_empty() {
        return Ok(Datum::Null);
    }
    if let (Datum::Moment(instant), true) = (&call[0], is_strftime(template)) {
        let text = strftime(*instant, zone_for(call, 0), template);
        return text
            .map(Into::into)
            .ok_or_else(|| error!(InvalidArgument, "invalid format \"{template}\""));
    }
    let mut text = String::new();
    for piece in pieces(template) {
        match piece {
            Piece::Text(character) => text.push(character),
            Piece::Field(field) => {
                let printed = match &call[0] {
                    Datum::Interval(interval) => interval_field(&field, *interval),
                    moment => {
                        let zone = (call.types[0] == Timestamptz).then_some(call.zone);
                        timestamp_field(&field, moment.moment()?, zone)
                    }
                };
                text.push_str(&printed.ok_or_else(|| unsupported(&field))?);
            }
        }
    }
    Ok(text.into())
}

fn strftime(instant: i128, zone: Zone, template: &str) -> Option<String> {
    let seconds = instant.div_euclid(SECOND).try_into().ok()?;
    let time = DateTime::from_timestamp(seconds, instant.rem_euclid(SECOND) as u32)?;
    let offset = FixedOffset::east_opt((zone.offset_at(instant) / SECOND) as i32)?;
    let mut text = String::new();
    write!(text, "{}", time.with_timezone(&offset).format(template)).ok().map(|()| text)
}

impl Field<'_> {
    fn number(&self, value: impl Into<i128>, width: usize) -> String {
        let value = value.into();
        let width = if self.is_bare { 0 } else { width + usize::from(value < 0) };
        let suffix = match (self.ordinal, value.abs() % 100, value.abs() % 10) {
            (None, ..) => "",
            (_, 11..=13, _) | (_, _, 0 | 4..) => "th",
            (_, _, 1) => "st",
            (_, _, 2) => "nd",
            _ => "rd",
        };
        let suffix = if self.ordinal == Some("TH") { suffix.to_uppercase() } else { suffix.into() };
        format!("{value:0width$}{suffix}")
    }

    /// A name, in the case of the pattern.
    fn name(&self, name: &str, width: usize) -> String {
        let width = if self.is_bare { 0 } else { width };
        let padded = format!("{name:width$}");
        match self.written {
            written if written == self.pattern => padded.to_uppercase(),
            written if NAME_PATTERNS.contains(&written) => padded,
            _ => padded.to_lowercase(),
        }
    }

    /// The last digits of a year, as many as the pattern has letters.
    fn year(&self, year: i64) -> String {
        match self.pattern.len() {
            4 => self.number(year, 4),
            digits => self.number(year % 10_i64.pow(digits as u32), digits),
        }
    }
}

fn clock_field(field: &Field, nanos: i128) -> Option<String> {
    let hours = nanos / HOUR;
    let fraction =
        |digits: usize| format!("{:0digits$}", nanos % SECOND / 10_i128.pow(9 - digits as u32));
    Some(match field.pattern {
        "HH24" => field.number(hours, 2),
        "HH" | "HH12" => field.number((hours + 11) % 12 + 1, 2),
        "MI" => field.number(nanos / MINUTE % 60, 2),
        "SS" => field.number(nanos / SECOND % 60, 2),
        "SSSS" | "SSSSS" => field.number(nanos / SECOND, 0),
        "AM" | "PM" => field.name(if hours % 24 < 12 { "AM" } else { "PM" }, 0),
        "A.M." | "P.M." => field.name(if hours % 24 < 12 { "A.M." } else { "P.M." }, 0),
        _ if field.ordinal.is_some() => return None,
        "MS" => fraction(3),
        "US" => fraction(6),
        "FX" => String::new(),
        pattern => fraction(pattern.strip_prefix("FF")?.parse().ok()?),
    })
}

fn interval_field(field: &Field, interval: crate::datum::Interval) -> Option<String> {
    match field.pattern {
        _ if interval.months.min(interval.days).min(interval.nanos) < 0 => None,
        "YYYY" | "YYY" | "YY" | "Y" => Some(field.year((interval.months / 12) as i64)),
        "MM" => Some(field.number(interval.months % 12, 2)),
        "DD" => Some(field.number(interval.days, 2)),
        _ => clock_field(field, interval.nanos),
    }
}

fn timestamp_field(field: &Field, instant: i128, zone: Option<Zone>) -> Option<String> {
    let offset = zone.map_or(0, |zone| zone.offset_at(instant));
    let date = Civil::new(instant + offset);
    let month = MONTHS[date.month as usize - 1];
    let weekday = WEEKDAYS[date.weekday() as usize];
    let (iso_year, iso_week) = date.iso_week();
    Some(match field.pattern {
        "YYYY" | "YYY" | "YY" | "Y" => field.year(date.year_of_era()),
        "IYYY" | "IYY" | "IY" | "I" => field.year(Civil { year: iso_year, ..date }.year_of_era()),
        "CC" => field.number(date_field("century", date)?, 2),
        "Q" => field.number(date_field("quarter", date)?, 1),
        "MM" => field.number(date.month, 2),
        "MONTH" => field.name(month, 9),
        "MON" => field.name(&month[..3], 0),
        "WW" => field.number((date.day_of_year() - 1) / 7 + 1, 2),
        "W" => field.number((date.day - 1) / 7 + 1, 1),
        "IW" => field.number(iso_week, 2),
        "DDD" => field.number(date.day_of_year(), 3),
        "IDDD" => field.number((iso_week - 1) * 7 + date.iso_weekday(), 3),
        "DD" => field.number(date.day, 2),
        "D" => field.number(date.weekday() + 1, 1),
        "ID" => field.number(date.iso_weekday(), 1),
        "DAY" => field.name(weekday, 9),
        "DY" => field.name(&weekday[..3], 0),
        "J" => field.number(date.days() + JULIAN_1970, 0),
        "AD" | "BC" => field.name(if date.year > 0 { "AD" } else { "BC" }, 0),
        "A.D." | "B.C." => field.name(if date.year > 0 { "A.D." } else { "B.C." }, 0),
        "TZ" => match zone {
            Some(zone) => field.name(&zone.abbreviation_at(instant)?, 0),
            None => String::new(),
        },
        "OF" if !field.is_bare => print_offset(offset / MINUTE * MINUTE),
        "TZH" => print_offset(offset)[..3].into(),
        "TZM" => format!("{:02}", offset.abs() / MINUTE % 60),
        _ => return clock_field(field, date.time),
    })
}

/// What a text says under a template.
struct Reading {
    date: i128,
    time: i128,
    zone: Option<Zone>,
}

fn read(call: &Call) -> Result<Reading> {
    let (text, template) = (call[0].text()?, call[1].text()?);
    let misfit = || error!(InvalidData, "\"{text}\" does not fit the pattern \"{template}\"");
    if is_strftime(template) {
        return strptime(text, template).ok_or_else(misfit);
    }
    let pieces = pieces(template);
    let mut fields = ReadFields::default();
    let mut rest = text;
    for (index, piece) in pieces.iter().enumerate() {
        rest = match piece {
            _ if rest.is_empty() => break,
            Piece::Text(letter) if letter.is_alphanumeric() => {
                rest.strip_prefix(*letter).ok_or_else(misfit)?
            }
            // A separator stands for any one separator, or for none.
            Piece::Text(_)
                if matches!(
                    pieces.get(index + 1),
                    Some(Piece::Field(Field { pattern: "TZH", .. }))
                ) =>
            {
                rest
            }
            Piece::Text(_) => {
                let is_separator = |next: char| next == ' ' || next.is_ascii_punctuation();
                rest.strip_prefix(is_separator).unwrap_or(rest)
            }
            Piece::Field(field) => {
                let is_packed =
                    matches!(pieces.get(index + 1), Some(Piece::Field(_))) && !field.is_bare;
                let after = fields.read(field, rest.trim_start(), is_packed)?;
                after.ok_or_else(misfit)?.trim_start()
            }
        };
    }
    fields.finish()
}

fn strptime(text: &str, template: &str) -> Option<Reading> {
    let zoned = DateTime::parse_from_str(text, template).ok();
    let clock = zoned.map(|zoned| zoned.naive_local());
    let clock = clock.or_else(|| NaiveDateTime::parse_from_str(text, template).ok());
    let clock =
        clock.or_else(|| NaiveDate::parse_from_str(text, template).ok().map(Into::into))?.and_utc();
    let nanos = i128::from(clock.timestamp()) * SECOND + i128::from(clock.timestamp_subsec_nanos());
    let zone = zoned.map(|zoned| Zone::Fixed(zoned.offset().local_minus_utc()));
    Some(Reading { date: nanos - nanos.rem_euclid(DAY), time: nanos.rem_euclid(DAY), zone })
}

/// The fields that have been read so far.
#[derive(Default)]
struct ReadFields {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    hour: Option<i64>,
    minute: Option<i64>,
    second: Option<i64>,
    micros: Option<i64>,
    zone_hours: Option<i64>,
    zone_minutes: Option<i64>,
    is_west: bool,
    has_twelve_hours: bool,
    is_afternoon: bool,
}

impl ReadFields {
    /// Reads one field, and gives the text after it. A packed number has no separator after it, and
    /// so has as many digits as its pattern prints.
    fn read<'a>(
        &mut self,
        field: &Field,
        mut text: &'a str,
        is_packed: bool,
    ) -> Result<Option<&'a str>> {
        let (slot, width) = match field.pattern {
            _ if field.ordinal.is_some() => return Err(unsupported(field)),
            "MONTH" | "MON" => {
                let found = take_name(text, &MONTHS, field.pattern == "MON");
                self.month = found.map(|(index, _)| index + 1);
                return Ok(found.map(|(_, rest)| rest));
            }
            "DAY" | "DY" => {
                return Ok(take_name(text, &WEEKDAYS, field.pattern == "DY").map(|(_, rest)| rest));
            }
            "AM" | "PM" => {
                let found = take_name(text, &["AM", "PM"], false);
                self.has_twelve_hours = true;
                self.is_afternoon = matches!(found, Some((1, _)));
                return Ok(found.map(|(_, rest)| rest));
            }
            "YYYY" => (&mut self.year, 4),
            "YY" => (&mut self.year, 2),
            "MM" => (&mut self.month, 2),
            "DD" => (&mut self.day, 2),
            "HH24" => (&mut self.hour, 2),
            "HH" | "HH12" => {
                self.has_twelve_hours = true;
                (&mut self.hour, 2)
            }
            "MI" => (&mut self.minute, 2),
            "SS" => (&mut self.second, 2),
            "MS" => (&mut self.micros, 3),
            "US" => (&mut self.micros, 6),
            "TZH" => {
                self.is_west = text.starts_with('-');
                text = text.strip_prefix(['+', '-']).unwrap_or(text);
                (&mut self.zone_hours, 2)
            }
            "TZM" => (&mut self.zone_minutes, 2),
            _ => return Err(unsupported(field)),
        };
        let found = text.bytes().take_while(u8::is_ascii_digit).count();
        let Some((digits, rest)) = text.split_at_checked(if is_packed { width } else { found })
        else {
            return Ok(None);
        };
        let number = digits.parse::<i32>().ok().filter(|_| digits.len() <= found).map(i64::from);
        let value = match (field.pattern, number) {
            ("MS" | "US", _) if digits.len() > width => None,
            ("MS" | "US", Some(number)) => Some(number * 10_i64.pow(6 - digits.len() as u32)),
            ("YY", Some(year @ ..70)) if digits.len() < 4 => Some(year + 2000),
            ("YY", Some(year @ ..100)) if digits.len() < 4 => Some(year + 1900),
            ("YY", _) if digits.len() < 4 => None,
            _ => number,
        };
        Ok(value.filter(|value| slot.replace(*value).is_none()).map(|_| rest))
    }

    fn finish(self) -> Result<Reading> {
        let [hour, minute, second, micros] = [self.hour, self.minute, self.second, self.micros]
            .map(|field| i128::from(field.unwrap_or(0)));
        let hour = match (self.has_twelve_hours, hour) {
            (false, ..24) => hour,
            (true, 1..=12) => hour % 12 + if self.is_afternoon { 12 } else { 0 },
            _ => return Err(field_out_of_range()),
        };
        let offset = self.zone_hours.map(|hours| (hours, self.zone_minutes.unwrap_or(0)));
        if minute > 59
            || second > 59
            || offset.is_some_and(|(hours, minutes)| hours > 15 || minutes > 59)
        {
            return Err(field_out_of_range());
        }
        let sign = if self.is_west { -1 } else { 1 };
        // PostgreSQL takes a month or a day of zero for one that was left out.
        let [month, day] = [self.month, self.day].map(|field| field.unwrap_or(1).max(1));
        Ok(Reading {
            date: checked_date(self.year.unwrap_or(0), month, day)?,
            time: hour * HOUR + minute * MINUTE + second * SECOND + micros * MICROSECOND,
            zone: offset
                .map(|(hours, minutes)| Zone::Fixed(sign * (hours * 3600 + minutes * 60) as i32)),
        })
    }
}

/// The place of the name that a text starts with, and the text after it.
fn take_name<'a>(text: &'a str, names: &[&str], is_short: bool) -> Option<(i64, &'a str)> {
    names.iter().zip(0..).find_map(|(name, index)| {
        let name = if is_short { &name[..3] } else { name };
        let (head, rest) = text.split_at_checked(name.len())?;
        head.eq_ignore_ascii_case(name).then_some((index, rest))
    })
}
