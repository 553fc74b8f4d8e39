//! Holds DataFusion to PostgreSQL's syntax, types and answers.
//!
//! Invariant: a rewrite keeps the meaning that PostgreSQL gives to a query. A form that DataFusion
//! would answer wrongly, and that cannot be rewritten, is refused. Nothing here does I/O.
//!
//! A query passes four stages:
//!
//! | Stage | Module | Works on |
//! |---|---|---|
//! | Parsing | [`Grammar`] | Tokens |
//! | Before planning | [`parameters`], [`rewrites`] | The syntax tree |
//! | Planning | `planners` | Each type name and operator, as DataFusion plans it |
//! | Before type coercion | `analyzer` | The logical plan |
//!
//! The caller runs the first two, and [`configure`] has DataFusion run the others. They share
//! [`pg_type`], `coercion`, and the helpers for syntax trees in [`names`], [`tree`] and [`Reads`].

mod analyzer;
mod coercion;
mod grammar;
mod literal;
pub mod names;
pub mod parameters;
pub mod pg_type;
mod planners;
mod reads;
pub mod rewrites;
pub mod tree;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::Analyzer;

pub use analyzer::expression;
pub use grammar::Grammar;
pub use literal::Literal;
pub use reads::Reads;
pub use rewrites::predicates;

/// Adds DataFusion's default features, with this crate's planners and analyzer rule ahead of them.
pub fn configure(builder: SessionStateBuilder) -> SessionStateBuilder {
    let mut analyzer_rules = Analyzer::new().rules;
    analyzer_rules.insert(0, Arc::new(analyzer::StandardSemantics));
    builder
        .with_expr_planners(vec![Arc::new(planners::ResultTypePlanner)])
        .with_default_features()
        .with_analyzer_rules(analyzer_rules)
        .with_type_planner(Arc::new(planners::TypeNamePlanner))
}
