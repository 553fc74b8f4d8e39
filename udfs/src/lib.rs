//! The `recon_*` SQL functions, and the bridge between Arrow and `concord_canon` that they stand on.

mod arrays;
mod assert;
mod cells;
mod digests;
mod fields;
mod nested;
mod normalize;

use std::sync::Arc;

use concord_error::Error;
use datafusion::error::DataFusionError;
use datafusion::execution::{FunctionRegistry, SessionState};

pub use arrays::convert;
pub use assert::ASSERT;
pub use cells::Cells;
pub use digests::{BUCKET, CHECKSUM, HASH, hashed_reading};
pub use fields::{TRIM_ZEROS, column_type, field};
pub use nested::{child_fields, map_children, with_child_fields};
pub use normalize::{NORMALIZE, normalizing_reading};

pub fn register(state: &mut SessionState) {
    let scalars = [normalize::function(), digests::hash(), digests::bucket(), assert::function()];
    // A session's own registry has no way to fail.
    for function in scalars {
        let _ = state.register_udf(Arc::new(function));
    }
    let _ = state.register_udaf(Arc::new(digests::checksum()));
}

/// Carries one of our errors through DataFusion whole.
pub fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
