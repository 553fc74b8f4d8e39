//! Rewrites of a query's syntax tree, made before DataFusion plans it.
//!
//! They run in this order:
//!
//! 1. [`labels`] fixes the names of the result's columns, while the query is still as written.
//! 2. [`spellings`] replaces PostgreSQL's own spellings, and the [`session_functions`].
//! 3. [`predicates`] spells out conditions on rows, and `EXISTS` in a select list.
//! 4. [`joins`] spells `USING` and `NATURAL` with `ON`. It needs the tables, so it comes last.

mod join_columns;
pub mod joins;
pub mod labels;
pub mod predicates;
pub mod session_functions;
pub mod spellings;
