//! A run's differences as CSV. NULL is an empty field and the empty text is `""`, as PostgreSQL's
//! `COPY` has it; the `csv` crate cannot keep the two apart.

use async_stream::try_stream;
use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Response};
use concord_engine::Session;
use concord_error::Result;
use concord_report::Status;
use futures::stream::BoxStream;
use serde::Deserialize;
use utoipa::IntoParams;

use super::failure::Reply;
use super::model::{Differences, TableDifference, cut_note, final_status};

/// Those of `reconcile_diff`, so that the file can serve as an accept list.
const COLUMNS: [&str; 10] = [
    "kind",
    "row_key",
    "column_name",
    "source_value",
    "target_value",
    "cause",
    "hint",
    "source_table",
    "target_table",
    "row_values",
];

#[derive(Clone, Copy, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Style {
    /// For a spreadsheet: starts with a byte order mark, without which Excel does not take the file
    /// for UTF-8. Unless it is `raw`, it ends with a row of the kind `truncated` if the run found more.
    bom: Option<bool>,
    /// Leaves values as they are, for a program. A spreadsheet may run them as formulas.
    raw: Option<bool>,
}

/// A run's differences as CSV
///
/// NULL is an empty field, and the empty text is "". A value that a spreadsheet could take for a
/// formula has an apostrophe before it, and so has one that starts with an apostrophe.
#[utoipa::path(get, path = "/reconciliation/runs/{id}/diff", operation_id = "download_diff",
    tag = "History", params(("id" = i64, Path, description = "The run's number"), Style),
    responses((status = 200, description = "The differences that the run kept", body = String,
        content_type = "text/csv",
        headers(("Concord-Truncated" = bool, description = "Whether it found more"),
            ("Concord-Status" = String, description = "The run's status")))))]
pub async fn download(
    Extension(session): Extension<Session>,
    Path(run_id): Path<i64>,
    Query(style): Query<Style>,
) -> Reply<Response> {
    let store = session.history()?;
    let status = final_status(&store, run_id)?;
    let results = store.results(run_id)?;
    // A header with no rows would read as a match.
    if results.iter().all(|(_, result)| matches!(result.status, Status::Error | Status::Skipped)) {
        return Err(concord_error::error!(ObjectInUse, "run {run_id} compared nothing").into());
    }
    let mut pages = Differences::new(store, run_id, &results);
    let ending = if pages.is_cut { "-incomplete" } else { "" };
    let name = format!("run-{run_id}-diff{ending}.csv");
    let headers = [
        ("content-type", "text/csv; charset=utf-8".to_owned()),
        ("content-disposition", format!("attachment; filename=\"{name}\"")),
        ("concord-truncated", pages.is_cut.to_string()),
        ("concord-status", status.name().into()),
    ];
    let mut listed = 0;
    let chunks: BoxStream<'static, Result<String>> = Box::pin(try_stream! {
        yield style.header(&COLUMNS);
        while let Some(page) = pages.next_page()? {
            listed += page.len();
            yield page.iter().map(|difference| style.line(difference)).collect();
        }
        if pages.is_cut && style.bom == Some(true) && style.raw != Some(true) {
            yield cut_mark(listed);
        }
    });
    Ok((headers, Body::from_stream(chunks)).into_response())
}

/// The last line of a file that lists only some of a run's differences.
pub fn cut_mark(listed: usize) -> String {
    format!("truncated,{},,,,,,,,\r\n", cut_note(listed))
}

/// The whole file, for a spreadsheet.
pub fn whole_file(differences: &[TableDifference]) -> String {
    let style = Style { bom: Some(true), raw: None };
    let lines = differences.iter().map(|difference| style.line(difference));
    std::iter::once(style.header(&COLUMNS)).chain(lines).collect()
}

impl Style {
    /// The first line of a file.
    pub fn header(self, columns: &[impl AsRef<str>]) -> String {
        let mark = if self.bom == Some(true) { "\u{feff}" } else { "" };
        format!("{mark}{}", self.record(columns.iter().map(|name| Some(name.as_ref()))))
    }

    fn line(self, row: &TableDifference) -> String {
        let TableDifference { difference, tables, .. } = row;
        let cells = [
            &difference.kind,
            &difference.row_key,
            &difference.column_name,
            &difference.source_value,
            &difference.target_value,
            &difference.cause,
            &difference.hint,
            &tables.source_table,
            &tables.target_table,
            &difference.row_values,
        ];
        self.record(cells.into_iter().map(Option::as_deref))
    }

    /// One line of a file.
    pub fn record<'a>(self, cells: impl Iterator<Item = Option<&'a str>>) -> String {
        let fields = cells.map(|cell| cell.map(|text| self.field(text)).unwrap_or_default());
        fields.collect::<Vec<_>>().join(",") + "\r\n"
    }

    fn field(self, text: &str) -> String {
        let guard = if self.raw != Some(true) && needs_guard(text) { "'" } else { "" };
        let is_plain = !text.is_empty()
            && text.trim().len() == text.len()
            && !text.contains([',', ';', '"', '\t', '\n', '\r']);
        match is_plain {
            true => format!("{guard}{text}"),
            false => format!("\"{guard}{}\"", text.replace('"', "\"\"")),
        }
    }
}

/// A negative number is no formula, and stays a number. Guarding the guard keeps it reversible.
fn needs_guard(text: &str) -> bool {
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    let visible = text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    text.starts_with(['\'', '\t', '\r', '\n'])
        || (!is_number && visible.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']))
}
