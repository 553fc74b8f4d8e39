//! Reads the URLs of sources and channels, fills in their secrets, and hides those for display.
//!
//! Invariant: no error and no redacted URL shows a secret, even of a URL that does not parse.

mod address;
mod conninfo;
mod identity;
mod jdbc;
mod placeholders;
mod restore;
mod secrets;

pub use address::{Address, redact, redact_option, scheme};
pub use conninfo::is_connection_string;
pub use identity::identity;
pub use placeholders::expand;
pub use restore::{HIDDEN, restore_secrets};
pub use secrets::Secrets;
