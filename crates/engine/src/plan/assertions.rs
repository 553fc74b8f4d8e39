//! Refuses a query whose `recon_assert` would never be evaluated, and so would seem to hold.

use std::ops::ControlFlow;

use concord_error::{Result, error};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{Statement, visit_expressions};

use super::from_datafusion;
use super::postgres::{arguments, function_name, string};

const ASSERT: &str = "recon_assert";

/// The message of each call, where that is a constant.
pub struct Assertions(Vec<Option<String>>);

impl Assertions {
    pub fn of(query: &Statement) -> Self {
        let mut messages = Vec::new();
        let _ = visit_expressions(query, |expr| {
            if function_name(expr).as_deref() == Some(ASSERT) {
                messages.push(arguments(expr).get(1).and_then(|own| string(own)).map(Into::into));
            }
            ControlFlow::<()>::Continue(())
        });
        Self(if matches!(query, Statement::Query(_)) { messages } else { Vec::new() })
    }

    /// The optimizer drops a column or a `WITH` query that nothing reads.
    pub fn require_in(self, state: &SessionState, plan: &LogicalPlan) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let plan = state.optimize(plan).map_err(from_datafusion)?;
        // With no row it claims nothing.
        if matches!(&plan, LogicalPlan::EmptyRelation(own) if !own.produce_one_row) {
            return Ok(());
        }
        let mut kept = calls_in(&plan)?;
        let (constant, computed): (Vec<_>, Vec<_>) = self.0.into_iter().partition(Option::is_some);
        let lost = constant.into_iter().find(|message| {
            kept.iter().position(|own| own == message).map(|at| kept.swap_remove(at)).is_none()
        });
        if lost.is_none() && kept.len() >= computed.len() {
            return Ok(());
        }
        let which = lost.flatten().map(|message| format!(" \"{message}\"")).unwrap_or_default();
        Err(error!(InvalidArgument, "the assertion{which} would never be evaluated")
            .with_hint("Have recon_assert among the columns of the query's result."))
    }
}

fn calls_in(plan: &LogicalPlan) -> Result<Vec<Option<String>>> {
    let mut messages = Vec::new();
    let mut note = |expr: &Expr| {
        if let Expr::ScalarFunction(call) = expr
            && call.name() == ASSERT
        {
            let message = call.args.get(1).and_then(Expr::as_literal);
            messages.push(message.and_then(ScalarValue::try_as_str).flatten().map(Into::into));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)))
        .map_err(from_datafusion)?;
    Ok(messages)
}
