//! Rewrites of a query's syntax tree, made before DataFusion plans it.
//!
//! They run in this order:
//!
//! 1. [`labels`] fixes the names of the result's columns, while the query is still as written.
//! 2. [`spellings`] replaces PostgreSQL's own spellings, and the [`session_functions`].
//! 3. [`predicates`] spells out conditions on rows, and `EXISTS` in a select list. [`series`]
//!    names the column of `generate_series`, and [`grouping_sets`] spells out positions.
//! 4. [`sort_keys`] tells a table's column from a result's, and [`joins`] spells `USING` and
//!    `NATURAL` with `ON`. They need the tables, so they come late.
//! 5. [`marks`] marks the expressions that are to get PostgreSQL's types during planning.

pub mod grouping_sets;
mod join_columns;
pub mod joins;
pub mod labels;
pub mod marks;
pub mod predicates;
pub mod series;
pub mod session_functions;
pub mod sort_keys;
pub mod spellings;
