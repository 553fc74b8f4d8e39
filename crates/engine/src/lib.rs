//! The session: one statement pipeline for every front end.
//!
//! 1. [`parse`] cuts text into [`Statement`]s, within the [`limits`].
//! 2. A [`Session`] checks the user's rights and runs each. Our own statements are in `commands`;
//!    a query has its names resolved in `plan` and runs on DataFusion.
//! 3. The [`Outcome`] is a tag, or [`Rows`] that stream until they end or are cancelled.
//! 4. Whoever needs to know whether a statement passed has the `judge` run it: [`Session::judge`].
//!
//! # Layers
//!
//! A module uses only those that stand below it in this table.
//!
//! | Module | Job |
//! |---|---|
//! | `commands` | Concord's own statements, and the parsing of a script |
//! | `drafts` | Saves several statements all or nothing |
//! | `monitoring` | Runs the queries of monitors and of ad hoc runs |
//! | `judge` | Gives a statement its verdict |
//! | `execute` | Runs or describes one statement in a session |
//! | `statement` | A parsed statement, and the trait that commands implement |
//! | `plan` | From a query's syntax tree to its rows |
//! | `catalog` | Feeds `pg_catalog` with the engine's objects |
//! | `system` | The tables of the schema `concord` |
//! | `inventory` | Every saved object with its state, and without its secrets |
//! | `dependencies` | The sources, views and pairs that a query's text names |
//! | `login` | Opens sessions |
//! | `session` | One client's identity, settings, cursors and temporary views |
//! | `watch` | Ends a statement at a cancel or a timeout |
//! | `engine` | What all sessions share |
//! | `guard` | Puts checkpoints and bounds on memory into DataFusion's rules and operators |
//! | `threads` | The threads on which statements run |
//! | `listings` | The tables of each source |
//! | `activity` | The queries under way |
//! | `syntax` | Tokens, and the parsing of queries |
//! | `saved`, `passwords` | The objects in the store; the checking of passwords |
//! | `batches`, `limits`, `outcome`, `settings` | Building blocks that use no other module |
//!
//! [`Engine`] and [`Session`] are plain state, and so stand low. Higher modules add methods to
//! them, such as [`Session::execute`], and the same rule holds for calling those.

mod activity;
mod audit;
mod batches;
mod catalog;
mod commands;
pub mod cutover;
mod dependencies;
mod drafts;
mod engine;
mod execute;
mod guard;
pub mod inventory;
mod judge;
pub mod limits;
mod listings;
mod login;
mod monitoring;
mod outcome;
mod passwords;
mod plan;
mod saved;
mod session;
mod settings;
mod statement;
mod syntax;
mod system;
mod threads;
mod watch;

pub use commands::parse;
pub use concord_budget::Reservation;
pub use concord_federation::RunContext;
pub use concord_monitors::{Explanation, Health, Started};
pub use concord_sql_compat::pg_type::without_padding;
pub use drafts::Saving;
pub use engine::{Engine, EngineConfig, StoreAccess, runtime};
pub use execute::Description;
pub use judge::JudgedRow;
pub use monitoring::ad_hoc::{Procedure, RunProgress, Steps};
pub use outcome::{Outcome, Rows};
pub use passwords::Verifier;
pub use saved::Role;
pub use session::Session;
pub use statement::Statement;
pub use syntax::{CopyFormat, OptionValue, Options, is_complete};
