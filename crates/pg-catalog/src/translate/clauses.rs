//! Walks a query and translates its clauses: `WITH`, the select list, `UNION`, `ORDER BY`, `LIMIT`.

use std::collections::HashMap;
use std::ops::ControlFlow;

use concord_error::Error;
use concord_sql_compat::names::{normalize, quote_name};
use concord_sql_compat::pg_type::TEXT;
use concord_sql_compat::rewrites::labels::{implied_name, label};
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, Join, JoinConstraint, JoinOperator, LimitClause, OffsetRows,
    OrderByKind, Query, Select, SelectItem, SetExpr, TableFactor, TableWithJoins, VisitMut,
    VisitorMut, visit_expressions_mut,
};

use super::casts::cast;
use super::expressions::{gather_qualified_name, put_nulls_last};
use super::from_clause::{STEPS, function_columns, json_each, quote_in_place, raw_table};
use super::{Scope, Translator, first_select, raw, unsupported};
use crate::types::{REGCLASS, REGTYPE};

/// The longest SQL that one expression may become. Functions such as `array_to_string` repeat an
/// argument, so nested calls grow fast.
const MAX_EXPRESSION_BYTES: usize = 1 << 20;

impl Translator {
    /// Casts the result's `regclass` and `regtype` columns to names. Inside the query they are
    /// numbers.
    pub(super) fn show_names(&mut self, body: &mut SetExpr) {
        match body {
            SetExpr::Select(select) => {
                for item in &mut select.projection {
                    if let SelectItem::ExprWithAlias { expr, .. } = item
                        && let Some(from @ (REGCLASS | REGTYPE)) = self.type_of(expr)
                        && let Ok(sql) = cast(&expr.to_string(), Some(from), TEXT)
                    {
                        *expr = self.finished(sql, Some(TEXT));
                    }
                }
            }
            SetExpr::SetOperation { left, right, .. } => {
                self.show_names(left);
                self.show_names(right);
            }
            _ => {}
        }
    }
}

impl VisitorMut for Translator {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        // `ORDER BY` is outside its `SELECT`, but sees the same columns.
        if let SetExpr::Select(select) = &*query.body {
            rename_columns(&mut query.order_by, &function_columns(select));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        for table in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            quote_in_place(&mut table.alias.name);
            self.name_columns(&mut table.alias, &table.query.body);
        }
        if let Some(OrderByKind::Expressions(keys)) =
            query.order_by.as_mut().map(|order| &mut order.kind)
        {
            keys.iter_mut().for_each(put_nulls_last);
        }
        if let Some(LimitClause::LimitOffset { limit, offset, .. }) = &mut query.limit_clause {
            *limit = Some(raw(limit
                .as_ref()
                .map_or("-1".into(), |limit| format!("coalesce({limit}, -1)"))));
            offset.iter_mut().for_each(|offset| offset.rows = OffsetRows::None);
        }
        unwrap_operands(&mut query.body);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        for item in &mut select.projection {
            match item {
                SelectItem::UnnamedExpr(expr) => {
                    let alias = Ident::new(quote_name(&implied_name(expr)));
                    *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
                }
                SelectItem::ExprWithAlias { alias, .. } => quote_in_place(alias),
                _ => {}
            }
        }
        select.from.iter_mut().for_each(|from| drop(qualify_joins(from)));
        let renames = function_columns(select);
        rename_columns(&mut select.projection, &renames);
        rename_columns(&mut select.from, &renames);
        rename_columns(&mut select.selection, &renames);
        rename_columns(&mut select.group_by, &renames);
        // `FROM` goes first, since it gives the rest their types.
        let mut from = std::mem::take(&mut select.from);
        from.visit(self)?;
        self.scopes.push(Scope { from, steps: None });
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        let Scope { mut from, steps } = self.scopes.pop().unwrap_or_default();
        if let Some(relation) = steps.map(|array| json_each(array, STEPS.into())) {
            let join_operator = JoinOperator::CrossJoin(JoinConstraint::None);
            match from.last_mut() {
                Some(last) => last.joins.push(Join { relation, global: false, join_operator }),
                None => from.push(TableWithJoins { relation, joins: Vec::new() }),
            }
        }
        select.from = from;
        let named = select.projection.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } => {
                Some((alias.to_string(), self.type_of(expr)?))
            }
            _ => None,
        });
        let named: Vec<_> = named.collect();
        self.types.extend(named);
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        self.table(table).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        gather_qualified_name(expr);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match self.expression(expr) {
            Ok((sql, _)) if sql.len() > MAX_EXPRESSION_BYTES => {
                return ControlFlow::Break(unsupported("an expression of this length"));
            }
            Ok((sql, oid)) => *expr = self.finished(sql, oid),
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

/// Turns each `(query)` under a `UNION` into `SELECT * FROM (query)`: SQLite takes no
/// parentheses there.
fn unwrap_operands(body: &mut SetExpr) {
    let SetExpr::SetOperation { left, right, .. } = body else { return };
    for operand in [left, right] {
        unwrap_operands(operand);
        if let SetExpr::Query(inner) = &**operand
            && let Some(mut select) = first_select(&inner.body).cloned()
        {
            let relation = raw_table(format!("({inner})"), None);
            select.projection = vec![SelectItem::Wildcard(Default::default())];
            select.from = vec![TableWithJoins { relation, joins: Vec::new() }];
            select.selection = None;
            select.having = None;
            select.distinct = None;
            select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
            **operand = SetExpr::Select(Box::new(select));
        }
    }
}

/// Qualifies, in each `ON`, the columns of a subquery that starts a join. SQLite lets `ON` see the
/// tables that are joined later, which can make a name ambiguous. Gives the subquery's alias and
/// columns.
fn qualify_joins(from: &mut TableWithJoins) -> Option<(Ident, Vec<String>)> {
    let (alias, columns) = match &mut from.relation {
        TableFactor::NestedJoin { table_with_joins, alias: None } => {
            qualify_joins(table_with_joins)?
        }
        TableFactor::Derived { subquery, alias: Some(alias), .. } if alias.columns.is_empty() => (
            alias.name.clone(),
            first_select(&subquery.body)?.projection.iter().filter_map(label).collect(),
        ),
        _ => return None,
    };
    for join in &mut from.joins {
        let _ = join.join_operator.visit(&mut Qualifier(&alias, &columns));
    }
    Some((alias, columns))
}

struct Qualifier<'a>(&'a Ident, &'a [String]);

impl VisitorMut for Qualifier<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        gather_qualified_name(expr);
        if let Expr::Identifier(name) = expr
            && self.1.contains(&normalize(name))
        {
            *expr = Expr::CompoundIdentifier(vec![self.0.clone(), name.clone()]);
        }
        ControlFlow::Continue(())
    }
}

/// Replaces each column whose name is in `renames` by the SQL that reads it.
fn rename_columns(tree: &mut impl VisitMut, renames: &HashMap<Vec<String>, String>) {
    if renames.is_empty() {
        return;
    }
    let _ = visit_expressions_mut(tree, |expr| {
        let name = match expr {
            Expr::Identifier(name) => vec![normalize(name)],
            Expr::CompoundIdentifier(parts) => parts.iter().map(normalize).collect(),
            _ => Vec::new(),
        };
        if let Some(sql) = renames.get(&name) {
            *expr = raw(sql.clone());
        }
        ControlFlow::<()>::Continue(())
    });
}
