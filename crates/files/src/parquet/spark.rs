//! Spark's legacy calendar, which is Julian before 15 October 1582.
//!
//! A value keeps its year, month, day and clock, and so moves to another day of the Gregorian
//! calendar. That is how Spark itself reads such a file.

use concord_canon::Zone;
use concord_canon::calendar::{DAY, SECOND, days_from_civil};
use concord_error::{Result, error};
use parquet::file::metadata::FileMetaData;

use super::footer_value;

pub const JULIAN_DAY_OF_1970: i64 = 2_440_588;
const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1 January 1900. Before it, Java's old classes give a zone its standard offset of today.
const FIRST_DAY_OF_ZONE_DATA: i64 = -25_567;

const VERSION: &str = "org.apache.spark.version";
const LEGACY_DATETIME: &str = "org.apache.spark.legacyDateTime";
const LEGACY_INT96: &str = "org.apache.spark.legacyINT96";

#[derive(Debug, Clone)]
pub struct LegacyCalendar {
    /// The zone of the writer's session, or its name if that is not known.
    zone: Result<Zone, String>,
}

impl LegacyCalendar {
    /// The calendar of a file's dates and 64-bit timestamps, if that is the legacy one.
    pub fn for_datetimes(footer: &FileMetaData) -> Option<Self> {
        let is_marked = footer_value(footer, LEGACY_DATETIME).is_some();
        (is_marked || version(footer).is_some_and(|version| version < [3, 0]))
            .then(|| Self::new(footer))
    }

    /// The same for its `INT96` timestamps, which Spark moved to the new calendar later.
    pub fn for_int96(footer: &FileMetaData) -> Option<Self> {
        let is_old = match version(footer) {
            Some(version) => version < [3, 1],
            None => footer_value(footer, LEGACY_DATETIME).is_some(),
        };
        (is_old || footer_value(footer, LEGACY_INT96).is_some()).then(|| Self::new(footer))
    }

    fn new(footer: &FileMetaData) -> Self {
        let name = footer_value(footer, "org.apache.spark.timeZone").unwrap_or("UTC");
        let offset = name.strip_prefix("GMT").or(name.strip_prefix("UTC")).unwrap_or(name);
        Self { zone: name.parse().or_else(|_| offset.parse()).map_err(|_| name.to_owned()) }
    }

    /// The day, counted from 1970, that has the same date in the Gregorian calendar.
    pub fn gregorian_day(days: i64) -> i64 {
        if days >= FIRST_GREGORIAN_DAY {
            return days;
        }
        // Years start in March here, and the Julian calendar repeats in 1,461 days.
        let since_march_of_year_zero = days + 719_470;
        let year = (4 * since_march_of_year_zero + 3).div_euclid(1461);
        let day_of_year = since_march_of_year_zero - (1461 * year).div_euclid(4);
        days_from_civil(year, 3, 1) + day_of_year
    }

    /// Whether a date or an instant is so early that it may be another in the Gregorian calendar.
    pub fn may_move(nanos: i128) -> bool {
        nanos < i128::from(FIRST_DAY_OF_ZONE_DATA) * DAY
    }

    /// The instant that had the same date and clock in the writer's zone.
    pub fn gregorian_instant(&self, nanos: i128) -> Result<i128> {
        if !Self::may_move(nanos) {
            return Ok(nanos);
        }
        let zone = self.zone.clone().map_err(|name| {
            error!(Unsupported, "it has times before 1900 in zone \"{name}\", which is not known")
        })?;
        let [winter, summer] = [1, 7].map(|month| days_from_civil(2026, month, 1) * 86_400);
        let standard = zone.offset_at(winter).min(zone.offset_at(summer));
        let local = nanos + i128::from(standard) * SECOND;
        let day = Self::gregorian_day(local.div_euclid(DAY) as i64);
        let local = i128::from(day) * DAY + local.rem_euclid(DAY);
        let seconds = local.div_euclid(SECOND) as i64;
        let offset = zone.offset_of(seconds).unwrap_or_else(|| zone.offset_at(seconds));
        Ok(local - i128::from(offset) * SECOND)
    }
}

/// The major and minor version of the Spark that wrote a file.
fn version(footer: &FileMetaData) -> Option<[u32; 2]> {
    let mut numbers = footer_value(footer, VERSION)?.split('.').map(str::parse);
    Some([numbers.next()?.ok()?, numbers.next()?.ok()?])
}
