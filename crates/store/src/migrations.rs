//! The numbered scripts of `sql/migrations`. A store's `user_version` counts those it has had.

use concord_error::{Result, error};
use rusqlite::Connection;

use crate::failure;

const MIGRATIONS: &[&str] = &[
    include_str!("../../../sql/migrations/0001_objects.sql"),
    include_str!("../../../sql/migrations/0002_history.sql"),
    include_str!("../../../sql/migrations/0003_masked_watermarks.sql"),
    include_str!("../../../sql/migrations/0004_scopes.sql"),
    include_str!("../../../sql/migrations/0005_checkpoints.sql"),
    include_str!("../../../sql/migrations/0006_explanations.sql"),
];

/// "Conc" in ASCII: tells a store from any other SQLite database.
const APPLICATION_ID: i64 = 0x436f_6e63;

/// Refuses a file that this version must not write to. It only reads.
pub fn check(connection: &Connection) -> Result<()> {
    let number = |sql| connection.query_row(sql, [], |row| row.get::<_, i64>(0)).map_err(failure);
    let version = number("PRAGMA user_version")?;
    let is_empty = version == 0 && number("SELECT count(*) FROM sqlite_schema")? == 0;
    if !is_empty && number("PRAGMA application_id")? != APPLICATION_ID {
        return Err(error!(InvalidArgument, "the file is a database, but not a Concord store"));
    }
    if version > MIGRATIONS.len() as i64 {
        return Err(error!(Unsupported, "the store was written by a newer version of Concord")
            .with_detail(format!(
                "Its format is {version}, and this version reads formats up to {}.",
                MIGRATIONS.len()
            ))
            .with_hint("Upgrade Concord, or name another store with --state."));
    }
    Ok(())
}

pub fn apply(connection: &mut Connection) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    let version: u32 = transaction.query_row("PRAGMA user_version", [], |row| row.get(0))?;
    for (script, number) in MIGRATIONS.iter().zip(1_u32..).skip(version as usize) {
        transaction.execute_batch(script)?;
        transaction.pragma_update(None, "user_version", number)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    }
    transaction.commit()
}
