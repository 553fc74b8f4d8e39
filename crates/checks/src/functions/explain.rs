//! `reconcile_explain`: many differences as a few findings.

use concord_error::Result;
use concord_report::Finding;
use futures::stream::BoxStream;

use super::all_at_once;
use super::listing::{Listing, MISSING_COLUMN, hint_to_ignore};
use super::row::result_row;
use crate::content::{Content, Findings};
use crate::options::FunctionName;

result_row! {
    pub struct FindingRow {
        kind: String,
        column_name: Option<String>,
        cause: Option<String>,
        row_count: u64,
        example: String,
        hint: Option<String>,
        summary: String,
        segment: Option<String>,
        net_difference: Option<String>,
    }
}

impl Listing for FindingRow {
    const FUNCTION: FunctionName = FunctionName::Explain;
    const SHOWS_DIFFERENCES: bool = true;

    fn lost_column(name: &str, source_rows: u64) -> Option<Self> {
        let finding = Finding {
            kind: MISSING_COLUMN.into(),
            column_name: Some(name.into()),
            row_count: source_rows,
            summary: format!("{name} is not in the target"),
            ..Finding::default()
        };
        Some(finding.with_hint(Some(hint_to_ignore(name))).into())
    }

    fn list(content: &mut Content) -> BoxStream<'_, Result<Self>> {
        all_at_once(async {
            let mut findings = Findings::new(content);
            while let Some(difference) = content.diff.next().await? {
                findings.add(&difference);
            }
            content.findings = findings.finish(content).await?;
            Ok(content.findings.iter().cloned().map(Self::from).collect())
        })
    }
}

impl From<Finding> for FindingRow {
    fn from(finding: Finding) -> Self {
        let Finding {
            kind,
            column_name,
            cause,
            row_count,
            summary,
            example,
            hint,
            segment,
            net_difference,
            ..
        } = finding;
        let hint = hint.map(|hint| hint.to_string());
        Self {
            kind,
            column_name,
            cause,
            row_count,
            example,
            hint,
            summary,
            segment,
            net_difference,
        }
    }
}
