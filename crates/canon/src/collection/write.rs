//! Writes a collection in its canonical spelling.

use super::split::is_space;
use super::{Collection, Node, Spelling, Tree, is_string_in_json};
use crate::value::is_finite;
use crate::{Form, Reading, Value, number};

impl Collection {
    pub(super) fn write(&self, tree: &Tree) -> String {
        let mut out = tree.bounds.clone();
        self.write_node(&tree.root, self.members.get(""), &mut out);
        out
    }

    /// `member` reads the node if it is a leaf. A key that a struct lacks has none.
    fn write_node(&self, node: &Node, member: Option<&Reading>, out: &mut String) {
        match (node, self.spelling) {
            (Node::Leaf(value), _) => self.write_leaf(value.clone(), member, out),
            (Node::Foreign(json), _) => out.push_str(json),
            (Node::List(items), spelling) => {
                let (open, separator, close) = match spelling {
                    Spelling::Array(delimiter) => ('{', delimiter.to_string(), '}'),
                    _ => ('[', ", ".into(), ']'),
                };
                out.push(open);
                for (index, item) in items.iter().enumerate() {
                    out.push_str(if index > 0 { &separator } else { "" });
                    self.write_node(item, member, out);
                }
                out.push(close);
            }
            (Node::Map(entries), spelling) => {
                let [open, mark, close] =
                    if spelling == Spelling::Json { ["{", ": ", "}"] } else { ["", "=>", ""] };
                out.push_str(open);
                for (index, (key, entry)) in entries.iter().enumerate() {
                    out.push_str(if index > 0 { ", " } else { "" });
                    self.write_text(key, out);
                    out.push_str(mark);
                    self.write_node(entry, self.members.get(key), out);
                }
                out.push_str(close);
            }
        }
    }

    fn write_leaf(&self, value: Value<'_>, member: Option<&Reading>, out: &mut String) {
        let is_json = self.spelling == Spelling::Json;
        let (value, form) = match member {
            Some(member) => (member.reduce(member.read(value)), member.form),
            None => (value, Form::Text),
        };
        let Some(text) = self.leaf_text(&value, form) else {
            return out.push_str(if is_json { "null" } else { "NULL" });
        };
        let is_bare = match value {
            Value::Boolean(_) => true,
            Value::Number(_) | Value::Float { .. } => {
                is_finite(&text) || text.starts_with(['t', 'f'])
            }
            Value::Json(_) => !is_string_in_json(form),
            _ => false,
        };
        if is_json && is_bare { out.push_str(&text) } else { self.write_text(&text, out) }
    }

    /// A member's value as PostgreSQL prints it in this spelling. `None` for NULL.
    fn leaf_text(&self, value: &Value<'_>, form: Form) -> Option<String> {
        let is_json = self.spelling == Spelling::Json;
        let text = value.text()?.into_owned();
        Some(match (value, form, value.as_number().as_deref()) {
            (_, Form::Boolean, Some("1")) => if is_json { "true" } else { "t" }.into(),
            (_, Form::Boolean, Some("0")) => if is_json { "false" } else { "f" }.into(),
            (Value::Float { value, .. }, Form::Float { single }, _) => match is_json {
                true => number::from_float(*value, single),
                false => number::with_exponent(*value, single),
            },
            (_, _, Some(number)) => number.into(),
            (Value::Bytes(_), ..) => format!("\\x{text}"),
            (Value::Timestamp { .. }, ..) => {
                let (stamp, era) = text.strip_suffix(" BC").map_or((&*text, ""), |s| (s, " BC"));
                let (mark, offset) = if is_json { ("T", "+00:00") } else { (" ", "+00") };
                let offset = if self.has_instants { offset } else { "" };
                format!("{}{offset}{era}", stamp.replacen(' ', mark, 1))
            }
            _ => text,
        })
    }

    fn write_text(&self, text: &str, out: &mut String) {
        match self.spelling {
            Spelling::Json => out.push_str(&serde_json::Value::from(text).to_string()),
            Spelling::Array(delimiter) if !needs_quotes(text, delimiter) => out.push_str(text),
            Spelling::Array(_) | Spelling::Hstore => {
                out.push('"');
                out.push_str(&text.replace('\\', "\\\\").replace('"', "\\\""));
                out.push('"');
            }
        }
    }
}

fn needs_quotes(element: &str, delimiter: char) -> bool {
    element.is_empty()
        || element.eq_ignore_ascii_case("null")
        || element.contains(|c| c == delimiter || is_space(c) || "{}\"\\".contains(c))
}
