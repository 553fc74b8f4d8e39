//! The OpenAPI document: the routes and types as the code declares them, and the options of a
//! request from the list that the checks parse.

use std::sync::LazyLock;

use axum::Json;
use concord_checks::{OPTIONS, OptionKind};
use serde_json::{Value, json};
use utoipa::OpenApi;

use super::failure::Failure;
use super::report::{DEFAULT_DIFFS, Mode};
use super::request::MAX_DIFFS;
use super::{browse, console, csv, logins, metrics, objects, runs, sql};

#[derive(OpenApi)]
#[openapi(
    info(title = "Concord", description = "Does the copy hold the same data as the original?"),
    paths(
        runs::row_level,
        runs::column_level,
        runs::deep,
        runs::check,
        runs::run_monitor,
        runs::cancel,
        runs::list,
        runs::show,
        csv::download,
        console::download,
        browse::tables,
        browse::catalog,
        objects::list,
        objects::save,
        sql::statement,
        sql::script,
        sql::download,
        logins::show,
        logins::open,
        logins::close,
        metrics::scrape,
        metrics::health
    ),
    components(schemas(Failure))
)]
struct Document;

pub async fn document() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
        let mut document = json!(Document::openapi());
        document["components"]["schemas"]["RunRequest"] = run_request();
        document["components"]["securitySchemes"] =
            json!({ "password": { "type": "http", "scheme": "basic" } });
        document["security"] = json!([{ "password": [] }, {}]);
        let paths = document["paths"].as_object_mut().into_iter().flat_map(|all| all.values_mut());
        let routes = paths.filter_map(Value::as_object_mut).flat_map(|path| path.values_mut());
        routes.for_each(complete);
        document
    });
    Json(LazyLock::force(&DOCUMENT))
}

/// Adds what all routes have in common.
fn complete(route: &mut Value) {
    let content = json!({
        "application/json": { "schema": { "$ref": "#/components/schemas/Failure" } }
    });
    for (range, description) in [("4XX", "The request is at fault"), ("5XX", "The run failed")] {
        route["responses"][range] = json!({ "description": description, "content": content });
    }
    if route["responses"].get("202").and(route.get("requestBody")).is_some() {
        let mut parameters = route["parameters"].as_array().cloned().unwrap_or_default();
        parameters.push(json!({
            "name": "Prefer",
            "in": "header",
            "description": "Answer at once with 202, and leave the run going",
            "schema": { "type": "string", "enum": ["respond-async"] },
        }));
        route["parameters"] = parameters.into();
    }
}

fn run_request() -> Value {
    let side = |description: &str| described(OptionKind::Names, description);
    let mut properties = json!({
        "source_fqn": side("source.table, source.schema.table, a view, a file, or shards"),
        "target_fqn": side("The copy, named in the same way"),
        "primary_keys": side("The same as key"),
        "max_diffs": described(
            OptionKind::Count(0, MAX_DIFFS as u64),
            "How many differences to keep. The counts are always complete",
        ),
    });
    properties["max_diffs"]["default"] = DEFAULT_DIFFS.into();
    let modes = [Mode::RowLevel, Mode::ColumnLevel, Mode::Deep].into_iter();
    let modes: Vec<_> = modes.chain(Mode::CHECKS.map(Mode::Check)).collect();
    for option in OPTIONS {
        let takers = modes.iter().filter(|mode| mode.takes(option)).map(|mode| mode.name());
        let takers: Vec<_> = takers.collect();
        if !takers.is_empty() {
            properties[option.name] = described(option.kind, option.help);
            properties[option.name]["x-modes"] = json!(takers);
        }
    }
    json!({
        "type": "object",
        "description": "Two sides or a saved pair, and options. x-modes says which runs take each.",
        "properties": properties,
        "additionalProperties": false,
    })
}

fn described(kind: OptionKind, description: &str) -> Value {
    let texts = json!({ "items": { "type": "string" } });
    let (types, mut schema): (&[&str], _) = match kind {
        OptionKind::Text | OptionKind::Number => (&["string", "number"], json!({})),
        OptionKind::Duration => (&["string"], json!({})),
        OptionKind::Condition | OptionKind::Names => (&["string", "array"], texts),
        OptionKind::Flag => (&["boolean"], json!({})),
        OptionKind::FlagOrNames => (&["boolean", "string", "array"], texts),
        OptionKind::List => (&["string", "array", "object"], texts),
        OptionKind::Count(least, u64::MAX) => (&["integer"], json!({ "minimum": least })),
        OptionKind::Count(least, most) => {
            (&["integer"], json!({ "minimum": least, "maximum": most }))
        }
        OptionKind::Choice(choices) => {
            let choices: Vec<_> = choices.iter().map(Some).chain([None]).collect();
            (&["string"], json!({ "enum": choices }))
        }
    };
    // Null leaves an option out.
    schema["type"] = json!([types, &["null"][..]].concat());
    schema["description"] = description.into();
    schema
}
