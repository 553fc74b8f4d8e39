//! One table, view or set of files, with the filters and expressions that a check adds to it.

use std::sync::Arc;

use concord_canon::{Value, Zone};
use concord_connectors::{Column, TableInfo};
use concord_dialects::{Select, user_sql};
use concord_error::Result;
use concord_federation::adapter::{Dataset, Opening};
use concord_federation::files::FileTable;
use concord_federation::{Output, RemoteQuery, Source, as_remote, from_datafusion};
use datafusion::logical_expr::LogicalPlan;

use super::local::{Local, LocalExpr};
use super::{nesting, text_options, without_record};
use crate::context::Context;
use crate::options::Options;

#[derive(Clone)]
pub struct Part {
    pub label: String,
    pub(super) data: Data,
    pub(super) columns: Vec<(Column, Origin)>,
    pub window: Option<Restriction>,
}

#[derive(Clone)]
pub(super) enum Data {
    Remote(RemoteQuery),
    Local(Local),
}

#[derive(Clone)]
pub(super) enum Origin {
    Sql(String),
    Stored(usize),
    Computed(Arc<LocalExpr>),
}

/// A condition on one column.
#[derive(Clone)]
pub enum Restriction {
    Sql(String),
    /// Where a source cannot be trusted to compare the column's values. An adapter may use the
    /// bounds to send fewer rows.
    Local(usize, Arc<dyn Fn(Value<'_>) -> bool + Send + Sync>, [Option<Value<'static>>; 2]),
}

impl Part {
    pub fn of_query(label: &str, query: RemoteQuery) -> Self {
        let columns =
            query.outputs.iter().map(|o| (o.column.clone(), Origin::Sql(o.sql.clone()))).collect();
        Self { label: label.into(), data: Data::Remote(query), columns, window: None }
    }

    /// A table of any source. With `is_glance` it is not going to be read.
    pub async fn of_table(
        label: &str,
        source: &Arc<Source>,
        table: Arc<TableInfo>,
        options: &Options,
        is_glance: bool,
    ) -> Result<Self> {
        let opening = Opening { is_glance, text: text_options(options) };
        let has_masks = options.has("mask_columns");
        let hide = |error| if has_masks { without_record(error, source) } else { error };
        let Some(open) = source.open(&table.entry, &opening).await.map_err(hide)? else {
            let query = RemoteQuery::of_table(source, source.dialect().await?, table);
            return Ok(Self::of_query(label, query));
        };
        let shown = nesting::shown_columns(&*open.dataset, options);
        let columns = open.dataset.info().columns.clone();
        let mut part = Self::of_local(label, columns, Local::of_table(open));
        part.reorder(&shown);
        Ok(part)
    }

    /// Holds an adapter's table as it is now, and says as of when.
    pub(super) async fn pin(&mut self) -> Result<Option<String>> {
        match &mut self.data {
            Data::Remote(_) => Ok(None),
            Data::Local(local) => local.pin().await,
        }
    }

    pub fn of_file(label: &str, file: Arc<dyn Dataset>) -> Self {
        Self::of_local(label, file.info().columns.clone(), Local::of_file(Arc::clone(&file)))
    }

    /// Its files, whether a path names them or a source.
    pub fn files(&self) -> Option<&FileTable> {
        self.local()?.dataset()?.files()
    }

    /// Has its files read in another way.
    pub fn reread(&mut self, files: FileTable) {
        if let Data::Local(local) = &mut self.data {
            local.reread(files);
        }
    }

    /// Where a local part stores a column, unless it computes it.
    pub fn stored(&self, index: usize) -> Option<usize> {
        match self.columns[index].1 {
            Origin::Stored(position) => Some(position),
            _ => None,
        }
    }

    /// A view that only picks rows and columns of one source's table is as good as a table.
    pub fn of_view(cx: &Context, label: &str, plan: LogicalPlan) -> Result<Self> {
        let optimized = cx.state.optimize(&plan).map_err(from_datafusion)?;
        if let Some(query) = as_remote(&optimized) {
            return Ok(Self::of_query(label, under_its_own_names(query)));
        }
        let column = |field: &Arc<arrow::datatypes::Field>| Column {
            name: field.name().clone(),
            ty: concord_udfs::column_type(field),
            nullable: true,
        };
        let columns = optimized.schema().fields().iter().map(column).collect();
        Ok(Self::of_local(label, columns, Local::of_plan(optimized)))
    }

    fn of_local(label: &str, columns: Vec<Column>, local: Local) -> Self {
        let columns =
            columns.into_iter().enumerate().map(|(at, column)| (column, Origin::Stored(at)));
        Self {
            label: label.into(),
            data: Data::Local(local),
            columns: columns.collect(),
            window: None,
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.columns.iter().map(|(column, _)| column)
    }

    pub fn column(&self, index: usize) -> &Column {
        &self.columns[index].0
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
        self.remote().filter(|_| !matches!(self.window, Some(Restriction::Local(..))))
    }

    pub fn local(&self) -> Option<&Local> {
        match &self.data {
            Data::Remote(_) => None,
            Data::Local(local) => Some(local),
        }
    }

    pub fn output(&self, index: usize) -> Option<Output> {
        match &self.columns[index] {
            (column, Origin::Sql(sql)) => {
                Some(Output { column: column.clone(), sql: sql.clone(), is_summary: false })
            }
            _ => None,
        }
    }

    pub fn table(&self) -> Option<&TableInfo> {
        match &self.data {
            Data::Remote(query) => query.table.as_deref(),
            Data::Local(local) => Some(local.table()?.dataset.info()),
        }
    }

    /// Whether an index starts with this column.
    pub fn is_indexed(&self, index: usize) -> bool {
        let name = &self.column(index).name;
        self.table()
            .is_some_and(|table| table.indexes.iter().any(|own| own.columns.first() == Some(name)))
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

    pub fn notes(&self) -> Vec<String> {
        let warnings = self.table().map(|table| table.warnings.clone());
        let notes = warnings
            .or_else(|| Some(self.local()?.file()?.info().warnings.clone()))
            .unwrap_or_default();
        notes.into_iter().map(|note| format!("{}: {note}", self.label)).collect()
    }

    /// Adds a user's filter, once the source has accepted it. Returns the names in it.
    pub async fn add_filter(&mut self, cx: &Context, text: &str) -> Result<Vec<String>> {
        match &mut self.data {
            Data::Remote(query) => {
                let filter = user_sql::expression(&*query.dialect, text, "filter")?;
                query.filters.push(filter.sql);
                describe(query, "1").await.map_err(|error| error.within("filter"))?;
                Ok(filter.names)
            }
            Data::Local(local) => local.add_filter(cx, text).await,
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
                    describe(query, &expression.sql).await?.ty,
                    Origin::Sql(expression.sql),
                    expression.names,
                )
            }
            Data::Local(local) => {
                let computed = Arc::new(local.compile(cx, text, "mapping").await?);
                (computed.ty.clone(), Origin::Computed(computed.clone()), computed.names())
            }
        };
        self.columns.push((Column { name: text.into(), ty, nullable: true }, origin));
        Ok(names)
    }
}

/// The type of a user's expression on its source.
pub async fn describe(query: &RemoteQuery, sql: &str) -> Result<Column> {
    let select = Select {
        columns: vec![sql.into()],
        from: query.from.clone(),
        filters: query.filters.clone(),
        ..Select::default()
    };
    let mut columns = query.source.describe_query(&query.dialect.select(&select)).await?;
    columns
        .pop()
        .ok_or_else(|| concord_error::error!(Source, "the source did not describe an expression"))
}

/// Users' filters name a view's columns, so a view that renames any becomes a derived table.
fn under_its_own_names(mut query: RemoteQuery) -> RemoteQuery {
    let dialect = Arc::clone(&query.dialect);
    if query.outputs.iter().all(|output| output.sql == dialect.quote_name(&output.column.name)) {
        if let Some(table) = query.table.as_mut().map(Arc::make_mut) {
            let is_shown =
                |name: &String| query.outputs.iter().any(|output| output.column.name == *name);
            table.indexes.retain(|index| index.columns.iter().all(is_shown));
        }
        return query;
    }
    let named =
        |output: &Output| format!("{} AS {}", output.sql, dialect.quote_name(&output.column.name));
    let list = query.outputs.iter().map(named).collect::<Vec<_>>().join(", ");
    let filters: String = query
        .filters
        .iter()
        .enumerate()
        .map(|(at, f)| format!(" {} {f}", if at == 0 { "WHERE" } else { "AND" }))
        .collect();
    let from = format!("(SELECT {list} FROM {}{filters}) renamed", query.from);
    let columns: Vec<_> = query.outputs.iter().map(|output| output.column.clone()).collect();
    RemoteQuery {
        base: query.base,
        ..RemoteQuery::of_columns(&query.source, dialect, from, &columns)
    }
}
