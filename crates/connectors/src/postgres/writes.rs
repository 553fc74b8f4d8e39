//! Finds the settings that an application's session would start with, and that spoil its writes.
//!
//! Our own session does not show them: its transactions are read-only, and its login may be too.

use concord_error::Result;

use super::constraints::oid;
use crate::batch::records;
use crate::writes::WriteBarrier;
use crate::{Connection, TableEntry};

const READ_ONLY: &str = "default_transaction_read_only";
/// As `replica`, it keeps triggers from firing, and so those of foreign keys.
const REPLICATION_ROLE: &str = "session_replication_role";

pub async fn barriers(
    session: &mut dyn Connection,
    table: &TableEntry,
) -> Result<Vec<WriteBarrier>> {
    let sql = settings_query(&oid(session, table));
    let barrier = |[name, scope]: [String; 2]| match name.as_str() {
        READ_ONLY => WriteBarrier::read_only(format!("reset {name} for {scope}")),
        _ => WriteBarrier::unchecked(format!("reset {name} for {scope}")),
    };
    let set = records(session.query(&sql)).await?.into_iter().map(barrier);
    if records(session.query("SELECT pg_is_in_recovery()::text")).await? != [["true"]] {
        return Ok(set.collect());
    }
    // A standby has the settings of its primary's databases and roles, and cannot change them.
    let all = [WriteBarrier::read_only("promote the standby")].into_iter().chain(set);
    Ok(all.map(WriteBarrier::until_promotion).collect())
}

/// Gives each such setting, and what it is set for. A role counts if it may be the application's:
/// it can log in and write to the table, and is no superuser unless it is our login. A role that is
/// set to `replica` is a loader's.
fn settings_query(oid: &str) -> String {
    format!(
        "WITH stored AS (
           SELECT DISTINCT ON (name, setrole) name, split_part(item, '=', 2) AS value, setrole, setdatabase
           FROM pg_db_role_setting, unnest(setconfig) item, lower(split_part(item, '=', 1)) name
           WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
           ORDER BY name, setrole, setdatabase DESC),
         settings AS (
           SELECT name, value, setrole, CASE
               WHEN setrole = 0 AND setdatabase = 0 THEN 'all roles'
               WHEN setrole = 0 THEN format('database \"%s\"', current_database())
               WHEN setdatabase = 0 THEN format('role \"%s\"', rolname)
               ELSE format('role \"%s\" in database \"%s\"', rolname, current_database()) END AS scope
           FROM stored LEFT JOIN pg_roles r ON r.oid = setrole
           WHERE setrole = 0 OR (rolcanlogin AND (NOT rolsuper OR rolname = session_user)
             AND (has_table_privilege(r.oid, {oid}, 'DELETE') OR has_any_column_privilege(r.oid, {oid}, 'INSERT, UPDATE')))
           UNION ALL SELECT name, setting, 0, 'the server' FROM pg_settings
           WHERE source IN ('configuration file', 'command line', 'environment variable'))
         SELECT name, scope FROM settings WHERE CASE name
           WHEN '{READ_ONLY}' THEN value::boolean
           WHEN '{REPLICATION_ROLE}' THEN lower(value) = 'replica' AND setrole = 0 END
         ORDER BY 1, 2"
    )
}
