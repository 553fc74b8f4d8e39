//! The engine's side of monitors: it runs their SQL.

pub mod ad_hoc;
mod pair_runs;
mod whole_list;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Int64Type, Schema};
use concord_error::{Result, error};
use concord_federation::{Job, RunContext};
use concord_monitors::{CheckRequest, Health, ResultCollector, RunSql, not_a_check};
use concord_report::Judgment;
use concord_store::history::RunEntry;
use futures::TryStreamExt;
use futures::future::BoxFuture;

use self::whole_list::gives_whole_list;
use crate::dependencies;
use crate::plan::Planner;
use crate::statement::Kind;
use crate::{Engine, Outcome, Rows, Session, Statement};

impl Engine {
    /// Makes alerts link to their runs in the console at this URL.
    pub fn link_alerts_to(&self, console_url: String) {
        self.monitors.link_to_console(console_url);
    }

    /// Runs monitors on their schedules, and delivers their alerts, until the shutdown.
    pub fn start_scheduler(self: &Arc<Self>) {
        self.monitors.serve(self.monitor_sql());
    }

    /// Starts no more scheduled runs, and waits for those under way and for their alerts.
    pub async fn drain_monitors(&self) {
        self.monitors.drain().await;
    }

    /// What keeps the monitors from doing their work. It waits for neither the store nor a source.
    pub fn health(&self) -> Health {
        self.monitors.health()
    }

    pub(crate) fn monitor_sql(self: &Arc<Self>) -> Arc<dyn RunSql> {
        Arc::new(MonitorSql(self.clone()))
    }
}

/// Runs each query in a new session with an admin's rights: only an admin can have written it.
struct MonitorSql(Arc<Engine>);

impl RunSql for MonitorSql {
    fn sources_of(&self, query: &str) -> BTreeSet<String> {
        dependencies::sources_read_by(&self.0, query)
    }

    fn note_run(&self, run: &RunEntry) -> Result<()> {
        pair_runs::note_run(&self.0, run)
    }

    fn check<'a>(
        &'a self,
        request: CheckRequest<'a>,
        results: &'a mut ResultCollector,
    ) -> BoxFuture<'a, Judgment> {
        Box::pin(async move {
            let session = self.0.admin_session();
            let mut run = session.new_run();
            run.started_at = request.started_at;
            run.cancel = request.cancel;
            run.watermarks = Some(request.watermarks);
            run.job = request.job.map(|name| Arc::new(Job::new(name, true)));
            run.differences_to_keep = request.differences_to_keep;
            run.keep_cells = request.differences_to_keep > 0;
            run.keep_findings_of_lists = run.keep_cells
                && one_query(request.query)
                    .is_ok_and(|query| query.kind.tree().is_some_and(gives_whole_list));
            let run = Arc::new(run);
            let _listed = self.0.activity.enter_check(request.run_id, request.query, &run);
            judge_into(results, &session, request.query, &run).await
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
    // As when it runs, it sees neither the settings nor the temporary views of its maker.
    let session = &session.engine.admin_session();
    let statement = one_query(query)?;
    let schema = session.describe(&statement, &[], run.clone()).await?.schema;
    if !session.is_check(&statement, schema.as_deref().unwrap_or(&Schema::empty()))? {
        return Err(not_a_check());
    }
    let Kind::Query(query) = &statement.kind else {
        return Err(error!(Syntax, "a check cannot be a COPY"));
    };
    Planner::new(session, &Arc::new(session.new_run().for_dry_run())).dry_run(query).await
}

/// Plans an alert's condition down to its types, for a run that does not exist.
pub async fn validate_condition(engine: &Arc<Engine>, condition: &str) -> Result<()> {
    engine.monitor_sql().matching(0, condition).await.map(drop)
}

/// Has a query judged, and hands its rows and its notices to `results`.
async fn judge_into(
    results: &mut ResultCollector,
    session: &Session,
    sql: &str,
    run: &Arc<RunContext>,
) -> Judgment {
    let query = match one_query(sql) {
        Ok(query) => query,
        Err(error) => return Judgment::from_error(error),
    };
    let judgment =
        session.judge(&query, run, &mut |row| results.add_row(&row.outcome, || row.record())).await;
    results.add_notices(run.take_notices());
    judgment
}

fn one_query(sql: &str) -> Result<Statement> {
    match <[Statement; 1]>::try_from(Statement::parse_queries(sql)?) {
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
