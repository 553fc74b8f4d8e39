//! Canonical JSON, spelled as PostgreSQL's `jsonb` and MySQL's `JSON` print it, so that their text
//! usually needs no second look: keys by length and then by bytes, a space after `,` and `:`.
//! Numbers are exact, and the last of two equal keys wins.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::number;

/// Deeper documents are compared as they are written.
const MAX_DEPTH: usize = 200;

/// `None` when the text is not JSON.
pub fn canonical(text: &str) -> Option<String> {
    let mut out = String::with_capacity(text.len());
    write(serde_json::from_str(text).ok()?, MAX_DEPTH, &mut out)?;
    Some(out)
}

fn write(value: &RawValue, depth: usize, out: &mut String) -> Option<()> {
    let (text, depth) = (value.get(), depth.checked_sub(1)?);
    match text.as_bytes().first()? {
        b'{' => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let mut members = Vec::from_iter(members);
            members.sort_by_key(|(key, _)| key.len());
            out.push('{');
            for (index, (key, member)) in members.into_iter().enumerate() {
                out.push_str(if index > 0 { ", " } else { "" });
                out.push_str(&serde_json::to_string(&key).ok()?);
                out.push_str(": ");
                write(member, depth, out)?;
            }
            out.push('}');
        }
        b'[' => {
            out.push('[');
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            for (index, item) in items.into_iter().enumerate() {
                out.push_str(if index > 0 { ", " } else { "" });
                write(item, depth, out)?;
            }
            out.push(']');
        }
        b'"' => {
            let string: String = serde_json::from_str(text).ok()?;
            out.push_str(&serde_json::to_string(&string).ok()?);
        }
        b't' | b'f' | b'n' => out.push_str(text),
        _ => out.push_str(&number::parse(text)?),
    }
    Some(())
}

/// The outermost level of a document. Its items and members are still JSON.
pub enum JsonNode<'a> {
    Null,
    /// The text of a string, or a number or a boolean as it is written.
    Scalar(String),
    Array(Vec<&'a str>),
    Object(Vec<(Cow<'a, str>, &'a str)>),
}

impl<'a> JsonNode<'a> {
    /// `None` when the text is not JSON.
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = serde_json::from_str::<&RawValue>(text).ok()?.get();
        Some(match text.as_bytes().first()? {
            b'{' => {
                let JsonMembers(members) = serde_json::from_str(text).ok()?;
                Self::Object(members.into_iter().map(|(key, value)| (key, value.get())).collect())
            }
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                Self::Array(items.into_iter().map(RawValue::get).collect())
            }
            b'"' => Self::Scalar(serde_json::from_str(text).ok()?),
            b'n' => Self::Null,
            _ => Self::Scalar(text.to_owned()),
        })
    }
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object whose members are still text. Unlike a map, it keeps a key that comes twice.
pub struct JsonMembers<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Deserialize<'a> for JsonMembers<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(JsonMembers(Vec::with_capacity(16)))
    }
}

impl<'a> Visitor<'a> for JsonMembers<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Key(key), value)) = map.next_entry()? {
            self.0.push((key, value));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::canonical;

    #[test]
    fn spelling_is_ignored_and_digits_are_kept() {
        assert_eq!(
            canonical(r#" {"zed":1.0,"b":[1e2,"\u00e9",null],"n":12345678901234567890.10} "#)
                .unwrap(),
            r#"{"b": [100, "é", null], "n": 12345678901234567890.1, "zed": 1}"#
        );
        assert_eq!(canonical("{'a': 1}"), None);
        assert_eq!(canonical(&("[".repeat(5000) + &"]".repeat(5000))), None);
    }
}
