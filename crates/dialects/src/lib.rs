//! The SQL text of each engine. No I/O and no DataFusion.
//!
//! A [`Dialect`] quotes, selects and reads. Its [`Hashing`] holds the small pieces from which
//! [`render`] builds the canonical text that `concord_canon` defines. Its [`Expressions`] say what
//! of plain SQL the engine can work out.
//!
//! Invariant: a rendering may spell two equal values differently, if it says that it is not exact.
//! It never spells two different values alike.

pub mod clickhouse;
pub mod databricks;
mod dialect;
pub mod expressions;
mod hashing;
pub mod mysql;
pub mod native;
pub mod oracle;
pub mod postgres;
pub mod render;
pub mod selftest;
pub mod snowflake;
pub mod sqlite;
pub mod sqlserver;
pub mod trino;
pub mod user_sql;
mod warehouse;

pub use dialect::{Dialect, Select, quote_with};
pub use expressions::Expressions;
pub use hashing::{Escape, Hashing, RunTimeTruth, Sample};
