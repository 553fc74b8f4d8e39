//! `reconcile_repair`: the statements that would make the target match. They are never run here.

mod statements;

use std::sync::Arc;

use async_stream::try_stream;
use concord_error::{Result, error};
use futures::stream::BoxStream;

use self::statements::Writer;
use super::listing::{Listing, MISSING_COLUMN};
use super::row::result_row;
use crate::bind::Comparison;
use crate::content::Content;
use crate::note::Note;
use crate::options::{FunctionName, MASK_COLUMNS};
use crate::sort::Sorter;

/// A sorted record starts with its phase and its place in that phase.
const ORDER_BYTES: usize = 1 + size_of::<u64>();

result_row! {
    #[derive(serde::Serialize, serde::Deserialize)]
    pub struct RepairRow {
        kind: String,
        row_key: String,
        statement: String,
    }
}

impl Listing for RepairRow {
    const FUNCTION: FunctionName = FunctionName::Repair;
    const SHOWS_DIFFERENCES: bool = true;

    fn validate(comparison: &Comparison) -> Result<()> {
        if comparison.options.has(MASK_COLUMNS) {
            return Err(error!(
                InvalidArgument,
                "reconcile_repair cannot write statements without showing masked values"
            ));
        }
        Writer::new(comparison).map(drop)
    }

    fn lost_column(name: &str, _: u64) -> Option<Self> {
        let statement =
            format!("-- The target has no column for {}.", serde_json::Value::from(name));
        Some(Self { kind: MISSING_COLUMN.into(), row_key: "{}".into(), statement })
    }

    fn list(content: &mut Content) -> BoxStream<'_, Result<Self>> {
        let comparison = Arc::clone(&content.comparison);
        let unreadable = |cause| error!(Internal, "{cause}");
        Box::pin(try_stream! {
            let writer = Writer::new(&comparison)?;
            let left_out = writer.columns_left_out();
            if !left_out.is_empty() {
                comparison.cx.notice(&Note::InsertsLeaveOut(left_out));
            }
            let mut sorter = Sorter::new(comparison.cx.sort_memory_bytes());
            let mut place = 0_u64;
            while let Some(difference) = content.diff.next().await? {
                let outline = difference.outline(&comparison.fields);
                for (phase, statement) in writer.statements(&difference) {
                    let row = Self { kind: outline.kind.name().into(), row_key: outline.row_key.to_string(), statement };
                    let row = serde_json::to_vec(&row).map_err(unreadable)?;
                    place += 1;
                    sorter.push([&[phase as u8][..], &place.to_be_bytes(), &row].concat())?;
                }
            }
            let mut sorted = sorter.finish()?;
            while let Some(record) = sorted.pop()? {
                yield serde_json::from_slice(&record[ORDER_BYTES..]).map_err(unreadable)?;
            }
        })
    }
}
