//! One table, view or set of files, with the filters and expressions that a check adds to it.

use std::sync::Arc;

use concord_canon::{ColumnType, Kind, Role, Value, Zone};
use concord_connectors::{Column, TableInfo};
use concord_dialects::user_sql;
use concord_error::Result;
use concord_federation::files::{EpochUnit, FileTable};
use concord_federation::{Condition, LocalProvider, Output, Provider, RemoteQuery, Source};

use super::local::{Local, LocalExpr};
use super::nesting;
use crate::context::Context;
use crate::note::Note;
use crate::options::Options;

/// A side, or one shard of it.
#[derive(Clone)]
pub struct Part {
    pub role: Role,
    pub label: String,
    pub(super) data: Data,
    /// Its rows as they were before the first of the user's filters.
    unfiltered: Option<Data>,
    pub(super) columns: Vec<(Column, Origin)>,
    /// How many of those, at their end, are expressions of `mapping`.
    expressions: usize,
    pub window: Option<WindowFilter>,
}

#[derive(Clone)]
pub(super) enum Data {
    Remote(RemoteQuery),
    Local(Local),
}

/// Where a column's values come from.
#[derive(Clone)]
pub(super) enum Origin {
    /// An expression of a remote part's source.
    Sql(String),
    /// A local part's column at this position.
    Stored(usize),
    Computed(Arc<LocalExpr>),
}

/// Keeps a part to the rows of a check's window.
#[derive(Clone)]
pub enum WindowFilter {
    Remote(Condition),
    /// Where a source cannot be trusted to compare the column's values.
    Local(LocalWindow),
}

#[derive(Clone)]
pub struct LocalWindow {
    pub column: usize,
    pub contains: Arc<dyn Fn(Value<'_>) -> bool + Send + Sync>,
    /// `from` and `to`, with which an adapter may send fewer rows.
    pub bounds: [Option<Value<'static>>; 2],
    /// The bounds must not be shown.
    pub is_masked: bool,
}

impl Part {
    pub(super) fn new(role: Role, label: &str, provider: Provider, options: &Options) -> Self {
        let (data, columns) = match provider {
            Provider::Remote(query) => {
                let column =
                    |output: &Output| (output.column.clone(), Origin::Sql(output.sql.clone()));
                let columns = query.outputs.iter().map(column).collect();
                (Data::Remote(query), columns)
            }
            Provider::Local(rows) => {
                let columns = stored_columns(&rows, options);
                (Data::Local(Local::new(rows)), columns)
            }
        };
        Self {
            role,
            label: label.into(),
            data,
            unfiltered: None,
            columns,
            expressions: 0,
            window: None,
        }
    }

    /// Its files, whether a path names them or a source.
    pub fn files(&self) -> Option<&FileTable> {
        self.local()?.dataset()?.files()
    }

    /// Has its files read in another way.
    pub fn reread(&mut self, files: FileTable) {
        for data in [&mut self.data].into_iter().chain(&mut self.unfiltered) {
            if let Data::Local(local) = data {
                local.reread(files.clone());
            }
        }
    }

    /// Where a local part stores a column, unless it computes it.
    pub fn stored(&self, index: usize) -> Option<usize> {
        match self.columns[index].1 {
            Origin::Stored(position) => Some(position),
            _ => None,
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.columns.iter().map(|(column, _)| column)
    }

    pub fn column(&self, index: usize) -> &Column {
        &self.columns[index].0
    }

    /// Whether a column is a user's expression, whose name is its text.
    pub fn is_expression(&self, index: usize) -> bool {
        index + self.expressions >= self.columns.len()
    }

    /// Has a remote column read as another type, which its dialect must be able to give.
    pub fn retype(&mut self, index: usize, ty: ColumnType) {
        self.columns[index].0.ty = ty;
    }

    /// SQL that reads the counts since 1970 in a remote column of times, if it can hold any.
    pub fn epoch_as_timestamp(&self, index: usize, unit: EpochUnit) -> Option<String> {
        let (column, Origin::Sql(sql)) = &self.columns[index] else { return None };
        let dialect = &self.remote()?.dialect;
        let holds_times = matches!(column.ty.kind, Kind::Date | Kind::Timestamp { .. });
        holds_times.then(|| dialect.epoch_as_timestamp(sql, unit.micros()))?
    }

    /// Has the counts in such a column read as times.
    pub fn read_epochs(&mut self, index: usize, unit: EpochUnit) {
        if let Some(sql) = self.epoch_as_timestamp(index, unit) {
            self.columns[index].1 = Origin::Sql(sql);
        }
    }

    pub(super) fn reorder(&mut self, order: &[usize]) {
        self.columns = order.iter().map(|index| self.columns[*index].clone()).collect();
    }

    pub fn remote(&self) -> Option<&RemoteQuery> {
        match &self.data {
            Data::Remote(query) => Some(query),
            Data::Local(_) => None,
        }
    }

    /// Its query, if the source can tell by itself which rows are in the check.
    pub fn pushable(&self) -> Option<&RemoteQuery> {
        self.remote().filter(|_| !matches!(self.window, Some(WindowFilter::Local(_))))
    }

    pub fn local(&self) -> Option<&Local> {
        match &self.data {
            Data::Remote(_) => None,
            Data::Local(local) => Some(local),
        }
    }

    /// A column as its source selects it. `None` for a local part.
    pub fn output(&self, index: usize) -> Option<Output> {
        match &self.columns[index] {
            (column, Origin::Sql(sql)) => Some(Output::values(column.clone(), sql.clone())),
            _ => None,
        }
    }

    pub fn table(&self) -> Option<&TableInfo> {
        match &self.data {
            Data::Remote(query) => query.table.as_deref(),
            Data::Local(local) => Some(local.table()?.dataset.info()),
        }
    }

    /// A column that its source masks, and that one of these names may mean.
    pub fn masked_column_among(&self, names: &[String]) -> Option<&Column> {
        let is_named = |column: &Column| {
            names.iter().any(|name| name.to_lowercase() == column.name.to_lowercase())
        };
        self.columns().find(|column| column.masked && is_named(column))
    }

    /// Whether an index starts with this column.
    pub fn is_indexed(&self, index: usize) -> bool {
        let name = &self.column(index).name;
        self.table().is_some_and(|table| {
            table.indexes.iter().any(|known| known.columns.first() == Some(name))
        })
    }

    pub fn sources(&self) -> Vec<Arc<Source>> {
        match &self.data {
            Data::Remote(query) => vec![Arc::clone(&query.source)],
            Data::Local(local) => local.sources(),
        }
    }

    /// Whether reading its rows takes values out of a database server.
    pub fn is_on_a_server(&self) -> bool {
        self.sources().iter().any(|source| !source.is_embedded())
    }

    /// The zone of its sources, if they agree.
    pub fn zone(&self) -> Zone {
        let mut zones = self.sources().into_iter().map(|source| source.time_zone);
        zones.next().filter(|first| zones.all(|zone| zone == *first)).unwrap_or(Zone::UTC)
    }

    pub fn estimated_rows(&self) -> Option<u64> {
        match self.table() {
            Some(table) => table.estimated_rows,
            None => self.local()?.file()?.info().estimated_rows,
        }
    }

    /// What its source or its reader warns of.
    pub fn notes(&self) -> Vec<Note> {
        let warnings = self.table().map(|table| table.warnings.clone());
        let notes = warnings
            .or_else(|| Some(self.local()?.file()?.info().warnings.clone()))
            .unwrap_or_default();
        notes
            .into_iter()
            .map(|warning| Note::Warning { table: self.label.clone(), warning })
            .collect()
    }

    /// Adds a user's filter, once the source has accepted it. Returns the names in it.
    pub async fn add_filter(&mut self, cx: &Context, text: &str) -> Result<Vec<String>> {
        self.unfiltered.get_or_insert_with(|| self.data.clone());
        match &mut self.data {
            Data::Remote(query) => {
                let filter = user_sql::expression(&*query.dialect, text, "filter")?;
                #[expect(clippy::disallowed_methods, reason = "it is the user's own text")]
                query.filters.push(Condition::new(filter.sql));
                query.describe("1").await.map_err(|error| error.within("filter"))?;
                Ok(filter.names)
            }
            Data::Local(local) => local.add_filter(cx, text).await,
        }
    }

    /// Takes away the user's filters.
    pub fn remove_filters(&mut self) {
        if let Some(data) = self.unfiltered.take() {
            self.data = data;
        }
    }

    /// Whether it is an empty collection or topic, which cannot say what its columns would be.
    pub fn is_blank(&self) -> bool {
        self.local().is_some()
            && self.estimated_rows() == Some(0)
            && self.columns().all(|column| column.ty.is_unknown())
    }

    /// Gives a blank part these columns in place of its own.
    pub async fn adopt(&mut self, cx: &Context, columns: Vec<Column>) -> Result<()> {
        let Some(local) = self.local() else { return Ok(()) };
        let nothing = Origin::Computed(Arc::new(local.compile(cx, "NULL", "a column").await?));
        self.columns = columns.into_iter().map(|column| (column, nothing.clone())).collect();
        Ok(())
    }

    /// Adds a column that a user's expression computes. Returns the names in it.
    pub async fn add_expression(&mut self, cx: &Context, text: &str) -> Result<Vec<String>> {
        let (ty, origin, names) = match &self.data {
            Data::Remote(query) => {
                let expression = user_sql::expression(&*query.dialect, text, "mapping")?;
                (
                    query.describe(&expression.sql).await?.ty,
                    Origin::Sql(expression.sql),
                    expression.names,
                )
            }
            Data::Local(local) => {
                let computed = Arc::new(local.compile(cx, text, "mapping").await?);
                (computed.ty.clone(), Origin::Computed(computed.clone()), computed.names())
            }
        };
        let masked = self.masked_column_among(&names).is_some();
        self.columns.push((Column { name: text.into(), ty, nullable: true, masked }, origin));
        self.expressions += 1;
        Ok(names)
    }
}

/// The columns that a check has of a local part.
fn stored_columns(rows: &LocalProvider, options: &Options) -> Vec<(Column, Origin)> {
    let column = |(field, masked): (&Arc<arrow::datatypes::Field>, bool)| Column {
        name: field.name().clone(),
        ty: concord_udfs::column_type(field),
        nullable: true,
        masked,
    };
    let all: Vec<_> = match rows {
        LocalProvider::Table(table) => table.dataset.info().columns.clone(),
        LocalProvider::Files(files) => files.info().columns.clone(),
        LocalProvider::Plan(plan) => {
            let masked = concord_federation::masked_outputs(plan);
            plan.schema().fields().iter().zip(masked).map(column).collect()
        }
    };
    let positions = match rows {
        LocalProvider::Table(table) => nesting::columns_of_check(&*table.dataset, options),
        _ => (0..all.len()).collect(),
    };
    positions.into_iter().map(|at| (all[at].clone(), Origin::Stored(at))).collect()
}
