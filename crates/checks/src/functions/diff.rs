//! `reconcile_diff`.

use std::sync::Arc;

use async_stream::try_stream;
use concord_error::Result;
use concord_report::{Difference, Evidence};

use crate::content::{Content, Want};
use crate::context::Call;
use crate::output::{Rows, counted, grouped, row};
use crate::plan::{Comparison, Prepared};

/// The kind of the row that tells of a source column with no partner. Without it, a function whose
/// rows are failures would pass a target that has lost a whole column.
pub const MISSING_COLUMN: &str = "missing_column";

pub fn run(call: Call) -> Rows {
    Box::pin(try_stream! {
        let most = call.options.parsed::<usize>("max_diffs").unwrap_or(usize::MAX);
        let (prepared, mut content) = start(&call, "reconcile_diff", most).await?;
        let comparison = Arc::clone(&content.scheme.comparison);
        let (mut pending, mut given) = (Some(unpartnered(&comparison)), 0);
        let mut is_cut = content.has_unlisted;
        while let Some(differences) = pending {
            for Difference { kind, row_key, column_name, source_value, target_value, cause, hint } in differences {
                is_cut |= given == most;
                if given < most {
                    given += 1;
                    yield row![kind, row_key, column_name, source_value, target_value, cause, hint];
                }
            }
            let cells = |difference: crate::content::RowDifference| difference.cells(&comparison).into_iter().map(|(cell, _)| cell).collect();
            pending = content.next().await?.map(cells);
        }
        if is_cut {
            let rows = counted(content.total().differences(), "differing row");
            call.cx.notice(format!("max_diffs cut the result at {}; there are {rows} in all", grouped(most)));
        }
        finish(&prepared, "diff", &content, is_cut);
    })
}

/// Reads at least `rows` of the differing rows, for a function that shows their values.
pub async fn start(call: &Call, function: &str, rows: usize) -> Result<(Prepared, Content)> {
    let prepared = Prepared::of_call(call).await?;
    prepared.require_values(function)?;
    let content = Content::run(prepared.whole_rows()?, Want::Rows(rows)).await?;
    Ok((prepared, content))
}

pub fn finish(prepared: &Prepared, check: &str, content: &Content, is_cut: bool) {
    pass_on_notes(content);
    let [source_rows, target_rows] = content.total().rows.map(Some);
    let snapshots = content.snapshots.clone();
    prepared.cx.record(Evidence {
        source_rows,
        target_rows,
        snapshots,
        more_differences: is_cut,
        is_cut_short: is_cut,
        ..prepared.evidence(check)
    });
}

/// These functions have no column for notes.
pub fn pass_on_notes(content: &Content) {
    content.notes.iter().for_each(|note| content.scheme.comparison.cx.notice(note));
}

pub fn unpartnered(comparison: &Comparison) -> Vec<Difference> {
    let difference = |name: &String| Difference {
        kind: Some(MISSING_COLUMN.into()),
        row_key: Some("{}".into()),
        column_name: Some(name.clone()),
        hint: Some(format!("ignore_columns => [{}]", concord_dialects::quote_with('\'', name))),
        ..Difference::default()
    };
    comparison.unpartnered.iter().map(difference).collect()
}
