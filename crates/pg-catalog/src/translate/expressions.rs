//! Translates one expression of a catalog query, given that its parts are translated.

use concord_error::Result;
use concord_sql_compat::names::{normalize, quote_name, quote_string};
use concord_sql_compat::parameters;
use concord_sql_compat::pg_type::{self, *};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Ident, OrderByExpr, Query, SelectItem, Subscript,
    TrimWhereField, UnaryOperator, Value,
};

use super::casts::cast;
use super::from_clause::{STEPS, set_function_call};
use super::{Translator, first_select, unsupported};
use crate::types::{REGPROC, item_type, type_from_name};

/// SQL, and its type unless it is NULL or unknown.
pub type Typed = (String, Option<u32>);

enum Quantifier {
    Any,
    All,
}

impl Translator {
    /// Gives SQLite's SQL for an expression, and its type.
    pub(super) fn expression(&mut self, expr: &mut Expr) -> Result<Typed> {
        if let Some((name, arguments)) = set_function_call(expr) {
            return self.set_function_value(&name, &arguments);
        }
        let boolean = |sql: String| (sql, Some(BOOL));
        Ok(match expr {
            Expr::Identifier(name) => self.column(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(parts) => self.column(parts),
            Expr::Value(value) => self.value(&value.value)?,
            Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => {
                (inner.to_string(), self.type_of(inner))
            }
            Expr::Cast { expr: inner, data_type, .. } => {
                let to = type_from_name(&data_type.to_string())
                    .ok_or_else(|| unsupported(format!("type {data_type}")))?;
                self.note_parameter_type(inner, Some(to));
                (
                    cast(&inner.to_string(), self.type_of(inner), to)?,
                    Some(if to == REGPROC { TEXT } else { to }),
                )
            }
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain)?,
            Expr::Array(array) => {
                let item = array.elem.iter().find_map(|item| self.type_of(item)).unwrap_or(TEXT);
                (
                    format!("json_array({})", comma_separated(&array.elem)),
                    Some(pg_type::array(item)),
                )
            }
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Expr::UnaryOp { op: UnaryOperator::Not, .. } => boolean(format!("({expr})")),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner } => {
                (format!("(- {inner})"), self.type_of(inner))
            }
            Expr::AnyOp { left, compare_op, right, .. } => {
                boolean(self.quantified(left, compare_op, right, Quantifier::Any)?)
            }
            Expr::AllOp { left, compare_op, right } => {
                boolean(self.quantified(left, compare_op, right, Quantifier::All)?)
            }
            Expr::Like { .. } | Expr::ILike { .. } => boolean(like(expr)?),
            Expr::InList { expr: left, list, .. } => {
                list.iter().for_each(|item| self.note_parameter_type(item, self.type_of(left)));
                boolean(format!("({expr})"))
            }
            Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::IsTrue(_)
            | Expr::IsNotTrue(_)
            | Expr::IsFalse(_)
            | Expr::IsNotFalse(_)
            | Expr::IsDistinctFrom(..)
            | Expr::IsNotDistinctFrom(..)
            | Expr::InSubquery { .. }
            | Expr::Between { .. }
            | Expr::Exists { .. } => boolean(format!("({expr})")),
            Expr::Case { conditions, else_result, .. } => {
                let results =
                    conditions.iter().map(|when| &when.result).chain(else_result.as_deref());
                let oid = self.common_type(results);
                (expr.to_string(), oid)
            }
            Expr::Subquery(query) => (format!("({query})"), self.first_column(query).1),
            Expr::Tuple(_) => (expr.to_string(), None),
            Expr::Substring { expr: text, substring_from, substring_for, .. } => {
                let from = substring_from.as_ref().map_or("1".into(), ToString::to_string);
                if substring_from.as_ref().is_some_and(|from| self.type_of(from) == Some(TEXT)) {
                    return Err(unsupported("substring by a pattern"));
                }
                let length =
                    substring_for.as_ref().map_or(String::new(), |length| format!(", {length}"));
                (format!("substr({text}, {from}{length})"), Some(TEXT))
            }
            Expr::Trim { expr: text, trim_where, trim_what, trim_characters } => {
                let function = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let what = trim_what.as_deref().or(trim_characters.iter().flatten().next());
                (
                    format!(
                        "{function}({text}, {})",
                        what.map_or("' '".into(), ToString::to_string)
                    ),
                    Some(TEXT),
                )
            }
            Expr::Position { expr: part, r#in } => (format!("instr({}, {part})", r#in), Some(INT4)),
            Expr::Function(_) => self.call(expr)?,
            _ => return Err(unsupported("this kind of expression")),
        })
    }

    fn column(&self, parts: &[Ident]) -> Typed {
        let names: Vec<String> = parts.iter().map(|part| quote_name(&normalize(part))).collect();
        let oid = names.last().and_then(|name| self.types.get(name)).copied();
        // A schema before the table is left out.
        (names[names.len().saturating_sub(2)..].join("."), oid)
    }

    fn value(&self, value: &Value) -> Result<Typed> {
        Ok(match value {
            Value::SingleQuotedString(text) => (quote_string(text), Some(TEXT)),
            Value::Number(digits, _) if digits.parse::<i32>().is_ok() => {
                (digits.clone(), Some(INT4))
            }
            Value::Number(digits, _) if digits.parse::<i64>().is_ok() => {
                (digits.clone(), Some(INT8))
            }
            Value::Boolean(_) => (value.to_string(), Some(BOOL)),
            Value::Null => ("NULL".into(), None),
            Value::Placeholder(sql) => (sql.clone(), self.types.get(sql).copied()),
            _ => return Err(unsupported(format!("the constant {value}"))),
        })
    }

    /// Notes the type of an expression that is a parameter.
    fn note_parameter_type(&mut self, expr: &Expr, oid: Option<u32>) {
        if let Some((position, oid)) = parameters::position(expr).zip(oid) {
            let is_sent = oid != CHAR && (base_type(oid).is_some() || element(oid).is_some());
            self.parameters.entry(position).or_insert(if is_sent { oid } else { TEXT });
        }
    }

    /// The widest of the types, where they are numbers.
    pub(super) fn common_type<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Option<u32> {
        let width = |oid: u32| {
            [INT2, INT4, OID, INT8, FLOAT4, FLOAT8, CHAR, TEXT]
                .iter()
                .position(|known| *known == oid)
        };
        let types = exprs.into_iter().filter_map(|expr| self.type_of(expr));
        types.reduce(|a, b| if width(a).is_some() && width(b) > width(a) { b } else { a })
    }

    /// The name and type of a subquery's first column.
    pub(super) fn first_column(&self, query: &Query) -> Typed {
        match first_select(&query.body).and_then(|select| select.projection.first()) {
            Some(SelectItem::ExprWithAlias { expr, alias }) => {
                (alias.to_string(), self.type_of(expr))
            }
            _ => (String::new(), None),
        }
    }

    pub(super) fn item_type(&self, array: &Expr) -> Option<u32> {
        self.type_of(array).and_then(item_type)
    }

    /// The number of an array's first item: 0 for the vector types, and otherwise 1.
    pub(super) fn first_subscript(&self, array: &Expr) -> u8 {
        u8::from(!matches!(self.type_of(array), Some(INT2VECTOR | OIDVECTOR)))
    }

    /// An array's SQL. Text in its place is read as the text form of an array.
    pub(super) fn as_array(&self, array: &Expr) -> String {
        if self.type_of(array) == Some(TEXT) {
            format!("pg_array({array})")
        } else {
            array.to_string()
        }
    }

    /// A set-returning function in a select list: its value at the current step.
    fn set_function_value(&mut self, name: &str, arguments: &[&Expr]) -> Result<Typed> {
        let (array, item) = self.set_as_array(name, arguments)?;
        let scope = self.scopes.last_mut().ok_or_else(|| unsupported(format!("{name} here")))?;
        scope.steps.get_or_insert(array.clone());
        let value = format!("pg_item({array}, {STEPS}.key)");
        Ok(match name {
            "_pg_expandarray" => {
                (format!("json_object('x', {value}, 'n', {STEPS}.key + 1)"), Some(JSON))
            }
            _ => (value, Some(item)),
        })
    }

    /// Translates `array[i]` and `(record).field`.
    fn access(&self, root: &Expr, chain: &[AccessExpr]) -> Result<Typed> {
        Ok(match chain {
            [] => (root.to_string(), self.type_of(root)),
            [AccessExpr::Subscript(Subscript::Index { index })] => (
                format!("pg_item({root}, {index} - {})", self.first_subscript(root)),
                self.item_type(root),
            ),
            // The only records are those of `_pg_expandarray`.
            [AccessExpr::Dot(field)] => {
                (format!("({root} ->> {})", quote_string(&format!("$.{field}"))), Some(INT4))
            }
            _ => return Err(unsupported("this subscript")),
        })
    }

    fn binary(&mut self, left: &Expr, op: &BinaryOperator, right: &Expr) -> Result<Typed> {
        use BinaryOperator::*;
        let (left_type, right_type) = (self.type_of(left), self.type_of(right));
        self.note_parameter_type(left, right_type);
        self.note_parameter_type(right, left_type);
        let is_array = |oid: Option<u32>| oid.and_then(item_type).is_some();
        let (sql, oid) = match op {
            Eq | NotEq | Lt | LtEq | Gt | GtEq => {
                // A string takes the type of what it is compared with.
                let operand = |expr: &Expr, oid, other: Option<u32>| match (oid, other) {
                    (Some(TEXT), Some(other)) if expr.to_string().starts_with('\'') => {
                        cast(&expr.to_string(), oid, other)
                    }
                    _ => Ok(expr.to_string()),
                };
                let (left, right) =
                    (operand(left, left_type, right_type)?, operand(right, right_type, left_type)?);
                (format!("({left} {op} {right})"), Some(BOOL))
            }
            And | Or => (format!("({left} {op} {right})"), Some(BOOL)),
            Plus | Minus | Multiply | Divide | Modulo | BitwiseAnd | BitwiseOr
            | PGBitwiseShiftLeft | PGBitwiseShiftRight => {
                (format!("({left} {op} {right})"), self.common_type([left, right]))
            }
            StringConcat if is_array(left_type) && is_array(right_type) => {
                let items = format!(
                    "SELECT value FROM json_each({left}) UNION ALL SELECT value FROM json_each({right})"
                );
                (format!("(SELECT json_group_array(value) FROM ({items}))"), left_type)
            }
            StringConcat if !is_array(left_type) && !is_array(right_type) => {
                let (left, right) = (
                    cast(&left.to_string(), left_type, TEXT)?,
                    cast(&right.to_string(), right_type, TEXT)?,
                );
                (format!("({left} || {right})"), Some(TEXT))
            }
            PGRegexMatch => (format!("pg_regex({left}, {right}, 0)"), Some(BOOL)),
            PGRegexIMatch => (format!("pg_regex({left}, {right}, 1)"), Some(BOOL)),
            PGRegexNotMatch => (format!("(NOT pg_regex({left}, {right}, 0))"), Some(BOOL)),
            PGRegexNotIMatch => (format!("(NOT pg_regex({left}, {right}, 1))"), Some(BOOL)),
            PGLikeMatch => (format!("pg_like({left}, {right}, 0, '\\')"), Some(BOOL)),
            PGNotLikeMatch => (format!("(NOT pg_like({left}, {right}, 0, '\\'))"), Some(BOOL)),
            _ => return Err(unsupported(format!("operator {op}"))),
        };
        Ok((sql, oid))
    }

    /// Translates `= ANY (…)` and its opposite, `<> ALL (…)`.
    fn quantified(
        &mut self,
        left: &Expr,
        op: &BinaryOperator,
        right: &Expr,
        quantifier: Quantifier,
    ) -> Result<String> {
        let (supported, not) = match quantifier {
            Quantifier::Any => (BinaryOperator::Eq, ""),
            Quantifier::All => (BinaryOperator::NotEq, "NOT"),
        };
        if *op != supported {
            return Err(unsupported(format!("{op} with ANY or ALL")));
        }
        self.note_parameter_type(
            right,
            self.type_of(left).map(|oid| pg_type::array(if oid == CHAR { TEXT } else { oid })),
        );
        let is_subquery =
            right.to_string().starts_with("(SELECT") && self.item_type(right).is_none();
        Ok(match is_subquery {
            true => format!("({left} {not} IN {right})"),
            // The plus drops the items' affinity, so that they are read as the left side's type.
            false => format!(
                "({left} {not} IN (SELECT +value FROM json_each({})))",
                self.as_array(right)
            ),
        })
    }
}

/// Gathers the names of `a.b[1]` into one, before its parts are translated apart.
pub fn gather_qualified_name(expr: &mut Expr) {
    let Expr::CompoundFieldAccess { root, access_chain } = expr else { return };
    let mut parts = match &**root {
        Expr::Identifier(name) => vec![name.clone()],
        Expr::CompoundIdentifier(parts) => parts.clone(),
        _ => return,
    };
    while let Some(AccessExpr::Dot(Expr::Identifier(name))) = access_chain.first() {
        parts.push(name.clone());
        access_chain.remove(0);
    }
    if parts.len() > 1 {
        **root = Expr::CompoundIdentifier(parts);
    }
}

fn like(expr: &Expr) -> Result<String> {
    let (Expr::Like { negated, any: false, expr: text, pattern, escape_char }
    | Expr::ILike { negated, any: false, expr: text, pattern, escape_char }) = expr
    else {
        return Err(unsupported("LIKE ANY"));
    };
    let escape = escape_char
        .clone()
        .and_then(|escape| escape.value.into_string())
        .unwrap_or_else(|| "\\".into());
    let not = if *negated { "NOT " } else { "" };
    let ignores_case = matches!(expr, Expr::ILike { .. });
    Ok(format!("({not}pg_like({text}, {pattern}, {ignores_case}, {}))", quote_string(&escape)))
}

fn comma_separated(items: &[Expr]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// Sorts NULL as the highest value, as PostgreSQL does. In SQLite it is the lowest.
pub fn put_nulls_last(key: &mut OrderByExpr) {
    key.options.nulls_first.get_or_insert(key.options.asc == Some(false));
}
