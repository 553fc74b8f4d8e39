//! The console's addresses, and a run's result as one page.

use std::sync::Arc;

use axum::extract::Path;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Extension, Router};
use concord_engine::{RunContext, Session};
use concord_error::Result;
use concord_report::Status;
use serde_json::json;

use super::failure::Reply;
use super::model::{Run, final_status};
use super::record::escape;
use super::report::{DEFAULT_DIFFS, Report};
use super::request::MAX_DIFFS;
use super::{Api, assets, csv};

pub const CONSOLE_PATH: &str = "/data-quality/reconciliation";

pub fn routes() -> Router<Arc<Api>> {
    let page = || get(async || Html(include_str!("../../../../console/index.html")));
    Router::new()
        .route("/", get(async || Redirect::temporary(CONSOLE_PATH)))
        .route(CONSOLE_PATH, page())
        .route(&format!("{CONSOLE_PATH}/"), page())
        .route(&format!("{CONSOLE_PATH}/{{*tab}}"), page())
        .route("/console/{*path}", get(assets::serve))
}

/// A run's result as one page that needs no other file
#[utoipa::path(get, path = "/reconciliation/runs/{id}/report", operation_id = "download_report",
    tag = "History", params(("id" = i64, Path, description = "The run's number")),
    responses((status = 200, description = "The page", body = String, content_type = "text/html")))]
pub async fn download(
    Extension(session): Extension<Session>,
    Path(run_id): Path<i64>,
) -> Reply<Response> {
    let store = session.history()?;
    final_status(&store, run_id)?;
    let page = page_of(&Run::read(&session, run_id, DEFAULT_DIFFS).await?);
    let name = format!("attachment; filename=\"run-{run_id}.html\"");
    Ok(([("content-disposition", name)], Html(page)).into_response())
}

/// Runs a report to its end, and gives its page and its status.
pub async fn write_report(
    session: &Session,
    report: Report,
    context: Arc<RunContext>,
) -> Result<(String, Status)> {
    let started = report.start(session, context).await?;
    let run_id = started.run_id;
    started.wait().await?;
    let run = Run::read(session, run_id, MAX_DIFFS).await?;
    Ok((page_of(&run), final_status(&*session.history()?, run_id)?))
}

fn page_of(run: &Run) -> String {
    let mut file = csv::whole_file(&run.diffs);
    if run.truncated {
        file += &csv::cut_mark(run.diffs.len());
    }
    let data = json!({ "run": run, "csv": file });
    format!(
        include_str!("../../../../console/report/report.html"),
        status = run.entry.status,
        version = env!("CARGO_PKG_VERSION"),
        tables = escape(&run.entry.tables.join(", ")),
        record = run.record().to_section(),
        style = assets::styles(&["ui", "result", "report"]),
        imports = json!({ "imports": assets::inline_modules("report/main.js") }),
        // In a script, only `<` can start markup.
        data = data.to_string().replace('<', "\\u003c"),
    )
}
