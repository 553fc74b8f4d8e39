//! A `SELECT` that a source can run. Plain SQL and checks both build one, from the same
//! [`Abilities`], and neither has another way to a connection.

mod abilities;
mod comparisons;
mod derived;
mod join_keys;
mod scan;
mod table;

use std::sync::Arc;

use concord_canon::{ColumnType, Kind};
use concord_connectors::{Column, TableInfo};
use concord_dialects::expressions::Operand;
use concord_dialects::{Dialect, Select};
use serde::{Deserialize, Serialize};

pub use self::abilities::{Abilities, Extreme, Grouping, Pushed, is_sum_of_digests};
pub(crate) use self::comparisons::{Comparison, Constant};
pub(crate) use self::join_keys::JoinKeys;
pub use self::scan::SpoolSpace;
pub(crate) use self::table::RemoteTable;
use crate::{Disclosure, Source};

/// A query of one source, with the type of each column and what that column discloses.
#[derive(Debug, Clone)]
pub struct RemoteQuery {
    pub source: Arc<Source>,
    pub dialect: Arc<dyn Dialect>,
    /// Set when `from` is just this table's name.
    pub table: Option<Arc<TableInfo>>,
    /// The one table that it reads, also when `from` is a query over that.
    pub base: Option<Arc<TableInfo>>,
    pub from: String,
    pub filters: Vec<Condition>,
    pub outputs: Vec<Output>,
    /// In an aggregate: how many of the first outputs are grouped by.
    pub grouped: Option<usize>,
    /// A list of expressions, each with `ASC` or `DESC`.
    pub order_by: Option<String>,
    /// Used only with `order_by` and `limit`.
    pub offset: u64,
    pub limit: Option<u64>,
}

/// A column of a query: a stored one, or something that the source works out.
#[derive(Debug, Clone)]
pub struct Output {
    pub column: Column,
    pub sql: String,
    pub discloses: Disclosure,
    /// `sql` has already been through [`Dialect::operand`].
    is_operand: bool,
    /// It is a sum of digests, which must pass [`is_sum_of_digests`].
    is_checksum: bool,
}

/// A condition that can stand beside `AND`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Condition {
    sql: String,
    /// What is shown in its place, if it has values in it that are sent but never shown.
    shown_as: Option<&'static str>,
}

/// A finished query, which is all that a [`crate::Lease`] needs in order to run or refuse it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Statement {
    pub(crate) sql: String,
    /// The most that any of its columns discloses.
    pub(crate) discloses: Disclosure,
    pub(crate) columns: usize,
    /// It is likely to give many rows, which some drivers have a quicker way to fetch.
    pub is_large: bool,
}

impl Output {
    /// A column's values, or those of a user's expression.
    pub fn values(column: Column, sql: String) -> Self {
        Self { column, sql, discloses: Disclosure::Value, is_operand: false, is_checksum: false }
    }

    /// Something that the source works out, in the usual type of its kind.
    pub fn computed(sql: String, kind: Kind, discloses: Disclosure) -> Self {
        let column = Column {
            name: String::new(),
            ty: ColumnType::new(kind, ""),
            nullable: true,
            masked: false,
        };
        Self { discloses, ..Self::values(column, sql) }
    }

    /// The column in the engine's usual type of its kind, ready for an expression.
    pub fn operand(&self, dialect: &dyn Dialect) -> String {
        if self.is_operand { self.sql.clone() } else { dialect.operand(&self.sql, &self.column.ty) }
    }

    /// The same, with its type.
    pub(crate) fn typed_operand(&self, dialect: &dyn Dialect) -> Operand {
        Operand { sql: self.operand(dialect), ty: self.column.ty.clone() }
    }

    /// A value that the source works out for plain SQL.
    pub(crate) fn from_operand(Operand { sql, ty }: Operand) -> Self {
        let column = Column { name: String::new(), ty, nullable: true, masked: false };
        Self { is_operand: true, ..Self::values(column, sql) }
    }

    /// Whether it is a column of a table as that holds it, and not computed or cast.
    pub(crate) fn is_stored(&self) -> bool {
        !self.column.name.is_empty()
    }

    /// Whether the source may compare it and compute with it. A checksum must reach Concord whole,
    /// to be checked.
    pub(crate) fn is_enforced(&self) -> bool {
        !self.column.ty.loose && !self.is_checksum
    }

    /// What to select for it.
    fn read(&self, dialect: &dyn Dialect) -> String {
        dialect.read(&self.operand(dialect), &self.column.ty)
    }
}

impl Condition {
    /// What is shown for a masked condition. It always holds, so the query that is shown still runs.
    const MASKED: &str = "1 = 1 /* a condition on a masked column: *** */";
    const JOIN_KEYS: &str = "1 = 1 /* the keys of the join's other side, if they are few */";

    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), shown_as: None }
    }

    /// A condition that holds values of a masked column, or digests of them.
    pub fn masked(sql: String) -> Self {
        Self { sql, shown_as: Some(Self::MASKED) }
    }

    /// A condition that lists the keys of a join's other side, which may be masked.
    fn on_join_keys(sql: String) -> Self {
        Self { sql, shown_as: Some(Self::JOIN_KEYS) }
    }

    /// The condition as a person may see it.
    pub fn shown(&self) -> &str {
        self.shown_as.unwrap_or(&self.sql)
    }
}

impl RemoteQuery {
    /// All the rows and columns of a table.
    pub fn of_table(
        source: &Arc<Source>,
        dialect: Arc<dyn Dialect>,
        table: Arc<TableInfo>,
    ) -> Self {
        let from = dialect.table_name(&table.entry.schema, &table.entry.name);
        let query = Self::of_columns(source, dialect, from, &table.columns);
        Self { table: Some(Arc::clone(&table)), base: Some(table), ..query }
    }

    /// These columns of `from`, which is a table's name or a query in brackets with an alias.
    pub(crate) fn of_columns(
        source: &Arc<Source>,
        dialect: Arc<dyn Dialect>,
        from: String,
        columns: &[Column],
    ) -> Self {
        let output =
            |column: &Column| Output::values(column.clone(), dialect.quote_name(&column.name));
        Self {
            source: Arc::clone(source),
            outputs: columns.iter().map(output).collect(),
            dialect,
            table: None,
            base: None,
            from,
            filters: Vec::new(),
            grouped: None,
            order_by: None,
            offset: 0,
            limit: None,
        }
    }

    /// The same rows with other columns.
    pub fn selecting(&self, outputs: Vec<Output>) -> Self {
        Self { outputs, ..self.clone() }
    }

    /// The same rows as one for each value of `groups`, with `aggregates` after those.
    pub fn aggregating(&self, groups: Vec<Output>, aggregates: Vec<Output>) -> Self {
        Self { grouped: Some(groups.len()), ..self.selecting([groups, aggregates].concat()) }
    }

    /// The same query with more conditions.
    #[must_use]
    pub fn filtered(mut self, conditions: impl IntoIterator<Item = Condition>) -> Self {
        self.filters.extend(conditions);
        self
    }

    /// The most that any of its columns discloses.
    pub fn discloses(&self) -> Disclosure {
        self.outputs.iter().map(|output| output.discloses).max().unwrap_or(Disclosure::Summary)
    }

    pub fn statement(&self) -> Statement {
        let columns = self.outputs.len().max(1);
        Statement { sql: self.sql(), discloses: self.discloses(), columns, is_large: false }
    }

    /// The SQL that the source is sent.
    pub fn sql(&self) -> String {
        self.write(self.select_list(), |condition| &condition.sql)
    }

    /// The SQL as a person may see it, after its source's name.
    pub fn explain(&self) -> String {
        format!("{}: {}", self.source.name(), self.write(self.select_list(), Condition::shown))
    }

    /// `SELECT *` of its rows, for a person to run in the source's own client.
    pub fn shown_whole(&self) -> String {
        self.write(vec!["*".into()], Condition::shown)
    }

    /// The type that the source gives to an expression over these rows. No row is read.
    pub async fn describe(&self, expression: &str) -> concord_error::Result<Column> {
        let sql = self.write(vec![expression.into()], |condition| &condition.sql);
        let column = self.source.describe_query(&sql).await?.pop();
        column.ok_or_else(|| {
            concord_error::error!(Source, "the source did not describe an expression")
        })
    }

    fn select_list(&self) -> Vec<String> {
        let one = [Output::computed("1".into(), Kind::BIGINT, Disclosure::Summary)];
        let outputs = if self.outputs.is_empty() { &one[..] } else { &self.outputs };
        outputs.iter().map(|output| output.read(&*self.dialect)).collect()
    }

    fn write(&self, columns: Vec<String>, spell: fn(&Condition) -> &str) -> String {
        self.dialect.select(&Select {
            columns,
            from: self.from.clone(),
            filters: self.filters.iter().map(|condition| spell(condition).into()).collect(),
            grouped_columns: self.grouped.unwrap_or(0),
            order_by: self.order_by.clone(),
            offset: self.offset,
            limit: self.limit,
        })
    }

    /// Keeps the outputs at these positions, and at most `limit` rows.
    pub(crate) fn narrowed(&self, projection: Option<&Vec<usize>>, limit: Option<usize>) -> Self {
        let mut query = self.clone();
        if let Some(projection) = projection {
            query.outputs = projection.iter().map(|index| self.outputs[*index].clone()).collect();
        }
        query.limit = self.limit.into_iter().chain(limit.map(|limit| limit as u64)).min();
        query
    }

    /// The same rows in a form in which a user's filter can name the outputs. If any is renamed or
    /// computed, that is a derived table.
    pub(crate) fn under_its_output_names(mut self) -> Self {
        let dialect = Arc::clone(&self.dialect);
        if self.outputs.iter().all(|output| output.sql == dialect.quote_name(&output.column.name)) {
            if let Some(table) = self.table.as_mut().map(Arc::make_mut) {
                let is_selected =
                    |name: &String| self.outputs.iter().any(|output| output.column.name == *name);
                table.indexes.retain(|index| index.columns.iter().all(is_selected));
            }
            return self;
        }
        if dialect.aliases_hide_columns() {
            self = Self { base: self.base.clone(), ..self.derived("unnamed") };
        }
        let named = |output: &Output| {
            format!("{} AS {}", output.sql, dialect.quote_name(&output.column.name))
        };
        let list = self.outputs.iter().map(named).collect::<Vec<_>>().join(", ");
        let conditions: Vec<_> = self.filters.iter().map(|filter| filter.sql.as_str()).collect();
        let filter = match conditions.is_empty() {
            true => String::new(),
            false => format!(" WHERE {}", conditions.join(" AND ")),
        };
        let from = format!("(SELECT {list} FROM {}{filter}) renamed", self.from);
        let columns: Vec<_> = self.outputs.iter().map(|output| output.column.clone()).collect();
        Self { base: self.base, ..Self::of_columns(&self.source, dialect, from, &columns) }
    }
}
