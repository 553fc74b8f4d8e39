//! Finds what keeps an application from writing to a table: a standby, or the table's own mode.

use concord_dialects::quote_with;
use concord_error::Result;

use crate::batch::records;
use crate::writes::WriteBarrier;
use crate::{Connection, TableEntry};

pub async fn barriers(
    session: &mut dyn Connection,
    table: &TableEntry,
) -> Result<Vec<WriteBarrier>> {
    let [owner, name] = [&table.schema, &table.name].map(|name| quote_with('\'', name));
    let sql = format!(
        "SELECT SYS_CONTEXT('USERENV', 'DATABASE_ROLE'), read_only FROM all_tables \
         WHERE owner = {owner} AND table_name = {name}"
    );
    let [role, read_only] = records::<2>(session.query(&sql)).await?.pop().unwrap_or_default();
    let mut barriers = Vec::new();
    if role.ends_with("STANDBY") {
        barriers.push(WriteBarrier::read_only("switch over to the standby"));
    }
    if read_only == "YES" {
        barriers.push(WriteBarrier::read_only(format!("set table \"{}\" READ WRITE", table.name)));
    }
    Ok(barriers)
}
