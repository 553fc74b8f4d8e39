//! A remote query as a table of DataFusion's.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use concord_udfs::to_datafusion;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::{RemoteQuery, scan};
use crate::{LazyExec, arrow_field};

#[derive(Debug)]
pub(crate) struct RemoteTable {
    pub query: RemoteQuery,
    pub schema: SchemaRef,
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
        Self { query, schema: Arc::new(Schema::new(fields)) }
    }

    async fn plan_scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let query = Arc::new(self.query.narrowed(projection, limit));
        // Running it would be refused too. This way nothing else of the plan has started by then.
        query.source.allow(query.discloses(), "this query").map_err(to_datafusion)?;
        let schema = datafusion::common::project_schema(&self.schema, projection)?;
        let description = vec![query.explain()];
        let output = Arc::clone(&schema);
        let work =
            move |task, log| scan::stream(Arc::clone(&query), Arc::clone(&output), task, log);
        Ok(LazyExec::plan("RemoteQuery", description, schema, Box::new(work)))
    }
}
