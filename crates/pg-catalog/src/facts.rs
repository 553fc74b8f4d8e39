//! What functions such as `pg_get_viewdef` answer about the objects of one snapshot.

use std::collections::HashMap;

use concord_sql_compat::names::parse_name;

/// The facts about each object, kept beside the database so that SQLite's functions can read them.
#[derive(Default)]
pub struct Facts {
    /// By the kind of fact and the object's OID.
    pub texts: HashMap<(Fact, u32), String>,
    /// The OIDs of tables, by schema and name.
    pub tables: HashMap<(String, String), u32>,
}

/// A kind of fact.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fact {
    /// The name as SQL spells it.
    Name,
    /// The schema of a table or an index.
    Schema,
    /// The SQL of a view, an index or a constraint.
    Definition,
    /// The columns of an index, as a JSON array.
    Columns,
    Description,
    Arguments,
    /// The name of a function's result type.
    Result,
}

impl Fact {
    /// Reads the first argument of `pg_fact`, the function by which translated SQL asks for a fact.
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "name" => Self::Name,
            "definition" => Self::Definition,
            "columns" => Self::Columns,
            "description" => Self::Description,
            "arguments" => Self::Arguments,
            "result" => Self::Result,
            _ => return None,
        })
    }
}

impl Facts {
    /// The table that a name or a number stands for, as in `'shop.orders'::regclass`.
    pub fn table_oid(&self, text: &str, search_path: &[String]) -> Option<u32> {
        let find =
            |schema: &str, name: &str| self.tables.get(&(schema.into(), name.into())).copied();
        text.parse().ok().or_else(|| match &parse_name(text)?[..] {
            [name] => find("pg_catalog", name)
                .or_else(|| search_path.iter().find_map(|schema| find(schema, name))),
            [.., schema, name] => find(schema, name),
            [] => None,
        })
    }
}
