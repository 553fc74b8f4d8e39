//! Bound parameters, from PostgreSQL's text and binary forms.

use bytes::Buf;
use concord_error::{Result, error};
use concord_sql_compat::Literal;
use concord_sql_compat::pg_type::*;

use super::encode::{EPOCH_DAYS, EPOCH_MICROS};

pub fn parameter(oid: u32, is_binary: bool, bytes: Option<&[u8]>) -> Result<Literal> {
    let value = match bytes {
        None => Some(Literal::Null.typed(arrow_type(oid))),
        Some(bytes) if is_binary => from_binary(oid, bytes),
        Some(bytes) => str::from_utf8(bytes).ok().and_then(|text| from_text(oid, text)),
    };
    value.ok_or_else(|| {
        let name = sql_name(oid, -1).unwrap_or_else(|| oid.to_string());
        error!(InvalidData, "invalid input for type {name}")
    })
}

fn from_text(oid: u32, text: &str) -> Option<Literal> {
    if let Some(item) = element(oid) {
        let items = parse_array(text)?.into_iter();
        let items =
            items.map(|text| text.map_or(Some(Literal::Null), |text| from_text(item, &text)));
        return Some(list(items.collect::<Option<_>>()?, oid));
    }
    let typed = |text: &str| Literal::Text(text.into()).typed(arrow_type(oid));
    Some(match oid {
        BOOL => Literal::Boolean(match text.trim().to_lowercase().as_str() {
            "t" | "true" | "y" | "yes" | "on" | "1" => true,
            "f" | "false" | "n" | "no" | "off" | "0" => false,
            _ => return None,
        }),
        INT2 | INT4 | INT8 | OID => integer(text.trim().parse().ok()?, oid),
        FLOAT4 | FLOAT8 => typed(&text.trim().parse::<f64>().ok()?.to_string()),
        NUMERIC => {
            text.trim().parse::<f64>().ok()?;
            let has_digits = text.contains(|character: char| character.is_ascii_digit());
            has_digits.then(|| Literal::Number(text.trim().trim_start_matches('+').into()))?
        }
        BYTEA => Literal::Bytes(match text.strip_prefix("\\x") {
            Some(digits) => hex::decode(digits).ok()?,
            None => (!text.contains('\\')).then(|| text.into())?,
        }),
        // JDBC adds its zone to every date and time, and PostgreSQL passes over it for these types.
        DATE if !text.ends_with("BC") => typed(text.split([' ', 'T']).next()?),
        TIME | TIMESTAMP => {
            let clock = text.find(':').unwrap_or(text.len());
            let zone = text[clock..].find(['+', '-', 'Z']).filter(|_| !text.ends_with("BC"));
            typed(text[..zone.map_or(text.len(), |zone| clock + zone)].trim())
        }
        DATE | TIMESTAMPTZ | INTERVAL => typed(text),
        _ => Literal::Text(text.into()),
    })
}

fn from_binary(oid: u32, mut bytes: &[u8]) -> Option<Literal> {
    if let Some(item) = element(oid) {
        return Some(list(binary_items(item, bytes)?, oid));
    }
    let eight = || bytes.try_into().ok().map(i64::from_be_bytes);
    let four = || bytes.try_into().ok().map(i32::from_be_bytes);
    let text = match oid {
        BOOL => return (bytes.len() == 1).then(|| Literal::Boolean(bytes != [0])),
        BYTEA => return Some(Literal::Bytes(bytes.into())),
        INT2 => i16::from_be_bytes(bytes.try_into().ok()?).to_string(),
        INT4 => four()?.to_string(),
        OID => four()?.cast_unsigned().to_string(),
        INT8 => eight()?.to_string(),
        FLOAT4 => f32::from_bits(four()?.cast_unsigned()).to_string(),
        FLOAT8 => f64::from_bits(eight()?.cast_unsigned()).to_string(),
        NUMERIC => numeric_text(bytes)?,
        DATE => chrono::NaiveDate::from_epoch_days(four()?.checked_add(EPOCH_DAYS)?)?.to_string(),
        TIME => chrono::DateTime::from_timestamp_micros(eight()?)?.time().to_string(),
        TIMESTAMP | TIMESTAMPTZ => {
            let instant =
                chrono::DateTime::from_timestamp_micros(eight()?.checked_add(EPOCH_MICROS)?)?;
            format!("{}+00:00", instant.naive_utc())
        }
        INTERVAL if bytes.len() == 16 => {
            let (micros, days, months) = (bytes.get_i64(), bytes.get_i32(), bytes.get_i32());
            format!("{months} months {days} days {micros} microseconds")
        }
        UUID => uuid::Uuid::from_slice(bytes).ok()?.to_string(),
        JSONB => str::from_utf8(bytes.strip_prefix(&[1])?).ok()?.into(),
        TEXT | VARCHAR | BPCHAR | NAME | CHAR | JSON => str::from_utf8(bytes).ok()?.into(),
        _ => return None,
    };
    from_text(oid, &text)
}

/// A cast keeps `ORDER BY $1` from naming a column.
fn integer(value: i64, oid: u32) -> Literal {
    Literal::Number(value.to_string()).typed(arrow_type(oid))
}

fn list(items: Vec<Literal>, oid: u32) -> Literal {
    let is_empty = items.is_empty();
    let list = Literal::List(items);
    if is_empty { list.typed(arrow_type(oid)) } else { list }
}

fn binary_items(item: u32, mut bytes: &[u8]) -> Option<Vec<Literal>> {
    let dimensions = bytes.try_get_i32().ok()?;
    // The header goes on with a flag, the items' type, and each dimension's length and start.
    bytes = bytes.get(8 + 8 * usize::try_from(dimensions).ok().filter(|count| *count <= 1)?..)?;
    let mut items = Vec::new();
    while !bytes.is_empty() {
        items.push(match usize::try_from(bytes.try_get_i32().ok()?) {
            Ok(length) => from_binary(item, bytes.split_off(..length)?)?,
            Err(_) => Literal::Null,
        });
    }
    Some(items)
}

fn numeric_text(mut bytes: &[u8]) -> Option<String> {
    let mut next = || bytes.try_get_i16().ok();
    let (count, weight, sign, scale) = (next()?, i32::from(next()?), next()?, next()?);
    let groups = (0..count).map(|_| next().filter(|group| (0..10_000).contains(group)));
    let groups: Vec<i16> = groups.collect::<Option<_>>()?;
    let scale = usize::try_from(scale).ok()?;
    let digits = |power: i32| {
        let group = usize::try_from(weight - power).ok().and_then(|index| groups.get(index));
        format!("{:04}", group.unwrap_or(&0))
    };
    let whole: String = (0..=weight).rev().map(digits).collect();
    let fraction: String = (1..=scale.div_ceil(4) as i32).map(|power| digits(-power)).collect();
    let sign = match sign {
        0 => "",
        0x4000 => "-",
        _ => return None,
    };
    let text = format!("{sign}{:0>1}.{}", whole.trim_start_matches('0'), &fraction[..scale]);
    Some(text.trim_end_matches('.').into())
}
