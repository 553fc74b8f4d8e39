//! Reads a table's foreign keys from the pragmas.

use concord_dialects::Dialect;
use concord_dialects::sqlite::Sqlite;
use concord_error::Result;

use super::SCHEMA;
use crate::batch::records;
use crate::{Connection, Constraints, TableEntry};

/// A key names its parent in any case, and may leave out the columns of its primary key. The
/// pragma has no name for a key, so it is named by its columns.
const FOREIGN_KEYS: &str = r#"
    SELECT group_concat(k."from", ', ') OVER whole_key,
      c.name, k."from", p.name, a.name
    FROM sqlite_schema c JOIN pragma_foreign_key_list(c.name) k
    JOIN sqlite_schema p ON p.type = 'table' AND p.name = k."table" COLLATE NOCASE
    JOIN pragma_table_info(p.name) a
      ON coalesce(a.name = k."to" COLLATE NOCASE, a.pk = k.seq + 1)
    WHERE c.type = 'table' WINDOW whole_key AS (PARTITION BY c.name, k.id)
    ORDER BY c.name, k.id, k.seq"#;

pub async fn read(session: &mut dyn Connection, table: &TableEntry) -> Result<Constraints> {
    let mut constraints = Constraints::default();
    for [name, child, child_column, parent, parent_column] in
        records(session.query(FOREIGN_KEYS)).await?
    {
        if child == table.name || parent == table.name {
            constraints.add_foreign_key_column(
                format!("({name}) REFERENCES {parent}"),
                (Sqlite.table_name(SCHEMA, &child), child_column),
                (Sqlite.table_name(SCHEMA, &parent), parent_column),
            );
        }
    }
    Ok(constraints)
}
