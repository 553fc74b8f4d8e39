//! Files, adapters' tables, and views that no source can run: their own SQL is Concord's.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use chrono::{DateTime, Utc};
use concord_canon::{ColumnType, Value};
use concord_connectors::Batches;
use concord_error::{Result, error};
use concord_federation::adapter::{Dataset, OpenTable, Scan};
use concord_federation::files::{self, FileTable, KeyFilter};
use concord_federation::{LocalProvider, Pinned, Provider, Source, from_datafusion, names};
use concord_sql_compat::{parse_expression, plan_expression};
use concord_udfs::Cells;
use datafusion::common::DFSchema;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::find_aggregate_exprs;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execute_stream;
use datafusion::sql::sqlparser::ast::{self, visit_expressions_mut};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::OnceCell;

use super::part::LocalWindow;
use crate::context::Context;

/// The rows of a part that Concord filters itself.
#[derive(Clone)]
pub struct Local {
    rows: LocalProvider,
    /// The columns with the types that SQL sees. For a text file, finding them takes a pass.
    schema: Arc<OnceCell<SchemaRef>>,
    pub(super) filters: Vec<LocalExpr>,
}

/// A user's expression over some of the stored columns.
#[derive(Clone)]
pub struct LocalExpr {
    pub ty: ColumnType,
    pub(super) inputs: Vec<usize>,
    pub(super) schema: SchemaRef,
    /// As SQL, with its columns under their exact names.
    pub(super) sql: String,
    logical: Expr,
    /// With its constants worked out and its types settled.
    pub(super) simple: Expr,
    physical: Arc<dyn PhysicalExpr>,
}

impl Local {
    pub(super) fn new(rows: LocalProvider) -> Self {
        Self { rows, schema: Arc::default(), filters: Vec::new() }
    }

    pub fn file(&self) -> Option<&Arc<dyn Dataset>> {
        match &self.rows {
            LocalProvider::Files(file) => Some(file),
            _ => None,
        }
    }

    pub(super) fn table(&self) -> Option<&OpenTable> {
        match &self.rows {
            LocalProvider::Table(table) => Some(table),
            _ => None,
        }
    }

    pub(super) fn dataset(&self) -> Option<&Arc<dyn Dataset>> {
        self.file().or(self.table().map(|table| &table.dataset))
    }

    pub(super) fn reread(&mut self, files: FileTable) {
        if let LocalProvider::Files(dataset) | LocalProvider::Table(OpenTable { dataset, .. }) =
            &mut self.rows
        {
            *dataset = files::reread(&**dataset, files);
        }
    }

    pub(super) async fn pin(&mut self) -> Result<Option<String>> {
        match &mut self.rows {
            LocalProvider::Table(table) => table.pin().await,
            LocalProvider::Files(file) => {
                let Some((held, as_of)) = Arc::clone(file).pin().await? else { return Ok(None) };
                *file = held;
                Ok(Some(as_of))
            }
            LocalProvider::Plan(_) => Ok(None),
        }
    }

    /// The filters that the rows of a scan have yet to pass.
    pub(super) fn unapplied_filters(&self) -> Vec<LocalExpr> {
        let is_applied = |filter: &LocalExpr| {
            self.table().is_some_and(|table| table.dataset.applies(&filter.simple))
        };
        self.filters.iter().filter(|filter| !is_applied(filter)).cloned().collect()
    }

    pub(super) fn sources(&self) -> Vec<Arc<Source>> {
        match &self.rows {
            LocalProvider::Files(_) => Vec::new(),
            LocalProvider::Table(table) => vec![Arc::clone(&table.source)],
            LocalProvider::Plan(plan) => Source::all_in(plan),
        }
    }

    /// Changes whenever its stored rows do. `None` if there is no such sign.
    pub fn version(&self) -> Option<String> {
        self.dataset()?.version()
    }

    pub fn is_unfiltered(&self) -> bool {
        self.filters.is_empty()
    }

    /// The users' filters, as SQL that Concord runs.
    pub fn filter_texts(&self) -> Vec<String> {
        self.filters.iter().map(|filter| format!("({})", filter.sql)).collect()
    }

    async fn sql_schema(&self) -> Result<&SchemaRef> {
        let find = || async {
            match &self.rows {
                LocalProvider::Files(file) => Arc::clone(file).sql_schema().await,
                LocalProvider::Table(table) => table.sql_schema().await,
                LocalProvider::Plan(plan) => Ok(Arc::clone(plan.schema().inner())),
            }
        };
        self.schema.get_or_try_init(find).await
    }

    pub(super) async fn add_filter(&mut self, cx: &Context, text: &str) -> Result<Vec<String>> {
        if let LocalProvider::Table(table) = &mut self.rows
            && table.add_own_filter(text).await?
        {
            return Ok(Vec::new());
        }
        let filter = self.compile(cx, text, "filter").await?;
        if filter.physical.data_type(&filter.schema).ok() != Some(DataType::Boolean) {
            return Err(error!(TypeMismatch, "filter \"{text}\" is not a condition"));
        }
        let names = filter.names();
        self.filters.push(filter);
        Ok(names)
    }

    /// Names find their columns as in the arguments of a check. Gives the SQL with those, too.
    async fn parse(&self, cx: &Context, text: &str, purpose: &str) -> Result<(Expr, String)> {
        let schema = self.sql_schema().await?;
        let mut expr = parse_expression(text)
            .map_err(|cause| error!(Syntax, "{purpose} is not one expression: {cause}"))?;
        let _ = visit_expressions_mut(&mut expr, |part| {
            let known = schema.fields().iter().map(|field| field.name().as_str());
            let name = match &*part {
                ast::Expr::Identifier(name) => name.value.clone(),
                ast::Expr::CompoundIdentifier(path) => {
                    path.iter().map(|step| step.value.as_str()).collect::<Vec<_>>().join(".")
                }
                _ => return ControlFlow::Continue(()),
            };
            if let Ok(Some(index)) = names::find(&name, known, "column") {
                let found = ast::Ident::with_quote('"', schema.field(index).name());
                *part = ast::Expr::Identifier(found);
            }
            ControlFlow::<()>::Continue(())
        });
        let sql = expr.to_string();
        let schema = DFSchema::try_from(Arc::clone(schema)).map_err(from_datafusion)?;
        let planned = plan_expression(&cx.state, expr, &schema);
        Ok((planned.map_err(|cause| from_datafusion(cause).within(purpose))?, sql))
    }

    pub(super) async fn compile(
        &self,
        cx: &Context,
        text: &str,
        purpose: &str,
    ) -> Result<LocalExpr> {
        let (logical, sql) = self.parse(cx, text, purpose).await?;
        let all = self.sql_schema().await?;
        let used =
            logical.column_refs().into_iter().filter_map(|column| all.index_of(&column.name).ok());
        let mut inputs: Vec<_> = used.collect();
        inputs.sort_unstable();
        let offset = self.dataset().map_or(0, |dataset| dataset.sql_offset());
        let compiled = || {
            let schema = Arc::new(all.project(&inputs)?);
            let inputs = inputs.iter().map(|input| input + offset).collect();
            LocalExpr::new(&cx.state, cx.run.started_at, logical, sql, inputs, schema)
        };
        compiled().map_err(|cause| from_datafusion(cause).within(purpose))
    }

    /// The stored columns at these positions. Rows outside `window`, which is on the stored column
    /// at the position beside it, may be left out.
    pub(super) async fn scan(
        &self,
        cx: &Context,
        pinned: &Pinned,
        columns: &[usize],
        window: Option<(usize, LocalWindow)>,
        key_filter: Option<KeyFilter>,
    ) -> Result<Batches<'static>> {
        let mut filters: Vec<_> = self.filters.iter().map(|f| f.simple.clone()).collect();
        match &self.rows {
            LocalProvider::Files(file) => Ok(Arc::clone(file).scan(Scan {
                columns: columns.to_vec(),
                filters,
                key_filter,
                ..Scan::default()
            })),
            LocalProvider::Table(table) => {
                let mut masked_filters = 0;
                if let Some((column, window)) = window
                    && let Some(filter) =
                        table.window(self.sql_schema().await?, column, &window.bounds)
                {
                    filters.push(filter);
                    masked_filters = window.is_masked.into();
                }
                let scan = Scan {
                    columns: columns.to_vec(),
                    filters,
                    masked_filters,
                    limit: None,
                    key_filter,
                };
                if cx.skips_read(|| table.explain(&scan)) {
                    return Ok(futures::stream::empty().boxed());
                }
                Ok(table.scan(scan, Arc::clone(&cx.run), cx.log.clone()))
            }
            LocalProvider::Plan(plan) => {
                let all = plan.schema().columns();
                let chosen = columns.iter().map(|index| Expr::Column(all[*index].clone()));
                run(cx, pinned, LogicalPlanBuilder::from(Arc::clone(plan)).project(chosen)).await
            }
        }
    }

    /// A user's aggregate for each group of the stored columns `groups`, which come first.
    pub(super) async fn aggregate(
        &self,
        cx: &Context,
        pinned: &Pinned,
        text: &str,
        groups: &[String],
    ) -> Result<(Batches<'static>, ColumnType)> {
        let (expr, _) = self.parse(cx, text, "the custom metric").await?;
        let input = match &self.rows {
            LocalProvider::Plan(plan) => Ok(LogicalPlanBuilder::from(Arc::clone(plan))),
            rows => {
                let table = Provider::Local(rows.clone()).into_table().await?;
                LogicalPlanBuilder::scan("table", provider_as_source(table), None)
            }
        };
        let groups: Vec<_> = groups.iter().map(datafusion::prelude::ident).collect();
        let planned = || {
            let mut filters = self.filters.iter().map(|filter| filter.logical.clone());
            let input = filters.try_fold(input?, LogicalPlanBuilder::filter)?;
            let summed = input.aggregate(groups.clone(), find_aggregate_exprs([&expr]))?;
            summed.project(groups.iter().cloned().chain([expr.clone().alias("metric")]))
        };
        let plan = planned().map_err(from_datafusion)?;
        let ty = concord_udfs::column_type(plan.schema().field(groups.len()));
        Ok((run(cx, pinned, Ok(plan)).await?, ty))
    }
}

/// Runs a plan on the check's own connections.
async fn run(
    cx: &Context,
    pinned: &Pinned,
    plan: datafusion::error::Result<LogicalPlanBuilder>,
) -> Result<Batches<'static>> {
    let mut state = (*cx.state).clone();
    state.config_mut().set_extension(Arc::new(pinned.clone()));
    let started = async {
        execute_stream(state.create_physical_plan(&plan?.build()?).await?, state.task_ctx())
    };
    Ok(started.await.map_err(from_datafusion)?.map_err(from_datafusion).boxed())
}

impl LocalExpr {
    /// `schema` is that of the `inputs`, and `started_at` the start of the statement.
    pub(super) fn new(
        state: &SessionState,
        started_at: DateTime<Utc>,
        logical: Expr,
        sql: String,
        inputs: Vec<usize>,
        schema: SchemaRef,
    ) -> datafusion::error::Result<Self> {
        let typed = Arc::new(DFSchema::try_from(Arc::clone(&schema))?);
        let context = SimplifyContext::builder()
            .with_schema(Arc::clone(&typed))
            .with_query_execution_start_time(Some(started_at));
        let simplifier = ExprSimplifier::new(context.build());
        let simple = simplifier.simplify(simplifier.coerce(logical.clone(), &typed)?)?;
        let physical = state.create_physical_expr(simple.clone(), &typed)?;
        let ty = concord_udfs::column_type(&*physical.return_field(&schema)?);
        Ok(Self { ty, inputs, schema, sql, logical, simple, physical })
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    /// `stored` lists the stored columns that `batch` holds.
    pub(super) fn evaluate(&self, batch: &RecordBatch, stored: &[usize]) -> Result<ArrayRef> {
        let positions: Vec<_> =
            self.inputs.iter().map(|input| stored.partition_point(|at| at < input)).collect();
        let raw = batch.project(&positions).map_err(|cause| from_datafusion(cause.into()))?;
        let value = self.physical.evaluate(&files::typed(&raw, &self.schema)?);
        value.and_then(|value| value.into_array(batch.num_rows())).map_err(from_datafusion)
    }

    pub(super) fn keep(&self, batch: &RecordBatch, stored: &[usize]) -> Result<RecordBatch> {
        keep_rows(batch, self.evaluate(batch, stored)?.as_boolean())
    }
}

/// The rows whose last column passes a test, without that column.
pub(super) fn keep_by_last(
    batch: &RecordBatch,
    ty: &ColumnType,
    test: &(dyn Fn(Value<'_>) -> bool + Send + Sync),
) -> Result<RecordBatch> {
    let mut batch = batch.clone();
    let cells = Cells::new(&batch.remove_column(batch.num_columns() - 1))?;
    keep_rows(&batch, &(0..batch.num_rows()).map(|row| Some(test(cells.value(row, ty)))).collect())
}

pub fn keep_rows(batch: &RecordBatch, wanted: &BooleanArray) -> Result<RecordBatch> {
    arrow::compute::filter_record_batch(batch, wanted)
        .map_err(|cause| from_datafusion(cause.into()))
}
