//! Turns the stored columns of a local part into the rows of a check: it applies the user's filters
//! and computes the mapped columns. It has a form that can be sent to an executor.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use chrono::{DateTime, Utc};
use concord_error::{Error, Result, error};
use concord_federation::adapter::Scan;
use concord_federation::files::Share;
use concord_federation::from_datafusion;
use concord_sql_compat::{begin_statement, parse_expression, plan_expression};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

use super::local::{Local, LocalExpr};
use super::part::{Origin, Part};
use super::pinned::arrange;
use crate::context::Context;

/// Some columns of a local part, of the rows that pass its filters.
pub struct Projection {
    /// The stored columns that it takes, in order.
    pub(super) stored: Vec<usize>,
    filters: Vec<LocalExpr>,
    origins: Vec<Origin>,
}

/// A [`Projection`] as text, with the settings of the statement that it belongs to.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SentProjection {
    filters: Vec<SentExpr>,
    columns: Vec<SentColumn>,
    time_zone: String,
    started_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum SentColumn {
    Stored(usize),
    Computed(SentExpr),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SentExpr {
    sql: String,
    inputs: Vec<usize>,
    /// Of those inputs, as an Arrow stream with no batch.
    schema: Vec<u8>,
    /// What it must come to once its constants are worked out.
    simplified: String,
}

impl Projection {
    pub(super) fn new(part: &Part, local: &Local, columns: &[usize]) -> Self {
        let origins = columns.iter().map(|column| part.columns[*column].1.clone()).collect();
        Self::from_parts(local.unapplied_filters(), origins)
    }

    fn from_parts(filters: Vec<LocalExpr>, origins: Vec<Origin>) -> Self {
        let mut stored: Vec<_> = filters.iter().flat_map(|filter| filter.inputs.clone()).collect();
        for origin in &origins {
            match origin {
                Origin::Stored(index) => stored.push(*index),
                Origin::Computed(computed) => stored.extend(&computed.inputs),
                Origin::Sql(_) => {}
            }
        }
        stored.sort_unstable();
        stored.dedup();
        Self { stored, filters, origins }
    }

    /// `batch` has the stored columns that it takes.
    pub fn apply(&self, mut batch: RecordBatch) -> Result<RecordBatch> {
        for filter in &self.filters {
            batch = filter.keep(&batch, &self.stored)?;
        }
        arrange(&batch, &self.stored, &self.origins)
    }

    /// By which a scan may pass over files.
    pub fn filters(&self) -> Vec<Expr> {
        self.filters.iter().map(|filter| filter.simple.clone()).collect()
    }

    /// `None` if another process might get other values from it.
    pub fn to_send(&self, cx: &Context) -> Option<SentProjection> {
        let column = |origin: &Origin| match origin {
            Origin::Stored(index) => Some(SentColumn::Stored(*index)),
            Origin::Computed(computed) => SentExpr::new(computed).map(SentColumn::Computed),
            Origin::Sql(_) => None,
        };
        Some(SentProjection {
            filters: self.filters.iter().map(SentExpr::new).collect::<Option<_>>()?,
            columns: self.origins.iter().map(column).collect::<Option<_>>()?,
            time_zone: cx.state.config_options().execution.time_zone.clone()?,
            started_at: cx.run.started_at,
        })
    }
}

impl Part {
    /// About `count` shares of a local part, with what makes these columns of their rows. `None`
    /// unless it is files that can be read in pieces.
    pub fn shares(&self, columns: &[usize], count: usize) -> Option<(Vec<Share>, Projection)> {
        let local = self.local()?;
        let projection = Projection::new(self, local, columns);
        let scan = Scan {
            columns: projection.stored.clone(),
            filters: projection.filters(),
            ..Scan::default()
        };
        Some((local.dataset()?.shares(&scan, count)?, projection))
    }
}

impl SentProjection {
    /// `base` is the state on a copy of which this process plans its statements.
    pub fn compile(&self, base: &SessionState) -> Result<Projection> {
        let mut state = base.clone();
        begin_statement(&mut state, self.time_zone.clone(), self.started_at.timestamp_micros())
            .map_err(from_datafusion)?;
        let compile = |expr: &SentExpr| expr.compile(&state, self.started_at);
        let origin = |column: &SentColumn| match column {
            SentColumn::Stored(index) => Ok(Origin::Stored(*index)),
            SentColumn::Computed(expr) => compile(expr).map(Arc::new).map(Origin::Computed),
        };
        let filters = self.filters.iter().map(compile).collect::<Result<_>>()?;
        Ok(Projection::from_parts(filters, self.columns.iter().map(origin).collect::<Result<_>>()?))
    }
}

impl SentExpr {
    fn new(expr: &LocalExpr) -> Option<Self> {
        if expr.simple.is_volatile() {
            return None;
        }
        Some(Self {
            sql: expr.sql.clone(),
            inputs: expr.inputs.clone(),
            schema: StreamWriter::try_new(Vec::new(), &expr.schema).ok()?.into_inner().ok()?,
            simplified: expr.simple.to_string(),
        })
    }

    fn compile(&self, state: &SessionState, started_at: DateTime<Utc>) -> Result<LocalExpr> {
        let stream = StreamReader::try_new(&self.schema[..], None).map_err(|_| self.is_other())?;
        let schema: SchemaRef = stream.schema();
        let parsed = parse_expression(&self.sql).map_err(|_| self.is_other())?;
        let compiled = || {
            let logical =
                plan_expression(state, parsed, &DFSchema::try_from(Arc::clone(&schema))?)?;
            let (sql, inputs) = (self.sql.clone(), self.inputs.clone());
            LocalExpr::new(state, started_at, logical, sql, inputs, schema)
        };
        let compiled = compiled().map_err(from_datafusion)?;
        match compiled.simple.to_string() == self.simplified {
            true => Ok(compiled),
            false => Err(self.is_other()),
        }
    }

    fn is_other(&self) -> Error {
        error!(Unsupported, "\"{}\" does not mean here what it does to the coordinator", self.sql)
    }
}
