//! Translates the expressions of plain SQL that mean the same on a source as they do here. What a
//! source can group and aggregate is in [`Abilities`].
//!
//! Left out on purpose: arithmetic (overflow and division differ), floats (NaN and -0 order
//! differently), the order of text, and anything on a column whose type is not enforced.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use concord_canon::{Kind, Value, calendar};
use concord_dialects::Dialect;
use concord_udfs::{Cells, column_type};
use datafusion::common::{DFSchemaRef, ScalarValue};
use datafusion::logical_expr::expr::{AggregateFunction, InList};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator};

use crate::{Abilities, Extreme, Output};

/// Lists of text become chains of `OR`, which servers parse only so deep.
const MAX_LIST_ITEMS: usize = 200;

pub struct Terms {
    pub schema: DFSchemaRef,
    /// One for each field of `schema`.
    pub inputs: Vec<Output>,
    pub dialect: Arc<dyn Dialect>,
    pub may_hash: bool,
}

impl Terms {
    /// A value to select.
    pub fn output(&self, expr: &Expr) -> Option<Output> {
        match expr {
            Expr::Alias(alias) => self.output(&alias.expr),
            Expr::Column(column) => {
                self.inputs.get(self.schema.maybe_index_of_column(column)?).cloned()
            }
            Expr::ScalarFunction(call) => self.function(call),
            _ => None,
        }
    }

    /// A value whose type is enforced, seen through casts that lose nothing.
    pub(super) fn term(&self, expr: &Expr) -> Option<Output> {
        match expr {
            Expr::Alias(alias) => self.term(&alias.expr),
            Expr::Cast(Cast { expr, field }) => {
                widens(&expr.get_type(&self.schema).ok()?, field.data_type())
                    .then(|| self.term(expr))?
            }
            _ => self.output(expr).filter(|output| !output.column.ty.loose),
        }
    }

    /// A condition that can stand beside `AND`.
    pub fn condition(&self, expr: &Expr) -> Option<String> {
        let operand = |expr| Some(self.output(expr)?.operand(&*self.dialect));
        Some(match expr {
            Expr::Alias(alias) => self.condition(&alias.expr)?,
            Expr::Not(inner) => format!("NOT ({})", self.condition(inner)?),
            Expr::IsNull(inner) => format!("{} IS NULL", operand(inner)?),
            Expr::IsNotNull(inner) => format!("{} IS NOT NULL", operand(inner)?),
            Expr::Column(_) => {
                self.compare(expr, Operator::Eq, &ScalarValue::Boolean(Some(true)))?
            }
            Expr::InList(InList { expr, list, negated }) if list.len() <= MAX_LIST_ITEMS => {
                let equal = |item: &Expr| self.compare(expr, Operator::Eq, item.as_literal()?);
                let any = list
                    .iter()
                    .map(equal)
                    .collect::<Option<Vec<_>>>()
                    .filter(|any| !any.is_empty())?;
                format!("{}({})", if *negated { "NOT " } else { "" }, any.join(" OR "))
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (op, &**left, &**right) {
                (Operator::And | Operator::Or, ..) => {
                    format!("({} {op} {})", self.condition(left)?, self.condition(right)?)
                }
                (_, _, Expr::Literal(constant, _)) => self.compare(left, *op, constant)?,
                (_, Expr::Literal(constant, _), _) => self.compare(right, op.swap()?, constant)?,
                _ => {
                    let sides = [self.term(left)?, self.term(right)?];
                    let [left, right] = sides.each_ref().map(|side| side.operand(&*self.dialect));
                    let numeric = sides.iter().all(|side| side.column.ty.kind.is_exact_number());
                    numeric.then_some(format!("{left} {} {right}", comparison(*op)?))?
                }
            },
            _ => return None,
        })
    }

    fn compare(&self, expr: &Expr, op: Operator, constant: &ScalarValue) -> Option<String> {
        let (term, sign) = (self.term(expr)?, comparison(op)?);
        let (ty, operand) = (&term.column.ty, term.operand(&*self.dialect));
        let constant_type = column_type(&Field::new("", constant.data_type(), true));
        let cells = Cells::new(&constant.to_array().ok()?).ok()?;
        let value = cells.value(0, &constant_type);
        let is_equality = matches!(op, Operator::Eq | Operator::NotEq);
        match (ty.kind, &value) {
            (Kind::Text { padded, .. }, Value::Text(text)) if is_equality => {
                // Engines differ on whether padding counts, and Oracle has no empty text.
                let is_plain =
                    !(padded && text.ends_with(' ') || ty.empty_is_null && text.is_empty());
                self.dialect.exact_text(&operand, ty).filter(|_| is_plain)?;
                let holds = self.dialect.holds(&term.sql, &value, ty)?;
                return Some(format!("{}({holds})", if op == Operator::Eq { "" } else { "NOT " }));
            }
            (Kind::Boolean, Value::Boolean(_)) if is_equality => {}
            (Kind::Date, Value::Date(_)) => {}
            (kind, Value::Number(number)) if kind.is_exact_number() && number.len() < 38 => {}
            // A constant with more digits than the column would be rounded. SQL Server's `datetime`
            // cannot hold every millisecond, so whole seconds are all that is safe below six digits.
            (
                Kind::Timestamp { digits: Some(digits), zoned },
                Value::Timestamp { nanos, zoned: other },
            ) if zoned == *other && nanos % calendar::tick(if digits < 6 { 0 } else { 6 }) == 0 => {
            }
            _ => return None,
        }
        // The constant need not fit the column, so it does not take the column's type.
        let literal_type = if ty.kind.is_exact_number() { &constant_type } else { ty };
        Some(format!("{operand} {sign} {}", self.dialect.literal(&value, literal_type)?))
    }

    pub(super) fn abilities(&self) -> Abilities<'_> {
        Abilities::new(&*self.dialect, self.may_hash)
    }

    pub fn group(&self, expr: &Expr) -> Option<Output> {
        let grouping = self.abilities().group(&self.term(expr)?)?;
        grouping.is_exact.then_some(grouping.key)
    }

    pub fn aggregate(&self, expr: &Expr) -> Option<Output> {
        let AggregateFunction { func, params } = match expr {
            Expr::Alias(alias) => return self.aggregate(&alias.expr),
            Expr::AggregateFunction(call) if call.params.filter.is_none() => call,
            _ => return None,
        };
        let can = self.abilities();
        match (func.name(), params.distinct, &params.args[..]) {
            ("count", false, [Expr::Literal(constant, _)]) if !constant.is_null() => {
                Some(can.count_rows())
            }
            ("count", false, [value]) => {
                let operand = self.output(value)?.operand(can.dialect);
                Some(can.count_where(&format!("{operand} IS NOT NULL")))
            }
            ("count", true, [value]) => {
                Some(can.count_distinct(&self.group(value)?.operand(can.dialect)))
            }
            ("sum", false, [value]) => can.sum(&self.term(value)?)?.exact(),
            ("min", false, [value]) => can.extreme(Extreme::Min, &self.term(value)?)?.exact(),
            ("max", false, [value]) => can.extreme(Extreme::Max, &self.term(value)?)?.exact(),
            (concord_udfs::CHECKSUM, false, values) => self.checksum(values),
            _ => None,
        }
    }
}

fn comparison(op: Operator) -> Option<&'static str> {
    Some(match op {
        Operator::Eq => "=",
        Operator::NotEq => "<>",
        Operator::Lt => "<",
        Operator::LtEq => "<=",
        Operator::Gt => ">",
        Operator::GtEq => ">=",
        _ => return None,
    })
}

fn widens(from: &DataType, to: &DataType) -> bool {
    // The digits before and after the point.
    let digits = |data_type: &DataType| match *data_type {
        DataType::Int16 => Some((5, 0)),
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 => Some((19, 0)),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Some((i16::from(precision) - i16::from(scale), scale))
        }
        _ => None,
    };
    match (digits(from), digits(to)) {
        (Some(_), Some(_)) if from.is_decimal() && to.is_integer() => false,
        (Some(from), Some(to)) => from.0 <= to.0 && from.1 <= to.1,
        _ => from.is_string() && to.is_string(),
    }
}
