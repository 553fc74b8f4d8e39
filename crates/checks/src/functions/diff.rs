//! `reconcile_diff`: each missing row, extra row and changed cell, with its cause.

use std::sync::Arc;

use async_stream::try_stream;
use concord_canon::PerSide;
use concord_error::Result;
use concord_report::Difference;
use futures::stream::BoxStream;

use super::listing::{Listing, MISSING_COLUMN, hint_to_ignore};
use super::row::result_row;
use crate::content::{Content, Findings};
use crate::options::FunctionName;

result_row! {
    pub struct DiffRow {
        kind: Option<String>,
        row_key: Option<String>,
        column_name: Option<String>,
        source_value: Option<String>,
        target_value: Option<String>,
        cause: Option<String>,
        hint: Option<String>,
        source_table: Option<String>,
        target_table: Option<String>,
        row_values: Option<String>,
    }
}

impl DiffRow {
    fn new(difference: Difference) -> Self {
        let Difference {
            kind,
            row_key,
            column_name,
            source_value,
            target_value,
            cause,
            hint,
            row_values,
        } = difference;
        Self {
            kind,
            row_key,
            column_name,
            source_value,
            target_value,
            cause,
            hint,
            source_table: None,
            target_table: None,
            row_values,
        }
    }
}

impl Listing for DiffRow {
    const FUNCTION: FunctionName = FunctionName::Diff;
    const SHOWS_DIFFERENCES: bool = true;

    fn lost_column(name: &str, _: u64) -> Option<Self> {
        let difference = Difference {
            kind: Some(MISSING_COLUMN.into()),
            row_key: Some("{}".into()),
            column_name: Some(name.into()),
            hint: Some(hint_to_ignore(name).to_string()),
            ..Difference::default()
        };
        Some(Self::new(difference))
    }

    fn about(self, tables: PerSide<Option<&str>>) -> Self {
        let [source_table, target_table] = tables.map(|name| name.map(Into::into));
        Self { source_table, target_table, ..self }
    }

    fn list(content: &mut Content) -> BoxStream<'_, Result<Self>> {
        let fields = Arc::clone(&content.comparison.fields);
        let is_explained = content.comparison.cx.run.keep_findings_of_lists;
        let mut findings = is_explained.then(|| Findings::new(content));
        Box::pin(try_stream! {
            while let Some(difference) = content.diff.next().await? {
                let described = match &mut findings {
                    Some(findings) => findings.add(&difference),
                    None => difference.describe(&fields),
                };
                for entry in described.entries(&fields) {
                    yield Self::new(entry);
                }
            }
            if let Some(findings) = findings {
                let found = findings.finish(content).await?;
                content.findings = found;
            }
        })
    }
}
