//! Writes the body of a request as calls of the `reconcile_*` functions.
//!
//! Invariant: no option is passed over. Each is taken by a query that decides the run, or refused.

use std::collections::BTreeMap;

use concord_checks::{OPTIONS, OptionKind, OptionSpec};
use concord_engine::cutover;
use concord_error::{Result, error};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::report::{Mode, Report};

pub const MAX_DIFFS: usize = 1_000_000;
const SIDES: [&str; 2] = ["source_fqn", "target_fqn"];

/// Two sides, or a saved `pair`, and any option that the check takes in SQL.
#[derive(Deserialize, ToSchema)]
pub struct RunRequest {
    /// `openapi` lists them, from the options that the checks declare.
    #[serde(flatten)]
    fields: BTreeMap<String, Value>,
}

impl RunRequest {
    pub fn into_report(self, mode: Mode) -> Result<Report> {
        let mut fields = self.fields;
        fields.retain(|_, value| !value.is_null() && *value != Value::Array(Vec::new()));
        let asked = fields.clone();
        if mode == Mode::CUTOVER {
            add_cutover_options(&mut fields);
        }
        let (mut options, mut max_diffs) = (Vec::<(&OptionSpec, String)>::new(), None);
        for (name, value) in fields.iter().filter(|(name, _)| !SIDES.contains(&name.as_str())) {
            if name == "max_diffs" {
                let count = value.as_u64().filter(|count| *count <= MAX_DIFFS as u64);
                let wrong = || error!(InvalidArgument, "{name} must be from 0 to {MAX_DIFFS}");
                max_diffs = Some(count.ok_or_else(wrong)? as usize);
                continue;
            }
            let spec = find(name, mode)?;
            if name == "accept" {
                label(name, value)?;
            }
            options.push((spec, argument(name, spec.kind, value)?));
        }
        let (mut sides, mut labels) = (Vec::new(), Vec::new());
        for name in SIDES {
            match (fields.get(name), fields.contains_key("pair")) {
                (None, true) => {}
                (None, false) => {
                    return Err(error!(InvalidArgument, "{name} is missing")
                        .with_hint("Give source_fqn and target_fqn, or a saved pair."));
                }
                (Some(_), true) => {
                    return Err(error!(InvalidArgument, "{name} and pair cannot both be given"));
                }
                (Some(side), false) => {
                    labels.push(label(name, side)?);
                    sides.push(argument(name, OptionKind::Text, side)?);
                }
            }
        }
        let call = |function: &str| {
            let taken = options.iter().filter(|(spec, _)| spec.accepted_by(function));
            let taken = taken.map(|(spec, value)| format!("{} => {value}", spec.name));
            let arguments: Vec<_> = sides.iter().cloned().chain(taken).collect();
            match arguments.len() {
                ..=2 => format!("SELECT * FROM {function}({})", arguments.join(", ")),
                _ => format!("SELECT * FROM {function}(\n  {}\n)", arguments.join(",\n  ")),
            }
        };
        let mut report = Report::of_mode(mode, max_diffs, call);
        report.tables = (!labels.is_empty()).then(|| labels.join(" → "));
        report.asked.request = Some(asked.into_iter().collect());
        Ok(report)
    }
}

/// Adds the checks of a cutover to those that are asked for, and its wait unless one is given.
fn add_cutover_options(fields: &mut BTreeMap<String, Value>) {
    let mut checks = Vec::from(cutover::CHECKS.map(Value::from));
    match fields.remove("checks") {
        Some(Value::Array(more)) => checks.extend(more),
        Some(Value::String(more)) => checks.extend(more.split(',').map(|name| name.trim().into())),
        other => checks.extend(other),
    }
    fields.insert("checks".into(), checks.into());
    fields.entry("recheck".into()).or_insert_with(|| cutover::DEFAULT_RECHECK.into());
}

fn find(name: &str, mode: Mode) -> Result<&'static OptionSpec> {
    let known = || OPTIONS.iter().filter(move |spec| mode.takes(spec));
    let wanted = if name == "primary_keys" { "key" } else { name };
    known().find(|spec| spec.name == wanted).ok_or_else(|| {
        let own = SIDES.into_iter().chain(["primary_keys", "max_diffs"]);
        error!(InvalidArgument, "a {} run has no option \"{name}\"", mode.name())
            .suggesting(name, own.chain(known().map(|spec| spec.name)))
    })
}

/// A side as the history names it. The request is saved, so it must hold no secret.
fn label(name: &str, side: &Value) -> Result<String> {
    let parts = side.as_array().map_or(std::slice::from_ref(side), Vec::as_slice);
    let parts: Option<Vec<&str>> = parts.iter().map(Value::as_str).collect();
    let parts = parts.filter(|parts| parts.iter().all(|part| !part.is_empty()));
    let parts = parts.ok_or_else(|| error!(InvalidArgument, "{name} must be a table's name"))?;
    if parts.iter().any(|part| part.contains("://") && concord_urls::redact(part) != *part) {
        return Err(error!(InvalidArgument, "{name} is a URL with a secret in it")
            .with_hint("Save the URL with CREATE SOURCE, and give source.table."));
    }
    Ok(parts.join(", "))
}

/// A JSON value in SQL.
fn argument(name: &str, kind: OptionKind, value: &Value) -> Result<String> {
    let wrong =
        || error!(InvalidArgument, "{name} must be text, a number, a flag or a list of them");
    let one = |value: &Value| match value {
        Value::String(text) => Ok(literal(text)),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(wrong()),
    };
    let holds_names = matches!(kind, OptionKind::Names | OptionKind::FlagOrNames);
    let items: Vec<String> = match value {
        Value::Array(items) => match &items[..] {
            // One name would be cut at its commas.
            [Value::String(only)] if holds_names && only.contains(',') && !only.contains('"') => {
                vec![literal(&format!("\"{only}\""))]
            }
            _ => items.iter().map(one).collect::<Result<_>>()?,
        },
        Value::Object(members) if kind == OptionKind::List => {
            let item = |(left, right): (&String, &Value)| match right {
                Value::String(right) => Ok(literal(&format!("{left} = {right}"))),
                _ => Ok(literal(&format!("{left} = {}", one(right)?))),
            };
            members.iter().map(item).collect::<Result<_>>()?
        }
        _ => return one(value),
    };
    Ok(format!("[{}]", items.join(", ")))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
