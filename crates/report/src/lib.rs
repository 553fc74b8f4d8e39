//! What a check finds, as plain data. The checks make these types, and the history, the alerts,
//! the HTTP API and the command line all read the same ones.

mod account;
mod audit;
mod difference;
mod evidence;
mod finding;
mod hint;
mod judgment;
mod shortening;
mod status;

pub use account::RowAccount;
pub use audit::{Audit, CheckTerms, Server};
pub use difference::{BucketMap, BucketSpan, Difference, WholeRow};
pub use evidence::{Evidence, Position, ProposedWatermark, column_title, list_items};
pub use finding::Finding;
pub use hint::Hint;
pub use judgment::{Judgment, Reason, Record, RowOutcome};
pub use shortening::shortened_row;
pub use status::Status;

/// What is shown in place of a value of a masked column.
pub const MASK: &str = "***";
