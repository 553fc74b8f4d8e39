//! Writes JSON as a constant of one of ClickHouse's arrays, maps and tuples.
//!
//! The server's own `JSONExtract` rounds decimals, and gives a default for what it cannot read.
//!
//! Invariant: a constant has just the value of its JSON, or there is none.

use concord_canon::{JsonNode, Kind, Value, calendar};

use super::{ClickHouse, column_type, quote_text, type_name, unwrapped};
use crate::Dialect;

impl ClickHouse {
    /// `None` if a value of the type `native` cannot be just this one.
    pub(super) fn json_as(&self, json: &str, native: &str) -> Option<String> {
        let (name, types) = (type_name(&column_type(native)), arguments(unwrapped(native)));
        let constant = match (name.as_str(), JsonNode::parse(json)?, &types[..]) {
            (_, JsonNode::Null, _) => {
                let outermost = native.trim_start_matches("LowCardinality(");
                return outermost.starts_with("Nullable(").then(|| "NULL".into());
            }
            ("json", JsonNode::Object(_), _) => quote_text(json),
            ("array", JsonNode::Array(items), [ty]) => {
                format!("[{}]", list(items.iter().map(|item| self.json_as(item, ty)))?)
            }
            ("map", JsonNode::Object(members), [keys, values]) => {
                let pairs = members.iter().flat_map(|(key, value)| {
                    [self.text_as(key, keys), self.json_as(value, values)]
                });
                format!("map({})", list(pairs)?)
            }
            ("tuple", JsonNode::Array(items), _) if items.len() == types.len() => {
                let item = |(item, field): (&&str, &&str)| self.json_as(item, split_field(field).1);
                format!("tuple({})", list(items.iter().zip(&types).map(item))?)
            }
            ("tuple", JsonNode::Object(members), _) if members.len() == types.len() => {
                let member = |field: &&str| {
                    let (name, ty) = split_field(field);
                    self.json_as(members.iter().find(|(key, _)| key == name)?.1, ty)
                };
                format!("tuple({})", list(types.iter().map(member))?)
            }
            (_, JsonNode::Scalar(text), _) => return self.text_as(&text, native),
            _ => return None,
        };
        Some(cast(&constant, unwrapped(native)))
    }

    /// The same for a value that is no collection.
    fn text_as(&self, text: &str, native: &str) -> Option<String> {
        let ty = column_type(native);
        let value = Value::parse(text.into(), ty.kind);
        let is_exact = match (&value, ty.kind) {
            (_, Kind::Json) => false,
            (Value::Number(number), Kind::Integer { bits, signed }) => {
                let count = 1_i128 << bits;
                let range = if signed { -count / 2..count / 2 } else { 0..count };
                number.parse().is_ok_and(|number| range.contains(&number))
            }
            (Value::Number(number), Kind::Decimal { precision, scale }) => {
                let (whole, fraction) = number.split_once('.').unwrap_or((number.as_ref(), ""));
                let (digits, decimals) = (precision? as usize, scale? as usize);
                fraction.len() <= decimals
                    && whole.trim_start_matches(['-', '0']).len() + decimals <= digits
            }
            (Value::Timestamp { nanos, .. }, Kind::Timestamp { digits, .. }) => {
                nanos % calendar::tick(digits?) == 0
            }
            (Value::Time(nanos), Kind::Time { digits }) => {
                i128::from(*nanos) % calendar::tick(digits?) == 0
            }
            (Value::Timestamp { .. }, _) | (Value::Number(_), Kind::Boolean) => false,
            _ => true,
        };
        let constant = self.literal(&value, &ty)?;
        (is_exact && self.can_store(&value, &ty)).then(|| cast(&constant, unwrapped(native)))
    }
}

fn cast(constant: &str, native: &str) -> String {
    format!("CAST({constant}, {})", quote_text(native))
}

fn list(constants: impl Iterator<Item = Option<String>>) -> Option<String> {
    Some(constants.collect::<Option<Vec<_>>>()?.join(", "))
}

/// What stands between a type's outer brackets, split at its own commas.
fn arguments(native: &str) -> Vec<&str> {
    let list = native.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')')).unwrap_or("");
    let (mut depth, mut quote, mut is_escaped) = (0_i32, None, false);
    let is_separator = |character: char| {
        match (quote, character) {
            _ if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(mark), _) if mark == character => quote = None,
            (None, '\'' | '`') => quote = Some(character),
            (None, '(') => depth += 1,
            (None, ')') => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0 && quote.is_none()
    };
    list.split(is_separator).map(str::trim).collect()
}

/// The name and the type of a tuple's field. The name may be lacking.
fn split_field(field: &str) -> (&str, &str) {
    match field.strip_prefix('`') {
        Some(quoted) => quoted.split_once("` "),
        None => field.split_once(' ').filter(|(name, _)| !name.contains('(')),
    }
    .unwrap_or(("", field))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_server_would_change_has_no_constant() {
        let server = ClickHouse { has_all_years: false };
        for (native, fitting, other) in [
            ("Array(UInt8)", "[255]", "[256]"),
            ("Array(Array(Nullable(Int8)))", "[[null]]", "[null]"),
            ("Array(Decimal(4, 2))", "[10.25]", "[0.125]"),
            ("Array(Decimal(4, 2))", "[-99]", "[100]"),
            ("Array(Date)", r#"["1970-01-01"]"#, r#"["1969-12-31"]"#),
            ("Array(DateTime)", r#"["2030-01-01T00:00:00Z"]"#, r#"["2030-01-01T00:00:00.5Z"]"#),
            ("Map(Int8, String)", r#"{"1": "a"}"#, r#"{"a": "a"}"#),
            (
                "Tuple(`a, b` Enum8(')' = 1), c Bool)",
                r#"{"c": true, "a, b": ")"}"#,
                r#"{"c": true}"#,
            ),
            ("Tuple(Decimal(4, 2), String)", r#"[1, "a"]"#, "[1, {}]"),
        ] {
            assert!(server.json_as(fitting, native).is_some(), "{fitting} as {native}");
            assert_eq!(server.json_as(other, native), None, "{other} as {native}");
        }
    }
}
