//! Finds the settings of the server and the schema that spoil an application's writes.

use std::collections::BTreeMap;

use concord_error::Result;

use super::structure::literal;
use crate::batch::{records, unless_refused};
use crate::writes::WriteBarrier;
use crate::{Connection, TableEntry};

/// A server lists those that it has. `super_read_only` turns `read_only` on, and goes off with it.
const SETTINGS: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN \
    ('read_only', 'innodb_read_only', 'transaction_read_only', 'tx_read_only', 'foreign_key_checks')";

pub async fn barriers(
    session: &mut dyn Connection,
    is_mariadb: bool,
    table: &TableEntry,
) -> Result<Vec<WriteBarrier>> {
    let rows = records::<2>(session.query(SETTINGS)).await?;
    let mut settings: BTreeMap<_, _> = rows.into_iter().map(<(String, String)>::from).collect();
    // It is the older name of the same setting.
    if settings.contains_key("transaction_read_only") {
        settings.remove("tx_read_only");
    }
    let mut barriers = Vec::new();
    for (name, value) in settings {
        barriers.push(match (name.as_str(), value != "OFF") {
            ("foreign_key_checks", false) => {
                WriteBarrier::unchecked(format!("turn on {name} for the server"))
            }
            ("foreign_key_checks", true) | (_, false) => continue,
            ("read_only", true) => {
                WriteBarrier::read_only("turn off read_only for the server").until_promotion()
            }
            (_, true) => WriteBarrier::read_only(format!("turn off {name} for the server")),
        });
    }
    if !is_mariadb && is_schema_read_only(session, &table.schema).await? {
        let remedy = format!("turn off READ ONLY for database \"{}\"", table.schema);
        barriers.push(WriteBarrier::read_only(remedy));
    }
    Ok(barriers)
}

/// MySQL before 8.0.22 has neither the option nor this view.
async fn is_schema_read_only(session: &mut dyn Connection, schema: &str) -> Result<bool> {
    let sql = format!(
        "SELECT OPTIONS FROM information_schema.SCHEMATA_EXTENSIONS WHERE SCHEMA_NAME = {}",
        literal(schema)
    );
    let options = unless_refused(records::<1>(session.query(&sql)).await)?;
    Ok(options.iter().flatten().any(|[options]| options.contains("READ ONLY=1")))
}
