//! What the record of a run needs besides the rows of its verdicts.

use serde::{Deserialize, Serialize};

use crate::{Difference, Evidence};

/// The servers that a run read, and the terms of each of its checks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Audit {
    pub servers: Vec<Server>,
    pub checks: Vec<CheckTerms>,
    /// The views whose rows a check of many tables did not compare.
    #[serde(default)]
    pub views_left_out: Vec<String>,
}

/// A source as it was when a run read it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Server {
    pub name: String,
    /// `host:port/database`, or a path.
    pub location: String,
    pub engine: String,
    /// In the server's own words. `None` if it does not say.
    pub version: Option<String>,
}

/// What one check of a pair of tables was told, what it read, and what it left out.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CheckTerms {
    pub check_name: String,
    pub source_table: String,
    pub target_table: String,
    /// As a JSON object.
    pub options: String,
    pub snapshots: Vec<String>,
    pub columns_left_out: [Vec<String>; 2],
    pub accepted: Vec<Difference>,
}

impl From<&Evidence> for CheckTerms {
    fn from(evidence: &Evidence) -> Self {
        Self {
            check_name: evidence.check_name.clone(),
            source_table: evidence.source_table.clone(),
            target_table: evidence.target_table.clone(),
            options: evidence.options.clone(),
            snapshots: evidence.snapshots.clone(),
            columns_left_out: evidence.columns_left_out.clone(),
            accepted: evidence.accepted.clone(),
        }
    }
}
