//! `reconcile_content` and `reconcile_keys`.

use std::time::Instant;

use concord_canon::{SOURCE, TARGET};
use concord_error::Result;
use concord_report::Evidence;

use super::explain::Findings;
use crate::content::{Content, Tally, Want, WholeRows};
use crate::output::{counted, grouped, quoted_list, row};
use crate::plan::{Comparison, Prepared, Use};
use crate::verdict::{Status, Threshold, Verdict, percent};

/// A report's findings are drawn from this many differing rows.
const MOST_EXPLAINED_ROWS: usize = 50_000;

pub async fn check(prepared: &Prepared) -> Result<Vec<Verdict>> {
    Ok(run(prepared, "content", prepared.whole_rows()?).await?.0)
}

pub async fn check_keys(prepared: &Prepared) -> Result<Vec<Verdict>> {
    Ok(run(prepared, "keys", keys_only(prepared)?).await?.0)
}

pub fn keys_only(prepared: &Prepared) -> Result<Comparison> {
    prepared.require_key("a check of keys")?;
    prepared.compare(&prepared.key, &[], Use::Value)
}

/// A verdict for each group, and the totals of all.
pub async fn run(
    prepared: &Prepared,
    check: &str,
    comparison: Comparison,
) -> Result<(Vec<Verdict>, Tally)> {
    let (started, run) = (Instant::now(), &prepared.cx.run);
    let to_keep = run.differences_to_keep;
    let want = if run.keep_cells {
        Want::Rows(to_keep.max(MOST_EXPLAINED_ROWS))
    } else {
        Want::Keys(to_keep)
    };
    let mut content = Content::run(comparison, want).await?;
    let evidence = gather(&mut content, prepared.evidence(check)).await?;
    let total = content.total();
    prepared.cx.record(Evidence {
        source_rows: Some(total.rows[SOURCE]),
        target_rows: Some(total.rows[TARGET]),
        ..evidence
    });

    let mut groups = content.scheme.groups.in_order();
    if groups.is_empty() {
        groups.push((0, None));
    }
    let verdict = |(group, group_key)| {
        let mut verdict = of_group(&content, check, group, group_key);
        verdict.require_rows(total.rows[SOURCE], &prepared.options);
        verdict.further.extend(row![content.values_read, started.elapsed().as_millis() as u64]);
        verdict
    };
    Ok((groups.into_iter().map(verdict).collect(), total))
}

/// Completes the counts, keeping what the run asks for of the differences.
async fn gather(content: &mut Content, mut evidence: Evidence) -> Result<Evidence> {
    let comparison = std::sync::Arc::clone(&content.scheme.comparison);
    let (run, kept) = (&comparison.cx.run, &mut evidence.differences);
    let (to_keep, mut findings) = (run.differences_to_keep, Findings::default());
    kept.extend(content.samples.iter().take(to_keep + 1).map(|sample| sample.outline(&comparison)));
    let mut whole_rows = WholeRows::default();
    while let Some(difference) = content.next().await? {
        if run.keep_rows && kept.len() < to_keep {
            whole_rows.add(&comparison, &difference, kept.len());
        }
        if run.keep_cells {
            let cells = findings.add(&comparison, &difference);
            kept.extend(cells.into_iter().take((to_keep + 1).saturating_sub(kept.len())));
        } else if kept.len() <= to_keep {
            kept.push(difference.outline(&comparison));
        }
    }
    evidence.more_differences = kept.len() > to_keep || content.has_unlisted;
    kept.truncate(to_keep);
    evidence.findings = findings.finish(content);
    if run.keep_cells {
        evidence.columns = comparison.fields.iter().map(|field| field.name.clone()).collect();
        (evidence.map, evidence.whole_rows) = (Some(content.map()), whole_rows.rows);
    }
    if content.has_unlisted && !evidence.findings.is_empty() {
        content.notes.push(format!(
            "the findings are of the first {} differing rows",
            grouped(MOST_EXPLAINED_ROWS)
        ));
    }
    Ok(Evidence { snapshots: content.snapshots.clone(), ..evidence })
}

fn of_group(content: &Content, check: &str, group: u32, group_key: Option<String>) -> Verdict {
    let comparison = &content.scheme.comparison;
    let (mut total, mut differing, mut buckets) = (Tally::default(), Vec::new(), 0_u64);
    let (mut presence_buckets, mut upper_bound) = (0_u64, 0);
    for (bucket, tally) in content.cells_of(group) {
        total.add(tally);
        buckets += u64::from(tally.rows != [0; 2] || tally.differences() > 0);
        if tally.differences() > 0 {
            differing.push(bucket);
            presence_buckets += u64::from(tally.missing + tally.extra > 0);
            upper_bound += tally.rows[SOURCE].max(tally.rows[TARGET]).max(tally.changed);
        }
    }
    let (differences, content_buckets) =
        (total.differences(), differing.len() as u64 - presence_buckets);
    let clean = buckets - differing.len() as u64;
    let (percent_clean, severity) = cleanliness(clean, buckets);

    let threshold = Threshold::of(&comparison.options);
    // A threshold with `=` can be met between the two ends.
    let outcomes = || {
        (differences - total.doubtful..=differences)
            .map(|count| threshold.passes_count(count, total.rows[SOURCE]))
    };
    let passes = threshold.passes_count(differences, total.rows[SOURCE]);
    let status =
        if outcomes().any(|other| other != passes) { Status::Error } else { Status::of(passes) };
    let mut summary = match differences {
        0 if total.accepted + total.in_flight == 0 && total.rows[SOURCE] == total.rows[TARGET] => {
            format!(
                "100% of buckets are identical; both sides hold the same {}.",
                counted(total.rows[SOURCE], "row")
            )
        }
        0 => "100% of buckets are identical; no row differs.".to_owned(),
        _ => format!(
            "{percent_clean}% of buckets are identical; {} {} presence drift, {} content drift: {} missing, {} extra, {} changed.",
            grouped(presence_buckets),
            if presence_buckets == 1 { "has" } else { "have" },
            grouped(content_buckets),
            counted(total.missing, "row"),
            grouped(total.extra),
            grouped(total.changed),
        ),
    };
    for (count, what) in
        [(total.accepted, "accepted"), (total.in_flight, "in flight"), (total.doubtful, "in doubt")]
    {
        summary.extend((count > 0).then(|| format!(" {} {what}.", counted(count, "difference"))));
    }
    let mut verdict = Verdict::new(check, status, Some(differences), summary);
    verdict.notes.clone_from(&content.notes);
    if !comparison.has_key {
        verdict
            .notes
            .push("there is no key, so a changed row counts as one missing and one extra".into());
    }
    if total.doubtful > 0 {
        verdict.notes.push("egress = 'hashes' kept the rules that need values from being applied to the rows in doubt".into());
    }
    fail_for_unpartnered(&mut verdict, &comparison.unpartnered);
    verdict.further = row![
        group_key,
        comparison.key_names(),
        total.rows[SOURCE],
        total.rows[TARGET],
        total.missing,
        total.extra,
        total.changed,
        total.accepted,
        total.in_flight,
        percent(&differences.into(), &total.rows[SOURCE].into()),
        upper_bound,
        total.doubtful == 0,
        buckets,
        presence_buckets,
        content_buckets,
        percent_clean,
        severity,
        content.drilldown(SOURCE, &differing),
        content.drilldown(TARGET, &differing),
    ];
    verdict
}

pub fn fail_for_unpartnered(verdict: &mut Verdict, columns: &[String]) {
    if !columns.is_empty() {
        let names = quoted_list(columns.iter().map(String::as_str));
        verdict.fail(&format!("The target has no column for {names}."));
        verdict.notes.push(format!("not compared, being in the source only: {names}; name them in mapping or ignore_columns"));
    }
}

/// The percentage of clean buckets to two decimals, never rounded up to 100, and the severity.
fn cleanliness(clean: u64, buckets: u64) -> (f64, &'static str) {
    if clean == buckets {
        return (100.0, "identical");
    }
    let hundredths = (clean as f64 * 10_000.0 / buckets as f64).round().min(9_999.0);
    let severity = match clean * 100 / buckets {
        99.. => "trace",
        95.. => "meaningful",
        _ => "significant",
    };
    (hundredths / 100.0, severity)
}
