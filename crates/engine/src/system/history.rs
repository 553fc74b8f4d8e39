//! The tables of history. They read the store only when they are scanned, a page at a time.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use concord_error::{Result, error};
use concord_federation::from_datafusion;
use concord_store::Store;
use concord_store::history::{Column, ColumnType, Condition, TABLES, Table};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::scalar::ScalarValue;
use futures::{Stream, TryStreamExt};
use rusqlite::types::{Value, ValueRef};

use crate::batches::{flags, integers, microseconds, optional_texts};
use crate::engine::Engine;

/// Some columns of some rows of one table.
#[derive(Clone)]
pub struct History {
    store: Arc<Store>,
    table: &'static Table,
    columns: Vec<&'static Column>,
    conditions: Vec<Condition>,
    pub schema: SchemaRef,
}

pub fn table(engine: &Arc<Engine>, name: &str) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(History::new(engine, name)?))
}

impl History {
    /// All of the table of this name.
    pub fn new(engine: &Engine, name: &str) -> Result<Self> {
        let table = TABLES.iter().find(|table| table.name == name);
        let table = table.ok_or_else(|| error!(Internal, "there is no history of {name}"))?;
        let columns: Vec<_> = table.columns.iter().collect();
        let schema = schema_of(&columns);
        Ok(Self { store: engine.store.clone(), table, columns, conditions: Vec::new(), schema })
    }

    /// Keeps only these columns, in this order.
    pub fn select<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let columns: Vec<_> = names.into_iter().filter_map(|name| self.column(name)).collect();
        Self { schema: schema_of(&columns), columns, ..self }
    }

    /// Leaves out the rows that fail a filter, if the store can apply it.
    pub fn filter(mut self, filter: &Expr) -> Self {
        self.conditions.extend(self.condition(filter));
        self
    }

    /// Reads the rows, a page at a time.
    pub fn batches(self) -> impl Stream<Item = Result<RecordBatch>> + Send {
        async_stream::try_stream! {
            let mut next = Some(0);
            while let Some(start) = next {
                let page = self.store.page(self.table, &self.columns, &self.conditions, start)?;
                next = page.next;
                yield self.batch(&page.rows)?;
                tokio::task::yield_now().await;
            }
        }
    }

    fn batch(&self, rows: &[Vec<Value>]) -> Result<RecordBatch> {
        let arrays = self.columns.iter().enumerate().map(|(index, column)| {
            array(column.column_type, rows.iter().map(move |row| ValueRef::from(&row[index])))
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays.collect(), &options)
            .map_err(|cause| from_datafusion(cause.into()))
    }

    fn column(&self, name: &str) -> Option<&'static Column> {
        self.table.columns.iter().find(|column| column.name == name)
    }

    fn condition(&self, filter: &Expr) -> Option<Condition> {
        let Expr::BinaryExpr(comparison) = filter else { return None };
        let column = self.column(&comparison.left.try_as_col()?.name)?;
        let operator = match comparison.op {
            Operator::Eq => "=",
            Operator::Lt => "<",
            Operator::LtEq => "<=",
            Operator::Gt => ">",
            Operator::GtEq => ">=",
            _ => return None,
        };
        let value = match (column.column_type, comparison.right.as_literal()?) {
            (ColumnType::Integer, ScalarValue::Int64(Some(number)))
            | (ColumnType::Time, ScalarValue::TimestampMicrosecond(Some(number), _)) => {
                Value::Integer(*number)
            }
            (ColumnType::Text, text) => Value::Text(text.try_as_str()??.into()),
            _ => return None,
        };
        Some(Condition { column, operator, value })
    }
}

fn schema_of(columns: &[&Column]) -> SchemaRef {
    let field = |column: &&Column| {
        let empty = array(column.column_type, std::iter::empty());
        Field::new(column.name, empty.data_type().clone(), true)
    };
    Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
}

fn array<'a>(column_type: ColumnType, cells: impl Iterator<Item = ValueRef<'a>>) -> ArrayRef {
    match column_type {
        ColumnType::Integer => integers(cells.map(|cell| cell.as_i64().ok())),
        ColumnType::Real => Arc::new(Float64Array::from_iter(cells.map(|cell| cell.as_f64().ok()))),
        ColumnType::Text => optional_texts(cells.map(|cell| cell.as_str().ok())),
        ColumnType::Boolean => flags(cells.map(|cell| cell == ValueRef::Integer(1))),
        ColumnType::Time => microseconds(cells.map(|cell| cell.as_i64().ok())),
    }
}

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "concord.{}", self.table.name)
    }
}

impl TableProvider for History {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>, DataFusionError> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    concord_federation::boxed_scan!(History);
}

impl History {
    async fn plan_scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        let mut scan = filters.iter().fold(self.clone(), Self::filter);
        if let Some(projection) = projection {
            scan = scan.select(projection.iter().map(|index| self.columns[*index].name));
        }
        let schema = scan.schema.clone();
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            vec![Arc::new(scan)],
            None,
            [],
            false,
            limit,
        )?))
    }
}

impl PartitionStream for History {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches =
            self.clone().batches().map_err(|error| DataFusionError::External(error.into()));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
