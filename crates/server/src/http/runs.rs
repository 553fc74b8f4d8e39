//! The routes that start, list, show and cancel runs.

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use chrono::{DateTime, Utc};
use concord_engine::Session;
use concord_error::error;
use concord_store::history::RunFilter;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::failure::{Failure, Reply};
use super::model::{self, Part, Run, RunSummary};
use super::report::{DEFAULT_DIFFS, Mode};
use super::request::RunRequest;

const DEFAULT_PAGE_RUNS: u32 = 50;
const MAX_PAGE_RUNS: u32 = 1_000;

/// Declares the route of one kind of diff.
macro_rules! diff_route {
    ($name:ident, $mode:ident, $path:literal, $summary:literal) => {
        #[utoipa::path(post, path = $path, summary = $summary, tag = "Runs",
                            request_body = RunRequest, responses(
                                (status = 200, description = "The run has ended", body = Run),
                                (status = 202, description = "The run has started", body = Run)))]
        pub async fn $name(
            Extension(session): Extension<Session>,
            headers: HeaderMap,
            Json(request): Json<RunRequest>,
        ) -> Reply<Response> {
            start(&session, Mode::$mode, request, &headers).await
        }
    };
}

diff_route!(row_level, RowLevel, "/reconciliation/row-level", "Which rows differ, and why");
diff_route!(column_level, ColumnLevel, "/reconciliation/column-level", "Which columns differ");
diff_route!(deep, Deep, "/reconciliation/deep", "Differing rows whole, and column statistics");

/// Runs another check
#[utoipa::path(post, path = "/reconciliation/checks/{check}", tag = "Runs",
    params(("check" = String, Path, description = "metric, schema, structure, profile, rules, keys, all or cutover")),
    request_body = RunRequest, responses(
        (status = 200, description = "The run has ended", body = Run),
        (status = 202, description = "The run has started", body = Run)))]
pub async fn check(
    Extension(session): Extension<Session>,
    Path(check): Path<String>,
    headers: HeaderMap,
    Json(request): Json<RunRequest>,
) -> Reply<Response> {
    start(&session, Mode::of_check(&check)?, request, &headers).await
}

async fn start(
    session: &Session,
    mode: Mode,
    request: RunRequest,
    headers: &HeaderMap,
) -> Reply<Response> {
    let report = request.into_report(mode)?;
    let max_diffs = if mode.has_many_tables() { DEFAULT_DIFFS } else { report.max_diffs };
    let run = Arc::new(report.context(session));
    let started = report.start(session, run).await?;
    let run_id = started.run_id;
    if prefers_async(headers) {
        return accepted(session, run_id).await;
    }
    if let Err(error) = started.wait().await {
        let mut failure = Failure::from(error);
        failure.run_id = Some(run_id);
        return Err(failure);
    }
    Ok(Json(Run::read(session, run_id, max_diffs).await?).into_response())
}

fn prefers_async(headers: &HeaderMap) -> bool {
    let lines = headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok());
    let mut wishes = lines.flat_map(|line| line.split([',', ';']));
    wishes.any(|wish| wish.trim().eq_ignore_ascii_case("respond-async"))
}

async fn accepted(session: &Session, run_id: i64) -> Reply<Response> {
    let location = format!("/reconciliation/runs/{run_id}");
    let headers = [("location", location.as_str()), ("preference-applied", "respond-async")];
    let run = Run::read(session, run_id, 0).await?;
    Ok((StatusCode::ACCEPTED, headers, Json(run)).into_response())
}

/// Runs a monitor now
#[utoipa::path(post, path = "/reconciliation/monitors/{name}/runs", tag = "Runs",
    params(("name" = String, Path, description = "The monitor")),
    responses((status = 202, description = "The run is in the queue", body = Run)))]
pub async fn run_monitor(
    Extension(session): Extension<Session>,
    Path(name): Path<String>,
) -> Reply<Response> {
    accepted(&session, session.start_monitor(&name)?).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    /// How many runs: 50 unless given, and at most 1,000.
    limit: Option<u32>,
    /// Only runs with a smaller number. Give the `next` of the page before.
    before: Option<i64>,
    monitor: Option<String>,
    mode: Option<String>,
    /// One status, or several with commas between. With `table`, it is the status of that table.
    status: Option<String>,
    /// Text in the name of a table or of the monitor.
    search: Option<String>,
    /// Text in the name of a table that the run checked, or would have checked but for an error.
    table: Option<String>,
    /// Only runs that started at this time or later.
    since: Option<DateTime<Utc>>,
    /// Only runs that started before this time.
    until: Option<DateTime<Utc>>,
}

#[derive(Serialize, ToSchema)]
pub struct RunPage {
    /// The newest first.
    runs: Vec<RunSummary>,
    /// What to give as `before` for the next page. Null on the last.
    next: Option<i64>,
}

/// Pages the history
#[utoipa::path(get, path = "/reconciliation/runs", operation_id = "list_runs", tag = "History",
    params(Paging), responses((status = 200, description = "One page", body = RunPage)))]
pub async fn list(
    Extension(session): Extension<Session>,
    Query(paging): Query<Paging>,
) -> Reply<Json<RunPage>> {
    let Paging { limit, before, monitor, mode, status, search, table, since, until } = paging;
    let limit = limit.unwrap_or(DEFAULT_PAGE_RUNS);
    if !(1..=MAX_PAGE_RUNS).contains(&limit) {
        return Err(error!(InvalidArgument, "limit must be from 1 to {MAX_PAGE_RUNS}").into());
    }
    let filter = RunFilter { before, monitor, mode, status, search, table, since, until };
    let mut runs = session.history()?.run_entries(&filter, limit + 1)?;
    let has_more = runs.len() > limit as usize;
    runs.truncate(limit as usize);
    let next = runs.last().map(|run| run.run_id).filter(|_| has_more);
    Ok(Json(RunPage { runs: runs.into_iter().map(Into::into).collect(), next }))
}

/// One run, with its progress or its results
#[utoipa::path(get, path = "/reconciliation/runs/{id}", operation_id = "show_run", tag = "History",
    params(("id" = i64, Path, description = "The run's number"), Part),
    responses((status = 200, description = "The run", body = Run)))]
pub async fn show(
    Extension(session): Extension<Session>,
    Path(run_id): Path<i64>,
    Query(part): Query<Part>,
) -> Reply<Json<Run>> {
    Ok(Json(Run::read_part(&session, run_id, part).await?))
}

/// Cancels a run
#[utoipa::path(post, path = "/reconciliation/runs/{id}/cancel", tag = "Runs",
    params(("id" = i64, Path, description = "The run's number")),
    responses((status = 204, description = "The run will end with the status error")))]
pub async fn cancel(
    Extension(session): Extension<Session>,
    Path(run_id): Path<i64>,
) -> Reply<StatusCode> {
    let store = session.history()?;
    if model::entry(&store, run_id)?.has_ended() {
        return Err(error!(ObjectInUse, "run {run_id} has ended").into());
    }
    session.cancel_run(run_id)?;
    Ok(StatusCode::NO_CONTENT)
}
