//! The files of `console/`, which are part of the program. None is listed by hand.

use std::collections::BTreeMap;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use include_dir::{Dir, File, include_dir};

static FILES: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/../../console");

/// The folder whose styles come first, so that those of the pages can override them.
const BASE_FOLDER: &str = "ui";

/// Serves a file. `style.css` is the style sheets of all folders in one.
pub async fn serve(Path(path): Path<String>) -> Response {
    if path == "style.css" {
        let mut folders: Vec<_> = FILES.dirs().filter_map(|dir| dir.path().to_str()).collect();
        folders.sort_by_key(|folder| (*folder != BASE_FOLDER, *folder));
        return ([("content-type", "text/css; charset=utf-8")], styles(&folders)).into_response();
    }
    let content_type = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("LICENSE") => "text/plain; charset=utf-8",
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    match FILES.get_file(&path) {
        Some(file) => ([("content-type", content_type)], file.contents()).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// The style sheets of some folders, one after another.
pub fn styles(folders: &[&str]) -> String {
    let files = folders.iter().filter_map(|folder| FILES.get_dir(folder)).flat_map(Dir::files);
    let sheets = files.filter(|file| file.path().extension().is_some_and(|end| end == "css"));
    sheets.filter_map(File::contents_utf8).collect()
}

/// A module and all that it imports, each as a `data:` URL under its path: an import map for a
/// page that loads nothing.
///
/// Such a URL has no folder to import from, so each relative import is rewritten to that path.
pub fn inline_modules(entry: &str) -> BTreeMap<String, String> {
    let mut urls = BTreeMap::new();
    let mut wanted = vec![entry.to_owned()];
    while let Some(path) = wanted.pop() {
        if urls.contains_key(&path) {
            continue;
        }
        let Some(code) = FILES.get_file(&path).and_then(File::contents_utf8) else { continue };
        let mut pieces: Vec<String> = code.split('"').map(Into::into).collect();
        for at in 1..pieces.len() {
            if pieces[at - 1].trim_end().ends_with("from") && pieces[at].starts_with('.') {
                pieces[at] = resolve(&path, &pieces[at]);
                wanted.push(pieces[at].clone());
            }
        }
        let encoded = STANDARD.encode(pieces.join("\""));
        urls.insert(path, format!("data:text/javascript;base64,{encoded}"));
    }
    urls
}

/// The path that a relative import in the module `importer` names.
fn resolve(importer: &str, relative: &str) -> String {
    let mut steps: Vec<_> = importer.split('/').collect();
    steps.pop();
    for step in relative.split('/').filter(|step| *step != ".") {
        if step == ".." {
            steps.pop();
        } else {
            steps.push(step);
        }
    }
    steps.join("/")
}
