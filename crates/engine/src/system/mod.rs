//! The tables of the schema `concord`: saved objects, history, and what runs now.

mod activity;
mod history;
mod objects;

use std::sync::Arc;

use concord_error::{Result, error};
use datafusion::catalog::TableProvider;

use crate::engine::Engine;

pub use history::History;

/// Makes a table as it stands now. It is also called for the columns alone, so a large table
/// should read its rows only when it is scanned.
pub type Provide = fn(&Arc<Engine>) -> Result<Arc<dyn TableProvider>>;

/// Every table, by name.
pub const TABLES: &[(&str, Provide)] = &[
    ("pairs", objects::pairs),
    ("sources", objects::sources),
    ("users", objects::users),
    ("views", objects::views),
    ("monitors", objects::monitors),
    ("channels", objects::channels),
    ("alerts", objects::alerts),
    ("activity", activity::table),
    ("runs", |engine| history::table(engine, "runs")),
    ("results", |engine| history::table(engine, "results")),
    ("differences", |engine| history::table(engine, "differences")),
    ("overview", |engine| history::table(engine, "overview")),
    ("watermarks", |engine| history::table(engine, "watermarks")),
    ("notifications", |engine| history::table(engine, "notifications")),
];

/// The table `concord.name`.
pub fn table(engine: &Arc<Engine>, name: &str) -> Result<Arc<dyn TableProvider>> {
    let (_, provide) = TABLES.iter().find(|(known, _)| *known == name).ok_or_else(|| {
        error!(UndefinedTable, "table \"concord.{name}\" does not exist")
            .suggesting(name, TABLES.iter().map(|(name, _)| *name))
    })?;
    provide(engine)
}
