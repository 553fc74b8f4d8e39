//! Answers queries on `pg_catalog` and `information_schema`, as PostgreSQL's clients send them.
//!
//! Their queries lean on correlated subqueries and set-returning functions that DataFusion cannot
//! plan. So the catalog is an SQLite database in memory, and a query that reads nothing else is
//! translated for it.
//!
//! 1. [`reads_only_the_catalog`] tells whether a query belongs here.
//! 2. [`Translation`] turns it into SQLite's SQL.
//! 3. [`Catalog`] gives a [`Snapshot`]: a database filled from the caller's [`Contents`].
//! 4. [`CatalogQuery`] prepares the translation on the snapshot for a [`Client`], and runs it.
//!
//! Invariant: the catalog knows only the plain data that it is given. It never plans a view or
//! reaches a source, and a query cannot change it.

mod blocking;
mod catalog;
mod contents;
mod facts;
mod query;
mod results;
mod routing;
mod snapshot;
mod sqlite_functions;
mod tables;
mod translate;
mod types;

pub use catalog::Catalog;
pub use contents::{Client, Contents, Function, Key, Relation, User};
pub use query::CatalogQuery;
pub use routing::reads_only_the_catalog;
pub use snapshot::Snapshot;
pub use tables::is_catalog_table;
pub use translate::Translation;
