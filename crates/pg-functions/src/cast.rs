//! Converts a value to another type, as PostgreSQL's casts do.

use bigdecimal::{BigDecimal, ToPrimitive};
use concord_error::{Result, error};

use crate::datum::{DAY, Datum, Interval, out_of_range, round_to};
use crate::json::Json;
use crate::types::Type;
use crate::zone::Zone;
use crate::{columns, decimal, text};

/// 1 January 2000. PostgreSQL rounds a timestamp's halves away from it.
const POSTGRES_EPOCH: i128 = 10_957 * DAY;

/// Whether [`cast`] converts between two types.
pub fn can_cast(from: &Type, to: &Type) -> bool {
    use Type::*;
    match (from, to) {
        (Other, _) | (_, Other) => false,
        (Array(from), Array(to)) => can_cast(from, to),
        (Unknown | Text | Char(_), _) | (_, Text | Char(_)) => true,
        (Json | Jsonb, Json | Jsonb | Bool) | (Bool, Int2 | Int4) | (Int4, Bool) => true,
        (Json | Jsonb, _) => to.is_number(),
        (Date | Timestamp | Timestamptz, Date | Timestamp | Timestamptz) => true,
        (Timestamp | Timestamptz | Interval, Time) | (Time, Interval) => true,
        _ => from == to || from.is_number() && to.is_number(),
    }
}

/// Converts a value. Whether it fits the new type's range is found when it is written.
pub fn cast(value: &Datum, from: &Type, to: &Type, zone: Zone) -> Result<Datum> {
    Ok(match (value, to) {
        _ if value.is_null() || from == to => value.clone(),
        (Datum::Array(items), Type::Array(element)) => {
            let from = from.element().unwrap_or(from);
            let items = items.iter().map(|item| cast(item, from, element, zone));
            Datum::Array(items.collect::<Result<_>>()?)
        }
        (Datum::Text(document), _)
            if matches!(from, Type::Json | Type::Jsonb) && !to.is_textual() =>
        {
            match (Json::parse(document)?, to) {
                (Json::Bool(flag), Type::Bool) => flag.into(),
                (Json::Number(number), _) if to.is_number() => {
                    cast(&number.into(), &Type::Numeric, to, zone)?
                }
                _ => return Err(error!(InvalidArgument, "cannot cast this JSON value to {to}")),
            }
        }
        (Datum::Text(text), _) => text::parse(text, to, zone)?,
        (Datum::Bool(flag), Type::Text | Type::Char(_)) => flag.to_string().into(),
        (_, Type::Text | Type::Char(_)) => text::print(value, from, zone).into(),
        (Datum::Bool(flag), _) => i64::from(*flag).into(),
        (Datum::Int(number), Type::Bool) => (*number != 0).into(),
        (Datum::Int(number), Type::Numeric) => BigDecimal::from(*number).into(),
        (Datum::Int(number), Type::Float4) => f64::from(*number as f32).into(),
        (Datum::Int(number), Type::Float8) => (*number as f64).into(),
        (Datum::Numeric(number), Type::Float4 | Type::Float8) => {
            text::parse(&number.to_plain_string(), to, zone)?
        }
        (Datum::Numeric(number), _) => {
            decimal::round(number, 0).to_i64().ok_or_else(|| out_of_range(to))?.into()
        }
        (Datum::Float(number), Type::Float4) => {
            f64::from(columns::single_precision(*number)?).into()
        }
        (Datum::Float(number), Type::Numeric) => {
            let decimals = if *from == Type::Float4 { 5 } else { 14 };
            let digits = text::parse_numeric(&format!("{number:.decimals$e}"));
            let digits =
                digits.ok_or_else(|| error!(OutOfRange, "numeric cannot hold {number}"))?;
            decimal::displayed(digits.normalized()).into()
        }
        (Datum::Float(number), _) if to.is_integer() => {
            number.round_ties_even().to_i64().ok_or_else(|| out_of_range(to))?.into()
        }
        (Datum::Moment(nanos), Type::Interval) => {
            Interval { nanos: *nanos, ..Interval::default() }.into()
        }
        (Datum::Moment(nanos), _) => {
            let clock = if *from == Type::Timestamptz { zone.wall_clock(*nanos) } else { *nanos };
            Datum::Moment(match to {
                Type::Date => clock - clock.rem_euclid(DAY),
                Type::Time => clock.rem_euclid(DAY),
                Type::Timestamptz => zone.instant(clock),
                _ => clock,
            })
        }
        (Datum::Interval(interval), _) => interval.nanos.rem_euclid(DAY).into(),
        _ => value.clone(),
    })
}

/// Applies the `n` of `varchar(n)`, `timestamp(n)` or `numeric(p, n)` to a value of that type.
pub fn limit(value: Datum, ty: &Type, modifier: u32) -> Datum {
    let step = 10_i128.pow(9_u32.saturating_sub(modifier));
    match value {
        Datum::Text(text) => {
            let cut: String = text.chars().take(modifier as usize).collect();
            if matches!(ty, Type::Char(_)) { cut.trim_end_matches(' ').into() } else { cut.into() }
        }
        Datum::Numeric(number) => decimal::round(&number, modifier.into()).into(),
        Datum::Moment(nanos) if *ty == Type::Time => round_to(nanos, step).into(),
        Datum::Moment(nanos) => (round_to(nanos - POSTGRES_EPOCH, step) + POSTGRES_EPOCH).into(),
        Datum::Array(items) => {
            let element = ty.element().unwrap_or(ty);
            Datum::Array(items.into_iter().map(|item| limit(item, element, modifier)).collect())
        }
        other => other,
    }
}
