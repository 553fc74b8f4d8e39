//! The `reconcile_*` functions.
//!
//! 1. [`CheckPlanner`] turns a call into a table with fixed columns. It does no I/O, so a call can
//!    sit in a view or a prepared statement.
//! 2. When the table is read, `side` resolves the two sides, and `plan` pairs their columns, finds
//!    the key and fixes a rule for each pair.
//! 3. The function's module in `functions` asks `content` for the rows that differ, or `aggregate`
//!    for figures. Each pushes its work down to a source where it can, and else does the same
//!    arithmetic here.
//!
//! Invariant: whatever was skipped, cut short or not understood is an error or a note.

mod aggregate;
mod content;
mod context;
mod functions;
mod groups;
mod options;
mod output;
mod pair;
mod plan;
mod planner;
mod records;
mod side;
mod sorter;
mod verdict;

use std::fmt::Debug;
use std::sync::Arc;

use concord_error::Result;
use concord_federation::cluster::Cluster;
use concord_federation::{RunContext, Sources};
use datafusion::logical_expr::LogicalPlan;
use futures::future::BoxFuture;

pub use content::CheckWorker;
pub use functions::{FUNCTIONS, Function};
pub use options::{OPTIONS, OptionKind, OptionSpec};
pub use pair::Pair;
pub use planner::CheckPlanner;

/// What a check needs to know of the session's saved objects.
pub trait Resolver: Send + Sync {
    fn sources(&self) -> &Sources;

    /// The plan of the view that `name` means, if there is one.
    fn view<'a>(
        &'a self,
        name: &'a str,
        run: &'a Arc<RunContext>,
    ) -> BoxFuture<'a, Result<Option<LogicalPlan>>>;

    fn pairs(&self) -> Vec<Pair>;

    fn cluster(&self) -> Option<&dyn Cluster>;
}

impl Debug for dyn Resolver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Resolver")
    }
}
