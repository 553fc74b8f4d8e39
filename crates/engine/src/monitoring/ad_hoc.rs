//! Runs that a user asks for outside SQL. Their queries take the same pipeline as any other, with
//! that user's rights, and their results go to the history.

use std::sync::Arc;

use concord_error::{Result, error};
use concord_federation::RunContext;
use concord_monitors::{Observer, ResultCollector, Started};
use concord_report::{Evidence, Judgment, Reason, Record, RowOutcome};
use concord_store::Store;
use concord_store::history::AdHocRun;
use futures::TryStreamExt;
use futures::future::BoxFuture;

use super::{judge_into, one_query, rows_of};
use crate::cutover::Conclusion;
use crate::judge::record;
use crate::{Engine, JudgedRow, Role, Session};

/// The work of one run.
pub trait Procedure: Send + 'static {
    /// Gives the report to save beside the results.
    fn run(self, steps: &mut Steps) -> BoxFuture<'_, Result<String>>;
}

/// Runs the queries of a [`Procedure`], all in one context.
pub struct Steps {
    session: Session,
    run: Arc<RunContext>,
    results: ResultCollector,
}

/// Where a run is now.
pub struct RunProgress {
    pub stage: String,
    pub steps_done: u64,
    /// 0 when it is not known.
    pub steps_total: u64,
    pub bytes_received: u64,
}

impl Steps {
    /// Runs a query whose rows become results of the run. The judgment comes back without its
    /// differences, which go to the history.
    pub async fn judge(&mut self, sql: &str) -> Result<Judgment> {
        let judgment = judge_into(&mut self.results, &self.session, sql, &self.run).await;
        self.conclude(judgment)
    }

    /// As [`Self::judge`] for a call of `reconcile_all`, and says whether it is safe to switch.
    pub async fn judge_cutover(&mut self, sql: &str) -> Result<(Conclusion, Judgment)> {
        let query = one_query(sql)?;
        let mut rows = Vec::new();
        let mut keep = |row: JudgedRow<'_>| {
            if let RowOutcome::Check(status) = row.outcome {
                rows.push((status, row.record()?));
            }
            self.results.add_row(&row.outcome, || row.record())
        };
        let judgment = self.session.judge(&query, &self.run, &mut keep).await;
        self.results.add_notices(self.run.take_notices());
        let conclusion = Conclusion::new(&rows, &judgment, self.run.started_at);
        let is_worse = conclusion.status > judgment.status;
        let judgment = self.conclude(judgment)?;
        // Every check may pass while it is not safe, and the run must not pass then.
        if is_worse {
            let record = Record::from([("summary".into(), conclusion.summary.clone())]);
            self.results.add_row(&RowOutcome::Check(conclusion.status), || Ok(record))?;
        }
        Ok((conclusion, judgment))
    }

    fn conclude(&mut self, mut judgment: Judgment) -> Result<Judgment> {
        if let Reason::Error(error) = judgment.reason {
            return Err(error);
        }
        let without_differences = |evidence: &mut Evidence| {
            let differences = std::mem::take(&mut evidence.differences);
            let copy = evidence.clone();
            evidence.differences = differences;
            copy
        };
        let copy = Judgment {
            status: judgment.status,
            reason: judgment.reason.clone(),
            evidence: judgment.evidence.iter_mut().map(without_differences).collect(),
            views_left_out: judgment.views_left_out.clone(),
        };
        self.results.conclude(judgment);
        Ok(copy)
    }

    /// Runs a query that only informs: its rows have no part in the run's status.
    pub async fn read(&mut self, sql: &str) -> Result<Vec<Record>> {
        let mut rows = rows_of(&self.session, &one_query(sql)?, &self.run).await?;
        let mut records = Vec::new();
        while let Some(batch) = rows.try_next().await? {
            for row in 0..batch.num_rows() {
                records.push(record(&batch, row)?);
            }
        }
        self.run.take_evidence();
        Ok(records)
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn note(&mut self, text: String) {
        self.results.add_notices([text]);
    }
}

impl Session {
    /// Starts a run in the background. `run` says how many differences it keeps.
    pub fn start_run(
        &self,
        request: AdHocRun,
        run: Arc<RunContext>,
        procedure: impl Procedure,
    ) -> Result<Started> {
        self.role()?;
        let (session, text) = (self.clone(), request.request.clone());
        self.engine.monitors.start_ad_hoc(
            self.engine.monitor_sql(),
            request,
            run.differences_to_keep,
            |run_id, results| async move {
                let _listed = session.engine.activity.enter_check(run_id, &text, &run);
                // A run is stopped by dropping its work.
                let cancel_on_drop = run.cancel.clone().drop_guard();
                let mut steps = Steps { session, run, results };
                let report = procedure.run(&mut steps).await;
                cancel_on_drop.disarm();
                (steps.results, report)
            },
        )
    }

    /// As `RUN MONITOR`, but it gives the run's number at once.
    pub fn start_monitor(&self, name: &str) -> Result<i64> {
        self.require_admin("Only an admin may run a monitor.")?;
        self.engine.monitors.start_monitor(self.engine.monitor_sql(), name, self.user())
    }

    /// As `CANCEL RUN`, but a reader may cancel a run of their own.
    pub fn cancel_run(&self, run_id: i64) -> Result<()> {
        let runs = self.engine.monitors.active_runs();
        let run = runs.iter().find(|run| run.run_id == run_id);
        if run.is_some_and(|run| run.user.as_deref() != Some(self.user())) {
            self.require_admin("Only an admin may cancel another's run.")?;
        }
        self.engine.monitors.cancel_run(run_id, self.user())
    }

    pub fn progress_of(&self, run_id: i64) -> Option<RunProgress> {
        let run = self.engine.activity.context_of(run_id)?;
        let (stage, steps_done, steps_total) = run.progress.read();
        let bytes_received = run.progress.bytes_received();
        Some(RunProgress { stage, steps_done, steps_total, bytes_received })
    }

    /// The store, for reading the history, which every user may.
    pub fn history(&self) -> Result<Arc<Store>> {
        self.role().map(|_| self.engine.store.clone())
    }

    pub(crate) fn require_admin(&self, reason: &str) -> Result<()> {
        let denied = || error!(PermissionDenied, "permission denied for user \"{}\"", self.user());
        (self.role()? == Role::Admin).then_some(()).ok_or_else(|| denied().with_detail(reason))
    }
}

impl Engine {
    /// Tells `observer` of each run that ends from now on.
    pub fn observe_runs(&self, observer: Observer) {
        self.monitors.observe(observer);
    }

    /// How many runs are under way or queued.
    pub fn active_runs(&self) -> usize {
        self.monitors.active_runs().len()
    }
}
