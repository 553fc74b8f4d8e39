//! `EXISTS`, `IN`, `ANY` and `ALL` over subqueries, which DataFusion makes into joins.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{
    Expr, Join, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, cast,
};

use super::operands::{Meeting, type_of, unify_typed};

/// The name that a subquery's column is given. With its own, it would be taken for a namesake in the
/// outer query, and compared with itself.
const COMPARED: &str = "#compared";

/// `IN` becomes a join that cannot tell false from NULL. That serves where the two come to the same,
/// and for a plain `NOT IN` as a whole term of a `WHERE`. Elsewhere `ANY` and `ALL` do, more slowly.
pub fn with_null_aware_in(term: Expr) -> Result<Expr> {
    let is_plain =
        |own: &InSubquery| own.subquery.outer_ref_columns.is_empty() && own.expr.any_column_refs();
    match &term {
        Expr::InSubquery(own) if is_plain(own) => return Ok(term),
        Expr::Not(inner) if matches!(&**inner, Expr::InSubquery(own) if is_plain(own)) => {
            return Ok(term);
        }
        _ => {}
    }
    in_condition(term)
}

fn in_condition(condition: Expr) -> Result<Expr> {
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
        Expr::InSubquery(own) if !own.negated => condition,
        Expr::BinaryExpr(both) if both.op.is_logic_operator() => {
            condition.map_children(|child| in_condition(child).map(Transformed::yes))?.data
        }
        _ => condition.transform_up(quantified)?.data,
    })
}

/// In an `ON`, the optimizer hands `ANY` and `ALL` to a side that lacks their columns. An inner join's
/// condition can stand above it.
pub fn above(mut join: Join) -> Result<LogicalPlan> {
    let is_quantified = |condition: &mut Expr| {
        condition.exists(|own| Ok(matches!(own, Expr::SetComparison(_)))).unwrap_or(false)
    };
    let is_inner = join.join_type == JoinType::Inner;
    match join.filter.take_if(|condition| is_inner && is_quantified(condition)) {
        Some(condition) => {
            LogicalPlanBuilder::from(LogicalPlan::Join(join)).filter(condition)?.build()
        }
        None => Ok(LogicalPlan::Join(join)),
    }
}

/// One node of an expression.
pub fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match &mut expr {
        Expr::Exists(Exists { subquery, .. }) => refuse_lost_rows(subquery)?,
        Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
            if *negated || !is_null_without_rows(&subquery.subquery) {
                refuse_lost_rows(subquery)?;
            }
            align(expr, subquery, false, schema)?;
        }
        Expr::SetComparison(SetComparison { expr, subquery, .. }) => {
            refuse_lost_rows(subquery)?;
            refuse_namesakes(expr, subquery)?;
            align(expr, subquery, true, schema)?;
        }
        _ => {}
    }
    Ok(expr)
}

/// Brings an operand and a subquery's column to one type.
fn align(
    operand: &mut Expr,
    subquery: &mut Subquery,
    renames: bool,
    schema: &DFSchema,
) -> Result<()> {
    let inner = subquery.subquery.schema();
    let Ok([own]) = <[_; 1]>::try_from(inner.columns()) else { return Ok(()) };
    let (is_named, own) = (own.name == COMPARED, Expr::Column(own));
    let (mut column, types) = (own.clone(), [type_of(operand, schema), type_of(&own, inner)]);
    unify_typed(vec![operand, &mut column], &types, Meeting::Comparison);
    if type_of(operand, schema).is_string() && types[1].is_numeric() {
        *operand = cast(operand.clone(), types[1].clone());
    }
    if column != own || renames && !is_named {
        let plan = LogicalPlanBuilder::from(subquery.subquery.clone());
        subquery.subquery = plan.project([column.alias(COMPARED)])?.build()?.into();
    }
    Ok(())
}

/// As in `SELECT max(x) …`. To `IN`, that NULL is as good as no row.
fn is_null_without_rows(plan: &LogicalPlan) -> bool {
    const WITHOUT_A_ZERO: [&str; 4] = ["min", "max", "sum", "avg"];
    let is_plain = |call: &Expr| match call {
        Expr::AggregateFunction(own) => WITHOUT_A_ZERO.contains(&own.func.name()),
        _ => false,
    };
    match plan {
        LogicalPlan::Projection(own) => {
            own.expr.iter().all(|expr| expr.clone().unalias().try_as_col().is_some())
                && is_null_without_rows(&own.input)
        }
        LogicalPlan::Aggregate(own) => own.aggr_expr.iter().all(is_plain),
        _ => false,
    }
}

/// The columns that a subquery is correlated by come out of it under their own names.
fn refuse_namesakes(operand: &Expr, subquery: &Subquery) -> Result<()> {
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

/// Made into a join, such a subquery has no row for the outer rows that it finds nothing for.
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
