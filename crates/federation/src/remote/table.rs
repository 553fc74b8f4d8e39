//! A remote query as a table of DataFusion's.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use concord_udfs::to_datafusion;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchemaRef, TableReference};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;

use super::{JoinKeys, RemoteQuery, scan};
use crate::{LazyExec, arrow_field};

/// So many keys of a join are worth sending to a table of any size.
const FEW_KEYS: usize = 1000;

#[derive(Debug, Clone)]
pub(crate) struct RemoteTable {
    pub query: RemoteQuery,
    pub schema: SchemaRef,
    pub estimated_rows: Option<u64>,
    /// Only the rows are needed whose output at each position is among these keys.
    pub join_keys: Vec<(usize, Arc<JoinKeys>)>,
}

impl TableProvider for RemoteTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    crate::boxed_scan!(RemoteTable);
}

impl RemoteTable {
    pub fn new(query: RemoteQuery) -> Self {
        let fields: Vec<_> =
            query.outputs.iter().map(|output| arrow_field(&output.column)).collect();
        let estimated_rows = query.table.as_ref().and_then(|table| table.estimated_rows);
        Self { query, schema: Arc::new(Schema::new(fields)), estimated_rows, join_keys: Vec::new() }
    }

    /// The table that a scan reads, if it is one of these, with the scan's columns and limit.
    pub fn behind(scan: &TableScan) -> Option<Self> {
        let provider = source_as_provider(&scan.source).ok()?;
        let table = (&*provider as &dyn std::any::Any).downcast_ref::<Self>()?;
        let query = table.query.narrowed(scan.projection.as_ref(), scan.fetch);
        Some(Self { query, schema: Arc::clone(scan.projected_schema.inner()), ..table.clone() })
    }

    /// A scan of all of it, whose columns have the names of `schema`.
    pub fn into_plan(self, schema: &DFSchemaRef) -> LogicalPlan {
        LogicalPlan::TableScan(TableScan {
            table_name: TableReference::bare(crate::scan_name(self.query.source.name())),
            source: provider_as_source(Arc::new(self)),
            projection: None,
            projected_schema: Arc::clone(schema),
            filters: Vec::new(),
            fetch: None,
            statistics_requests: Default::default(),
        })
    }

    /// The query with a condition for each join whose keys are known by now.
    fn narrowed_by_keys(&self) -> RemoteQuery {
        let rows = self.estimated_rows.and_then(|rows| usize::try_from(rows).ok());
        let worthwhile = rows.map_or(usize::MAX, |rows| rows.max(FEW_KEYS));
        let mut room = worthwhile.min(self.query.dialect.list_limits().1);
        self.join_keys.iter().fold(self.query.clone(), |query, (index, keys)| {
            query.narrowed_to(*index, keys, &mut room)
        })
    }

    async fn plan_scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let query = self.query.narrowed(projection, limit);
        // Running it would be refused too. This way nothing else of the plan has started by then.
        query.source.allow(query.discloses(), "this query").map_err(to_datafusion)?;
        let schema = datafusion::common::project_schema(&self.schema, projection)?;
        let shown = if self.join_keys.is_empty() { query } else { query.awaiting_keys() };
        let description = vec![shown.explain()];
        let scanned = Arc::new((self.clone(), projection.cloned(), Arc::clone(&schema)));
        let work = move |task, log| {
            let scanned = Arc::clone(&scanned);
            // A join reads its first side to the end before it asks the second for a row.
            let when_first_read = async move {
                let (table, projection, schema) = &*scanned;
                let query = table.narrowed_by_keys().narrowed(projection.as_ref(), limit);
                scan::stream(Arc::new(query), Arc::clone(schema), task, log)
            };
            futures::stream::once(when_first_read).flatten().boxed()
        };
        Ok(LazyExec::plan("RemoteQuery", description, schema, Box::new(work)))
    }
}
