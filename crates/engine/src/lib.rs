//! The session: one statement pipeline for every front end.
//!
//! 1. [`parse`] cuts text into [`Statement`]s, within the [`limits`].
//! 2. A [`Session`] checks the user's rights and runs each. Our own statements are in `commands`;
//!    a query has its names resolved in `plan` and runs on DataFusion.
//! 3. The [`Outcome`] is a tag, or [`Rows`] that stream until they end or are cancelled.
//! 4. Whoever needs to know whether a statement passed has the `judge` run it: [`Session::judge`].

mod access;
mod catalog;
mod commands;
mod engine;
mod judge;
pub mod limits;
mod monitoring;
mod outcome;
mod parameters;
pub mod pg_type;
mod plan;
mod session;
mod settings;
mod syntax;
mod system;

pub use access::{Role, Verifier};
pub use catalog::{Key, Relation};
pub use concord_federation::RunContext;
pub use concord_monitors::Started;
pub use engine::{Engine, EngineConfig, runtime};
pub use judge::JudgedRow;
pub use monitoring::ad_hoc::{Procedure, RunProgress, Steps};
pub use outcome::{Outcome, Rows};
pub use parameters::Literal;
pub use plan::{DATABASE, VIEW_SCHEMA};
pub use session::{Description, Session};
pub use syntax::{CopyFormat, OptionValue, Options, Statement, is_complete, parse};
