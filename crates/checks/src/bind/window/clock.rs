//! Instants and wall clocks, as nanoseconds since 1970, and how a column keeps them.

use chrono::{DateTime, Datelike, NaiveDateTime};
use concord_canon::calendar::{self, DAY, SECOND};
use concord_canon::{Form, Kind, PerSide, Role, SOURCE, Zone};
use concord_error::Result;

use super::zone;
use crate::bind::template::DatePattern;
use crate::options::{Options, SOURCE_TIME_ZONE, TARGET_TIME_ZONE, WINDOW_TIME_ZONE, duration};

/// How one side's column keeps time.
pub struct Clock {
    kind: Kind,
    pub zone: Zone,
    /// Only for a column of text or numbers.
    pub pattern: Option<DatePattern>,
}

pub const MICROSECOND: i128 = 1000;

/// The zone of the bounds, and each side's clock. The two sides must select the same rows, so
/// partitions share one zone, and timestamps keep any zone in which the check compares them.
pub fn clocks(
    kinds: PerSide<Kind>,
    side_zones: PerSide<Zone>,
    form: Form,
    pattern: &Option<DatePattern>,
    options: &Options,
) -> Result<(Zone, PerSide<Clock>)> {
    let is_partition = |kind| match kind {
        Kind::Date => true,
        Kind::Timestamp { .. } => false,
        _ => form == Form::Date || pattern.is_some(),
    };
    let zone = match is_partition(kinds[SOURCE]) && !options.has(WINDOW_TIME_ZONE) {
        true => side_zones[SOURCE],
        false => zone(options)?,
    };
    let has_zones = side_zones != [Zone::UTC; 2]
        || kinds.iter().any(|kind| matches!(kind, Kind::Timestamp { zoned: true, .. }))
        || options.has(SOURCE_TIME_ZONE)
        || options.has(TARGET_TIME_ZONE);
    let clock = |side: Role| {
        let kind = kinds[side];
        Clock {
            kind,
            zone: if has_zones && !is_partition(kind) { side_zones[side] } else { zone },
            pattern: pattern
                .clone()
                .filter(|_| !matches!(kind, Kind::Date | Kind::Timestamp { .. })),
        }
    };
    Ok((zone, Role::BOTH.map(clock)))
}

impl Clock {
    /// The first instant that the column keeps as the same value. `None` if each has its own.
    fn start_of(&self, time: i128) -> Option<i128> {
        let local = wall_clock(time, self.zone);
        let start = match (&self.pattern, self.kind) {
            (Some(pattern), _) => nanos_of(pattern.parse(&pattern.format(time_of(local)?))?),
            (None, Kind::Date) => local - local.rem_euclid(DAY),
            (None, kind) => {
                let tick = calendar::tick(kind.time_digits()?);
                return (tick > MICROSECOND).then(|| time - time.rem_euclid(tick));
            }
        };
        Some(instant(start, self.zone))
    }

    /// The last instant whose rows are all there, given that those written by `settled` are. A lag
    /// of a whole partition or more says that the partition which it reaches is complete.
    pub fn complete_until(&self, settled: i128, lag: i128) -> i128 {
        let filling =
            self.start_of(settled).filter(|start| self.start_of(start + lag) == Some(*start));
        filling.map_or(settled, |start| start - MICROSECOND)
    }
}

/// The start of the hour, week or other `unit` that a wall-clock time is in.
pub fn round_down(nanos: i128, unit: &str) -> Option<i128> {
    let unit = unit.to_lowercase();
    let date = time_of(nanos)?.date();
    let midnight = |date: chrono::NaiveDate| nanos_of(date.into());
    match unit.trim_start_matches("1 ") {
        "year" => date.with_ordinal(1).map(midnight),
        "month" => date.with_day(1).map(midnight),
        "week" => Some(midnight(date.week(chrono::Weekday::Mon).first_day())),
        _ => {
            let length =
                duration(&unit).or_else(|| duration(&format!("1 {unit}")))?.as_nanos() as i128;
            Some(nanos - nanos.checked_rem_euclid(length)?)
        }
    }
}

pub fn nanos_of(time: NaiveDateTime) -> i128 {
    i128::from(time.and_utc().timestamp_micros()) * MICROSECOND
}

pub fn time_of(nanos: i128) -> Option<NaiveDateTime> {
    Some(
        DateTime::from_timestamp_micros(nanos.div_euclid(MICROSECOND).try_into().ok()?)?
            .naive_utc(),
    )
}

/// The first instant at which a zone's clocks show this time.
pub fn instant(wall_clock: i128, zone: Zone) -> i128 {
    let offset = zone.readings_of(wall_clock.div_euclid(SECOND) as i64).first().copied();
    wall_clock - i128::from(offset.unwrap_or(0)) * SECOND
}

pub fn wall_clock(instant: i128, zone: Zone) -> i128 {
    instant + i128::from(zone.offset_at(instant.div_euclid(SECOND) as i64)) * SECOND
}

/// The wall clock at an instant, or earlier if the clocks are about to go back: rows will then be
/// stamped with those times again.
pub fn wall_clock_before_all_later(instant: i128, zone: Zone) -> i128 {
    let next_minute = instant - instant.rem_euclid(60 * SECOND) + 60 * SECOND;
    let later = (0..=120).map(|minutes| wall_clock(next_minute + minutes * 60 * SECOND, zone) - 1);
    later.fold(wall_clock(instant, zone), i128::min)
}

/// The wall clock at an instant, or later if the clocks have just gone back: rows were stamped with
/// those times before.
pub fn wall_clock_after_all_earlier(instant: i128, zone: Zone) -> i128 {
    let minute = instant - instant.rem_euclid(60 * SECOND);
    let earlier = (0..=120).map(|minutes| wall_clock(minute - minutes * 60 * SECOND - 1, zone));
    earlier.fold(wall_clock(instant, zone), i128::max)
}
