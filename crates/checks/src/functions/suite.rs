//! Several checks of one pair of tables, each as one row: `reconcile`, and each table of
//! `reconcile_all`. An error in one check becomes its row, and the others go on.

use std::time::{Duration, Instant};

use concord_canon::{SOURCE, TARGET};
use concord_error::{ErrorKind, Result, error};
use concord_report::Evidence;

use super::measure::{Questionnaire, of_row_counts};
use super::{columns, content, profile, schema};
use crate::options::Options;
use crate::output::counted;
use crate::plan::{Prepared, Use};
use crate::verdict::{Status, Threshold, Verdict};

const CHECKS: [&str; 6] = ["schema", "row_count", "keys", "columns", "profile", "content"];
const USUAL_CHECKS: [&str; 3] = ["schema", "row_count", "content"];
const MOST_NAMED_FAILURES: usize = 5;

pub struct Outcome {
    pub verdict: Verdict,
    pub rows: Option<[u64; 2]>,
    pub duration: Duration,
}

pub async fn reconcile(prepared: &Prepared) -> Result<Vec<Verdict>> {
    // What is wrong with the call itself is an error of the statement.
    prepared.whole_rows()?;
    Ok(run(prepared, &USUAL_CHECKS).await?.into_iter().map(|outcome| outcome.verdict).collect())
}

pub fn chosen_checks(options: &Options) -> Result<Vec<&'static str>> {
    let known = |name: &String| {
        CHECKS.into_iter().find(|check| check.eq_ignore_ascii_case(name)).ok_or_else(|| {
            error!(InvalidArgument, "check \"{name}\" does not exist")
                .with_detail(format!("The checks are {}.", CHECKS.join(", ")))
                .suggesting(name, CHECKS)
        })
    };
    let named = options.list("checks").iter().map(known).collect::<Result<Vec<_>>>()?;
    Ok(if named.is_empty() {
        USUAL_CHECKS.into()
    } else {
        CHECKS.into_iter().filter(|check| named.contains(check)).collect()
    })
}

/// The outcomes are in the order of `checks`.
pub async fn run(prepared: &Prepared, checks: &[&'static str]) -> Result<Vec<Outcome>> {
    let (mut outcomes, mut counts) = (Vec::new(), None);
    // Backwards, so that the row count can be taken from a scan that has been made anyway.
    for check in checks.iter().rev() {
        let started = Instant::now();
        let (mut verdict, rows) = match run_one(prepared, check, &mut counts).await {
            Ok(outcome) => outcome,
            Err(error) if error.kind == ErrorKind::Canceled => return Err(error),
            Err(error) => (Verdict::of_error(check, &error), None),
        };
        verdict.further.clear();
        outcomes.push(Outcome { verdict, rows, duration: started.elapsed() });
    }
    outcomes.reverse();
    Ok(outcomes)
}

/// `counts` holds each side's rows, and by how many they are apart once accepted rows, rows in
/// flight and rows found outside the window are set aside.
async fn run_one(
    prepared: &Prepared,
    check: &str,
    counts: &mut Option<([u64; 2], u64)>,
) -> Result<(Verdict, Option<[u64; 2]>)> {
    let (verdict, rows) = match check {
        "schema" => return Ok((summed_up(check, "column", schema::check(prepared).await?), None)),
        "row_count" => return row_count(prepared, *counts).await,
        "columns" => columns::run(prepared)
            .await
            .map(|(each, rows)| (summed_up(check, "column", each), rows))?,
        "profile" => profile::run(prepared)
            .await
            .map(|(each, rows)| (summed_up(check, "statistic", each), rows))?,
        _ => {
            let comparison =
                if check == "keys" { content::keys_only(prepared) } else { prepared.whole_rows() };
            let (mut verdicts, total) = content::run(prepared, check, comparison?).await?;
            counts.get_or_insert((total.rows, total.missing.abs_diff(total.extra)));
            (
                verdicts
                    .pop()
                    .ok_or_else(|| error!(Internal, "a content check gave no verdict"))?,
                total.rows,
            )
        }
    };
    Ok((verdict, Some(rows)))
}

async fn row_count(
    prepared: &Prepared,
    known: Option<([u64; 2], u64)>,
) -> Result<(Verdict, Option<[u64; 2]>)> {
    let (rows, apart) = match known {
        Some((rows, apart)) => {
            let [source_rows, target_rows] = rows.map(Some);
            prepared.cx.record(Evidence {
                source_rows,
                target_rows,
                ..prepared.evidence("row_count")
            });
            (rows, apart)
        }
        None => {
            let (_, rows) = Questionnaire::new(prepared.compare(&[], &[], Use::Figure)?)
                .answer(prepared, "row_count")
                .await?;
            (rows, rows[SOURCE].abs_diff(rows[TARGET]))
        }
    };
    let mut verdict = of_row_counts(rows, apart, &Threshold::of(&prepared.options));
    if apart != rows[SOURCE].abs_diff(rows[TARGET]) {
        verdict.notes.push("rows that are accepted, in flight or found outside the window do not count as a difference".into());
    }
    verdict.require_rows(rows[SOURCE], &prepared.options);
    Ok((verdict, Some(rows)))
}

/// One verdict for many, each of which is about one `noun`.
fn summed_up(check: &str, noun: &str, verdicts: Vec<Verdict>) -> Verdict {
    let failed: Vec<_> = verdicts.iter().filter(|verdict| verdict.status > Status::Pass).collect();
    let checked =
        verdicts.iter().filter(|verdict| verdict.status != Status::Skipped).count() as u64;
    let mut summary = match failed.len() {
        0 if checked == 1 => format!("The one {noun} matches."),
        0 => format!("All {} match.", counted(checked, noun)),
        count => format!(
            "{count} of {} {}:",
            counted(checked, noun),
            if count == 1 { "differs" } else { "differ" }
        ),
    };
    summary.extend(
        failed.iter().take(MOST_NAMED_FAILURES).map(|verdict| format!(" {}", verdict.summary)),
    );
    summary.extend((failed.len() > MOST_NAMED_FAILURES).then_some(" …"));
    let status = verdicts.iter().map(|verdict| verdict.status).max().unwrap_or(Status::Error);
    let mut summed = Verdict::new(check, status, Some(failed.len() as u64), summary);
    for verdict in &verdicts {
        let column = verdict
            .summary
            .split_once(": ")
            .filter(|_| check == "schema")
            .map(|(name, _)| format!("{name}: "));
        let notes = verdict
            .notes
            .iter()
            .map(|note| format!("{}{note}", column.as_deref().unwrap_or_default()));
        let new: Vec<_> = notes.filter(|note| !summed.notes.contains(note)).collect();
        summed.notes.extend(new);
    }
    summed
}
