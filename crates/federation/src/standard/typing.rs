//! The rewrites that decide an expression's type. They are made as it is planned, since what is
//! planned above it keeps the type that it sees then.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, cast};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};

use super::operands::{Meeting, digits, type_of, unify};

/// A planner is asked about operators, but not about `CASE` or a call. So these are given one.
const CHOICE: &str = "#choice";
const CHOOSERS: [&str; 5] = ["coalesce", "nvl", "nullif", "greatest", "least"];
/// A quotient has four decimals more than its dividend. With twelve, one row in 10^12 is not none,
/// and a product of several quotients still fits in 76 digits.
const DIVIDEND_DECIMALS: i8 = 8;
const MOST_WHOLE_DIGITS_TO_WIDEN: i16 = 50;

/// Marks an expression whose result is one of several operands.
pub fn mark_choice(expr: &mut ast::Expr) {
    let is_choice = match &*expr {
        ast::Expr::Function(call) => {
            CHOOSERS.contains(&call.name.to_string().to_lowercase().as_str())
        }
        other => matches!(other, ast::Expr::Case { .. }),
    };
    if is_choice {
        let null = || ast::Expr::value(ast::Value::Null);
        let (left, op) = (std::mem::replace(expr, null()), BinaryOperator::Custom(CHOICE.into()));
        *expr = ast::Expr::BinaryOp { left: left.into(), op, right: null().into() };
    }
}

#[derive(Debug)]
pub struct Typing;

impl ExprPlanner for Typing {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Custom, Divide, Eq, Gt, GtEq, Lt, LtEq, NotEq, Spaceship};
        let is_flag = |operand: &Expr| matches!(operand, Expr::Literal(ScalarValue::Boolean(_), _));
        match &expr.op {
            Custom(name) if name == CHOICE => {
                unify(choices(&mut expr.left), Meeting::Choice, schema);
                return Ok(PlannerResult::Planned(expr.left));
            }
            Divide => widen_dividend(&mut expr, schema),
            // Without this, the comparison would have no type at all.
            Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship
                if is_flag(&expr.left) || is_flag(&expr.right) =>
            {
                unify(vec![&mut expr.left, &mut expr.right], Meeting::Comparison, schema);
            }
            _ => {}
        }
        Ok(PlannerResult::Original(expr))
    }
}

fn choices(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::Case(case) => {
            let results = case.when_then_expr.iter_mut().map(|(_, result)| &mut **result);
            results.chain(case.else_expr.as_deref_mut()).collect()
        }
        Expr::ScalarFunction(call) => call.args.iter_mut().collect(),
        Expr::Alias(named) => choices(&mut named.expr),
        _ => Vec::new(),
    }
}

/// For a division of exact numbers that are not both integers.
fn widen_dividend(division: &mut RawBinaryExpr, schema: &DFSchema) {
    let (left, right) = (type_of(&division.left, schema), type_of(&division.right, schema));
    if let Some((whole @ ..=MOST_WHOLE_DIGITS_TO_WIDEN, ..DIVIDEND_DECIMALS)) = digits(&left)
        && (right.is_decimal() || right.is_integer() && left.is_decimal())
    {
        let precision = whole.max(0) as u8 + DIVIDEND_DECIMALS as u8;
        let dividend = std::mem::take(&mut division.left);
        division.left = cast(dividend, DataType::Decimal256(precision, DIVIDEND_DECIMALS));
    }
}
