//! Translates the values of plain SQL that mean the same on a source as they do here. What a source
//! can do with them is in [`Abilities`].
//!
//! Nothing is done with a column whose type is not enforced, except to select and count it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use concord_canon::{ColumnType, Kind, Value, number};
use concord_dialects::expressions::{Operand, decimal, digits};
use concord_dialects::{Dialect, Expressions};
use concord_udfs::column_type;
use datafusion::common::{Column, DFSchemaRef, ScalarValue};
use datafusion::logical_expr::{Case, Cast, Expr, ExprSchemable, Operator, SortExpr, Subquery};

use super::relations::Relation;
use super::{Rule, is_our_function};
use crate::remote::Constant;
use crate::{Abilities, Egress, Output, Source};

/// The longest SQL of one value. Each use of a computed column repeats its SQL.
const MAX_VALUE_BYTES: usize = 64 << 10;

/// The columns of a relation, over which expressions are translated.
pub struct Terms<'a> {
    pub rule: &'a Rule,
    pub schema: DFSchemaRef,
    /// One for each field of `schema`.
    inputs: Vec<Output>,
    source: Arc<Source>,
    pub dialect: Arc<dyn Dialect>,
    /// The rows are those of one table, picked by conditions alone.
    pub is_one_table: bool,
}

impl Rule {
    pub fn terms(&self, relation: &Relation, schema: &DFSchemaRef) -> Terms<'_> {
        Terms {
            rule: self,
            schema: Arc::clone(schema),
            inputs: relation.query.outputs.clone(),
            source: Arc::clone(&relation.query.source),
            dialect: Arc::clone(&relation.query.dialect),
            is_one_table: relation.depth == 0,
        }
    }
}

impl Terms<'_> {
    /// The columns of two sides of a join.
    pub fn beside(self, right: Self) -> Option<Self> {
        let schema = Arc::new(self.schema.join(&right.schema).ok()?);
        Some(Self { schema, inputs: [self.inputs, right.inputs].concat(), ..self })
    }

    pub fn abilities(&self) -> Abilities<'_> {
        Abilities::new(&*self.dialect, self.rule.may_hash.contains(self.source.name()))
    }

    pub fn sql(&self) -> Option<&dyn Expressions> {
        self.dialect.expressions()
    }

    /// Whether the source may be asked for operators, functions and subqueries. Under
    /// `egress = 'hashes'` they could turn any value into a sum, or have an error quote it.
    pub fn may_compute(&self) -> bool {
        self.source.egress == Egress::Values
    }

    /// A value to select.
    pub fn output(&self, expr: &Expr) -> Option<Output> {
        let output = match expr {
            Expr::Alias(alias) => self.output(&alias.expr)?,
            Expr::Column(column) => {
                self.inputs.get(self.schema.maybe_index_of_column(column)?)?.clone()
            }
            Expr::Literal(constant, _) => Output::from_operand(self.constant(constant)?),
            Expr::Cast(Cast { expr: inner, field })
                if widens(&self.data_type(inner)?, field.data_type()) =>
            {
                let mut narrow = self.term(inner)?;
                if !field.data_type().is_string() {
                    narrow.column.name.clear();
                }
                narrow
            }
            Expr::Case(case) => Output::from_operand(self.case(case)?),
            Expr::ScalarFunction(call) if is_our_function(expr) => self.function(call)?,
            Expr::ScalarFunction(_) | Expr::Cast(_) => Output::from_operand(self.call(expr)?),
            Expr::ScalarSubquery(subquery) => self.scalar_subquery(subquery)?,
            _ => Output::from_operand(self.boolean(&self.test(expr)?)?),
        };
        (output.sql.len() <= MAX_VALUE_BYTES).then_some(output)
    }

    /// A value whose type is enforced.
    pub fn term(&self, expr: &Expr) -> Option<Output> {
        self.output(expr).filter(Output::is_enforced)
    }

    /// The same, as the dialect takes it.
    pub fn operand(&self, expr: &Expr) -> Option<Operand> {
        Some(self.term(expr)?.typed_operand(&*self.dialect))
    }

    pub fn data_type(&self, expr: &Expr) -> Option<DataType> {
        expr.get_type(&self.schema).ok()
    }

    /// The kind that the plan gives to an expression. The source may hold it in a narrower one.
    pub fn kind(&self, expr: &Expr) -> Option<Kind> {
        let (_, field) = expr.to_field(&self.schema).ok()?;
        Some(match field.data_type() {
            // Only its field tells a UUID or a JSON document from text.
            text if text.is_string() => column_type(&field).kind,
            other => kind_of(other),
        })
    }

    /// A condition as a value.
    pub fn boolean(&self, condition: &str) -> Option<Operand> {
        let has_booleans = self.abilities().has(|engine| engine.has_boolean_values);
        has_booleans.then(|| Operand::new(format!("({condition})"), Kind::Boolean))
    }

    /// The list that follows `ORDER BY`.
    pub fn order(&self, sorts: &[SortExpr]) -> Option<String> {
        let can = self.abilities();
        let (mut keys, mut items) = (Vec::new(), Vec::new());
        for SortExpr { expr, asc, nulls_first } in sorts {
            let (key, value) = match expr {
                Expr::ScalarFunction(call) if call.name() == "sort_key" => {
                    let value = self.term(call.args.first()?)?;
                    (self.in_declared_order(&value)?, value)
                }
                // A plan adds zero to a float so that -0 ties with 0, as it does in a source.
                Expr::BinaryExpr(sum)
                    if sum.op == Operator::Plus
                        && matches!(
                            sum.right.as_literal(),
                            Some(ScalarValue::Float32(Some(0.0)) | ScalarValue::Float64(Some(0.0)))
                        ) =>
                {
                    let value = self.term(&sum.left)?;
                    (can.ordered(&value)?, value)
                }
                _ => {
                    let value = self.term(expr)?;
                    (can.ordered(&value)?, value)
                }
            };
            // SQL Server refuses a key that comes twice.
            if !keys.contains(&key) {
                items.extend(can.sort_items(&key, &value, *asc, *nulls_first)?);
                keys.push(key);
            }
        }
        (!items.is_empty()).then(|| items.join(", "))
    }

    /// A stored enum or interval, which sorts by its meaning and not by its text.
    fn in_declared_order(&self, value: &Output) -> Option<String> {
        let ty = &value.column.ty;
        let is_known = match ty.kind {
            Kind::Text { .. } => !ty.labels.is_empty(),
            _ => ty.native == "interval",
        };
        let is_postgres = self.abilities().has(|engine| engine.has_postgres_types);
        (is_known && is_postgres && value.is_stored()).then(|| value.sql.clone())
    }

    /// A constant, cast to its type so that no engine takes it for another or for a position.
    pub fn constant(&self, scalar: &ScalarValue) -> Option<Operand> {
        let (sql, constant) = (self.sql()?, Constant::new(scalar)?);
        let (value, features) = (constant.value(), sql.features());
        let kind = match (kind_of(&scalar.data_type()), &value) {
            (integer @ Kind::Integer { .. }, _) if features.decimal_limits.is_none() => integer,
            (kind, Value::Number(text)) => {
                let whole = text.trim_start_matches('-').split('.').next()?.len() as u32;
                // The scale of a quotient depends on those of its operands.
                let declared = digits(kind).filter(|_| features.decimal_limits.is_none());
                decimal(whole, declared.map_or(number::decimals_of(text), |(_, scale)| scale))
            }
            (kind, Value::Null) if kind.is_exact_number() && !features.holds(kind) => decimal(1, 0),
            (Kind::Text { .. }, _) => {
                let text = value.text().unwrap_or_default();
                if !sql.can_compare_with(&text) && features.has_postgres_types {
                    return None;
                }
                Kind::Text { length: Some(text.chars().count().try_into().ok()?), padded: false }
            }
            (Kind::Timestamp { digits: Some(7..), .. }, _) => return None,
            (kind, _) => kind,
        };
        if kind.is_exact_number() && !features.holds(kind) {
            return None;
        }
        let literal = sql.literal(&value, &ColumnType::new(kind, ""))?;
        Some(Operand::new(format!("CAST({literal} AS {})", sql.type_name(kind)?), kind))
    }

    fn case(&self, case: &Case) -> Option<Operand> {
        let condition = |when: &Expr| match &case.expr {
            Some(subject) => self.condition(&Expr::clone(subject).eq(when.clone())),
            None => self.condition(when),
        };
        let mut branches = Vec::new();
        for (when, then) in &case.when_then_expr {
            branches.push((condition(when)?, &**then));
        }
        self.choice(&branches, case.else_expr.as_deref())
    }

    /// The value of the first branch whose condition holds, or else `otherwise`.
    pub fn choice(
        &self,
        branches: &[(String, &Expr)],
        otherwise: Option<&Expr>,
    ) -> Option<Operand> {
        let sql = self.sql()?;
        let mut common = None;
        let mut result = |expr: &Expr| {
            if expr.as_literal().is_some_and(ScalarValue::is_null) {
                return Some("NULL".to_owned());
            }
            let term = self.term(expr)?;
            let value = term.typed_operand(sql);
            common = Some(self.common_kind(common.unwrap_or(value.ty.kind), value.ty.kind)?);
            match value.ty.kind {
                Kind::Text { .. } if self.abilities().is_plain_text(&term) => {
                    sql.neutral_text(&value)
                }
                Kind::Text { .. } => None,
                _ => Some(value.sql),
            }
        };
        let mut text = String::from("(CASE");
        for (condition, then) in branches {
            text += &format!(" WHEN {condition} THEN {}", result(then)?);
        }
        if let Some(otherwise) = otherwise {
            text += &format!(" ELSE {}", result(otherwise)?);
        }
        Some(Operand::new(text + " END)", common?))
    }

    /// The kind in which the source holds a value that may be of either of two, without loss.
    fn common_kind(&self, one: Kind, other: Kind) -> Option<Kind> {
        let features = self.sql()?.features();
        Some(match (one, other) {
            (Kind::Integer { signed: true, .. }, Kind::Integer { signed: true, .. }) => {
                Kind::BIGINT
            }
            _ if one.is_exact_number() && other.is_exact_number() => {
                let kind = match digits(one).zip(digits(other)) {
                    Some((one, other)) => decimal(one.0.max(other.0), one.1.max(other.1)),
                    None => Kind::NUMERIC,
                };
                features.holds(kind).then_some(kind)?
            }
            (Kind::Text { length: one, .. }, Kind::Text { length: other, .. }) => {
                Kind::Text { length: one.zip(other).map(|(a, b)| a.max(b)), padded: false }
            }
            (Kind::Timestamp { digits: a, zoned }, Kind::Timestamp { digits: b, zoned: other })
                if zoned == other && (a == b || features.compares_any_times) =>
            {
                Kind::Timestamp { digits: a.max(b), zoned }
            }
            (Kind::Float { .. }, _) if one == other && features.has_postgres_types => one,
            (Kind::Boolean, Kind::Boolean) if features.has_boolean_values => one,
            (Kind::Date, Kind::Date) => one,
            _ => return None,
        })
    }

    fn scalar_subquery(&self, subquery: &Subquery) -> Option<Output> {
        let is_allowed = self.may_compute()
            && subquery.outer_ref_columns.is_empty()
            && self.abilities().has(|engine| engine.has_scalar_subqueries);
        let inner = self.rule.translate(is_allowed.then_some(&*subquery.subquery)?)?;
        let is_here = Arc::ptr_eq(&inner.query.source, &self.source);
        let scalar = inner.query.as_scalar().filter(|_| is_here && inner.is_single_row)?;
        Some(scalar)
    }
}

/// The column that an expression only names.
pub fn column_in(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Alias(alias) => column_in(&alias.expr),
        other => other.try_as_col(),
    }
}

fn kind_of(data_type: &DataType) -> Kind {
    match data_type {
        // This is how a plan holds a decimal that declares no scale.
        DataType::Decimal256(76, 24 | 40) => Kind::NUMERIC,
        _ => column_type(&Field::new("", data_type.clone(), true)).kind,
    }
}

/// Whether a cast changes no value.
pub fn widens(from: &DataType, to: &DataType) -> bool {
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
    match (from, to, digits(from).zip(digits(to))) {
        (_, _, Some(_)) if from.is_decimal() && to.is_integer() => false,
        (_, DataType::Decimal256(76, _), Some((from, to))) => from.1 <= to.1,
        (_, _, Some((from, to))) => from.0 <= to.0 && from.1 <= to.1,
        (DataType::Timestamp(from_unit, from_zone), DataType::Timestamp(to_unit, to_zone), _) => {
            from_unit <= to_unit && from_zone.is_some() == to_zone.is_some()
        }
        _ => from.is_string() && to.is_string(),
    }
}
