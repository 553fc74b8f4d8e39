//! `reconcile_rules`: joins on the key, and tests a source column against a target column.
//!
//! A row with no partner fails every rule. NULL equals NULL, differs from any value, and is neither
//! less nor greater than anything.

use concord_canon::{SOURCE, TARGET, Value};
use concord_error::{Result, error};
use concord_report::Evidence;
use futures::TryStreamExt;

use crate::output::{counted, grouped, row};
use crate::plan::{Comparison, Field, Partners, Prepared, Use};
use crate::records::{encode, next_pair};
use crate::side::{Access, cells_of};
use crate::sorter::{Sorted, Sorter};
use crate::verdict::{Status, Threshold, Verdict};

const MOST_SAMPLE_KEYS: usize = 10;
const OPERATORS: [&str; 7] = ["<>", "!=", "<=", ">=", "=", "<", ">"];

struct Test<'a> {
    text: &'a str,
    operator: &'static str,
    failed: u64,
    samples: Vec<String>,
}

pub async fn check(prepared: &Prepared) -> Result<Vec<Verdict>> {
    prepared.require_key("reconcile_rules")?;
    prepared.require_values("reconcile_rules")?;
    let (mut comparison, mut tests) =
        (prepared.compare(&prepared.key, &[], Use::Value)?, Vec::new());
    for text in prepared.options.list("rules") {
        let (operator, field) = parse(prepared, text)?;
        if !["=", "<>", "!="].contains(&operator) {
            field
                .rule
                .require_order()
                .map_err(|error| error.within(format_args!("rule \"{text}\"")))?;
        }
        comparison.notes.extend(field.rule.notes.iter().map(|note| format!("{text}: {note}")));
        comparison.fields.push(field);
        tests.push(Test { text, operator, failed: 0, samples: Vec::new() });
    }
    if tests.is_empty() {
        return Err(error!(InvalidArgument, "reconcile_rules needs rules")
            .with_hint("Give rules => ['amount >= paid']."));
    }
    let accesses = comparison.pin().await?;
    prepared.cx.run.progress.begin("reading the rules' columns", 0);
    let (source, target) = futures::try_join!(
        read(&comparison, &accesses[SOURCE]),
        read(&comparison, &accesses[TARGET])
    )?;
    let (rows, snapshots) =
        ([source.1, target.1], accesses.iter().flat_map(Access::snapshots).collect());
    Access::finish(accesses).await?;

    let (mut sorted, mut checked, first) =
        ([source.0, target.0], 0, comparison.fields.len() - tests.len());
    while let Some(pair) = next_pair(&mut sorted).await? {
        checked += 1;
        for (test, at) in tests.iter_mut().zip(first..) {
            if let [Some(source), Some(target)] = &pair
                && holds(
                    test.operator,
                    &comparison.fields[at],
                    [&source.values[at], &target.values[at]],
                )
            {
                continue;
            }
            test.failed += 1;
            let key = || {
                [SOURCE, TARGET]
                    .into_iter()
                    .find_map(|side| Some(comparison.row_key(side, &pair[side].as_ref()?.values)))
            };
            test.samples.extend((test.samples.len() < MOST_SAMPLE_KEYS).then(key).flatten());
        }
    }
    let [source_rows, target_rows] = rows.map(Some);
    prepared.cx.record(Evidence {
        source_rows,
        target_rows,
        snapshots,
        ..prepared.evidence("rules")
    });
    let verdict = |Test { text, failed, samples, .. }| {
        let summary = match failed {
            0 => format!("{text} holds in all {}.", counted(checked, "row")),
            _ => format!("{text} fails in {} of {}.", grouped(failed), counted(checked, "row")),
        };
        let passes = Threshold::of(&prepared.options).passes_count(failed, rows[SOURCE]);
        let mut verdict = Verdict::new("rules", Status::of(passes), Some(failed), summary);
        verdict.require_rows(rows[SOURCE], &prepared.options);
        Verdict {
            notes: comparison.notes.clone(),
            further: row![text, checked, failed, format!("[{}]", samples.join(","))],
            ..verdict
        }
    };
    Ok(tests.into_iter().map(verdict).collect())
}

fn parse(prepared: &Prepared, text: &str) -> Result<(&'static str, Field)> {
    let split = OPERATORS.iter().find_map(|operator| Some((*operator, text.split_once(operator)?)));
    let (operator, (left, right)) = split.ok_or_else(|| {
        error!(InvalidArgument, "rule \"{text}\" has no operator")
            .with_hint("Write a source column, one of = <> < <= > >=, and a target column.")
    })?;
    let pairs = &prepared.columns.pairs;
    let column = |side: usize, name: &str| {
        let mapped = pairs
            .iter()
            .find(|pair| side == SOURCE && pair.name == name)
            .map(|pair| pair.columns[SOURCE]);
        mapped
            .or(prepared.sides[side].find_column(name)?)
            .ok_or_else(|| prepared.sides[side].no_column("rule column", name))
    };
    let columns = [column(SOURCE, left.trim())?, column(TARGET, right.trim())?];
    let pair = pairs.iter().position(|pair| pair.columns[SOURCE] == columns[SOURCE]);
    Ok((
        operator,
        prepared.field(
            &Partners { name: left.trim().into(), columns, ignored: false },
            pair,
            Use::Value,
        )?,
    ))
}

fn holds(operator: &str, field: &Field, values: [&Value<'_>; 2]) -> bool {
    let is_equal = field.rule.accepts(values[SOURCE], values[TARGET]);
    let [source, target] =
        [SOURCE, TARGET].map(|side| field.rule.readings[side].read(values[side].clone()));
    let order = source.compare(&target).filter(|_| !is_equal);
    match operator {
        "=" => is_equal,
        "<" => order.is_some_and(|order| order.is_lt()),
        ">" => order.is_some_and(|order| order.is_gt()),
        "<=" => is_equal || order.is_some_and(|order| order.is_lt()),
        ">=" => is_equal || order.is_some_and(|order| order.is_gt()),
        _ => !is_equal,
    }
}

/// A side's rows in the order of the key, and their number.
async fn read(comparison: &Comparison, access: &Access) -> Result<(Sorted, u64)> {
    let (side, all) = (access.side.role, Vec::from_iter(0..comparison.fields.len()));
    let (mut sorter, mut rows) = (Sorter::new(access.cx.sort_memory_bytes()), 0);
    for (index, part) in access.side.parts.iter().enumerate() {
        let mut batches = access.rows(index, &comparison.columns_of(&all, side), |_| ());
        while let Some(batch) = batches.try_next().await? {
            let columns = cells_of(&batch)?;
            for row in 0..batch.num_rows() {
                let values = comparison.fields.iter().zip(&columns);
                let values = values.map(|(field, cells)| {
                    (
                        &field.rule.readings[side],
                        cells.value(row, &part.column(field.columns[side]).ty),
                    )
                });
                sorter.push(encode(
                    0,
                    0,
                    &values.collect::<Vec<_>>(),
                    &all,
                    comparison.key.len(),
                ))?;
            }
            rows += batch.num_rows() as u64;
            access.cx.run.progress.advance(batch.num_rows() as u64);
        }
    }
    Ok((sorter.finish()?, rows))
}
