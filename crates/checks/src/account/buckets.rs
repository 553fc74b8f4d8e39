//! How a content check's differences are spread over its buckets.

use concord_canon::{SOURCE, TARGET};
use concord_report::RowAccount;

#[derive(Debug, Clone, Copy, Default)]
pub struct BucketCounts {
    /// Those that have rows.
    pub all: u64,
    /// Those with missing or extra rows.
    pub presence_drift: u64,
    /// Those with changed or unsettled rows only.
    pub content_drift: u64,
    /// The rows in the buckets of both kinds, which is the most that could have changed.
    pub rows_at_risk: u64,
}

impl BucketCounts {
    pub fn add(&mut self, bucket: &RowAccount) {
        self.all += u64::from(bucket.rows != [0; 2] || bucket.possible_differences() > 0);
        if bucket.possible_differences() == 0 {
            return;
        }
        match bucket.missing + bucket.extra {
            0 => self.content_drift += 1,
            _ => self.presence_drift += 1,
        }
        self.rows_at_risk += bucket.rows[SOURCE].max(bucket.rows[TARGET]).max(bucket.changed);
    }

    fn clean(&self) -> u64 {
        self.all - self.presence_drift - self.content_drift
    }

    /// To two decimals, and never rounded up to 100.
    pub fn percent_clean(&self) -> f64 {
        if self.clean() == self.all {
            return 100.0;
        }
        (self.clean() as f64 * 10_000.0 / self.all as f64).round().min(9_999.0) / 100.0
    }

    pub fn severity(&self) -> &'static str {
        if self.clean() == self.all {
            return "identical";
        }
        match self.clean() * 100 / self.all {
            99.. => "trace",
            95.. => "meaningful",
            _ => "significant",
        }
    }
}
