//! Rewrites what DataFusion would answer otherwise than the SQL standard does, and refuses it where
//! there is no other way to say it. People write checks in this SQL.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinType, NullEquality, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::functions::math::expr_fn::round;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction_owned};
use datafusion::logical_expr::{
    Distinct, Expr, ExprFunctionExt, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder,
    Operator, Subquery, ident, lit,
};
use datafusion::optimizer::AnalyzerRule;

use super::operands::{unified, unify};

/// The columns that number the equal rows of a set operation's two sides.
const OCCURRENCES: [&str; 2] = ["#left occurrence", "#right occurrence"];

/// Runs before types are coerced. A view's plan meets it twice.
#[derive(Debug)]
pub struct Standard;

impl AnalyzerRule for Standard {
    fn name(&self) -> &str {
        "standard"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(in_node)?.data)
    }
}

fn in_node(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    match &mut node {
        LogicalPlan::Filter(filter) => {
            let terms = split_conjunction_owned(std::mem::take(&mut filter.predicate));
            let terms = terms.into_iter().map(with_null_aware_in).collect::<Result<Vec<_>>>()?;
            filter.predicate = conjunction(terms).unwrap_or_default();
        }
        LogicalPlan::Join(join) => {
            join.on.iter_mut().for_each(|(left, right)| _ = unify(&mut [left, right], &schema));
        }
        _ => {}
    }
    let rewritten = node.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(|own| in_expr(own, &schema))?.update_data(|own| name.restore(own)))
    })?;
    Ok(Transformed::yes(match rewritten.data {
        LogicalPlan::Join(join) if counts_rows(&join) => by_occurrence(join)?,
        other => other,
    }))
}

fn in_expr(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    match &expr {
        Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => refuse_lost_rows(subquery)?,
        Expr::SimilarTo(_) => return not_impl_err!("SIMILAR TO is not supported: use ~ or LIKE"),
        _ => {}
    }
    let is_null = |item: &Expr| matches!(item, Expr::Literal(value, _) if value.is_null());
    Ok(match unified(expr, schema).data {
        // The optimizer merges two lists as if a NULL in them were a value.
        Expr::InList(mut list) if list.list.len() > 1 && list.list.iter().any(is_null) => {
            list.list.retain(|item| !is_null(item));
            let (unknown, is_negated) = (lit(ScalarValue::Boolean(None)), list.negated);
            Transformed::yes(match (list.list.is_empty(), is_negated) {
                (true, _) => unknown,
                (_, true) => Expr::InList(list).and(unknown),
                (_, false) => Expr::InList(list).or(unknown),
            })
        }
        // A cast would cut where it must round, and the optimizer would take it out of a comparison.
        Expr::Cast(mut cast) => {
            if let Some(decimals) = lost_beyond(&cast.expr, cast.field.data_type(), schema) {
                *cast.expr = round(vec![*cast.expr, lit(i32::from(decimals))]);
            }
            Transformed::yes(Expr::Cast(cast))
        }
        other => Transformed::yes(other),
    })
}

/// The decimals that a cast keeps of a number that may have more.
fn lost_beyond(number: &Expr, to: &DataType, schema: &DFSchema) -> Option<i8> {
    let scale = |ty: &DataType| match *ty {
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => Some(scale),
        _ => ty.is_integer().then_some(0),
    };
    let (from, kept) = (number.get_type(schema).ok()?, scale(to)?);
    let is_rounded = matches!(number, Expr::ScalarFunction(call)
        if call.name() == "round" && call.args.get(1) == Some(&lit(i32::from(kept))));
    let is_finer = scale(&from) > Some(kept) || from.is_floating() && to.is_integer();
    (is_finer && !is_rounded).then_some(kept)
}

/// `IN` becomes a join that cannot tell false from NULL. That serves where the two come to the same,
/// and for a plain `NOT IN` as a whole term of a `WHERE`. Elsewhere `ANY` and `ALL` do, more slowly.
fn with_null_aware_in(term: Expr) -> Result<Expr> {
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

/// Whether it is what DataFusion makes of `EXCEPT ALL` and `INTERSECT ALL`, which asks only whether
/// the other side has a row at all.
fn counts_rows(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftAnti | JoinType::LeftSemi)
        && join.null_equality == NullEquality::NullEqualsNull
        && !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_)))
        && !join.left.schema().has_column_with_unqualified_name(OCCURRENCES[0])
}

/// Pairs the first of some equal rows with the other side's first, the second with its second.
fn by_occurrence(join: Join) -> Result<LogicalPlan> {
    let Join { left, right, mut on, filter, join_type, join_constraint, null_equality, .. } = join;
    let columns = left.schema().columns();
    let numbered = |input: Arc<LogicalPlan>, keys: Vec<Expr>, name: &str| {
        let number = row_number().partition_by(keys).build()?.alias(name);
        LogicalPlanBuilder::from(input).window([number])?.build().map(Arc::new)
    };
    let (left_keys, right_keys) = on.iter().cloned().unzip();
    let left = numbered(left, left_keys, OCCURRENCES[0])?;
    let right = numbered(right, right_keys, OCCURRENCES[1])?;
    on.push(OCCURRENCES.map(ident).into());
    let join =
        Join::try_new(left, right, on, filter, join_type, join_constraint, null_equality, false)?;
    let shown = columns.into_iter().map(Expr::Column);
    LogicalPlanBuilder::from(LogicalPlan::Join(join)).project(shown)?.build()
}
