//! `reconcile_preview`.

use concord_error::Result;
use futures::TryStreamExt;

use crate::context::Call;
use crate::output::{MASK, Row, json_object, row};
use crate::plan::Prepared;
use crate::side::{Access, ROLES, cells_of};

const MOST_ROWS: usize = 10_000;

pub async fn run(call: Call) -> Result<Vec<Row>> {
    let prepared = Prepared::of_call(&call).await?;
    prepared.require_values("reconcile_preview")?;
    let most = call.options.parsed("max_rows").unwrap_or(10).min(MOST_ROWS);
    let [from, to] =
        prepared.window.as_ref().map(|window| window.bounds.clone()).unwrap_or_default();
    let mut rows = Vec::new();
    for side in &prepared.sides {
        let (access, end) = (Access::pin_one(&call.cx, side).await?, rows.len() + most);
        let masked = &prepared.columns.masked[side.role];
        let all: Vec<_> = (0..side.columns().count()).collect();
        for (index, part) in side.parts.iter().enumerate() {
            if rows.len() >= end {
                break;
            }
            let mut batches = access.rows(index, &all, |select| select.limit = Some(most as u64));
            while let Some(batch) = batches.try_next().await? {
                let cells = cells_of(&batch)?;
                for row in (0..batch.num_rows()).take(end - rows.len()) {
                    let members = part.columns().enumerate().map(|(at, column)| match masked[at] {
                        true => (column.name.as_str(), format!("\"{MASK}\"")),
                        false => (
                            column.name.as_str(),
                            cells[at].value(row, &column.ty).to_json(&column.ty),
                        ),
                    });
                    rows.push(row![
                        ROLES[side.role],
                        json_object(members),
                        from.clone(),
                        to.clone()
                    ]);
                }
                // A query with a limit is read to its end, which keeps its connection fit for use.
                if rows.len() >= end && part.pushable().is_none() {
                    break;
                }
            }
        }
        access.pinned.release().await;
    }
    Ok(rows)
}
