//! Keeps SQLite's work off the async threads.

use concord_error::{Result, error};

/// Runs `work` on a thread that may block. A panic there becomes an error.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|cause| error!(Internal, "the catalog met a fault: {cause}"))?
}
