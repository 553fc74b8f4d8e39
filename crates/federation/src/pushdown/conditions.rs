//! Translates conditions. Each is true, false and NULL on the source just where it is here.

use concord_dialects::expressions::LIKE_ESCAPE;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Like, Operator};

use super::terms::Terms;
use crate::remote::{Comparison, Constant};

impl Terms<'_> {
    /// A condition that can stand beside `AND`.
    pub fn condition(&self, expr: &Expr) -> Option<String> {
        match expr {
            Expr::Alias(alias) => self.condition(&alias.expr),
            Expr::Literal(ScalarValue::Boolean(Some(flag)), _) => {
                Some(format!("1 = {}", u8::from(*flag)))
            }
            Expr::Literal(constant, _) => constant.is_null().then(|| "1 = NULL".into()),
            Expr::Column(_) | Expr::Case(_) | Expr::ScalarFunction(_) | Expr::ScalarSubquery(_) => {
                self.compare_with(expr, Operator::Eq, &ScalarValue::Boolean(Some(true)))
            }
            _ => self.test(expr),
        }
    }

    /// A condition that is written as one, and is not a boolean value.
    pub fn test(&self, expr: &Expr) -> Option<String> {
        let operand = |expr| Some(self.output(expr)?.operand(&*self.dialect));
        let negation = |negated: bool| if negated { "NOT " } else { "" };
        let untrue = |inner| Some(format!("NOT ({})", self.condition(inner)?));
        Some(match expr {
            Expr::Not(inner) => untrue(inner)?,
            Expr::IsNull(inner) | Expr::IsUnknown(inner) => format!("{} IS NULL", operand(inner)?),
            Expr::IsNotNull(inner) | Expr::IsNotUnknown(inner) => {
                format!("{} IS NOT NULL", operand(inner)?)
            }
            Expr::IsTrue(inner) => is_true(&self.condition(inner)?, true),
            Expr::IsNotTrue(inner) => is_true(&self.condition(inner)?, false),
            Expr::IsFalse(inner) => is_true(&untrue(inner)?, true),
            Expr::IsNotFalse(inner) => is_true(&untrue(inner)?, false),
            Expr::InList(InList { expr, list, negated }) if !list.is_empty() => {
                let constants = list.iter().map(|item| Constant::new(item.as_literal()?));
                let constants = constants.collect::<Option<Vec<_>>>()?;
                let any = self.abilities().is_one_of(&self.term(expr)?, &constants)?;
                format!("{}{any}", negation(*negated))
            }
            Expr::Between(Between { expr, negated, low, high }) => {
                let above = self.compare(expr, Operator::GtEq, low)?;
                let below = self.compare(expr, Operator::LtEq, high)?;
                format!("{}({above} AND {below})", negation(*negated))
            }
            Expr::Like(like) => format!("{}({})", negation(like.negated), self.like(like)?),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And | Operator::Or => {
                    format!("({} {op} {})", self.condition(left)?, self.condition(right)?)
                }
                Operator::IsDistinctFrom | Operator::IsNotDistinctFrom => {
                    let equal = self.compare(left, Operator::Eq, right)?;
                    let nulls =
                        format!("{} IS NULL AND {} IS NULL", operand(left)?, operand(right)?);
                    is_true(&format!("{equal} OR {nulls}"), *op == Operator::IsNotDistinctFrom)
                }
                _ => self.compare(left, *op, right)?,
            },
            _ => return None,
        })
    }

    pub fn compare(&self, left: &Expr, op: Operator, right: &Expr) -> Option<String> {
        match (left, right) {
            (_, Expr::Literal(constant, _)) => self.compare_with(left, op, constant),
            (Expr::Literal(constant, _), _) => self.compare_with(right, op.swap()?, constant),
            _ => self.abilities().compare(&self.term(left)?, comparison(op)?, &self.term(right)?),
        }
    }

    fn compare_with(&self, expr: &Expr, op: Operator, constant: &ScalarValue) -> Option<String> {
        if let (Expr::ScalarFunction(call), ScalarValue::Binary(Some(key))) = (expr, constant)
            && call.name() == "sort_key"
        {
            return self.compare_sort_key(call.args.first()?, comparison(op)?, key);
        }
        self.abilities().compare_with(&self.term(expr)?, comparison(op)?, &Constant::new(constant)?)
    }

    /// The condition without its `NOT`.
    fn like(&self, like: &Like) -> Option<String> {
        let text = self.term(&like.expr).filter(|text| self.abilities().is_plain_text(text))?;
        let text = text.typed_operand(&*self.dialect);
        if like.escape_char.is_some_and(|escape| escape != '\\') {
            return None;
        }
        let pattern = with_our_escape(like.pattern.as_literal()?.try_as_str()??)?;
        match like.case_insensitive {
            true => self.sql()?.like_in_any_case(&text, &pattern),
            false => self.sql()?.like(&text, &pattern),
        }
    }
}

/// A condition that is never NULL: whether `condition` is true, or whether it is not.
fn is_true(condition: &str, wanted: bool) -> String {
    format!("CASE WHEN {condition} THEN 1 ELSE 0 END = {}", u8::from(wanted))
}

fn comparison(op: Operator) -> Option<Comparison> {
    Some(match op {
        Operator::Eq => Comparison::Equal,
        Operator::NotEq => Comparison::NotEqual,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

/// Respells a pattern whose escape is a backslash. `None` if it ends in one.
fn with_our_escape(pattern: &str) -> Option<String> {
    let mut respelled = String::new();
    let mut characters = pattern.chars();
    while let Some(next) = characters.next() {
        let is_escaped = next == '\\';
        let character = if is_escaped { characters.next()? } else { next };
        if character == LIKE_ESCAPE || is_escaped && matches!(character, '%' | '_') {
            respelled.push(LIKE_ESCAPE);
        }
        respelled.push(character);
    }
    Some(respelled)
}
