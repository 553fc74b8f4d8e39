//! Arithmetic on dates, times and intervals, and the functions that make or cut them.

use concord_error::{Result, error};

use super::extract::{field_name, unsupported_field};
use crate::cast::cast;
use crate::datum::{
    DAY, Datum, HOUR, Interval, MICROSECOND, MINUTE, MONTH_DAYS, SECOND, division_by_zero,
    out_of_range,
};
use crate::overload::{Body, Call, Catalog};
use crate::text::{Civil, checked_date, field_out_of_range};
use crate::types::Type::{self, Date, Float8, Int4, Text, Time, Timestamp, Timestamptz};
use crate::zone::Zone;

const INTERVAL: Type = Type::Interval;
const UNIX_TO_POSTGRES_SECONDS: f64 = 946_684_800.0;

pub fn add(catalog: &mut Catalog) {
    add_operators(catalog);
    add_constructors(catalog);
    for ty in [Timestamp, Timestamptz] {
        catalog.add("age", &[ty.clone(), ty.clone()], INTERVAL, age);
        catalog.add("date_trunc", &[Text, ty.clone()], ty.clone(), truncate);
        catalog.add("date_bin", &[INTERVAL, ty.clone(), ty.clone()], ty, bin);
    }
    catalog.add("date_trunc", &[Text, Timestamptz, Text], Timestamptz, truncate);
    catalog.add("date_trunc", &[Text, INTERVAL], INTERVAL, truncate_interval);
    for zone in [Text, INTERVAL] {
        catalog.add("timezone", &[zone.clone(), Timestamptz], Timestamp, |call| {
            Ok(named_zone(&call[0])?.wall_clock(call[1].moment()?).into())
        });
        catalog.add("timezone", &[zone, Timestamp], Timestamptz, |call| {
            Ok(named_zone(&call[0])?.instant(call[1].moment()?).into())
        });
    }
    for ty in [Date, Timestamp, Timestamptz, Text] {
        catalog.add("date", &[ty], Date, |call| cast(&call[0], &call.types[0], &Date, call.zone));
    }
    catalog.add("justify_hours", &[INTERVAL], INTERVAL, |call| {
        Ok(justify_hours(call[0].interval()?).into())
    });
    catalog.add("justify_days", &[INTERVAL], INTERVAL, |call| {
        let Interval { months, days, nanos } = call[0].interval()?;
        let days = months * MONTH_DAYS + days;
        Ok(Interval { months: days / MONTH_DAYS, days: days % MONTH_DAYS, nanos }.into())
    });
    catalog.add("justify_interval", &[INTERVAL], INTERVAL, |call| {
        let span = call[0].interval()?.span();
        let days = span / DAY;
        Ok(Interval { months: days / MONTH_DAYS, days: days % MONTH_DAYS, nanos: span % DAY }
            .into())
    });
}

fn add_operators(catalog: &mut Catalog) {
    let plus: Body = |call| move_by(call, 0, call[1].interval()?);
    let plus_reversed: Body = |call| move_by(call, 1, call[0].interval()?);
    let minus: Body = |call| move_by(call, 0, call[1].interval()?.negated());
    for (ty, result) in
        [(Date, Timestamp), (Timestamp, Timestamp), (Timestamptz, Timestamptz), (Time, Time)]
    {
        catalog.add("+", &[ty.clone(), INTERVAL], result.clone(), plus);
        catalog.add("+", &[INTERVAL, ty.clone()], result.clone(), plus_reversed);
        catalog.add("-", &[ty, INTERVAL], result, minus);
    }
    catalog.add("+", &[Date, Int4], Date, |call| add_days(&call[0], call[1].int()?));
    catalog.add("+", &[Int4, Date], Date, |call| add_days(&call[1], call[0].int()?));
    catalog.add("-", &[Date, Int4], Date, |call| add_days(&call[0], -call[1].int()?));
    for operands in [[Date, Time], [Time, Date]] {
        catalog.add("+", &operands, Timestamp, |call| {
            Ok((call[0].moment()? + call[1].moment()?).into())
        });
    }
    catalog
        .add("-", &[Date, Date], Int4, |call| Ok(Datum::Int((elapsed(call)?.nanos / DAY) as i64)));
    catalog.add("-", &[Time, Time], INTERVAL, |call| Ok(elapsed(call)?.into()));
    for ty in [Timestamp, Timestamptz] {
        catalog
            .add("-", &[ty.clone(), ty], INTERVAL, |call| Ok(justify_hours(elapsed(call)?).into()));
    }
    catalog.add("+", &[INTERVAL, INTERVAL], INTERVAL, |call| {
        Ok(call[0].interval()?.plus(call[1].interval()?).into())
    });
    catalog.add("-", &[INTERVAL, INTERVAL], INTERVAL, |call| {
        Ok(call[0].interval()?.plus(call[1].interval()?.negated()).into())
    });
    catalog.add("-", &[INTERVAL], INTERVAL, |call| Ok(call[0].interval()?.negated().into()));
    catalog.add("*", &[INTERVAL, Float8], INTERVAL, |call| multiply(&call[0], call[1].float()?));
    catalog.add("*", &[Float8, INTERVAL], INTERVAL, |call| multiply(&call[1], call[0].float()?));
    catalog.add("/", &[INTERVAL, Float8], INTERVAL, |call| match call[1].float()? {
        0.0 => Err(division_by_zero()),
        divisor => scale(call[0].interval()?, |count| count / divisor),
    });
}

fn add_constructors(catalog: &mut Catalog) {
    catalog.add("make_date", &[Int4, Int4, Int4], Date, |call| make_date(call).map(Into::into));
    catalog
        .add("make_time", &[Int4, Int4, Float8], Time, |call| make_time(call, 0).map(Into::into));
    let fields = [Int4, Int4, Int4, Int4, Int4, Float8, Text];
    catalog.add("make_timestamp", &fields[..6], Timestamp, |call| {
        Ok((make_date(call)? + make_time(call, 3)?).into())
    });
    catalog.add("make_timestamptz", &fields[..6], Timestamptz, |call| {
        Ok(call.zone.instant(make_date(call)? + make_time(call, 3)?).into())
    });
    let counts = [Int4, Int4, Int4, Int4, Int4, Int4, Float8];
    catalog.add_optional("make_interval", 0, &counts, INTERVAL, |call| {
        let [years, months, weeks, days, hours, minutes] =
            [0, 1, 2, 3, 4, 5].map(|position| i128::from(call[position].int().unwrap_or(0)));
        let nanos = hours * HOUR + minutes * MINUTE + nanos_in(call[6].float().unwrap_or(0.0))?;
        Ok(Interval { months: 12 * years + months, days: 7 * weeks + days, nanos }.into())
    });
    catalog.add("to_timestamp", &[Float8], Timestamptz, |call| {
        let since_2000 = nanos_in(call[0].float()? - UNIX_TO_POSTGRES_SECONDS)?;
        Ok((since_2000 + UNIX_TO_POSTGRES_SECONDS as i128 * SECOND).into())
    });
}

/// A count of seconds, rounded to microseconds.
fn nanos_in(seconds: f64) -> Result<i128> {
    match (seconds * 1e6).round_ties_even() {
        micros if micros.abs() < i64::MAX as f64 => Ok(micros as i128 * MICROSECOND),
        _ => Err(out_of_range("time")),
    }
}

fn make_date(call: &Call) -> Result<i128> {
    match call[0].int()? {
        0 => Err(field_out_of_range()),
        year => checked_date(year + i64::from(year < 0), call[1].int()?, call[2].int()?),
    }
}

/// The time whose hours are the argument at `first`.
fn make_time(call: &Call, first: usize) -> Result<i128> {
    let (hours, minutes) = (call[first].int()?, call[first + 1].int()?);
    let seconds = nanos_in(call[first + 2].float()?)?;
    let time = i128::from(hours) * HOUR + i128::from(minutes) * MINUTE + seconds;
    let is_valid = hours >= 0 && (0..60).contains(&minutes) && (0..=MINUTE).contains(&seconds);
    (is_valid && time <= DAY).then_some(time).ok_or_else(field_out_of_range)
}

fn named_zone(zone: &Datum) -> Result<Zone> {
    match zone {
        Datum::Interval(Interval { months: 0, days: 0, nanos }) => {
            (nanos / SECOND).try_into().map(Zone::Fixed).map_err(|_| out_of_range("time zone"))
        }
        Datum::Interval(_) => Err(error!(InvalidArgument, "a time zone has no months or days")),
        name => Zone::from_name(name.text()?),
    }
}

/// The zone in which an argument is read as a wall clock.
pub fn zone_for(call: &Call, position: usize) -> Zone {
    if call.types[position] == Timestamptz { call.zone } else { Zone::UTC }
}

fn add_days(date: &Datum, days: i64) -> Result<Datum> {
    Ok((date.moment()? + i128::from(days) * DAY).into())
}

fn elapsed(call: &Call) -> Result<Interval> {
    Ok(Interval { nanos: call[0].moment()? - call[1].moment()?, ..Interval::default() })
}

fn move_by(call: &Call, position: usize, interval: Interval) -> Result<Datum> {
    let moment = call[position].moment()?;
    Ok(Datum::Moment(match call.types[position] {
        Time => (moment + interval.nanos).rem_euclid(DAY),
        _ => add_interval(moment, interval, zone_for(call, position)),
    }))
}

/// Adds the months and then the days on the wall clock, and then the time.
pub fn add_interval(mut instant: i128, interval: Interval, zone: Zone) -> i128 {
    if interval.months != 0 {
        let mut civil = Civil::new(zone.wall_clock(instant));
        let months = civil.year * 12 + civil.month - 1 + interval.months as i64;
        civil.year = months.div_euclid(12);
        civil.month = months.rem_euclid(12) + 1;
        civil.day = civil.day.min(civil.days_in_month());
        instant = zone.instant(civil.clock());
    }
    if interval.days != 0 {
        instant = zone.instant(zone.wall_clock(instant) + interval.days * DAY);
    }
    instant + interval.nanos
}

fn justify_hours(interval: Interval) -> Interval {
    let nanos = interval.days * DAY + interval.nanos;
    Interval { days: nanos / DAY, nanos: nanos % DAY, ..interval }
}

fn multiply(interval: &Datum, factor: f64) -> Result<Datum> {
    scale(interval.interval()?, |count| count * factor)
}

/// Scales each field. The fraction of the months spills into days, and that of the days into time.
fn scale(interval: Interval, scaled: impl Fn(f64) -> f64) -> Result<Datum> {
    const DAY_SECONDS: f64 = 86_400.0;
    let to_six_decimals = |count: f64| (count * 1e6).round_ties_even() / 1e6;
    let months = scaled(interval.months as f64);
    let days = scaled(interval.days as f64);
    let spilled_days = to_six_decimals(months.fract() * MONTH_DAYS as f64);
    let seconds =
        to_six_decimals((days.fract() + spilled_days - spilled_days.trunc()) * DAY_SECONDS);
    let carried_days = (seconds / DAY_SECONDS).trunc();
    let seconds = seconds - carried_days * DAY_SECONDS;
    let micros = scaled((interval.nanos / MICROSECOND) as f64) + seconds * 1e6;
    let whole = |count: f64| match count.abs() < i64::MAX as f64 {
        true => Ok(count as i128),
        false => Err(out_of_range(INTERVAL)),
    };
    Ok(Datum::Interval(Interval {
        months: whole(months)?,
        days: whole(days.trunc() + carried_days + spilled_days.trunc())?,
        nanos: whole(micros.round_ties_even())? * MICROSECOND,
    }))
}

/// Subtracts field by field. Days are borrowed from the month of the earlier time.
fn age(call: &Call) -> Result<Datum> {
    let (left, right) = (call[0].moment()?, call[1].moment()?);
    let [later, earlier] = [left.max(right), left.min(right)]
        .map(|instant| Civil::new(zone_for(call, 0).wall_clock(instant)));
    let time = later.time - earlier.time;
    let mut days = later.day - earlier.day - i64::from(time < 0);
    let mut months = 12 * (later.year - earlier.year) + later.month - earlier.month;
    if days < 0 {
        days += earlier.days_in_month();
        months -= 1;
    }
    let age = Interval { months: months.into(), days: days.into(), nanos: time.rem_euclid(DAY) };
    Ok(if left < right { age.negated() } else { age }.into())
}

/// The length of a field that is shorter than a day.
fn fixed_length(field: &str) -> Option<i128> {
    Some(match field {
        "microsecond" => MICROSECOND,
        "millisecond" => 1_000 * MICROSECOND,
        "second" => SECOND,
        "minute" => MINUTE,
        "hour" => HOUR,
        _ => return None,
    })
}

fn truncate(call: &Call) -> Result<Datum> {
    let field = field_name(call[0].text()?);
    let zone = if call[2].is_null() { zone_for(call, 1) } else { named_zone(&call[2])? };
    let instant = call[1].moment()?;
    let clock = zone.wall_clock(instant);
    if let Some(length) = fixed_length(&field) {
        return Ok((instant - clock.rem_euclid(length)).into());
    }
    let date = Civil { time: 0, ..Civil::new(clock) };
    let new_year = |year| Civil { year, month: 1, day: 1, time: 0 };
    let start = match &*field {
        "day" => date,
        "week" => Civil::new(date.clock() - i128::from(date.iso_weekday() - 1) * DAY),
        "month" => Civil { day: 1, ..date },
        "quarter" => Civil { month: (date.month - 1) / 3 * 3 + 1, day: 1, ..date },
        "year" => new_year(date.year),
        "decade" => new_year(date.year.div_euclid(10) * 10),
        "century" => new_year((date.year - 1).div_euclid(100) * 100 + 1),
        "millennium" => new_year((date.year - 1).div_euclid(1_000) * 1_000 + 1),
        _ => return Err(unsupported_field(call)),
    };
    Ok(zone.instant(start.clock()).into())
}

fn truncate_interval(call: &Call) -> Result<Datum> {
    let field = field_name(call[0].text()?);
    let interval = call[1].interval()?;
    let months = |step| Interval { months: interval.months / step * step, days: 0, nanos: 0 };
    Ok(Datum::Interval(match (&*field, fixed_length(&field)) {
        (_, Some(length)) => Interval { nanos: interval.nanos / length * length, ..interval },
        ("day", _) => Interval { nanos: 0, ..interval },
        ("month", _) => months(1),
        ("quarter", _) => months(3),
        ("year", _) => months(12),
        ("decade", _) => months(120),
        ("century", _) => months(1_200),
        ("millennium", _) => months(12_000),
        _ => return Err(unsupported_field(call)),
    }))
}

fn bin(call: &Call) -> Result<Datum> {
    let (stride, moment) = (call[0].interval()?, call[1].moment()?);
    if stride.months != 0 || stride.span() <= 0 {
        return Err(error!(InvalidArgument, "the stride must be above zero, and have no months"));
    }
    Ok((moment - (moment - call[2].moment()?).rem_euclid(stride.span())).into())
}
