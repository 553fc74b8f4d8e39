//! Corrects the row counts of `EXCEPT ALL` and `INTERSECT ALL`.

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder, ident,
};

/// The columns that number the equal rows of the two sides.
const OCCURRENCES: [&str; 2] = ["#left occurrence", "#right occurrence"];

/// Whether a join is DataFusion's plan for `EXCEPT ALL` or `INTERSECT ALL`. That plan asks only
/// whether the other side has such a row, and not how many.
pub fn is_except_or_intersect_all(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftAnti | JoinType::LeftSemi)
        && join.null_equality == NullEquality::NullEqualsNull
        && !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_)))
        && !join.left.schema().has_column_with_unqualified_name(OCCURRENCES[0])
}

/// Pairs the first of some equal rows with the other side's first, the second with its second.
pub fn match_by_occurrence(join: Join) -> Result<LogicalPlan> {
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
