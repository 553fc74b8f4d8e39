//! The saved objects: all of them with their state, and changes that are saved all or nothing.

use axum::{Extension, Json};
use concord_engine::inventory::Inventory;
use concord_engine::{Saving, Session};
use concord_error::error;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::failure::Reply;
use crate::log_statement;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Definitions {
    /// `CREATE`, `ALTER`, `DROP` and `TEST` statements, with semicolons between.
    sql: String,
    /// Runs them and saves nothing. A source is still connected to, and a test is still sent.
    dry_run: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct Notices {
    notices: Vec<String>,
}

/// Every saved object with its state, and without its secrets
#[utoipa::path(get, path = "/objects", operation_id = "list_objects", tag = "Objects",
    responses((status = 200, description = "The objects", body = Inventory)))]
pub async fn list(Extension(session): Extension<Session>) -> Reply<Json<Inventory>> {
    let read = tokio::task::spawn_blocking(move || session.inventory()).await;
    Ok(Json(read.map_err(|_| error!(Internal, "could not list the saved objects"))??))
}

/// Saves several definitions, all or nothing
#[utoipa::path(post, path = "/objects", operation_id = "save_objects", tag = "Objects",
    request_body = Definitions,
    responses((status = 200, description = "All of them have succeeded", body = Notices)))]
pub async fn save(
    Extension(session): Extension<Session>,
    Json(Definitions { sql, dry_run }): Json<Definitions>,
) -> Reply<Json<Notices>> {
    let started_at = Instant::now();
    let saving = if dry_run == Some(true) { Saving::DryRun } else { Saving::Commit };
    let notices = async { session.save_all(&session.parse(&sql).await?, saving).await }.await;
    log_statement(&session, started_at, notices.as_ref().map(|_| 0));
    Ok(Json(Notices { notices: notices? }))
}
