//! A pattern among the differences of a content check.
//!
//! The `///` comments of its fields are their descriptions in the published OpenAPI document.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Hint;

// A row of `reconcile_explain`, with what programs need beside its columns.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub kind: String,
    pub column_name: Option<String>,
    pub cause: Option<String>,
    pub row_count: u64,
    // The finding as a sentence.
    pub summary: String,
    pub example: String,
    #[schema(value_type = Option<String>)]
    pub hint: Option<Hint>,
    /// Where its rows lie, as a condition such as `country = 'FR' AND booked = '2026-03-14'`.
    #[serde(default)]
    pub segment: Option<String>,
    /// The signed sum of target less source over its cells, as exact text.
    #[serde(default)]
    pub net_difference: Option<String>,
    /// How many of its rows are in `segment`. Null if only a sample of them was looked at.
    #[serde(default)]
    pub segment_rows: Option<u64>,
    /// `hint` as data: each option's name, with one value. Add the value to an option that takes a
    /// list, columns or conditions, and set any other option to it.
    #[serde(default)]
    pub hint_options: BTreeMap<String, String>,
    /// There is no key, and each of its rows is a missing row with the extra row nearest to it. The
    /// differences list them as missing and extra.
    #[serde(default)]
    pub by_nearest_row: bool,
}

impl Finding {
    /// The same with a hint, as text and as data.
    #[must_use]
    pub fn with_hint(self, hint: Option<Hint>) -> Self {
        let options = hint.iter().flat_map(Hint::options);
        let hint_options = options.map(|(name, value)| ((*name).into(), value.clone())).collect();
        Self { hint, hint_options, ..self }
    }

    /// What a report says under the summary: where the rows lie, and what the changes come to.
    pub fn details(&self) -> Vec<String> {
        let place = self.segment.as_ref().map(|segment| match self.segment_rows {
            Some(rows) if rows == self.row_count => format!("all where {segment}"),
            Some(rows) => format!("{rows} of them where {segment}"),
            None => format!("where {segment}"),
        });
        let net = self.net_difference.as_ref().map(|net| {
            let is_zero = net.bytes().all(|byte| matches!(byte, b'0' | b'.'));
            let sign = if is_zero || net.starts_with('-') { "" } else { "+" };
            format!("net difference {sign}{net}")
        });
        place.into_iter().chain(net).collect()
    }
}
