//! What explains the differences of one pair of tables, as the history keeps it.

use std::collections::BTreeMap;

use concord_report::{BucketMap, Evidence, Finding};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// When the explanations of one query have reached this size, the rest are kept without their maps.
const MAX_BYTES_WITH_MAPS: usize = 8 << 20;

/// The findings, the compared columns and the map of one content check.
#[derive(Serialize, Deserialize)]
pub struct Explanation {
    pub source_table: String,
    pub target_table: String,
    pub findings: Vec<Finding>,
    pub columns: Vec<String>,
    /// For each of `columns` that the source computes, its expression.
    #[serde(default)]
    pub expressions: BTreeMap<String, String>,
    pub map: Option<BucketMap>,
}

impl Explanation {
    /// Takes the explanation out of a check's evidence.
    pub fn take_from(evidence: &mut Evidence) -> Self {
        Self {
            source_table: evidence.source_table.clone(),
            target_table: evidence.target_table.clone(),
            findings: std::mem::take(&mut evidence.findings),
            columns: std::mem::take(&mut evidence.columns),
            expressions: std::mem::take(&mut evidence.expressions),
            map: evidence.map.take(),
        }
    }

    /// The JSON to save, or `None` if nothing differs. An example quotes a difference, so there are
    /// no more of them than `differences_to_keep`.
    pub(crate) fn into_saved(
        mut self,
        differences_to_keep: usize,
        bytes_so_far: usize,
    ) -> Option<String> {
        let mut spans = self.map.iter().flat_map(|map| &map.spans);
        let has_drift = spans.any(|span| span.missing + span.extra + span.changed > 0);
        if self.findings.is_empty() && !has_drift {
            return None;
        }
        for finding in self.findings.iter_mut().skip(differences_to_keep) {
            finding.example.clear();
        }
        if bytes_so_far >= MAX_BYTES_WITH_MAPS {
            self.map = None;
        }
        Some(json!(self).to_string())
    }
}
