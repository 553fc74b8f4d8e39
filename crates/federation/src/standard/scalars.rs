//! Comparisons, lists and casts, whose rewrites keep their types.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Case, Cast, Expr, TryCast, lit};

use super::operands::{Meeting, digits, type_of, unify};

/// One node of an expression, after its operands.
pub fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match &mut expr {
        Expr::SimilarTo(_) => return not_impl_err!("SIMILAR TO is not supported: use ~ or LIKE"),
        Expr::BinaryExpr(both) if both.op.supports_propagation() => {
            unify(vec![&mut both.left, &mut both.right], Meeting::Comparison, schema);
        }
        Expr::Between(range) => {
            unify(
                vec![&mut range.expr, &mut range.low, &mut range.high],
                Meeting::Comparison,
                schema,
            );
        }
        Expr::InList(InList { expr, list, .. }) => {
            let meeting = if list.len() == 1 { Meeting::Comparison } else { Meeting::List };
            add_negative_zero(list, &type_of(expr, schema));
            unify(list.iter_mut().chain([&mut **expr]).collect(), meeting, schema);
        }
        Expr::Case(Case { expr: Some(subject), when_then_expr: branches, .. }) => {
            let tested = branches.iter_mut().map(|(when, _)| &mut **when);
            unify(tested.chain([&mut **subject]).collect(), Meeting::Comparison, schema);
        }
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            round_for_cast(expr, field.data_type(), schema);
        }
        _ => {}
    }
    Ok(match expr {
        Expr::InList(list) => with_nulls_apart(list),
        other => other,
    })
}

/// A cast would cut where it must round, and the optimizer would take it out of a comparison.
fn round_for_cast(number: &mut Expr, to: &DataType, schema: &DFSchema) {
    let (from, Some((_, kept))) = (type_of(number, schema), digits(to)) else { return };
    let is_finer =
        digits(&from).is_some_and(|(_, own)| own > kept) || from.is_floating() && to.is_integer();
    let decimals = lit(i32::from(kept));
    let is_rounded = matches!(&*number, Expr::ScalarFunction(call)
        if call.name() == "round" && call.args.get(1) == Some(&decimals));
    if is_finer && !is_rounded {
        *number = round(vec![std::mem::take(number), decimals]);
    }
}

/// A long list is searched by the bits of its values.
fn add_negative_zero(list: &mut Vec<Expr>, ty: &DataType) {
    let has = |zero: f64| {
        let mut items =
            list.iter().filter_map(|item| item.as_literal()?.cast_to(&DataType::Float64).ok());
        items.any(|item| item == ScalarValue::from(zero))
    };
    if ty.is_floating() && list.len() > 1 && has(0.0) && !has(-0.0) {
        list.extend(ScalarValue::from(-0.0).cast_to(ty).ok().map(lit));
    }
}

/// The optimizer merges two lists as if a NULL in them were a value.
fn with_nulls_apart(mut test: InList) -> Expr {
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
