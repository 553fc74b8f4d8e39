//! BSON as data.

use std::borrow::Cow;

use concord_canon::{Kind, Quirk, number};
use concord_error::{Error, Result, error};
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Bson, RawBsonRef, RawDocument};

use crate::documents::{Datum, MAX_DEPTH, Members, Type, too_deep};

pub const OBJECT_ID: Type = Type::new(Kind::Text { length: Some(24), padded: false }, "objectId");
pub const DATE: Type =
    Type { name: "date", quirk: Some(Quirk::DateWithTime), ..Type::timestamp(3, true) };

pub fn document(raw: &RawDocument) -> Result<Members<'_>> {
    members(raw, MAX_DEPTH)
}

/// Names a document in an error.
pub fn add_context(raw: &RawDocument, error: Error) -> Error {
    match raw.get("_id").ok().flatten().and_then(|id| value(id, MAX_DEPTH).ok()) {
        Some(id) => error.within(format_args!("document with _id {}", id.to_json())),
        None => error.within("a document"),
    }
}

fn members(raw: &RawDocument, depth: usize) -> Result<Members<'_>> {
    let mut members = Vec::with_capacity(16);
    for member in raw {
        let (name, raw) = member.map_err(corrupt)?;
        members.push((Cow::Borrowed(name.as_str()), value(raw, depth)?));
    }
    Ok(members)
}

fn value(raw: RawBsonRef<'_>, depth: usize) -> Result<Datum<'_>> {
    let depth = depth.checked_sub(1).ok_or_else(too_deep)?;
    let printed = |name: &'static str| -> Result<Datum<'static>> {
        Ok(Type::new(Kind::Other, name).of(Bson::try_from(raw).map_err(corrupt)?.to_string()))
    };
    Ok(match raw {
        RawBsonRef::Null => Datum::Null,
        RawBsonRef::Boolean(flag) => Datum::boolean(flag),
        RawBsonRef::Int32(whole) => Type::INT.of(whole.to_string()),
        RawBsonRef::Int64(whole) => Type::LONG.of(whole.to_string()),
        RawBsonRef::Double(float) => Datum::double(float),
        RawBsonRef::Decimal128(decimal) => {
            let text = decimal.to_string();
            Type::DECIMAL.of(number::parse(&text).map(Cow::into_owned).unwrap_or(text))
        }
        RawBsonRef::String(text) => Type::STRING.of(text),
        RawBsonRef::Symbol(text) => Type::new(Kind::TEXT, "symbol").of(text),
        RawBsonRef::ObjectId(id) => OBJECT_ID.of(id.to_hex()),
        RawBsonRef::DateTime(time) => DATE.at(time.timestamp_millis()),
        RawBsonRef::Binary(binary) => match binary.bytes.try_into() {
            Ok(bytes) if binary.subtype == BinarySubtype::Uuid => Datum::uuid(bytes),
            _ => Datum::binary(binary.bytes),
        },
        RawBsonRef::Document(inner) => Datum::Object(members(inner, depth)?),
        RawBsonRef::Array(items) => {
            let items = items.into_iter().map(|item| value(item.map_err(corrupt)?, depth));
            Datum::Array(items.collect::<Result<_>>()?)
        }
        // Its usual text leaves out the scope.
        RawBsonRef::JavaScriptCodeWithScope(script) => {
            let scope = Datum::Object(members(script.scope, depth)?).to_json();
            Type::new(Kind::Other, "javascriptWithScope").of(format!("{} {scope}", script.code))
        }
        RawBsonRef::JavaScriptCode(_) => printed("javascript")?,
        RawBsonRef::RegularExpression(_) => printed("regex")?,
        RawBsonRef::Timestamp(_) => printed("timestamp")?,
        RawBsonRef::DbPointer(_) => printed("dbPointer")?,
        RawBsonRef::Undefined => printed("undefined")?,
        RawBsonRef::MinKey => printed("minKey")?,
        RawBsonRef::MaxKey => printed("maxKey")?,
    })
}

/// What `$type` and `$jsonSchema` call a type.
pub fn alias(ty: &Type) -> &'static str {
    if *ty == Type::UUID { Type::BINARY.name } else { ty.name }
}

/// Whether a query can name a field.
pub fn is_plain(name: &str) -> bool {
    !name.is_empty() && !name.contains('.') && !name.starts_with('$')
}

fn corrupt(cause: mongodb::bson::error::Error) -> Error {
    error!(InvalidData, "it is not valid BSON: {cause}")
}
