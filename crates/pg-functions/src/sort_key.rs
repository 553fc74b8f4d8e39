//! Gives each value bytes that compare as PostgreSQL compares the values.
//!
//! Arrow would compare intervals field by field, and enums, JSON and a source's arrays by their
//! text. No key is the start of another, so keys can be joined.

use bigdecimal::{BigDecimal, Signed, Zero};
use concord_error::{Result, error};

use crate::datum::Datum;
use crate::json::Json;
use crate::types::Type;
use crate::{columns, decimal, text};

/// The key of a value that is not NULL.
pub fn sort_key(value: &Datum, ty: &Type) -> Result<Vec<u8>> {
    let mut key = Vec::new();
    push_value(value, ty, &mut key)?;
    Ok(key)
}

fn push_value(value: &Datum, ty: &Type, key: &mut Vec<u8>) -> Result<()> {
    match (value, ty) {
        (Datum::Null, _) => {}
        (Datum::Bool(flag), _) => key.push((*flag).into()),
        (Datum::Int(number), _) => push_integer((*number).into(), key),
        (Datum::Moment(nanos), _) => push_integer(*nanos, key),
        (Datum::Interval(interval), _) => push_integer(interval.span(), key),
        (Datum::Numeric(number), _) => push_numeric(number, key),
        (Datum::Float(number), _) => {
            // Adding zero takes the sign off -0.
            let bits = columns::canonical(number + 0.0).to_bits();
            key.extend(if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }.to_be_bytes());
        }
        (Datum::Text(label), Type::Enum(labels)) => {
            let rank = labels.iter().position(|other| other == label);
            push_integer(rank.ok_or_else(|| text::invalid(label, ty))? as i128, key);
        }
        (Datum::Text(document), Type::Json | Type::Jsonb) => match Json::parse(document)? {
            // PostgreSQL sorts this one document before all others.
            Json::Array(items) if items.is_empty() => key.push(0),
            document => push_json(&document, key),
        },
        (Datum::Text(text), _) => push_bytes(text.as_bytes(), key),
        (Datum::Bytes(bytes), _) => push_bytes(bytes, key),
        (Datum::Array(items), _) => {
            let element = ty.element().ok_or_else(|| error!(TypeMismatch, "{ty} is no array"))?;
            for item in items {
                key.push(if item.is_null() { 2 } else { 1 });
                push_value(item, element, key)?;
            }
            key.push(0);
        }
    }
    Ok(())
}

fn push_integer(number: i128, key: &mut Vec<u8>) {
    key.extend((number ^ i128::MIN).to_be_bytes());
}

fn push_bytes(bytes: &[u8], key: &mut Vec<u8>) {
    for byte in bytes {
        key.push(*byte);
        key.extend((*byte == 0).then_some(1));
    }
    key.extend([0, 0]);
}

fn push_numeric(number: &BigDecimal, key: &mut Vec<u8>) {
    key.push(u8::from(number.is_positive()) + u8::from(!number.is_negative()));
    if number.is_zero() {
        return;
    }
    let start = key.len();
    push_integer(decimal::magnitude(number).into(), key);
    let digits = number.abs().normalized().into_bigint_and_exponent().0;
    push_bytes(digits.to_string().as_bytes(), key);
    if number.is_negative() {
        key[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

/// Documents are ordered by their kind first, and arrays and objects then by their size.
fn push_json(document: &Json, key: &mut Vec<u8>) {
    match document {
        Json::Null => key.push(1),
        Json::String(text) => {
            key.push(2);
            push_bytes(text.as_bytes(), key);
        }
        Json::Number(number) => {
            key.push(3);
            push_numeric(number, key);
        }
        Json::Bool(flag) => key.extend([4, (*flag).into()]),
        Json::Array(items) => {
            key.push(5);
            key.extend(items.len().to_be_bytes());
            items.iter().for_each(|item| push_json(item, key));
        }
        Json::Object(members) => {
            key.push(6);
            key.extend(members.len().to_be_bytes());
            for (name, value) in members {
                push_bytes(name.as_bytes(), key);
                push_json(value, key);
            }
        }
    }
}
