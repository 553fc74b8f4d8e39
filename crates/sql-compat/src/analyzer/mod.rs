//! Rewrites a logical plan where DataFusion would answer otherwise than the standard does.

mod scalars;
mod sets;
mod subqueries;

use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use crate::coercion::{Usage, unify};

/// The analyzer rule. It runs before types are coerced. A view's plan is analyzed twice, so each
/// rewrite must leave its own result alone.
#[derive(Debug)]
pub struct StandardSemantics;

impl AnalyzerRule for StandardSemantics {
    fn name(&self) -> &str {
        "standard"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(|node| rewrite_node(node).map(Transformed::yes))?.data)
    }
}

/// Applies the rule's rewrites to an expression, which need not be part of a plan.
pub fn expression(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let rewrite = |part| subqueries::rewrite(scalars::rewrite(part, schema)?, schema);
    Ok(expr.transform_up(|part| rewrite(part).map(Transformed::yes))?.data)
}

/// Rewrites one node of a plan, after its inputs.
fn rewrite_node(mut node: LogicalPlan) -> Result<LogicalPlan> {
    let schema = merge_schema(&node.inputs());
    let names = NamePreserver::new(&node);
    match &mut node {
        LogicalPlan::Filter(filter) => rewrite_condition(&mut filter.predicate)?,
        LogicalPlan::Union(union) => sets::settle_types(union)?,
        LogicalPlan::Join(join) => {
            join.filter.iter_mut().try_for_each(rewrite_condition)?;
            for (left, right) in &mut join.on {
                unify(vec![left, right], Usage::Comparison, &schema);
            }
        }
        _ => {}
    }
    let keeping_its_name = |expr: Expr| {
        let name = names.save(&expr);
        Ok(Transformed::yes(name.restore(expression(expr, &schema)?)))
    };
    let rewritten = node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(keeping_its_name),
        _ => keeping_its_name(expr),
    });
    match rewritten?.data.recompute_schema()? {
        LogicalPlan::Join(join) if sets::is_except_or_intersect_all(&join) => {
            sets::match_by_occurrence(join)
        }
        LogicalPlan::Join(join) => subqueries::lift_quantified_condition(join),
        other => Ok(other),
    }
}

/// Makes `IN (subquery)` treat NULL correctly in each term of a `WHERE` or an `ON`.
fn rewrite_condition(condition: &mut Expr) -> Result<()> {
    let terms = split_conjunction_owned(std::mem::take(condition));
    let terms = terms.into_iter().map(subqueries::with_null_aware_in);
    *condition = conjunction(terms.collect::<Result<Vec<_>>>()?).unwrap_or_default();
    Ok(())
}
