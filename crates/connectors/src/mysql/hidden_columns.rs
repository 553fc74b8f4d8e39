//! Finds the tables that have columns to which the login has no right.
//!
//! `information_schema` leaves such a column out, and nothing gives its name. But it leaves a gap in
//! the positions of the others, unless it is last, and it makes the server refuse `SELECT *`.

use std::collections::BTreeMap;

use concord_dialects::Dialect;
use concord_dialects::mysql::MySql;
use concord_error::{ErrorKind, Result};

use crate::batch::records;
use crate::{Connection, TableInfo};

/// Sets `hidden_columns`, and a warning. `chosen` is the condition that picked the tables.
pub async fn mark(
    session: &mut dyn Connection,
    chosen: &str,
    tables: &mut BTreeMap<String, TableInfo>,
) -> Result<()> {
    if !may_have_column_grants(session).await? {
        return Ok(());
    }
    let sql = format!(
        "SELECT TABLE_NAME, ORDINAL_POSITION FROM information_schema.COLUMNS WHERE {chosen}"
    );
    for [table, position] in records(session.query(&sql)).await? {
        if let (Some(table), Ok(position)) = (tables.get_mut(&table), position.parse::<usize>()) {
            let gaps = position.saturating_sub(table.columns.len());
            table.hidden_columns = table.hidden_columns.max(gaps);
        }
    }
    for table in tables.values_mut() {
        if table.hidden_columns == 0 && is_refused(session, table, "*").await? {
            // The cause may also be a listed column that the login may only write.
            let names: Vec<_> =
                table.columns.iter().map(|column| MySql.quote_name(&column.name)).collect();
            let is_explained = is_refused(session, table, &names.join(", ")).await?;
            table.hidden_columns = usize::from(!is_explained);
        }
        if table.hidden_columns > 0 {
            table.warnings.push("some of its columns are hidden from this login".into());
        }
    }
    Ok(())
}

/// Spares most logins a query for each table. Unlike `COLUMN_PRIVILEGES`, `SHOW GRANTS` covers the
/// active roles. A grant on columns reads `GRANT SELECT (a, b) ON …`.
async fn may_have_column_grants(session: &mut dyn Connection) -> Result<bool> {
    match records::<1>(session.query("SHOW GRANTS")).await {
        Ok(grants) => Ok(grants.iter().any(|[grant]| grant.contains(" ("))),
        Err(error) if error.kind == ErrorKind::Connection => Err(error),
        Err(_) => Ok(true),
    }
}

/// Whether the login lacks the right to select `list`. Any other fault of the table, as of a broken
/// view, is left for the check that reads it.
async fn is_refused(session: &mut dyn Connection, table: &TableInfo, list: &str) -> Result<bool> {
    let from = MySql.table_name(&table.entry.schema, &table.entry.name);
    match session.describe_query(&format!("SELECT {list} FROM {from}")).await {
        Err(error) if error.kind == ErrorKind::Connection => Err(error),
        outcome => Ok(outcome.is_err_and(|error| error.kind == ErrorKind::PermissionDenied)),
    }
}
