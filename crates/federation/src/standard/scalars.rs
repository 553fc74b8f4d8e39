//! Comparisons, lists, casts and division.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, TryCast, cast, lit};

use super::operands::{Meeting, digits, type_of, unify};

const CHOOSERS: [&str; 5] = ["coalesce", "nvl", "nullif", "greatest", "least"];
/// A quotient has four decimals more than its dividend. With twelve, one row in 10^12 is not none,
/// and a product of several quotients still fits in 76 digits.
const DIVIDEND_DECIMALS: i8 = 8;
const MOST_WHOLE_DIGITS_TO_WIDEN: i16 = 50;

/// One node of an expression, after its operands.
pub fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match &mut expr {
        Expr::SimilarTo(_) => return not_impl_err!("SIMILAR TO is not supported: use ~ or LIKE"),
        Expr::BinaryExpr(both) if both.op == Operator::Divide => widen_dividend(both, schema),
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
            unify(list.iter_mut().chain([&mut **expr]).collect(), Meeting::List, schema);
        }
        Expr::Case(case) => {
            let (mut tested, mut results): (Vec<_>, Vec<_>) = case
                .when_then_expr
                .iter_mut()
                .map(|(when, then)| (&mut **when, &mut **then))
                .unzip();
            results.extend(case.else_expr.as_deref_mut());
            unify(results, Meeting::Choice, schema);
            if let Some(subject) = &mut case.expr {
                tested.push(subject);
                unify(tested, Meeting::Comparison, schema);
            }
        }
        Expr::ScalarFunction(call) if CHOOSERS.contains(&call.name()) => {
            unify(call.args.iter_mut().collect(), Meeting::Choice, schema);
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

/// For a division of exact numbers that are not both integers.
fn widen_dividend(division: &mut BinaryExpr, schema: &DFSchema) {
    let (left, right) = (type_of(&division.left, schema), type_of(&division.right, schema));
    if let Some((whole @ ..=MOST_WHOLE_DIGITS_TO_WIDEN, ..DIVIDEND_DECIMALS)) = digits(&left)
        && (right.is_decimal() || right.is_integer() && left.is_decimal())
    {
        let precision = whole.max(0) as u8 + DIVIDEND_DECIMALS as u8;
        let dividend = std::mem::take(&mut *division.left);
        *division.left = cast(dividend, DataType::Decimal256(precision, DIVIDEND_DECIMALS));
    }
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
