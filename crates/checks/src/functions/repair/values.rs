//! Turns a source's value into the target's, and says whether the target's column can hold it.

use concord_canon::calendar::{DAY, SECOND};
use concord_canon::{ColumnType, Kind, Quirk, Reading, Rule, SOURCE, TARGET, Value, number};
use concord_connectors::Column;

/// The value to write to the target's column. `None` if the check would not accept what the column
/// then holds.
pub fn to_write(rule: &Rule, value: &Value<'static>, ty: &ColumnType) -> Option<Value<'static>> {
    if value.is_undecodable() {
        return None;
    }
    if rule.is_by_shape() {
        let written = rule.respell(value.clone());
        return written.filter(|written| rule.accepts(value, &kept(written, ty)));
    }
    let source = &rule.readings[SOURCE];
    // `decimals` and `time_precision` say what to overlook, and not what to write.
    let whole = Reading {
        round_to: match ty.kind {
            Kind::Decimal { scale, .. } => source.round_to.and(scale),
            kind => source.round_to.filter(|_| kind.is_whole()),
        },
        cut_to: source.cut_to.and(ty.kind.time_digits()),
        ..source.clone()
    };
    [&whole, source]
        .into_iter()
        .filter_map(|source| convert(source, &rule.readings[TARGET], value.clone()))
        .find(|written| rule.accepts(value, written) && rule.accepts(value, &kept(written, ty)))
}

/// What is left of a value in a column that may have fewer fraction digits.
fn kept<'a>(value: &Value<'a>, ty: &ColumnType) -> Value<'a> {
    let digits = ty.kind.time_digits().unwrap_or(9);
    let tick = 10_i64.pow(9_u32.saturating_sub(digits.into()));
    match (value.clone(), ty.kind) {
        (value, _) if ty.loose => value,
        (Value::Number(text), Kind::Decimal { scale: Some(scale), .. }) => {
            Value::Number(number::round(text, scale))
        }
        (Value::Time(nanos), _) => Value::Time(nanos - nanos % tick),
        (Value::Timestamp { nanos, zoned }, _) => {
            Value::Timestamp { nanos: nanos - nanos.rem_euclid(tick.into()), zoned }
        }
        (value, _) => value,
    }
}

/// Whether a value is within the column's declared length or range.
pub fn fits(value: &Value<'_>, column: &Column) -> bool {
    match (kept(value, &column.ty), column.ty.kind) {
        (Value::Null, _) => column.nullable,
        _ if column.ty.loose => true,
        (Value::Text(text), Kind::Text { length: Some(length), padded }) => {
            let text = if padded { text.trim_end_matches(' ') } else { &text };
            text.chars().count() <= length as usize
        }
        (Value::Bytes(bytes), Kind::Binary { length: Some(length) }) => {
            bytes.len() <= length as usize
        }
        (Value::Number(text), Kind::Integer { bits, signed }) => {
            let count = 2_i128.saturating_pow(bits.into());
            let range = if signed { -count / 2..count / 2 } else { 0..count };
            text.parse().is_ok_and(|number| range.contains(&number))
        }
        (Value::Number(text), Kind::Flag) if column.ty.quirk == Some(Quirk::BitString) => {
            text == "0" || text == "1"
        }
        (Value::Number(text), Kind::Flag) => {
            text.parse::<i8>().is_ok() || text.parse::<u8>().is_ok()
        }
        (Value::Number(text), Kind::Decimal { precision: Some(precision), scale: Some(scale) }) => {
            let whole = text.trim_start_matches(['-', '0']).split('.').next().unwrap_or_default();
            text == "NaN" || whole.len() <= precision.saturating_sub(scale) as usize
        }
        _ => true,
    }
}

/// A value of the column that `source` reads, as the column that `target` reads would hold it.
#[expect(clippy::disallowed_methods, reason = "a repair refuses masked columns")]
pub fn convert(
    source: &Reading,
    target: &Reading,
    value: Value<'static>,
) -> Option<Value<'static>> {
    let kind = target.ty.kind;
    if target.ty.empty_is_null && matches!(&value, Value::Text(text) if text.is_empty()) {
        return Some(Value::Null);
    }
    let has_no_type = |ty: &ColumnType| ty.loose && ty.kind == Kind::Other;
    match &value {
        Value::Number(_) | Value::Float { .. } if has_no_type(&target.ty) => return Some(value),
        // SQLite's numbers and bytes are read as text, which is not how to write them.
        Value::Text(text) if has_no_type(&target.ty) && has_no_type(&source.ty) => {
            if text.starts_with("\\x") {
                return None;
            } else if number::parse(text).is_some_and(|number| number == *text) {
                return Some(Value::Number(text.clone()));
            }
        }
        _ => {}
    }
    let keeps_text = kind.is_textual() || kind == Kind::Json;
    let is_as_written =
        source.zone == target.zone && source.bits.is_none() && target.bits.is_none();
    if keeps_text && matches!(value, Value::Text(_)) && is_as_written {
        return Some(value);
    }
    let value = source.reduce(Reading { fold_case: false, ..source.clone() }.read(value));
    Some(match (value, kind) {
        (Value::Null, _) => Value::Null,
        (Value::Number(number), _) if let Some(width) = target.bits => {
            Value::Text(format!("{:01$b}", number.parse::<u64>().ok()?, usize::from(width)).into())
        }
        _ if target.bits.is_some() => return None,
        (Value::Timestamp { nanos, zoned }, kind) => {
            let offset =
                i128::from(target.zone.offset_at(nanos.div_euclid(SECOND) as i64)) * SECOND;
            match kind {
                Kind::Date => Value::Date(((nanos + offset) / DAY) as i64),
                Kind::Timestamp { zoned, .. } => Value::Timestamp { nanos: nanos + offset, zoned },
                _ => Value::Text(
                    Value::Timestamp { nanos, zoned: zoned || offset != 0 }
                        .display(&target.ty)?
                        .into(),
                ),
            }
        }
        (Value::Uuid(bits), Kind::Binary { .. }) => {
            Value::Bytes(bits.to_be_bytes().to_vec().into())
        }
        (Value::Bytes(bytes), _) if keeps_text => {
            Value::Text(String::from_utf8(bytes.into_owned()).ok()?.into())
        }
        (Value::Float { value, .. }, Kind::Float { single }) => {
            Value::Float { value: if single { (value as f32).into() } else { value }, single }
        }
        (value @ (Value::Bytes(_) | Value::Unparsed(_)), _) => value,
        (value, _) if keeps_text => Value::Text(value.text()?.into_owned().into()),
        (value, kind) => {
            let text = value.as_number().or(value.text())?.into_owned();
            let fits = !kind.is_whole() || !text.contains('.');
            Some(Value::parse(text.into(), kind)).filter(|parsed| {
                fits && (kind != Kind::Boolean || matches!(parsed, Value::Boolean(_)))
            })?
        }
    })
}
