//! Spells Trino's arrays, maps and rows as JSON.
//!
//! A cast to JSON refuses a collection that holds bytes, a UUID, a time or an instant, so those are
//! made text first.

use concord_canon::Kind;

use super::{column_type, quote_text};
use crate::warehouse::split_type;

/// The JSON text of a value whose type is `native`.
pub fn json_text(value: &str, native: &str) -> String {
    format!("json_format({})", as_json(value, native, 0))
}

fn as_json(value: &str, native: &str, depth: usize) -> String {
    format!("CAST({} AS json)", castable(value, native, depth).as_deref().unwrap_or(value))
}

/// The value in a type that can be cast to JSON. `None` if its type is one.
fn castable(value: &str, native: &str, depth: usize) -> Option<String> {
    let (key, item) = (format!("concord_key{depth}"), format!("concord_item{depth}"));
    let inner = |value: &str, native: &str| castable(value, native, depth + 1);
    match (split_type(native).0.as_str(), &arguments(native)[..]) {
        ("array", [element]) => {
            Some(format!("transform({value}, {item} -> {})", inner(&item, element)?))
        }
        ("map", [keys, values]) => {
            let is_date = matches!(column_type(keys).kind, Kind::Date | Kind::Timestamp { .. });
            let new_key = inner(&key, keys).or(is_date.then(|| format!("CAST({key} AS varchar)")));
            let steps = [("transform_keys", new_key), ("transform_values", inner(&item, values))];
            steps.into_iter().fold(None, |map: Option<String>, (function, body)| {
                let Some(body) = body else { return map };
                Some(format!(
                    "{function}({}, ({key}, {item}) -> {body})",
                    map.as_deref().unwrap_or(value)
                ))
            })
        }
        ("row", fields) => {
            let fields: Vec<_> = fields.iter().map(|field| split_field(field)).collect();
            fields.iter().find(|(_, native)| inner(value, native).is_some())?;
            let names: Vec<_> = fields.iter().map(|(name, _)| quote_text(name)).collect();
            let member = |(index, (_, native)): (usize, &(String, &str))| {
                as_json(&format!("{value}[{}]", index + 1), native, depth + 1)
            };
            let members: Vec<_> = fields.iter().enumerate().map(member).collect();
            let members = format!("ARRAY[{}]", members.join(", "));
            let whole = match fields.iter().any(|(name, _)| name.is_empty()) {
                true => members,
                false => format!("map(ARRAY[{}], {members})", names.join(", ")),
            };
            Some(format!("IF({value} IS NOT NULL, {whole})"))
        }
        _ => match column_type(native).kind {
            Kind::Binary { .. } => Some(format!(r"'\x' || lower(to_hex({value}))")),
            Kind::Timestamp { zoned: true, .. } => {
                Some(format!("to_iso8601(at_timezone({value}, 'UTC'))"))
            }
            Kind::Text { padded: true, .. } | Kind::Time { .. } | Kind::Uuid | Kind::Other => {
                Some(format!("CAST({value} AS varchar)"))
            }
            _ => None,
        },
    }
}

/// What stands between a type's outer brackets, split at its own commas.
fn arguments(native: &str) -> Vec<&str> {
    let list = native.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')')).unwrap_or("");
    let (mut depth, mut is_quoted) = (0_i32, false);
    let is_separator = |character: char| {
        match character {
            '"' => is_quoted = !is_quoted,
            '(' if !is_quoted => depth += 1,
            ')' if !is_quoted => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0 && !is_quoted
    };
    list.split(is_separator).map(str::trim).collect()
}

/// The name and the type of a row's field. A name may be lacking, or hold spaces without quotes.
fn split_field(field: &str) -> (String, &str) {
    let name_end = match field.starts_with('"') {
        true => {
            let is_closed = |at: &usize| field[..*at].matches('"').count().is_multiple_of(2);
            field.match_indices(' ').map(|(at, _)| at).find(is_closed)
        }
        false => {
            let head = field.split('(').next().unwrap_or(field);
            head.find("interval day to").or(head.find("interval year to")).or(head.rfind(' '))
        }
    };
    let (name, native) = field.split_at(name_end.unwrap_or(0));
    let name = name.trim();
    let bare = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
    (bare.map_or(name.to_owned(), |bare| bare.replace("\"\"", "\"")), native.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fields_of_a_row_are_found_however_they_are_named() {
        let native = r#"row(a b map(varchar, integer), "c"", (d" time(3) with time zone, uuid)"#;
        let fields: Vec<_> = arguments(native).into_iter().map(split_field).collect();
        let expected =
            [("a b", "map(varchar, integer)"), ("c\", (d", "time(3) with time zone"), ("", "uuid")];
        assert_eq!(fields, expected.map(|(name, native)| (name.to_owned(), native)));
    }
}
