//! `reconcile_pairs`: how the tables of two schemas pair up, from metadata alone unless it is to
//! infer keys.

use std::time::Instant;

use async_stream::try_stream;
use concord_canon::{Role, match_types};
use concord_error::{ErrorKind, Result};
use futures::stream::BoxStream;

use super::Table;
use super::matching::{Match, Matching};
use super::row::result_row;
use crate::bind::{Bound, KeyOrigin};
use crate::content::infer_key;
use crate::context::Call;
use crate::options::{FailOrSkip, FunctionName, INFER_KEY, UNMATCHED_TABLES};
use crate::text::quoted_list;

result_row! {
    pub struct PairRow {
        source_table: Option<String>,
        target_table: Option<String>,
        pair: Option<String>,
        enabled: bool,
        source_rows: Option<u64>,
        target_rows: Option<u64>,
        source_columns: Option<u64>,
        target_columns: Option<u64>,
        key_columns: Option<String>,
        key_origin: Option<&'static str>,
        metadata_ms: u64,
        validation: &'static str,
        message: Option<String>,
    }
}

impl Table for PairRow {
    type Row = Self;

    fn rows(call: Call) -> BoxStream<'static, Result<Self>> {
        Box::pin(try_stream! {
            let started = Instant::now();
            let matches = Matching::find(&call).await?.matches;
            // Each pair bears its share of the time that the bulk queries took.
            let shared_ms = started.elapsed().as_millis() as u64 / matches.len() as u64;
            for found in matches {
                yield validate(&call, &found, shared_ms).await?;
            }
        })
    }
}

async fn validate(call: &Call, found: &Match, shared_ms: u64) -> Result<PairRow> {
    let started = Instant::now();
    let mut key_columns = None;
    let mut key_origin = None;
    let (validation, message) = match found.absence() {
        Some(absence) if call.options.get(UNMATCHED_TABLES) == Some(FailOrSkip::Skip) => {
            ("warning", Some(absence.summary()))
        }
        Some(absence) => ("error", Some(absence.summary())),
        None => match found.bind(&call.cx, &call.options, FunctionName::Pairs).await {
            Err(error) if error.kind == ErrorKind::Canceled => return Err(error),
            Err(error) => ("error", Some(error.message)),
            Ok(bound) => {
                key_columns = bound.whole_rows()?.fields.key_names();
                key_origin = Some(bound.key.origin.name());
                if bound.options.get(INFER_KEY)
                    && let Some(names) = infer_key(&bound).await?
                {
                    key_columns = Some(names.join(", "));
                    key_origin = Some(KeyOrigin::Inferred.name());
                }
                match warnings(&bound, key_columns.is_some()) {
                    none if none.is_empty() => ("ok", None),
                    some => ("warning", Some(some.join("\n"))),
                }
            }
        },
    };
    let tables = found.tables.each_ref().map(|table| table.as_ref().map(|table| &table.info));
    let [source_table, target_table] = found.labels().map(|label| label.map(Into::into));
    let [source_rows, target_rows] = tables.map(|table| table?.estimated_rows);
    let [source_columns, target_columns] = tables.map(|table| Some(table?.columns.len() as u64));
    Ok(PairRow {
        source_table,
        target_table,
        pair: found.saved.as_ref().map(|pair| pair.name.clone()),
        enabled: found.saved.as_ref().is_none_or(|pair| pair.enabled),
        source_rows,
        target_rows,
        source_columns,
        target_columns,
        key_columns,
        key_origin,
        metadata_ms: shared_ms + started.elapsed().as_millis() as u64,
        validation,
        message,
    })
}

/// What would make a check of these tables slow, or fail.
fn warnings(bound: &Bound, has_key: bool) -> Vec<String> {
    let pairs = &bound.columns.pairs;
    let mut warnings = Vec::new();
    warnings
        .extend((!has_key).then(|| {
            "there is no key, so a changed row shows as one missing and one extra".into()
        }));
    for side in &bound.sides {
        let role = side.role;
        let table = &side.parts[0];
        let column_of = |pair: &usize| pairs[*pair].columns[side.role];
        let filtered = bound.filtered_on[side.role]
            .iter()
            .filter_map(|name| side.find_column(name).ok().flatten());
        let uses: [(&str, Vec<usize>); 3] = [
            ("key", bound.key.pairs.iter().map(column_of).collect()),
            ("filter", filtered.collect()),
            ("window", bound.window.iter().map(|window| column_of(&window.pair)).collect()),
        ];
        for (what, mut columns) in uses {
            columns.dedup();
            if !columns.is_empty() && !columns.iter().any(|column| table.is_indexed(*column)) {
                let names =
                    quoted_list(columns.iter().map(|column| side.column(*column).name.as_str()));
                warnings.push(format!("the {what} column {names} has no index in the {role}"));
            }
        }
        let alone = &bound.columns.alone[side.role];
        let names = quoted_list(alone.iter().map(|column| side.column(*column).name.as_str()));
        warnings.extend((!alone.is_empty()).then(|| format!("only the {role} has column {names}")));
        warnings.extend(side.notes.iter().map(ToString::to_string));
    }
    for pair in pairs.iter().filter(|pair| !pair.ignored) {
        let [source, target] =
            Role::BOTH.map(|side| &bound.sides[side].column(pair.columns[side]).ty);
        let mismatch =
            || format!("column \"{}\" is {} against {}", pair.name, source.native, target.native);
        warnings.extend((!match_types(source, target).matches).then(mismatch));
    }
    warnings
}
