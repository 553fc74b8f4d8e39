//! Time templates in filters, such as `${yyyyMMdd-1d}`, and the date patterns that they share with
//! `window_format`.

use std::fmt::Write;

use chrono::format::{Parsed, StrftimeItems};
use chrono::{DateTime, Months, NaiveDateTime, TimeDelta, Utc};
use concord_canon::Zone;
use concord_error::{Result, error};

/// From the largest unit to the smallest, each with its `strftime` code.
const FIELDS: [(&str, &str); 8] = [
    ("yyyy", "%Y"),
    ("yy", "%y"),
    ("MM", "%m"),
    ("dd", "%d"),
    ("HH", "%H"),
    ("mm", "%M"),
    ("ss", "%S"),
    ("SSS", "%3f"),
];

#[derive(Debug, Clone)]
pub struct DatePattern {
    strftime: String,
    /// Its texts sort as their dates do.
    pub is_sortable: bool,
}

impl DatePattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let (mut strftime, mut units, mut rest) = (String::new(), Vec::new(), pattern);
        while let Some(next) = rest.chars().next() {
            let spelled = |(letters, code): &(&'static str, &'static str)| {
                let upper =
                    ["yyyy", "dd"].contains(letters) && rest.starts_with(&letters.to_uppercase());
                (rest.starts_with(letters) || upper)
                    .then_some(*letters)
                    .or(rest.starts_with(code).then_some(*code))
            };
            let length = match FIELDS
                .iter()
                .enumerate()
                .find_map(|(unit, field)| Some((unit, spelled(field)?)))
            {
                Some((unit, written)) => {
                    strftime.push_str(FIELDS[unit].1);
                    units.push(unit);
                    written.len()
                }
                // Only these may stand between fields: a quote would end the filter's string.
                None if "-/:._ T".contains(next) || next.is_ascii_digit() => {
                    strftime.push(next);
                    1
                }
                None => {
                    return Err(error!(
                        InvalidArgument,
                        "date pattern \"{pattern}\" cannot be read at \"{rest}\""
                    )
                    .with_hint("Use yyyy, MM, dd, HH, mm, ss and SSS."));
                }
            };
            rest = &rest[length..];
        }
        let is_sortable =
            units.first() == Some(&0) && units[1..].iter().copied().eq(2..units.len() + 1);
        Ok(Self { strftime, is_sortable })
    }

    pub fn format(&self, time: NaiveDateTime) -> String {
        let mut text = String::new();
        let _ = write!(text, "{}", time.format(&self.strftime));
        text
    }

    /// The fields that the pattern lacks are at their least.
    pub fn parse(&self, text: &str) -> Option<NaiveDateTime> {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, StrftimeItems::new(&self.strftime)).ok()?;
        let _ =
            [parsed.set_month(1), parsed.set_day(1), parsed.set_minute(0), parsed.set_second(0)];
        if parsed.hour_mod_12().is_none() {
            parsed.set_hour(0).ok()?;
        }
        parsed.to_naive_datetime_with_offset(0).ok()
    }
}

/// Any `${…}` that does not start like a date pattern is left as it is.
pub fn fill_in(filter: &str, start: DateTime<Utc>, zone: Zone) -> Result<String> {
    let now = start.naive_utc() + TimeDelta::seconds(zone.offset_at(start.timestamp()).into());
    let (mut filled, mut rest) = (String::new(), filter);
    while let Some((before, after)) = rest.split_once("${") {
        filled.push_str(before);
        let starts_like_a_date = FIELDS.iter().any(|(letters, _)| after.starts_with(letters))
            || after.starts_with("YYYY");
        rest = match after.split_once('}').filter(|_| starts_like_a_date) {
            Some((template, after)) => {
                filled.push_str(&expand(template, now)?);
                after
            }
            None => {
                filled.push_str("${");
                after
            }
        };
    }
    Ok(filled + rest)
}

/// A pattern, then any number of shifts such as `-8H`.
fn expand(template: &str, mut time: NaiveDateTime) -> Result<String> {
    let mut pattern = template;
    let mut shifts = Vec::new();
    while let Some(sign) = pattern.rfind(['+', '-'])
        && let Some((amount, unit)) = pattern[sign..].split_at_checked(pattern.len() - sign - 1)
        && let Ok(amount) = amount.parse::<i32>()
        && unit.chars().all(char::is_alphabetic)
    {
        shifts.push((amount, unit));
        pattern = &pattern[..sign];
    }
    for (amount, unit) in shifts.into_iter().rev() {
        time = shifted(time, amount, unit).ok_or_else(|| {
            error!(InvalidArgument, "template \"${{{template}}}\" has a shift that cannot be made")
                .with_hint("The units are y, M, w, d, H, m and s.")
        })?;
    }
    Ok(DatePattern::new(pattern)?.format(time))
}

fn shifted(time: NaiveDateTime, amount: i32, unit: &str) -> Option<NaiveDateTime> {
    let seconds = match unit {
        "y" | "M" => {
            let months =
                Months::new(amount.unsigned_abs().checked_mul(if unit == "y" { 12 } else { 1 })?);
            return if amount < 0 {
                time.checked_sub_months(months)
            } else {
                time.checked_add_months(months)
            };
        }
        "w" => 604_800,
        "d" | "D" => 86_400,
        "H" | "h" => 3600,
        "m" => 60,
        "s" => 1,
        _ => return None,
    };
    time.checked_add_signed(TimeDelta::try_seconds(i64::from(amount) * seconds)?)
}
