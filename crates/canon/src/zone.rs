//! Time zones, for reading wall-clock times as instants.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use concord_error::{Error, error};
use serde::{Deserialize, Serialize};

use crate::calendar::{civil_from_days, days_from_civil, parse_offset};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Zone {
    /// Seconds east of Greenwich.
    Fixed(i32),
    Named(Tz),
}

const DAY_SECONDS: i64 = 86_400;
/// Where the tables of `chrono_tz` end.
const LAST_KNOWN_YEAR: i64 = 2099;

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// The offset in force at an instant, in seconds.
    pub fn offset_at(self, utc_seconds: i64) -> i32 {
        match self {
            Self::Fixed(offset) => offset,
            Self::Named(zone) => {
                let known = in_a_known_year(utc_seconds.clamp(-(1 << 42), 1 << 43));
                let instant = DateTime::from_timestamp(known, 0).unwrap_or_default();
                zone.offset_from_utc_datetime(&instant.naive_utc()).fix().local_minus_utc()
            }
        }
    }

    /// The offset of a wall-clock time: the earlier reading of an hour that came twice, and `None`
    /// in an hour that the clocks skipped.
    pub fn offset_of(self, local_seconds: i64) -> Option<i32> {
        let holds = |offset: &i32| self.offset_at(local_seconds - i64::from(*offset)) == *offset;
        self.offsets_around(local_seconds).into_iter().find(holds)
    }

    /// Every offset that a wall-clock time can be read with: two where the clocks changed.
    pub fn readings_of(self, local_seconds: i64) -> Vec<i32> {
        let mut offsets = self.offsets_around(local_seconds).to_vec();
        if self.offset_of(local_seconds).is_some() {
            offsets.retain(|offset| self.offset_at(local_seconds - i64::from(*offset)) == *offset);
        }
        offsets.dedup();
        offsets
    }

    /// For an instant in an hour that came twice: how many seconds earlier the clocks first showed
    /// its time, which is 0 the first time round.
    pub(crate) fn repeats_after(self, utc_seconds: i64) -> Option<i32> {
        let offset = self.offset_at(utc_seconds);
        match self.readings_of(utc_seconds + i64::from(offset))[..] {
            [first, _] => Some(first - offset),
            _ => None,
        }
    }

    fn offsets_around(self, seconds: i64) -> [i32; 2] {
        [self.offset_at(seconds - DAY_SECONDS), self.offset_at(seconds + DAY_SECONDS)]
    }

    /// Each wall-clock second in `from..to` at which [`Self::offset_of`] changes, with its new
    /// answer, starting with `from`. Dialects write these into SQL, so that no server's own
    /// time-zone data is relied on.
    pub fn spans(self, from: i64, to: i64) -> Vec<(i64, Option<i32>)> {
        let mut spans = vec![(from, self.offset_of(from))];
        let mut at = from;
        while at < to {
            let current = self.offset_of(at);
            let mut next = (at + DAY_SECONDS).min(to);
            if self.offset_of(next) != current {
                while next - at > 1 {
                    let middle = at + (next - at) / 2;
                    *(if self.offset_of(middle) == current { &mut at } else { &mut next }) = middle;
                }
                spans.push((next, self.offset_of(next)));
            }
            at = next;
        }
        spans
    }
}

/// A zone's last rule goes on for ever, so a later year is as the last known one with its calendar.
fn in_a_known_year(seconds: i64) -> i64 {
    let (year, ..) = civil_from_days(seconds.div_euclid(DAY_SECONDS));
    if year <= LAST_KNOWN_YEAR {
        return seconds;
    }
    let start = |year| days_from_civil(year, 1, 1);
    let calendar = |year| (start(year) % 7, start(year + 1) - start(year));
    let mut known = (LAST_KNOWN_YEAR - 27..=LAST_KNOWN_YEAR).rev();
    let twin = known.find(|known| calendar(*known) == calendar(year)).unwrap_or(LAST_KNOWN_YEAR);
    seconds - (start(year) - start(twin)) * DAY_SECONDS
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let named = || TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
        parse_offset(&name.to_uppercase())
            .map(Self::Fixed)
            .or_else(|| named().copied().map(Self::Named))
            .ok_or_else(|| {
                error!(InvalidArgument, "time zone \"{name}\" is not known")
                    .with_hint("Give a name such as 'Europe/Paris', or an offset such as '+01:00'.")
            })
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        match zone {
            Zone::Fixed(seconds) => format!("{seconds} s"),
            Zone::Named(zone) => zone.name().into(),
        }
    }
}

impl TryFrom<String> for Zone {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let seconds = text.strip_suffix(" s").and_then(|seconds| seconds.parse().ok());
        seconds.map_or_else(|| text.parse(), |seconds| Ok(Self::Fixed(seconds)))
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Fixed(0) => f.write_str("UTC"),
            Self::Fixed(offset) => {
                let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
                write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60)
            }
            Self::Named(zone) => f.write_str(zone.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calendar::{SECOND, parse_timestamp};

    fn seconds(text: &str) -> i64 {
        (parse_timestamp(text).unwrap().nanos / SECOND) as i64
    }

    #[test]
    fn spans_mark_the_skipped_hour_and_keep_the_earlier_of_a_doubled_one() {
        let paris: Zone = "europe/paris".parse().unwrap();
        assert_eq!(
            paris.spans(seconds("2026-01-01"), seconds("2027-01-01")),
            [
                (seconds("2026-01-01"), Some(3600)),
                (seconds("2026-03-29 02:00"), None),
                (seconds("2026-03-29 03:00"), Some(7200)),
                (seconds("2026-10-25 03:00"), Some(3600)),
            ]
        );
        assert_eq!(paris.readings_of(seconds("2026-10-25 02:30")), [7200, 3600]);
        assert_eq!(paris.readings_of(seconds("2026-10-25 03:30")), [3600]);
    }
}
