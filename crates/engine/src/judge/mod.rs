//! Runs a statement and says whether it passed. Scripts, `concord diff`, monitors and HTTP runs
//! all take their statuses from [`Session::judge`], and only present or save them.
//!
//! Invariant: a statement passes only if it ran to its end, checked something, and saw all the
//! differences that there are.

mod form;
mod row;

use std::sync::Arc;

use arrow::datatypes::Schema;
use concord_error::Result;
use concord_federation::RunContext;
use concord_report::{Judgment, Reason, RowOutcome, Status};
use futures::TryStreamExt;

use crate::plan::{Calls, cut_short};
use crate::{Outcome, Session, Statement};
use form::Form;

pub use row::JudgedRow;
pub(crate) use row::record;

/// What has been seen of a statement's result.
struct Tally {
    form: Form,
    reads_differences: bool,
    rows: u64,
    /// The worst status among the rows.
    worst: Status,
}

impl Session {
    /// Runs a statement to its end and judges it. Each row that is a check or a difference goes to
    /// `on_row` as it comes. An error, one of `on_row` too, is a judgment like any other.
    ///
    /// The judgment takes the evidence out of `run`, and leaves the notices there.
    pub async fn judge(
        &self,
        statement: &Statement,
        run: &Arc<RunContext>,
        on_row: &mut (dyn FnMut(JudgedRow<'_>) -> Result<()> + Send),
    ) -> Judgment {
        let calls = self.calls(statement);
        let mut tally = Tally {
            form: Form::NotACheck,
            reads_differences: calls.reads_differences,
            rows: 0,
            worst: Status::Skipped,
        };
        let read = async {
            let Outcome::Rows(mut rows) = self.execute(statement, run.clone()).await? else {
                return Ok(());
            };
            tally.form = Form::new(&rows.schema(), &calls, run.evaluates_assertions())?;
            while let Some(batch) = rows.try_next().await? {
                tally.rows += batch.num_rows() as u64;
                for index in 0..batch.num_rows() {
                    let outcome = match tally.form {
                        Form::StatusColumn(at) => row::read_status(batch.column(at), index)?,
                        Form::Differences => RowOutcome::Difference,
                        Form::Assertion | Form::NotACheck => break,
                    };
                    tally.count(&outcome);
                    on_row(JudgedRow { outcome, batch: &batch, index })?;
                }
            }
            Ok(())
        };
        let ending = read.await;
        tally.into_judgment(ending, run)
    }

    /// Whether a statement with these result columns can pass or fail, without running it.
    pub(crate) fn is_check(&self, statement: &Statement, columns: &Schema) -> Result<bool> {
        Ok(Form::new(columns, &self.calls(statement), true)? != Form::NotACheck)
    }

    fn calls(&self, statement: &Statement) -> Calls {
        let query = statement.kind.tree();
        query.map(|query| Calls::find(query, self)).unwrap_or_default()
    }
}

impl Tally {
    fn count(&mut self, outcome: &RowOutcome) {
        match outcome {
            RowOutcome::Check(status) => self.worst = self.worst.max(*status),
            RowOutcome::UnknownStatus(_) => self.worst = Status::Error,
            RowOutcome::Difference => {}
        }
    }

    /// Judges a statement whose rows have ended, in an error or not.
    fn into_judgment(self, ending: Result<()>, run: &RunContext) -> Judgment {
        let is_check = self.form != Form::NotACheck;
        let is_cut_short = run.is_cut_short();
        let evidence = run.take_evidence();
        let has_compared = evidence.iter().any(|check| !check.selected_nothing);
        let (status, reason) = match ending {
            Err(error) => (self.worst.max(Status::from_error(&error)), Reason::Error(error)),
            Ok(()) => match self.by_rows(run.gave_differences(), has_compared) {
                // A fault that was found stands. The lack of one does not.
                (Status::Pass | Status::Skipped, _) if is_cut_short && is_check => {
                    (Status::Error, Reason::Error(cut_short()))
                }
                judged => judged,
            },
        };
        Judgment { status, reason, evidence, views_left_out: run.take_views_left_out() }
    }

    /// The status that the rows call for. `has_compared` says that a check ran to its end,
    /// and that its filter selected something.
    fn by_rows(&self, gave_differences: bool, has_compared: bool) -> (Status, Reason) {
        let has_rows = self.rows > 0;
        match self.form {
            Form::StatusColumn(_) if has_rows => (self.worst, Reason::Statuses),
            Form::Differences if has_rows && gave_differences => {
                (Status::Fail, Reason::Differences(self.rows))
            }
            Form::Differences if has_compared => (Status::Pass, Reason::NoDifferences),
            Form::Differences => (Status::Skipped, Reason::NotCompared),
            Form::Assertion if self.reads_differences && !has_compared && !gave_differences => {
                (Status::Skipped, Reason::NotCompared)
            }
            // Where the rows are differences, to have none is the best case.
            Form::Assertion if has_rows || (self.reads_differences && has_compared) => {
                (Status::Pass, Reason::AssertionHolds)
            }
            Form::StatusColumn(_) | Form::Assertion => (Status::Skipped, Reason::NoRows),
            Form::NotACheck => (Status::Skipped, Reason::NotACheck),
        }
    }
}
