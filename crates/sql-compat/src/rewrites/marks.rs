//! Marks the expressions that the resolver must see, and spells special syntax as calls.
//!
//! This is the last rewrite before planning. It decides no meaning: that takes types.

use std::ops::ControlFlow;

use concord_error::{Error, Result, error};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    NamedWindowExpr, Query, Select, SelectItem, SetExpr, TableFactor, TrimWhereField,
    UnaryOperator, Value, VisitMut, VisitorMut, WindowFrameBound, WindowSpec, WindowType,
};

use super::labels;
use crate::literal::Literal;
use crate::names::{name_parts, normalize};
use crate::pg_type;
use crate::resolver::{MARK, OPERAND};
use crate::tree::{call, cast, string_constant};

/// The parameters of `make_interval`, which is mostly called with their names.
const INTERVAL_FIELDS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];

/// Marks a statement or an expression.
pub fn mark(tree: &mut impl VisitMut) -> Result<()> {
    tree.visit(&mut Marker).break_value().map_or(Ok(()), Err)
}

struct Marker;

impl VisitorMut for Marker {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        labels::name_inner_columns(query);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        mark_values(&mut query.body);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                mark_number(expr);
            }
        }
        for window in &mut select.named_window {
            if let NamedWindowExpr::WindowSpec(window) = &mut window.1 {
                unmark_frame(window);
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        // A check reads an interval among its options as it is written.
        if let TableFactor::Table { args: Some(call), .. } = table {
            let options = call
                .args
                .iter_mut()
                .filter(|argument| !matches!(argument, FunctionArg::Unnamed(_)));
            options.filter_map(argument_value).for_each(unmark_interval);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Err(error) = respell(expr) {
            return ControlFlow::Break(error);
        }
        let name = match &*expr {
            Expr::Function(function) => name_parts(&function.name).join("."),
            Expr::Extract { .. } => "extract".into(),
            Expr::Substring { .. } => "substring".into(),
            Expr::Position { .. } => "strpos".into(),
            Expr::Overlay { .. } => "overlay".into(),
            Expr::Ceil { .. } => "ceil".into(),
            Expr::Floor { .. } => "floor".into(),
            Expr::Trim { trim_where: Some(TrimWhereField::Leading), .. } => "ltrim".into(),
            Expr::Trim { trim_where: Some(TrimWhereField::Trailing), .. } => "rtrim".into(),
            Expr::Trim { .. } => "btrim".into(),
            Expr::Cast { .. } | Expr::TypedString(_) | Expr::Case { .. } | Expr::Subquery(_) => {
                String::new()
            }
            Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..) | Expr::Between { .. } => {
                String::new()
            }
            Expr::InList { .. } | Expr::Like { .. } | Expr::ILike { .. } => String::new(),
            _ => return ControlFlow::Continue(()),
        };
        wrap(expr, &name);
        ControlFlow::Continue(())
    }
}

fn wrap(expr: &mut Expr, name: &str) {
    let left = Box::new(take(expr));
    let right = Box::new(Literal::Text(name.into()).to_expr());
    *expr = Expr::BinaryOp { left, op: BinaryOperator::Custom(MARK.into()), right };
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

fn is_number(expr: &Expr) -> bool {
    match expr {
        Expr::Value(value) => matches!(value.value, Value::Number(..)),
        Expr::Nested(expr) | Expr::UnaryOp { expr, .. } => is_number(expr),
        _ => false,
    }
}

/// Marks a number that becomes a column, so that it gets PostgreSQL's type.
fn mark_number(expr: &mut Expr) {
    if is_number(expr) {
        wrap(expr, OPERAND);
    }
}

fn mark_values(body: &mut SetExpr) {
    match body {
        SetExpr::Values(values) => {
            cast_constants_alike(values);

            values.rows.iter_mut().flat_map(|row| row.iter_mut()).for_each(mark_number)
        }
        SetExpr::SetOperation { left, right, .. } => {
            mark_values(left);
            mark_values(right);
        }
        _ => {}
    }
}

/// Casts the constants in a column to the type that another of its rows is cast to, if that is a
/// UUID or JSON. DataFusion refuses rows that differ in such a type.
fn cast_constants_alike(values: &mut ast::Values) {
    use ast::DataType::{JSON, JSONB, Uuid};
    let tagged_cast = |cell: &Expr| match cell {
        Expr::BinaryOp { left, .. } => {
            matches!(**left, Expr::Cast { data_type: Uuid | JSON | JSONB, .. })
                .then(|| Expr::clone(left))
        }
        _ => None,
    };
    for position in 0..values.rows.first().map_or(0, |row| row.len()) {
        let Some(model) = values.rows.iter().find_map(|row| tagged_cast(row.get(position)?)) else {
            continue;
        };
        let cells = values.rows.iter_mut().filter_map(|row| row.get_mut(position));
        for cell in cells.filter(|cell| matches!(cell, Expr::Value(_))) {
            let constant = std::mem::replace(cell, model.clone());
            if let Expr::Cast { expr, .. } = cell {
                **expr = constant;
            }
            wrap(cell, "");
        }
    }
}

/// Spells the syntax that DataFusion lacks, or plans with no word to the resolver, as a call.
fn respell(expr: &mut Expr) -> Result<()> {
    let is_subquery = |right: &Expr| matches!(right, Expr::BinaryOp { left, .. } if matches!(**left, Expr::Subquery(_)));
    *expr = match expr {
        Expr::AtTimeZone { timestamp, time_zone } => {
            call("timezone", [take(time_zone), take(timestamp)])
        }
        Expr::BinaryOp { left, op: BinaryOperator::PGExp | BinaryOperator::BitwiseXor, right } => {
            call("power", [take(left), take(right)])
        }
        Expr::UnaryOp { op, expr: operand } => {
            let name = match op {
                UnaryOperator::Minus
                    if matches!(**operand, Expr::Value(_)) && is_number(operand) =>
                {
                    return Ok(());
                }
                UnaryOperator::Minus => "-",
                UnaryOperator::BitwiseNot => "~",
                UnaryOperator::PGAbs => "abs",
                UnaryOperator::PGSquareRoot => "sqrt",
                UnaryOperator::PGCubeRoot => "cbrt",
                _ => return Ok(()),
            };
            call(name, [take(operand)])
        }
        // DataFusion looks for a bare subquery here.
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } if is_subquery(right) => {
            if let Expr::BinaryOp { left: subquery, .. } = take(right) {
                *right = subquery;
            }
            return Ok(());
        }
        Expr::AnyOp { left, compare_op, right, .. } => {
            call(&format!("{compare_op} any"), [take(left), take(right)])
        }
        Expr::AllOp { left, compare_op, right } => {
            call(&format!("{compare_op} all"), [take(left), take(right)])
        }
        Expr::Collate { expr, collation }
            if matches!(name_parts(collation).concat().as_str(), "C" | "POSIX") =>
        {
            Expr::Nested(Box::new(take(expr)))
        }
        Expr::Interval(interval) => match interval_text(interval)? {
            Some(text) => {
                cast(Literal::Text(text).to_expr(), &pg_type::arrow_type(pg_type::INTERVAL))
            }
            None => return Ok(()),
        },
        Expr::Function(function) => {
            respell_call(function);
            return Ok(());
        }
        _ => return Ok(()),
    };
    Ok(())
}

/// The text of `INTERVAL '1 day'` or `INTERVAL '1' DAY`.
fn interval_text(interval: &ast::Interval) -> Result<Option<String>> {
    let Some(text) = string_constant(&interval.value) else { return Ok(None) };
    match (&interval.leading_field, &interval.last_field, interval.leading_precision) {
        (None, ..) => Ok(Some(text.into())),
        (Some(unit), None, None) if text.parse::<i64>().is_ok() => {
            Ok(Some(format!("{text} {unit}")))
        }
        _ => Err(error!(Unsupported, "{interval} is not supported")
            .with_hint("Write the units in the string, as in INTERVAL '1 day 2.5 hours'.")),
    }
}

fn respell_call(function: &mut ast::Function) {
    if let Some(WindowType::WindowSpec(window)) = &mut function.over {
        unmark_frame(window);
    }
    let FunctionArguments::List(list) = &mut function.args else { return };
    match name_parts(&function.name).concat().as_str() {
        "unnest" => {
            list.args.iter_mut().filter_map(argument_value).for_each(|array| wrap(array, OPERAND))
        }
        "make_interval" => {
            let mut counts = INTERVAL_FIELDS.map(|_| Literal::Number("0".into()).to_expr());
            for (position, argument) in list.args.iter().enumerate() {
                let position = match argument {
                    FunctionArg::Named { name, .. }
                    | FunctionArg::ExprNamed { name: Expr::Identifier(name), .. } => {
                        field_position(name)
                    }
                    _ => Some(position),
                };
                match (
                    position.and_then(|position| counts.get_mut(position)),
                    argument_value(&mut argument.clone()),
                ) {
                    (Some(count), Some(value)) => *count = take(value),
                    _ => return,
                }
            }
            list.args =
                counts.map(|count| FunctionArg::Unnamed(FunctionArgExpr::Expr(count))).into();
        }
        _ => {}
    }
}

fn field_position(name: &Ident) -> Option<usize> {
    INTERVAL_FIELDS.iter().position(|field| *field == normalize(name))
}

fn argument_value(argument: &mut FunctionArg) -> Option<&mut Expr> {
    let (FunctionArg::Unnamed(value)
    | FunctionArg::Named { arg: value, .. }
    | FunctionArg::ExprNamed { arg: value, .. }) = argument;
    if let FunctionArgExpr::Expr(value) = value { Some(value) } else { None }
}

/// DataFusion reads the bounds of a window's frame as they are written.
fn unmark_frame(window: &mut WindowSpec) {
    let Some(frame) = &mut window.window_frame else { return };
    for bound in [&mut frame.start_bound].into_iter().chain(&mut frame.end_bound) {
        if let WindowFrameBound::Preceding(Some(offset))
        | WindowFrameBound::Following(Some(offset)) = bound
        {
            unmark_interval(offset);
        }
    }
}

/// Spells a marked constant interval as it was written.
fn unmark_interval(expr: &mut Expr) {
    if let Expr::BinaryOp { left, .. } = expr
        && let Expr::Cast { expr: text, data_type: ast::DataType::Interval { .. }, .. } =
            &mut **left
        && string_constant(text).is_some()
    {
        *expr = Expr::Interval(ast::Interval {
            value: Box::new(take(text)),
            leading_field: None,
            leading_precision: None,
            last_field: None,
            fractional_seconds_precision: None,
        });
    }
}
