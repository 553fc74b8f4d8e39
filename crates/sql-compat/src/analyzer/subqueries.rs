//! Corrects `EXISTS`, `IN`, `ANY` and `ALL` over subqueries, which DataFusion makes into joins.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder, Operator, Subquery};

use crate::resolver::{Equivalence, Scope, Usage};

/// The alias of a subquery's column. Without it, the column could be taken for one of the same name
/// in the outer query, and compared with itself.
const COMPARED: &str = "#compared";

/// Rewrites `IN (subquery)` in one term of a condition to the slower `ANY` or `ALL`, where NULL
/// matters. DataFusion's join for `IN` cannot tell false from NULL. That does no harm where both
/// reject the row, or for a plain `NOT IN` that is a whole term.
pub fn with_null_aware_in(term: Expr) -> Result<Expr> {
    let is_plain = |test: &InSubquery| {
        test.subquery.outer_ref_columns.is_empty() && test.expr.any_column_refs()
    };
    match &term {
        Expr::InSubquery(test) if is_plain(test) => return Ok(term),
        Expr::Not(inner) if matches!(&**inner, Expr::InSubquery(test) if is_plain(test)) => {
            return Ok(term);
        }
        _ => {}
    }
    quantify(term)
}

/// Rewrites `IN` to `= ANY` and `NOT IN` to `<> ALL`, except for an `IN` under only `AND` and `OR`.
fn quantify(condition: Expr) -> Result<Expr> {
    let quantified = |expr: Expr| {
        let Expr::InSubquery(InSubquery { expr, subquery, negated }) = expr else {
            return Ok(Transformed::no(expr));
        };
        let (op, quantifier) = match negated {
            true => (Operator::NotEq, SetQuantifier::All),
            false => (Operator::Eq, SetQuantifier::Any),
        };
        Ok(Transformed::yes(Expr::SetComparison(SetComparison { expr, subquery, op, quantifier })))
    };
    Ok(match &condition {
        Expr::InSubquery(test) if !test.negated => condition,
        Expr::BinaryExpr(binary) if binary.op.is_logic_operator() => {
            condition.map_children(|child| quantify(child).map(Transformed::yes))?.data
        }
        _ => condition.transform_up(quantified)?.data,
    })
}

/// Moves an inner join's condition that has `ANY` or `ALL` to a filter above the join. Left in the
/// `ON`, the optimizer would hand it to a side that lacks its columns.
pub fn lift_quantified_condition(mut join: Join) -> Result<LogicalPlan> {
    let is_quantified = |condition: &mut Expr| {
        condition.exists(|part| Ok(matches!(part, Expr::SetComparison(_)))).unwrap_or(false)
    };
    let is_inner = join.join_type == JoinType::Inner;
    match join.filter.take_if(|condition| is_inner && is_quantified(condition)) {
        Some(condition) => {
            LogicalPlanBuilder::from(LogicalPlan::Join(join)).filter(condition)?.build()
        }
        None => Ok(LogicalPlan::Join(join)),
    }
}

/// Rewrites one node of an expression, or refuses a subquery that would give a wrong answer.
pub fn rewrite(mut expr: Expr, scope: Scope) -> Result<Expr> {
    match &mut expr {
        Expr::Exists(Exists { subquery, .. }) => refuse_lost_rows(subquery)?,
        Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
            if *negated || !is_null_without_rows(&subquery.subquery) {
                refuse_lost_rows(subquery)?;
            }
            align(expr, subquery, ColumnAlias::WhenCast, Equivalence::Equality, scope)?;
        }
        Expr::SetComparison(SetComparison { expr, subquery, op, .. }) => {
            refuse_lost_rows(subquery)?;
            refuse_name_clash(expr, subquery)?;
            align(expr, subquery, ColumnAlias::Always, Equivalence::asked_by(*op), scope)?;
        }
        _ => {}
    }
    Ok(expr)
}

/// When a subquery's column is renamed to [`COMPARED`].
#[derive(PartialEq)]
enum ColumnAlias {
    WhenCast,
    Always,
}

/// Brings an operand and a subquery's column to one type.
fn align(
    operand: &mut Expr,
    subquery: &mut Subquery,
    alias: ColumnAlias,
    equivalence: Equivalence,
    scope: Scope,
) -> Result<()> {
    let inner = subquery.subquery.schema();
    let Ok([original]) = <[_; 1]>::try_from(inner.columns()) else { return Ok(()) };
    let needs_alias = alias == ColumnAlias::Always && original.name != COMPARED;
    let original = Expr::Column(original);
    let operands = vec![
        scope.operand(operand.clone())?,
        scope.resolver.over(inner).operand(original.clone())?,
    ];
    let mut keys = scope.comparable(operands, Usage::Comparison, equivalence)?.into_iter();
    let (Some(key), Some(column)) = (keys.next(), keys.next()) else { return Ok(()) };
    *operand = key;
    if column != original || needs_alias {
        let plan = LogicalPlanBuilder::from(subquery.subquery.clone());
        subquery.subquery = plan.project([column.alias(COMPARED)])?.build()?.into();
    }
    Ok(())
}

/// Whether a subquery gives NULL over no rows, as `SELECT max(x) …` does. To `IN`, that NULL is as
/// good as no row.
fn is_null_without_rows(plan: &LogicalPlan) -> bool {
    const NULL_WITHOUT_ROWS: [&str; 4] = ["min", "max", "sum", "avg"];
    let is_plain = |call: &Expr| match call {
        Expr::AggregateFunction(call) => NULL_WITHOUT_ROWS.contains(&call.func.name()),
        _ => false,
    };
    match plan {
        LogicalPlan::Projection(projection) => {
            projection.expr.iter().all(|expr| expr.clone().unalias().try_as_col().is_some())
                && is_null_without_rows(&projection.input)
        }
        LogicalPlan::Aggregate(aggregate) => aggregate.aggr_expr.iter().all(is_plain),
        _ => false,
    }
}

/// Refuses a correlated subquery that has a column of the operand's qualified name. The join would
/// expose both under that name.
fn refuse_name_clash(operand: &Expr, subquery: &Subquery) -> Result<()> {
    if subquery.outer_ref_columns.is_empty() {
        return Ok(());
    }
    let outer = operand.column_refs();
    let refuse =
        |node: &LogicalPlan| match outer.iter().find(|column| node.schema().has_column(column)) {
            Some(column) => not_impl_err!(
                "{column} is in a query and in its subquery: give one of the tables an alias"
            ),
            None if matches!(node, LogicalPlan::SubqueryAlias(_)) => Ok(TreeNodeRecursion::Jump),
            None => Ok(TreeNodeRecursion::Continue),
        };
    subquery.subquery.apply(refuse).map(drop)
}

/// Refuses a correlated subquery with `OFFSET` or an ungrouped aggregate. Made into a join, it has
/// no row for the outer rows that it finds nothing for.
fn refuse_lost_rows(subquery: &Subquery) -> Result<()> {
    let is_lossy = |node: &LogicalPlan| {
        let needs_each_row = match node {
            LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
            LogicalPlan::Limit(limit) => limit.skip.is_some(),
            _ => false,
        };
        Ok(needs_each_row && !node.all_out_ref_exprs().is_empty())
    };
    if !subquery.outer_ref_columns.is_empty() && subquery.subquery.exists(is_lossy)? {
        return not_impl_err!(
            "EXISTS, IN, ANY and ALL do not take a correlated subquery with OFFSET, or with an \
             aggregate and no GROUP BY\nCompare with (SELECT count(*) …) instead."
        );
    }
    Ok(())
}
