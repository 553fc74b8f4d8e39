//! Names the one column of a function in `FROM`, such as `generate_series`.
//!
//! PostgreSQL calls it like its table, and DataFusion calls it `value`. A statement that has that
//! name in it gets DataFusion's.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, JoinConstraint, Select, Statement, TableAliasColumnDef, TableFactor, VisitMut, VisitorMut,
};

use super::join_columns::constraint;
use super::labels::implied_name;
use crate::names::name_parts;
use crate::resolver::{SET_RETURNING, VALUE};
use crate::tree::table_alias;

pub fn name_columns(statement: &mut Statement) {
    let names_value = statement.visit(&mut ValueFinder).is_break();
    let _ = statement.visit(&mut Namer { names_value });
}

/// Stops at a column named `value`.
struct ValueFinder;

impl VisitorMut for ValueFinder {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        let is_column = matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
        stop_if(is_column && implied_name(expr) == VALUE)
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let mut joins = select.from.iter_mut().flat_map(|item| &mut item.joins);
        stop_if(joins.any(|join| match constraint(&mut join.join_operator) {
            Some(JoinConstraint::Using(names)) => {
                names.iter().any(|name| name_parts(name) == [VALUE])
            }
            _ => false,
        }))
    }
}

fn stop_if(condition: bool) -> ControlFlow<()> {
    if condition { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

struct Namer {
    names_value: bool,
}

impl VisitorMut for Namer {
    type Break = ();

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        let (name, alias) = match table {
            TableFactor::UNNEST { array_exprs, alias, .. } if array_exprs.len() == 1 => {
                ("unnest".to_owned(), alias)
            }
            TableFactor::Table { name, args: Some(_), alias, .. } => {
                (name_parts(name).join("."), alias)
            }
            _ => return ControlFlow::Continue(()),
        };
        if name == "unnest" || SET_RETURNING.iter().any(|(rows, _)| *rows == name) {
            // PostgreSQL, too, calls the elements of JSON `value`.
            let is_value = self.names_value || name.contains("_elements") && alias.is_none();
            let alias = alias.get_or_insert_with(|| table_alias(&name));
            if alias.columns.is_empty() && (!is_value || name == "unnest") {
                alias
                    .columns
                    .push(TableAliasColumnDef { name: alias.name.clone(), data_type: None });
            }
        }
        ControlFlow::Continue(())
    }
}
