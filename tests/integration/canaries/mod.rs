//! Plants values that are easy to recognise, the canaries, in columns that a guard protects. Then it
//! runs every check function through every output of the program, and looks for them.
//!
//! The functions, their options, the formats, the routes and the history tables are taken from the
//! program's own lists, so a new one is covered without an edit here. A control without the guard
//! shows that the canaries would be found.

mod calls;
mod outputs;
mod tables;

use std::collections::BTreeSet;

use concord_checks::FUNCTIONS;
use futures::{StreamExt, stream};

use self::calls::{Call, PLACEMENTS, SETUPS, Setup};
use self::outputs::{Outcome, Shown, Trial};
use self::tables::{Canaries, Tables};
use crate::support::{Concord, Database, Kind};

const TRIALS_AT_ONCE: usize = 3;

/// The outputs that need not hold a value even in the control.
const SELDOM_SHOW_VALUES: [&str; 4] = ["EXPLAIN", "EXPLAIN ANALYZE", "notices", "log"];

/// The output that is made of values, which a guard must therefore refuse.
const REPAIR_SCRIPT: &str = "concord diff --format sql";
/// The output that is made of values too, but that can show a mask in their place.
const ACCEPT_LIST: &str = "concord diff --format csv";

/// What is to keep the canaries out of sight.
#[derive(Clone, Copy, PartialEq)]
enum Guard {
    /// Nothing: this is the control.
    None,
    /// `mask_columns` in each call.
    Mask,
    /// `egress = 'hashes'` on each database.
    Egress,
}

/// What one setup gave, with the guard and without it.
struct Results {
    setup: &'static Setup,
    guarded: Trial,
    control: Trial,
}

#[tokio::test]
async fn no_output_shows_a_masked_value() {
    let results = run_all_setups(Guard::Mask).await;
    assert_none(
        &[leaks(&results, &Canaries::values_and_totals()), gaps(&results, "mask")].concat(),
    );
}

/// Sums may leave such a source, so only the values themselves count.
#[tokio::test]
async fn under_egress_hashes_no_value_is_shown_or_crosses_the_wire() {
    let results = run_all_setups(Guard::Egress).await;
    assert_none(&[leaks(&results, &Canaries::values()), gaps(&results, "egress")].concat());
}

#[tokio::test]
async fn the_drilldown_of_keyless_tables_does_not_show_the_end_of_a_masked_window() {
    let table = |name: &str| {
        format!(
            "CREATE TABLE t (name varchar(9), salary int);
             INSERT INTO t VALUES ('{name}', 51234), ('Bo', 98765)"
        )
    };
    let pg = Database::with(Kind::Postgres, &table("Ada")).await;
    let my = Database::with(Kind::Mysql, &table("Eve")).await;
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    let window = "'pg.t', 'my.t', window_column => 'salary', window_lag => 0";
    for (mask, is_shown) in [("", true), (", mask_columns => 'salary'", false)] {
        let row = concord.row(&format!("SELECT * FROM reconcile_content({window}{mask})")).await;
        assert_eq!(&row["status"], "fail");
        for column in ["source_drilldown_sql", "target_drilldown_sql"] {
            let sql = row.get(column).unwrap_or_default();
            assert_eq!(sql.contains("98765"), is_shown, "{column}{mask}: {sql}");
        }
    }
}

async fn run_all_setups(guard: Guard) -> Vec<Results> {
    let tables = &Tables::create().await;
    let run_setup = |(index, setup): (usize, &'static Setup)| async move {
        let mut guarded = Trial::start(tables, setup, guard).await;
        for placement in PLACEMENTS {
            guarded.run_checks(placement).await;
        }
        guarded.run_other_outputs(PLACEMENTS[0]).await;

        // One setup is enough to show that each output can hold a canary.
        let mut control = Trial::start(tables, setup, Guard::None).await;
        if index == 0 {
            control.run_checks(PLACEMENTS[0]).await;
            control.run_other_outputs(PLACEMENTS[0]).await;
        } else {
            control.select(&Call::all(setup, PLACEMENTS[0], Guard::None)).await;
        }
        Results { setup, guarded: guarded.finish().await, control: control.finish().await }
    };
    stream::iter(SETUPS.iter().enumerate()).map(run_setup).buffered(TRIALS_AT_ONCE).collect().await
}

/// Each place where a canary got past the guard.
fn leaks(results: &[Results], canaries: &Canaries) -> Vec<String> {
    let mut leaks = Vec::new();
    for Results { setup, guarded, .. } in results {
        for Shown { output, origin, text, .. } in &guarded.shown {
            if let Some(excerpt) = canaries.find(text) {
                leaks.push(format!("LEAK in {output}; {}; {origin}: {excerpt}", setup.name));
            }
        }
        // A server sends the text of its error unasked, so nothing can keep that off the wire.
        if guarded.guard == Guard::Egress && !setup.raises_an_error {
            for (origin, excerpt) in &guarded.canaries_on_the_wire {
                leaks.push(format!("LEAK on the wire; {}; {origin}: {excerpt}", setup.name));
            }
        }
    }
    leaks
}

/// Each way in which the search for leaks could have found nothing only because nothing ran.
/// A guard may refuse a function, with an error that holds `refusal`.
fn gaps(results: &[Results], refusal: &str) -> Vec<String> {
    let mut gaps = Vec::new();
    let canaries = Canaries::values_and_totals();
    let has_canary = |shown: &Shown| canaries.find(&shown.text).is_some();
    for Results { setup, guarded, control } in results {
        if !control.shown.iter().any(has_canary) {
            gaps.push(format!("the control of {} shows no canary", setup.name));
        }
        for Outcome { function, origin, failure } in &guarded.outcomes {
            // `reconcile_structure` refuses a file with or without a guard.
            let refusals = [refusal, "of a SQL database has a structure"];
            let is_refusal =
                |failure: &&String| refusals.iter().any(|text| failure.contains(*text));
            let unexplained = failure.as_ref().filter(|failure| !is_refusal(failure));
            if let Some(failure) = unexplained
                && !setup.raises_an_error
                && control.has_run(function)
            {
                gaps.push(format!("{}; {origin} fails only with the guard: {failure}", setup.name));
            }
        }
    }

    for function in FUNCTIONS {
        if !results.iter().any(|result| result.control.has_run(function.name)) {
            gaps.push(format!("{} never ran, even in the control", function.name));
        }
    }
    let has_run = |name| results.iter().any(|result| result.guarded.has_run(name));
    let functions_run = FUNCTIONS.iter().filter(|function| has_run(function.name)).count();
    if functions_run * 2 <= FUNCTIONS.len() {
        gaps.push(format!("only {functions_run} functions ran with the guard"));
    }

    let guarded = || results.iter().flat_map(|result| &result.guarded.shown);
    let control = || results.iter().flat_map(|result| &result.control.shown);
    let outputs: BTreeSet<_> = guarded().chain(control()).map(|shown| &*shown.output).collect();
    for output in outputs {
        let counts = |shown: &Shown| match output {
            REPAIR_SCRIPT => shown.text.contains(refusal),
            ACCEPT_LIST if refusal == "egress" => shown.text.contains(refusal),
            _ => shown.has_worked,
        };
        if !guarded().any(|shown| shown.output == output && counts(shown)) {
            gaps.push(format!("{output} gave nothing but errors with the guard"));
        }
        let has_control = control().any(|shown| shown.output == output && has_canary(shown));
        if !has_control && !SELDOM_SHOW_VALUES.contains(&output) {
            gaps.push(format!("{output} shows no canary, even in the control"));
        }
    }
    if results.iter().all(|result| result.control.canaries_on_the_wire.is_empty()) {
        gaps.push("no canary was seen on the wire, even in the control".into());
    }
    gaps
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}
