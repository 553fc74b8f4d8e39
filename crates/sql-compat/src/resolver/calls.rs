//! Resolves a marked expression: a call, a cast, or a construct that compares or chooses.

use arrow::datatypes::{DataType, FieldRef};
use concord_error::error;
use concord_pg_functions::{Bound, CastTarget, Type, can_cast, is_strftime, text};
use concord_udfs::to_datafusion;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::expr::{ScalarFunction, Unnest};
use datafusion::logical_expr::{Cast, Expr, Operator, TryCast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::comparisons::{refuse_unknown_order, typed_like};
use super::operands::{Operand, Scope, undefined_function};
use super::stand_ins::is_stand_in;
use super::type_names::cast_target;
use super::{OPERAND, Usage, settle_columns};

/// The functions that give a row for each value, and the function that gives those as an array.
pub const SET_RETURNING: [(&str, &str); 9] = [
    ("generate_series", "generate_series"),
    ("json_array_elements", "json_array_elements"),
    ("json_array_elements_text", "json_array_elements_text"),
    ("json_object_keys", "json_object_keys"),
    ("jsonb_array_elements", "jsonb_array_elements"),
    ("jsonb_array_elements_text", "jsonb_array_elements_text"),
    ("jsonb_object_keys", "jsonb_object_keys"),
    ("regexp_split_to_table", "regexp_split_to_array"),
    ("string_to_table", "string_to_array"),
];

/// The functions that tell when the statement began, and the type in which each does.
pub const CLOCKS: [(&str, Type); 7] = [
    ("now", Type::Timestamptz),
    ("current_timestamp", Type::Timestamptz),
    ("statement_timestamp", Type::Timestamptz),
    ("transaction_timestamp", Type::Timestamptz),
    ("localtimestamp", Type::Timestamp),
    ("current_date", Type::Date),
    ("localtime", Type::Time),
];

impl Scope<'_> {
    /// `name` is the function's, as it was written.
    pub fn resolve_marked(&self, expr: Expr, name: &str) -> Result<Expr> {
        if name == OPERAND {
            return Ok(self.read(self.operand(expr)?)?.expr);
        }
        match expr {
            // DataFusion names a call that it knows by another name.
            Expr::Alias(alias) if name != "count" => self.resolve_marked(*alias.expr, name),
            Expr::ScalarFunction(call) => self.function(call, name),
            Expr::AggregateFunction(_) | Expr::WindowFunction(_) => self.aggregate(expr, name),
            Expr::Cast(Cast { expr, field }) => self.written_cast(*expr, &field, false),
            Expr::TryCast(TryCast { expr, field }) => self.written_cast(*expr, &field, true),
            Expr::BinaryExpr(test) => self.compare(*test.left, test.op, *test.right),
            Expr::Between(range) => self.between(range),
            Expr::InList(test) => self.in_list(test),
            Expr::Case(case) => self.case(case),
            Expr::Like(like) => self.like(like),
            Expr::Unnest(rows) => Ok(unnest(self.operand(Expr::clone(&rows.expr))?, rows)),
            Expr::ScalarSubquery(mut query) => {
                query.subquery = settle_columns(self.resolver, &query.subquery)?.into();
                Ok(Expr::ScalarSubquery(query))
            }
            other => Ok(other),
        }
    }

    fn written_cast(&self, expr: Expr, field: &FieldRef, is_try: bool) -> Result<Expr> {
        let operand = self.operand(expr)?;
        let target = CastTarget { is_try, ..cast_target(field, &operand) };
        let is_row = matches!(&operand.expr, Expr::ScalarFunction(call) if ["struct", "make_array"].contains(&call.name()));
        if is_row && target.ty == Type::Text {
            return Err(to_datafusion(error!(
                Unsupported,
                "a row or an array of arrays cannot be cast to text"
            )));
        }
        if !can_cast(&operand.ty, &target.ty) {
            if !arrow::compute::can_cast_types(&operand.data_type, &target.data_type)
                || target.ty.is_textual() && operand.ty != Type::Other
            {
                return Ok(self.cast(operand, target)?.expr);
            }
            let expr = Box::new(operand.expr);
            return Ok(match is_try {
                true => Expr::TryCast(TryCast::new(expr, target.data_type)),
                false => Expr::Cast(Cast::new(expr, target.data_type)),
            });
        }
        let converted = self.cast(operand, target)?;
        // As a bare constant, it would be typed anew.
        if converted.expr.as_literal().is_some() && matches!(converted.ty, Type::Text | Type::Int8)
        {
            let same = CastTarget::new(converted.ty.clone(), converted.data_type.clone());
            return Ok(self
                .bind(Bound::cast(converted.ty.clone(), same, self.resolver.zone), vec![converted])
                .expr);
        }
        Ok(converted.expr)
    }

    fn function(&self, mut call: ScalarFunction, name: &str) -> Result<Expr> {
        let name = if name == "trim" { "btrim" } else { name };
        let mut operands = self.operands(call.args.iter().cloned())?;
        if let (Some((_, ty)), []) =
            (CLOCKS.iter().find(|(clock, _)| *clock == name), &operands[..])
        {
            return Ok(self.convert(self.now(), ty)?.expr);
        }
        match (name, &operands[..]) {
            ("coalesce" | "nvl" | "ifnull", _) => {
                let sample = self.choose_among(call.args.iter_mut().collect())?;
                return Ok(typed_like(Expr::ScalarFunction(call), sample));
            }
            ("greatest" | "least", [first, ..]) => {
                refuse_unknown_order(&first.ty)?;
                operands = self.unify(operands, Usage::Choice)?;
                call.args = operands.iter().map(|operand| operand.expr.clone()).collect();
            }
            // DataFusion's would read the bytes as text.
            ("overlay", [Operand { ty: Type::Bytea, .. }, ..]) => {
                return Err(undefined_function(name, &operands));
            }
            ("nullif", [value, other]) => return self.null_if(value.clone(), other.clone()),
            ("pg_typeof", [Operand { ty: Type::Unknown, .. }]) => return Ok(lit("unknown")),
            ("age", [_]) => operands.insert(0, self.convert(self.now(), &Type::Date)?),
            ("octet_length", [text]) => operands = vec![self.padded(text.clone())?],
            // `= ANY` of a parameter that a driver sent as an array of text.
            (_, [value, array])
                if name.contains(' ')
                    && array.ty == Type::Text.array()
                    && !value.ty.coerces_to(&Type::Text) =>
            {
                operands[1] = self.convert(array.clone(), &value.ty.clone().array())?;
            }
            _ => {}
        }
        let rows = SET_RETURNING.iter().find(|(rows, _)| *rows == name);
        if !is_in_datafusion_notation(name, &operands)
            && let Some(result) = self.try_call(rows.map_or(name, |(_, array)| array), &operands)?
        {
            return Ok(match rows {
                Some(_) => unnest(result.clone(), Unnest::new(result.expr)),
                None => result.expr,
            });
        }
        if is_stand_in(&call.func) {
            return Err(undefined_function(name, &operands));
        }
        if call.name().starts_with("array_") {
            for (argument, operand) in call.args.iter_mut().zip(operands) {
                if operand.is_unread() {
                    *argument = self.read(operand)?.expr;
                }
            }
        }
        Ok(Expr::ScalarFunction(call))
    }
}

/// The rows of an array, with the type of its elements.
fn unnest(array: Operand, rows: Unnest) -> Expr {
    match (array.ty.element(), &array.data_type) {
        (Some(element), DataType::List(item)) => {
            let data_type = item.data_type().clone();
            Operand { expr: Expr::Unnest(rows), ty: element.clone(), data_type }.tagged()
        }
        _ => Expr::Unnest(rows),
    }
}

/// Whether a call has a constant that means something only to DataFusion's function of its name.
fn is_in_datafusion_notation(name: &str, operands: &[Operand]) -> bool {
    match (name, operands) {
        ("to_date" | "to_timestamp", [_, template]) => {
            template.quoted_text().is_some_and(is_strftime)
        }
        ("to_timestamp", [moment]) => {
            moment.quoted_text().is_some_and(|text| text::digits_in(text).is_none())
        }
        ("date_bin", [stride, ..]) => {
            matches!(stride.expr.as_literal(), Some(ScalarValue::IntervalMonthDayNano(Some(stride))) if stride.months != 0)
        }
        _ => false,
    }
}

/// Refuses an operator that PostgreSQL lacks for these operands, unless DataFusion has it.
pub fn refuse_unless_datafusion_has(op: &BinaryOperator, operands: &[Operand; 2]) -> Result<()> {
    let operator = match op {
        BinaryOperator::Plus => Operator::Plus,
        BinaryOperator::Minus => Operator::Minus,
        BinaryOperator::Multiply => Operator::Multiply,
        BinaryOperator::Divide => Operator::Divide,
        BinaryOperator::Modulo => Operator::Modulo,
        BinaryOperator::StringConcat => Operator::StringConcat,
        BinaryOperator::PGLikeMatch | BinaryOperator::PGNotLikeMatch => Operator::LikeMatch,
        BinaryOperator::PGILikeMatch | BinaryOperator::PGNotILikeMatch => Operator::ILikeMatch,
        _ if operands.iter().any(|operand| operand.ty == Type::Other) => return Ok(()),
        _ => return Err(undefined_function(&op.to_string(), operands)),
    };
    let [left, right] = operands;
    let is_nested = left.ty == Type::Other || right.ty == Type::Other;
    match BinaryTypeCoercer::new(&left.data_type, &operator, &right.data_type).get_result_type() {
        Err(_) if !is_nested => Err(undefined_function(&op.to_string(), operands)),
        _ => Ok(()),
    }
}
