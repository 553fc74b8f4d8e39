//! Notes, as a run ends, which saved pairs it has checked.
//!
//! Invariant: a pass counts for a pair only if its rows were compared under the pair's options.

use std::collections::HashMap;

use concord_checks::Pair;
use concord_error::Result;
use concord_monitors::Monitor;
use concord_report::Status;
use concord_store::history::{CheckResult, PairRun, RunEntry};
use serde::Deserialize;

use crate::Engine;
use crate::dependencies::{Named, named_by};
use crate::saved::SavedPair;

/// The part of a saved request that says what was run.
#[derive(Default, Deserialize)]
struct Request {
    sql: Vec<String>,
}

/// Makes a run that has ended the last run of each pair that it checked, or failed to check.
pub fn note_run(engine: &Engine, run: &RunEntry) -> Result<()> {
    let store = &engine.store;
    let pairs = store.list::<SavedPair>()?;
    if pairs.is_empty() {
        return Ok(());
    }
    let run_id = run.run_id;
    let queries: Vec<(String, String)> = match &run.monitor {
        Some(name) => {
            let checks = store.get::<Monitor>(name)?.into_iter().flat_map(|found| found.checks);
            checks.map(|check| (check.name, check.query)).collect()
        }
        None => {
            let request = store.report(run_id)?.map(|(request, _)| request).unwrap_or_default();
            let Request { sql } = serde_json::from_str(&request).unwrap_or_default();
            // Its one check has the name of its mode, and its last query is the one on content.
            sql.into_iter().map(|query| (run.mode.clone(), query)).collect()
        }
    };
    let named: HashMap<String, Named> =
        queries.into_iter().map(|(check, query)| (check, named_by(engine, &query))).collect();
    let results = store.results(run_id)?;
    for (name, saved) in pairs.iter().filter(|(_, saved)| saved.0.enabled) {
        let bears = |(_, result): &&(i64, CheckResult)| {
            speaks_of(result, &saved.0, named.get(&result.monitor_check))
        };
        let bearing: Vec<_> = results.iter().filter(bears).cloned().collect();
        let Some((_, worst)) = bearing.iter().max_by_key(|(_, result)| result.status) else {
            continue;
        };
        let last = PairRun {
            run_id,
            started_at: run.started_at,
            status: worst.status,
            differences: run.clone().with_totals(&bearing).differences,
            summary: worst.summary.clone(),
        };
        store.save_pair_run(name, &saved.definition(), &last)?;
    }
    Ok(())
}

/// Whether a result tells how a pair stands. `named` is what the result's query names.
fn speaks_of(result: &CheckResult, pair: &Pair, named: Option<&Named>) -> bool {
    let is_named =
        named.is_some_and(|named| named.compared_pairs.contains(&pair.name.to_lowercase()));
    let is_only_check =
        is_named && named.is_some_and(|named| named.pairs.len() == 1 && !named.has_other_checks);
    let is_table = |shown: &Option<String>, side: &str| {
        shown.as_ref().is_some_and(|shown| shown.eq_ignore_ascii_case(side))
    };
    let has_tables = is_table(&result.source_table, &pair.source)
        && is_table(&result.target_table, &pair.target);
    let is_content = result.check_name == "content";
    match &result.options {
        // A query over the differences may filter them, so only its failure is sure.
        Some(options) => {
            (is_only_check || has_tables)
                && (is_content || result.lists_query_rows)
                && pair.has_terms_of(options)
        }
        None if result.status != Status::Error => false,
        None if result.tables().is_some() => has_tables && is_content,
        None => is_named,
    }
}
