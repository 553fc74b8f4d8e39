//! The engine's side of monitors: it runs their SQL, and shows their history and what runs now.

pub mod activity;
pub mod ad_hoc;
pub mod history;
mod sources;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, Schema};
use arrow::util::display::array_value_to_string;
use concord_error::{Result, error};
use concord_federation::{RunContext, from_datafusion, run};
use concord_monitors::{CheckRequest, Evidence, QueryKind, Record, RunSql, Verdicts};
use concord_store::history::Difference;
use futures::TryStreamExt;
use futures::future::BoxFuture;

use crate::plan::Planner;
use crate::syntax::Kind;
use crate::{Engine, Outcome, Rows, Session, Statement};

impl Engine {
    /// Runs monitors on their schedules, and delivers their alerts, until the shutdown.
    pub fn start_scheduler(self: &Arc<Self>) {
        self.monitors.serve(self.monitor_sql());
    }

    /// Starts no more scheduled runs, and waits for those under way and for their alerts.
    pub async fn drain_monitors(&self) {
        self.monitors.drain().await;
    }

    pub(crate) fn monitor_sql(self: &Arc<Self>) -> Arc<dyn RunSql> {
        Arc::new(MonitorSql(self.clone()))
    }
}

/// Runs each query in a new session with an admin's rights: only an admin can have written it.
struct MonitorSql(Arc<Engine>);

impl RunSql for MonitorSql {
    fn sources_of(&self, query: &str) -> BTreeSet<String> {
        sources::of(&self.0, query)
    }

    fn check<'a>(
        &'a self,
        request: CheckRequest<'a>,
        verdicts: &'a mut Verdicts,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let session = self.0.admin_session();
            let mut run = session.new_run();
            (run.started_at, run.cancel) = (request.started_at, request.cancel);
            run.watermarks = Some(request.watermarks);
            run.differences_to_keep = request.differences_to_keep;
            let run = Arc::new(run);
            let _listed = self.0.activity.enter_check(request.run_id, request.query, &run);
            let outcome = async {
                let statement = one_query(request.query)?;
                let mut rows = rows_of(&session, &statement, &run).await?;
                verdicts.kind = kind_of(&session, &statement, &rows.schema())?;
                while let Some(batch) = rows.try_next().await? {
                    if matches!(verdicts.kind, QueryKind::Differences) && !run.gave_differences() {
                        continue;
                    }
                    (0..batch.num_rows())
                        .try_for_each(|row| verdicts.push(|| record(&batch, row)))?;
                }
                Ok(())
            };
            let outcome = outcome.await;
            verdicts.evidence = run.take_evidence().into_iter().map(evidence).collect();
            verdicts.notices = run.take_notices();
            outcome
        })
    }

    fn matching<'a>(&'a self, run_id: i64, condition: &'a str) -> BoxFuture<'a, Result<Vec<i64>>> {
        Box::pin(async move {
            let session = self.0.admin_session();
            let mut run = session.new_run();
            run.watermarks = Some(Default::default());
            let statement = one_query(&format!(
                "SELECT result_id FROM concord.results WHERE run_id = {run_id} AND ({condition})"
            ))?;
            let batches: Vec<_> =
                rows_of(&session, &statement, &Arc::new(run)).await?.try_collect().await?;
            let ids =
                batches.iter().filter_map(|batch| batch.column(0).as_primitive_opt::<Int64Type>());
            Ok(ids.flatten().flatten().collect())
        })
    }
}

/// Plans a check's query without running it, and refuses one that gives no verdict, or whose
/// tables, columns or options are wrong.
pub async fn validate_check(session: &Session, query: &str, run: &Arc<RunContext>) -> Result<()> {
    let statement = one_query(query)?;
    let schema = session.describe(&statement, &[], run.clone()).await?.schema;
    kind_of(session, &statement, schema.as_deref().unwrap_or(&Schema::empty()))?;
    let Kind::Query(query) = &statement.kind else {
        return Err(error!(Syntax, "a check cannot be a COPY"));
    };
    Planner::new(session, &Arc::new(session.new_run().rehearsing())).rehearse(query).await
}

/// Plans an alert's condition down to its types, for a run that does not exist.
pub async fn validate_condition(engine: &Arc<Engine>, condition: &str) -> Result<()> {
    engine.monitor_sql().matching(0, condition).await.map(drop)
}

fn one_query(sql: &str) -> Result<Statement> {
    match <[Statement; 1]>::try_from(crate::parse(sql)?) {
        Ok([query]) if query.is_query() && query.parameter_count() == 0 => Ok(query),
        _ => Err(error!(Syntax, "expected one query without parameters")),
    }
}

async fn rows_of(session: &Session, query: &Statement, run: &Arc<RunContext>) -> Result<Rows> {
    match session.execute(query, run.clone()).await? {
        Outcome::Rows(rows) => Ok(rows),
        Outcome::Done { .. } => Err(error!(Internal, "a query gave no result")),
    }
}

fn kind_of(session: &Session, query: &Statement, schema: &Schema) -> Result<QueryKind> {
    match schema.fields().iter().filter(|field| field.name().eq_ignore_ascii_case("status")).count()
    {
        0 if query.asserts() => Ok(QueryKind::Assertion),
        0 if session.reports_differences(query) => Ok(QueryKind::Differences),
        0 => Err(error!(InvalidArgument, "the query has no \"status\" column").with_hint(
            "A check gives a status of 'pass', 'fail', 'error' or 'skipped', reads \
             reconcile_diff, or calls recon_assert.",
        )),
        1 => Ok(QueryKind::Verdicts),
        _ => Err(error!(Ambiguous, "the query has more than one \"status\" column")),
    }
}

fn record(batch: &RecordBatch, row: usize) -> Result<Record> {
    let mut record = Record::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        if column.slice(row, 1).logical_null_count() == 0 {
            let text = array_value_to_string(column, row);
            record
                .insert(field.name().clone(), text.map_err(|cause| from_datafusion(cause.into()))?);
        }
    }
    Ok(record)
}

fn evidence(seen: run::Evidence) -> Evidence {
    let difference = |each: run::Difference| Difference {
        kind: Some(each.kind),
        row_key: Some(each.row_key),
        column_name: each.column_name,
        source_value: each.source_value,
        target_value: each.target_value,
        cause: each.cause,
        hint: each.hint,
    };
    Evidence {
        check_name: seen.check_name,
        tables: (seen.source_table, seen.target_table),
        options: seen.options,
        snapshots: seen.snapshots,
        source_rows: seen.source_rows.and_then(|rows| rows.try_into().ok()),
        target_rows: seen.target_rows.and_then(|rows| rows.try_into().ok()),
        differences: seen.differences.into_iter().map(difference).collect(),
        more_differences: seen.more_differences,
        advances_on_failure: seen.watermark.as_ref().is_some_and(|end| end.even_on_failure),
        masks_window: seen.watermark.as_ref().is_some_and(|end| end.is_masked),
        window_to: seen.watermark.map(|end| end.value),
    }
}
