//! Sorts and groups by PostgreSQL's order and equality, for the types where Arrow's are others.

use arrow::datatypes::DataType;
use concord_pg_functions::Type;
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, SortExpr,
    WindowFrameBound, WindowFrameUnits, ident, lit,
};

use crate::resolver::{Equivalence, Resolver, Scope};

/// Replaces the keys in a node's `ORDER BY` and `DISTINCT ON`.
pub fn rewrite_sort(node: &mut LogicalPlan, scope: Scope) -> Result<()> {
    match node {
        LogicalPlan::Sort(sort) => {
            // Rows that tie on the last key may come in any order.
            let tie_breakers = sort.expr.len().saturating_sub(1);
            merge_zeros(sort.expr[..tie_breakers].iter_mut().map(|key| &mut key.expr), scope)?;
            order_by(&mut sort.expr, scope)
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let Some(order) = &mut distinct.sort_expr else {
                return replace(&mut distinct.on_expr, Equivalence::Equality, scope);
            };
            order_by(order, scope)?;
            replace(&mut distinct.on_expr, Equivalence::Order, scope)
        }
        _ => Ok(()),
    }
}

/// Replaces the keys in a window, or in an aggregate's `ORDER BY`.
pub fn rewrite_call(expr: &mut Expr, scope: Scope) -> Result<()> {
    match expr {
        Expr::AggregateFunction(call) => order_by(&mut call.params.order_by, scope),
        Expr::WindowFunction(call) => {
            let params = &mut call.params;
            let order = params.order_by.iter_mut().map(|key| &mut key.expr);
            merge_zeros(order.chain(&mut params.partition_by), scope)?;
            replace(&mut call.params.partition_by, Equivalence::Equality, scope)?;
            order_by(&mut call.params.order_by, scope)?;
            // DataFusion has no ranges of bytes, which keys are, or of times. Without an offset,
            // a range is the same as its groups of peers.
            let first = call
                .params
                .order_by
                .first()
                .map(|key| scope.operand(key.expr.clone()))
                .transpose()?;
            let lacks_ranges = first.is_some_and(|key| matches!(key.ty, Type::Bytea | Type::Time));
            let frame = &mut call.params.window_frame;
            if lacks_ranges && frame.units == WindowFrameUnits::Range {
                let has_offset = |bound: &WindowFrameBound| {
                    !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow
                };
                if has_offset(&frame.start_bound) || has_offset(&frame.end_bound) {
                    return not_impl_err!("RANGE with an offset is not supported for this type");
                }
                frame.units = WindowFrameUnits::Groups;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Adds zero to each float, which turns -0 into 0. Arrow sorts the two apart.
fn merge_zeros<'a>(keys: impl Iterator<Item = &'a mut Expr>, scope: Scope) -> Result<()> {
    for key in keys {
        let zero = match key.get_type(scope.schema)? {
            DataType::Float32 => lit(0_f32),
            DataType::Float64 => lit(0_f64),
            _ => continue,
        };
        if !matches!(key, Expr::BinaryExpr(sum) if *sum.right == zero) {
            *key = std::mem::take(key) + zero;
        }
    }
    Ok(())
}

fn order_by(keys: &mut [SortExpr], scope: Scope) -> Result<()> {
    replace(keys.iter_mut().map(|key| &mut key.expr), Equivalence::Order, scope)
}

fn replace<'a>(
    exprs: impl IntoIterator<Item = &'a mut Expr>,
    equivalence: Equivalence,
    scope: Scope,
) -> Result<()> {
    for expr in exprs {
        let operand = scope.operand(expr.clone())?;
        if equivalence.needs_key(&operand.ty) {
            *expr = scope.key(operand, equivalence)?;
        }
    }
    Ok(())
}

/// Groups by the keys of values such as intervals, and shows the first value of each group.
pub fn rewrite_groups(node: LogicalPlan, resolver: Resolver) -> Result<LogicalPlan> {
    let (input, groups, results) = match &node {
        LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, .. }) => {
            (input, group_expr.clone(), aggr_expr.clone())
        }
        LogicalPlan::Distinct(Distinct::All(input)) => {
            (input, input.schema().columns().into_iter().map(Expr::Column).collect(), Vec::new())
        }
        _ => return Ok(node),
    };
    let scope = resolver.over(input.schema());
    if let [Expr::GroupingSet(sets)] = &groups[..] {
        let operands = scope.operands(sets.distinct_expr().into_iter().cloned())?;
        return match operands.iter().find(|operand| operand.ty.needs_key_for_equality()) {
            Some(operand) => {
                not_impl_err!(
                    "ROLLUP, CUBE and GROUPING SETS do not take type {}\nCast it to text.",
                    operand.ty
                )
            }
            None => Ok(node),
        };
    }
    let operands = scope.operands(groups.iter().cloned())?;
    if !operands.iter().any(|operand| operand.ty.needs_key_for_equality()) {
        return Ok(node);
    }
    let mut shown: Vec<_> = node.schema().columns().into_iter().map(Expr::Column).collect();
    let (mut keys, mut results) = (groups, results);
    for (position, mut operand) in operands.into_iter().enumerate() {
        if operand.ty.needs_key_for_equality() {
            let (table, field) = node.schema().qualified_field(position);
            let first = format!("#first {position}");
            operand.expr = operand.expr.unalias();
            results.push(first_value(operand.expr.clone(), Vec::new()).alias(&first));
            keys[position] =
                scope.key(operand, Equivalence::Equality)?.alias(format!("#key {position}"));
            let metadata = Some(field.metadata().into());
            shown[position] =
                ident(first).alias_qualified_with_metadata(table.cloned(), field.name(), metadata);
        }
    }
    let grouped = LogicalPlan::Aggregate(Aggregate::try_new(input.clone(), keys, results)?);
    LogicalPlanBuilder::from(grouped).project(shown)?.build()
}
