//! Saved objects: a JSON definition under a kind and a name.

use std::collections::BTreeMap;

use concord_error::{Result, error};
use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Store;

/// The definition of one kind of saved object.
pub trait SavedObject: Serialize + DeserializeOwned {
    /// The kind as users say it, in lower case: `source`, `view`.
    const KIND: &'static str;
}

/// Each definition as JSON, by kind and then by name.
pub(crate) type Definitions = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Default)]
pub(crate) struct Objects {
    pub(crate) by_kind: Definitions,
    pub(crate) changes: u64,
}

impl Objects {
    pub(crate) fn load(connection: &Connection) -> rusqlite::Result<Self> {
        let mut objects = Self::default();
        let mut statement = connection.prepare("SELECT kind, name, definition FROM objects")?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            objects.by_kind.entry(row.get(0)?).or_default().insert(row.get(1)?, row.get(2)?);
        }
        Ok(objects)
    }
}

impl Store {
    pub fn get<T: SavedObject>(&self, name: &str) -> Result<Option<T>> {
        let objects = self.objects.read();
        let definition = objects.by_kind.get(T::KIND).and_then(|named| named.get(name));
        definition.map(|definition| decode(name, definition)).transpose()
    }

    /// The object, or an error that suggests the nearest name.
    pub fn require<T: SavedObject>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| {
            error!(UndefinedObject, "{} \"{name}\" does not exist", T::KIND)
                .suggesting(name, self.names::<T>().iter().map(String::as_str))
        })
    }

    pub fn names<T: SavedObject>(&self) -> Vec<String> {
        let objects = self.objects.read();
        objects.by_kind.get(T::KIND).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    /// Every object of a kind, in the order of their names.
    pub fn list<T: SavedObject>(&self) -> Result<Vec<(String, T)>> {
        let objects = self.objects.read();
        let named = objects.by_kind.get(T::KIND).into_iter().flatten();
        named.map(|(name, definition)| Ok((name.clone(), decode(name, definition)?))).collect()
    }

    /// Saves an object, in place of any of its kind and name.
    pub fn put<T: SavedObject>(&self, name: &str, object: &T) -> Result<()> {
        let definition = serde_json::to_string(object)
            .map_err(|cause| error!(Internal, "could not encode a {}: {cause}", T::KIND))?;
        let connection = self.connection.lock();
        self.note_write(connection.execute(
            "INSERT INTO objects VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET definition = ?3",
            (T::KIND, name, &definition),
        ))?;
        let mut objects = self.objects.write();
        objects.by_kind.entry(T::KIND.into()).or_default().insert(name.into(), definition);
        objects.changes += 1;
        Ok(())
    }

    /// Whether there was such an object to delete.
    pub fn delete<T: SavedObject>(&self, name: &str) -> Result<bool> {
        let connection = self.connection.lock();
        let sql = "DELETE FROM objects WHERE kind = ?1 AND name = ?2";
        self.note_write(connection.execute(sql, (T::KIND, name)))?;
        let mut objects = self.objects.write();
        objects.changes += 1;
        Ok(objects.by_kind.get_mut(T::KIND).and_then(|named| named.remove(name)).is_some())
    }

    /// A number that grows whenever an object changes.
    pub fn changes(&self) -> u64 {
        self.objects.read().changes
    }
}

pub(crate) fn decode<T: SavedObject>(name: &str, definition: &str) -> Result<T> {
    // The cause is left out because it may quote a secret.
    serde_json::from_str(definition)
        .map_err(|_| error!(Io, "the saved definition of {} \"{name}\" is damaged", T::KIND))
}
