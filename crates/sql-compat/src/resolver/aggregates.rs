//! Resolves aggregates and window functions.
//!
//! As in PostgreSQL, an average or a variance of exact numbers is computed from a count and sums.
//! A source can then compute those, whatever its own `avg` would round to.

use std::sync::Arc;

use arrow::datatypes::DataType;
use concord_error::error;
use concord_pg_functions::{Digits, Fold, Type, float_statistic};
use concord_udfs::to_datafusion;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::bool_and_or::bool_and_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan, SortExpr, lit};

use super::Equivalence;
use super::comparisons::typed_like;
use super::operands::{Operand, Scope, undefined_function};
use super::stand_ins::AGGREGATES;

/// The digits that DataFusion's `sum` adds to a decimal type.
const SUM_DIGITS: i16 = 10;

/// A call of an aggregate or a window function, with its `DISTINCT`, `FILTER` and window.
#[derive(Clone)]
struct Call(Expr);

impl Call {
    fn arguments(&mut self) -> &mut [Expr] {
        match &mut self.0 {
            Expr::AggregateFunction(call) => &mut call.params.args,
            Expr::WindowFunction(call) => &mut call.params.args,
            _ => &mut [],
        }
    }

    fn is_distinct(&self) -> bool {
        match &self.0 {
            Expr::AggregateFunction(call) => call.params.distinct,
            Expr::WindowFunction(call) => call.params.distinct,
            _ => false,
        }
    }

    /// The `ORDER BY` in its parentheses, or its `WITHIN GROUP`.
    fn order(&mut self) -> Option<&mut Vec<SortExpr>> {
        match &mut self.0 {
            Expr::AggregateFunction(call) => Some(&mut call.params.order_by),
            _ => None,
        }
    }

    /// The same call with other arguments.
    fn with(&self, arguments: Vec<Expr>) -> Expr {
        let mut call = self.0.clone();
        match &mut call {
            Expr::AggregateFunction(call) => call.params.args = arguments,
            Expr::WindowFunction(call) => call.params.args = arguments,
            _ => {}
        }
        call
    }

    /// Another aggregate over the same rows.
    fn aggregating(&self, function: Arc<AggregateUDF>, argument: Expr) -> Expr {
        let mut call = self.with(vec![argument]);
        match &mut call {
            Expr::AggregateFunction(call) => call.func = function,
            Expr::WindowFunction(call) => call.fun = function.into(),
            _ => {}
        }
        call
    }
}

impl Scope<'_> {
    pub(super) fn aggregate(&self, expr: Expr, name: &str) -> Result<Expr> {
        let mut call = Call(expr);
        let operands = self.operands(call.arguments().iter().cloned())?;
        if call.is_distinct()
            && name != "count"
            && operands.iter().any(|operand| operand.ty.needs_key_for_equality())
        {
            return Err(unsupported_distinct(name));
        }
        let resolved = match (name, &operands[..]) {
            ("count", [value]) if call.is_distinct() => {
                Some(call.with(vec![self.key(value.clone(), Equivalence::Equality)?]))
            }
            ("sum", [value]) => self.sum(&call, value)?.map(|sum| sum.expr),
            ("avg", [value]) => self.average(&call, value)?,
            ("min" | "max", [value]) if value.ty.is_float() => {
                let fold = if name == "min" { Fold::Min } else { Fold::Max };
                let value = self.convert_to(value.clone(), &value.ty, value.ty.data_type())?;
                Some(call.aggregating(fold.aggregate(), value.expr))
            }
            ("min" | "max", [value]) => {
                Some(self.extreme(value.clone(), |key| call.with(vec![key]))?)
            }
            ("variance", [value]) => self.spread(&call, value, "var_samp")?,
            ("stddev", [value]) => self.spread(&call, value, "stddev_samp")?,
            ("var_pop" | "var_samp" | "stddev_pop" | "stddev_samp", [value]) => {
                self.spread(&call, value, name)?
            }
            ("every", [value]) => Some(call.aggregating(bool_and_udaf(), value.expr.clone())),
            ("array_agg", [value]) => Some(self.collect(&call, value)?.expr),
            ("json_agg", [value]) => {
                self.try_call("json_agg of", &[self.collect(&call, value)?])?.map(|json| json.expr)
            }
            ("jsonb_agg", [value]) => {
                Some(self.call("to_jsonb", &[self.collect(&call, value)?])?.expr)
            }
            ("string_agg", [value, _]) => {
                if value.ty == Type::Bytea {
                    return Err(undefined_function(name, &operands));
                }
                let first = call.arguments()[0].clone();
                Some(sorted_if_distinct(call.clone(), first).0)
            }
            ("mode" | "percentile_disc" | "percentile_cont", [_, ..]) => {
                self.ordered_set(&call, name, &operands)?
            }
            ("row_number" | "rank" | "dense_rank" | "regr_count", _) => {
                Some(datafusion::logical_expr::cast(call.0.clone(), DataType::Int64))
            }
            ("ntile", _) => Some(datafusion::logical_expr::cast(call.0.clone(), DataType::Int32)),
            (
                "lag" | "lead" | "first_value" | "last_value" | "nth_value" | "any_value",
                [_, ..],
            ) => Some(self.pick(call.clone(), name)?),
            (_, [_, _]) => self.statistic(&call, name, &operands)?,
            _ => None,
        };
        match resolved {
            None if AGGREGATES.contains(&name) => Err(undefined_function(name, &operands)),
            resolved => Ok(resolved.unwrap_or(call.0)),
        }
    }

    /// A sum that cannot overflow unnoticed. That of `bigint`s is a `numeric`.
    fn sum(&self, call: &Call, value: &Operand) -> Result<Option<Operand>> {
        let (ty, data_type, is_checked) = match (&value.ty, Digits::from_arrow(&value.data_type)) {
            (Type::Int2 | Type::Int4, _) => (Type::Int8, DataType::Int64, false),
            (_, Some(digits @ Digits { whole, scale })) => {
                let (precision, is_checked) = match whole.max(0) + scale + SUM_DIGITS {
                    ..=38 => (None, false),
                    total @ ..=76 => (Some(total - SUM_DIGITS), false),
                    _ => (Some(76), true),
                };
                let wide =
                    precision.map(|precision| DataType::Decimal256(precision as u8, scale as i8));
                (Type::Numeric, wide.unwrap_or(digits.data_type()), is_checked)
            }
            (ty @ (Type::Float4 | Type::Float8 | Type::Interval), _) => {
                (ty.clone(), ty.data_type(), true)
            }
            _ => return Ok(None),
        };
        if call.is_distinct() && ty == Type::Float4 {
            return Err(unsupported_distinct("sum"));
        }
        let function =
            if is_checked && !call.is_distinct() { Fold::Sum.aggregate() } else { sum_udaf() };
        let value = self.convert_to(value.clone(), &ty, data_type)?;
        self.operand(call.aggregating(function, value.expr)).map(Some)
    }

    fn count(&self, call: &Call, value: &Operand) -> Result<Operand> {
        self.operand(call.aggregating(count_udaf(), value.expr.clone()))
    }

    fn average(&self, call: &Call, value: &Operand) -> Result<Option<Expr>> {
        let summed = if value.ty.is_float() {
            self.convert(value.clone(), &Type::Float8)?
        } else {
            value.clone()
        };
        let Some(mut sum) = self.sum(call, &summed)? else { return Ok(None) };
        if sum.ty.is_integer() {
            sum = self.convert(sum, &Type::Numeric)?;
        }
        Ok(Some(self.call("/", &[sum, self.count(call, value)?])?.expr))
    }

    /// A statistic such as `corr`, if the name is one and the operands are numbers.
    fn statistic(&self, call: &Call, name: &str, operands: &[Operand]) -> Result<Option<Expr>> {
        let are_numbers = operands.iter().all(|operand| operand.ty.coerces_to(&Type::Float8));
        let Some(function) = float_statistic(name).filter(|_| are_numbers) else { return Ok(None) };
        let floats =
            operands.iter().map(|operand| Ok(self.convert(operand.clone(), &Type::Float8)?.expr));
        let renamed = Call(call.aggregating(function, Expr::default()));
        Ok(Some(renamed.with(floats.collect::<Result<_>>()?)))
    }

    /// A variance or a standard deviation.
    fn spread(&self, call: &Call, value: &Operand, name: &str) -> Result<Option<Expr>> {
        if !value.ty.coerces_to(&Type::Numeric) {
            return self.statistic(call, name, std::slice::from_ref(value));
        }
        if call.is_distinct() {
            return Err(unsupported_distinct("a variance"));
        }
        let number = self.convert(value.clone(), &Type::Numeric)?;
        let square = self.call("*", &[number.clone(), number.clone()])?;
        let (Some(sum), Some(squares)) = (self.sum(call, &number)?, self.sum(call, &square)?)
        else {
            return Ok(None);
        };
        Ok(Some(self.call(&format!("{name} of"), &[self.count(call, value)?, sum, squares])?.expr))
    }

    /// The values as an array.
    fn collect(&self, call: &Call, value: &Operand) -> Result<Operand> {
        if value.ty.element().is_some() {
            let error = error!(Unsupported, "arrays cannot be gathered into an array");
            return Err(to_datafusion(error.with_hint("Cast them to text, or use to_jsonb.")));
        }
        let value = self.read(value.clone())?;
        let call = match value.ty.needs_key_for_order() {
            true => call.clone(),
            false => sorted_if_distinct(call.clone(), value.expr.clone()),
        };
        let array = self.operand(call.aggregating(array_agg_udaf(), value.expr))?;
        let ty = if value.ty == Type::Unknown { array.ty.clone() } else { value.ty.array() };
        self.operand(Operand { ty, ..array }.tagged())
    }

    /// An aggregate with `WITHIN GROUP`, whose first operand is what that orders.
    fn ordered_set(&self, call: &Call, name: &str, operands: &[Operand]) -> Result<Option<Expr>> {
        let mut unordered = call.clone();
        let Some(key) = unordered.order().and_then(Vec::pop) else { return Ok(None) };
        let mut arguments =
            vec![self.collect(&unordered, &operands[0])?, self.operand(lit(key.asc))?];
        arguments.extend_from_slice(&operands[1..]);
        let result = self.try_call(&format!("{name} of"), &arguments)?;
        result.map(|result| Some(result.expr)).ok_or_else(|| undefined_function(name, operands))
    }

    /// A function that gives its first argument from another row, or else its third.
    fn pick(&self, mut call: Call, name: &str) -> Result<Expr> {
        if call.arguments()[1..].iter().any(|argument| argument.any_column_refs()) {
            let error = error!(Unsupported, "{name} takes only constants after its first argument");
            return Err(to_datafusion(
                error.with_hint("For a default from a column, use coalesce."),
            ));
        }
        let is_unread = self.operand(call.arguments()[0].clone())?.is_unread();
        let sample = match call.arguments() {
            [value] | [value, _] if !is_unread => Some(self.operand(value.clone())?),
            arguments => self.choose_among(arguments.iter_mut().step_by(2).collect())?,
        };
        Ok(typed_like(call.0, sample))
    }
}

/// PostgreSQL finds distinct values by sorting, and queries rely on that order.
fn sorted_if_distinct(mut call: Call, value: Expr) -> Call {
    if call.is_distinct()
        && let Some(order) = call.order().filter(|order| order.is_empty())
    {
        order.push(value.sort(true, false));
    }
    call
}

fn unsupported_distinct(name: &str) -> datafusion::error::DataFusionError {
    let error = error!(Unsupported, "{name} does not take DISTINCT for this type");
    to_datafusion(error.with_hint("Use SELECT DISTINCT in a subquery."))
}

/// Whether a plan sums `real`s. With seven digits, such a sum shows the order of its rows.
pub fn depends_on_row_order(plan: &LogicalPlan) -> bool {
    let sums_reals = |node: &LogicalPlan| {
        let LogicalPlan::Aggregate(aggregate) = node else {
            return Ok(TreeNodeRecursion::Continue);
        };
        let mut results =
            aggregate.aggr_expr.iter().rev().zip(aggregate.schema.fields().iter().rev());
        let found = results.any(|(expr, field)| {
            matches!(expr.clone().unalias(), Expr::AggregateFunction(call) if call.func.name() == "sum")
                && *field.data_type() == DataType::Float32
        });
        Ok(if found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    matches!(plan.apply_with_subqueries(sums_reals), Ok(TreeNodeRecursion::Stop))
}
