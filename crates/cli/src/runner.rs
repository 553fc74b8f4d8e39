//! Runs statements in this process, with a progress bar and Ctrl-C.
//!
//! Invariant: a command ends only after the engine has shut down, so that a cancel has reached the
//! sources by then.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use concord_engine::{Engine, EngineConfig, JudgedRow, Outcome, Session, Statement};
use concord_error::{ErrorKind, Result, error};
use concord_federation::RunContext;
use concord_federation::run::canceled;
use concord_report::{Judgment, Reason, Status};
use futures::TryStreamExt;
use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::output::record::Record;
use crate::progress::{self, Verdicts};
use crate::{output, status};

/// A second Ctrl-C after this long ends the process without waiting for the sources.
const INSISTENCE: Duration = Duration::from_secs(1);

pub struct Runner {
    pub session: Session,
    interrupt: Arc<Mutex<CancellationToken>>,
}

/// A statement under way. Dropping it clears its progress bar and prints its notices.
pub struct Running {
    pub outcome: Outcome,
    watch: Watch,
}

struct Watch {
    run: Arc<RunContext>,
    /// `None` once it has been cleared, so that no tick draws it again.
    bar: Arc<Mutex<Option<ProgressBar>>>,
    _task: AbortOnDropHandle<()>,
}

/// Opens the engine, does the work, and shuts the engine down whatever came of it.
pub async fn with_runner<T>(
    config: EngineConfig,
    stop_on: Signals,
    work: impl AsyncFnOnce(&Runner) -> Result<T>,
) -> Result<T> {
    let interrupt = Arc::<Mutex<CancellationToken>>::default();
    let _listener = listen(stop_on, interrupt.clone())?;
    let engine = Engine::open(config).await?;
    let runner = Runner { session: engine.admin_session(), interrupt };
    let outcome = work(&runner).await;
    if outcome.is_ok()
        && !runner.is_interrupted()
        && let Err(error) = engine.finish_job()
    {
        output::print_notice(&format!("finished ranges could not be dropped: {error}"));
    }
    engine.shutdown().await;
    outcome
}

/// Parses SQL that this program wrote.
pub fn one_statement(sql: &str) -> Result<Statement> {
    match <[_; 1]>::try_from(concord_engine::parse(sql)?) {
        Ok([statement]) => Ok(statement),
        Err(_) => Err(error!(Internal, "expected one statement")),
    }
}

/// The signals that cancel the statement under way.
#[derive(Clone, Copy, PartialEq)]
pub enum Signals {
    InterruptAndTerminate,
    /// For the prompt, which goes on after a cancel: SIGTERM must still end it.
    Interrupt,
}

impl Runner {
    pub async fn start(&self, statement: &Statement, run: Arc<RunContext>) -> Result<Running> {
        if self.is_interrupted() {
            return Err(canceled());
        }
        let watch = Watch::new(run.clone(), self.interrupt.lock().clone());
        Ok(Running { outcome: self.session.execute(statement, run).await?, watch })
    }

    /// Has the engine judge a statement. See [`Session::judge`]. If it is stopped, the verdicts that
    /// it had given are printed.
    pub async fn judge(
        &self,
        statement: &Statement,
        run: Arc<RunContext>,
        on_row: &mut (dyn FnMut(JudgedRow<'_>) -> Result<()> + Send),
    ) -> Judgment {
        if self.is_interrupted() {
            return Judgment::from_error(canceled());
        }
        let mut verdicts = Verdicts::default();
        let mut on_row = |row: JudgedRow<'_>| verdicts.add(&row).and_then(|()| on_row(row));
        let judgment =
            self.watch(run.clone(), self.session.judge(statement, &run, &mut on_row)).await;
        if let Reason::Error(error) = &judgment.reason
            && matches!(error.kind, ErrorKind::Canceled | ErrorKind::Timeout)
        {
            verdicts.print();
        }
        judgment
    }

    /// Runs one statement that this program wrote, and gives all its rows.
    pub async fn records(&self, sql: &str) -> Result<Vec<Record>> {
        let run = Arc::new(self.session.new_run());
        let mut running = self.start(&one_statement(sql)?, run).await?;
        let mut records = Vec::new();
        while let Some(batch) = running.next_batch().await? {
            records.extend(Record::from_batch(&batch)?);
        }
        Ok(records)
    }

    /// Shows the progress of work that runs its own statements in `run`, and lets Ctrl-C cancel it.
    pub async fn watch<T>(&self, run: Arc<RunContext>, work: impl Future<Output = T>) -> T {
        let _watch = Watch::new(run, self.interrupt.lock().clone());
        work.await
    }

    /// Lets Ctrl-C end work that is no statement, such as a look at a source's catalog.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let interrupt = self.interrupt.lock().clone();
        interrupt.run_until_cancelled(work).await.unwrap_or_else(|| Err(canceled()))
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.lock().is_cancelled()
    }

    /// Lets statements run again after Ctrl-C.
    pub fn resume(&self) {
        *self.interrupt.lock() = CancellationToken::new();
    }
}

impl Running {
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        match &mut self.outcome {
            Outcome::Rows(rows) => rows.try_next().await,
            Outcome::Done { .. } => Ok(None),
        }
    }

    /// Makes way for output to the terminal.
    pub fn hide_progress(&self) {
        self.watch.clear();
    }
}

impl Watch {
    fn new(run: Arc<RunContext>, interrupt: CancellationToken) -> Self {
        let bar = Arc::new(Mutex::new(std::io::stderr().is_terminal().then(ProgressBar::hidden)));
        let (watched, shown) = (run.clone(), bar.clone());
        let task = tokio::spawn(async move {
            interrupt.run_until_cancelled(progress::show(&watched, &shown)).await;
            watched.cancel.cancel();
        });
        Self { run, bar, _task: AbortOnDropHandle::new(task) }
    }

    fn clear(&self) {
        if let Some(bar) = self.bar.lock().take() {
            bar.finish_and_clear();
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.clear();
        self.run.take_notices().iter().for_each(|notice| output::print_notice(notice));
    }
}

/// Cancels `interrupt` on each signal. The handlers are in place when this returns.
fn listen(
    signals: Signals,
    interrupt: Arc<Mutex<CancellationToken>>,
) -> Result<AbortOnDropHandle<()>> {
    let mut ctrl_c = signal(SignalKind::interrupt())?;
    let terminate = (signals == Signals::InterruptAndTerminate).then(SignalKind::terminate);
    let mut terminate = terminate.map(signal).transpose()?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        let mut canceled_at = Instant::now();
        loop {
            tokio::select! {
                _ = ctrl_c.recv() => {}
                Some(()) = async { terminate.as_mut()?.recv().await } => {}
            }
            let interrupt = interrupt.lock();
            if !interrupt.is_cancelled() {
                canceled_at = Instant::now();
                interrupt.cancel();
            } else if canceled_at.elapsed() > INSISTENCE {
                std::process::exit(status::exit_code(Status::Error).into());
            }
        }
    })))
}
