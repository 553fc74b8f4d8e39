//! Reads SQL text: its tokens, the words of our own statements, and queries within the limits.

mod copy;
mod query;
mod reconcile;
mod side;
mod tokens;
mod words;

pub use copy::{CopyFormat, parse_copy};
pub use query::parse_query;
pub use side::parse_side;
pub use tokens::{is_complete, split_statements, tokenize};
pub use words::{Creation, OptionValue, Options, Words};
