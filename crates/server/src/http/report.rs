//! The queries of one run, and what they saw beyond their verdicts.
//!
//! One content check gives the counts, the buckets, the findings and the differences together, so
//! all of them are of one snapshot, and each side is scanned once for them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use concord_checks::OptionSpec;
use concord_engine::{Explanation, Procedure, RunContext, Session, Started, Steps};
use concord_error::{ErrorKind, Result, error};
use concord_report::{Audit, BucketMap, Evidence, Finding, Record, WholeRow};
use concord_store::history::AdHocRun;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::model::{Row, typed};
use super::schemas::flattened;

pub const DEFAULT_DIFFS: usize = 10_000;
const DEFAULT_DIFFS_OF_EACH_TABLE: usize = 1_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    RowLevel,
    ColumnLevel,
    Deep,
    /// One function, without `reconcile_` before its name.
    Check(&'static str),
}

/// A run that is yet to start.
pub struct Report {
    mode: Mode,
    pub(super) max_diffs: usize,
    keeps_rows: bool,
    pub(super) tables: Option<String>,
    pub(super) asked: Asked,
    /// The queries that decide the status.
    checks: Vec<String>,
    schema: Option<String>,
    profile: Option<String>,
}

/// What was asked of a run that has no monitor.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Asked {
    /// The body that started the run.
    #[schema(value_type = Option<Object>)]
    pub request: Option<Map<String, Value>>,
    /// The queries that decide the run's status.
    pub sql: Vec<String>,
}

/// What a run saw beyond its results. A monitor's run has the findings, columns and map.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Seen {
    /// The rows of `reconcile_schema`. They have no part in the status.
    schema: Vec<Row>,
    /// The rows of `reconcile_profile`, in a deep run. They have no part in the status.
    profile: Vec<Row>,
    /// The patterns among the differences, as in `reconcile_explain`.
    findings: Vec<TableFinding>,
    /// The compared columns.
    columns: Vec<ColumnCount>,
    bucket_map: Option<BucketMap>,
    /// Both sides hold the same rows: none differs, and nothing was left out or set aside.
    #[serde(default)]
    identical: bool,
    /// In a deep run, the first differing rows with all their values.
    pub whole_rows: Vec<WholeRow>,
    /// In a cutover check that has ended without an error.
    #[serde(default)]
    pub cutover: Option<concord_engine::cutover::Conclusion>,
}

/// What a run saves beside its results.
#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    #[serde(flatten)]
    pub seen: Seen,
    #[serde(default)]
    pub audit: Audit,
}

/// A finding with the table that it is about.
#[derive(Serialize, Deserialize)]
struct TableFinding {
    #[serde(flatten)]
    table: SourceTable,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct SourceTable {
    source_table: String,
}

impl PartialSchema for TableFinding {
    fn schema() -> RefOr<Schema> {
        flattened::<SourceTable, Finding>()
    }
}

impl ToSchema for TableFinding {
    fn name() -> Cow<'static, str> {
        Finding::name()
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ColumnCount {
    column_name: String,
    /// In how many rows it differs, of those that the findings are drawn from.
    changed: u64,
    /// What the source's values are computed by, if `mapping` gives an expression for them.
    #[serde(default)]
    expression: Option<String>,
}

impl Mode {
    pub const CHECKS: [&'static str; 8] =
        ["metric", "schema", "profile", "rules", "keys", "all", "structure", "cutover"];
    /// `reconcile_all` with the checks of a cutover.
    pub const CUTOVER: Self = Self::Check("cutover");

    pub fn of_check(name: &str) -> Result<Self> {
        Self::CHECKS.into_iter().find(|check| *check == name).map(Self::Check).ok_or_else(|| {
            error!(UndefinedObject, "check \"{name}\" does not exist")
                .with_detail(format!("The checks are {}.", Self::CHECKS.join(", ")))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::RowLevel => "row-level",
            Self::ColumnLevel => "column-level",
            Self::Deep => "deep",
            Self::Check(name) => name,
        }
    }

    pub fn has_many_tables(self) -> bool {
        self == Self::Check("all") || self == Self::CUTOVER
    }

    pub fn takes(self, option: &OptionSpec) -> bool {
        self.functions().iter().any(|function| option.accepted_by(function))
    }

    fn functions(self) -> Vec<String> {
        let checks = match self {
            Self::RowLevel | Self::Deep => vec!["content"],
            Self::ColumnLevel => vec!["columns", "content"],
            Self::Check(_) if self.has_many_tables() => vec!["all"],
            Self::Check(name) => vec![name],
        };
        checks.iter().map(|check| format!("reconcile_{check}")).collect()
    }
}

impl Report {
    /// The differing rows of two tables, or of many. `call` writes the query of a function.
    pub fn new(many_tables: bool, max_diffs: Option<usize>, call: impl Fn(&str) -> String) -> Self {
        let mode = if many_tables { Mode::Check("all") } else { Mode::RowLevel };
        Self { keeps_rows: !many_tables, ..Self::of_mode(mode, max_diffs, call) }
    }

    pub(super) fn of_mode(
        mode: Mode,
        max_diffs: Option<usize>,
        call: impl Fn(&str) -> String,
    ) -> Self {
        let checks: Vec<_> = mode.functions().iter().map(|function| call(function)).collect();
        let is_of_many = mode.has_many_tables();
        let default = if is_of_many { DEFAULT_DIFFS_OF_EACH_TABLE } else { DEFAULT_DIFFS };
        Self {
            mode,
            max_diffs: max_diffs.unwrap_or(default).min(super::request::MAX_DIFFS),
            keeps_rows: mode == Mode::Deep,
            tables: None,
            asked: Asked { request: None, sql: checks.clone() },
            checks,
            schema: (!matches!(mode, Mode::Check(_))).then(|| call("reconcile_schema")),
            profile: (mode == Mode::Deep).then(|| call("reconcile_profile")),
        }
    }

    /// The context that its queries need.
    pub fn context(&self, session: &Session) -> RunContext {
        let mut run = session.new_run();
        (run.differences_to_keep, run.keep_cells) = (self.max_diffs, true);
        run.keep_rows = self.keeps_rows;
        run.keep_accepted = true;
        run.must_be_current = self.mode == Mode::CUTOVER;
        run
    }

    /// Refuses an option whose value makes no sense before there is a run. It reads no source.
    pub(super) async fn start(self, session: &Session, run: Arc<RunContext>) -> Result<Started> {
        for statement in concord_engine::parse(&self.checks.join(";"))? {
            session.describe(&statement, &[], run.clone()).await?;
        }
        let request = AdHocRun {
            mode: self.mode.name().into(),
            user: session.user().into(),
            tables: self.tables.clone(),
            request: json!(self.asked).to_string(),
        };
        session.start_run(request, run, self)
    }
}

impl Procedure for Report {
    fn run(self, steps: &mut Steps) -> BoxFuture<'_, Result<String>> {
        Box::pin(async move {
            let mut evidence = Vec::new();
            let mut audit = Audit::default();
            let mut cutover = None;
            for sql in &self.checks {
                let judgment = if self.mode == Mode::CUTOVER {
                    let (conclusion, judgment) = steps.judge_cutover(sql).await?;
                    cutover = Some(conclusion);
                    judgment
                } else {
                    steps.judge(sql).await?
                };
                let session = steps.session().clone();
                session.add_to_audit(&mut audit, &judgment).await;
                evidence = judgment.evidence;
            }
            let mut seen = Seen::new(evidence);
            seen.cutover = cutover;
            seen.schema = inform(steps, "schema", self.schema).await?;
            seen.profile = inform(steps, "profile", self.profile).await?;
            serde_json::to_string(&Saved { seen, audit })
                .map_err(|cause| error!(Internal, "{cause}"))
        })
    }
}

/// The rows of a query that only informs. The verdict stands without them.
async fn inform(steps: &mut Steps, what: &str, sql: Option<String>) -> Result<Vec<Row>> {
    let Some(sql) = sql else { return Ok(Vec::new()) };
    let row = |record: Record| Row(typed(record));
    match steps.read(&sql).await {
        Ok(records) => Ok(records.into_iter().map(row).collect()),
        Err(error) if error.kind == ErrorKind::Canceled => Err(error),
        Err(error) => {
            steps.note(format!("the {what} is not shown: {error}"));
            Ok(Vec::new())
        }
    }
}

impl Seen {
    fn new(mut evidence: Vec<Evidence>) -> Self {
        let mut seen = Self::explained(evidence.iter_mut().map(Explanation::take_from).collect());
        if let Ok([only]) = <[Evidence; 1]>::try_from(evidence) {
            seen.whole_rows = only.whole_rows;
            seen.identical = only.is_identical;
        }
        seen
    }

    /// The findings of some content checks. If there is just one, also its columns and its map.
    pub fn explained(mut explanations: Vec<Explanation>) -> Self {
        let mut seen = Self::default();
        for each in &mut explanations {
            for finding in std::mem::take(&mut each.findings) {
                let table = SourceTable { source_table: each.source_table.clone() };
                seen.findings.push(TableFinding { table, finding });
            }
        }
        let Ok([only]) = <[Explanation; 1]>::try_from(explanations) else { return seen };
        let mut changed = BTreeMap::new();
        for TableFinding { finding, .. } in &seen.findings {
            *changed.entry(finding.column_name.clone()).or_insert(0) += finding.row_count;
        }
        let count = |column_name: String| ColumnCount {
            changed: changed.get(&Some(column_name.clone())).copied().unwrap_or(0),
            expression: only.expressions.get(&column_name).cloned(),
            column_name,
        };
        seen.columns = only.columns.into_iter().map(count).collect();
        seen.bucket_map = only.map;
        seen
    }

    /// Leaves out what can only be read as being about one pair of tables.
    pub fn keep_only_findings(&mut self) {
        self.columns.clear();
        self.bucket_map = None;
    }
}
