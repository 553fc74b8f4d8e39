//! Pairs the members of two collections: their types for a rule, and their values for a verdict.

use std::collections::BTreeSet;

use concord_error::Result;

use super::{Collection, Node, Spelling};
use crate::{
    ColumnType, Form, Kind, Members, PerSide, Policy, Quirk, Role, Rule, SOURCE, SideType, TARGET,
    Value,
};

/// Two members that stand in the same place, and their rule.
pub(crate) type MemberPair<'a> = (&'a Rule, PerSide<Value<'static>>);

/// The types of each pair of members. `None` unless one type is a collection, and the other is one
/// too or can hold its text.
pub(crate) fn member_types(types: PerSide<&ColumnType>) -> Option<Members<PerSide<ColumnType>>> {
    let holds_text = |ty: &ColumnType| ty.kind.is_textual() || ty.kind == Kind::Json;
    if !types.iter().all(|ty| ty.members().is_some() || (ty.shape.is_none() && holds_text(ty))) {
        return None;
    }
    let declared: Vec<_> = types.iter().filter_map(|ty| ty.members()).collect();
    let has_keys = declared.iter().all(|members| members.has_keys());
    let pair = |key: &str| {
        types.map(|ty| {
            let members = ty.members().filter(|members| members.has_keys() == has_keys);
            members.and_then(|members| members.get(key)).cloned().unwrap_or(untyped_member(ty))
        })
    };
    let mut sets = Vec::new();
    let mut keys = BTreeSet::new();
    for members in &declared {
        match members {
            Members::Set(labels, _) => sets.push(labels),
            Members::Struct(fields) => keys.extend(fields.iter().map(|(key, _)| key)),
            _ => {}
        }
    }
    let is_plain_text =
        |ty: &&ColumnType| ty.shape.is_none() && ty.kind.is_textual() && !ty.is_untyped();
    Some(match sets.iter().min() {
        _ if declared.is_empty() => return None,
        // The text of a set is then all there is to it.
        Some(_) if types.iter().any(is_plain_text) || sets.get(1) == sets.first() => return None,
        Some(labels) => Members::Set(labels.to_vec(), pair("").into()),
        None if !has_keys => Members::List(pair("").into()),
        None if keys.is_empty() => Members::Map(pair("").into()),
        None => Members::Struct(keys.into_iter().map(|key| (key.clone(), pair(key))).collect()),
    })
}

/// The type of what lies within a text or a document. It takes its partner's.
fn untyped_member(container: &ColumnType) -> ColumnType {
    let quirk = if container.holds_only_json() { Quirk::DocumentMember } else { Quirk::JsonValue };
    ColumnType { loose: true, quirk: Some(quirk), ..ColumnType::new(Kind::TEXT, "text") }
}

/// The rule of each pair of members, if the two types are compared as collections.
pub(crate) fn member_rules(
    sides: PerSide<SideType<'_>>,
    policy: &Policy,
) -> Result<Option<Members<Rule>>> {
    let types = member_types(sides.map(|side| side.ty));
    let Some(types) = types.filter(|_| policy.compare_as.is_none_or(|form| form == Form::Json))
    else {
        return Ok(None);
    };
    let rule = |types: &PerSide<ColumnType>| {
        let are_single = types.iter().all(|ty| ty.kind == Kind::Float { single: true });
        let compare_as = are_single.then_some(Form::Float { single: true });
        let sides = Role::BOTH.map(|role| SideType { ty: &types[role], zone: sides[role].zone });
        // A tolerance is for those members that it suits.
        Rule::new(sides, &Policy { compare_as, ..policy.clone() }).or_else(|_| {
            Rule::new(sides, &Policy { compare_as, tolerance: None, ..policy.clone() })
        })
    };
    types.try_map(rule).map(Some)
}

impl Collection {
    /// How one side of a pair of these types reads its members under `rules`.
    pub(crate) fn new(types: PerSide<&ColumnType>, rules: &Members<Rule>, role: Role) -> Self {
        let is_document = |ty: &&ColumnType| ty.holds_only_json() && ty.shape.is_none();
        let is_hstore = |ty: &&ColumnType| {
            ty.kind != Kind::Json && matches!(ty.members(), Some(Members::Map(_)))
        };
        let delimiter = |ty: &&ColumnType| match ty.quirk {
            Some(Quirk::Array(delimiter)) => Some(delimiter),
            _ => None,
        };
        let has_hstore = types.iter().any(is_hstore);
        let is_set = matches!(rules, Members::Set(..));
        let spelling = match types.iter().filter_map(delimiter).min() {
            _ if is_set || types.iter().any(is_document) => Spelling::Json,
            Some(delimiter) => Spelling::Array(delimiter),
            None if has_hstore && rules.has_keys() => Spelling::Hstore,
            None => Spelling::Json,
        };
        let mut readings = rules.all().into_iter().flat_map(|rule| &rule.readings);
        Self {
            members: rules.map(|rule| rule.readings[role].clone()),
            spelling,
            has_instants: readings
                .any(|r| matches!(r.ty.kind, Kind::Timestamp { zoned: true, .. })),
            has_empty_text: is_set || has_hstore,
        }
    }
}

impl Rule {
    /// The members of two collections. `None` unless they have the same lengths and keys.
    pub(crate) fn member_pairs(&self, values: PerSide<&Value<'_>>) -> Option<Vec<MemberPair<'_>>> {
        let tree = |role: Role| {
            let reading = &self.readings[role];
            reading.collection.as_ref()?.parse(&reading.ty, &values[role].text()?)
        };
        let (source, target) = (tree(SOURCE)?, tree(TARGET)?);
        let mut pairs = Vec::new();
        pair_nodes(self.members.as_ref()?, "", [source.root, target.root], &mut pairs)?;
        (source.bounds == target.bounds).then_some(pairs)
    }
}

fn pair_nodes<'a>(
    rules: &'a Members<Rule>,
    key: &str,
    nodes: PerSide<Node>,
    pairs: &mut Vec<MemberPair<'a>>,
) -> Option<()> {
    match nodes {
        [Node::Leaf(a), Node::Leaf(b)] => pairs.push((rules.get(key)?, [a, b])),
        // NaN is a string in a document.
        [Node::Leaf(leaf), Node::Foreign(json)] | [Node::Foreign(json), Node::Leaf(leaf)] => {
            (json == format!("\"{}\"", leaf.as_number().filter(|n| !crate::value::is_finite(n))?))
                .then_some(())?;
        }
        [Node::List(a), Node::List(b)] if a.len() == b.len() => {
            for (a, b) in a.into_iter().zip(b) {
                pair_nodes(rules, key, [a, b], pairs)?;
            }
        }
        [Node::Map(a), Node::Map(b)] if a.len() == b.len() => {
            for ((key, a), (other_key, b)) in a.into_iter().zip(b) {
                (key == other_key).then_some(())?;
                pair_nodes(rules, &key, [a, b], pairs)?;
            }
        }
        _ => return None,
    }
    Some(())
}
