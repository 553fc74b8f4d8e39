//! Reads the URLs of sources and channels, fills in their secrets, and hides those for display.
//!
//! Invariant: no error and no redacted URL shows a secret, even of a URL that does not parse.

mod address;
mod identity;
mod jdbc;
mod placeholders;

pub use address::{Address, redact, scheme};
pub use identity::identity;
pub use placeholders::expand;
