//! `CREATE USER`, `ALTER USER`, `DROP USER` and `SHOW USERS`.

use std::sync::Arc;

use concord_error::{Result, error};
use concord_federation::RunContext;
use concord_urls::expand;

use super::Removal;
use crate::outcome::Outcome;
use crate::passwords::Verifier;
use crate::saved::{Role, User};
use crate::session::Session;
use crate::statement::{Command, Kind};
use crate::syntax::{Creation, Words};

/// Parses a statement of this family.
pub fn parse(words: &mut Words) -> Result<Option<Kind>> {
    if words.take("DROP USER") {
        return Ok(Some(Kind::command(DropUser(Removal::parse(words)?))));
    }
    let creation = words.create("USER");
    if creation.is_none() && !words.take("ALTER USER") {
        return super::show(words, "users");
    }
    let mut command = SaveUser { creation, name: words.name()?, password: None, role: None };
    words.take("WITH");
    loop {
        if words.take("PASSWORD") {
            command.password = Some(words.string("a password")?);
        } else if words.take("ROLE") {
            command.role =
                Some(match words.take_any(&["admin", "'admin'", "reader", "'reader'"]) {
                    Some("admin" | "'admin'") => Role::Admin,
                    Some(_) => Role::Reader,
                    None => return Err(words.expected("admin or reader")),
                });
        } else {
            break;
        }
    }
    if command.password.is_none() && (creation.is_some() || command.role.is_none()) {
        return Err(words.expected("PASSWORD"));
    }
    Ok(Some(Kind::command(command)))
}

struct SaveUser {
    /// `None` for `ALTER USER`.
    creation: Option<Creation>,
    name: String,
    password: Option<String>,
    role: Option<Role>,
}

impl Command for SaveUser {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let name = &self.name;
        let _definitions = engine.definitions.lock().await;
        let (mut user, tag) = match self.creation {
            None => (engine.store.require::<User>(name)?, "ALTER USER"),
            Some(creation) if creation.should_save::<User>(name, session, run)? => {
                (User { role: Role::Reader, verifier: String::new() }, "CREATE USER")
            }
            Some(_) => return Ok(Outcome::done("CREATE USER")),
        };
        user.role = self.role.unwrap_or(user.role);
        if let Some(password) = &self.password {
            user.verifier = verifier(&fill_in(password)?)?.to_text();
        }
        engine.store.put(name, &user)?;
        warn_of_lockout(session, run)?;
        Ok(Outcome::done(tag))
    }
}

/// Fills in the placeholders of a password. A mistyped one would be a password that anyone who
/// reads the script knows.
fn fill_in(written: &str) -> Result<String> {
    let password = expand(written)?;
    let bare = written.trim();
    let is_placeholder = bare.ends_with('}')
        && ["${", "{env:", "{file:"].iter().any(|start| bare.starts_with(start));
    if is_placeholder && password == written {
        let error = error!(InvalidArgument, "the password looks like a mistyped placeholder");
        return Err(error.with_hint("Write ${env:NAME} or ${file:PATH}."));
    }
    Ok(password)
}

/// psql's `\password` sends a verifier in the place of the password.
fn verifier(password: &str) -> Result<Verifier> {
    if password.is_empty() {
        return Err(error!(InvalidArgument, "a password cannot be empty"));
    }
    Ok(Verifier::parse(password).unwrap_or_else(|| Verifier::new(password)))
}

struct DropUser(Removal);

impl Command for DropUser {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let _definitions = session.engine.definitions.lock().await;
        let outcome = self.0.apply::<User>(session, run)?;
        warn_of_lockout(session, run)?;
        Ok(outcome)
    }
}

fn warn_of_lockout(session: &Session, run: &RunContext) -> Result<()> {
    let users = session.engine.store.list::<User>()?;
    if users.is_empty() {
        run.notice("no user is left, so only the account that runs the server may connect");
    } else if users.iter().all(|(_, user)| user.role != Role::Admin) && !session.is_init_script() {
        run.notice("no user is an admin, so new connections cannot change saved objects");
    }
    Ok(())
}
