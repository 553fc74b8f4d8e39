//! The `reconcile_*` functions. Each module uses only those below it.
//!
//! | Module | Job |
//! |---|---|
//! | `planner` | Turns a call into a table with fixed columns, without I/O |
//! | `functions` | One module for each function, and the wrappers that run them all |
//! | `account` | What a check found, and the status and summary that follow from it |
//! | `content` | Runs `diff` on real tables a range at a time, and explains what it finds |
//! | `diff`, `stats` | The algorithms: which rows differ, and figures such as sums. They see no SQL |
//! | `read` | The `Reader` trait that those work through: pushdown, streaming and the cluster |
//! | `bind` | Pairs the columns, finds the key, and fixes each column's rule and mask |
//! | `replica` | Finds the link by which a target follows its source, and waits for it |
//! | `side` | Finds a side's tables, and holds them on a snapshot |
//! | `options`, `note`, `context`, `retry`, `sort`, `text` | What all of them share |
//!
//! Invariant: whatever was skipped, cut short or not understood is an error or a note.

mod account;
mod bind;
mod content;
mod context;
mod diff;
mod functions;
mod note;
mod options;
mod planner;
mod read;
mod replica;
mod retry;
mod side;
mod sort;
mod stats;
mod text;

pub use context::Resolver;
pub use functions::{FUNCTIONS, Function};
pub use options::{ON_FAIL, OPTIONS, OptionKind, OptionSpec, Pair};
pub use planner::CheckPlanner;
pub use read::CheckWorker;
pub use text::counted;
