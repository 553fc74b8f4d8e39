//! Concord's own SQL, where DataFusion's would answer otherwise than the standard does. People write
//! checks in it, so such a form is rewritten, or refused where there is no other way to say it.

mod grammar;
mod operands;
pub mod predicates;
mod scalars;
mod sets;
mod subqueries;
mod typing;

use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

pub use self::grammar::Grammar;
use self::operands::{Meeting, unify};
pub use self::typing::Typing;

/// Runs before types are coerced. A view's plan meets it twice.
#[derive(Debug)]
pub struct Standard;

impl AnalyzerRule for Standard {
    fn name(&self) -> &str {
        "standard"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(|node| in_node(node).map(Transformed::yes))?.data)
    }
}

/// What the rule makes of an expression, for one that is in no plan.
pub fn expression(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let rewrite = |own| subqueries::rewrite(scalars::rewrite(own, schema)?, schema);
    Ok(expr.transform_up(|own| rewrite(own).map(Transformed::yes))?.data)
}

fn in_node(mut node: LogicalPlan) -> Result<LogicalPlan> {
    let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    match &mut node {
        LogicalPlan::Filter(filter) => in_terms(&mut filter.predicate)?,
        LogicalPlan::Union(union) => sets::settle_types(union)?,
        LogicalPlan::Join(join) => {
            join.filter.iter_mut().try_for_each(in_terms)?;
            for (left, right) in &mut join.on {
                unify(vec![left, right], Meeting::Comparison, &schema);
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
        LogicalPlan::Join(join) if sets::counts_rows(&join) => sets::by_occurrence(join),
        LogicalPlan::Join(join) => subqueries::above(join),
        other => Ok(other),
    }
}

fn in_terms(condition: &mut Expr) -> Result<()> {
    let terms = split_conjunction_owned(std::mem::take(condition));
    let terms = terms.into_iter().map(subqueries::with_null_aware_in);
    *condition = conjunction(terms.collect::<Result<Vec<_>>>()?).unwrap_or_default();
    Ok(())
}
