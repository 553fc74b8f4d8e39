//! `reconcile_columns`: each column is hashed together with its key, so that values which have
//! changed rows show.

use std::sync::Arc;

use concord_canon::{SOURCE, TARGET};
use concord_error::Result;
use concord_report::Evidence;

use crate::aggregate::{Statistic, measure};
use crate::content::{Content, Shape, Want};
use crate::output::{MASK, row};
use crate::plan::{Prepared, Use};
use crate::verdict::{Status, Verdict};

pub async fn check(prepared: &Prepared) -> Result<Vec<Verdict>> {
    Ok(run(prepared).await?.0)
}

/// Also gives each side's rows.
pub async fn run(prepared: &Prepared) -> Result<(Vec<Verdict>, [u64; 2])> {
    let comparison = Arc::new(prepared.whole_rows()?);
    let key = if comparison.has_key { comparison.key.clone() } else { Vec::new() };
    let with_key = |field: usize| {
        key.iter().copied().chain((!key.contains(&field)).then_some(field)).collect()
    };
    let mut statistics: Vec<_> = (0..comparison.fields.len())
        .map(|at| Statistic::Checksum(Shape::new(&comparison, with_key(at))))
        .collect();
    statistics.push(Statistic::Rows);
    let measured = measure(&comparison, &statistics).await?;
    let rows =
        [SOURCE, TARGET].map(|side| measured.figure(side, 0, statistics.len() - 1).count as u64);

    let mut verdicts = Vec::new();
    for (index, field) in comparison.fields.iter().enumerate() {
        let sums = [SOURCE, TARGET].map(|side| measured.figure(side, 0, index).count);
        let mut notes = measured.notes.clone();
        let mut status = Status::of(sums[SOURCE] == sums[TARGET] && rows[SOURCE] == rows[TARGET]);
        if status == Status::Fail
            && rows[SOURCE] == rows[TARGET]
            && (measured.inexact[index] || field.rule.needs_values())
        {
            status = confirm(prepared, field.columns).await?;
            notes.push(
                "the hashes could not settle it, so the column was compared row by row".into(),
            );
        }
        notes.extend(
            key.is_empty()
                .then(|| "there is no key, so values that have changed rows do not show".into()),
        );
        notes.extend((!key.is_empty() && prepared.key_origin == "given" && !is_unique(prepared)).then(|| {
            "no index makes the key unique, so values that have changed rows under one key do not show".into()
        }));
        let summary = match status {
            Status::Pass => format!("{} holds the same values.", field.name),
            Status::Error => format!(
                "{} may differ: egress = 'hashes' kept its rule from being applied.",
                field.name
            ),
            _ if rows[SOURCE] != rows[TARGET] => {
                format!("{} differs, as the number of rows does.", field.name)
            }
            _ => format!("{} differs.", field.name),
        };
        // The hash of one row, or of a few, would give a value away.
        let [source, target] =
            sums.map(|sum| if field.masked { MASK.into() } else { sum.to_string() });
        let mut verdict =
            Verdict::new("columns", status, Some((status != Status::Pass).into()), summary);
        verdict.require_rows(rows[SOURCE], &prepared.options);
        verdicts.push(Verdict {
            notes,
            further: row![field.name.as_str(), source, target],
            ..verdict
        });
    }
    verdicts.extend(comparison.unpartnered.iter().map(|name| lost("columns", name)));
    let [source_rows, target_rows] = rows.map(Some);
    prepared.cx.record(Evidence {
        source_rows,
        target_rows,
        snapshots: measured.snapshots,
        ..prepared.evidence("columns")
    });
    Ok((verdicts, rows))
}

fn is_unique(prepared: &Prepared) -> bool {
    prepared.sides.iter().any(|side| {
        let column = |pair: &usize| side.column(prepared.columns.pairs[*pair].columns[side.role]);
        let in_key = |name: &String| prepared.key.iter().any(|pair| column(pair).name == *name);
        side.indexes().iter().any(|index| index.unique && index.columns.iter().all(in_key))
    })
}

/// A content check of one column.
async fn confirm(prepared: &Prepared, columns: [usize; 2]) -> Result<Status> {
    let pair =
        Vec::from_iter(prepared.columns.pairs.iter().position(|pair| pair.columns == columns));
    let mut content =
        Content::run(prepared.compare(&prepared.key, &pair, Use::Value)?, Want::Keys(0)).await?;
    content.drain().await?;
    let total = content.total();
    Ok(match total.differences() {
        0 => Status::Pass,
        differences if differences == total.doubtful => Status::Error,
        _ => Status::Fail,
    })
}

/// The verdict on a source column that has no partner.
pub fn lost(check: &str, name: &str) -> Verdict {
    Verdict {
        further: row![name],
        ..Verdict::new(check, Status::Fail, Some(1), format!("{name} is not in the target."))
    }
}
