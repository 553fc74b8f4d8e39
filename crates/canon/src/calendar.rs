//! Dates and times in the proleptic Gregorian calendar, spelled as PostgreSQL spells them.
//!
//! Dates are days and timestamps nanoseconds since 1970. The arithmetic is our own because
//! PostgreSQL's dates reach the year 5,874,897, far past the range of chrono.

pub const SECOND: i128 = 1_000_000_000;
pub const DAY: i128 = 86_400 * SECOND;

/// A parsed timestamp. With an offset in the text, `nanos` is in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub nanos: i128,
    pub has_offset: bool,
}

/// Years start in March here, so that the leap day comes last. An era is 400 years.
const DAYS_IN_ERA: i64 = 146_097;
const EPOCH_FROM_YEAR_ZERO: i64 = 719_468;

pub fn days_from_civil(year: i64, month: i64, day: i64) -> i64 {
    let year = year - i64::from(month <= 2);
    let of_era = year.rem_euclid(400);
    let of_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    let days = of_era * 365 + of_era / 4 - of_era / 100 + of_year;
    year.div_euclid(400) * DAYS_IN_ERA + days - EPOCH_FROM_YEAR_ZERO
}

pub fn civil_from_days(days: i64) -> (i64, i64, i64) {
    let days = days + EPOCH_FROM_YEAR_ZERO;
    let of_era = days.rem_euclid(DAYS_IN_ERA);
    let years = (of_era - of_era / 1460 + of_era / 36_524 - of_era / 146_096) / 365;
    let of_year = of_era - (365 * years + years / 4 - years / 100);
    let from_march = (5 * of_year + 2) / 153;
    let month = (from_march + 2) % 12 + 1;
    let year = years + days.div_euclid(DAYS_IN_ERA) * 400 + i64::from(month <= 2);
    (year, month, of_year - (153 * from_march + 2) / 5 + 1)
}

/// Reads `YYYY-MM-DD[( |T)HH:MM[:SS[.fraction]][ ][Z|UTC|±HH[[:]MM[:SS]]]][ BC]`.
#[inline]
pub fn parse_timestamp(text: &str) -> Option<Stamp> {
    parse_usual_timestamp(text.as_bytes()).or_else(|| parse_any_timestamp(text))
}

/// Reads `YYYY-MM-DD[( |T)HH:MM:SS[.fraction][Z|+00]]` by the positions of its digits.
fn parse_usual_timestamp(text: &[u8]) -> Option<Stamp> {
    let number = |digits: &[u8]| {
        let push = |number: i64, digit: &u8| {
            digit.is_ascii_digit().then(|| number * 10 + i64::from(digit - b'0'))
        };
        digits.iter().try_fold(0, push)
    };
    let (date @ [_, _, _, _, b'-', _, _, b'-', _, _], time) = text.split_first_chunk::<10>()?
    else {
        return None;
    };
    let [year, month, day] = [number(&date[..4])?, number(&date[5..7])?, number(&date[8..])?];
    let last_day = match month {
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => return None,
    };
    if year == 0 || !(1..=last_day).contains(&day) {
        return None;
    }
    let midnight = i128::from(days_from_civil(year, month, day)) * DAY;
    let (clock, rest) = match time.split_first_chunk::<9>() {
        Some((clock @ [b' ' | b'T', _, _, b':', _, _, b':', _, _], rest)) => (clock, rest),
        _ => return time.is_empty().then_some(Stamp { nanos: midnight, has_offset: false }),
    };
    let hours = number(&clock[1..3]).filter(|hours| *hours < 24)?;
    let minutes = number(&clock[4..6]).filter(|minutes| *minutes < 60)?;
    let seconds = number(&clock[7..]).filter(|seconds| *seconds < 60)?;
    let in_utc = rest.strip_suffix(b"Z").or(rest.strip_suffix(b"+00"));
    let fraction = match in_utc.unwrap_or(rest) {
        [] => 0,
        [b'.', digits @ ..] if (1..=9).contains(&digits.len()) => {
            number(digits)? * 10_i64.pow(9 - digits.len() as u32)
        }
        _ => return None,
    };
    let clock = ((hours * 60 + minutes) * 60 + seconds) * 1_000_000_000 + fraction;
    Some(Stamp { nanos: midnight + i128::from(clock), has_offset: in_utc.is_some() })
}

fn parse_any_timestamp(text: &str) -> Option<Stamp> {
    let (text, before_christ) = text.strip_suffix(" BC").map_or((text, false), |rest| (rest, true));
    let (date, time) = text.split_once([' ', 'T']).map_or((text, None), |(d, t)| (d, Some(t)));
    let mut parts = date.splitn(3, '-');
    let year = digits(parts.next()?, 4, 7).filter(|year| *year > 0)?;
    let year = if before_christ { 1 - year } else { year };
    let (month, day) = (digits(parts.next()?, 2, 2)?, digits(parts.next()?, 2, 2)?);
    let days = days_from_civil(year, month, day);
    if civil_from_days(days) != (year, month, day) {
        return None;
    }
    let midnight = i128::from(days) * DAY;
    let Some(time) = time else { return Some(Stamp { nanos: midnight, has_offset: false }) };
    let (clock, zone) = time.split_at(time.find([' ', '+', '-', 'Z']).unwrap_or(time.len()));
    let clock = parse_time(clock).map(i128::from).filter(|nanos| *nanos <= DAY)?;
    let offset = if zone.is_empty() { 0 } else { parse_offset(zone.trim_start())? };
    let nanos = midnight + clock - i128::from(offset) * SECOND;
    Some(Stamp { nanos, has_offset: !zone.is_empty() })
}

/// Reads `[-]H:MM[:SS[.fraction]]`. The hours may pass 24, as MySQL's do.
pub fn parse_time(text: &str) -> Option<i64> {
    let (text, sign) = text.strip_prefix('-').map_or((text, 1), |rest| (rest, -1));
    let (clock, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let mut parts = clock.splitn(3, ':');
    let hours = digits(parts.next()?, 1, 3)?;
    let minutes = digits(parts.next()?, 2, 2).filter(|minutes| *minutes < 60)?;
    let seconds = match parts.next() {
        Some(seconds) => digits(seconds, 2, 2).filter(|seconds| *seconds < 60)?,
        None if clock.len() == text.len() => 0,
        None => return None,
    };
    let (fraction, surplus) = fraction.split_at_checked(fraction.len().min(9))?;
    if surplus.bytes().any(|byte| byte != b'0') {
        return None;
    }
    let nanos = digits(fraction, 1, 9)? * 10_i64.pow(9 - fraction.len() as u32);
    Some(sign * (((hours * 60 + minutes) * 60 + seconds) * 1_000_000_000 + nanos))
}

/// Reads a time of day that ends in an offset, and gives the time of day in UTC.
pub fn parse_zoned_time(text: &str) -> Option<i64> {
    let (clock, zone) = text.split_at(text.find([' ', '+', '-', 'Z'])?);
    let clock = parse_time(clock).map(i128::from).filter(|nanos| *nanos <= DAY)?;
    let offset = i128::from(parse_offset(zone.trim_start())?) * SECOND;
    Some((clock - offset).rem_euclid(DAY) as i64)
}

/// Reads `Z`, `UTC` or `±HH[[:]MM[:SS]]` as seconds east of Greenwich.
pub fn parse_offset(text: &str) -> Option<i32> {
    let (sign, rest) = match text.split_at_checked(1)? {
        _ if text == "Z" || text == "UTC" => return Some(0),
        ("+", rest) => (1, rest.replace(':', "")),
        ("-", rest) => (-1, rest.replace(':', "")),
        _ => return None,
    };
    let packed = digits(&rest, 2, 6).filter(|_| rest.len() % 2 == 0)?;
    let packed = packed * 10_i64.pow(6 - rest.len() as u32);
    let (hours, minutes, seconds) = (packed / 10_000, packed / 100 % 100, packed % 100);
    (hours < 24 && minutes < 60 && seconds < 60)
        .then_some(sign * (hours * 3600 + minutes * 60 + seconds) as i32)
}

fn digits(text: &str, fewest: usize, most: usize) -> Option<i64> {
    let fits = (fewest..=most).contains(&text.len());
    (fits && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

pub fn format_date(days: i64) -> String {
    format_day(days, None)
}

/// `YYYY-MM-DD HH:MM:SS[.fraction]`, with no trailing zeros in the fraction.
pub fn format_timestamp(nanos: i128) -> String {
    format_day(nanos.div_euclid(DAY) as i64, Some(nanos.rem_euclid(DAY) as i64))
}

pub fn format_time(nanos: i64) -> String {
    let mut text = String::from(if nanos < 0 { "-" } else { "" });
    write_clock(&mut text, nanos.unsigned_abs());
    text
}

fn format_day(days: i64, clock: Option<i64>) -> String {
    let (year, month, day) = civil_from_days(days);
    let mut text = String::with_capacity(32);
    write_digits(&mut text, (if year > 0 { year } else { 1 - year }).unsigned_abs(), 4);
    for part in [month, day] {
        text.push('-');
        write_digits(&mut text, part.unsigned_abs(), 2);
    }
    if let Some(nanos) = clock {
        text.push(' ');
        write_clock(&mut text, nanos.unsigned_abs());
    }
    if year <= 0 {
        text.push_str(" BC");
    }
    text
}

fn write_clock(text: &mut String, nanos: u64) {
    let (seconds, fraction) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
    write_digits(text, seconds / 3600, 2);
    for part in [seconds / 60 % 60, seconds % 60] {
        text.push(':');
        write_digits(text, part, 2);
    }
    if fraction > 0 {
        text.push('.');
        write_digits(text, fraction, 9);
        text.truncate(text.trim_end_matches('0').len());
    }
}

/// Appends a number, with zeros before it up to a width. `write!` takes several times as long.
#[inline(always)]
fn write_digits(text: &mut String, number: u64, width: u32) {
    if number >= 10_u64.pow(width) {
        return text.push_str(itoa::Buffer::new().format(number));
    }
    for place in (0..width).rev() {
        text.push(char::from(b'0' + (number / 10_u64.pow(place) % 10) as u8));
    }
}

/// The nanoseconds in the last of `digits` fraction digits.
pub fn tick(digits: u8) -> i128 {
    10_i128.pow(9 - u32::from(digits.min(9)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_agree_with_chrono() {
        for days in (-719_162..2_932_896).step_by(97) {
            let date = chrono::DateTime::from_timestamp(days * 86_400, 0).unwrap().date_naive();
            assert_eq!(format_date(days), date.to_string());
            assert_eq!(parse_timestamp(&date.to_string()).unwrap().nanos, i128::from(days) * DAY);
        }
    }

    #[test]
    fn usual_timestamps_are_read_as_any_are() {
        let mut usual = 0;
        for model in ["2028-02-28", "0001-11-30T23:59:59Z", "1969-12-31 00:00:00.123456789+00"] {
            for (at, other) in
                (0..model.len()).flat_map(|at| "012369:-. TZ+".chars().map(move |c| (at, c)))
            {
                let changed = format!("{}{other}{}", &model[..at], &model[at + 1..]);
                for text in [&changed[..], &changed[..=at]] {
                    assert_eq!(parse_timestamp(text), parse_any_timestamp(text), "{text}");
                    usual += usize::from(parse_usual_timestamp(text.as_bytes()).is_some());
                }
            }
        }
        assert!(usual > 200, "{usual}");
    }

    #[test]
    fn timestamps_are_read_in_utc() {
        for (text, canonical) in [
            ("2030-03-01T02:00:00+05:30", "2030-02-28 20:30:00"),
            ("2030-03-01 02:00:00.250000000000 Z", "2030-03-01 02:00:00.25"),
            ("1969-12-31 23:59:59.999999-0100", "1970-01-01 00:59:59.999999"),
            ("0044-03-15 12:00 BC", "0044-03-15 12:00:00 BC"),
            ("5874897-12-31", "5874897-12-31 00:00:00"),
        ] {
            assert_eq!(format_timestamp(parse_timestamp(text).unwrap().nanos), canonical);
        }
        for text in ["2029-02-29", "0000-00-00", "2029-00-14", "2020-01-01 25:00", "2020-01-01 é"]
        {
            assert_eq!(parse_timestamp(text), None, "{text}");
        }
    }
}
