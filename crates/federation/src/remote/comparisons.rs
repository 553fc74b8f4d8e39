//! The part of [`Abilities`] that says which values a source compares, sorts and groups as Concord
//! does. Each method gives `None` for those that it does not.

use std::cmp::Ordering;

use arrow::datatypes::Field;
use concord_canon::{ColumnType, Kind, Quirk, Value, calendar};
use concord_dialects::expressions::{Features, Operand};
use concord_udfs::{Cells, column_type};
use datafusion::common::ScalarValue;

use super::{Abilities, Output};

/// Lists of text become chains of `OR`, which servers parse only so deep.
const MAX_CHAINED_ITEMS: usize = 200;

/// An operator that compares two values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// A constant of a plan, as a value with its type.
pub struct Constant {
    cells: Cells,
    pub ty: ColumnType,
}

impl Constant {
    pub fn new(scalar: &ScalarValue) -> Option<Self> {
        let ty = column_type(&Field::new("", scalar.data_type(), true));
        Some(Self { cells: Cells::new(&scalar.to_array().ok()?).ok()?, ty })
    }

    pub fn value(&self) -> Value<'_> {
        self.cells.value(0, &self.ty)
    }
}

impl Comparison {
    fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }

    /// Whether it is true of two values that stand in this order.
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }

    fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual)
    }
}

impl Abilities<'_> {
    /// Whether the engine has a feature.
    pub(crate) fn has(self, feature: impl FnOnce(Features) -> bool) -> bool {
        self.dialect.expressions().is_some_and(|sql| feature(sql.features()))
    }

    /// Whether a value is text that the engine sees as Concord does, without padding.
    pub(crate) fn is_plain_text(self, value: &Output) -> bool {
        matches!(value.column.ty.kind, Kind::Text { padded, .. }
            if !padded || self.has(|engine| engine.strips_padding))
    }

    /// A condition that compares two values of the source.
    pub(crate) fn compare(self, left: &Output, how: Comparison, right: &Output) -> Option<String> {
        let is_time = |kind| matches!(kind, Kind::Date | Kind::Timestamp { .. });
        let is_instant = |kind| matches!(kind, Kind::Timestamp { zoned: true, .. });
        let is_comparable = match (left.column.ty.kind, right.column.ty.kind) {
            (a, b) if is_time(a) && is_time(b) => {
                is_instant(a) == is_instant(b) || self.has(|engine| engine.compares_any_times)
            }
            (a, b) if a.is_exact_number() => b.is_exact_number(),
            (a, b) => std::mem::discriminant(&a) == std::mem::discriminant(&b),
        };
        let key = |value: &Output| match value.column.ty.kind {
            Kind::Text { .. } if how.is_equality() && self.is_plain_text(value) => {
                let text = value.typed_operand(self.dialect);
                Some(format!("({})", self.dialect.exact_text(&text.sql, &text.ty)?))
            }
            Kind::Uuid if how.is_equality() => Some(value.operand(self.dialect)),
            _ => self.ordered(value),
        };
        let sql = format!("{} {} {}", key(left)?, how.symbol(), key(right)?);
        is_comparable.then_some(sql)
    }

    /// A condition that compares a value of the source with a constant.
    pub(crate) fn compare_with(
        self,
        value: &Output,
        how: Comparison,
        constant: &Constant,
    ) -> Option<String> {
        let (ty, operand) = (&value.column.ty, value.operand(self.dialect));
        let negation = if how == Comparison::NotEqual { "NOT " } else { "" };
        let (how, literal) = match (ty.kind, constant.value()) {
            (_, Value::Null) => return Some("1 = NULL".into()),
            (Kind::Text { padded, .. }, Value::Text(text)) if how.is_equality() => {
                // Engines differ on whether padding counts, and Oracle has no empty text.
                let is_plain =
                    !(padded && text.ends_with(' ') || ty.empty_is_null && text.is_empty());
                self.dialect.exact_text(&operand, ty).filter(|_| is_plain)?;
                let holds = self.dialect.holds(&value.sql, &Value::Text(text), ty)?;
                return Some(format!("{negation}({holds})"));
            }
            (Kind::Text { .. }, text @ Value::Text(_)) => {
                let mut other = value.typed_operand(self.dialect);
                other.sql = self.dialect.literal(&text, ty)?;
                (how, self.dialect.expressions()?.ordered_text(&other)?)
            }
            (Kind::Uuid, _) if how.is_equality() => {
                let literal = self.literal_for(value, constant)?;
                let is_equal = self.dialect.expressions()?.is_uuid_equal(&operand, &literal);
                return Some(format!("{negation}({is_equal})"));
            }
            (Kind::Date | Kind::Timestamp { .. }, time) if !how.is_equality() => {
                // No value lies between the constant and the tick before it.
                let nanos = time.as_nanos()?;
                let excess = nanos.rem_euclid(tick(ty)?);
                let how = match how {
                    _ if excess == 0 => how,
                    Comparison::Less | Comparison::LessOrEqual => Comparison::LessOrEqual,
                    _ => Comparison::Greater,
                };
                (how, self.time_literal(ty, nanos - excess)?)
            }
            _ => (how, self.literal_for(value, constant)?),
        };
        Some(format!("{} {} {literal}", self.ordered(value)?, how.symbol()))
    }

    /// A condition: the value equals one of these constants, of which there is at least one.
    pub(crate) fn is_one_of(self, value: &Output, constants: &[Constant]) -> Option<String> {
        let listed = || self.in_list(&self.ordered(value)?, value, constants);
        let chained = || {
            let equal = |constant| self.compare_with(value, Comparison::Equal, constant);
            let constants = Some(constants).filter(|all| all.len() <= MAX_CHAINED_ITEMS)?;
            let any = constants.iter().map(equal).collect::<Option<Vec<_>>>()?;
            Some(format!("({})", any.join(" OR ")))
        };
        match value.column.ty.kind {
            Kind::Text { .. } => chained().or_else(|| {
                let text = value.typed_operand(self.dialect);
                let exact = self.dialect.expressions()?.ordered_text(&text)?;
                self.in_list(&exact, value, constants).filter(|_| self.has_exact_lists(value))
            }),
            _ => listed().or_else(chained),
        }
    }

    /// A condition that holds where [`Self::is_one_of`] does, and perhaps elsewhere. An index can
    /// serve it.
    pub(crate) fn may_be_one_of(self, value: &Output, constants: &[Constant]) -> Option<String> {
        let (ty, operand) = (&value.column.ty, value.operand(self.dialect));
        let indexed = match ty.kind {
            Kind::Text { .. } if self.dialect.exact_text(&operand, ty).is_some() => {
                self.in_list(&self.dialect.indexed_text(&value.sql, ty), value, constants)
            }
            Kind::Uuid => self.in_list(&operand, value, constants),
            _ => None,
        };
        indexed.or_else(|| self.is_one_of(value, constants))
    }

    /// The value in a form that compares as Concord's does.
    pub(crate) fn ordered(self, value: &Output) -> Option<String> {
        let operand = value.typed_operand(self.dialect);
        let is_ordered = match operand.ty.kind {
            Kind::Text { .. } if self.is_plain_text(value) => {
                return self.dialect.expressions()?.ordered_text(&operand);
            }
            Kind::Boolean | Kind::Date | Kind::Timestamp { .. } => true,
            Kind::Float { .. } => self.has(|engine| engine.compares_floats),
            Kind::Uuid => self.has(|engine| engine.has_postgres_types),
            kind => kind.is_exact_number(),
        };
        is_ordered.then_some(operand.sql)
    }

    /// The items of `ORDER BY` that sort by `key`, which is `value` in a form that compares well.
    pub(crate) fn sort_items(
        self,
        key: &str,
        value: &Output,
        is_ascending: bool,
        nulls_first: bool,
    ) -> Option<Vec<String>> {
        let ty = &value.column.ty;
        if matches!(ty.kind, Kind::Text { .. }) && !self.dialect.groups_text_exactly(ty) {
            return None;
        }
        let direction = if is_ascending { "ASC" } else { "DESC" };
        let item = format!("{key} {direction}");
        let sorts_null_lowest = self.has(|engine| !engine.has_null_order);
        Some(if self.has(|engine| engine.has_null_order) {
            vec![format!("{item} NULLS {}", if nulls_first { "FIRST" } else { "LAST" })]
        } else if value.column.nullable && (nulls_first != is_ascending || !sorts_null_lowest) {
            let direction = if nulls_first { "DESC" } else { "ASC" };
            vec![format!("CASE WHEN {key} IS NULL THEN 1 ELSE 0 END {direction}"), item]
        } else {
            vec![item]
        })
    }

    /// What to group by so that just the equal values share a group.
    pub(crate) fn exact_group(self, value: &Output) -> Option<Output> {
        let grouping = self.group(value)?;
        let ty = &value.column.ty;
        let is_exact = match ty.kind {
            Kind::Text { .. } => self.is_plain_text(value) && self.dialect.groups_text_exactly(ty),
            Kind::Decimal { scale: None, .. }
            | Kind::Timestamp { zoned: true, .. }
            | Kind::Uuid => self.has(|engine| engine.compares_any_times),
            Kind::Float { .. } => self.has(|engine| engine.has_postgres_types),
            _ => grouping.is_exact,
        };
        let mut key = grouping.key;
        if let Kind::Text { length, .. } = ty.kind {
            // Whether text can be sorted later may depend on its native type.
            if self.ordered(value).is_some() {
                key = Output::from_operand(Operand { sql: key.sql, ty: ty.clone() });
            }
            key.column.ty.kind = Kind::Text { length, padded: false };
        }
        is_exact.then_some(key)
    }

    /// Whether `IN` finds text just where its constants are equal to it by code point.
    fn has_exact_lists(self, text: &Output) -> bool {
        matches!(text.column.ty.kind, Kind::Text { padded: false, .. })
            && self.has(|engine| engine.strips_padding)
    }

    fn in_list(self, key: &str, value: &Output, constants: &[Constant]) -> Option<String> {
        let (max_in_list, max_in_all) = self.dialect.list_limits();
        if constants.len() > max_in_all {
            return None;
        }
        let literals = constants.iter().map(|constant| self.literal_for(value, constant));
        let mut literals = literals.collect::<Option<Vec<_>>>()?;
        literals.sort_unstable();
        let list = |items: &[String]| format!("{key} IN ({})", items.join(", "));
        let lists: Vec<_> = literals.chunks(max_in_list).map(list).collect();
        Some(format!("({})", lists.join(" OR ")))
    }

    /// The constant as the source must see it beside a value, if it would see it unchanged.
    fn literal_for(self, value: &Output, constant: &Constant) -> Option<String> {
        let ty = &value.column.ty;
        match (ty.kind, constant.value()) {
            (Kind::Boolean, flag @ Value::Boolean(_)) => self.dialect.literal(&flag, ty),
            // The constant need not fit the column, so it does not take the column's type.
            (kind, Value::Number(number)) if kind.is_exact_number() && number.len() < 38 => {
                self.dialect.literal(&Value::Number(number), &constant.ty)
            }
            // A `real` is widened to meet it.
            (Kind::Float { .. }, Value::Float { value, .. }) => {
                let sql = self.dialect.expressions()?;
                let double = Value::Float { value, single: false };
                let literal = sql.literal(&double, &ColumnType::new(Kind::DOUBLE, ""))?;
                let typed =
                    sql.type_name(Kind::DOUBLE).map(|name| format!("CAST({literal} AS {name})"));
                typed.or(Some(literal))
            }
            (Kind::Date | Kind::Timestamp { .. }, time) => {
                let nanos = time.as_nanos()?;
                self.time_literal(ty, nanos)
                    .filter(|_| tick(ty).is_some_and(|tick| nanos % tick == 0))
            }
            (Kind::Text { .. }, Value::Text(text)) => {
                let is_safe = self.dialect.expressions()?.can_compare_with(&text);
                self.dialect.literal(&Value::Text(text), ty).filter(|_| is_safe)
            }
            // Concord compares a UUID by its text, which has one spelling.
            (Kind::Uuid, Value::Text(text)) => {
                let uuid = Value::parse(text.clone(), Kind::Uuid);
                let is_canonical = matches!(uuid, Value::Uuid(_)) && uuid.text()? == text;
                self.dialect.literal(&uuid, ty).filter(|_| is_canonical)
            }
            _ => None,
        }
    }

    fn time_literal(self, ty: &ColumnType, nanos: i128) -> Option<String> {
        let time = match ty.kind {
            Kind::Timestamp { zoned, .. } if nanos % calendar::tick(6) == 0 => {
                Value::Timestamp { nanos, zoned }
            }
            Kind::Date => Value::Date(nanos.div_euclid(calendar::DAY).try_into().ok()?),
            _ => return None,
        };
        // SQL Server's `datetime` cannot hold every millisecond.
        let is_held = ty.quirk != Some(Quirk::Ticks) || nanos % calendar::SECOND == 0;
        self.dialect.literal(&time, ty).filter(|_| is_held)
    }
}

/// The nanoseconds from one value of a date or a timestamp to the next.
fn tick(ty: &ColumnType) -> Option<i128> {
    match ty.kind {
        Kind::Date => Some(calendar::DAY),
        kind => kind.time_digits().map(calendar::tick),
    }
}
