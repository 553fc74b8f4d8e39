//! Brings unlike operands to one type, where DataFusion would choose one that loses values.
//!
//! | Operands | DataFusion's choice | Ours |
//! |---|---|---|
//! | A float, and a decimal or an integer | 15 decimals at most, or the float's width | `double precision` |
//! | A decimal and text | The decimal's scale | All the text's digits |
//! | A timestamp, and text or a date | Nanoseconds, which end in the year 2262 | Microseconds |
//! | `true` and MySQL's `BOOLEAN`, which is an integer | None | The integer |

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use datafusion::sql::sqlparser::ast::BinaryOperator;

/// What a text that is no constant is read as beside a decimal.
const WIDE_DECIMAL: DataType = DataType::Decimal256(76, 36);
/// A quotient has four decimals more than its dividend, and PostgreSQL gives at least sixteen.
const DIVIDEND_DECIMALS: i8 = 16;

/// `NOT` and a select list ask for a comparison's type before any rule has run, and no rule runs on
/// the filter of a file.
#[derive(Debug)]
pub struct Operands;

impl ExprPlanner for Operands {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Divide, Eq, Gt, GtEq, Lt, LtEq, NotEq, Spaceship};
        match expr.op {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship => {
                unify(&mut [&mut expr.left, &mut expr.right], schema);
            }
            Divide => {
                if let Some(wider) = dividend_type(&expr, schema) {
                    expr.left = cast(expr.left, wider);
                }
            }
            _ => {}
        }
        Ok(PlannerResult::Original(expr))
    }
}

/// For a division of exact numbers that are not both integers.
fn dividend_type(division: &RawBinaryExpr, schema: &DFSchema) -> Option<DataType> {
    let digits = |ty: &DataType| match *ty {
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Some((i16::from(precision) - i16::from(scale), scale))
        }
        _ => ty.is_integer().then_some((20, 0)),
    };
    let (left, right) =
        (division.left.get_type(schema).ok()?, division.right.get_type(schema).ok()?);
    let ((whole, scale), _) = digits(&left).zip(digits(&right))?;
    let precision = (whole + i16::from(DIVIDEND_DECIMALS)).clamp(1, 76) as u8;
    let is_short = scale < DIVIDEND_DECIMALS && !(left.is_integer() && right.is_integer());
    is_short.then_some(DataType::Decimal256(precision, DIVIDEND_DECIMALS))
}

/// For an expression whose operands, or whose results, must have one type.
pub fn unified(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    const CHOOSERS: [&str; 5] = ["coalesce", "nvl", "nullif", "greatest", "least"];
    let mut operands: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(both) if both.op.supports_propagation() => {
            vec![&mut both.left, &mut both.right]
        }
        Expr::Between(range) => vec![&mut range.expr, &mut range.low, &mut range.high],
        Expr::InList(list) => list.list.iter_mut().chain([&mut *list.expr]).collect(),
        Expr::Case(case) => {
            let results = case.when_then_expr.iter_mut().map(|(_, result)| &mut **result);
            results.chain(case.else_expr.as_deref_mut()).collect()
        }
        Expr::ScalarFunction(call) if CHOOSERS.contains(&call.name()) => {
            call.args.iter_mut().collect()
        }
        _ => Vec::new(),
    };
    let is_changed = unify(&mut operands, schema);
    Transformed::new_transformed(expr, is_changed)
}

/// Returns whether it changed any.
pub fn unify(operands: &mut [&mut Expr], schema: &DFSchema) -> bool {
    let types: Vec<_> =
        operands.iter().map(|own| own.get_type(schema).unwrap_or(DataType::Null)).collect();
    let has = |test: fn(&DataType) -> bool| types.iter().any(test);
    let is_exact = |ty: &DataType| ty.is_decimal() || ty.is_integer();
    let needs_doubles = has(DataType::is_floating) && has(DataType::is_decimal)
        || types.contains(&DataType::Float32) && has(DataType::is_integer);
    let (has_decimal, has_flag) = (has(DataType::is_decimal), types.contains(&DataType::Int16));
    let stamp = types.iter().find_map(|ty| match ty {
        DataType::Timestamp(unit, zone) if *unit != TimeUnit::Nanosecond => {
            Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => None,
    });
    let retyped = |operand: &Expr, ty: &DataType| match (operand, ty) {
        (Expr::Literal(ScalarValue::Boolean(flag), _), _) if has_flag => {
            Some(Expr::Literal(ScalarValue::Int16(flag.map(Into::into)), None))
        }
        _ if needs_doubles && (is_exact(ty) || *ty == DataType::Float32) => {
            Some(double(operand, ty))
        }
        (Expr::Literal(ScalarValue::Utf8(Some(text)), _), _) => {
            constant(text, stamp.as_ref(), has_decimal && !needs_doubles)
        }
        (_, DataType::Date32) => Some(cast(operand.clone(), stamp.clone()?)),
        _ => (ty.is_string() && has_decimal).then(|| cast(operand.clone(), WIDE_DECIMAL)),
    };
    let mut is_changed = false;
    for (operand, ty) in operands.iter_mut().zip(&types) {
        if let Some(new) = retyped(operand, ty) {
            (**operand, is_changed) = (new, true);
        }
    }
    is_changed
}

/// Arrow divides by a power of ten, which can miss the nearest double. Reading its text cannot.
fn double(number: &Expr, ty: &DataType) -> Expr {
    let number =
        if ty.is_decimal() { cast(number.clone(), DataType::Utf8) } else { number.clone() };
    cast(number, DataType::Float64)
}

/// A text in the type beside it. What does not fit is left to DataFusion.
fn constant(text: &str, stamp: Option<&DataType>, is_number: bool) -> Option<Expr> {
    let fraction = text.split_once('.').map_or("", |(_, rest)| rest);
    let decimals = fraction.bytes().take_while(u8::is_ascii_digit).count();
    let ty = match stamp {
        Some(stamp) => (decimals <= 6).then(|| stamp.clone())?,
        None if !is_number => return None,
        None if text.len() > 38 || text.contains(['e', 'E']) => WIDE_DECIMAL,
        None => DataType::Decimal128(text.len().max(1) as u8, decimals as i8),
    };
    Some(Expr::Literal(ScalarValue::from(text).cast_to(&ty).ok()?, None))
}
