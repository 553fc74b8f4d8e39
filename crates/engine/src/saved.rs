//! The objects that the engine keeps in the store. Their serde form is the store's format.
//!
//! Monitors, alerts and channels are defined by `concord_monitors`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use concord_budget::Reservation;
use concord_checks::Pair;
use concord_store::SavedObject;
use serde::{Deserialize, Serialize};

/// A source, as `CREATE SOURCE` gave it.
#[derive(Serialize, Deserialize)]
pub struct SavedSource {
    pub url: String,
    pub options: BTreeMap<String, String>,
}

impl SavedObject for SavedSource {
    const KIND: &'static str = "source";
}

/// A view. It is saved as SQL, and planned afresh for each query.
#[derive(Clone, Serialize, Deserialize)]
pub struct View {
    pub sql: String,
    /// The names of `CREATE VIEW v (a, b)`.
    pub column_names: Vec<String>,
    /// The names and Arrow types that the columns had at creation, so that browsing the catalog
    /// asks no source.
    pub columns: Vec<(String, String)>,
    /// Set for a view that belongs to one session, and is never saved.
    #[serde(skip)]
    pub temporary: Option<Temporary>,
}

/// What a temporary view keeps of the session that made it.
#[derive(Clone)]
pub struct Temporary {
    pub search_path: Vec<String>,
    /// Counts its text against the memory limit.
    pub _memory: Arc<Reservation>,
}

impl SavedObject for View {
    const KIND: &'static str = "view";
}

impl View {
    /// The columns that the view had when it was created.
    pub fn fields(&self) -> Vec<Field> {
        let field = |(name, data_type): &(String, String)| {
            Field::new(name, data_type.parse().unwrap_or(DataType::Utf8), true)
        };
        self.columns.iter().map(field).collect()
    }
}

/// Two tables, and the options with which they are compared.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct SavedPair(pub Pair);

impl SavedObject for SavedPair {
    const KIND: &'static str = "pair";
}

impl SavedPair {
    /// Text that changes with the sides and the options, under which the pair's last run is saved.
    pub fn definition(&self) -> String {
        serde_json::json!([self.0.source, self.0.target, self.0.options]).to_string()
    }
}

/// Someone who may log in.
#[derive(Serialize, Deserialize)]
pub struct User {
    pub role: Role,
    /// What the password is checked against, in PostgreSQL's text form.
    pub verifier: String,
}

impl SavedObject for User {
    const KIND: &'static str = "user";
}

/// What a user may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Admin,
    Reader,
}

impl Role {
    /// The role as SQL spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Reader => "reader",
        }
    }
}
