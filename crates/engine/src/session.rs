//! One client's session: who it is, its settings, and the running of its statements.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use arrow::datatypes::SchemaRef;
use concord_error::{Result, error};
use concord_federation::RunContext;
use concord_federation::run::canceled;
use futures::{FutureExt, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::access::{Role, User};
use crate::commands::Cursor;
use crate::monitoring::activity::Listed;
use crate::plan::Planner;
use crate::settings::Settings;
use crate::syntax::{Kind, Statement};
use crate::{Engine, Outcome, Rows};

/// A clone is the same session.
#[derive(Clone)]
pub struct Session {
    pub(crate) engine: Arc<Engine>,
    id: u32,
    user: Arc<str>,
    identity: Identity,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Identity {
    /// Whoever runs the process, or anyone on its machine while no user is defined.
    Owner,
    InitScript,
    User,
}

#[derive(Default)]
pub(crate) struct State {
    pub settings: Settings,
    pub in_transaction: bool,
    /// The open transaction changed a saved object, which `ROLLBACK` does not undo.
    pub saved_in_transaction: bool,
    pub cursors: HashMap<String, Cursor>,
}

/// What a statement takes and gives, known without running it.
#[derive(Debug, Clone)]
pub struct Description {
    /// PostgreSQL's types, by OID. Text stands in where nothing tells a parameter's type.
    pub parameters: Vec<u32>,
    /// `None` for a statement without rows.
    pub schema: Option<SchemaRef>,
}

impl Session {
    pub(crate) fn new(engine: Arc<Engine>, user: &str, identity: Identity) -> Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { engine, id, user: user.into(), identity, state: Arc::default() }
    }

    /// The context for one statement. Its `cancel` stops that statement.
    pub fn new_run(&self) -> RunContext {
        RunContext::new(self.role() == Ok(Role::Admin))
    }

    /// Runs a statement. A query does its work as its rows are read.
    pub async fn execute(&self, statement: &Statement, run: Arc<RunContext>) -> Result<Outcome> {
        let listed = self.engine.activity.enter(self, statement, &run);
        let watch = Watch::new(self, run.clone());
        Ok(match watch.over(self.dispatch(statement, &run)).await? {
            Outcome::Rows(rows) => Outcome::Rows(watch.rows(rows, listed)),
            done => done,
        })
    }

    pub(crate) async fn dispatch(
        &self,
        statement: &Statement,
        run: &Arc<RunContext>,
    ) -> Result<Outcome> {
        let role = self.role()?;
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
                    if role != Role::Admin {
                        return Err(error!(
                            PermissionDenied,
                            "permission denied for user \"{}\"", self.user
                        )
                        .with_detail("Only an admin may run this statement."));
                    }
                    let mut state = self.state();
                    state.saved_in_transaction = state.in_transaction;
                }
                command.start(self, run).await
            }
            Kind::Declare(declare, query) => declare.run(self, query).await,
            Kind::Deallocate(_) => Ok(Outcome::done("DEALLOCATE")),
        }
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
            parameters.into_iter().map(|oid| if oid == 0 { crate::pg_type::TEXT } else { oid });
        Ok(Description { parameters: parameters.collect(), schema })
    }

    /// The role as it is now, so that a change to a user reaches their open sessions.
    pub fn role(&self) -> Result<Role> {
        if self.identity != Identity::User {
            return Ok(Role::Admin);
        }
        let user = self.engine.store.get::<User>(&self.user)?;
        let dropped = || error!(PermissionDenied, "user \"{}\" has been dropped", self.user);
        user.map(|user| user.role).ok_or_else(dropped)
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn in_transaction(&self) -> bool {
        self.state().in_transaction
    }

    pub fn setting(&self, name: &str) -> Result<String> {
        self.state().settings.get(name)
    }

    /// Applies a setting that the client gave when it connected.
    pub fn start_with(&self, name: &str, value: &str) -> Result<()> {
        let settings = &mut self.state().settings;
        settings.set(name, Some(value), false)?;
        settings.keep_as_initial();
        Ok(())
    }

    pub(crate) fn is_init_script(&self) -> bool {
        self.identity == Identity::InitScript
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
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
            let (deadline, cancel) = (Instant::now() + timeout, run.cancel.clone());
            let timer = tokio::spawn(async move {
                tokio::time::sleep_until(deadline).await;
                cancel.cancel();
            });
            (deadline, AbortOnDropHandle::new(timer))
        });
        Self { run, deadline }
    }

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
