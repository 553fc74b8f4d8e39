//! Makes the rewrites that change an expression's type.
//!
//! They cannot wait for the analyzer: what is planned above an expression keeps the type that it
//! saw at the time.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, cast};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};

use crate::coercion::{Usage, digits, type_of, unify};

/// A made-up operator that marks `CASE` and the like. DataFusion asks a planner about operators,
/// but not about `CASE` or a call.
const CHOICE_OPERATOR: &str = "#choice";
/// The functions whose result is one of their arguments.
const CHOICE_FUNCTIONS: [&str; 5] = ["coalesce", "nvl", "nullif", "greatest", "least"];
/// The decimals that a dividend is widened to. A quotient has four more: twelve are enough to show
/// one row in 10^12, and a product of several quotients still fits in 76 digits.
const DIVIDEND_DECIMALS: i8 = 8;
const MAX_WHOLE_DIGITS_TO_WIDEN: i16 = 50;

/// Marks an expression whose result is one of several operands.
pub fn mark_choice(expr: &mut ast::Expr) {
    let is_choice = match &*expr {
        ast::Expr::Function(call) => {
            CHOICE_FUNCTIONS.contains(&call.name.to_string().to_lowercase().as_str())
        }
        other => matches!(other, ast::Expr::Case { .. }),
    };
    if is_choice {
        let null = || ast::Expr::value(ast::Value::Null);
        let left = std::mem::replace(expr, null());
        let op = BinaryOperator::Custom(CHOICE_OPERATOR.into());
        *expr = ast::Expr::BinaryOp { left: left.into(), op, right: null().into() };
    }
}

/// Settles the types of marked choices, of divisions, and of comparisons with `true` or `false`.
#[derive(Debug)]
pub struct ResultTypePlanner;

impl ExprPlanner for ResultTypePlanner {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Custom, Divide, Eq, Gt, GtEq, Lt, LtEq, NotEq, Spaceship};
        let is_boolean =
            |operand: &Expr| matches!(operand, Expr::Literal(ScalarValue::Boolean(_), _));
        match &expr.op {
            Custom(name) if name == CHOICE_OPERATOR => {
                unify(choices(&mut expr.left), Usage::Choice, schema);
                return Ok(PlannerResult::Planned(expr.left));
            }
            Divide => widen_dividend(&mut expr, schema),
            // Without this, the comparison would have no type at all.
            Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship
                if is_boolean(&expr.left) || is_boolean(&expr.right) =>
            {
                unify(vec![&mut expr.left, &mut expr.right], Usage::Comparison, schema);
            }
            _ => {}
        }
        Ok(PlannerResult::Original(expr))
    }
}

/// The operands of which one becomes the result.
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

/// Gives the dividend more decimals, in a division of exact numbers that are not both integers.
fn widen_dividend(division: &mut RawBinaryExpr, schema: &DFSchema) {
    let (left, right) = (type_of(&division.left, schema), type_of(&division.right, schema));
    if let Some((whole @ ..=MAX_WHOLE_DIGITS_TO_WIDEN, ..DIVIDEND_DECIMALS)) = digits(&left)
        && (right.is_decimal() || right.is_integer() && left.is_decimal())
    {
        let precision = whole.max(0) as u8 + DIVIDEND_DECIMALS as u8;
        let dividend = std::mem::take(&mut division.left);
        division.left = cast(dividend, DataType::Decimal256(precision, DIVIDEND_DECIMALS));
    }
}
