//! Our own statements, one module for each family.
//!
//! A family has a `parse` that is listed in [`FAMILIES`], and a `Command` for each statement. The
//! object that it saves is defined in `saved`, and listed by a table of `system`.

mod activity;
mod alert;
mod channel;
mod cursor;
mod monitor;
mod pair;
mod revision;
mod session;
mod source;
mod user;
mod view;

use std::sync::Arc;

use concord_error::{Result, error};
use concord_federation::RunContext;
use concord_store::SavedObject;

use crate::outcome::Outcome;
use crate::session::Session;
use crate::statement::{CommandParser, Kind, Statement};
use crate::syntax::{Creation, Words};
use crate::watch::Watch;

/// A script that is no longer is parsed at once, since that is quicker than to change threads.
const MAX_QUICK_SCRIPT_BYTES: usize = 1 << 10;

/// The parser of each family. `session` comes last, because its `SHOW` takes any name.
const FAMILIES: &[CommandParser] = &[
    source::parse,
    view::parse,
    pair::parse,
    user::parse,
    monitor::parse,
    channel::parse,
    alert::parse,
    activity::parse,
    cursor::parse,
    session::parse,
];

/// Parses a script. Any statement that does not parse fails the whole.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    Statement::parse_script(sql, parse_command)
}

impl Session {
    /// Parses a client's script, off the caller's thread if it is long. Its statements count
    /// against the memory limit until the last of them is dropped.
    pub async fn parse(&self, sql: &str) -> Result<Vec<Statement>> {
        let mut statements = if sql.len() <= MAX_QUICK_SCRIPT_BYTES {
            parse(sql)?
        } else {
            let sql = sql.to_owned();
            let watch = Watch::new(&self.engine, Arc::new(self.new_run()), None);
            watch.over(Box::pin(async move { parse(&sql) })).await?
        };
        let memory = Arc::new(self.reserve(statements.iter().map(Statement::bytes).sum())?);
        statements.iter_mut().for_each(|statement| statement.memory = Some(memory.clone()));
        Ok(statements)
    }
}

fn parse_command(words: &mut Words) -> Result<Option<Kind>> {
    for family in FAMILIES {
        let mut attempt = words.clone();
        if let Some(kind) = family(&mut attempt)? {
            *words = attempt;
            return Ok(Some(kind));
        }
    }
    Ok(None)
}

/// `SHOW name`, for a table of the schema `concord`.
fn show(words: &mut Words, table: &str) -> Result<Option<Kind>> {
    let shown = words.take(&format!("SHOW {table}"));
    shown.then(|| Kind::query(&format!("SELECT * FROM concord.{table}"))).transpose()
}

impl Creation {
    /// Whether to save the object. Hold [`crate::Engine::definitions`] from here until it is saved.
    fn should_save<T: SavedObject>(
        self,
        name: &str,
        session: &Session,
        run: &RunContext,
    ) -> Result<bool> {
        let kind = T::KIND;
        match self {
            _ if !session.engine.store.names::<T>().iter().any(|known| known == name) => Ok(true),
            Self::OrReplace => Ok(true),
            Self::New if session.is_init_script() => Ok(true),
            Self::New => Err(error!(DuplicateObject, "{kind} \"{name}\" already exists")
                .with_hint(format!("CREATE OR REPLACE {} replaces it.", kind.to_uppercase()))),
            Self::IfNotExists => {
                run.notice(format!("{kind} \"{name}\" already exists, skipping"));
                Ok(false)
            }
        }
    }
}

/// `[IF EXISTS] name`, after `DROP kind`.
pub struct Removal {
    pub name: String,
    pub if_exists: bool,
}

impl Removal {
    pub fn parse(words: &mut Words) -> Result<Self> {
        Ok(Self { if_exists: words.take("IF EXISTS"), name: words.name()? })
    }

    /// Deletes the saved object, and gives the statement's tag.
    pub fn apply<T: SavedObject>(&self, session: &Session, run: &RunContext) -> Result<Outcome> {
        let store = &session.engine.store;
        let name = &self.name;
        if !store.delete::<T>(name)? {
            if !self.if_exists && !session.is_init_script() {
                store.require::<T>(name)?;
            }
            run.notice(format!("{} \"{name}\" does not exist, skipping", T::KIND));
        }
        Ok(Outcome::done(format!("DROP {}", T::KIND.to_uppercase())))
    }
}
