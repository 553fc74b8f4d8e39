//! What one statement carries in (start time, rights, cancel signal, watermarks) and out
//! (progress, notices, evidence, proposed watermarks).

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use chrono::{DateTime, Utc};
use concord_error::{Error, Result, error};
use concord_memory::Reservation;
use concord_report::Evidence;
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{Job, TableProgress};

/// Reaches plans as an extension of DataFusion's `SessionConfig`.
#[derive(Debug)]
pub struct RunContext {
    pub started_at: DateTime<Utc>,
    /// Whether the statement may read the server's files.
    pub may_read_files: bool,
    /// Stops the statement and its queries on the sources. Dropping a result stream does too.
    pub cancel: CancellationToken,
    pub progress: Progress,
    /// Set in a monitor: the saved watermarks, by source table and target table.
    pub watermarks: Option<HashMap<(String, String), String>>,
    /// Set where a later process may resume the statement's checks.
    pub job: Option<Arc<Job>>,
    /// Its verdicts must hold as of its own start, so it resumes only what is sure not to have changed.
    pub must_be_current: bool,
    /// A read that could be made in smaller pieces is given up after this long.
    pub max_snapshot_age: Duration,
    /// How many differences each check keeps in its [`Evidence`].
    pub differences_to_keep: usize,
    /// Whether a content check keeps changed cells and findings, and not keys alone.
    pub keep_cells: bool,
    /// Whether a function that lists differences keeps their findings and their map too.
    pub keep_findings_of_lists: bool,
    /// What the option `infer_key` is for a check that does not give it.
    pub infers_keys: bool,
    /// Whether it keeps, beside those, the other values of each differing row.
    pub keep_rows: bool,
    /// The memory of the differences that all its checks keep.
    pub kept_memory: OnceLock<Reservation>,
    /// Whether it keeps the differences that `accept` excuses.
    pub keep_accepted: bool,
    /// The statement is `EXPLAIN`, so checks should describe their work.
    pub(crate) explaining: AtomicBool,
    gave_differences: AtomicBool,
    evaluates_assertions: AtomicBool,
    notices: Mutex<Vec<String>>,
    evidence: Mutex<Vec<Evidence>>,
    views_left_out: Mutex<Vec<String>>,
}

/// What the statement is doing now, for a progress bar or `concord.activity`.
#[derive(Debug, Default)]
pub struct Progress {
    stage: Mutex<String>,
    done: AtomicU64,
    total: AtomicU64,
    bytes_received: AtomicU64,
    /// The steps are whole checks, whose own stages are not shown.
    counts_checks: AtomicBool,
    /// The content checks that have begun and have not come to an end, oldest first.
    tables: Mutex<Vec<Arc<TableProgress>>>,
}

impl RunContext {
    pub fn new(may_read_files: bool) -> Self {
        Self {
            started_at: Utc::now(),
            may_read_files,
            cancel: CancellationToken::new(),
            progress: Progress::default(),
            watermarks: None,
            job: None,
            must_be_current: false,
            max_snapshot_age: Duration::from_secs(30),
            differences_to_keep: 0,
            keep_cells: false,
            keep_findings_of_lists: false,
            infers_keys: false,
            keep_rows: false,
            kept_memory: OnceLock::new(),
            keep_accepted: false,
            explaining: AtomicBool::new(false),
            gave_differences: AtomicBool::new(false),
            evaluates_assertions: AtomicBool::new(false),
            notices: Mutex::default(),
            evidence: Mutex::default(),
            views_left_out: Mutex::default(),
        }
    }

    /// The context of the statement that `config` was made for.
    pub fn of(config: &SessionConfig) -> Arc<Self> {
        config.get_extension().unwrap_or_else(|| Arc::new(Self::new(false)))
    }

    /// Makes checks do a dry run when they are planned, as under `EXPLAIN`.
    pub fn for_dry_run(self) -> Self {
        Self { explaining: AtomicBool::new(true), ..self }
    }

    pub fn is_explaining(&self) -> bool {
        self.explaining.load(Ordering::Relaxed)
    }

    /// Whether a function whose rows are differences has given one. Until then, a row of the
    /// result is no failure: it may be a `count(*)` of 0.
    pub fn gave_differences(&self) -> bool {
        self.gave_differences.load(Ordering::Relaxed)
    }

    pub fn note_difference(&self) {
        self.gave_differences.store(true, Ordering::Relaxed);
    }

    /// Whether the statement's plan keeps its calls of `recon_assert`. A call in a view is dropped
    /// when the statement does not read its column.
    pub fn evaluates_assertions(&self) -> bool {
        self.evaluates_assertions.load(Ordering::Relaxed)
    }

    pub fn note_assertions(&self) {
        self.evaluates_assertions.store(true, Ordering::Relaxed);
    }

    /// Tells the user something beside the result, such as that `max_diffs` cut it.
    pub fn notice(&self, text: impl Into<String>) {
        self.notices.lock().push(text.into());
    }

    /// After a cancel, they end with what the unfinished checks had found.
    pub fn take_notices(&self) -> Vec<String> {
        let mut notices = std::mem::take(&mut *self.notices.lock());
        if self.cancel.is_cancelled() {
            notices.extend(self.progress.take_found_so_far());
        }
        notices
    }

    pub fn record(&self, evidence: Evidence) {
        self.evidence.lock().push(evidence);
    }

    /// Whether `max_diffs` has ended the rows of one of the statement's checks early.
    pub fn is_cut_short(&self) -> bool {
        self.evidence.lock().iter().any(|evidence| evidence.is_cut_short)
    }

    pub fn take_evidence(&self) -> Vec<Evidence> {
        std::mem::take(&mut self.evidence.lock())
    }

    /// Records views whose rows a check of many tables does not compare.
    pub fn leave_out_views(&self, names: impl Iterator<Item = String>) {
        self.views_left_out.lock().extend(names);
    }

    pub fn take_views_left_out(&self) -> Vec<String> {
        std::mem::take(&mut self.views_left_out.lock())
    }

    /// Runs `work` until it ends or the statement is cancelled.
    pub async fn unless_canceled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(canceled()))
    }
}

pub fn canceled() -> Error {
    error!(Canceled, "canceling statement due to user request")
}

impl Progress {
    /// Starts a stage of `total` steps; 0 when the number is not known.
    pub fn begin(&self, stage: impl Into<String>, total: u64) {
        if self.counts_checks.load(Ordering::Relaxed) {
            return;
        }
        *self.stage.lock() = stage.into();
        self.done.store(0, Ordering::Relaxed);
        self.total.store(total, Ordering::Relaxed);
    }

    pub fn advance(&self, steps: u64) {
        if !self.counts_checks.load(Ordering::Relaxed) {
            self.done.fetch_add(steps, Ordering::Relaxed);
        }
    }

    /// Starts a stage whose steps are checks that run side by side.
    pub fn begin_many(&self, stage: impl Into<String>, checks: u64) {
        self.counts_checks.store(false, Ordering::Relaxed);
        self.begin(stage, checks);
        self.counts_checks.store(true, Ordering::Relaxed);
    }

    pub fn finish_one(&self) {
        self.done.fetch_add(1, Ordering::Relaxed);
    }

    /// The stage, the steps done and the total.
    pub fn read(&self) -> (String, u64, u64) {
        let stage = self.stage.lock().clone();
        (stage, self.done.load(Ordering::Relaxed), self.total.load(Ordering::Relaxed))
    }

    /// Lists a content check until [`Self::end_table`].
    pub fn begin_table(&self, tables: String) -> Arc<TableProgress> {
        let table = Arc::new(TableProgress::new(tables));
        self.tables.lock().push(Arc::clone(&table));
        table
    }

    pub fn end_table(&self, table: &Arc<TableProgress>) {
        self.tables.lock().retain(|listed| !Arc::ptr_eq(listed, table));
    }

    /// The content checks that are under way, oldest first.
    pub fn tables(&self) -> Vec<Arc<TableProgress>> {
        self.tables.lock().clone()
    }

    /// Ends the content checks of a statement that was stopped, and tells what each had found.
    pub fn take_found_so_far(&self) -> Vec<String> {
        self.tables.lock().drain(..).filter_map(|table| table.found_so_far()).collect()
    }

    pub fn receive(&self, bytes: u64) {
        self.bytes_received.fetch_add(bytes, Ordering::Relaxed);
    }

    /// The size of the values that the sources have sent, without protocol overhead.
    pub fn bytes_received(&self) -> u64 {
        self.bytes_received.load(Ordering::Relaxed)
    }
}
