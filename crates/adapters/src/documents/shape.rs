//! Which fields some documents have, and what each has been seen to hold.

use std::collections::HashMap;

use concord_canon::{ColumnType, Kind, Quirk};
use concord_error::{Result, error};

use super::{Datum, Members, Type};

const MAX_FIELDS: usize = 2000;
/// An object with more names than this, over all documents, has data for names. It stays whole.
const MAX_MEMBERS: usize = 200;
const MAX_NESTED_FIELDS: usize = 5000;
const MAX_LEVELS: usize = 8;

/// A tree of fields. The first is the document itself.
#[derive(Debug, Clone)]
pub struct Shape {
    pub fields: Vec<Field>,
}

#[derive(Debug, Clone, Default)]
pub struct Field {
    pub name: String,
    /// Null is not among them.
    pub types: Vec<Type>,
    /// Positions in the shape, in the order in which they were met.
    pub members: Vec<usize>,
    pub(super) by_name: HashMap<String, usize>,
    /// Its members are not followed.
    pub is_whole: bool,
}

impl Default for Shape {
    fn default() -> Self {
        Self { fields: vec![Field { types: vec![Type::OBJECT], ..Field::default() }] }
    }
}

impl Shape {
    pub fn learn(&mut self, document: &Members<'_>) -> Result<()> {
        self.learn_members(0, document, 0);
        if self.fields[0].members.len() > MAX_FIELDS {
            return Err(error!(
                LimitExceeded,
                "its documents have more than {MAX_FIELDS} different fields between them"
            ));
        }
        Ok(())
    }

    fn learn_members(&mut self, parent: usize, members: &Members<'_>, level: usize) {
        for (name, value) in members {
            let Some(at) = self.member(parent, name, level) else {
                return;
            };
            let field = &mut self.fields[at];
            if let Some(ty) = value.ty().filter(|ty| !field.types.contains(ty)) {
                field.types.push(ty);
            }
            if let Datum::Object(inner) = value {
                self.learn_members(at, inner, level + 1);
            }
        }
    }

    /// Finds or adds a member, unless its parent stays whole.
    fn member(&mut self, parent: usize, name: &str, level: usize) -> Option<usize> {
        let (next, own) = (self.fields.len(), &mut self.fields[parent]);
        if let Some(known) = own.by_name.get(name) {
            return Some(*known);
        }
        let is_full =
            own.members.len() >= MAX_MEMBERS || level >= MAX_LEVELS || next > MAX_NESTED_FIELDS;
        if own.is_whole || (level > 0 && is_full) {
            (own.is_whole, own.members, own.by_name) = (true, Vec::new(), HashMap::new());
            return None;
        }
        own.members.push(next);
        own.by_name.insert(name.into(), next);
        self.fields.push(Field { name: name.into(), ..Field::default() });
        Some(next)
    }
}

/// The narrowest type that holds all of these without loss.
pub(super) fn common_type(types: &[Type]) -> ColumnType {
    let all = |test: &dyn Fn(&Type) -> bool| types.iter().all(test);
    let are_stamps = |wanted: bool| {
        all(&|ty| matches!(ty.kind, Kind::Timestamp { zoned, .. } if zoned == wanted))
    };
    let finest = || types.iter().map(|ty| ty.kind.time_digits().unwrap_or(9)).max();
    let kind = match types {
        [] => {
            return ColumnType {
                loose: true,
                quirk: Some(Quirk::Unknown),
                ..ColumnType::new(Kind::Other, "null")
            };
        }
        [only] => return ColumnType { quirk: only.quirk, ..ColumnType::new(only.kind, only.name) },
        _ if all(&|ty| matches!(ty.kind, Kind::Integer { .. })) => Kind::BIGINT,
        _ if all(&|ty| [Type::INT, Type::DOUBLE].contains(ty)) => Kind::DOUBLE,
        _ if all(&|ty| ty.kind.is_number()) => Kind::NUMERIC,
        _ if all(&|ty| [Type::BINARY, Type::UUID].contains(ty)) => Type::BINARY.kind,
        _ if all(&|ty| matches!(ty.kind, Kind::Time { .. })) => Kind::Time { digits: finest() },
        _ if are_stamps(true) || are_stamps(false) => {
            Kind::Timestamp { digits: finest(), zoned: are_stamps(true) }
        }
        _ if all(&|ty| ty.kind != Kind::Json) => Kind::TEXT,
        _ => Kind::Json,
    };
    let mut names: Vec<_> = types.iter().map(|ty| ty.name).collect();
    names.sort_unstable();
    names.dedup();
    ColumnType::new(kind, names.join(" or "))
}
