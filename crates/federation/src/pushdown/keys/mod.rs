//! Has a join that runs in Concord send the keys of its small side to the source of its large one.
//!
//! A hash join reads its left side to the end before it reads the right. So the small side is put
//! on the left, under a node that notes its keys as they pass, and a scan beneath the right side
//! adds them to its query when it starts.
//!
//! Invariant: no key goes to or from a source that has `egress = 'hashes'`.

mod collect;

use std::sync::Arc;

use concord_canon::Kind;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, NullEquality};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, FetchType, Join, LogicalPlan, Projection};

use self::collect::CollectKeys;
pub use self::collect::planner;
use super::terms::widens;
use crate::remote::{JoinKeys, RemoteTable};
use crate::{Egress, Source, adapter};

/// The size that is assumed of a table that does not tell its own.
const UNKNOWN_ROWS: u64 = 100_000;
/// By how much a condition or a grouping is assumed to lessen the rows.
const SELECTIVITY: u64 = 10;

/// Rewrites the joins of a plan whose other parts have been pushed down.
pub fn send_across_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    // Each round of a recursion would find the keys of the first.
    let stop_at_recursion = |node: &LogicalPlan| match node {
        LogicalPlan::RecursiveQuery(_) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    };
    if plan.apply_with_subqueries(stop_at_recursion)? == TreeNodeRecursion::Stop {
        return Ok(plan);
    }
    let rewrite = |node: LogicalPlan| {
        let LogicalPlan::Join(join) = &node else { return Ok(Transformed::no(node)) };
        let right_is_small = estimate_rows(&join.right) < estimate_rows(&join.left);
        let leftward = if right_is_small { send_leftward(join)? } else { None };
        Ok(match leftward.or_else(|| send_rightward(join).map(LogicalPlan::Join)) {
            Some(rewritten) => Transformed::yes(rewritten),
            None => Transformed::no(node),
        })
    };
    Ok(plan.transform_up_with_subqueries(rewrite)?.data)
}

/// A rough guess of a plan's rows, which only has to tell the smaller of two sides.
pub fn estimate_rows(plan: &LogicalPlan) -> u64 {
    let inputs: Vec<_> = plan.inputs().into_iter().map(estimate_rows).collect();
    let largest = inputs.iter().copied().max().unwrap_or(1);
    let lessened = |rows: u64, times: usize| (0..times).fold(rows, |n, _| n.div_ceil(SELECTIVITY));
    match plan {
        LogicalPlan::TableScan(scan) => {
            let rows = match RemoteTable::behind(scan) {
                Some(table) => table.estimated_rows,
                None => {
                    source_as_provider(&scan.source).ok().and_then(|p| adapter::estimated_rows(&*p))
                }
            };
            rows.unwrap_or(UNKNOWN_ROWS)
        }
        LogicalPlan::Values(values) => values.values.len() as u64,
        LogicalPlan::Filter(filter) => {
            lessened(largest, split_conjunction(&filter.predicate).len())
        }
        LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => 1,
        LogicalPlan::Aggregate(_) => lessened(largest, 1),
        LogicalPlan::Sort(sort) => sort.fetch.map_or(largest, |fetch| largest.min(fetch as u64)),
        LogicalPlan::Limit(limit) => match limit.get_fetch_type() {
            Ok(FetchType::Literal(Some(fetch))) => largest.min(fetch as u64),
            _ => largest,
        },
        LogicalPlan::Union(_) => inputs.into_iter().fold(0, u64::saturating_add),
        _ => largest,
    }
}

/// The join with its left side's keys sent to its right, if that saves rows and loses none.
fn send_rightward(join: &Join) -> Option<Join> {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, RightSemi};
    let ignores_unmatched =
        matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti | LeftMark | RightSemi)
            && join.null_equality == NullEquality::NullEqualsNothing
            && !join.null_aware;
    let may_send = Source::all_in(&join.left).iter().all(|source| source.egress == Egress::Values);
    if !ignores_unmatched || !may_send {
        return None;
    }
    let mut right = LogicalPlan::clone(&join.right);
    let mut collected = Vec::new();
    for (left_key, right_key) in join.on.iter().filter(|(left_key, _)| !left_key.is_volatile()) {
        let keys = Arc::new(JoinKeys::default());
        let column = position(right_key, right.schema());
        if let Some(narrowed) = column.and_then(|column| narrow(&right, column, &keys)) {
            right = narrowed;
            collected.push((left_key.clone(), keys));
        }
    }
    if collected.is_empty() {
        return None;
    }
    let left = CollectKeys::plan(Arc::clone(&join.left), collected);
    Some(Join { left: Arc::new(left), right: Arc::new(right), ..join.clone() })
}

/// The same from right to left: the sides change places, and the columns are put back in order.
fn send_leftward(join: &Join) -> Result<Option<LogicalPlan>> {
    if join.null_aware || matches!(join.join_type, JoinType::LeftMark | JoinType::RightMark) {
        return Ok(None);
    }
    let swapped = Join::try_new(
        Arc::clone(&join.right),
        Arc::clone(&join.left),
        join.on.iter().map(|(left, right)| (right.clone(), left.clone())).collect(),
        join.filter.clone(),
        join.join_type.swap(),
        join.join_constraint,
        join.null_equality,
        false,
    )?;
    let Some(sending) = send_rightward(&swapped) else { return Ok(None) };
    let columns = join.schema.columns().into_iter().map(Expr::Column).collect();
    let input = Arc::new(LogicalPlan::Join(sending));
    let projection = Projection::try_new_with_schema(columns, input, Arc::clone(&join.schema))?;
    Ok(Some(LogicalPlan::Projection(projection)))
}

/// The position of the column whose very values an expression has.
fn position(expr: &Expr, schema: &DFSchema) -> Option<usize> {
    match expr {
        Expr::Column(column) => schema.maybe_index_of_column(column),
        Expr::Alias(alias) => position(&alias.expr, schema),
        Expr::Cast(cast) if widens(&cast.expr.get_type(schema).ok()?, cast.field.data_type()) => {
            position(&cast.expr, schema)
        }
        _ => None,
    }
}

/// The plan with `keys` given to the remote scan from which its column at this position comes.
fn narrow(plan: &LogicalPlan, column: usize, keys: &Arc<JoinKeys>) -> Option<LogicalPlan> {
    let (input, column) = match plan {
        LogicalPlan::TableScan(scan) => {
            let table = narrow_table(RemoteTable::behind(scan)?, column, keys)?;
            return Some(table.into_plan(plan.schema()));
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Filter(_) => (0, column),
        LogicalPlan::Extension(node) if node.node.as_any().is::<CollectKeys>() => (0, column),
        LogicalPlan::Projection(projection) => {
            (0, position(projection.expr.get(column)?, projection.input.schema())?)
        }
        LogicalPlan::Aggregate(aggregate) => {
            (0, position(aggregate.group_expr.get(column)?, aggregate.input.schema())?)
        }
        LogicalPlan::Join(join) => {
            use JoinType::{
                Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightSemi,
            };
            match (join.join_type, column.checked_sub(join.left.schema().fields().len())) {
                (RightSemi | RightAnti, _) => (1, column),
                (Inner | Left | LeftSemi | LeftAnti | LeftMark, None) => (0, column),
                (Inner | Right, Some(column)) => (1, column),
                _ => return None,
            }
        }
        _ => return None,
    };
    let mut narrowed = Some(narrow(plan.inputs().get(input)?, column, keys)?);
    let mut positions = 0..;
    let replaced = plan.clone().map_children(|child| {
        let is_chosen = positions.next() == Some(input);
        Ok(narrowed.take_if(|_| is_chosen).map_or(Transformed::no(child), Transformed::yes))
    });
    replaced.ok().map(|replaced| replaced.data)
}

fn narrow_table(
    mut table: RemoteTable,
    column: usize,
    keys: &Arc<JoinKeys>,
) -> Option<RemoteTable> {
    let query = &table.query;
    let output = query.outputs.get(column)?;
    let kind = output.column.ty.kind;
    let is_key = kind.is_exact_number()
        || matches!(kind, Kind::Text { .. } | Kind::Uuid | Kind::Date | Kind::Timestamp { .. });
    let may_receive = query.source.egress == Egress::Values && query.limit.is_none();
    if !is_key || !output.is_enforced() || !may_receive {
        return None;
    }
    if !query.is_open() {
        table.query = query.derived("keyed");
    }
    table.join_keys.push((column, Arc::clone(keys)));
    Some(table)
}
