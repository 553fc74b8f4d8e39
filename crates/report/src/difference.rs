//! The differences of a content check: one by one, and as a map.
//!
//! The `///` comments of these types are their descriptions in the published OpenAPI document, so
//! they name the members of a run there. What is only for this code is in `//` comments.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A missing row, an extra row or a changed cell.
// It is a row of `reconcile_diff`, of which a user's query may leave out any column.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    pub kind: Option<String>,
    /// JSON text.
    pub row_key: Option<String>,
    pub column_name: Option<String>,
    pub source_value: Option<String>,
    pub target_value: Option<String>,
    pub cause: Option<String>,
    pub hint: Option<String>,
    /// The whole of a missing or extra row, as JSON text.
    pub row_values: Option<String>,
}

// Where the differences of a content check lie.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct BucketMap {
    /// The column that the buckets are ranges of. Null when they are by the key's hash.
    pub range_column: Option<String>,
    pub spans: Vec<BucketSpan>,
}

/// Neighbouring buckets. Bucket -1 holds the keys that are in no range, such as NULL.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct BucketSpan {
    pub first_bucket: i64,
    pub last_bucket: i64,
    /// The first key. Null where the span is open.
    pub key_from: Option<String>,
    /// The last key. Null where the span is open.
    pub key_to: Option<String>,
    pub source_rows: u64,
    pub target_rows: u64,
    pub missing: u64,
    pub extra: u64,
    pub changed: u64,
}

/// A differing row as the source holds it, or as the target does if it is extra.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WholeRow {
    /// The place of its first entry in `diffs`.
    pub position: usize,
    /// One for each of `columns`, cut at 200 characters.
    pub values: Vec<Option<String>>,
}
