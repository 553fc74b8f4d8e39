//! Keeps `recon_assert` from seeming to hold when it has not seen what it was meant to: because
//! the optimizer dropped it, or because `max_diffs` cut its rows short.

use std::sync::Arc;

use concord_error::{Error, Result, error};
use concord_federation::{RunContext, from_datafusion};
use concord_udfs::ASSERT;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::logical_expr::{Expr, LogicalPlan};
use futures::TryStreamExt;

use super::calls::{Assertion, Calls};
use crate::outcome::Rows;

/// How many of a query's assertions its plan evaluates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evaluated {
    None,
    /// Only some of those in its views, and its text has none.
    Some,
    /// All those in its text or, if that has none, all those in its views.
    All,
}

/// Looks for a query's assertions in its plan. The optimizer drops a column or a `WITH` query that
/// nothing reads. That is an error for an assertion in the query's text, but not for one in a view,
/// whose other columns may be read without it.
pub fn evaluated(calls: &Calls, state: &SessionState, plan: &LogicalPlan) -> Result<Evaluated> {
    if !calls.asserts() {
        return Ok(Evaluated::None);
    }
    let plan = state.optimize(plan).map_err(from_datafusion)?;
    // With no row it claims nothing.
    if matches!(&plan, LogicalPlan::EmptyRelation(empty) if !empty.produce_one_row) {
        return Ok(Evaluated::All);
    }
    let kept = assertions_in(&plan)?;
    if calls.assertions.is_empty() {
        if kept.is_empty() {
            return Ok(Evaluated::None);
        }
        let has_dropped = first_dropped(&calls.assertions_in_views, kept).is_some();
        return Ok(if has_dropped { Evaluated::Some } else { Evaluated::All });
    }
    let Some(dropped) = first_dropped(&calls.assertions, kept) else { return Ok(Evaluated::All) };
    let which = dropped.as_ref().map(|message| format!(" \"{message}\"")).unwrap_or_default();
    Err(error!(InvalidArgument, "the assertion{which} would never be evaluated")
        .with_hint("Have recon_assert among the columns of the query's result."))
}

/// Holds back the rows of a query that asserts until it is known that `max_diffs` cut nothing
/// short, so that no client sees a `true` that is then taken back. They count against the memory
/// limit.
pub fn hold_until_complete(mut rows: Rows, state: &SessionState, run: Arc<RunContext>) -> Rows {
    let pool = &state.runtime_env().memory_pool;
    let memory = MemoryConsumer::new("the rows of an assertion").register(pool);
    let schema = rows.schema();
    let batches = async_stream::try_stream! {
        let mut held = Vec::new();
        while let Some(batch) = rows.try_next().await? {
            memory.try_grow(batch.get_array_memory_size()).map_err(from_datafusion)?;
            held.push(batch);
        }
        if run.is_cut_short() {
            Err(cut_short())?;
        }
        for batch in held {
            yield batch;
        }
    };
    Rows::new(schema, batches)
}

/// The error of a query that found no fault among only some of the differences.
pub fn cut_short() -> Error {
    error!(LimitExceeded, "max_diffs cut the differences short, so the query cannot pass")
}

/// The first of the `written` assertions that is not among those that a plan `kept`.
fn first_dropped(written: &[Assertion], mut kept: Vec<Assertion>) -> Option<&Assertion> {
    let (constant, computed): (Vec<_>, Vec<_>) = written.iter().partition(|each| each.is_some());
    for assertion in constant {
        match kept.iter().position(|other| other == assertion) {
            Some(position) => drop(kept.swap_remove(position)),
            None => return Some(assertion),
        }
    }
    // The optimizer may have folded a computed message, so these can only be counted.
    computed.get(kept.len()).copied()
}

fn assertions_in(plan: &LogicalPlan) -> Result<Vec<Assertion>> {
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
