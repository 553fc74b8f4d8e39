//! PostgreSQL's arrays, hstores, intervals, times with a zone and points.

use concord_canon::{Collection, ColumnType, Form, Kind, Quirk, Reading, Shape, Spelling};

use super::column_type;

/// The shape of a type that is read as its text.
pub(super) fn of_scalar(name: &str, modifier: i32) -> Option<Shape> {
    // An interval's modifier has its fields above its digits.
    let digits = (modifier & 0xffff).min(6) as u8;
    Some(match name {
        "interval" => Shape::Interval { digits, keeps_days: true },
        "timetz" => Shape::ZonedTime { digits },
        "point" => Shape::Point,
        "hstore" => Shape::map(ColumnType::new(Kind::TEXT, "text")),
        _ => return None,
    })
}

/// The type of an array. The other arguments are as [`column_type`] takes them for an element.
pub(super) fn array_type(name: &str, modifier: i32, is_enum: bool, native: &str) -> ColumnType {
    let element_native = native.trim_end_matches("[]");
    let element = match name {
        // In an array these are printed as no number is.
        "bit" | "money" => ColumnType::new(Kind::Other, element_native),
        _ => column_type(name, modifier, is_enum, element_native),
    };
    let quirk = Some(Quirk::Array(if name == "box" { ';' } else { ',' }));
    ColumnType { quirk, ..ColumnType::new(Kind::Other, native) }.with_shape(Shape::list(element))
}

/// See [`crate::Hashing::shaped_text`]. `text` is the operand as text.
pub(super) fn text(
    operand: &str,
    text: String,
    reading: &Reading,
    is_utf8: bool,
) -> Option<(String, bool)> {
    let Some(collection) = reading.collection.as_deref() else {
        return (reading.ty.shape == Some(Shape::Point)).then_some((text, false));
    };
    let members = reading.ty.members().filter(|m| m.has_keys() == collection.members.has_keys())?;
    let element = members.get("")?;
    let mut spelled = match collection.spelling {
        Spelling::Array(mark) if reading.ty.quirk == Some(Quirk::Array(mark)) => text,
        Spelling::Hstore => text,
        // `to_jsonb` makes objects of some other types.
        Spelling::Json if element.kind != Kind::Other => {
            let json = format!("to_jsonb({})::text", operand.strip_suffix("::text")?);
            format!("(COALESCE(substring({text} FROM '^[[][^=]*='), '') || {json})")
        }
        _ => return None,
    };
    if matches!(element.kind, Kind::Decimal { .. }) && has_numbers(collection) {
        let zeros = "([.][0-9]*[1-9])0+(?![0-9])|[.]0+(?![0-9])";
        spelled = format!(r"regexp_replace({spelled}, '{zeros}', E'\\1', 'g')");
    }
    // Keys are in the order of their lengths in the database's encoding.
    Some((spelled, collection.is_printed_canonically() && (is_utf8 || !members.has_keys())))
}

fn has_numbers(collection: &Collection) -> bool {
    collection.members.all().iter().all(|member| member.form == Form::Number)
}
