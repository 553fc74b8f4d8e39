//! Rewrites comparisons, `IN` lists and casts. None of these rewrites changes the result's type.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Case, Cast, Expr, TryCast, lit};

use crate::coercion::{Usage, digits, type_of, unify};

/// Rewrites one node of an expression, after its operands.
pub fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match &mut expr {
        Expr::SimilarTo(_) => return not_impl_err!("SIMILAR TO is not supported: use ~ or LIKE"),
        Expr::BinaryExpr(binary) if binary.op.supports_propagation() => {
            unify(vec![&mut binary.left, &mut binary.right], Usage::Comparison, schema);
        }
        Expr::Between(range) => {
            unify(
                vec![&mut range.expr, &mut range.low, &mut range.high],
                Usage::Comparison,
                schema,
            );
        }
        Expr::InList(InList { expr, list, .. }) => {
            let usage = if list.len() == 1 { Usage::Comparison } else { Usage::InList };
            add_negative_zero(list, &type_of(expr, schema));
            unify(list.iter_mut().chain([&mut **expr]).collect(), usage, schema);
        }
        Expr::Case(Case { expr: Some(subject), when_then_expr: branches, .. }) => {
            let tested = branches.iter_mut().map(|(when, _)| &mut **when);
            unify(tested.chain([&mut **subject]).collect(), Usage::Comparison, schema);
        }
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            round_for_cast(expr, field.data_type(), schema);
        }
        _ => {}
    }
    Ok(match expr {
        Expr::InList(list) => separate_nulls(list),
        other => other,
    })
}

/// Rounds a number that is cast to fewer decimals. The cast alone would truncate, and the optimizer
/// would take it out of a comparison.
fn round_for_cast(number: &mut Expr, to: &DataType, schema: &DFSchema) {
    let Some((_, kept)) = digits(to) else { return };
    let from = type_of(number, schema);
    let is_finer = digits(&from).is_some_and(|(_, scale)| scale > kept)
        || from.is_floating() && to.is_integer();
    let decimals = lit(i32::from(kept));
    let is_rounded = matches!(&*number, Expr::ScalarFunction(call)
        if call.name() == "round" && call.args.get(1) == Some(&decimals));
    if is_finer && !is_rounded {
        *number = round(vec![std::mem::take(number), decimals]);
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
