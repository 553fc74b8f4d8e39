//! The catalog's own tables, such as `pg_class`, as the files in `sql/catalog` declare them.

use std::sync::{Arc, LazyLock};

use concord_error::{Error, Result, error};
use concord_sql_compat::pg_type::{BASE_TYPES, INT4, TEXT, array};
use rusqlite::Connection;

use crate::contents::Relation;
use crate::sqlite_functions::{self, Context};
use crate::types::typed_field;

/// The SQL that creates an empty catalog.
pub const SCHEMA: &str = concat!(
    include_str!("../../../sql/catalog/pg_catalog.sql"),
    include_str!("../../../sql/catalog/information_schema.sql"),
);

/// The catalog's own tables.
pub static TABLES: LazyLock<Result<Vec<Arc<Relation>>>> =
    LazyLock::new(|| read_tables().map_err(build_failure));

/// Whether `pg_catalog` or `information_schema` has such a table or view.
pub fn is_catalog_table(schema: &str, name: &str) -> bool {
    TABLES.iter().flatten().any(|table| table.schema == schema && table.name == name)
}

/// Reads the tables and their declared types back from an empty catalog.
fn read_tables() -> rusqlite::Result<Vec<Arc<Relation>>> {
    let connection = Connection::open_in_memory()?;
    sqlite_functions::register(&connection, Context::default())?;
    connection.execute_batch(SCHEMA)?;
    let mut statement = connection.prepare(
        "SELECT t.name, t.type = 'view', c.name, lower(c.type)
         FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type <> 'index' ORDER BY t.name, c.cid",
    )?;
    let mut rows = statement.query([])?;
    let mut relations = Vec::<Relation>::new();
    while let Some(row) = rows.next()? {
        let table: String = row.get(0)?;
        let column: String = row.get(2)?;
        let declared: String = row.get(3)?;
        let (schema, name) = table.split_once('.').unwrap_or(("pg_catalog", &table));
        if relations.last().is_none_or(|last| last.name != name) {
            relations
                .push(Relation { is_view: row.get(1)?, ..Relation::new(schema, name, Vec::new()) });
        }
        let base = |name: &str| {
            BASE_TYPES.iter().find(|base| base.name == name).map_or(TEXT, |base| base.oid)
        };
        let oid = match declared.strip_suffix("_array") {
            Some(item) => array(base(item)),
            None if declared == "int" => INT4,
            None => base(&declared),
        };
        if let Some(relation) = relations.last_mut() {
            relation.fields.push(typed_field(&column, oid));
        }
    }
    Ok(relations.into_iter().map(Arc::new).collect())
}

/// The error for a catalog that SQLite would not create or fill.
pub fn build_failure(cause: rusqlite::Error) -> Error {
    error!(Internal, "could not build the catalog: {cause}")
}
