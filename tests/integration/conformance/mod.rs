//! The conformance suite. An engine brings only its list in `tests/cases/types`; for each type
//! there, [`digests`] holds the server's digests to Rust's, and [`copies`] holds whole checks against
//! PostgreSQL to the known differences.

mod copies;
mod digests;
mod types;

use std::panic::AssertUnwindSafe;

use futures::FutureExt;

use self::types::{Hashed, Type};
use crate::migration::{Target, planted_differences_are_found};
use crate::oracle::Oracle;
use crate::support::{ClickHouse, Concord, Database, Kind, Warehouse};

/// Keeps a row within MySQL's limits, and a statement within a stand-in's patience.
const TYPES_IN_A_TABLE: usize = 12;

/// `server` is reached through `url`, and `list` names its file of types.
async fn types_conform(server: &impl Target, url: &str, list: &str) {
    let concord = Concord::new().await;
    concord.add_url("server", url, "").await;
    let failed = "SELECT * FROM reconcile_selftest('server') WHERE status <> 'pass'";
    assert_eq!(concord.lines(failed).await, [""; 0]);

    let list = types::load(list);
    for statement in &list.setup {
        server.execute(statement).await;
    }
    let mut failed = Vec::new();
    for group in list.types.chunk_by(|a, b| a.hashed == b.hashed) {
        for types in group.chunks(TYPES_IN_A_TABLE) {
            // One run shows the faults of all the tables.
            if AssertUnwindSafe(table_conforms(server, url, types)).catch_unwind().await.is_err() {
                failed.push(types.iter().map(|ty| &ty.name).collect::<Vec<_>>());
            }
        }
    }
    assert!(failed.is_empty(), "see above for the tables of {failed:?}");
}

async fn table_conforms(server: &impl Target, url: &str, types: &[Type]) {
    let columns: Vec<_> = types.iter().map(Type::column).collect();
    let table = crate::migration::load(server, &columns, &types::rows(types, 0)).await;
    let without_rule = digests::equal_rusts(url, &table, types).await;
    if types[0].hashed != Hashed::Alone {
        copies::are_told_apart(server, url, table, types, &without_rule).await;
    }
}

async fn differences_are_found(server: &impl Target, url: &str, list: &str) {
    let list = types::load(list);
    let columns = list.orders.each_ref().map(|name| list.named(name).column());
    planted_differences_are_found(server, url, columns).await;
}

macro_rules! engines {
    ($($name:ident: $list:literal, $server:expr;)*) => {$(
        mod $name {
            use super::*;

            #[tokio::test]
            async fn types_conform() {
                let server = $server;
                super::types_conform(&server, &server.url, $list).await;
            }

            #[tokio::test]
            async fn planted_differences_are_found() {
                let server = $server;
                differences_are_found(&server, &server.url, $list).await;
            }
        }
    )*};
}

engines! {
    postgres: "postgres", Database::postgres().await;
    mysql: "mysql", Database::mysql().await;
    sqlite: "sqlite", Database::sqlite().await;
    oracle: "oracle", Oracle::new();
    snowflake: "snowflake", Warehouse::snowflake().await;
    databricks: "databricks", Warehouse::databricks().await;
    clickhouse: "clickhouse", ClickHouse::new().await;
    trino: "trino", Warehouse::trino("memory").await;
}

#[tokio::test]
async fn databricks_conforms_without_ansi_mode() {
    let warehouse = Warehouse::legacy_databricks().await;
    types_conform(&warehouse, &warehouse.url, "databricks").await;
}

#[tokio::test]
async fn oracle_conforms_in_a_database_that_is_not_in_utf8() {
    let oracle = Oracle::new();
    let url = oracle.legacy_url().unwrap_or(oracle.url.clone());
    types_conform(&oracle, &url, "oracle-character-sets").await;
}

#[tokio::test]
async fn postgres_conforms_in_a_database_that_is_not_in_utf8() {
    let options = "TEMPLATE template0 ENCODING 'WIN1252' LOCALE 'C'";
    let postgres = Database::created(Kind::Postgres, options).await;
    types_conform(&postgres, &postgres.url, "postgres-win1252").await;
}

#[tokio::test]
async fn the_list_for_postgres_has_every_built_in_type() {
    let postgres = Database::postgres().await;
    let list = types::load("postgres");
    let columns = list.types.iter().enumerate().map(|(at, ty)| format!("c{at} {}", ty.name));
    let table = format!("CREATE TABLE listed ({})", columns.collect::<Vec<_>>().join(", "));
    postgres.execute(&format!("{}; {table}", list.setup.join(";"))).await;
    let lacking = "SELECT typname FROM pg_type
        WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r', 'm')
          AND typname !~ '^_' AND oid NOT IN
            (SELECT atttypid FROM pg_attribute WHERE attrelid = 'listed'::regclass AND attnum > 0)";
    for row in postgres.query(lacking).await {
        // Only the planner and the indexes can make a value of the types that are left.
        let refusal = postgres.try_query(&format!("SELECT ''::{}", &row["typname"])).await;
        assert!(refusal.is_err_and(|why| why.contains("E0A000")), "{row:?}");
    }
}
