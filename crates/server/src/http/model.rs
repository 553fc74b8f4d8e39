//! A run as the API shows it, read from the history.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use chrono::{DateTime, Utc};
use concord_checks::FUNCTIONS;
use concord_engine::{Explanation, Session};
use concord_error::{Result, error};
use concord_report::{Audit, Difference, Record, Status};
use concord_store::Store;
use concord_store::history::{CheckResult, RunEntry, RunState};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::openapi::{RefOr, Schema};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::record::AuditRecord;
use super::report::{Asked, DEFAULT_DIFFS, Saved, Seen};
use super::request::MAX_DIFFS;
use super::schemas::flattened;

const PAGE_ROWS: u32 = 2_000;

/// A line of the history.
#[derive(Serialize, ToSchema)]
pub struct RunSummary {
    pub run_id: i64,
    #[schema(pattern = "^(queued|running|pass|fail|error|skipped)$")]
    pub status: String,
    /// `row-level`, `column-level`, `deep` or a check's name; for a monitor, `scheduled` or `manual`.
    mode: String,
    monitor: Option<String>,
    user: Option<String>,
    started_at: DateTime<Utc>,
    duration_ms: Option<i64>,
    pub summary: Option<String>,
    /// `source → target`, for each pair of tables.
    pub tables: Vec<String>,
    /// How many there are, however many are listed.
    differences: Option<i64>,
    source_rows: Option<i64>,
    target_rows: Option<i64>,
    overview: Overview,
}

/// The run's pairs of tables by their state, as in `concord.overview`.
#[derive(Serialize, ToSchema)]
pub struct Overview {
    total: i64,
    consistent: i64,
    inconsistent: i64,
    errors: i64,
    unreconciled: i64,
}

#[derive(Serialize, ToSchema)]
pub struct Run {
    #[serde(flatten)]
    pub entry: RunSummary,
    /// While the run is under way.
    progress: Option<Progress>,
    /// These three are summed over the run's content checks, and null without one.
    missing: Option<i64>,
    extra: Option<i64>,
    changed: Option<i64>,
    #[serde(flatten)]
    asked: Asked,
    pub results: Vec<Verdict>,
    #[serde(flatten)]
    seen: Seen,
    /// The rows of `reconcile_diff`, up to `max_diffs`.
    pub diffs: Vec<TableDifference>,
    /// Whether there are differences that `diffs` does not list.
    pub truncated: bool,
    #[serde(skip)]
    audit: Audit,
}

/// How much of a run to show.
#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Part {
    /// How many of the kept differences to list: 10,000 unless given.
    max_diffs: Option<usize>,
    /// Shows the run as if it had checked only this table: its status, counts, findings and map.
    source_table: Option<String>,
    /// The same for the target.
    target_table: Option<String>,
    /// Lists only the kept differences of this kind.
    kind: Option<String>,
    /// Lists only those in this column.
    column_name: Option<String>,
    /// Lists only those with this cause.
    cause: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Progress {
    stage: String,
    steps_done: u64,
    /// 0 when it is not known.
    steps_total: u64,
    bytes_received: u64,
}

/// A row of a verdict function. The function's further columns stand beside these.
#[derive(Serialize, ToSchema)]
pub struct Verdict {
    pub check_name: String,
    source_table: Option<String>,
    target_table: Option<String>,
    #[schema(value_type = String, pattern = "^(pass|fail|error|skipped)$")]
    pub status: Status,
    differences: Option<i64>,
    pub summary: Option<String>,
    notes: Option<String>,
    #[serde(flatten)]
    further: BTreeMap<String, Value>,
}

/// The cells of a row that are not NULL, by column.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Row(pub BTreeMap<String, Value>);

/// A difference with the tables that it is between.
#[derive(Serialize)]
pub struct TableDifference {
    #[serde(flatten)]
    pub difference: Difference,
    #[serde(flatten)]
    pub shown_tables: TableNames,
    /// Also in a run of one pair of tables.
    #[serde(skip)]
    pub tables: TableNames,
}

#[derive(Clone, Default, PartialEq, Serialize, ToSchema)]
pub struct TableNames {
    /// Only in a run of several pairs of tables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_table: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_table: Option<String>,
}

/// Reads the differences that a run kept, a page at a time.
pub struct Differences {
    store: Arc<Store>,
    run_id: i64,
    position: i64,
    /// By result.
    tables: HashMap<i64, TableNames>,
    has_many_pairs: bool,
    /// The run found more than it kept.
    pub is_cut: bool,
}

impl PartialSchema for TableDifference {
    fn schema() -> RefOr<Schema> {
        flattened::<Difference, TableNames>()
    }
}

impl ToSchema for TableDifference {
    fn name() -> Cow<'static, str> {
        Difference::name()
    }
}

impl From<RunEntry> for RunSummary {
    fn from(run: RunEntry) -> Self {
        let RunEntry { consistent, inconsistent, errors, unreconciled, .. } = run;
        let total = consistent + inconsistent + errors + unreconciled;
        Self {
            run_id: run.run_id,
            status: run.state.name().into(),
            mode: run.mode,
            monitor: run.monitor,
            user: run.user,
            started_at: run.started_at,
            duration_ms: run.duration_ms,
            summary: run.summary,
            tables: run.tables.unwrap_or_default().lines().map(Into::into).collect(),
            differences: run.differences,
            source_rows: run.source_rows,
            target_rows: run.target_rows,
            overview: Overview { total, consistent, inconsistent, errors, unreconciled },
        }
    }
}

pub fn entry(store: &Store, run_id: i64) -> Result<RunEntry> {
    store.run_entry(run_id)?.ok_or_else(|| error!(UndefinedObject, "run {run_id} does not exist"))
}

/// What a file says of itself if it lists only some of a run's differences.
pub fn cut_note(listed: usize) -> String {
    format!("The run found more differences than the {listed} that are listed.")
}

/// The status of a run, which must have ended.
pub fn final_status(store: &Store, run_id: i64) -> Result<Status> {
    match entry(store, run_id)?.state {
        RunState::Ended(status) => Ok(status),
        RunState::Queued | RunState::Running => {
            Err(error!(ObjectInUse, "run {run_id} has not ended"))
        }
    }
}

impl Part {
    /// Whether it takes in these tables.
    fn has_tables(&self, source: Option<&str>, target: Option<&str>) -> bool {
        allows(&self.source_table, source) && allows(&self.target_table, target)
    }

    fn has_difference(&self, row: &TableDifference) -> bool {
        let TableDifference { difference, tables, .. } = row;
        self.has_tables(tables.source_table.as_deref(), tables.target_table.as_deref())
            && allows(&self.kind, difference.kind.as_deref())
            && allows(&self.column_name, difference.column_name.as_deref())
            && allows(&self.cause, difference.cause.as_deref())
    }

    fn names_tables(&self) -> bool {
        self.source_table.is_some() || self.target_table.is_some()
    }
}

/// Whether a value is the wanted one, if any is wanted.
fn allows(wanted: &Option<String>, value: Option<&str>) -> bool {
    wanted.is_none() || wanted.as_deref() == value
}

impl Run {
    pub async fn read(session: &Session, run_id: i64, max_diffs: usize) -> Result<Self> {
        Self::read_part(session, run_id, Part { max_diffs: Some(max_diffs), ..Part::default() })
            .await
    }

    pub async fn read_part(session: &Session, run_id: i64, part: Part) -> Result<Self> {
        let session = session.clone();
        let read = tokio::task::spawn_blocking(move || Self::load(&session, run_id, &part));
        read.await.map_err(|_| error!(Internal, "could not read run {run_id}"))?
    }

    fn load(session: &Session, run_id: i64, part: &Part) -> Result<Self> {
        let max_diffs = part.max_diffs.unwrap_or(DEFAULT_DIFFS).min(MAX_DIFFS);
        let store = session.history()?;
        let mut entry = entry(&store, run_id)?;
        let has_ended = entry.has_ended();
        let (asked, seen) = store.report(run_id)?.unzip();
        let Saved { mut seen, audit } = from_json(seen.flatten().filter(|_| has_ended))?;
        let mut results = if has_ended { store.results(run_id)? } else { Vec::new() };
        let result_count = results.len();
        results.retain(|(_, result)| {
            part.has_tables(result.source_table.as_deref(), result.target_table.as_deref())
        });
        if has_ended && part.names_tables() {
            if results.is_empty() {
                return Err(error!(UndefinedObject, "run {run_id} did not check those tables"));
            }
            entry = entry.with_totals(&results);
        }
        let mut pages = Differences::new(store.clone(), run_id, &results);
        if has_ended && (entry.monitor.is_some() || results.len() < result_count) {
            seen = Seen::explained(explanations(&store, run_id, part)?);
            if pages.has_many_pairs {
                seen.keep_only_findings();
            }
        }
        let mut diffs = Vec::new();
        while has_ended
            && diffs.len() <= max_diffs
            && let Some(mut page) = pages.next_page()?
        {
            let count = page.len();
            page.retain(|row| part.has_difference(row));
            if page.len() < count {
                // They go by their places among all the differences.
                seen.whole_rows.clear();
            }
            diffs.extend(page);
        }
        let truncated = pages.is_cut || diffs.len() > max_diffs;
        diffs.truncate(max_diffs);
        seen.whole_rows.retain(|row| row.position < diffs.len());

        let content = || results.iter().map(|(_, r)| r).filter(|r| r.check_name == "content");
        let sum = |count: fn(&CheckResult) -> Option<i64>| {
            content().filter_map(count).reduce(i64::saturating_add)
        };
        let mut entry = RunSummary::from(entry);
        if let [(_, only)] = &results[..] {
            entry.summary = only.summary.clone().or(entry.summary);
        }
        let progress = session.progress_of(run_id).filter(|_| !has_ended).map(|now| Progress {
            stage: now.stage,
            steps_done: now.steps_done,
            steps_total: now.steps_total,
            bytes_received: now.bytes_received,
        });
        let (missing, extra, changed) = (sum(|r| r.missing), sum(|r| r.extra), sum(|r| r.changed));
        let (asked, results) = (from_json(asked)?, results.into_iter().map(Verdict::new).collect());
        Ok(Self {
            entry,
            progress,
            missing,
            extra,
            changed,
            asked,
            results,
            seen,
            diffs,
            truncated,
            audit,
        })
    }

    pub fn record(&self) -> AuditRecord {
        let row = |verdict: &Verdict| match serde_json::json!(verdict) {
            Value::Object(columns) => Some(columns),
            _ => None,
        };
        let RunSummary { status, summary, started_at, duration_ms, .. } = &self.entry;
        let cutover = self.seen.cutover.as_ref().map(|cutover| cutover.summary.clone());
        let mut conclusion = cutover.or(summary.clone()).unwrap_or_default();
        if self.truncated {
            conclusion += &format!(" ({})", cut_note(self.diffs.len()));
        }
        AuditRecord {
            status: Status::parse(status).unwrap_or(Status::Error),
            conclusion,
            started_at: *started_at,
            ended_at: *started_at + chrono::Duration::milliseconds(duration_ms.unwrap_or(0)),
            verdicts: self.results.iter().filter_map(row).collect(),
            audit: self.audit.clone(),
        }
    }
}

/// What the history keeps of a run's content checks on the tables of `part`.
fn explanations(store: &Store, run_id: i64, part: &Part) -> Result<Vec<Explanation>> {
    let mut explanations = Vec::new();
    // Two checks of a monitor may have found the same.
    let mut texts = store.explanations(run_id)?;
    let mut seen = HashSet::new();
    texts.retain(|text| seen.insert(text.clone()));
    for text in texts {
        explanations.extend(from_json::<Option<Explanation>>(Some(text))?);
    }
    explanations.retain(|each| part.has_tables(Some(&each.source_table), Some(&each.target_table)));
    Ok(explanations)
}

fn from_json<T: DeserializeOwned + Default>(text: Option<String>) -> Result<T> {
    let read = text.map(|text| serde_json::from_str(&text)).transpose();
    read.map(Option::unwrap_or_default).map_err(|cause| error!(Io, "a report is damaged: {cause}"))
}

impl Verdict {
    fn new((_, result): (i64, CheckResult)) -> Self {
        let details = result.details.and_then(|text| serde_json::from_str(&text).ok());
        let mut further = typed(details.unwrap_or_default());
        let options = result.options.and_then(|text| serde_json::from_str::<Value>(&text).ok());
        let columns: [(&str, Value); 16] = [
            ("monitor_check", result.monitor_check.into()),
            ("group_key", result.group_key.into()),
            ("column_name", result.column_name.into()),
            ("source_rows", result.source_rows.into()),
            ("target_rows", result.target_rows.into()),
            ("missing", result.missing.into()),
            ("extra", result.extra.into()),
            ("changed", result.changed.into()),
            ("difference_percent", result.difference_percent.map(float).into()),
            ("duration_ms", result.duration_ms.into()),
            ("window_from", result.window_from.into()),
            ("window_to", result.window_to.into()),
            ("snapshots", result.snapshots.into()),
            ("options", options.into()),
            ("source_location", result.source_location.into()),
            ("target_location", result.target_location.into()),
        ];
        let columns = columns.into_iter().filter(|(_, value)| !value.is_null());
        further.extend(columns.map(|(name, value)| (name.to_owned(), value)));
        // A cell that did not read as a count.
        further.remove("differences");
        Self {
            check_name: result.check_name,
            source_table: result.source_table,
            target_table: result.target_table,
            status: result.status,
            differences: result.differences,
            summary: result.summary,
            notes: result.notes,
            further,
        }
    }
}

/// The history keeps cells as text. This gives the functions' numbers and flags their types back.
pub fn typed(record: Record) -> BTreeMap<String, Value> {
    static TYPES: LazyLock<HashMap<String, DataType>> = LazyLock::new(|| {
        let schemas = FUNCTIONS.iter().filter(|f| f.is_verdict).map(|function| function.schema());
        let fields = schemas.flat_map(|schema| schema.fields().to_vec());
        fields.map(|field| (field.name().clone(), field.data_type().clone())).collect()
    });
    let cell = |(name, text): (String, String)| {
        let value = match TYPES.get(&name) {
            Some(DataType::Int64) => text.parse::<i64>().ok().map(Value::from),
            Some(DataType::Float64) => text.parse().ok().map(float),
            Some(DataType::Boolean) => text.parse::<bool>().ok().map(Value::from),
            _ => None,
        };
        (name, value.unwrap_or(Value::String(text)))
    };
    record.into_iter().map(cell).collect()
}

/// A percentage of zero is infinite, and JSON has no such number.
fn float(number: f64) -> Value {
    if number.is_infinite() { "Infinity".into() } else { number.into() }
}

impl Differences {
    pub fn new(store: Arc<Store>, run_id: i64, results: &[(i64, CheckResult)]) -> Self {
        let names = |(id, result): &(i64, CheckResult)| {
            let source_table = result.source_table.clone();
            (*id, TableNames { source_table, target_table: result.target_table.clone() })
        };
        let tables: HashMap<_, _> = results.iter().map(names).collect();
        let mut named = tables.values().filter(|names| **names != TableNames::default());
        let first = named.next();
        let has_many_pairs = named.any(|other| Some(other) != first);
        let is_cut = results.iter().any(|(_, result)| result.more_differences);
        Self { store, run_id, position: 0, tables, has_many_pairs, is_cut }
    }

    pub fn next_page(&mut self) -> Result<Option<Vec<TableDifference>>> {
        let page = self.store.differences_after(self.run_id, self.position, PAGE_ROWS)?;
        let Some((last, ..)) = page.last() else { return Ok(None) };
        self.position = *last;
        let difference = |(_, result_id, difference)| {
            let tables = self.tables.get(&result_id).cloned().unwrap_or_default();
            let shown_tables =
                if self.has_many_pairs { tables.clone() } else { TableNames::default() };
            TableDifference { difference, shown_tables, tables }
        };
        Ok(Some(page.into_iter().map(difference).collect()))
    }
}
