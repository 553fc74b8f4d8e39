//! `reconcile_pairs`.

use std::time::Instant;

use async_stream::try_stream;
use concord_canon::{SOURCE, TARGET, match_types};
use concord_error::{ErrorKind, Result};

use super::matching::{Match, Matching};
use crate::context::Call;
use crate::output::{Row, Rows, quoted_list, row};
use crate::plan::Prepared;
use crate::side::ROLES;

pub fn run(call: Call) -> Rows {
    Box::pin(try_stream! {
        let started = Instant::now();
        let matches = Matching::of(&call).await?.matches;
        // Each pair bears its share of the time that the bulk queries took.
        let shared_ms = started.elapsed().as_millis() as u64 / matches.len() as u64;
        for found in matches {
            yield validate(&call, &found, shared_ms).await?;
        }
    })
}

async fn validate(call: &Call, found: &Match, shared_ms: u64) -> Result<Row> {
    let started = Instant::now();
    let (mut key_columns, mut key_origin) = (None, None);
    let (validation, message) = match found.absence() {
        Some(absence) => (
            if call.options.is("unmatched_tables", "skip") { "warning" } else { "error" },
            Some(absence),
        ),
        None => match found.prepare(&call.cx, &call.options, "reconcile_pairs").await {
            Err(error) if error.kind == ErrorKind::Canceled => return Err(error),
            Err(error) => ("error", Some(error.message)),
            Ok(prepared) => {
                (key_columns, key_origin) =
                    (prepared.whole_rows()?.key_names(), Some(prepared.key_origin));
                let warnings = warnings(&prepared);
                if warnings.is_empty() {
                    ("ok", None)
                } else {
                    ("warning", Some(warnings.join("\n")))
                }
            }
        },
    };
    let tables = found.tables.each_ref().map(|table| table.as_ref().map(|table| &table.info));
    let rows = tables.map(|table| table?.estimated_rows);
    let columns = tables.map(|table| Some(table?.columns.len() as u64));
    Ok(row![
        found.labels()[SOURCE],
        found.labels()[TARGET],
        found.saved.as_ref().map(|pair| pair.name.as_str()),
        found.is_enabled(),
        rows[SOURCE],
        rows[TARGET],
        columns[SOURCE],
        columns[TARGET],
        key_columns,
        key_origin,
        shared_ms + started.elapsed().as_millis() as u64,
        validation,
        message,
    ])
}

fn warnings(prepared: &Prepared) -> Vec<String> {
    let (mut warnings, pairs) = (Vec::new(), &prepared.columns.pairs);
    warnings.extend(
        prepared
            .key
            .is_empty()
            .then(|| "there is no key, so a changed row shows as one missing and one extra".into()),
    );
    for side in &prepared.sides {
        let (role, table) = (ROLES[side.role], &side.parts[0]);
        let column_of = |pair: &usize| pairs[*pair].columns[side.role];
        let filtered = prepared.filtered_on[side.role]
            .iter()
            .filter_map(|name| side.find_column(name).ok().flatten());
        let uses: [(&str, Vec<usize>); 3] = [
            ("key", prepared.key.iter().map(column_of).collect()),
            ("filter", filtered.collect()),
            ("window", prepared.window.iter().map(|window| column_of(&window.pair)).collect()),
        ];
        for (what, mut columns) in uses {
            columns.dedup();
            if !columns.is_empty() && !columns.iter().any(|column| table.is_indexed(*column)) {
                let names =
                    quoted_list(columns.iter().map(|column| side.column(*column).name.as_str()));
                warnings.push(format!("the {what} column {names} has no index in the {role}"));
            }
        }
        let alone = &prepared.columns.alone[side.role];
        let names = quoted_list(alone.iter().map(|column| side.column(*column).name.as_str()));
        warnings.extend((!alone.is_empty()).then(|| format!("only the {role} has column {names}")));
        warnings.extend(side.notes.iter().cloned());
    }
    for pair in pairs.iter().filter(|pair| !pair.ignored) {
        let [source, target] =
            [SOURCE, TARGET].map(|side| &prepared.sides[side].column(pair.columns[side]).ty);
        let mismatch =
            || format!("column \"{}\" is {} against {}", pair.name, source.native, target.native);
        warnings.extend((!match_types(source, target).matches).then(mismatch));
    }
    warnings
}
