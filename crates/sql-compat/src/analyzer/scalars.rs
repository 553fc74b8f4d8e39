//! Corrects `IN` lists, and refuses `SIMILAR TO`.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};

/// Rewrites one node of an expression, after its operands.
pub fn rewrite(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match expr {
        Expr::SimilarTo(_) => not_impl_err!("SIMILAR TO is not supported: use ~ or LIKE"),
        Expr::InList(mut test) => {
            add_negative_zero(&mut test.list, &test.expr.get_type(schema)?);
            Ok(separate_nulls(test))
        }
        other => Ok(other),
    }
}

/// Adds -0 to a list of floats that has 0, since a long list is searched by the bits of its values.
fn add_negative_zero(list: &mut Vec<Expr>, data_type: &DataType) {
    let has = |zero: f64| {
        let mut items =
            list.iter().filter_map(|item| item.as_literal()?.cast_to(&DataType::Float64).ok());
        items.any(|item| item == ScalarValue::from(zero))
    };
    if data_type.is_floating() && list.len() > 1 && has(0.0) && !has(-0.0) {
        list.extend(ScalarValue::from(-0.0).cast_to(data_type).ok().map(lit));
    }
}

/// Rewrites `x IN (1, NULL)` as `x IN (1) OR NULL`, since the optimizer merges two lists as if a
/// NULL in them were a value.
fn separate_nulls(mut test: InList) -> Expr {
    let count = test.list.len();
    test.list.retain(|item| !matches!(item, Expr::Literal(value, _) if value.is_null()));
    let unknown = lit(ScalarValue::Boolean(None));
    match test.list.len() {
        kept if kept == count => Expr::InList(test),
        0 => unknown,
        _ if test.negated => Expr::InList(test).and(unknown),
        _ => Expr::InList(test).or(unknown),
    }
}
