//! Corrects the types of `UNION`, and the row counts of `EXCEPT ALL` and `INTERSECT ALL`.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::{DFSchema, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder, Union, ident,
};
use datafusion::optimizer::analyzer::type_coercion::coerce_union_schema;

/// The columns that number the equal rows of the two sides.
const OCCURRENCES: [&str; 2] = ["#left occurrence", "#right occurrence"];

/// Gives a union the common types of its branches. It is planned with those of the first, which
/// would mislead the rewrites above it. Branches that have no type in common are refused later.
pub fn settle_types(union: &mut Union) -> Result<()> {
    let Ok(common) = coerce_union_schema(&union.inputs) else { return Ok(()) };
    let mut fields = Vec::new();
    for ((table, first), common) in union.schema.iter().zip(common.fields()) {
        let field = Field::clone(first).with_data_type(common.data_type().clone());
        fields.push((table.cloned(), field.into()));
    }
    union.schema = DFSchema::new_with_metadata(fields, union.schema.metadata().clone())?.into();
    Ok(())
}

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
