//! Runs or describes one statement in a session, within its rights and its time limit.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use concord_error::{Result, error};
use concord_federation::RunContext;
use concord_federation::run::canceled;
use concord_sql_compat::pg_type;
use datafusion::sql::sqlparser::ast;
use futures::{FutureExt, StreamExt};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::activity::Listed;
use crate::limits::MAX_CURSORS;
use crate::outcome::{Outcome, Rows};
use crate::plan::Planner;
use crate::saved::Role;
use crate::session::{Cursor, Session};
use crate::statement::{Declare, Kind, Statement};

/// What a statement takes and gives, known without running it.
#[derive(Debug, Clone)]
pub struct Description {
    /// PostgreSQL's types, by OID. Text stands in where nothing tells a parameter's type.
    pub parameters: Vec<u32>,
    /// `None` for a statement without rows.
    pub schema: Option<SchemaRef>,
}

impl Session {
    /// Runs a statement. A query does its work as its rows are read.
    pub async fn execute(&self, statement: &Statement, run: Arc<RunContext>) -> Result<Outcome> {
        let listed = if statement.is_query() {
            self.engine.activity.enter(self.user(), statement.text(), &run)
        } else {
            None
        };
        let watch = Watch::new(self, run.clone());
        Ok(match watch.over(self.dispatch(statement, &run)).await? {
            Outcome::Rows(rows) => Outcome::Rows(watch.rows(rows, listed)),
            done => done,
        })
    }

    async fn dispatch(&self, statement: &Statement, run: &Arc<RunContext>) -> Result<Outcome> {
        self.role()?;
        if statement.parameter_count() > 0 {
            return Err(error!(
                InvalidArgument,
                "there is no parameter ${}",
                statement.parameter_count()
            ));
        }
        match &statement.kind {
            Kind::Query(query) | Kind::Copy(query, _) => {
                Planner::new(self, run).run(query).await.map(Outcome::Rows)
            }
            Kind::Command(command) => {
                if command.needs_admin() {
                    self.begin_admin_command()?;
                }
                command.start(self, run).await
            }
            Kind::Declare(declare, query) => self.open_cursor(declare, query).await,
            Kind::Deallocate(_) => Ok(Outcome::done("DEALLOCATE")),
        }
    }

    /// Refuses anyone but an admin, and notes that an open transaction changes a saved object.
    pub(crate) fn begin_admin_command(&self) -> Result<()> {
        if self.role()? != Role::Admin {
            return Err(error!(PermissionDenied, "permission denied for user \"{}\"", self.user())
                .with_detail("Only an admin may run this statement."));
        }
        let mut state = self.state();
        state.saved_in_transaction = state.in_transaction;
        Ok(())
    }

    /// Plans a statement without running it. `declared` has the types that the client gave for
    /// the first parameters, with 0 where it gave none.
    pub async fn describe(
        &self,
        statement: &Statement,
        declared: &[u32],
        run: Arc<RunContext>,
    ) -> Result<Description> {
        self.role()?;
        let mut parameters = declared.to_vec();
        parameters.resize(statement.parameter_count().max(declared.len()), 0);
        let schema = match &statement.kind {
            Kind::Query(query) | Kind::Copy(query, _) | Kind::Declare(_, query) => {
                let planner = Planner::new(self, &run);
                let work = planner.describe(query, &mut parameters);
                let schema = Watch::new(self, run.clone()).over(work).await?;
                matches!(statement.kind, Kind::Query(_)).then_some(schema)
            }
            Kind::Command(command) => command.schema(self),
            Kind::Deallocate(_) => None,
        };
        let parameters =
            parameters.into_iter().map(|oid| if oid == 0 { pg_type::TEXT } else { oid });
        Ok(Description { parameters: parameters.collect(), schema })
    }

    async fn open_cursor(&self, declare: &Declare, query: &ast::Statement) -> Result<Outcome> {
        // The query outlives this statement, so it has a run of its own.
        let run = Arc::new(self.new_run());
        let rows = Planner::new(self, &run).run(query).await?;
        let cursors = &mut self.state().cursors;
        if cursors.contains_key(&declare.name) {
            return Err(error!(DuplicateObject, "cursor \"{}\" already exists", declare.name));
        }
        if cursors.len() >= MAX_CURSORS {
            return Err(error!(LimitExceeded, "session has {MAX_CURSORS} open cursors already"));
        }
        let schema = rows.schema();
        let rows = Arc::new(Some(rows).into());
        cursors.insert(
            declare.name.clone(),
            Cursor { with_hold: declare.with_hold, schema, run, rows },
        );
        Ok(Outcome::done("DECLARE CURSOR"))
    }
}

/// Ends a statement's work at a cancel, at `statement_timeout`, or at a panic.
struct Watch {
    run: Arc<RunContext>,
    /// The timer reaches the sources even while nobody reads the rows.
    deadline: Option<(Instant, AbortOnDropHandle<()>)>,
}

impl Watch {
    fn new(session: &Session, run: Arc<RunContext>) -> Self {
        let deadline = session.state().settings.statement_timeout().map(|timeout| {
            let deadline = Instant::now() + timeout;
            let cancel = run.cancel.clone();
            let timer = tokio::spawn(async move {
                tokio::time::sleep_until(deadline).await;
                cancel.cancel();
            });
            (deadline, AbortOnDropHandle::new(timer))
        });
        Self { run, deadline }
    }

    /// Does `work` until it ends or is stopped.
    async fn over<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let work = Box::pin(async {
            let result = AssertUnwindSafe(work).catch_unwind().await;
            result.unwrap_or_else(|_| Err(error!(Internal, "the statement met a fault in Concord")))
        });
        self.run.unless_canceled(work).await.map_err(|error| match &self.deadline {
            _ if !self.run.cancel.is_cancelled() => error,
            Some((deadline, _)) if Instant::now() >= *deadline => {
                error!(Timeout, "canceling statement due to statement timeout")
            }
            _ => canceled(),
        })
    }

    /// Watches over the reading of rows. The query stays in the list of activity until they are
    /// dropped.
    fn rows(self, mut rows: Rows, listed: Option<Listed>) -> Rows {
        let schema = rows.schema();
        let batches = async_stream::try_stream! {
            let _listed = listed;
            while let Some(batch) = self.over(async { rows.next().await.transpose() }).await? {
                yield batch;
            }
        };
        Rows::new(schema, batches)
    }
}
