//! Decides which queries the catalog answers.

use std::ops::ControlFlow;

use concord_sql_compat::names::DATABASE;
use concord_sql_compat::tree::function_name;
use concord_sql_compat::{Reads, pg_type};
use datafusion::sql::sqlparser::ast::{Expr, Statement, visit_expressions};

use crate::tables::is_catalog_table;
use crate::translate::is_catalog_function;
use crate::types::type_from_name;

/// Whether the catalog is all that a statement reads, through tables or functions.
pub fn reads_only_the_catalog(statement: &Statement) -> bool {
    let reads = Reads::new(statement);
    let is_in_the_catalog = |parts: &Vec<String>| match &parts[..] {
        [name] => name.starts_with("pg_") && is_catalog_table("pg_catalog", name),
        [schema, name] => is_catalog_table(schema, name),
        [database, schema, name] => database == DATABASE && is_catalog_table(schema, name),
        _ => false,
    };
    let asks_the_catalog = |expr: &Expr| match expr {
        Expr::Cast { data_type, .. } => {
            let name = data_type.to_string();
            pg_type::from_name(&name).is_none() && type_from_name(&name).is_some()
        }
        _ => function_name(expr).is_some_and(|name| is_catalog_function(&name)),
    };
    let find = |expr: &Expr| {
        if asks_the_catalog(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    matches!(statement, Statement::Query(_))
        && reads.tables.iter().all(is_in_the_catalog)
        && (!reads.tables.is_empty()
            || reads.functions.contains("pg_get_keywords")
            || visit_expressions(statement, find).is_break())
}
