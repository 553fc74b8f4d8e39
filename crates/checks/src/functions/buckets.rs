//! `reconcile_buckets`: each bucket of the content check, with its diagnosis.

use concord_error::Result;
use concord_report::RowAccount;
use futures::stream::BoxStream;

use super::all_at_once;
use super::listing::Listing;
use super::row::result_row;
use crate::content::Content;
use crate::options::FunctionName;

result_row! {
    pub struct BucketRow {
        bucket: i64,
        source_rows: u64,
        target_rows: u64,
        count_match: bool,
        key_hash_match: bool,
        row_hash_match: bool,
        diagnosis: &'static str,
    }
}

impl Listing for BucketRow {
    const FUNCTION: FunctionName = FunctionName::Buckets;
    const SHOWS_DIFFERENCES: bool = false;

    /// A lost column is in no bucket.
    fn lost_column(_: &str, _: u64) -> Option<Self> {
        None
    }

    fn list(content: &mut Content) -> BoxStream<'_, Result<Self>> {
        all_at_once(async {
            content.diff.drain().await?;
            Ok(content
                .diff
                .buckets_of(0)
                .map(|(bucket, account)| Self::new(bucket, account))
                .collect())
        })
    }
}

impl BucketRow {
    fn new(bucket: i32, account: &RowAccount) -> Self {
        let [source_rows, target_rows] = account.rows;
        Self {
            bucket: bucket.into(),
            source_rows,
            target_rows,
            count_match: source_rows == target_rows,
            key_hash_match: account.missing + account.extra == 0,
            row_hash_match: account.possible_differences() == 0,
            diagnosis: match (account.missing, account.extra, account.changed) {
                (0, 0, 0) if account.unsettled > 0 => "unsettled",
                (0, 0, 0) => "clean",
                (0, 0, _) => "content_changed",
                (missing, extra, _) if missing == extra => "keys_swapped",
                _ => "rows_missing_or_extra",
            },
        }
    }
}
