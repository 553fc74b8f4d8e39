//! Extensions that DataFusion consults while it plans a query.

mod result_types;
mod type_names;

pub use result_types::{ResultTypePlanner, mark_choice};
pub use type_names::TypeNamePlanner;
