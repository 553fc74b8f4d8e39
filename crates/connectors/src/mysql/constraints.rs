//! Reads a table's foreign keys, enum labels and required columns from `information_schema`.

use concord_canon::{ColumnType, Kind, Value};
use concord_dialects::Dialect;
use concord_dialects::mysql::MySql;
use concord_error::Result;

use crate::batch::records;
use crate::{Connection, Constraints, TableEntry};

pub async fn read(session: &mut dyn Connection, table: &TableEntry) -> Result<Constraints> {
    let text = ColumnType::new(Kind::TEXT, "text");
    let literal = |name: &str| MySql.literal(&Value::Text(name.into()), &text).unwrap_or_default();
    let schema = literal(&table.schema);
    let name = literal(&table.name);
    let is_table = format!("TABLE_SCHEMA = {schema} AND TABLE_NAME = {name}");

    let sql = format!(
        "SELECT CONSTRAINT_NAME, TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME,
           REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME, REFERENCED_COLUMN_NAME
         FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL AND
           ({is_table} OR REFERENCED_TABLE_SCHEMA = {schema} AND REFERENCED_TABLE_NAME = {name})
         ORDER BY TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME, ORDINAL_POSITION"
    );
    let mut constraints =
        Constraints::from_foreign_keys(&MySql, records(session.query(&sql)).await?);

    let sql = format!(
        "SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE,
           IS_NULLABLE = 'NO' AND COLUMN_DEFAULT IS NULL AND EXTRA = '' AND DATA_TYPE <> 'enum'
         FROM information_schema.COLUMNS WHERE {is_table} ORDER BY ORDINAL_POSITION"
    );
    for [found_in, column, native, is_required] in records(session.query(&sql)).await? {
        // The catalog may compare names ignoring case where the server does not.
        if found_in == table.name {
            let labels = enum_labels(&native).unwrap_or_default();
            constraints.labels.extend(labels.into_iter().map(|label| (column.clone(), label)));
            constraints.required.extend((is_required == "1").then_some(column));
        }
    }
    Ok(constraints)
}

/// The labels of a type such as `enum('a','it''s')`. `None` if they cannot be known: the catalog
/// escapes some characters with a backslash, and shows others as `?`.
pub(super) fn enum_labels(native: &str) -> Option<Vec<String>> {
    let list = native.strip_prefix("enum('")?.strip_suffix("')")?;
    if list.contains(['\\', '?']) {
        return None;
    }
    let mut labels = vec![String::new()];
    let mut characters = list.chars();
    while let Some(character) = characters.next() {
        if character == '\'' && characters.next()? == ',' {
            characters.next();
            labels.push(String::new());
        } else {
            labels.last_mut()?.push(character);
        }
    }
    Some(labels)
}
