//! Plain SQL: one statement, a script, or the whole result of a query as CSV. A client that
//! disconnects cancels its statement.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::util::display::array_value_to_string;
use async_stream::try_stream;
use axum::body::Body;
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use concord_engine::{Outcome, Rows, Session, Statement};
use concord_error::{Result, error};
use concord_sql_compat::pg_type::without_padding;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::csv::Style;
use super::failure::{Cause, Reply};
use crate::{arrow_failure, log_statement};

const MAX_ROWS: usize = 10_000;
/// The most memory for the values of one reply.
const MAX_REPLY_BYTES: usize = 16 << 20;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlRequest {
    /// One statement. A script may have several, with semicolons between.
    sql: String,
}

#[derive(Default, Serialize, ToSchema)]
pub struct SqlResult {
    /// For a statement without rows, such as `CREATE PAIR`.
    tag: Option<String>,
    columns: Vec<String>,
    /// The first 10,000 or the first 16 MB, with each value as text.
    rows: Vec<Vec<Option<String>>>,
    truncated: bool,
    notices: Vec<String>,
    /// For each column, whether it holds numbers.
    numeric: Vec<bool>,
    /// The text of a query. Of any other statement, the words before its first string.
    statement: String,
    /// Whether the statement only reads, so that it can be run again for a download.
    is_query: bool,
    duration_ms: u64,
}

#[derive(Serialize, ToSchema)]
pub struct ScriptResult {
    /// One for each statement that succeeded. What those did stands.
    results: Vec<SqlResult>,
    /// Why the next statement failed. None after it was run.
    error: Option<Cause>,
    /// How many statements the script has. 0 if it could not be parsed, and then none was run.
    statements: usize,
}

/// Runs one statement, with the caller's rights
#[utoipa::path(post, path = "/sql", operation_id = "sql", tag = "Console", request_body = SqlRequest,
    responses((status = 200, description = "Its rows or its tag", body = SqlResult)))]
pub async fn statement(
    Extension(session): Extension<Session>,
    Json(request): Json<SqlRequest>,
) -> Reply<Json<SqlResult>> {
    let statement = only_statement(&session, &request.sql).await?;
    let mut bytes = 0;
    Ok(Json(execute(&session, &statement, &mut bytes).await?))
}

/// Runs the statements of a script in one session, until one fails
#[utoipa::path(post, path = "/sql/script", tag = "Console", request_body = SqlRequest,
    responses((status = 200, description = "What each gave", body = ScriptResult)))]
pub async fn script(
    Extension(session): Extension<Session>,
    Json(request): Json<SqlRequest>,
) -> Json<ScriptResult> {
    let mut reply = ScriptResult { results: Vec::new(), error: None, statements: 0 };
    let outcome: Result<()> = async {
        let statements = session.parse(&request.sql).await?;
        reply.statements = statements.len();
        let mut bytes = 0;
        for statement in &statements {
            reply.results.push(execute(&session, statement, &mut bytes).await?);
        }
        Ok(())
    }
    .await;
    Json(ScriptResult { error: outcome.err().map(Cause::from), ..reply })
}

/// All the rows of a query as CSV
///
/// An error after the first rows ends the reply before its last chunk, which a client reports.
#[utoipa::path(post, path = "/sql/csv", operation_id = "download_query", tag = "Console",
    params(Style), request_body = SqlRequest,
    responses((status = 200, description = "The rows", body = String, content_type = "text/csv")))]
pub async fn download(
    Extension(session): Extension<Session>,
    Query(style): Query<Style>,
    Json(request): Json<SqlRequest>,
) -> Reply<Response> {
    let not_a_query = || error!(InvalidArgument, "only a query can be downloaded");
    let query = only_statement(&session, &request.sql).await?;
    if !query.is_query() {
        return Err(not_a_query().into());
    }
    let Outcome::Rows(mut rows) = session.execute(&query, Arc::new(session.new_run())).await?
    else {
        return Err(not_a_query().into());
    };
    let header = style.header(&column_names(&rows));
    // Most errors come with the first rows, while the reply can still have their status.
    let mut next = rows.try_next().await?;
    let chunks: BoxStream<'static, Result<String>> = Box::pin(try_stream! {
        yield header;
        while let Some(batch) = next {
            yield csv_lines(style, &batch)?;
            next = rows.try_next().await?;
        }
    });
    let headers = [
        ("content-type", "text/csv; charset=utf-8"),
        ("content-disposition", "attachment; filename=\"query.csv\""),
    ];
    Ok((headers, Body::from_stream(chunks)).into_response())
}

fn csv_lines(style: Style, batch: &RecordBatch) -> Result<String> {
    let line = |row| Ok(style.record(cells(batch, row)?.iter().map(Option::as_deref)));
    (0..batch.num_rows()).map(line).collect()
}

async fn only_statement(session: &Session, sql: &str) -> Result<Statement> {
    match <[_; 1]>::try_from(session.parse(sql).await?) {
        Ok([statement]) => Ok(statement),
        Err(_) => Err(error!(Syntax, "expected one statement")),
    }
}

/// Runs a statement and logs it. `bytes` counts the values that the reply holds so far.
async fn execute(session: &Session, statement: &Statement, bytes: &mut usize) -> Result<SqlResult> {
    let started_at = Instant::now();
    let run = Arc::new(session.new_run());
    let result = match session.execute(statement, run.clone()).await {
        Ok(Outcome::Rows(rows)) => first_rows(rows, bytes).await,
        Ok(Outcome::Done { tag }) => Ok(SqlResult { tag: Some(tag), ..SqlResult::default() }),
        Err(error) => Err(error),
    };
    log_statement(session, started_at, result.as_ref().map(|result| result.rows.len() as u64));
    Ok(SqlResult {
        notices: run.take_notices(),
        statement: statement.printable_text().into(),
        is_query: statement.is_query(),
        duration_ms: started_at.elapsed().as_millis() as u64,
        ..result?
    })
}

async fn first_rows(mut stream: Rows, bytes: &mut usize) -> Result<SqlResult> {
    let schema = stream.schema();
    let mut result = SqlResult {
        columns: column_names(&stream),
        numeric: schema.fields().iter().map(|field| field.data_type().is_numeric()).collect(),
        ..SqlResult::default()
    };
    while let Some(batch) = stream.next_at_most(MAX_ROWS + 1).await? {
        for row in 0..batch.num_rows() {
            let cells = cells(&batch, row)?;
            *bytes +=
                size_of_val(&cells[..]) + cells.iter().flatten().map(String::len).sum::<usize>();
            if result.rows.len() == MAX_ROWS || *bytes > MAX_REPLY_BYTES {
                return Ok(SqlResult { truncated: true, ..result });
            }
            result.rows.push(cells);
        }
    }
    Ok(result)
}

fn column_names(rows: &Rows) -> Vec<String> {
    rows.schema().fields().iter().map(|field| field.name().clone()).collect()
}

/// The values of one row, as text.
fn cells(batch: &RecordBatch, row: usize) -> Result<Vec<Option<String>>> {
    let mut cells = Vec::with_capacity(batch.num_columns());
    for column in batch.columns() {
        let has_value = column.slice(row, 1).logical_null_count() == 0;
        let text = has_value.then(|| array_value_to_string(column, row)).transpose();
        let text = text.map_err(arrow_failure)?;
        cells.push(text.map(|text| without_padding(&text, column.data_type()).to_owned()));
    }
    Ok(cells)
}
