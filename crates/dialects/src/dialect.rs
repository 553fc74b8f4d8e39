//! What every SQL engine must be able to say.

use std::fmt::{Debug, Write};
use std::ops::RangeInclusive;

use concord_canon::calendar::DAY;
use concord_canon::{ColumnType, Kind, Value};

use crate::{Expressions, Hashing};

/// An *operand* is SQL for a column in the engine's standard type of that kind: see
/// [`Dialect::operand`].
pub trait Dialect: Debug + Send + Sync {
    /// The grammar that users' filters and queries are checked against.
    fn grammar(&self) -> Box<dyn sqlparser::dialect::Dialect>;

    /// Why a user's filter or query, which has passed the grammar, must still not be sent.
    fn objection_to(&self, _user_sql: &str) -> Option<String> {
        None
    }

    fn quote_name(&self, name: &str) -> String;

    /// A name as the engine stores it when it is written without quotes, where the catalog is too
    /// costly to search for one that differs in case.
    fn stored_name(&self, _name: &str) -> Option<String> {
        None
    }

    /// Whether, within one `SELECT`, a name means an output that has it and not the stored column.
    fn aliases_hide_columns(&self) -> bool {
        false
    }

    fn table_name(&self, schema: &str, table: &str) -> String {
        format!("{}.{}", self.quote_name(schema), self.quote_name(table))
    }

    /// A constant that compares with, and can be stored in, a column of type `ty` without loss.
    /// `None` when the engine cannot hold the value.
    fn literal(&self, value: &Value<'_>, ty: &ColumnType) -> Option<String>;

    /// Further constants that a column may hold for this value, where types are not enforced.
    fn other_spellings(&self, _value: &Value<'_>) -> Vec<String> {
        Vec::new()
    }

    /// Where a column of times may hold a count since 1970, in units of so many microseconds: an
    /// expression that gives such a count as a time, and any other value as it is.
    fn epoch_as_timestamp(&self, _column: &str, _unit_micros: u32) -> Option<String> {
        None
    }

    /// An aggregate over a table's rows that is 1 if a transaction from `horizon` on may have written
    /// any of them, and else 0.
    fn written_since(&self, _horizon: u64) -> Option<String> {
        None
    }

    /// A `FROM` clause that runs a derived table once for each number, which that calls `name.name`.
    fn for_each_number(
        &self,
        _name: &str,
        _numbers: RangeInclusive<i32>,
        _derived: &str,
    ) -> Option<String> {
        None
    }

    /// Brings a column of an odd type, such as `money` or `BIT(8)`, to the usual type of its kind.
    fn operand(&self, column: &str, _ty: &ColumnType) -> String {
        column.to_owned()
    }

    /// What to select so that the connector returns the operand without loss, as a
    /// `concord_canon::Cell`. Every selected expression goes through here.
    fn read(&self, operand: &str, ty: &ColumnType) -> String;

    /// Text that compares and groups by code point, trailing spaces included. `None` keeps such
    /// work local.
    fn exact_text(&self, operand: &str, ty: &ColumnType) -> Option<String>;

    /// Whether `GROUP BY` on [`Self::exact_text`] sees the whole of every value of this type.
    fn groups_text_exactly(&self, _ty: &ColumnType) -> bool {
        true
    }

    /// `function` is `MIN` or `MAX`. The answer is NULL over no rows, and NaN is the greatest float.
    fn extreme(&self, function: &str, operand: &str, _ty: &ColumnType) -> String {
        format!("{function}({operand})")
    }

    /// The least or greatest value of a text column by code point, as text.
    fn text_extreme(&self, function: &str, operand: &str, ty: &ColumnType) -> Option<String> {
        Some(self.extreme(function, &self.exact_text(operand, ty)?, ty))
    }

    /// `COUNT` with a 64-bit result.
    fn count(&self, argument: &str) -> String {
        format!("COUNT({argument})")
    }

    /// An exact sum of an exact number that raises rather than wraps, or a float's sum in doubles.
    fn sum(&self, operand: &str, _ty: &ColumnType) -> String {
        format!("SUM({operand})")
    }

    fn select(&self, query: &Select) -> String {
        let ordinals = (1..=query.grouped_columns).map(|position| position.to_string());
        let mut sql = query.without_limit(&ordinals.collect::<Vec<_>>());
        if let Some(limit) = query.limit {
            let _ = write!(sql, " LIMIT {limit}");
        }
        if query.offset > 0 {
            let _ = write!(sql, " OFFSET {}", query.offset);
        }
        sql
    }

    /// The most items in one `IN` list, and in all the lists of one statement.
    fn list_limits(&self) -> (usize, usize) {
        (25_000, 25_000)
    }

    /// The most hashes to look for in one statement. No index finds them, so each statement scans.
    fn max_hashes_sought(&self) -> usize {
        self.list_limits().1 / 2
    }

    /// The most bytes that the groups and aggregates of a statement may take together, if it has a
    /// `GROUP BY` or a `DISTINCT`. `None` where there is no such limit.
    fn max_sorted_row_bytes(&self) -> Option<usize> {
        None
    }

    /// A condition: the expression equals one of these constants, of which there is at least one.
    fn is_one_of(&self, expression: &str, items: &[String]) -> String {
        in_lists(expression, items, self.list_limits().0)
    }

    /// A condition that always holds, and that makes another client's session spell values of this
    /// type as ours does, for the length of one query.
    fn spell_as_here(&self, _ty: &ColumnType) -> Option<String> {
        None
    }

    /// A statement that removes `count` of the rows for which `condition` holds, where the engine
    /// can limit a `DELETE`.
    fn delete_some(&self, _table: &str, _condition: &str, _count: u64) -> Option<String> {
        None
    }

    /// A statement that changes all the rows for which `condition` holds.
    fn update(&self, table: &str, assignments: &str, condition: &str) -> String {
        format!("UPDATE {table} SET {assignments} WHERE {condition}")
    }

    /// A statement that changes one of the rows for which `condition` holds, where the engine can
    /// limit an `UPDATE`.
    fn update_one(&self, _table: &str, _assignments: &str, _condition: &str) -> Option<String> {
        None
    }

    /// What starts a transaction in a script. `None` if the engine has no such transactions.
    fn begin_transaction(&self) -> Option<&'static str> {
        Some("BEGIN;")
    }

    /// Whether a value is within those limits of a type that its [`Kind`] does not tell.
    fn can_store(&self, value: &Value<'_>, ty: &ColumnType) -> bool {
        ty.loose || !matches!(value, Value::Time(nanos) if !(0..DAY).contains(&i128::from(*nanos)))
    }

    /// Whether a column of this type may be set to the present by an `UPDATE` that leaves it out.
    fn may_stamp_on_update(&self, _ty: &ColumnType) -> bool {
        false
    }

    /// What to compare with a text constant so that an index on the column can be used.
    fn indexed_text(&self, column: &str, ty: &ColumnType) -> String {
        self.operand(column, ty)
    }

    /// A condition: a text operand is just this value, by code point.
    fn has_text(&self, operand: &str, value: &Value<'_>, ty: &ColumnType) -> Option<String> {
        has_exact_text(self, operand, value, ty)
    }

    /// A condition: a float is NaN. `None` where `=` can tell that.
    fn is_nan(&self, _float: &str) -> Option<String> {
        None
    }

    /// A condition that holds just where the column holds this value, for repair statements.
    fn holds(&self, column: &str, value: &Value<'_>, ty: &ColumnType) -> Option<String> {
        if *value == Value::Null {
            return Some(format!("{column} IS NULL"));
        }
        if matches!(value, Value::Float { value, .. } if value.is_nan())
            && let Some(is_nan) = self.is_nan(column)
        {
            return Some(is_nan);
        }
        let (operand, literal) = (self.operand(column, ty), self.literal(value, ty)?);
        if !matches!(ty.kind, Kind::Text { .. } | Kind::Other | Kind::Json) {
            return Some(match self.other_spellings(value).join(", ") {
                others if others.is_empty() => format!("{column} = {literal}"),
                others => format!("{column} IN ({literal}, {others})"),
            });
        }
        // The plain comparison is there for the index. Beyond ASCII it can fail on the character set.
        let is_plain =
            matches!((ty.kind, value), (Kind::Text { .. }, Value::Text(t)) if t.is_ascii());
        let indexed = is_plain.then(|| format!("{} = {literal}", self.indexed_text(column, ty)));
        let exact = self.has_text(&operand, value, ty);
        let conditions: Vec<_> = indexed.into_iter().chain(exact).collect();
        (!conditions.is_empty()).then(|| conditions.join(" AND "))
    }

    /// Whether a query gets one core, and rows lie in the order of their primary key. A large table
    /// is then best read in ranges of that key, on several connections.
    fn gains_from_parallel_ranges(&self) -> bool {
        false
    }

    /// `None` for an engine that is left no expression or join of plain SQL.
    fn expressions(&self) -> Option<&dyn Expressions> {
        None
    }

    /// `None` for an engine whose tables are always hashed locally.
    fn hashing(&self) -> Option<&dyn Hashing>;
}

#[derive(Debug, Clone, Default)]
pub struct Select {
    pub columns: Vec<String>,
    /// Empty for one row of constants.
    pub from: String,
    /// Joined with `AND`; each can stand beside it without more brackets.
    pub filters: Vec<String>,
    /// How many of the first columns are grouped by.
    pub grouped_columns: usize,
    /// A list of expressions, each with `ASC` or `DESC`.
    pub order_by: Option<String>,
    /// Used only with `order_by` and `limit`.
    pub offset: u64,
    pub limit: Option<u64>,
}

impl Select {
    /// The statement up to `ORDER BY`, which all engines spell alike.
    pub fn without_limit(&self, group_by: &[String]) -> String {
        let named = |(index, sql): (usize, &String)| match sql.as_str() {
            "*" => sql.clone(),
            _ => format!("{sql} AS concord_{index}"),
        };
        let columns: Vec<_> = self.columns.iter().enumerate().map(named).collect();
        let mut sql = format!("SELECT {}", columns.join(", "));
        for (keyword, clause) in [
            ("FROM", self.from.clone()),
            ("WHERE", self.filters.join(" AND ")),
            ("GROUP BY", group_by.join(", ")),
            ("ORDER BY", self.order_by.clone().unwrap_or_default()),
        ] {
            if !clause.is_empty() {
                let _ = write!(sql, " {keyword} {clause}");
            }
        }
        sql
    }
}

pub(crate) fn has_exact_text(
    dialect: &(impl Dialect + ?Sized),
    operand: &str,
    value: &Value<'_>,
    ty: &ColumnType,
) -> Option<String> {
    let constant = dialect.exact_text(&dialect.literal(value, ty)?, ty)?;
    Some(format!("{} = {constant}", dialect.exact_text(operand, ty)?))
}

/// `IN` lists of at most `most` items each.
pub(crate) fn in_lists(expression: &str, items: &[String], most: usize) -> String {
    let list = |items: &[String]| format!("{expression} IN ({})", items.join(", "));
    match &items.chunks(most).map(list).collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        lists => format!("({})", lists.join(" OR ")),
    }
}

/// Puts `text` between two `quote`s, doubling those inside it.
pub fn quote_with(quote: char, text: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}
