//! Connections to each engine: connect, describe, stream Arrow, cancel. Nothing above this crate
//! names an engine.
//!
//! Invariant: a connection only reads, and a result that ends early ends in an error.

mod batch;
mod batch_size;
mod catalog;
mod checkup;
mod clickhouse;
mod connection;
mod constraints;
mod databricks;
mod ddl;
mod duckdb;
mod http;
mod limits;
mod masks;
mod mysql;
mod oracle;
mod postgres;
mod prompt;
pub mod replication;
mod snowflake;
mod sqlite;
mod sqlserver;
pub mod structure;
mod synonyms;
mod tls;
mod trino;
pub mod writes;

use std::sync::Arc;

use concord_error::{Result, error};
use concord_urls::Address;

pub use batch::{BatchBuilder, texts};
pub use batch_size::{MAX_BATCH_BYTES, TARGET_BATCH_BYTES, batch_bytes, split_batch};
pub use catalog::{Column, Index, TableEntry, TableInfo};
pub use checkup::Checkup;
pub use connection::{
    Batches, ChangeMark, Connection, Connector, Endpoint, Settings, Snapshot, TimeTravel,
};
pub use constraints::{Constraints, ForeignKey, Identity, Subscription};
pub use duckdb::{duckdb_refusal, is_duckdb_file};
pub use prompt::set_password_prompt;

/// An engine that URLs can name.
#[derive(Debug)]
pub struct Driver {
    pub name: &'static str,
    pub schemes: &'static [&'static str],
    /// Checks the address. No I/O but for reading the files that it names.
    pub open: fn(Address, &Settings) -> Result<Arc<dyn Connector>>,
}

/// The engines of this crate.
pub const DRIVERS: &[Driver] = &[
    postgres::DRIVER,
    mysql::DRIVER,
    sqlite::DRIVER,
    sqlserver::DRIVER,
    oracle::DRIVER,
    snowflake::DRIVER,
    databricks::DRIVER,
    clickhouse::DRIVER,
    trino::DRIVER,
];

/// The driver for a URL's scheme. A suffix such as `+psycopg2`, or a leading `jdbc:`, is ignored.
pub fn driver_for(url: &str) -> Result<&'static Driver> {
    driver_among(url, &Vec::from_iter(DRIVERS), &[])
}

/// As [`driver_for`], but among `drivers`, and with `others` among the schemes that an error offers.
pub fn driver_among(
    url: &str,
    drivers: &[&'static Driver],
    others: &[&'static str],
) -> Result<&'static Driver> {
    let schemes = || drivers.iter().flat_map(|driver| driver.schemes).chain(others).copied();
    let known = schemes().collect::<Vec<_>>().join(", ");
    let Some(scheme) = concord_urls::scheme(url) else {
        return Err(error!(InvalidArgument, "a source's URL must start with a scheme")
            .with_hint(format!("The schemes are {known}.")));
    };
    if scheme == "duckdb" {
        return Err(duckdb_refusal());
    }
    drivers.iter().copied().find(|driver| driver.schemes.contains(&scheme.as_str())).ok_or_else(
        || {
            // What a placeholder expands to is a secret, and may be no URL at all.
            let shown = if url.starts_with("${") { "***" } else { &scheme };
            error!(Unsupported, "URL scheme \"{shown}\" is not known")
                .with_hint(format!("The schemes are {known}."))
                .suggesting(shown, schemes())
        },
    )
}
