//! Differences that are known and signed off. Each row of the list excuses one difference.

use std::collections::HashMap;
use std::sync::Arc;

use concord_canon::{Kind, SOURCE, Value};
use concord_error::Result;
use concord_report::Difference;
use futures::TryStreamExt;

use super::RowDifference;
use crate::options::Options;
use crate::plan::Comparison;
use crate::side::{Access, Side, cells_of};

const COLUMNS: [&str; 5] = ["kind", "row_key", "column_name", "source_value", "target_value"];

type Entry = [Option<String>; 5];

pub struct Accepted {
    entries: HashMap<Entry, u64>,
    /// The list is a text file, in which `''` cannot be told from NULL.
    empty_is_null: bool,
    /// Without masks: `***` in the list would excuse any value.
    comparison: Comparison,
}

impl Accepted {
    pub async fn load(comparison: &Comparison) -> Result<Option<Self>> {
        let Some(name) = comparison.options.text("accept") else { return Ok(None) };
        crate::plan::require_values(&comparison.sides, "accept")?;
        let blame = |error: concord_error::Error| {
            let message = error.message.replacen("source side", "accept", 1);
            concord_error::Error { message, ..error }
        };
        Self::read(comparison, name).await.map(Some).map_err(blame)
    }

    async fn read(comparison: &Comparison, name: &str) -> Result<Self> {
        concord_federation::files::refuse_secrets(name)?;
        let list = Arc::new(
            Side::resolve(&comparison.cx, SOURCE, &[name.into()], &Options::default()).await?,
        );
        let find = |column| {
            let absent = || {
                concord_error::error!(
                    UndefinedColumn,
                    "accept: \"{name}\" has no column \"{column}\""
                )
            };
            list.find_column(column)?
                .ok_or_else(|| absent().with_hint("It needs the columns of reconcile_diff."))
        };
        let columns = COLUMNS.into_iter().map(find).collect::<Result<Vec<_>>>()?;
        let mut accepted = Self {
            entries: HashMap::new(),
            empty_is_null: list.column(columns[3]).ty.empty_is_null,
            comparison: comparison.unmasked(),
        };
        let access = Access::pin_one(&comparison.cx, &list).await?;
        for (index, part) in list.parts.iter().enumerate() {
            let mut batches = access.rows(index, &columns, |_| ());
            while let Some(batch) = batches.try_next().await? {
                let cells = cells_of(&batch)?;
                for row in 0..batch.num_rows() {
                    let text = |at: usize| {
                        let ty = &part.column(columns[at]).ty;
                        cells[at].value(row, ty).display(ty)
                    };
                    let entry = accepted.normalized(std::array::from_fn(text));
                    *accepted.entries.entry(entry).or_default() += 1;
                }
            }
        }
        access.pinned.release().await;
        Ok(accepted)
    }

    fn normalized(&self, mut entry: Entry) -> Entry {
        entry[1] = entry[1]
            .take()
            .and_then(|key| Some(Value::parse(key.into(), Kind::Json).text()?.into_owned()));
        entry.map(|text| text.filter(|text| !(self.empty_is_null && text.is_empty())))
    }

    /// Takes the cells that are listed out of a difference. `true` if that is all of it.
    pub fn excuse(&mut self, difference: &mut RowDifference) -> bool {
        let cells = difference.cells(&self.comparison);
        let is_open: Vec<_> = cells.into_iter().map(|(cell, _)| !self.take(cell)).collect();
        let mut each = is_open.iter();
        difference.changed.retain(|_| each.next() == Some(&true));
        !is_open.contains(&true)
    }

    /// Uses up the entry for a difference, if there is one.
    fn take(&mut self, difference: Difference) -> bool {
        let Difference { kind, row_key, column_name, source_value, target_value, .. } = difference;
        let entry = self.normalized([kind, row_key, column_name, source_value, target_value]);
        let left = self.entries.get_mut(&entry).filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_some()
    }

    pub fn unused(&self) -> u64 {
        self.entries.values().sum()
    }
}
