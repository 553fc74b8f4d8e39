//! `extract`, which gives a field of a date, time or interval as a `numeric`, and `date_part`,
//! which gives it as a float.

use std::borrow::Cow;

use arrow::datatypes::DataType;
use bigdecimal::BigDecimal;
use concord_error::{Error, Result, error};

use super::datetime::zone_for;
use crate::datum::{DAY, Datum, HOUR, Interval, MICROSECOND, MINUTE, MONTH_DAYS, SECOND};
use crate::decimal;
use crate::overload::{Argument, Call, Catalog};
use crate::text::{Civil, unit_name};
use crate::types::Type::{self, Date, Float8, Numeric, Text, Time, Timestamp, Timestamptz};

/// The Julian day of 1 January 1970.
pub const JULIAN_1970: i64 = 2_440_588;

pub fn add(catalog: &mut Catalog) {
    for ty in [Date, Time, Timestamp, Timestamptz, Type::Interval] {
        catalog.add("extract", &[Text, ty.clone()], Numeric, extract).scale(extracted_type);
        catalog.add("date_part", &[Text, ty], Float8, |call| {
            Ok(decimal::to_float(&field(call)?).into())
        });
    }
}

/// A field's name, for any of its spellings.
pub fn field_name(spelling: &str) -> Cow<'static, str> {
    unit_name(spelling).map_or_else(|| spelling.to_lowercase().into(), Cow::Borrowed)
}

pub fn unsupported_field(call: &Call) -> Error {
    error!(InvalidArgument, "unit \"{}\" not supported for type {}", call.printed(0), call.types[1])
}

fn extracted_type(arguments: &[Argument]) -> Option<DataType> {
    use arrow::datatypes::TimeUnit::Nanosecond;
    let [field, value] = arguments else { return None };
    let decimals = match value.data_type {
        DataType::Date32 => 0,
        DataType::Timestamp(Nanosecond, _) | DataType::Time64(Nanosecond) => 9,
        _ => 6,
    };
    let scale = match &*field_name(field.constant.as_ref()?.try_as_str()??) {
        "second" | "epoch" => decimals,
        "millisecond" => (decimals - 3).max(0),
        "microsecond" => (decimals - 6).max(0),
        "julian" => return None,
        _ => 0,
    };
    Some(DataType::Decimal128(18 + scale as u8, scale))
}

fn extract(call: &Call) -> Result<Datum> {
    let name = field_name(call[0].text()?);
    if call.types[1] == Date && clock_field(&name, 0).is_some() {
        return Err(unsupported_field(call));
    }
    field(call).map(Into::into)
}

fn field(call: &Call) -> Result<BigDecimal> {
    let name = field_name(call[0].text()?);
    let value = match (&call[1], &call.types[1]) {
        (Datum::Interval(interval), _) => interval_field(&name, *interval),
        (time, Time) if name == "epoch" => Some(seconds(time.moment()?)),
        (time, Time) => clock_field(&name, time.moment()?),
        (moment, ty) => {
            let instant = moment.moment()?;
            let offset = zone_for(call, 1).offset_at(instant);
            let civil = Civil::new(instant + offset);
            match (&*name, ty) {
                ("epoch", _) => Some(seconds(instant)),
                ("timezone", Timestamptz) => Some((offset / SECOND).into()),
                ("timezone_hour", Timestamptz) => Some((offset / HOUR).into()),
                ("timezone_minute", Timestamptz) => Some((offset / MINUTE % 60).into()),
                ("julian", _) => {
                    let micros = |nanos: i128| BigDecimal::from(nanos / MICROSECOND);
                    let fraction = decimal::divide(&micros(civil.time), &micros(DAY))?;
                    Some(fraction + BigDecimal::from(civil.days() + JULIAN_1970))
                }
                _ => clock_field(&name, civil.time).or(date_field(&name, civil).map(Into::into)),
            }
        }
    };
    value.ok_or_else(|| unsupported_field(call))
}

fn seconds(nanos: i128) -> BigDecimal {
    BigDecimal::new(nanos.into(), 9)
}

fn clock_field(name: &str, nanos: i128) -> Option<BigDecimal> {
    let within_minute = |scale| BigDecimal::new((nanos % MINUTE).into(), scale);
    Some(match name {
        "hour" => (nanos / HOUR).into(),
        "minute" => (nanos / MINUTE % 60).into(),
        "second" => within_minute(9),
        "millisecond" => within_minute(6),
        "microsecond" => within_minute(3),
        "nanosecond" => within_minute(0),
        _ => return None,
    })
}

pub fn date_field(name: &str, date: Civil) -> Option<i64> {
    // There is no year, century or millennium 0.
    let counted = |year: i64, length: i64| match (year - 1).div_euclid(length) {
        before @ ..0 => before,
        since => since + 1,
    };
    Some(match name {
        "day" => date.day,
        "month" => date.month,
        "quarter" => (date.month + 2) / 3,
        "year" => counted(date.year, 1),
        "decade" => date.year.div_euclid(10),
        "century" => counted(date.year, 100),
        "millennium" => counted(date.year, 1_000),
        "week" => date.iso_week().1,
        "isoyear" => counted(date.iso_week().0, 1),
        "dow" => date.weekday(),
        "isodow" => date.iso_weekday(),
        "doy" => date.day_of_year(),
        _ => return None,
    })
}

fn interval_field(name: &str, Interval { months, days, nanos }: Interval) -> Option<BigDecimal> {
    const YEAR: i128 = 365 * DAY + 6 * HOUR;
    Some(BigDecimal::from(match name {
        "day" => days,
        "month" => months % 12,
        "quarter" => months % 12 / 3 + 1,
        "year" => months / 12,
        "decade" => months / 120,
        "century" => months / 1_200,
        "millennium" => months / 12_000,
        "epoch" => {
            return Some(seconds(
                months / 12 * YEAR + (months % 12 * MONTH_DAYS + days) * DAY + nanos,
            ));
        }
        _ => return clock_field(name, nanos),
    }))
}
