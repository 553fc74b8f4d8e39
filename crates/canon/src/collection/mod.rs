//! Lists, sets, maps and structs, whose members are compared by the rules of their own types.
//!
//! A value is split into a tree, each leaf is read by the [`Reading`] of its member, and the tree
//! is written again in a spelling that both sides share.

mod pairing;
mod split;
mod write;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use self::pairing::{member_rules, member_types};
use self::split::Member;
use crate::{Cell, ColumnType, Form, Kind, Members, Quirk, Reading, Value, Zone, json};

/// A deeper list is compared as it is written.
const MAX_DEPTH: usize = 32;

/// How one side's collections are read and written.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Collection {
    pub members: Members<Reading>,
    pub spelling: Spelling,
    /// A member of either side is an instant, so timestamps are written with their offset.
    has_instants: bool,
    /// One side spells its empty collection as the empty text, which `empty_is_null` makes NULL.
    pub(crate) has_empty_text: bool,
}

/// The canonical spelling of a pair's collections. It is one that a side's engine prints, so that
/// the engine can hash a value without taking it apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Spelling {
    Json,
    /// PostgreSQL's, with this delimiter.
    Array(char),
    Hstore,
}

/// A collection that has been taken apart.
struct Tree {
    /// Such as `[0:1]=`, for an array that does not start at 1.
    bounds: String,
    root: Node,
}

enum Node {
    /// As its side holds it.
    Leaf(Value<'static>),
    /// Canonical JSON that the member's type cannot stand for, such as a number in place of text.
    Foreign(String),
    List(Vec<Node>),
    /// In the order of `jsonb` and `hstore`: by the keys' lengths, and then by their bytes.
    Map(Vec<(String, Node)>),
}

impl Collection {
    /// The canonical value of a text, which `reading`, the owner of this, has tidied.
    pub(crate) fn read<'a>(&self, reading: &Reading, text: Cow<'a, str>) -> Value<'a> {
        match self.parse(&reading.ty, &text) {
            None => Value::Unparsed(text),
            Some(tree) if self.has_empty_text && reading.empty_is_null && tree.is_empty() => {
                Value::Null
            }
            Some(tree) => Value::Json(self.write(&tree)),
        }
    }

    /// Whether a member's text means the same whichever side holds it. Only then may a collection's
    /// text be hashed as it stands.
    pub fn is_read_as_written(&self) -> bool {
        self.members.all().into_iter().all(|member| {
            let is_shared = match (member.ty.kind, member.form) {
                (Kind::Float { single }, form) => form == Form::Float { single } || !single,
                (Kind::Text { padded: true, length }, _) => length.is_some(),
                (Kind::Binary { .. }, form) => form == Form::Binary,
                (_, Form::Binary) => member.ty.is_untyped(),
                _ => true,
            };
            let inner = member.collection.as_deref();
            is_shared && member.zone == Zone::UTC && inner.is_none_or(Self::is_read_as_written)
        })
    }

    /// Whether PostgreSQL prints each member in its canonical text, but for a decimal's zeros.
    pub fn is_printed_canonically(&self) -> bool {
        let (Members::List(member) | Members::Map(member)) = &self.members else { return false };
        let is_canonical = match (member.ty.kind, member.form) {
            (Kind::Integer { .. } | Kind::Decimal { .. }, Form::Number)
            | (Kind::Text { padded: false, .. } | Kind::Other, Form::Text) => true,
            (Kind::Timestamp { zoned, .. }, Form::Timestamp) => zoned == self.has_instants,
            (kind @ (Kind::Boolean | Kind::Date | Kind::Time { .. }), form)
            | (kind @ (Kind::Uuid | Kind::Binary { .. }), form) => form == Form::of(kind),
            _ => false,
        };
        is_canonical && **member == Reading::plain(member.ty.clone(), member.form)
    }

    fn parse(&self, ty: &ColumnType, text: &str) -> Option<Tree> {
        if self.members.has_keys() {
            return Some(Tree { bounds: String::new(), root: self.parse_map(ty, text)? });
        }
        let (bounds, text) = if ty.holds_only_json() { ("", text) } else { split::bounds(text) };
        Some(Tree { bounds: bounds.into(), root: self.parse_list(ty, text, MAX_DEPTH)? })
    }

    fn parse_list(&self, ty: &ColumnType, text: &str, depth: usize) -> Option<Node> {
        let delimiter = match (ty.quirk, self.spelling) {
            (Some(Quirk::Array(delimiter)), _) | (_, Spelling::Array(delimiter)) => delimiter,
            _ => ',',
        };
        let is_set = matches!(self.members, Members::Set(..));
        let mut items = match text.chars().next() {
            _ if ty.holds_only_json() => split::json_list(text)?,
            _ if matches!(ty.members(), Some(Members::Set(..))) => split::set(text),
            Some('{') => split::array(text, delimiter)?,
            Some('[') => split::json_list(text).or_else(|| split::printed_list(text))?,
            _ if is_set => split::set(text),
            _ => return None,
        };
        if let Members::Set(labels, _) = &self.members {
            items.sort_by_cached_key(|item| {
                let text = item.text().unwrap_or_default();
                (labels.iter().position(|label| label.eq_ignore_ascii_case(&text)), text)
            });
        }
        let element = self.members.get("")?;
        let node = |item: Member<'_>| match item {
            Member::List(inner) if inner.starts_with('{') || !takes_any_json(element) => {
                self.parse_list(ty, inner, depth.checked_sub(1)?)
            }
            item => leaf(element, &item),
        };
        items.into_iter().map(node).collect::<Option<_>>().map(Node::List)
    }

    fn parse_map(&self, ty: &ColumnType, text: &str) -> Option<Node> {
        let entries = match text.starts_with('{') {
            _ if ty.holds_only_json() => split::json_map(text)?,
            true => split::json_map(text).or_else(|| split::printed_map(text))?,
            false => split::hstore(text)?,
        };
        // The last of two equal keys wins, as in `jsonb` and in a Parquet map.
        let mut nodes = BTreeMap::new();
        for (key, entry) in entries {
            let node = match (self.members.get(&key), &entry) {
                (Some(member), _) => leaf(member, &entry)?,
                (None, Member::Null) => Node::Leaf(Value::Null),
                (None, _) => Node::Leaf(Value::Text(entry.text()?.into_owned().into())),
            };
            nodes.insert((key.len(), key.into_owned()), node);
        }
        Some(Node::Map(nodes.into_iter().map(|((_, key), node)| (key, node)).collect()))
    }
}

/// Whether a member that is written in JSON is a document itself, and not a text that holds one.
fn takes_any_json(member: &Reading) -> bool {
    member.form == Form::Json && member.ty.is_untyped()
}

fn leaf(member: &Reading, written: &Member<'_>) -> Option<Node> {
    let text = match written {
        Member::Null => return Some(Node::Leaf(Value::Null)),
        Member::Json(json) | Member::List(json) if takes_any_json(member) => (*json).into(),
        // A document tells the number 1 from the string "1".
        Member::Json(json) | Member::List(json)
            if member.ty.holds_only_json()
                && member.ty.is_untyped()
                && json.starts_with('"') != is_string_in_json(member.form) =>
        {
            return json::canonical(json).map(Node::Foreign);
        }
        _ => written.text()?,
    };
    let is_binary = matches!(member.ty.kind, Kind::Binary { .. } | Kind::Uuid);
    let bytes =
        text.strip_prefix("\\x").filter(|_| is_binary).and_then(|hex| hex::decode(hex).ok());
    let cell = bytes.as_deref().map_or(Cell::Text(text), Cell::Bytes);
    Some(Node::Leaf(member.ty.value(cell).into_owned()))
}

fn is_string_in_json(form: Form) -> bool {
    !matches!(
        form,
        Form::Boolean | Form::Number | Form::Float { .. } | Form::Json | Form::List | Form::Map
    )
}

impl Tree {
    fn is_empty(&self) -> bool {
        match &self.root {
            Node::List(items) => items.is_empty(),
            Node::Map(entries) => entries.is_empty(),
            _ => false,
        }
    }
}

impl ColumnType {
    /// Whether its values are JSON, so that `{}` is an object and not an array of PostgreSQL.
    fn holds_only_json(&self) -> bool {
        self.kind == Kind::Json || self.quirk == Some(Quirk::DocumentMember)
    }
}
