//! Replaces PostgreSQL's spellings that DataFusion lacks by others that mean exactly the same.
//!
//! Among them are `FETCH FIRST`, the prefix `pg_catalog.`, `OPERATOR(…)` and escaped strings.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use concord_error::{Error, Result};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, ObjectName, Query, Statement, TableFactor, Value, VisitMut,
    VisitorMut,
};

use super::session_functions::{SessionInfo, session_value};
use crate::literal::Literal;
use crate::names::name_parts;
use crate::tree::string_value;

/// Replaces the spellings in a statement, and each call of a session function by its value.
pub fn rewrite(statement: &mut Statement, session: &dyn SessionInfo) -> Result<()> {
    statement.visit(&mut Rewriter(session)).break_value().map_or(Ok(()), Err)
}

struct Rewriter<'a>(&'a dyn SessionInfo);

impl VisitorMut for Rewriter<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        // `FETCH FIRST n ROWS ONLY` is the standard's `LIMIT n`.
        if let Some(fetch) = query.fetch.take_if(|fetch| !fetch.with_ties && !fetch.percent) {
            let count = fetch.quantity.clone().unwrap_or(Literal::Number("1".into()).to_expr());
            match &mut query.limit_clause {
                Some(ast::LimitClause::LimitOffset { limit: limit @ None, .. }) => {
                    *limit = Some(count)
                }
                Some(_) => query.fetch = Some(fetch),
                clause @ None => {
                    *clause = Some(ast::LimitClause::LimitOffset {
                        limit: Some(count),
                        offset: None,
                        limit_by: Vec::new(),
                    });
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// Gives the `t.*` of `SELECT t.* FROM source.t` the whole name of its table, which DataFusion
    /// wants.
    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Error> {
        use ast::SelectItemQualifiedWildcardKind::ObjectName as Qualifier;
        for item in &mut select.projection {
            let ast::SelectItem::QualifiedWildcard(Qualifier(qualifier), _) = item else {
                continue;
            };
            let tables = select.from.iter().flat_map(|from| {
                [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation))
            });
            let written = name_parts(qualifier);
            let matches = tables.filter_map(|table| match table {
                TableFactor::Table { name, alias: None, args: None, .. } => {
                    name_parts(name).ends_with(&written).then_some(name)
                }
                _ => None,
            });
            if let [only] = matches.collect::<Vec<_>>()[..] {
                qualifier.clone_from(only);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { name, args: Some(_), .. } = table {
            unqualify(name);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        respell(expr);
        match session_value(expr, self.0) {
            Ok(Some(value)) => *expr = value.to_expr(),
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

/// Replaces the spellings in an expression that has no session.
pub(crate) fn rewrite_constants(expr: &mut Expr) {
    let _ = ast::visit_expressions_mut(expr, |part| {
        respell(part);
        ControlFlow::<()>::Continue(())
    });
}

fn respell(expr: &mut Expr) {
    match expr {
        Expr::Function(function) => unqualify(&mut function.name),
        Expr::Value(value) => {
            if let Some(text) = string_value(&value.value) {
                value.value = Value::SingleQuotedString(text.into());
            } else if let Some(float) = beyond_decimals(&value.value) {
                *expr = float.to_expr();
            }
        }
        Expr::BinaryOp { op, .. } => {
            if let BinaryOperator::PGCustomBinaryOperator(path) = op {
                *op = match path.last().map(String::as_str) {
                    Some("~") => BinaryOperator::PGRegexMatch,
                    Some("!~") => BinaryOperator::PGRegexNotMatch,
                    Some("=") => BinaryOperator::Eq,
                    Some("<>") => BinaryOperator::NotEq,
                    _ => return,
                };
            }
        }
        _ => {}
    }
}

/// A number as a float, if its exponent is beyond any decimal type.
fn beyond_decimals(value: &Value) -> Option<Literal> {
    let Value::Number(digits, _) = value else { return None };
    let exponent: i64 = digits.split_once(['e', 'E'])?.1.parse().ok()?;
    let fits_a_decimal = (-50..=50).contains(&exponent);
    (!fits_a_decimal).then(|| Literal::Text(digits.clone()).typed(DataType::Float64))
}

/// Removes `pg_catalog.` from the name of a function.
fn unqualify(name: &mut ObjectName) {
    if let [schema, _] = &name_parts(name)[..]
        && schema == "pg_catalog"
    {
        name.0.remove(0);
    }
}
