//! Time zones, as PostgreSQL names them and reads wall clocks in them.

use chrono::{DateTime, Datelike, LocalResult, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{OffsetName, TZ_VARIANTS, Tz};
use concord_canon::calendar::days_from_civil;
use concord_error::{Result, error};

use crate::datum::{DAY, SECOND};

/// The abbreviations that stand for a fixed offset, in hours. They come before zones of their name.
const ABBREVIATIONS: &[(i32, &[&str])] = &[
    (0, &["UTC", "GMT", "Z", "UCT", "ZULU", "WET"]),
    (1, &["CET", "MET", "BST"]),
    (2, &["CEST", "EET"]),
    (3, &["EEST"]),
    (9, &["JST"]),
    (-4, &["EDT"]),
    (-5, &["EST", "CDT"]),
    (-6, &["CST", "MDT"]),
    (-7, &["MST", "PDT"]),
    (-8, &["PST"]),
    (-10, &["HST"]),
];
/// The zone data lists no change of clocks after this year.
const LAST_LISTED_YEAR: i32 = 2099;

/// A time zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Zone {
    /// So many seconds east of Greenwich.
    Fixed(i32),
    Named(Tz),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// Reads a session's zone: a name, or an offset such as `+02:00` that counts eastward.
    pub fn from_setting(setting: &str) -> Result<Self> {
        let fixed = || signed_offset(setting).map(Self::Fixed);
        setting.parse().ok().map(Self::Named).or_else(fixed).ok_or_else(|| unknown(setting))
    }

    /// Reads the zone of `AT TIME ZONE`. As in POSIX, `+02` and `UTC+2` count westward.
    pub(crate) fn from_name(name: &str) -> Result<Self> {
        let is_named = |other: &&str| other.eq_ignore_ascii_case(name);
        if let Some((hours, _)) = ABBREVIATIONS.iter().find(|(_, all)| all.iter().any(is_named)) {
            return Ok(Self::Fixed(hours * 3600));
        }
        let named = name.parse().ok();
        let named = named.or_else(|| TZ_VARIANTS.into_iter().find(|zone| is_named(&zone.name())));
        let offset = name.trim_start_matches(|letter: char| letter.is_ascii_alphabetic());
        let posix = || signed_offset(offset).filter(|_| offset.len() < 4 || offset.contains(':'));
        let zone = named.map(Self::Named).or_else(|| posix().map(|west| Self::Fixed(-west)));
        zone.ok_or_else(|| unknown(name))
    }

    /// The offset from UTC at an instant, in nanoseconds.
    pub(crate) fn offset_at(self, instant: i128) -> i128 {
        let seconds = match self {
            Self::Fixed(seconds) => seconds,
            Self::Named(zone) => {
                zone.offset_from_utc_datetime(&listed_time(instant)).fix().local_minus_utc()
            }
        };
        i128::from(seconds) * SECOND
    }

    /// The zone's abbreviation at an instant, if it has one in letters.
    pub(crate) fn abbreviation_at(self, instant: i128) -> Option<String> {
        let Self::Named(zone) = self else { return None };
        zone.offset_from_utc_datetime(&listed_time(instant)).abbreviation().map(String::from)
    }

    /// The wall clock at an instant.
    pub(crate) fn wall_clock(self, instant: i128) -> i128 {
        instant + self.offset_at(instant)
    }

    /// The instant at which the wall clock shows a time. A time that comes twice is the later one,
    /// and one that is skipped is read with the offset before the change.
    pub(crate) fn instant(self, clock: i128) -> i128 {
        let Self::Named(zone) = self else { return clock - self.offset_at(clock) };
        match zone.offset_from_local_datetime(&listed_time(clock)) {
            LocalResult::Single(offset) | LocalResult::Ambiguous(_, offset) => {
                clock - i128::from(offset.fix().local_minus_utc()) * SECOND
            }
            LocalResult::None => clock - self.offset_at(clock - DAY),
        }
    }
}

/// A time at which the zone data gives the offset for `nanos`: itself, or the same day of the last
/// listed year that has the same calendar.
pub fn listed_time(nanos: i128) -> NaiveDateTime {
    const LIMIT_SECONDS: i128 = 8_000_000_000_000;
    let seconds = nanos.div_euclid(SECOND).clamp(-LIMIT_SECONDS, LIMIT_SECONDS) as i64;
    let time = DateTime::from_timestamp(seconds, 0).unwrap_or_default().naive_utc();
    if time.year() <= LAST_LISTED_YEAR {
        return time;
    }
    let calendar =
        |year: i32| [1, 3].map(|month| days_from_civil(year.into(), month, 1).rem_euclid(7));
    let year = (0..LAST_LISTED_YEAR).rev().find(|year| calendar(*year) == calendar(time.year()));
    year.and_then(|year| time.with_year(year)).unwrap_or(time)
}

/// The seconds in `+2`, `-0530`, `+05:30` or `+00:53:28`.
pub(crate) fn signed_offset(text: &str) -> Option<i32> {
    let digits = text.strip_prefix(['+', '-'])?;
    if !digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b':') {
        return None;
    }
    let parts: Vec<&str> = match digits.len() {
        3 | 4 if !digits.contains(':') => <[_; 2]>::from(digits.split_at(digits.len() - 2)).into(),
        _ => digits.splitn(3, ':').collect(),
    };
    let mut seconds = 0;
    for (part, (unit, limit)) in parts.into_iter().zip([(3600, 16), (60, 60), (1, 60)]) {
        seconds += unit * part.parse::<i32>().ok().filter(|count| *count < limit)?;
    }
    Some(if text.starts_with('-') { -seconds } else { seconds })
}

fn unknown(name: &str) -> concord_error::Error {
    error!(InvalidArgument, "time zone \"{name}\" not recognized")
        .with_hint("Name a region, such as 'Europe/Berlin'.")
}
