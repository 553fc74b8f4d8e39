//! The plain data that the catalog shows.

use std::sync::Arc;

use arrow::datatypes::Field;

/// The objects that the catalog lists, beside its own tables and the types.
pub struct Contents {
    /// Schemas that are listed even when they hold no relation.
    pub schemas: Vec<String>,
    pub relations: Vec<Arc<Relation>>,
    pub users: Vec<User>,
    pub functions: Vec<Function>,
}

/// A table or view, as a client sees it.
#[derive(Debug, PartialEq)]
pub struct Relation {
    /// A source's name, or `source.schema` for a schema that is not its default.
    pub schema: String,
    pub name: String,
    pub is_view: bool,
    /// The SQL of one of our views.
    pub definition: Option<String>,
    pub fields: Vec<Field>,
    pub keys: Vec<Key>,
    pub estimated_rows: Option<u64>,
}

impl Relation {
    /// A table with no keys and an unknown number of rows.
    pub fn new(schema: &str, name: &str, fields: Vec<Field>) -> Self {
        Self {
            schema: schema.into(),
            name: name.into(),
            is_view: false,
            definition: None,
            fields,
            keys: Vec::new(),
            estimated_rows: None,
        }
    }
}

/// A primary key or an index.
#[derive(Debug, PartialEq)]
pub struct Key {
    pub name: String,
    /// Positions among the fields, from zero.
    pub columns: Vec<usize>,
    pub is_unique: bool,
    pub is_primary: bool,
}

/// A row of `pg_roles`.
pub struct User {
    pub name: String,
    pub is_superuser: bool,
}

/// A row of `pg_proc`.
pub struct Function {
    pub name: &'static str,
    /// As in a declaration: `source text, query text`.
    pub arguments: &'static str,
    /// The OID of its result's type, which is `RECORD` for a table function.
    pub result: u32,
    pub help: &'static str,
    pub is_aggregate: bool,
}

/// The session that sends a query.
#[derive(Default)]
pub struct Client {
    pub search_path: Vec<String>,
    /// The rows of `pg_settings`, as names and values.
    pub settings: Vec<(&'static str, String)>,
}

impl Client {
    /// Whether tables outside the search path count as visible. psql shows each table's schema, so
    /// there `\dt` may list the sources' tables too.
    pub(crate) fn sees_every_schema(&self) -> bool {
        self.settings.iter().any(|(name, value)| *name == "application_name" && value == "psql")
    }
}
