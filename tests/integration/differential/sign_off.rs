//! Draws an accept list from the rows of `reconcile_diff`.

use std::path::Path;

use rand::prelude::*;
use tokio_postgres::Client;

use super::reference::Answer;
use crate::support::Row;

/// Writes a list that signs off some differences, and has others with values that they do not have.
/// Gives what is left of `answer` under it. Changed rows are listed only if `has_unique_keys`.
pub async fn some(
    client: &Client,
    rng: &mut StdRng,
    arguments: &str,
    answer: &Answer,
    has_unique_keys: bool,
    path: &Path,
) -> Result<Answer, String> {
    let cells = super::rows(client, &format!("SELECT * FROM reconcile_diff({arguments})")).await?;
    let mut list = csv::Writer::from_path(path).unwrap();
    list.write_record(&cells.first().ok_or("reconcile_diff gave no row")?.columns).unwrap();
    let is_one_row = |a: &Row, b: &Row| &a["kind"] == "changed" && a["row_key"] == b["row_key"];
    let mut left = answer.clone();
    for cells in cells.chunk_by(|a, b| is_one_row(a, b) && a["kind"] == b["kind"]) {
        let (count, bound_by) = match &cells[0]["kind"] {
            "missing" => (&mut left.missing, "row_values"),
            "extra" => (&mut left.extra, "row_values"),
            _ if has_unique_keys => (&mut left.changed, "target_value"),
            _ => continue,
        };
        let mut cells = cells.to_vec();
        match rng.random_range(0..8) {
            0 => continue,
            1 => overwrite(&mut cells[0], bound_by, r#"{"as it":"was"}"#),
            2 => overwrite(&mut cells[0], "target_table", "another.table"),
            _ => {
                *count = count.checked_sub(1).ok_or("reconcile_diff gave too many rows")?;
                left.accepted += 1;
            }
        }
        for row in cells {
            list.write_record(row.cells.into_iter().map(Option::unwrap_or_default)).unwrap();
        }
    }
    list.flush().unwrap();
    Ok(left)
}

fn overwrite(row: &mut Row, column: &str, text: &str) {
    let at = row.columns.iter().position(|name| name == column).unwrap();
    row.cells[at] = Some(text.into());
}
