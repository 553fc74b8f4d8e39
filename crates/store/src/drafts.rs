//! A draft: a copy of the saved objects in memory, whose changes are saved together or not at all.

use std::collections::BTreeSet;

use concord_error::Result;

use crate::objects::{Definitions, decode};
use crate::{SavedObject, Store};

/// An object that a draft has made, replaced or dropped.
pub struct Change<T> {
    pub name: String,
    pub old: Option<T>,
    pub new: Option<T>,
}

impl Store {
    /// A store in memory that has the same objects, and no history.
    pub fn draft(&self) -> Result<Self> {
        let draft = Self::in_memory()?;
        draft.objects.write().by_kind = self.definitions();
        Ok(draft)
    }

    /// The objects of one kind in which a draft differs from this store.
    pub fn changes_in<T: SavedObject>(&self, draft: &Self) -> Result<Vec<Change<T>>> {
        let sides = [self.definitions(), draft.definitions()];
        let mut changes = Vec::new();
        for (kind, name) in differing(&sides) {
            if kind == T::KIND {
                let [old, new] = sides.each_ref().map(|definitions| {
                    find(definitions, kind, name).map(|text| decode(name, text)).transpose()
                });
                changes.push(Change { name: name.into(), old: old?, new: new? });
            }
        }
        Ok(changes)
    }

    /// Makes this store's objects those of a draft, in one transaction. The caller must have kept
    /// others from changing any since the draft was made.
    pub fn commit(&self, draft: &Self) -> Result<()> {
        let sides = [self.definitions(), draft.definitions()];
        self.write(|store| {
            for (kind, name) in differing(&sides) {
                store.execute("DELETE FROM objects WHERE kind = ?1 AND name = ?2", (kind, name))?;
                if let Some(text) = find(&sides[1], kind, name) {
                    store.execute("INSERT INTO objects VALUES (?1, ?2, ?3)", (kind, name, text))?;
                }
            }
            Ok(())
        })?;
        let [_, drafted] = sides;
        let mut objects = self.objects.write();
        objects.by_kind = drafted;
        objects.changes += 1;
        Ok(())
    }

    fn definitions(&self) -> Definitions {
        self.objects.read().by_kind.clone()
    }
}

fn find<'a>(definitions: &'a Definitions, kind: &str, name: &str) -> Option<&'a str> {
    definitions.get(kind)?.get(name).map(String::as_str)
}

/// The kind and name of each object that the two do not define alike.
fn differing(sides: &[Definitions; 2]) -> BTreeSet<(&str, &str)> {
    let kinds = sides.iter().flatten();
    let all = kinds
        .flat_map(|(kind, named)| named.keys().map(move |name| (kind.as_str(), name.as_str())));
    all.filter(|(kind, name)| find(&sides[0], kind, name) != find(&sides[1], kind, name)).collect()
}
